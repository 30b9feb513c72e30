"""What the simple methods share: known targets in, their mean response as the activity, a score for every pair."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError
from tfnet.estimators.base import Estimator
from tfnet.experiment.data import Experiment
from tfnet.experiment.genes import suggest
from tfnet.experiment.result import Result
from tfnet.models.profiles import Profiles, signed_means

MAX_EDGES = 2_000_000


@dataclass(frozen=True)
class Evidence:
    """What a simple method scores from.

    Attributes
    ----------
    signs
        Genes x TFs: 1 for a known target, -1 for one known to be repressed, else 0.
    activity
        Samples x TFs.
    """

    experiment: Experiment
    profiles: Profiles
    signs: np.ndarray
    activity: np.ndarray

    def ranked(self, weight: np.ndarray) -> Scores:
        """Rank by weight: genes should move with the known targets. If some of those are repressed, by its size."""
        return Scores(abs(weight) if (self.signs < 0).any() else weight, weight)


@dataclass(frozen=True)
class Scores:
    """Genes x TFs scores and signed weights, and any further columns for `var`."""

    score: np.ndarray
    weight: np.ndarray
    var: pd.DataFrame | None = None
    info: dict[str, object] = field(default_factory=dict)


class Baseline(Estimator):
    """A method that scores genes against each TF's known targets. A subclass implements `_score`.

    The known targets are `targets` or, without them, the prior's: for `tf` alone, if that is given.
    Past two million pairs, each TF keeps an equal number of its best edges.

    Attributes
    ----------
    training_
        The known targets that were used: `source` and `sign`, indexed by gene.
    """

    targets: Sequence[str] | None
    tf: str | None
    comparable_across_groups = True

    def _score(self, evidence: Evidence) -> Scores:
        raise NotImplementedError

    def _log2(self, experiment: Experiment) -> np.ndarray:
        return experiment.log2()

    def _activity(self, experiment: Experiment, profiles: Profiles, signs: np.ndarray) -> np.ndarray:
        return signed_means(profiles.change, signs)

    def _known_targets(self, experiment: Experiment) -> pd.DataFrame:
        if self.targets is not None:
            positions = np.unique(experiment.locate([self.targets] if isinstance(self.targets, str) else self.targets))
            if not len(positions):
                raise TfnetError("targets is empty. Name at least one known target, or leave it out to use the prior.")
            label = "TF" if self.tf is None else str(self.tf)
            return pd.DataFrame({"source": label, "sign": 1}, index=experiment.genes[positions])
        if experiment.prior is None:
            raise TfnetError("This fit needs a prior or known targets: give targets=, or call tn.pp.add_prior.")
        prior = experiment.require_prior()
        if self.tf is not None:
            if self.tf not in (sources := set(prior["source"])):
                raise TfnetError(f"The prior has no TF {self.tf!r}.{suggest(str(self.tf), sources)} Or give targets.")
            prior = prior[prior["source"] == self.tf]
        return prior.set_index("target")[["source"]].assign(sign=np.where(prior["sign"] < 0, -1, 1))

    def _fit(self, experiment: Experiment) -> Result:
        training = self._known_targets(experiment)
        sources = list(dict.fromkeys(training["source"]))
        experiment, ruined = experiment.without_ruined()
        profiles, signs = (
            Profiles(self._log2(experiment), experiment.layout),
            _signs(training, experiment.genes, sources),
        )
        activity = self._activity(experiment, profiles, signs)
        scores = self._score(Evidence(experiment, profiles, signs, activity))
        return Result(
            sources=sources,
            samples=experiment.samples,
            genes=experiment.genes,
            edges=_edges(scores, experiment.genes, sources),
            activity=activity,
            var=scores.var,
            tables={"training": training},
            info={"ruined_samples": ruined, **scores.info},
        )

    def _transform(self, result: Result, experiment: Experiment) -> np.ndarray:
        signs = _signs(result.tables["training"], experiment.genes, result.sources)
        if not signs.any():
            raise TfnetError("This experiment has none of the known targets, which the activity is read from.")
        experiment, _ = experiment.without_ruined()
        return self._activity(experiment, Profiles(self._log2(experiment), experiment.layout), signs)


def _signs(training: pd.DataFrame, genes: pd.Index, sources: list[str]) -> np.ndarray:
    present = training[training.index.isin(genes)]
    signs = np.zeros((len(genes), len(sources)))
    signs[genes.get_indexer(present.index), pd.Index(sources).get_indexer(present["source"])] = present["sign"]
    return signs


def _edges(scores: Scores, genes: pd.Index, sources: list[str]) -> pd.DataFrame:
    # Genes go by name, so that their order in the data decides no tie.
    by_name = np.argsort(genes.to_numpy(dtype=str))
    kept = max(MAX_EDGES // len(sources), 1)
    if len(sources) > 1 and kept < len(genes):
        gene = by_name[np.argpartition(-scores.score[by_name].T, kept, axis=1)[:, :kept]]
    else:
        gene = np.tile(by_name, (len(sources), 1))
    tf, gene = np.repeat(np.arange(len(sources)), gene.shape[1]), gene.ravel()
    names = {"source": np.array(sources, dtype=object)[tf], "target": genes.to_numpy(dtype=object)[gene]}
    return pd.DataFrame(names | {"score": scores.score[gene, tf], "weight": scores.weight[gene, tf]})
