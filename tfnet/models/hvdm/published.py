"""Training as in Barenco et al. (2006): a free activity at the sampled times, and a Lagrange derivative."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares
from scipy.special import chdtri

from tfnet.models.diagnostics import has_converged
from tfnet.models.hvdm.consensus import FITS, FLAT, MISFIT, NoResponse
from tfnet.models.hvdm.kinetics import Clock, RatePrior
from tfnet.models.hvdm.profiles import Profiles
from tfnet.models.hvdm.screen import misfit_limit
from tfnet.models.hvdm.training import Training, diagnose, spaced
from tfnet.models.layout import Layout

PLAUSIBLE_RATES = (0.01, 5.0)  # per hour
RATE_PRIOR = RatePrior(centre=1.0, low=0.002, high=25.0, sd=np.inf)  # flat in the logarithm, and wider than plausible
_CHAINS, _SWEEPS, _MAX_ROUNDS = 8, 300, 10


def differentiation_matrix(times: np.ndarray) -> np.ndarray:
    """Row i differentiates the polynomial through points i - 2 to i + 2; one through the first point is flat there."""
    matrix = np.zeros((len(times), len(times)))
    for row in range(1, len(times)):
        points = np.arange(max(row - 2, 0), min(row + 3, len(times)))
        unit = np.ptp(times[points])
        offsets, powers = (times[points] - times[row]) / unit, np.arange(len(points) + (points[0] == 0))
        conditions = offsets[:, None] ** powers
        if points[0] == 0:
            conditions = np.vstack([conditions, powers * offsets[0] ** np.maximum(powers - 1, 0)])
        matrix[row, points] = np.linalg.inv(conditions)[1, : len(points)] / unit
    return matrix


@dataclass(frozen=True)
class LagrangeClock(Clock):
    """The knots are the sampled times, and each course solves `(A + D) x = f` on its own."""

    course: np.ndarray

    @classmethod
    def for_layout(cls, layout: Layout) -> LagrangeClock:
        knots, position = np.unique(np.append(np.maximum(layout.hours, 0), 0), return_inverse=True)
        return cls(knots, position[:-1], layout.course)

    def courses(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each course's samples, its knots (always with 0) and its differentiation matrix."""
        rows = [np.flatnonzero(self.course == course) for course in range(self.course.max() + 1)]
        points = [np.union1d(self.position[samples], [0]) for samples in rows]
        return [(r, p, differentiation_matrix(self.knots[p])) for r, p in zip(rows, points, strict=True)]

    def operator(self, rates: np.ndarray) -> np.ndarray:
        operator = np.zeros((len(rates), len(self.position), len(self.knots)))
        for rows, points, matrix in self.courses():
            inverse = np.linalg.inv(matrix + rates[:, None, None] * np.eye(len(points)))
            operator[:, rows[:, None], points] = inverse[:, np.searchsorted(points, self.position[rows])]
        return operator


class _Posterior:
    """Parameters are the genes' resting levels, gains and log decay rates. The first gain is 1.

    Levels and gains are the basal rates and sensitivities over the decay rates, which the data leave far less open.
    """

    def __init__(self, data: Profiles, clock: LagrangeClock, genes: np.ndarray, anchors: np.ndarray) -> None:
        self.clock, self.courses = clock, clock.courses()
        self.values, self.roots = data.values[genes], np.sqrt(data.weights[genes])
        problem = data.whiten(genes)
        shapes = problem.residual / np.where(self.roots > 0, self.roots, np.inf)
        rates = np.where(np.isnan(anchors), clock.typical_rate, anchors)
        level = np.maximum(
            data.level[genes][:, clock.position == clock.position.min()].mean(axis=1), 1e-6 * np.abs(shapes).max()
        )
        slopes = shapes @ shapes[0] / (shapes[0] @ shapes[0])
        self.start = np.concatenate([level, slopes, np.log(rates)])
        self.free = np.concatenate([[True] * len(genes), np.arange(len(genes)) > 0, np.isnan(anchors)])
        self.low = np.repeat([0, -np.inf, np.log(RATE_PRIOR.low)], len(genes))[self.free]
        self.high = np.repeat([np.inf, np.inf, np.log(RATE_PRIOR.high)], len(genes))[self.free]

    def rates(self, free: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        parameters = np.broadcast_to(self.start, (*free.shape[:-1], len(self.start))).copy()
        parameters[..., self.free] = free
        level, gain, log_rates = np.split(parameters, 3, axis=-1)
        rates = np.exp(log_rates)
        return level * rates, gain * rates / rates[..., :1], rates

    def solve(
        self, free: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For rows of parameters: residuals at the best activity, its log precision, and it or a draw of it."""
        basal, sensitivity, rates = self.rates(free)
        residuals = (self.values - (basal / rates)[..., None]) * self.roots
        volume, curves = np.zeros(len(free)), np.zeros((len(free), len(self.courses), len(self.clock.knots)))
        for course, (rows, points, matrix) in enumerate(self.courses):
            if len(points) == 1 or not self.roots[:, rows].any():
                continue
            inverse = np.linalg.inv(matrix + rates[..., None, None] * np.eye(len(points)))
            design = inverse[..., np.searchsorted(points, self.clock.position[rows]), 1:]
            design = (design * (sensitivity[..., None] * self.roots[:, rows])[..., None]).reshape(
                len(free), -1, len(points) - 1
            )
            precision = design.swapaxes(1, 2) @ design
            # Only keeps the activity finite at a time whose values are all missing.
            precision += (1e-9 * np.einsum("pkk->p", precision)[:, None, None] + 1e-100) * np.eye(len(points) - 1)
            factor = np.linalg.cholesky(precision)
            root = np.linalg.inv(factor).swapaxes(1, 2)
            standard = root.swapaxes(1, 2) @ design.swapaxes(1, 2) @ residuals[..., rows].reshape(len(free), -1, 1)
            residuals[..., rows] -= (design @ root @ standard).reshape(len(free), -1, len(rows))
            volume += np.log(np.einsum("pkk->pk", factor)).sum(axis=1)
            activity = root @ (standard if rng is None else standard + rng.standard_normal(standard.shape))
            between = np.array(
                [np.interp(self.clock.knots, self.clock.knots[points], row) for row in np.eye(len(points))[1:]]
            )
            curves[:, course] = activity[..., 0] @ between
        return residuals, volume, curves

    def log_density(self, free: np.ndarray) -> np.ndarray:
        inside = ((free >= self.low) & (free <= self.high)).all(axis=1)
        residuals, volume, _ = self.solve(np.clip(free, self.low, self.high))
        return np.where(inside, -0.5 * (residuals**2).sum(axis=(1, 2)) - volume, -np.inf)

    def metropolis(
        self, state: np.ndarray, centre: np.ndarray, covariance: np.ndarray, sweeps: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(chain, draw) rates, with the activity integrated out. Each sweep is a random step and a fresh proposal."""
        size, root = len(centre), np.linalg.cholesky(covariance)
        whitening = np.linalg.inv(root)

        def proposed(points: np.ndarray) -> np.ndarray:
            return -(8 + size) / 2 * np.log1p((((points - centre) @ whitening.T) ** 2).sum(axis=1) / 8)

        density, draws = self.log_density(state), []
        for _ in range(sweeps):
            steps = rng.standard_normal((2, *state.shape)) @ root.T
            fresh = centre + steps[1] / np.sqrt(rng.chisquare(8, (len(state), 1)) / 8)
            walked = state + steps[0] * 1.7 / np.sqrt(size)
            densities = self.log_density(np.vstack([walked, fresh])).reshape(2, -1)
            for step, (points, new) in enumerate(zip((walked, fresh), densities, strict=True)):
                ratio = new - density + (proposed(state) - proposed(points) if step else 0)
                accepted = ratio > -rng.standard_exponential(len(state))
                state, density = np.where(accepted[:, None], points, state), np.where(accepted, new, density)
            draws.append(state)
        return np.stack(draws, axis=1)


def train_as_published(
    data: Profiles, genes: np.ndarray, anchors: np.ndarray, rng: np.random.Generator, thorough: bool = True
) -> Training:
    """The least-squares optimum as the estimate, and Metropolis-within-Gibbs draws for the intervals.

    A gene with a poor model score is flagged but, as in the paper, it is for the user to leave it out.
    """
    clock, problem = LagrangeClock.for_layout(data.layout), data.whiten(genes)
    verdicts = np.where(problem.total > chdtri(np.maximum(problem.dof, 1), 1e-3), FITS, FLAT).astype(object)
    if verdicts[0] == FLAT or (verdicts == FITS).sum() < 2:
        raise NoResponse(verdicts)
    posterior = _Posterior(data, clock, genes, anchors)
    start = np.clip(posterior.start[posterior.free], posterior.low, posterior.high)
    best = least_squares(
        lambda free: posterior.solve(free[None])[0].ravel(),
        start,
        bounds=(posterior.low, posterior.high),
        x_scale="jac",
        ftol=1e-12,
        xtol=1e-12,
    )
    residuals, _, curves = posterior.solve(best.x[None])
    misfit = (residuals[0] ** 2).sum(axis=1)
    verdicts[(misfit >= misfit_limit(problem.dof - 2)) & (misfit > misfit.max() / 2)] = MISFIT

    # A logarithm that the data leave open still needs a finite step.
    open_ended = np.diag(np.isfinite(posterior.high) / 4.0) + 1e-12 * np.diag((best.jac**2).sum(axis=0) + 1e-100)
    centre, covariance = best.x, np.linalg.inv(best.jac.T @ best.jac + open_ended)
    chains = np.tile(best.x, (_CHAINS, 1, 1))
    for _ in range(2):
        chains = posterior.metropolis(chains[:, -1], centre, covariance, _SWEEPS // (2 if thorough else 6), rng)
        seen = chains.reshape(-1, len(centre))
        centre, covariance = seen.mean(axis=0), 0.8 * np.cov(seen.T) + 0.3 * covariance

    def report(free: np.ndarray, curves: np.ndarray) -> dict[str, np.ndarray]:
        basal, sensitivity, rates = posterior.rates(free)
        activity = curves[..., data.layout.course, clock.position]
        return {"basal": basal, "sensitivity": sign * sensitivity, "degradation": rates, "activity": sign * activity}

    sign, runs, curve_runs = np.sign(curves.sum()) or 1.0, [], []
    for _ in range(_MAX_ROUNDS if thorough else 1):
        chains = posterior.metropolis(chains[:, -1], centre, covariance, _SWEEPS if thorough else _SWEEPS // 4, rng)
        runs.append(chains)
        curve_runs.append(np.stack([posterior.solve(chain, rng)[2] for chain in runs[-1]]))
        draws = report(np.hstack(runs), np.hstack(curve_runs))
        rhat, ess = diagnose(draws)
        if has_converged(rhat, ess):
            break
    return Training(
        clock=clock,
        verdicts=verdicts,
        misfit=misfit,
        used=np.arange(len(genes)),
        variances=np.ones(len(genes)),
        draws=draws,
        estimates=report(best.x, curves[0]),
        curves=sign * curves[0],
        curve_draws=sign * spaced(np.hstack(curve_runs)),
        resting=np.zeros(data.layout.n_courses),
        state=0,
        rhat=rhat,
        ess=ess,
    )
