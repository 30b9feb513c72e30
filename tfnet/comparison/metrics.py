"""Metrics under many bootstrap weightings at once. Column 0 of every weighting is the data as they are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.stats import poisson

from tfnet.models.scales import row_means

_COPIES = poisson.ppf((np.arange(256) + 0.5) / 256, 1).astype(np.float32)


def bootstrap_weights(n_units: int, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Units x (1 + draws): how often each resample holds each unit. This Poisson bootstrap needs one byte a count."""
    weights = _COPIES.take(rng.integers(256, size=(n_units, 1 + n_draws), dtype=np.uint8))
    weights[:, 0] = 1
    weights[:, ~weights.any(axis=0)] = 1
    return weights


@dataclass(frozen=True)
class Ranking:
    """How many true pairs, and how many in all, each band of scores holds: bands (best first) x weightings.

    Only the true pairs' scores and the top of the list matter to the metrics, so each of those scores is a band and
    so is each gap between them. Tied pairs share a band, which is why a tie earns nothing.
    """

    hits: np.ndarray
    size: np.ndarray

    @classmethod
    def of(cls, score: np.ndarray, true: np.ndarray, unit: np.ndarray, weights: np.ndarray, top: int = 0) -> Ranking:
        """From each pair's score, truth and row of `weights`; resolved pair by pair for the `top` best."""
        best: ArrayLike = np.partition(score, -min(top, len(score)))[-top:] if top else []
        cuts = np.unique(np.r_[score[true], best])
        place = np.searchsorted(cuts, score)
        band = 2 * (len(cuts) - place) - (np.r_[cuts, np.nan][place] == score)

        def count(chosen: np.ndarray | slice) -> np.ndarray:
            members = np.ones(len(band[chosen]), dtype=np.float32), (band[chosen], unit[chosen])
            return (sparse.csr_array(members, shape=(2 * len(cuts) + 1, len(weights))) @ weights).astype(float)

        return cls(count(true), count(slice(None)))

    def average_precision(self) -> np.ndarray:
        """As scikit-learn's ``average_precision_score``; NaN for a resample with no true pair."""
        precision = self.hits.cumsum(axis=0) / np.maximum(self.size.cumsum(axis=0), 1)
        return _ratio((self.hits * precision).sum(axis=0), self.hits.sum(axis=0))

    def curve(self, most: int = 200) -> dict[str, list[float]]:
        """`recall` and `precision` of the data as they are, at up to `most` of the true pairs' scores."""
        hits, size = self.hits[:, 0].cumsum(), self.size[:, 0].cumsum()
        steps = np.flatnonzero(self.hits[:, 0])
        # Precision moves fastest at the top of the list, so more of the points go there.
        if len(steps) > most:
            steps = steps[np.unique(np.round(np.linspace(0, 1, most) ** 2 * (len(steps) - 1)).astype(int))]
        return {"recall": (hits[steps] / hits[-1]).tolist(), "precision": (hits[steps] / size[steps]).tolist()}

    def auroc(self) -> np.ndarray:
        false = self.size - self.hits
        beaten = false.sum(axis=0) - false.cumsum(axis=0) + false / 2
        return _ratio((self.hits * beaten).sum(axis=0), self.hits.sum(axis=0) * false.sum(axis=0))

    def precision_at(self, k: int) -> np.ndarray:
        """The true share of the best `k`. A tie across the cut gives what a random order would, on average."""
        taken = np.clip(k - (self.size.cumsum(axis=0) - self.size), 0, self.size)
        return _ratio((self.hits * taken / np.maximum(self.size, 1)).sum(axis=0), taken.sum(axis=0))


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    return above / np.where(below > 0, below, np.nan)


def edge_metrics(
    score: np.ndarray, true: np.ndarray, counted: np.ndarray, weights: np.ndarray, ks: Sequence[int]
) -> tuple[dict[str, np.ndarray], dict[int, np.ndarray], Ranking]:
    """A genes x TFs grid's pooled metrics, the AP of each TF that has a true pair, and the pooled ranking."""
    pooled = Ranking.of(score[counted], true[counted], counted.nonzero()[0], weights, 3 * max(ks, default=0))
    metrics = {"ap": pooled.average_precision(), "auroc": pooled.auroc()}
    metrics |= {f"precision_at_{k}": pooled.precision_at(k) for k in ks}
    if score.shape[1] == 1:
        return metrics, {0: metrics["ap"]}, pooled
    by_tf = {}
    for tf in np.flatnonzero(true.any(axis=0)):
        rows = np.flatnonzero(counted[:, tf])
        by_tf[int(tf)] = Ranking.of(score[rows, tf], true[rows, tf], rows, weights).average_precision()
    return metrics | {"ap_per_tf": row_means(np.array(list(by_tf.values())).T)}, by_tf, pooled


def unexplained_variance(activity: np.ndarray, true: np.ndarray) -> np.ndarray:
    """1 - r² for each column: the squared error after the best sign, scale and offset. No activity scores 1."""
    finite = np.where(np.isfinite(activity), activity, np.nan)
    ours, theirs = np.nan_to_num(finite - row_means(finite.T)), true - true.mean(axis=0)
    explained = _ratio((ours * theirs).sum(axis=0) ** 2, (ours**2).sum(axis=0) * (theirs**2).sum(axis=0))
    return np.maximum(1 - np.nan_to_num(explained), 0)


def weighted_medians(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The median of each resample."""
    return np.array([np.median(np.repeat(values, counts)) for counts in weights.T.astype(int)])


def interval(values: np.ndarray) -> tuple[float, float]:
    """The 95% percentile interval of the resamples in which the metric is defined."""
    draws = values[1:][~np.isnan(values[1:])]
    low, high = np.percentile(draws, [2.5, 97.5]) if len(draws) else (np.nan, np.nan)
    return float(low), float(high)
