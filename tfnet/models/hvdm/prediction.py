"""Learned rates, applied: the activity in a new experiment, and the expression under an activity."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import minimize
from scipy.special import softmax

from tfnet.models.hvdm.basis import HYPER_MEAN, HYPER_SD, ActivityBasis
from tfnet.models.hvdm.kinetics import Clock, hill
from tfnet.models.hvdm.profiles import Profiles
from tfnet.models.hvdm.training import CURVE_DRAWS, resting_shift, resting_variances

_RATE_CELLS = 160
_MODEL_ERROR = 0.05  # share of its range by which a gene may depart from its learned rates


def infer_activity(
    data: Profiles, genes: np.ndarray, learned: Mapping[str, np.ndarray], rng: np.random.Generator
) -> tuple[Clock, np.ndarray, np.ndarray]:
    """The clock, (draw, course, knot) curves centred on their posterior mean, and each course's resting activity.

    `learned` holds the genes' `sensitivity`, `degradation`, `resting` level (NaN if unknown) and noise `variance`.
    """
    layout, basis, problem = data.layout, ActivityBasis.of(data.layout), data.whiten(genes)
    responses = basis.responses(learned["degradation"]) * learned["sensitivity"][:, None, None]
    variances = learned["variance"] + _MODEL_ERROR**2 * problem.total / np.maximum(problem.dof, 1)
    design = (problem.project(responses) / np.sqrt(variances)[:, None, None]).reshape(-1, basis.size)
    squares, products = design.T @ design, design.T @ (problem.residual / np.sqrt(variances)[:, None]).ravel()
    gain = learned["sensitivity"] / learned["degradation"]
    size = np.median(np.ptp(data.level[genes], axis=1) / np.abs(gain)) + 1e-100

    def solve(hyper: np.ndarray) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
        sd = size * np.exp(basis.log_variances(hyper) / 2)
        precision = squares * np.outer(sd, sd)
        factor = np.linalg.cholesky(precision + (1 + 1e-13 * np.trace(precision)) * np.eye(basis.size))
        standard = solve_triangular(factor, products * sd, lower=True)
        cost = (
            np.log(np.diag(factor)).sum() + ((((hyper - HYPER_MEAN) / HYPER_SD) ** 2).sum() - standard @ standard) / 2
        )
        return cost, factor, standard, sd

    bounds = np.column_stack([HYPER_MEAN - 5 * HYPER_SD, HYPER_MEAN + 5 * HYPER_SD])
    best = minimize(lambda hyper: solve(hyper)[0], HYPER_MEAN, method="Nelder-Mead", bounds=bounds, tol=1e-2).x
    _, factor, standard, sd = solve(best)
    noise = rng.standard_normal((basis.size, CURVE_DRAWS // 2))
    coefficients = sd * solve_triangular(factor.T, standard[:, None] + np.hstack([noise, -noise])).T

    levels = np.einsum("grs,gs->gr", problem.resting, data.values[genes] - responses @ coefficients.mean(axis=0))
    errors, resting = resting_variances(problem, variances), np.zeros(layout.n_courses)
    for state in range(data.n_states if np.isfinite(learned["resting"]).all() else 0):
        if np.isfinite(errors[:, state]).any():
            shift = resting_shift(levels[:, state] - learned["resting"], errors[:, state], learned["resting"], gain)
            resting[layout.course[layout.resting_state == state]] = shift[0]
    return basis.clock, basis.curves(coefficients), resting


def predict_expression(
    genes: Mapping[str, np.ndarray],
    fitted: tuple[Clock, np.ndarray],
    clock: Clock,
    draws: np.ndarray,
    resting: np.ndarray,
    size_sd: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Genes x samples means and standard deviations, and the means at rest.

    `genes` holds the screen's columns, which refer to the `fitted` samples x knots curves. `draws` are
    (draw, sample, knot) new curves on `clock`, and `resting` each sample's resting activity. `size_sd` is the
    relative doubt about their unit.
    """
    low, centre, high = (np.log(genes[f"degradation{end}"])[:, None] for end in ("_low", "", "_high"))
    logs = np.linspace(low.min() - 0.3, high.max() + 0.3, _RATE_CELLS)
    spread = np.maximum(np.where(logs < centre, centre - low, high - centre) / 1.96, (logs[1] - logs[0]) / 2)
    weights, rates = softmax(-0.5 * ((logs - centre) / spread) ** 2 - np.log(spread), axis=1), np.exp(logs)
    first, second, at_rest = (np.empty((len(weights), len(resting))) for _ in range(3))
    peak = float(np.abs(fitted[1]).max())
    shapes, shape_of = np.unique(
        np.nan_to_num([genes["half_saturation"], genes["hill"]]).T, axis=0, return_inverse=True
    )
    for index, (half, exponent) in enumerate(shapes):
        members, shape = shape_of.ravel() == index, (half, exponent or np.nan, peak)
        peaks = fitted[0].unit_responses(hill(fitted[1], *shape), rates)[1][:, None]
        before = hill(resting, *shape)
        steady = before / rates[:, None] / peaks
        responses = clock.respond(hill(draws + resting[:, None], *shape) - before[:, None], rates) / peaks + steady
        moments = (responses.mean(axis=0), (responses**2).mean(axis=0), steady)
        first[members], second[members], at_rest[members] = (weights[members] @ moment for moment in moments)
    level, level_se, size, size_se = (genes[n][:, None] for n in ("resting", "resting_se", "amplitude", "amplitude_se"))
    variance = (size**2 * (1 + size_sd**2) + size_se**2) * second - (size * first) ** 2 + level_se**2
    fall = -size * (np.sign(fitted[1].sum()) or 1.0)
    mean, at_rest = (_levelling_off(level, -size * response, fall) for response in (first, at_rest))
    return mean, np.sqrt(np.maximum(variance, 0)), at_rest


def _levelling_off(level: np.ndarray, fall: np.ndarray, fitted_fall: np.ndarray) -> np.ndarray:
    """The level less the fall. Past the fall that was fitted, repression divides: subtraction would cross zero."""
    lowest, beyond = np.maximum(level - fitted_fall, 0), (fitted_fall > 0) & (fall > fitted_fall)
    divided = level * lowest / np.where(beyond, lowest + fall, 1)
    return np.where(beyond, divided, np.maximum(level - fall, 0))
