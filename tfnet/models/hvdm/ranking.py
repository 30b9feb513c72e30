"""The probability that a gene is a target: a mixture of targets, other responders and the null, learned from all genes."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import isotonic_regression
from scipy.special import expit, log_softmax, logsumexp, softmax

from tfnet.models.hvdm.kinetics import Clock, RatePrior, hill
from tfnet.models.hvdm.null import Null, stabilise

_SIZES = np.geomspace(0.2, 5, 7)  # peak log2 fold changes
TARGET_SIZE, RIVAL_SIZE, FAINT_SIZE = (1.2, 0.6), (0.7, 0.9), (0.2, 0.5)  # log-normal medians and spreads
FAINT_SHARE = 0.01
SATURATING_SHARE = 0.3
NEAR_SD, NEAR_SHARE, NEAR_SHIFT = 0.5, 0.8, 0.0
DELAYS = (0.12, 0.25)  # shares of the course
PULSES = (0.08, 0.25, 0.5, 0.7, 0.9)
RIVAL_DISCOUNT = (0.1, 0.1, 0.1)
REFINING_GENES = 100
REFINE = 1.0
_ENRICHMENTS = np.linspace(0, 9, 19)  # log odds ratios of being a target, bound against unbound
_EM_STEPS = 60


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


def _size_weights(law: tuple[float, float]) -> np.ndarray:
    return softmax(-0.5 * (np.log(_SIZES / law[0]) / law[1]) ** 2)


def _signed(weights: np.ndarray) -> np.ndarray:
    """Templates x (induced, repressed) weights."""
    return block_diag(weights[:, None], weights[:, None])


def mixture_weights(log_likelihoods: np.ndarray) -> np.ndarray:
    """Log weights of genes x classes likelihoods, by EM with half a gene as each class's prior."""
    likelihoods = np.exp(
        np.maximum(log_likelihoods - log_likelihoods.max(axis=1, keepdims=True), -50), dtype=np.float32
    )
    weights = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1], dtype=np.float32)
    for _ in range(_EM_STEPS):
        weights = weights * ((1 / (likelihoods @ weights)) @ likelihoods) + 0.5
        weights /= weights.sum()
    return np.log(weights, dtype=float)


def false_discovery_rates(score: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """For each gene, the expected share of false ones among those that score at least as high."""
    order = np.argsort(-score)
    running = np.cumsum(1 - probability[order]) / np.arange(1, len(order) + 1)
    return running[np.searchsorted(-score[order], -score, side="right") - 1]


@dataclass(frozen=True)
class Ranker:
    """Holds what the rankings of all TFs share."""

    null: Null
    clock: Clock
    stimulated: np.ndarray

    def _templates(self, responses: np.ndarray) -> np.ndarray:
        """Whitened profiles for every sign, size and unit response, in that order."""
        folds = np.exp2(np.concatenate([_SIZES, -_SIZES]))[:, None, None] - 1
        logs = np.log2(np.maximum(1 + folds * responses, 0.03))
        return stabilise(logs.reshape(-1, responses.shape[-1])) @ self.null.axes

    def _rivals(self, curves: list[np.ndarray], rates: RatePrior) -> np.ndarray:
        """Genes x (curves x signs) evidence that some other activity drives the gene."""
        grid, log_mass = rates.grid(6)
        responses = self.clock.unit_responses(np.array(curves), grid)[0]
        weights = _signed(np.kron(_size_weights(RIVAL_SIZE), np.exp(log_mass)))
        templates = np.vstack([self._templates(response) for response in responses])
        return self.null.log_bayes_factors(templates, block_diag(*[weights] * len(curves)))

    @cached_property
    def _pulses(self) -> np.ndarray:
        shapes = [np.exp(-0.5 * ((self.clock.progress - peak) / (0.05 + 0.15 * peak)) ** 2) for peak in PULSES]
        rates = RatePrior.given(self.clock, np.array([self.clock.typical_rate]))
        return self._rivals([self.stimulated[:, None] * shape for shape in shapes], rates)

    def _correction(self, responses: np.ndarray) -> np.ndarray:
        """How the best-matching genes depart from their templates, per unit of log2 fold change.

        A few training genes leave the activity rough in its details; the clearest targets know better. The
        correction is shrunk by how much of it their own noise would explain.
        """
        profiles, squares = self.null.observed_profiles
        templates = stabilise(np.log2(np.maximum(1 + (2**1.5 - 1) * responses, 0.03))) @ self.null.axes / 1.5
        lengths = np.linalg.norm(templates, axis=1) + 1e-300
        along = profiles @ (templates.T / lengths)
        best = along.argmax(axis=1)
        along = along[np.arange(len(best)), best]
        rest = squares - along**2
        chosen = np.argsort(-along / np.sqrt(rest))[:REFINING_GENES]
        chosen = chosen[along[chosen] > CLEAR * np.sqrt(rest[chosen] / profiles.shape[1])]
        if len(chosen) < 10:
            return np.zeros(profiles.shape[1])
        sizes, weights = along[chosen] / lengths[best[chosen]], 1 / rest[chosen]
        departures = profiles[chosen] - sizes[:, None] * templates[best[chosen]]
        information = weights @ sizes**2
        correction = (weights * sizes) @ departures / information
        chance = (weights * sizes) ** 2 @ (departures**2).sum(axis=1) / information**2
        return REFINE * correction * max(1 - chance / (correction @ correction + 1e-300), 0)

    def _targets(self, curves: np.ndarray, rates: RatePrior) -> np.ndarray:
        """Genes x (induced, repressed, faintly induced, faintly repressed) evidence."""
        grid, log_mass = rates.grid(14)
        near = softmax(-0.5 * ((np.log(grid / rates.centre) - NEAR_SHIFT) / NEAR_SD) ** 2)
        mass = np.kron(
            [1 - SATURATING_SHARE, SATURATING_SHARE], NEAR_SHARE * near + (1 - NEAR_SHARE) * np.exp(log_mass)
        )
        productions = np.array([curves, hill(curves, 0.3, 1, 1)])
        responses = self.clock.unit_responses(productions, grid)[0]
        correction = self._correction(responses[0])
        responses = responses.reshape(len(mass), -1)
        templates = self._templates(responses) + np.repeat([*_SIZES, *-_SIZES], len(mass))[:, None] * correction
        families = [_signed(np.kron(_size_weights(law), mass)) for law in (TARGET_SIZE, FAINT_SIZE)]
        return self.null.log_bayes_factors(templates, np.hstack(families))

    def rank(self, curves: np.ndarray, rates: RatePrior, training: np.ndarray, binding: Binding | None) -> Ranking:
        """Rank all genes, given samples x knots activity curves."""
        knots = self.clock.knots
        direction = np.sign(curves.sum()) or 1.0
        curves = curves * direction / (np.abs(curves).max() + 1e-300)
        targets, faint = np.split(self._targets(curves, rates), 2, axis=1)
        late = [np.array([np.interp(knots - delay * knots[-1], knots, curve) for curve in curves]) for delay in DELAYS]
        rivals = [self._rivals(late, rates), self._pulses, self.null.smooth_evidence]
        null = np.log1p(FAINT_SHARE * np.exp(np.minimum(faint, 600)).sum(axis=1, keepdims=True))
        evidence = np.hstack([targets, null, *rivals])
        evidence = evidence + mixture_weights(
            np.delete(evidence, training, axis=0) if len(null) > len(training) else evidence
        )

        support, others = evidence[:, :2], _log_sum(evidence[:, 2:])
        enrichment = 0.0
        if binding is not None:
            share = expit(_log_sum(support) - others).mean()
            boost, enrichment = _binding_boost(support - others[:, None], share, binding, direction, training)
            support[binding.genes] += boost
        # Real targets stray from the model more than its noise allows, and a rival then claims them. So for the
        # order a rival must win clearly; the probability is the plain posterior, made monotone in that order.
        discount = np.log(np.concatenate([[1], np.repeat(RIVAL_DISCOUNT, [rival.shape[1] for rival in rivals])]))
        support = _log_sum(support)
        score = support - _log_sum(evidence[:, 2:] + discount)
        levels, level_of, counts = np.unique(score, return_inverse=True, return_counts=True)
        posterior = np.bincount(level_of, expit(support - others), len(levels)) / counts
        probability = isotonic_regression(posterior, weights=counts).x[level_of]
        return Ranking(score, probability, rivals[0].max(axis=1) > targets.max(axis=1) - 1, enrichment)


CLEAR = 2.0


def _log_sum(terms: np.ndarray) -> np.ndarray:
    """`logsumexp` of each row, without the overhead that it has for short rows."""
    columns = np.ascontiguousarray(terms.T)
    best = columns.max(axis=0)
    return best + np.log(np.exp(columns - best).sum(axis=0))


def _binding_boost(
    log_odds: np.ndarray, share: float, binding: Binding, direction: float, training: np.ndarray
) -> tuple[np.ndarray, float]:
    """What being bound adds to each bound gene's (induced, repressed) log odds, and the evidence that it adds anything."""
    agrees = np.column_stack([binding.sign * direction >= 0, binding.sign * direction <= 0])
    strength = np.where(agrees, 1, 0.3) * (0.5 + 0.5 * binding.confidence / binding.confidence.max())[:, None]
    odds, boosts = log_odds[binding.genes], _ENRICHMENTS[:, None, None] * strength
    by_sign = share * softmax(logsumexp(log_odds - np.logaddexp(0, _log_sum(log_odds))[:, None], axis=0))
    gain = np.logaddexp(0, logsumexp(odds + boosts, axis=2)) - np.logaddexp(0, _log_sum(odds))
    gain -= np.log(1 - share + np.exp(boosts) @ by_sign)
    # The activity was fitted to the training genes, so the two that follow it best say nothing.
    trained = np.flatnonzero(np.isin(binding.genes, training))
    gain[:, trained[np.argsort(-gain[-1, trained])[:2]]] = 0
    joint = gain.sum(axis=1) + log_softmax(-0.5 * ((_ENRICHMENTS - 3) / 2) ** 2)
    return (softmax(joint) @ _ENRICHMENTS) * strength, float(logsumexp(joint))
