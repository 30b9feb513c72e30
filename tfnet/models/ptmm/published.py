"""The method of Shi et al. (2009): variational EM with a hard switch for each TF."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfnet.models.layout import indicators
from tfnet.models.ptmm import kalman
from tfnet.models.ptmm.edges import Prior
from tfnet.models.ptmm.greedy import Regressions

_KALMAN_START = 10
_TRANSFER_SWEEPS = 20
_CORRELATION_CUTOFF = 0.5
_PAIRS_AT_ONCE = 300_000


@dataclass(frozen=True)
class Settings:
    """The paper's constants. `variant` is "ptmm", or its baseline "kf" or "np"."""

    variant: str = "ptmm"
    max_regulators: int = 3
    lambda1: float = 0.3
    lambda2: float = 0.3
    pi0: float = 0.7
    pi1: float = 0.3
    rho: float = 0.1


class PublishedModel:
    """Parameters and variational posterior, on genes x times log ratios whose times are sorted by course.

    Attributes
    ----------
    regulators, weights
        Genes x `max_regulators`; -1 and 0 in an empty place.
    measured
        TFs x times: whether the course has the TF's mRNA. Where it has not, the activity walks whatever the switch.
    mean, variance, covariance
        TFs x times: the activities' posterior, with each time's covariance with the next.
    alpha, beta, tau, gamma, sigma
        The paper's variances, repeated for each time of a course.
    bounds
        The penalised variational bound after each iteration.
    """

    def __init__(self, values: np.ndarray, course: np.ndarray, prior: Prior, settings: Settings) -> None:
        self.prior, self.settings, self.course = prior, settings, course
        self.observed = ~np.isnan(values)
        self.values = np.nan_to_num(values)
        self.first = np.diff(course, prepend=-1) != 0
        n_genes, n_tfs = prior.pairs.shape
        self.has_mrna = prior.own_gene >= 0
        self.mrna = np.array([self._interpolated(gene) for gene in prior.own_gene])
        seen = self.observed[prior.own_gene] @ indicators(course)
        self.measured = self.has_mrna[:, None] & (seen[:, course] > 0)
        self.earlier_mrna = np.where(self.first, 0, np.roll(self.mrna, 1, axis=1))
        self.l1 = settings.lambda1
        # Charged once, an edge would cost a tenth of a unit of log likelihood, and every gene would take `C` of them.
        self.edge_cost = settings.lambda2 * len(course) * (settings.pi0 - settings.pi1)

        spread = (self.values**2).sum() / self.observed.sum() or 1.0  # the modelled genes may all be flat
        self.floor = 1e-4 * spread
        self.alpha, self.beta, self.tau, self.gamma, self.sigma = (np.full(len(course), spread) for _ in range(5))
        self.mean, self.variance = np.zeros((2, n_tfs, len(course)))
        self.covariance, self.entropy = np.zeros((n_tfs, len(course) - 1)), np.zeros(n_tfs)
        self.modified, self.confidence = np.ones(n_tfs, dtype=bool), np.zeros(n_tfs)
        self.regulators = np.full((n_genes, settings.max_regulators), -1)
        self.weights = np.zeros(self.regulators.shape)
        self.bounds: list[float] = []

    def _interpolated(self, gene: int) -> np.ndarray:
        profile = np.zeros(len(self.course))
        for times in np.split(np.arange(len(profile)), np.flatnonzero(self.first)[1:]) if gene >= 0 else []:
            if len(seen := times[self.observed[gene, times]]):
                profile[times] = np.interp(times, seen, self.values[gene, seen])
        return profile

    @property
    def _walking(self) -> np.ndarray:
        """TFs x times: where an activity is a random walk."""
        return self.modified[:, None] | ~self.measured

    def matrix(self) -> sparse.csc_array:
        """The genes x TFs weights."""
        gene, place = np.nonzero(self.regulators >= 0)
        return sparse.csc_array(
            (self.weights[gene, place], (gene, self.regulators[gene, place])), self.prior.pairs.shape
        )

    def fit(self, max_iter: int, tol: float, tick: Callable[[], object]) -> bool:
        """Iterate until the bound gains less than `tol` / 100 for each value; say whether it did."""
        self._initialise()
        for _ in range(max_iter):
            self._infer_activities(self.matrix())
            if self.settings.variant == "ptmm":
                self._infer_switches()
            self._learn_weights()
            self._learn_variances(self.matrix())
            self.bounds.append(self.bound())
            tick()
            if converged := len(self.bounds) > 1 and np.diff(self.bounds)[-1] < 0.01 * tol * self.observed.sum():
                break
        if self.settings.variant != "ptmm":
            gap = np.arctanh(_CORRELATION_CUTOFF) - np.arctanh(0.999 * _correlation(self.mean, self.mrna))
            self.confidence = gap * self.has_mrna
        return bool(converged)

    def transfer(self, matrix: sparse.csc_array, modified: np.ndarray) -> np.ndarray:
        """The activities under given weights and switches; only this experiment's variances are learned."""
        self.modified = modified | ~self.has_mrna
        for _ in range(_TRANSFER_SWEEPS):
            self._infer_activities(matrix)
            self._learn_variances(matrix)
        return self.mean

    def _initialise(self) -> None:
        """Fit Kalman chains on the prior's edges, then call modified the TFs that correlate least with their mRNA."""
        pairs, sign = self.prior.pairs, self.prior.sign
        weight = np.where(sign == 0, 1.0, sign)
        for _ in range(_KALMAN_START):
            matrix = pairs.matrix(weight).tocsc()
            self._infer_activities(matrix)
            self._learn_variances(matrix)
            precision = self.observed / self.alpha
            for genes, edges in pairs.by_degree:
                tfs = pairs.tf[edges]
                weighted = self.mean[tfs] * precision[genes, None]
                gram = weighted @ self.mean[tfs].transpose(0, 2, 1)
                gram += (1 + self.variance[tfs] @ precision[genes, :, None]) * np.eye(tfs.shape[1])
                weight[edges] = np.linalg.solve(gram, weighted @ self.values[genes, :, None])[..., 0]
            scale = np.sqrt(pairs.per_tf(weight**2) / np.maximum(pairs.per_tf(), 1)) + 1e-9
            weight /= scale[pairs.tf]
            self.mean *= scale[:, None]
        self._infer_activities(pairs.matrix(weight).tocsc())

        if self.settings.variant != "kf":
            agreement = _correlation(self.mean, self.earlier_mrna)
            cutoff = 0.5 * np.median(np.abs(agreement[self.has_mrna])) if self.has_mrna.any() else 0
            signed = pairs.per_tf(np.abs(sign)) > 0
            unrelated = np.where(signed, agreement, np.abs(agreement)) < cutoff
            self.modified = ~self.has_mrna | (unrelated & (self.settings.variant == "ptmm"))
            # A chain's sign and scale are arbitrary, but an unmodified TF must have those of its mRNA.
            ratio = np.copysign(self.earlier_mrna.std(axis=1) / (self.mean.std(axis=1) + 1e-9), agreement)
            ratio = np.where(self.modified | unrelated | (ratio == 0), 1, ratio)[:, None]
            self.mean, weight = self.mean * ratio, weight / ratio[pairs.tf, 0]
            self.variance, self.covariance = self.variance * ratio**2, self.covariance * ratio**2
        self._learn_variances(pairs.matrix(weight).tocsc())
        self._learn_weights()

    def _infer_activities(self, matrix: sparse.csc_array) -> None:
        """One mean-field sweep: each TF in turn, on the residual that the others leave."""
        residual, precision = self.values - matrix @ self.mean, self.observed / self.alpha
        coupling, walking = ~self.first[1:] / self.gamma[1:], self._walking
        for tf, span in enumerate(map(slice, matrix.indptr[:-1], matrix.indptr[1:])):
            genes, weight = matrix.indices[span], matrix.data[span]
            adjusted = residual[genes] + np.outer(weight, self.mean[tf])
            pull = np.where(self.first, 1 / self.sigma, ~walking[tf] / self.tau)
            chain = kalman.smooth(
                weight**2 @ precision[genes] + pull,
                weight @ (adjusted * precision[genes]) + pull * self.earlier_mrna[tf],
                coupling * walking[tf, 1:],
            )
            self.mean[tf], self.variance[tf], self.covariance[tf] = chain.mean, chain.variance, chain.covariance
            self.entropy[tf] = chain.entropy
            residual[genes] = adjusted - np.outer(weight, chain.mean)

    def _deviations(self) -> tuple[np.ndarray, np.ndarray]:
        """The activities' expected squared distances from the earlier mRNA, and from their own earlier values."""
        steps = np.diff(self.mean) ** 2 + self.variance[:, 1:] + self.variance[:, :-1] - 2 * self.covariance
        return (self.mean - self.earlier_mrna) ** 2 + self.variance, np.pad(steps, ((0, 0), (1, 0)))

    def _switch_scores(self) -> tuple[np.ndarray, np.ndarray]:
        """Each TF's expected log prior after the first times, if unmodified and if modified."""
        from_mrna, steps = self._deviations()
        rho = self.settings.rho
        walking = _log_density(steps, self.gamma)
        following = np.where(self.measured, _log_density(from_mrna, self.tau), walking)
        return following @ ~self.first + np.log1p(-rho), walking @ ~self.first + np.log(rho)

    def _infer_switches(self) -> None:
        following, walking = self._switch_scores()
        self.confidence = np.where(self.has_mrna, walking - following, 0)
        self.modified = ~self.has_mrna | (self.confidence > 0)

    def _learn_weights(self) -> None:
        known = self.prior.pairs.matrix(np.ones(len(self.prior.pairs)))
        square = self.mean**2 + self.variance
        size = max(_PAIRS_AT_ONCE // max(self.mean.shape), 1)
        for rows in (slice(start, start + size) for start in range(0, len(self.values), size)):
            values, observed = self.values[rows], self.observed[rows]
            precision = observed / self.alpha
            entry = (observed * (_log_density(values**2, self.beta) - _log_density(values**2, self.alpha))).sum(axis=1)
            product, norm = (values * precision) @ self.mean.T, precision @ square.T
            cost = self.edge_cost * (1 - 2 * known[rows].toarray())
            regressions = Regressions(self.mean, precision, product, norm, entry, cost, self.l1)
            self.regulators[rows], self.weights[rows] = regressions.update(self.regulators[rows], self.weights[rows])

    def _errors(self, matrix: sparse.csc_array) -> tuple[np.ndarray, np.ndarray]:
        """The values' expected squared errors, and whether each gene has a regulator."""
        regulated = np.bincount(matrix.indices, minlength=matrix.shape[0])[:, None] > 0
        return (self.values - matrix @ self.mean) ** 2 + matrix.power(2) @ self.variance, regulated

    def _learn_variances(self, matrix: sparse.csc_array) -> None:
        errors, regulated = self._errors(matrix)
        from_mrna, steps = self._deviations()
        self.alpha = self._by_course(errors, self.observed & regulated, self.alpha)
        self.beta = self._by_course(errors, self.observed & ~regulated, self.beta)
        self.sigma = self._by_course(from_mrna, np.broadcast_to(self.first, steps.shape), self.sigma)
        self.tau = self._by_course(from_mrna, ~self._walking & ~self.first, self.tau)
        self.gamma = self._by_course(steps, self._walking & ~self.first, self.gamma)

    def _by_course(self, squares: np.ndarray, counted: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
        parts = ((squares * counted).sum(axis=0), counted.sum(axis=0))
        total, count = (np.bincount(self.course, part)[self.course] for part in parts)
        return np.where(count > 0, np.maximum(total / np.maximum(count, 1), self.floor), otherwise)

    def bound(self) -> float:
        """The variational bound on the log likelihood less the penalties, up to a constant."""
        matrix = self.matrix()
        errors, regulated = self._errors(matrix)
        genes = (self.observed * _log_density(errors, np.where(regulated, self.alpha, self.beta))).sum()
        starts = (_log_density(self._deviations()[0], self.sigma) @ self.first).sum()
        following, walking = self._switch_scores()
        chains = starts + np.where(self.modified, walking, following).sum() + self.entropy.sum()
        agreeing = (self.regulators[self.prior.pairs.gene] == self.prior.pairs.tf[:, None]).sum()
        penalty = self.l1 * np.abs(self.weights).sum() + self.edge_cost * (matrix.nnz - 2 * agreeing)
        return float(genes + chains - penalty)


def _log_density(squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return -0.5 * (squares / variance + np.log(2 * np.pi * variance))


def _correlation(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Row by row; 0 for a constant row."""
    left, right = left - left.mean(axis=1, keepdims=True), right - right.mean(axis=1, keepdims=True)
    return (left * right).sum(axis=1) / (np.sqrt((left**2).sum(axis=1) * (right**2).sum(axis=1)) + 1e-30)
