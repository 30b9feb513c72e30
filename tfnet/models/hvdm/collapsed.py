"""The training posterior with the activity and the baselines integrated out, and its mode."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from tfnet.models.hvdm.basis import HYPER_MEAN, HYPER_SD, ActivityBasis
from tfnet.models.hvdm.kinetics import OWN_SD, SHARED_SD
from tfnet.models.hvdm.profiles import Whitened

GAIN_SD = 3.0
_NOISE_DOF = 6.0
_STEP = 1e-5


@dataclass(frozen=True)
class Mode:
    """The best parameters, and how each gene fits there.

    Attributes
    ----------
    variances
        Each gene's noise variance, relative to its errors.
    misfit
        Each gene's sum of squared residuals, in units of its errors.
    """

    parameters: np.ndarray
    variances: np.ndarray
    coefficients: np.ndarray
    misfit: np.ndarray
    log_density: float


@dataclass(frozen=True)
class Collapsed:
    """Parameters are the genes' gains, their log decay rates and the activity's three hyperparameters.

    A gain is a sensitivity in units of the gene's own range and speed, which makes it nearly independent of the
    decay rate. The gain of the `pivot` gene is 1, and anchored rates are fixed.
    """

    basis: ActivityBasis
    genes: Whitened
    anchors: np.ndarray  # per hour; NaN where unknown

    @property
    def n_genes(self) -> int:
        return len(self.anchors)

    @cached_property
    def spread(self) -> np.ndarray:
        return 2 * np.sqrt(self.genes.total / np.maximum((self.genes.root_weights**2).sum(axis=1), 1e-300))

    @cached_property
    def shape(self) -> np.ndarray:
        """Genes x samples profiles of unit length."""
        profiles = self.genes.residual / np.where(self.genes.root_weights > 0, self.genes.root_weights, np.inf)
        profiles = profiles - profiles.mean(axis=1, keepdims=True)
        return profiles / np.maximum(np.linalg.norm(profiles, axis=1, keepdims=True), 1e-300)

    @cached_property
    def pivot(self) -> int:
        """The gene most like the others: the least likely to be an outlier or to have a gain near 0."""
        likeness = np.abs(self.shape @ self.shape.T).sum(axis=1)
        return int(np.argmax(likeness + 1e-3 * np.log1p(self.genes.total)))

    @cached_property
    def free(self) -> np.ndarray:
        return np.concatenate([np.arange(self.n_genes) != self.pivot, np.isnan(self.anchors), [True] * 3])

    @cached_property
    def prior(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and precision of the parameters' normal prior."""
        m = self.n_genes
        mean = np.concatenate([np.zeros(m), np.full(m, np.log(self.basis.clock.typical_rate)), HYPER_MEAN])
        covariance = np.diag(np.concatenate([np.full(m, GAIN_SD), np.full(m, OWN_SD), HYPER_SD]) ** 2)
        covariance[m : 2 * m, m : 2 * m] += SHARED_SD**2
        return mean, np.linalg.inv(covariance)

    def rate_prior_given_level(self, log_rates: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Draw the level that each chain's log rates share; given it they are independent, with this precision."""
        precision = SHARED_SD**-2 + self.n_genes * OWN_SD**-2
        mean = (np.log(self.basis.clock.typical_rate) / SHARED_SD**2 + log_rates.sum(axis=1) / OWN_SD**2) / precision
        return (mean + rng.standard_normal(len(mean)) / np.sqrt(precision))[:, None, None], OWN_SD**-2

    def split(self, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        m = self.n_genes
        return parameters[..., :m], parameters[..., m : 2 * m], parameters[..., 2 * m :]

    def unit(self, rates: np.ndarray) -> np.ndarray:
        """(..., genes) sensitivities at a gain of 1."""
        return self.spread * (rates + 2 / self.basis.clock.span)

    def regressors(self, log_rates: np.ndarray) -> np.ndarray:
        """(..., genes, samples, coefficients) whitened responses at a gain of 1."""
        rates = np.exp(log_rates)
        responses = self.basis.responses(rates.ravel())
        return (
            self.genes.project(responses.reshape(*rates.shape, *responses.shape[1:]))
            * self.unit(rates)[..., None, None]
        )

    def residuals(self, mode: Mode) -> np.ndarray:
        """Genes x samples, in units of the errors."""
        gains, log_rates, _ = self.split(mode.parameters)
        return self.genes.residual - gains[:, None] * (self.regressors(log_rates) @ mode.coefficients)

    def evaluate(self, parameters: np.ndarray, variances: np.ndarray) -> tuple[Mode, np.ndarray, np.ndarray]:
        """The fit, the log density's gradient in the parameters, and each gene's expected sum of squares."""
        gains, log_rates, hyper = self.split(parameters)
        regressors, nudged = self.regressors(np.stack([log_rates, log_rates + _STEP]))
        log_prior_variances = self.basis.log_variances(hyper + np.vstack([np.zeros(3), _STEP * np.eye(3)]))
        prior_sd = np.exp(log_prior_variances[0] / 2)
        design = (regressors * (gains / np.sqrt(variances))[:, None, None]).reshape(-1, self.basis.size) * prior_sd
        data = (self.genes.residual / np.sqrt(variances)[:, None]).ravel()
        precision = design.T @ design
        precision.flat[:: self.basis.size + 1] += 1 + 1e-13 * np.trace(precision)
        factor = np.linalg.cholesky(precision)
        root = lapack.dtrtri(factor, lower=True)[0]
        standard = root.T @ (root @ (design.T @ data))
        coefficients, spread = standard * prior_sd, (root * prior_sd).T

        fitted, uncertain = regressors @ coefficients, regressors @ spread
        slope = (nudged - regressors) / _STEP
        residual = self.genes.residual - gains[:, None] * fitted
        misfit, blur = (residual**2).sum(axis=1), (uncertain**2).sum(axis=(1, 2))
        by_gain = (residual * fitted).sum(axis=1) - gains * blur
        by_rate = (residual * (slope @ coefficients)).sum(axis=1) - gains * (uncertain * (slope @ spread)).sum((1, 2))
        excess = standard**2 + (root**2).sum(axis=0) - 1
        by_hyper = (log_prior_variances[1:] - log_prior_variances[0]) @ excess / (2 * _STEP)
        mean, prior_precision = self.prior
        pull = prior_precision @ (parameters - mean)
        gradient = np.concatenate([by_gain / variances, gains * by_rate / variances, by_hyper]) - pull
        penalty = misfit @ (1 / variances) + standard @ standard + self.genes.dof @ np.log(variances)
        log_density = -0.5 * (penalty + pull @ (parameters - mean)) - np.log(np.diag(factor)).sum()
        return Mode(parameters, variances, coefficients, misfit, log_density), gradient, misfit + gains**2 * blur

    def start(self) -> np.ndarray:
        parameters = self.prior[0].copy()
        gains, log_rates, _ = self.split(parameters)
        gains[:] = np.where(self.shape @ self.shape[self.pivot] < 0, -1, 1)
        known = ~np.isnan(self.anchors)
        if known.any():
            log_rates[:] = (log_rates + np.log(self.anchors[known]).mean()) / 2
            log_rates[known] = np.log(self.anchors[known])
        return parameters

    def climb(self, parameters: np.ndarray, variances: np.ndarray, learn_noise: bool, tolerance: float = 1e-2) -> Mode:
        """The nearest mode. Learned variances share an inverse chi-squared prior whose scale is near 1."""
        n_free = int(self.free.sum())
        # Steps in units of the rough posterior sd make the problem well conditioned.
        signal = 1 + self.genes.total / variances
        steps = np.concatenate([signal**-0.5, np.minimum(5 * signal**-0.5, 0.7), [0.3, 0.3, 0.5]])[self.free]
        if learn_noise:
            steps = np.concatenate([steps, np.sqrt(2 / (self.genes.dof + _NOISE_DOF)), [0.3]])
        origin = np.concatenate([parameters[self.free], np.log(variances), [np.median(np.log(variances))]])[
            : len(steps)
        ]
        best: list[Mode] = []

        def objective(moves: np.ndarray) -> tuple[float, np.ndarray]:
            point = origin + steps * moves
            trial = parameters.copy()
            trial[self.free] = point[:n_free]
            mode, gradient, expected = self.evaluate(trial, np.exp(point[n_free:-1]) if learn_noise else variances)
            value, gradient = mode.log_density, gradient[self.free]
            if learn_noise:
                excess = point[n_free:-1] - point[-1]
                pull = _NOISE_DOF / 2 * (1 - np.exp(-excess))
                value -= _NOISE_DOF / 2 * (excess + np.exp(-excess) - 1).sum() + point[-1] ** 2 / 2
                by_noise = (expected / mode.variances - self.genes.dof) / 2 - pull
                gradient = np.concatenate([gradient, by_noise, [pull.sum() - point[-1]]])
            if not best or value > best[0].log_density:
                best[:] = [Mode(trial, mode.variances, mode.coefficients, mode.misfit, value)]
            return -value, -gradient * steps

        bounds = np.column_stack([-12 / steps, 12 / steps])
        options = {"gtol": tolerance, "maxiter": 300, "maxcor": 25}
        minimize(objective, np.zeros(len(steps)), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        return best[0]

    def consensus(self) -> Mode:
        """The mode that most genes agree on: they first count equally, however precise each is."""
        levelled = np.maximum(1, 0.1 * self.genes.total / np.maximum(self.genes.dof, 1))
        rough = self.climb(self.start(), levelled, learn_noise=False, tolerance=0.3)
        variances = (rough.misfit + _NOISE_DOF) / (self.genes.dof + _NOISE_DOF)
        return self.climb(rough.parameters, variances, learn_noise=True, tolerance=0.05)

    def pruned(self, mode: Mode) -> Collapsed:
        """Without the waves too fine to matter, even if the activity is rougher and more varied than at the mode."""
        gains, log_rates, hyper = self.split(mode.parameters)
        variances = np.exp(self.basis.log_variances(hyper + np.array([0, -0.4, 0.8])))
        information = (gains**2 / mode.variances) @ (self.regressors(log_rates) ** 2).sum(axis=1)
        keep = (variances * information > 0.05) | (variances > 2e-3 * np.exp(2 * hyper[0]))
        return replace(self, basis=self.basis.keeping(keep))

    def laplace(self, mode: Mode) -> np.ndarray:
        """The covariance of the free parameters, from the curvature at the mode."""
        nudges = 1e-4 * np.eye(len(self.free))[self.free]
        base = self.evaluate(mode.parameters, mode.variances)[1]
        slopes = np.array([self.evaluate(mode.parameters + nudge, mode.variances)[1] - base for nudge in nudges])
        curvature, axes = np.linalg.eigh(-(slopes[:, self.free] + slopes[:, self.free].T) / 2e-4)
        return (axes / np.maximum(curvature, 0.3)) @ axes.T
