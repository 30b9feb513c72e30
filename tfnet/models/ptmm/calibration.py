"""From evidence to probabilities, with the prior as a faulty answer key.

Every clue to an edge is computed without the gene's own prior edges, so how well it predicts them shows how far it
can be trusted. Among the genes that the prior covers, it holds a true edge with probability `recall`, and a share
`false` of its edges falls on genes at random.

Three readings compete. In the trusting one, the linear model's evidence is about right, and strong edges that the
prior lacks show that it is incomplete. In the wary one, an edge is only as likely as such edges are to be in the
prior. In the empty one, the prior has nothing to do with the data.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit

from tfnet.models.ptmm.edges import Pairs, Prior

_SAMPLE = 20_000
_MIN_RECALL = 0.2  # below it, a model that is simply wrong would pass for an incomplete prior
_CLEAR, _DECISIVE = 1.0, 5.0  # evidence
_DENSE = 0.5
_LEAK_PER_EDGE, _LEAK_PER_TF = 0.05, 1.5  # log likelihood: more than shuffled priors gain
_MAX_RECALL = 0.85  # when a missing prior edge is counted against an edge
_MIN_GAIN = 4.0  # log likelihood; a pair of neighbours counts twice in it
_EMPTY_FALSE = 0.75
_COVERAGE = 1.5  # the log odds that the prior's makers looked at a gene for which they list nothing

# A truncated Gaussian: mean, standard deviation, lower and upper limit.
Belief = tuple[float, float, float, float]


@dataclass(frozen=True)
class Reading:
    """Beliefs about each clue's slope and the logits of the faults; and the evidence that starts to count for less."""

    name: str
    slopes: dict[str, Belief]
    recall: Belief = (3, 1, 3, 3)
    false: Belief = (0.3, 0.4, -2, 4)
    knee: float = 1.5

    def soften(self, evidence: np.ndarray) -> np.ndarray:
        """`knee * arcsinh(evidence / knee)`, at a fraction of the cost."""
        size = np.abs(evidence) * (1 / self.knee)
        return np.copysign(self.knee * np.log(size + np.sqrt(size * size + 1)), evidence)


_RATE: dict[str, Belief] = {"intercept": (0, 1, -9, 9), "size": (1, 0.3, 0, 2)}
_NEARBY: dict[str, Belief] = {"neighbours": (0, 0.7, 0, 9), "close_neighbours": (0, 0.3, -1, 1)}
EMPTY = Reading("empty", _RATE)
_NEIGHBOURS = Reading("neighbours", _RATE | _NEARBY)
WARY = Reading("wary", _RATE | _NEARBY | {"for": (0.2, 0.3, 0, 1), "against": (0.2, 0.3, 0, 1)}, (2.5, 0.7, 1, 4))
TRUSTING = Reading(
    "trusting",
    {"intercept": (0, 0.5, -9, 0.3), "size": (1, 0.3, 0, 2), "for": (1, 0.05, 0, 1), "against": (1, 0.1, 0, 1)},
    recall=(1.2, 1, -4, 5),
    false=(-0.5, 0.7, -2.5, 4),
    knee=20,
)


def _clues(reading: Reading, size: np.ndarray, near: np.ndarray, evidence: np.ndarray) -> list[np.ndarray]:
    """The reading's clues, from the log regulon size, the neighbours' score and the linear model's evidence."""
    softened = reading.soften(evidence)
    clues = {"intercept": np.ones_like(size), "size": size}
    clues |= {"for": np.maximum(softened, 0), "against": np.minimum(softened, 0)}
    clues |= {"neighbours": near, "close_neighbours": np.maximum(near - 2, 0)}
    return [clues[name] for name in reading.slopes]


def _stray_rate(prior: Prior) -> np.ndarray:
    """Each TF's false edges per gene, if all were false. Some grow with its regulon, and some fall on any TF alike."""
    rate = expit(prior.base_log_odds)
    return np.minimum((rate + rate.mean()) / 2, 1.5 * rate)


@dataclass(frozen=True)
class Calibration:
    """A logistic model of true edges, and the faults of the prior.

    Attributes
    ----------
    parameters
        The reading's slopes, then the logits of recall and the false share.
    """

    reading: Reading
    parameters: np.ndarray
    prior: Prior
    neighbours: np.ndarray

    @property
    def recall(self) -> float:
        return float(expit(self.parameters[-2])) if self.reading is TRUSTING else _MAX_RECALL

    @property
    def false(self) -> float:
        return float(expit(self.parameters[-1]))

    @property
    def supported(self) -> bool:
        """Whether the prior's regulons are more alike than random sets of genes."""
        return self.reading is not EMPTY

    @classmethod
    def fit(
        cls,
        prior: Prior,
        neighbours: np.ndarray,
        genes: np.ndarray,
        evidence: np.ndarray,
        draws: np.ndarray,
        last: Calibration | None,
        choose: bool,
    ) -> Calibration:
        """Maximise the posterior on these genes' prior edges and an importance sample of their other pairs.

        `draws` are uniform numbers, one for each pair. The reading is that of `last` unless `choose` is set.
        """
        known, base = prior.pairs.of_genes(genes)[0], prior.base_log_odds
        near = neighbours[genes]
        chance = np.exp(np.minimum(np.maximum(evidence, near) + base.astype(np.float32), 0))
        chance *= np.float32(_SAMPLE / chance.sum())
        chance += (expit(base) * _SAMPLE / expit(base).sum() / len(chance)).astype(np.float32)
        chance[known.index] = 1
        chance[prior.loops.of_genes(genes)[0].index] = 0
        pairs = Pairs.where(draws < chance)
        weight = 1 / np.minimum(chance[pairs.index], 1).astype(float)
        label = pairs.read(known, np.ones(len(known))) > 0

        def attempt(reading: Reading) -> tuple[Calibration, float]:
            design = np.array(_clues(reading, (base - base.mean())[pairs.tf], near[pairs.index], evidence[pairs.index]))
            sample = _Sample(design, base.mean(), _stray_rate(prior)[pairs.tf], label, weight)
            parameters, loss = sample.maximise(reading)
            return cls(reading, parameters, prior, neighbours), loss

        if last is not None and not choose:
            return attempt(last.reading)[0]
        (trusting, trusting_loss), empty_loss = attempt(TRUSTING), attempt(EMPTY)[1]
        # A prior that lists most pairs is like any other set of genes, so only the fit itself can speak for it.
        if len(known) > _DENSE * evidence.size and (evidence[known.index] > _CLEAR).mean() > 0.25:
            return trusting
        # A gene's label leaks a little into its evidence, through the other targets' weights, but not into its
        # neighbours' score. That in turn sees little where genes are few.
        leak = _LEAK_PER_EDGE * len(known) + _LEAK_PER_TF * len(base)
        unfounded = last is None and empty_loss - trusting_loss < _MIN_GAIN + leak
        if unfounded and empty_loss - attempt(_NEIGHBOURS)[1] < _MIN_GAIN:
            # True and false edges then look alike, so their shares cannot be learned.
            return cls(EMPTY, np.array([np.log(1 - _EMPTY_FALSE), 1, 3, logit(_EMPTY_FALSE)]), prior, neighbours)
        wary, wary_loss = attempt(WARY)
        # The wary reading has more freedom, so it must win by a margin: the larger, the more of the linear model's
        # edges are in the prior, or the more of the prior's edges that model confirms.
        agreement = max(trusting.recall - 0.5, (evidence[known.index] > _DECISIVE).sum() / max(len(known), 1) - 0.3)
        margin = 0.3 * agreement * max(empty_loss - wary_loss, 0)
        return trusting if trusting.recall > _MIN_RECALL and trusting_loss < wary_loss + margin else wary

    def from_expression(self, evidence: np.ndarray) -> np.ndarray:
        """What the evidence adds to the log odds, without the other clues."""
        slope = dict(zip(self.reading.slopes, self.parameters, strict=False))
        return np.where(evidence > 0, slope.get("for", 0), slope.get("against", 0)) * self.reading.soften(evidence)

    @cached_property
    def _stray(self) -> np.ndarray:
        """For each TF, the chance that a gene that it does not regulate has a prior edge from it."""
        return self.false * _stray_rate(self.prior)

    @cached_property
    def label_log_odds(self) -> np.ndarray:
        """What each prior edge adds to its log odds."""
        confidence = self.prior.confidence
        return np.log(self.recall / self._stray[self.prior.pairs.tf] * confidence / confidence.mean())

    def posterior(self, genes: np.ndarray, evidence: np.ndarray) -> np.ndarray:
        """These genes x TFs log odds, from the clues and the gene's own prior edges."""
        base = self.prior.base_log_odds.astype(np.float32)
        log_odds = np.full(evidence.shape, base.mean())
        clues = _clues(self.reading, base - base.mean(), self.neighbours[genes], evidence)
        for slope, clue in zip(self.parameters.tolist(), clues, strict=False):
            log_odds += slope * clue
        known, which = self.prior.pairs.of_genes(genes)
        labelled = log_odds[known.index] + self.label_log_odds[which]

        # That the prior lacks an edge counts against it only as far as the prior covers the gene.
        covered = np.minimum(known.per_gene(), 1)
        if self.reading is TRUSTING:
            silence = np.log1p(-self.recall * expit(log_odds[covered == 0])).sum(axis=1) - self._stray.sum()
            covered[covered == 0] = expit(_COVERAGE + silence)
        else:  # however strong the clues, some such edges are not in the prior
            ceiling = float(expit(self.parameters[-2]))
            log_odds = -np.log((np.exp(-log_odds) + (1 - ceiling)) / ceiling)
        log_odds += np.log1p(-self.recall * covered).astype(np.float32)[:, None]
        log_odds[known.index] = labelled
        return log_odds


@dataclass(frozen=True)
class _Sample:
    """Pairs with their clues (`design`), the rate of false edges, whether the prior lists them, and their weights."""

    design: np.ndarray
    offset: float
    rate: np.ndarray
    label: np.ndarray
    weight: np.ndarray

    def _chances(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair's chance of a label; and its derivatives by the log odds, and by the faults."""
        true = 1 / (1 + np.exp(-np.clip(self.offset + parameters[:-2] @ self.design, -30, 30)))
        recall, false = expit(parameters[-2:])
        stray = false * self.rate
        faults = np.array([true * (recall * (1 - recall)), (1 - true) * stray * (1 - false)])
        found = (recall - stray) * true
        return np.clip(stray + found, 1e-12, 1 - 1e-9), found * (1 - true), faults

    def maximise(self, reading: Reading) -> tuple[np.ndarray, float]:
        """The best parameters and their loss, found in units in which each has about one standard error."""
        mean, sd, low, high = np.array([*reading.slopes.values(), reading.recall, reading.false]).T
        chance, slope, faults = self._chances(mean)
        information = np.vstack([self.design * slope, faults]) ** 2 @ (self.weight / (chance * (1 - chance)))
        unit, unlisted = (information + sd**-2.0) ** -0.5, 1.0 - self.label

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            chance, slope, faults = self._chances(scaled * unit)
            seen, distance = chance - unlisted, (scaled * unit - mean) / sd
            pull = self.weight / seen
            gradient = distance / sd - np.concatenate([self.design @ (pull * slope), faults @ pull])
            return float(0.5 * distance @ distance - self.weight @ np.log(np.abs(seen))), gradient * unit

        bounds, options = Bounds(low / unit, high / unit), {"gtol": 0.1, "maxiter": 60}
        found = minimize(loss, mean / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.x * unit, float(found.fun)
