"""The probability that a gene is a target, from a mixture of targets, other responders and the null."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.special import expit, log_softmax, logsumexp, softmax

from tfnet.models.hvdm.kinetics import Clock, RatePrior, hill
from tfnet.models.hvdm.mixture import log_sum, mixture_weights
from tfnet.models.hvdm.null import Null, stabilise
from tfnet.models.layout import Layout, indicators

_SIZES, _FINE_SIZES = np.geomspace(0.2, 5, 7), np.geomspace(0.2, 8.55, 15)  # peak log2 fold changes
_RATES = 14
# Log-normal medians and spreads of those sizes.
_TARGET_SIZE, _FAINT_SIZE, _RIVAL_SIZE = (1.2, 0.6), (0.2, 0.5), (0.7, 0.9)
_SATURATING_SHARE, _HALF_SATURATION = 0.15, 0.3
_DELAYS = (0.1, 0.2)  # shares of the course
_PULSES = (0.08, 0.25, 0.5, 0.7, 0.9)
_SAME_ACTIVITY = 0.6  # cosine between whitened responses
_FAINT_SHARE = 0.004
_RIVAL_DISCOUNTS = (0.03, 0.01, 0.3)  # of delayed copies, pulses, and any smooth curve
_PROBABILITY_DISCOUNT = 0.2  # the power of those discounts that the probability takes
_OWN_COURSE = 0.5  # how much of a replicate's departure from its condition is believed
_ENRICHMENTS = np.linspace(0, 9, 19)  # log odds ratios of being a target, bound against unbound


@dataclass(frozen=True)
class Binding:
    """A TF's prior edges: gene positions, signs (0 if unknown) and confidences."""

    genes: np.ndarray
    sign: np.ndarray
    confidence: np.ndarray


@dataclass(frozen=True)
class Ranking:
    """For each gene; `evidence` is the log Bayes factor that bound genes follow the activity more often than others."""

    score: np.ndarray
    probability: np.ndarray
    delayed: np.ndarray
    evidence: float


@dataclass(frozen=True)
class Ranker:
    """Holds what the rankings of all TFs share."""

    null: Null
    clock: Clock
    layout: Layout

    def _evidence(
        self,
        curves: np.ndarray,
        mixing: np.ndarray,
        laws: list[tuple[float, float]],
        rates: RatePrior,
        n_rates: int,
        correction: np.ndarray | float = 0.0,
    ) -> np.ndarray:
        """Genes x (mixtures x laws x signs) evidence, averaged over decay rates and over sizes by each law.

        `mixing` is curves x mixtures weights, and `correction` is added to a template per unit of its size.
        """
        evidence = np.empty((len(self.null.profiles), mixing.shape[1] * len(laws) * 2))
        for chosen, sizes, refinement in ((~self.null.sharp, _SIZES, 1), (self.null.sharp, _FINE_SIZES, 4)):
            grid, log_mass = rates.grid(n_rates * refinement)
            signed = np.multiply.outer([1, -1], sizes)[..., None, None, None]
            folds = 1 + (np.exp2(signed) - 1) * self.clock.unit_responses(curves, grid)[0]
            templates = stabilise(np.log2(np.maximum(folds, 0.03)).reshape(-1, len(self.layout))) @ self.null.axes
            templates += np.repeat(signed, len(curves) * len(grid))[:, None] * correction
            by_size = np.array([softmax(-0.5 * (np.log(sizes / median) / sd) ** 2) for median, sd in laws])
            families = np.einsum("st,lz,cm,r->szcrmlt", np.eye(2), by_size, mixing, np.exp(log_mass))
            families = families.reshape(len(templates), -1)
            evidence[chosen] = self.null.log_bayes_factors(templates, families, np.flatnonzero(chosen))
        return evidence

    def _rivals(self, curves: list[np.ndarray], rates: RatePrior) -> np.ndarray:
        """Genes x (curves x signs) evidence that some other activity drives the gene."""
        return self._evidence(np.array(curves), np.eye(len(curves)), [_RIVAL_SIZE], rates, 6)

    @cached_property
    def _pulses(self) -> tuple[np.ndarray, np.ndarray]:
        """Activities that peak at various times, and the evidence for each."""
        shapes = [np.exp(-0.5 * ((self.clock.progress - peak) / (0.05 + 0.15 * peak)) ** 2) for peak in _PULSES]
        curves = [self.layout.stimulated[:, None] * shape for shape in shapes]
        return np.array(curves), self._rivals(curves, RatePrior.given(self.clock, np.array([self.clock.typical_rate])))

    def _other_times(self, curves: np.ndarray) -> np.ndarray:
        """The evidence for the pulses, but for any so like the activity that it is the TF itself."""
        pulses, evidence = self._pulses
        rate = np.array([3 * self.clock.typical_rate])
        shapes = self.clock.respond(np.array([curves, *pulses]), rate)[:, 0] @ self.null.axes
        shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
        return evidence[:, np.repeat(shapes[1:] @ shapes[0] < _SAME_ACTIVITY, 2)]

    def _correction(self, responses: np.ndarray, probability: np.ndarray) -> np.ndarray:
        """How the likely targets depart from their templates, per unit of log2 fold change.

        A few training genes leave the activity rough in its details; the other targets know better. The
        correction is shrunk by how much of it their own noise would explain.
        """
        likely = np.flatnonzero(probability > 0.02)
        profiles, squares = (part[likely] for part in self.null.observed_profiles)
        templates = stabilise(np.log2(np.maximum(1 + (2**1.5 - 1) * responses, 0.03))) @ self.null.axes / 1.5
        lengths = np.linalg.norm(templates, axis=1) + 1e-300
        along = profiles @ (templates.T / lengths)
        best, along = along.argmax(axis=1), along.max(axis=1)
        sizes, weights = along / lengths[best], probability[likely] ** 0.3 / (squares - along**2)
        departures = profiles - sizes[:, None] * templates[best]
        information = weights @ sizes**2 + 1e-100
        correction = (weights * sizes) @ departures / information
        chance = (weights * sizes) ** 2 @ (departures**2).sum(axis=1) / information**2
        return correction * max(1 - chance / (correction @ correction + 1e-300), 0)

    def _targets(self, curves: np.ndarray, rates: RatePrior, probability: np.ndarray | None = None) -> list[np.ndarray]:
        """Genes x (induced, repressed) evidence of a usual and of a faint response."""
        correction: np.ndarray | float = 0.0
        if probability is not None:
            correction = self._correction(self.clock.unit_responses(curves, rates.grid(_RATES)[0])[0], probability)
        productions = np.array([curves, hill(curves, _HALF_SATURATION, 1, 1)])
        mixing, laws = np.array([[1 - _SATURATING_SHARE], [_SATURATING_SHARE]]), [_TARGET_SIZE, _FAINT_SIZE]
        return np.split(self._evidence(productions, mixing, laws, rates, _RATES, correction), 2, axis=1)

    def rank(self, curves: np.ndarray, rates: RatePrior, training: np.ndarray, binding: Binding | None) -> Ranking:
        """Rank all genes, given samples x knots activity curves."""
        progress = self.clock.progress
        direction, members = np.sign(curves.sum()) or 1.0, indicators(self.layout.condition)
        # What a few training genes share in one replicate may be an artefact of its samples.
        curves = _OWN_COURSE * curves + (1 - _OWN_COURSE) * members @ ((members / members.sum(axis=0)).T @ curves)
        curves = curves * direction / (np.abs(curves).max() + 1e-300)
        late = [np.array([np.interp(progress - delay, progress, curve) for curve in curves]) for delay in _DELAYS]
        rivals = [self._rivals(late, rates), self._other_times(curves), self.null.smooth_evidence]
        induced = None  # the second pass learns from the first one's targets
        for _ in range(2):
            targets, faint = self._targets(curves, rates, induced)
            evidence = np.hstack([targets, np.zeros((len(targets), 1)), *rivals])
            evidence += mixture_weights(np.delete(evidence, training, axis=0))
            induced = np.exp(evidence[:, 0] - log_sum(evidence))

        # Real targets stray from the model more than its noise allows, and the rivals are broad stand-ins that
        # claim too many of them. So a rival must win clearly, above all in the order.
        discount = np.log(np.concatenate([[1], np.repeat(_RIVAL_DISCOUNTS, [rival.shape[1] for rival in rivals])]))
        support, others = evidence[:, :2], log_sum(evidence[:, 2:] + _PROBABILITY_DISCOUNT * discount)
        enrichment = 0.0
        if binding is not None:
            share = expit(log_sum(support) - others).mean()
            boost, enrichment = _binding_boost(support - others[:, None], share, binding, direction, training)
            support[binding.genes] += boost
        # Tiny changes that fit are rarely targets, so in the order they count as a rival. The probability is made
        # monotone in that order.
        support = log_sum(support)
        score = support - log_sum(np.hstack([evidence[:, 2:] + discount, faint + np.log(_FAINT_SHARE)]))
        levels, level_of, counts = np.unique(score, return_inverse=True, return_counts=True)
        posterior = np.bincount(level_of, expit(support - others), len(levels)) / counts
        probability = isotonic_regression(posterior, weights=counts).x[level_of]
        return Ranking(score, probability, rivals[0].max(axis=1) > targets.max(axis=1) - 1, enrichment)


def _binding_boost(
    log_odds: np.ndarray, share: float, binding: Binding, direction: float, training: np.ndarray
) -> tuple[np.ndarray, float]:
    """What binding adds to each bound gene's (induced, repressed) log odds, and the evidence that it adds any."""
    agrees = np.column_stack([binding.sign * direction >= 0, binding.sign * direction <= 0])
    strength = np.where(agrees, 1, 0.3) * (0.5 + 0.5 * binding.confidence / binding.confidence.max())[:, None]
    odds, boosts = log_odds[binding.genes], _ENRICHMENTS[:, None, None] * strength
    by_sign = share * softmax(logsumexp(log_odds - np.logaddexp(0, log_sum(log_odds))[:, None], axis=0))
    gain = np.logaddexp(0, logsumexp(odds + boosts, axis=2)) - np.logaddexp(0, log_sum(odds))
    gain -= np.log(1 - share + np.exp(boosts) @ by_sign)
    # The activity was fitted to the training genes, so the two that follow it best say nothing.
    trained = np.flatnonzero(np.isin(binding.genes, training))
    gain[:, trained[np.argsort(-gain[-1, trained])[:2]]] = 0
    joint = gain.sum(axis=1) + log_softmax(-0.5 * ((_ENRICHMENTS - 3) / 2) ** 2)
    return (softmax(joint) @ _ENRICHMENTS) * strength, float(logsumexp(joint))
