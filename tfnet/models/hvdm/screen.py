"""Kinetic rates for every gene. Given the decay rate the model is linear, so a grid of rates replaces a sampler."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import logsumexp, stdtrit

from tfnet.models.hvdm import noise
from tfnet.models.hvdm.kinetics import Clock, RatePrior, hill
from tfnet.models.hvdm.profiles import Profiles, Whitened
from tfnet.models.intervals import stretched

RATES = ("basal", "sensitivity", "degradation")
_COARSE, _FINE = 32, 256
_AMPLITUDE_SD = 3.0  # times the gene's highest level
_HALF_SATURATIONS = np.array([0.06, 0.12, 0.25, 0.5, 1.0])  # shares of the peak activity
_EXPONENTS = {1.0: 0.8, 2.0: 0.1, 4.0: 0.1}  # with their prior shares
_SATURATION_LOG_ODDS = 4.0
_FIXED_SCALE = (1e9, 1.0)

Columns = dict[str, np.ndarray]


def noise_prior(data: Profiles, clock: Clock, curves: np.ndarray, rates: RatePrior) -> tuple[float, float]:
    """How far genes' residual variances stray from their errors, learned on genes of every level."""
    level = data.level.mean(axis=1)
    genes = np.argsort(level)[np.count_nonzero(level == 0) :][:: 1 + len(level) // 2000]
    sample = data.whiten(genes)
    squares, products = sample.sums(clock.unit_responses(curves, rates.grid(_COARSE)[0])[0])
    return noise.scale_prior(sample.total - (products**2 / squares).max(axis=1, initial=0), sample.dof - 1.5)


@dataclass(frozen=True)
class Grid:
    """Unit responses to one activity, for a grid of decay rates.

    Attributes
    ----------
    departures
        Rates x samples x k: a square root of the responses' covariance over the activity's posterior.
    """

    log_rates: np.ndarray
    log_prior: np.ndarray
    responses: np.ndarray
    peaks: np.ndarray
    departures: np.ndarray | None

    @property
    def step(self) -> float:
        return float(self.log_rates[1] - self.log_rates[0])


@dataclass(frozen=True)
class Screen:
    """Fits genes to one activity.

    Attributes
    ----------
    curves, draws
        Samples x knots activity, and posterior draws of it, whose spread is carried into every interval.
    scale_prior
        Degrees of freedom and scale of the genes' variances. Without it, the paper's model: errors are exact, the
        prior is flat in the sensitivity, and estimates are the optimum.
    """

    data: Profiles
    clock: Clock
    curves: np.ndarray
    rates: RatePrior
    draws: np.ndarray | None = None
    scale_prior: tuple[float, float] | None = None
    state: int = 0
    _grids: dict[int, Grid] = field(default_factory=dict, init=False)

    def grid(self, size: int) -> Grid:
        if size not in self._grids:
            rates, log_prior = self.rates.grid(size)
            responses, peaks = self.clock.unit_responses(self.curves, rates)
            departures = None
            if self.draws is not None:
                # They vary slowly with the rate, so the coarse grid's serve the fine one too.
                coarse = self.rates.grid(_COARSE)[0]
                spread = self.clock.respond(self.draws - self.draws.mean(axis=0), coarse).transpose(1, 2, 0)
                departures = spread / self.clock.unit_responses(self.curves, coarse)[1][:, None, None]
                departures /= np.sqrt(len(self.draws) - 1)
            log_prior = log_prior if self.scale_prior else log_prior - np.log(peaks)
            self._grids[size] = Grid(np.log(rates), log_prior, responses, peaks, departures)
        return self._grids[size]

    def run(self, genes: np.ndarray) -> Columns:
        """Each gene's rates with 95% intervals, model score and z, and its response's resting level and amplitude."""
        parts = []
        for block in self.data.chunks(genes):
            columns = self._fit(block, self.grid(_COARSE if self.scale_prior else _FINE))
            narrow = np.flatnonzero(columns.pop("narrow"))
            if self.scale_prior and narrow.size:
                for name, values in self._fit(block[narrow], self.grid(_FINE)).items():
                    if name in columns:
                        columns[name][narrow] = values
            parts.append(columns)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _likelihood(self, genes: np.ndarray, problem: Whitened, responses: np.ndarray) -> tuple[np.ndarray, ...]:
        """Genes x responses: log marginal likelihood, amplitude, its precision, and the residual sum of squares."""
        prior_dof, scale = self.scale_prior or _FIXED_SCALE
        squares, products = problem.sums(responses)
        squares += scale / (_AMPLITUDE_SD * self._highest[genes, None]) ** 2 if self.scale_prior else 0
        amplitude = products / squares
        misfit = np.maximum(problem.total[:, None] - amplitude * products, 0)
        log_likelihood = -(problem.dof[:, None] + prior_dof) * np.log1p(misfit / (prior_dof * scale)) - np.log(squares)
        return log_likelihood / 2, amplitude, squares, misfit

    @cached_property
    def _highest(self) -> np.ndarray:
        return self.data.level.max(axis=1) + self.data.pseudocount + 1e-100

    def _fit(self, genes: np.ndarray, grid: Grid) -> Columns:
        problem, rows = self.data.whiten(genes), np.arange(len(genes))
        log_likelihood, amplitude, squares, misfit = self._likelihood(genes, problem, grid.responses)
        to_resting = problem.resting[:, self.state]
        leak = to_resting @ grid.responses.T
        resting = np.einsum("gs,gs->g", to_resting, self.data.values[genes])[:, None] - amplitude * leak
        direct = (to_resting**2 / np.where(problem.root_weights > 0, problem.root_weights**2, np.inf)).sum(axis=1)
        resting_variance = direct[:, None] + leak**2 / squares + 1e-300
        # Transcription cannot be negative: hold such a baseline at 0, and pay for it.
        below = np.minimum(resting, 0)
        if below.any():
            penalty = below**2 / resting_variance
            amplitude += below * leak / squares / resting_variance
            resting, misfit = resting - below, misfit + penalty
            log_likelihood -= penalty / 2 / (self.scale_prior or _FIXED_SCALE)[1]

        log_posterior = log_likelihood + grid.log_prior
        posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
        posterior /= posterior.sum(axis=1, keepdims=True)
        cumulative = posterior.cumsum(axis=1)
        low, middle, high = (_quantile(posterior, cumulative, level) for level in (0.025, 0.5, 0.975))
        best = misfit.argmin(axis=1)
        if not self.scale_prior:
            middle = best.astype(float)
            low, high = np.minimum(low, middle), np.maximum(high, middle)
        cell = np.clip(np.round(middle).astype(int), 0, len(grid.peaks) - 1)

        prior_dof, scale = self.scale_prior or _FIXED_SCALE
        variance = (misfit[rows, cell] + prior_dof * scale) / (problem.dof + prior_dof)
        dofs, which = np.unique(problem.dof, return_inverse=True)
        reach = stdtrit(dofs + prior_dof, 0.975)[which]
        sensitivity, rates = amplitude / grid.peaks, np.exp(grid.log_rates)
        carried = self._carried(problem, grid, cell, amplitude[rows, cell], resting[rows, cell], variance)
        own = {
            "basal": variance * resting_variance[rows, cell] * rates[cell] ** 2,
            "sensitivity": variance / squares[rows, cell] / grid.peaks[cell] ** 2,
        }

        # Three independent sources, added in squares on each side: the rate, the noise given it, and the activity.
        columns = {}
        for name, by_rate in (("basal", resting * rates), ("sensitivity", sensitivity)):
            estimate, first, last = (_at(by_rate, position) for position in (middle, low, high))
            rest = reach**2 * own[name]
            columns[name] = estimate
            reaches = estimate - np.minimum(first, last), np.maximum(first, last) - estimate
            for end, side, by_rate_alone in zip(("low", "high"), (-1, 1), reaches, strict=True):
                bound = estimate + side * np.sqrt(np.maximum(by_rate_alone, 0) ** 2 + rest)
                columns[f"{name}_{end}"] = stretched(estimate, bound, 1.96 * carried[name])
        columns["basal_low"] = np.maximum(columns["basal_low"], 0)
        centre = grid.log_rates[0] + grid.step * middle
        below_by, above_by = (
            np.sqrt((grid.step * (end - middle)) ** 2 + (1.96 * carried["degradation"]) ** 2) for end in (low, high)
        )
        columns["degradation"] = np.exp(centre)
        columns["degradation_low"] = np.maximum(np.exp(centre - below_by), self.rates.low)
        columns["degradation_high"] = np.minimum(np.exp(centre + np.minimum(above_by, 20)), self.rates.high)

        mean = np.einsum("gq,gq->g", posterior, sensitivity)
        spread = np.einsum(
            "gq,gq->g", posterior, (sensitivity - mean[:, None]) ** 2 + variance[:, None] / squares / grid.peaks**2
        )
        return columns | {
            "model_score": misfit[rows, best],
            "z": mean / np.sqrt(spread),
            "dof": problem.dof - 2,
            "resting": _at(resting, middle),
            "resting_se": np.sqrt(variance * resting_variance[rows, cell]),
            "amplitude": _at(amplitude, middle),
            "amplitude_se": np.sqrt(variance / squares[rows, cell]),
            "narrow": high - low < 5,
        }

    def _carried(
        self,
        problem: Whitened,
        grid: Grid,
        cell: np.ndarray,
        amplitude: np.ndarray,
        resting: np.ndarray,
        variance: np.ndarray,
    ) -> Columns:
        """The spread of each rate's logarithm over the activity's draws, which each move it by a Gauss-Newton step."""
        moved = np.zeros((len(cell), 3, 3))
        if grid.departures is not None:
            slopes = np.gradient(grid.responses, grid.step, axis=0)
            directions = np.stack([grid.responses[cell], amplitude[:, None] * slopes[cell]], axis=2)
            jacobian, to_resting = problem.project(directions), problem.resting[:, self.state, None]
            curvature = jacobian.swapaxes(1, 2) @ jacobian
            curvature[:, 0, 0] += 1e-9 * curvature[:, 0, 0] + 1e-100
            curvature[:, 1, 1] += variance / self.rates.sd**2
            pull = (jacobian * (problem.root_weights * amplitude[:, None])[..., None]).swapaxes(1, 2)
            influence = np.linalg.inv(curvature) @ pull
            # The resting level moves too, above all where it was not sampled and is read back from the response.
            by_level = amplitude[:, None, None] * to_resting - to_resting @ directions @ influence
            by_level /= np.maximum(resting, 1e-3 * np.abs(amplitude) + 1e-100)[:, None, None]
            influence = np.concatenate([influence, influence[:, 1:] + by_level], axis=1)
            coarse = cell * _COARSE // len(grid.peaks)
            for index in np.unique(coarse):
                genes = np.flatnonzero(coarse == index)
                shifts = (influence[genes].reshape(3 * len(genes), -1) @ grid.departures[index]).reshape(
                    len(genes), 3, -1
                )
                moved[genes] = np.einsum("gak,gbk->gab", shifts, shifts)
        shrinking = amplitude * np.gradient(np.log(grid.peaks), grid.step)[cell]
        by_sensitivity = moved[:, 0, 0] - 2 * shrinking * moved[:, 0, 1] + shrinking**2 * moved[:, 1, 1]
        by_sensitivity = np.minimum(np.maximum(by_sensitivity, 0) / (amplitude**2 + 1e-300), 4)
        by_rate, by_basal = np.minimum([moved[:, 1, 1], moved[:, 2, 2]], 9) ** 0.5
        return {"basal": by_basal, "sensitivity": by_sensitivity**0.5, "degradation": by_rate}

    def with_saturation(
        self, genes: np.ndarray, columns: Columns, linear: np.ndarray, rng: np.random.Generator
    ) -> Columns:
        """Refit, with a Hill curve, the responding genes whose evidence clearly prefers one, the `linear` apart."""
        assert self.draws is not None
        columns = columns | {name: np.full(len(genes), np.nan) for name in ("half_saturation", "hill")}
        peak = float(np.abs(self.curves).max())
        shapes = [(half * peak, exponent) for exponent in _EXPONENTS for half in _HALF_SATURATIONS]
        log_shape_prior = np.log([_EXPONENTS[exponent] / len(_HALF_SATURATIONS) for _, exponent in shapes])
        rates, log_prior = self.rates.grid(_COARSE)
        productions = np.array([self.curves, *(hill(self.curves, *shape, peak) for shape in shapes)])
        responses = self.clock.unit_responses(productions, rates)[0].reshape(-1, len(self.curves))
        responding = np.flatnonzero((np.abs(columns["amplitude"]) > 5 * columns["amplitude_se"]) & ~linear)
        chosen = np.full(len(genes), -1)
        for block in self.data.chunks(responding):
            likelihood = self._likelihood(genes[block], self.data.whiten(genes[block]), responses)[0]
            evidence = logsumexp(likelihood.reshape(len(block), -1, _COARSE) + log_prior, axis=2)
            curved = evidence[:, 1:] + log_shape_prior
            prefers = logsumexp(curved, axis=1) - evidence[:, 0] > _SATURATION_LOG_ODDS
            chosen[block] = np.where(prefers, curved.argmax(axis=1), -1)
        # The half-saturation is known only to its grid: jittering it carries that into the intervals.
        jitter = rng.lognormal(0, 0.35, (len(self.draws), 1, 1))
        for index in np.unique(chosen[chosen >= 0]):
            (half, exponent), members = shapes[index], np.flatnonzero(chosen == index)
            draws = hill(self.draws, half * jitter, exponent, peak)
            screen = Screen(
                self.data, self.clock, productions[1 + index], self.rates, draws, self.scale_prior, self.state
            )
            for name, values in (screen.run(genes[members]) | {"half_saturation": half, "hill": exponent}).items():
                columns[name][members] = values
        return columns


def _quantile(masses: np.ndarray, cumulative: np.ndarray, level: float) -> np.ndarray:
    """Each row's quantile as a position among the cells, whose centres are whole numbers."""
    cell = np.minimum((cumulative < level).sum(axis=1), masses.shape[1] - 1)
    rows = np.arange(len(cell))
    return cell + 0.5 - (cumulative[rows, cell] - level) / masses[rows, cell]


def _at(values: np.ndarray, position: np.ndarray) -> np.ndarray:
    """Each row, interpolated at its own position."""
    position = np.clip(position, 0, values.shape[1] - 1)
    left, rows = np.minimum(position.astype(int), values.shape[1] - 2), np.arange(len(values))
    return values[rows, left] + (position - left) * (values[rows, left + 1] - values[rows, left])


def misfit_limit(dof: np.ndarray) -> np.ndarray:
    """The paper's limit of 100 for 21 arrays and 3 parameters, scaled to these degrees of freedom."""
    return 100 * np.maximum(dof, 1) / 18


def classify(columns: Columns, slowest: float, fastest: float, repression: bool) -> np.ndarray:
    """The paper's classes: 1 is sensitive and fits, 2 is sensitive and does not, 3 is the rest."""
    sensitive = (np.abs(columns["z"]) if repression else columns["z"]) > 2
    fits = columns["model_score"] < misfit_limit(columns["dof"])
    plausible = (columns["degradation"] >= slowest) & (columns["degradation"] <= fastest)
    return np.select([sensitive & fits & plausible, sensitive & ~fits], [1, 2], 3)
