"""From the methods' outcomes on one task to rows of the table."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfnet.comparison import metrics
from tfnet.comparison.runs import UNRANKED, Outcome
from tfnet.comparison.task import Pairs, Task


@dataclass(frozen=True)
class Measure:
    """A metric under each weighting, on `n` pairs or TFs, of which `n_true` are true."""

    values: np.ndarray
    n: int
    n_true: float = np.nan
    curve: dict[str, list[float]] | None = None


Measures = dict[tuple[str, str], Measure]  # by metric and TF; the TF is empty for a pooled metric


class Scorer:
    """Scores every method of a task on the same pairs and the same resamples, so that differences are paired."""

    def __init__(
        self, task: Task, pairs: Pairs, ks: Sequence[int], per_tf: bool, n_bootstrap: int, random_state: int | None
    ) -> None:
        self.task, self.pairs, self.ks, self.per_tf = task, pairs, ks, per_tf
        self.curves: list[dict[str, Any]] = []  # the precision-recall curve behind each AP, filled by `rows`
        rng = np.random.default_rng(random_state)
        self.gene_weights = metrics.bootstrap_weights(len(pairs.units), n_bootstrap, rng)
        self.tf_weights = metrics.bootstrap_weights(len(pairs.sources), n_bootstrap * (len(pairs.sources) > 1), rng)

    def rows(self, outcomes: Mapping[str, Sequence[Outcome]], reference: str) -> Iterator[dict[str, Any]]:
        """A row for each method and metric, from each method's outcomes in the order of the splits."""
        errors = {method: self._error(runs) for method, runs in outcomes.items()}
        measured = {
            method: {} if errors[method] else self._edges(runs) | self._activity(runs) | self._modified(runs)
            for method, runs in outcomes.items()
        }
        for method, runs in outcomes.items():
            shared = {
                "task": self.task.name,
                "method": method,
                "seconds": float(np.sum([run.seconds for run in runs])),
                "memory_mb": float(np.fmax.reduce([run.memory_mb for run in runs])),
                "error": errors[method],
            }
            if not measured[method]:
                nothing = "Nothing to score: all true edges are given, and the method has no activity. Set folds=."
                yield shared | {"metric": "ap", "tf": "", "error": errors[method] or nothing}
            for (metric, tf), measure in measured[method].items():
                row = shared | {"metric": metric, "tf": tf, "n": measure.n, "n_true": measure.n_true}
                row["value"], (row["low"], row["high"]) = measure.values[0], metrics.interval(measure.values)
                if (metric, tf) in measured[reference]:
                    gain = measure.values - measured[reference][metric, tf].values
                    row["difference"], (row["difference_low"], row["difference_high"]) = gain[0], metrics.interval(gain)
                if measure.curve:
                    self.curves.append({"task": self.task.name, "method": method, "metric": metric, **measure.curve})
                yield row

    def _error(self, runs: Sequence[Outcome]) -> str:
        for split, run in zip(self.task.splits, runs, strict=True):
            if run.error:
                return run.error if split.fold is None else f"In fold {split.fold}: {run.error}"
        return ""

    def _edges(self, runs: Sequence[Outcome]) -> Measures:
        pairs = self.pairs
        if not pairs.true.any():
            return {}
        score = np.full((len(pairs.units) + 1, len(pairs.sources)), UNRANKED)  # the last row takes unscored genes
        for split, run in zip(self.task.splits, runs, strict=True):
            assert run.score is not None
            np.maximum.at(score, pairs.row_of_gene[self.task.data.var_names.get_indexer(split.genes)], run.score)
        pooled, by_tf, ranking = metrics.edge_metrics(score[:-1], pairs.true, pairs.counted, self.gene_weights, self.ks)
        n, n_true = pairs.counted.sum(axis=0), pairs.true.sum(axis=0)
        measures = {(metric, ""): Measure(values, n.sum(), n_true.sum()) for metric, values in pooled.items()}
        measures["ap", ""] = replace(measures["ap", ""], curve=ranking.curve())
        if self.per_tf:
            measures |= {("ap", pairs.sources[tf]): Measure(ap, n[tf], n_true[tf]) for tf, ap in by_tf.items()}
        return measures

    def _activity(self, runs: Sequence[Outcome]) -> Measures:
        activities = [run.activity for run in runs if run.activity is not None]
        if self.task.simulated is None or not activities:
            return {}
        true = self.task.simulated.activity[self.pairs.sources].to_numpy()
        errors = np.mean([metrics.unexplained_variance(activity, true) for activity in activities], axis=0)
        measures = {("activity_error", ""): Measure(metrics.weighted_medians(errors, self.tf_weights), len(errors))}
        if self.per_tf:
            measures |= {("activity_error", tf): Measure(errors[[j]], 1) for j, tf in enumerate(self.pairs.sources)}
        return measures

    def _modified(self, runs: Sequence[Outcome]) -> Measures:
        calls = [run.modified for run in runs if run.modified is not None]
        if self.task.simulated is None or not calls:
            return {}
        true = self.task.simulated.modified[self.pairs.sources].to_numpy(dtype=bool)
        if true.all() or not true.any():
            return {}
        rankings = [metrics.Ranking.of(call, true, np.arange(len(true)), self.tf_weights) for call in calls]
        values = {
            "modified_ap": [ranking.average_precision() for ranking in rankings],
            "modified_auroc": [ranking.auroc() for ranking in rankings],
        }
        curves = {"modified_ap": rankings[0].curve()}  # of the first fold
        return {
            (name, ""): Measure(np.mean(folds, axis=0), len(true), true.sum(), curves.get(name))
            for name, folds in values.items()
        }
