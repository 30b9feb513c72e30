"""From evidence to probabilities, with the prior as a faulty answer key.

Every clue to an edge is computed without the gene's own prior edges, so how well it predicts them shows how far it
can be trusted. A true edge is in the prior with probability `recall`, if the prior covers the gene at all. A share
`false` of the prior's edges falls on genes at random.

Two readings compete. In the trusting one, the linear model's evidence is about right, and strong edges that the prior
lacks show that it is incomplete. In the wary one, an edge is only as likely as such edges are to be in the prior.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import Bounds, minimize
from scipy.special import expit, logit

from tfnet.models.ptmm.edges import Pairs, Prior, covered_genes

_SAMPLE = 30_000
_MIN_RECALL = 0.3  # below it, a model that is simply wrong would pass for an incomplete prior
_MAX_RECALL = 0.85  # when a missing prior edge is counted against an edge
_MIN_GAIN = 4.0  # log likelihood; a pair of neighbours counts twice in it
_SLOPES = 6


@dataclass(frozen=True)
class Reading:
    """Truncated Gaussian priors of the parameters, and the evidence at which it starts to count for less.

    The parameters are the intercept; the slopes of log regulon size, evidence for, evidence against,
    neighbours, and neighbours beyond 2; and the logits of recall, the false share and coverage.
    """

    name: str
    priors: list[tuple[float, float, float, float]]
    knee: float = 1.5

    @cached_property
    def columns(self) -> np.ndarray:
        """The priors' means, standard deviations, and lower and upper limits."""
        return np.array(self.priors).T

    def soften(self, evidence: np.ndarray) -> np.ndarray:
        return self.knee * np.arcsinh(evidence / self.knee)


_OFF = (0, 1, 0, 0)
_RATE = [(0, 1, -9, 9), (1, 0.3, 0, 2)]
_COVERAGE = (1.5, 0.7, -9, 9)
_FAULTS = [(3, 1, 3, 3), (0.3, 0.4, -2, 4), _COVERAGE]
_NEARBY = [(0, 0.7, 0, 9), (0, 0.3, -1, 1)]
_EVIDENCE = [(1, 0.05, 0, 1), (1, 0.1, 0, 1)]
TRUSTING = Reading(
    "trusting",
    [(0, 0.5, -9, 0.3), _RATE[1], *_EVIDENCE, *[_OFF] * 2, (1.2, 1, -4, 5), (-0.5, 0.7, -2.5, 4), _COVERAGE],
    knee=20,
)
WARY = Reading("wary", [*_RATE, (0.2, 0.3, 0, 1), (0.2, 0.3, 0, 1), *_NEARBY, *_FAULTS])
_NEIGHBOURS = Reading("neighbours", [*_RATE, *[_OFF] * 2, *_NEARBY, *_FAULTS])
EMPTY = Reading("empty", [*_RATE, *[_OFF] * 4, *_FAULTS])


@dataclass(frozen=True)
class Clues:
    """Genes x TFs evidence from expression and from the neighbours' prior edges."""

    evidence: np.ndarray
    neighbours: np.ndarray


def base_log_odds(prior: Pairs) -> np.ndarray:
    """Each TF's log odds of regulating a gene, from the size of its regulon."""
    return logit(np.minimum((prior.per_tf() + 0.5) / (covered_genes(prior).sum() + 1), 0.5))


@dataclass(frozen=True)
class Calibration:
    """A logistic model of true edges, and the faults of the prior."""

    reading: Reading
    parameters: np.ndarray
    prior: Prior

    @property
    def recall(self) -> float:
        return float(expit(self.parameters[_SLOPES])) if self.reading is TRUSTING else _MAX_RECALL

    @property
    def false(self) -> float:
        return float(expit(self.parameters[-2]))

    @property
    def supported(self) -> bool:
        """Whether the prior's regulons are more alike than random sets of genes."""
        return self.reading is not EMPTY

    @classmethod
    def fit(cls, prior: Prior, clues: Clues, draws: np.ndarray, like: Calibration | None = None) -> Calibration:
        """Maximise the posterior on all prior edges and an importance sample of the other pairs.

        The reading is that of `like`, or else is chosen.
        """
        known, base = prior.pairs, base_log_odds(prior.pairs)
        chance = np.exp(np.minimum(np.maximum(clues.evidence, clues.neighbours) + base.astype(np.float32), 0))
        budget = max(_SAMPLE, len(known))
        chance *= np.float32(budget / chance.sum())
        chance += (expit(base) * budget / expit(base).sum() / len(chance)).astype(np.float32)
        chance[known.index] = 1
        chance[prior.loops.index] = 0
        pairs = Pairs.where(draws < chance)
        weight = 1 / np.minimum(chance[pairs.index], 1).astype(float)
        label = pairs.read(known, np.ones(len(known))) > 0
        neighbours = clues.neighbours[pairs.index]
        has_label = known.per_gene() > 0

        def attempt(reading: Reading) -> tuple[Calibration, float]:
            evidence = reading.soften(clues.evidence[pairs.index])
            columns = [np.ones(len(pairs)), (base - base.mean())[pairs.tf], np.maximum(evidence, 0)]
            design = np.array([*columns, np.minimum(evidence, 0), neighbours, np.maximum(neighbours - 2, 0)])
            sample = _Sample(reading, pairs, design, base.mean(), expit(base)[pairs.tf], label, weight, has_label)
            parameters, loss = sample.maximise()
            return cls(reading, parameters, prior), loss

        if like is not None:
            return attempt(like.reading)[0]
        # A gene's label leaks a little into its evidence, through the other targets' weights, but not into its
        # neighbours' score. So the neighbours alone decide whether the prior has anything to do with the data.
        empty, empty_loss = attempt(EMPTY)
        if attempt(_NEIGHBOURS)[1] > empty_loss - _MIN_GAIN:
            return empty
        (trusting, trusting_loss), (wary, wary_loss) = attempt(TRUSTING), attempt(WARY)
        # The wary reading has more freedom, so it must win by a margin.
        margin = 0.05 * (empty_loss - wary_loss)
        return trusting if trusting.recall > _MIN_RECALL and trusting_loss < wary_loss + margin else wary

    def from_expression(self, evidence: np.ndarray) -> np.ndarray:
        """What the evidence adds to the log odds."""
        favour, against = map(float, self.parameters[2:4])
        softened = self.reading.soften(evidence)
        return (favour - against) * np.maximum(softened, 0) + against * softened

    def _log_odds(self, clues: Clues) -> np.ndarray:
        """From all but the gene's own prior edges."""
        intercept, size, _, _, neighbours, beyond = map(float, self.parameters[:_SLOPES])
        base = base_log_odds(self.prior.pairs)
        log_odds = self.from_expression(clues.evidence)
        log_odds += (intercept + base.mean() + size * (base - base.mean())).astype(np.float32)
        if self.reading is WARY:
            log_odds += neighbours * clues.neighbours
            log_odds += beyond * np.maximum(clues.neighbours - 2, 0)
        return log_odds

    def _stray(self) -> np.ndarray:
        """For each TF, the chance that a gene that it does not regulate has a prior edge from it."""
        return self.false * expit(base_log_odds(self.prior.pairs))

    def label_log_odds(self) -> np.ndarray:
        """What each prior edge adds to its log odds."""
        confidence = self.prior.confidence
        return np.log(self.recall / self._stray()[self.prior.pairs.tf] * confidence / confidence.mean())

    def posterior(self, clues: Clues) -> np.ndarray:
        """Genes x TFs log odds, from the clues and the gene's own prior edges."""
        pairs = self.prior.pairs
        log_odds = self._log_odds(clues)
        labelled = log_odds[pairs.index] + self.label_log_odds()
        bare = np.flatnonzero(pairs.per_gene() == 0)
        silence = np.log1p(-self.recall / (1 + np.exp(-log_odds[bare]))).sum(axis=1) - self._stray().sum()
        covered = np.ones(pairs.shape[0])
        covered[bare] = expit(self.parameters[-1] + silence) if self.reading is TRUSTING else 0
        # That the prior lacks an edge counts against it only as far as the prior covers the gene.
        log_odds += np.log1p(-self.recall * covered).astype(np.float32)[:, None]
        log_odds[pairs.index] = labelled
        return log_odds


@dataclass(frozen=True)
class _Sample:
    reading: Reading
    pairs: Pairs
    design: np.ndarray
    offset: float
    rate: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    has_label: np.ndarray

    def _chances(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each pair's chance of a label if its gene is covered; its derivatives by the log odds, and by the faults."""
        true = 1 / (1 + np.exp(-np.clip(self.offset + parameters[:_SLOPES] @ self.design, -30, 30)))
        recall, false = expit(parameters[_SLOPES:-1])
        stray = false * self.rate
        faults = np.array([true * (recall * (1 - recall)), (1 - true) * stray * (1 - false)])
        found = (recall - stray) * true
        return np.clip(stray + found, 1e-12, 1 - 1e-9), found * (1 - true), faults

    def loss(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        chance, slope, faults = self._chances(parameters)
        seen = np.where(self.label, chance, chance - 1)
        by_gene = self.pairs.per_gene(self.weight * np.log(np.abs(seen))) - np.logaddexp(0, -parameters[-1])
        total = np.where(self.has_label, by_gene, np.logaddexp(by_gene, -np.logaddexp(0, parameters[-1])))
        covered = np.exp(by_gene - total)
        pull = self.weight * covered[self.pairs.gene] / seen
        gradient = np.array([*self.design @ (pull * slope), *faults @ pull, (covered - expit(parameters[-1])).sum()])
        mean, sd = self.reading.columns[:2]
        distance = (parameters - mean) / sd
        return float(0.5 * distance @ distance - total.sum()), distance / sd - gradient

    def maximise(self) -> tuple[np.ndarray, float]:
        """The best parameters and their loss, found in units in which each has about one standard error."""
        start, sd, low, high = self.reading.columns
        chance, slope, faults = self._chances(start)
        slopes = np.vstack([self.design * slope, faults])
        information = slopes**2 @ (self.has_label[self.pairs.gene] * self.weight / (chance * (1 - chance)))
        unit = (np.append(information, 0.1 * self.has_label.sum()) + sd**-2.0) ** -0.5

        def loss(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.loss(scaled * unit)
            return value, gradient * unit

        bounds, options = Bounds(low / unit, high / unit), {"gtol": 0.1, "maxiter": 40}
        found = minimize(loss, start / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return found.x * unit, float(found.fun)
