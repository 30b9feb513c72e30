"""Errors from the trend of variance against intensity."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri, digamma, polygamma

from tfnet.models.layout import Layout, codes, column_space, indicators, interpolation
from tfnet.models.scales import row_means

_MIN_REPLICATE_DOF = 3
_GENES_PER_BIN = 60


def smoother(layout: Layout) -> np.ndarray:
    """The projection onto what is not noise: the means of replicates or, with too few of them, a coarse curve."""
    nuisance = layout.nuisance()
    signal = column_space(np.hstack([nuisance, indicators(codes(layout.condition, layout.time))]))
    if len(layout) - signal.shape[1] < min(_MIN_REPLICATE_DOF, len(layout) / 4):
        curves = []
        for member in indicators(layout.condition).T:
            times = np.unique(layout.time[member > 0])
            # The first step is kept, as that is where responses are sharpest.
            knots = np.unique(np.concatenate([times[: 2 if len(times) > 4 else 1], times[1:-2:2], times[-1:]]))
            curves.append(member[:, None] * interpolation(knots, layout.time))
        signal = column_space(np.hstack([nuisance, *curves]))
    return signal @ signal.T


def smooth(logs: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Genes x samples fitted values. Gaps are refilled from the fit until they no longer pull on it."""
    missing = np.isnan(logs)
    filled = np.where(missing, np.nan_to_num(row_means(logs))[:, None], logs) if missing.any() else logs
    gappy = np.flatnonzero(missing.any(axis=1))
    for _ in range(6 if gappy.size else 0):
        filled[gappy] = np.where(missing[gappy], filled[gappy] @ projection, logs[gappy])
    return filled @ projection


def binned_medians(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The medians of both, in bins of equal size along `x`."""
    bins = np.array_split(np.argsort(x), int(np.clip(len(x) // _GENES_PER_BIN, 1, 40)))
    return np.array([np.median(x[rows]) for rows in bins]), np.array([np.median(y[rows]) for rows in bins])


def log_variances(logs: np.ndarray, fitted: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Genes x samples variances of the logs: a trend in the fitted level, times a factor for each sample."""
    observed = ~np.isnan(logs)
    squares = np.where(observed, logs - fitted, 0) ** 2
    freedom = np.maximum(1 - np.diag(projection), 0)
    dof = np.maximum(observed.sum(axis=1) - np.trace(projection), 0.5 * (observed @ freedom))
    total = squares.sum(axis=1)
    usable = (dof > 0.4) & (total > 1e-20)
    if not usable.any():
        return np.full(logs.shape, 1e-4)
    values, which = np.unique(np.round(dof[usable], 1), return_inverse=True)
    level, trend = binned_medians(fitted[usable].mean(axis=1), np.log(total[usable] / chdtri(values, 0.5)[which]))
    variances = np.exp(np.interp(fitted, level, trend))
    if usable.sum() < 200:
        return variances
    # Squares are capped at their 95th percentile's multiple, so that no few genes set a sample's factor.
    standardised = np.minimum(squares[usable] / variances[usable], 4 * freedom)
    informative = (freedom > 0.1) & observed[usable].any(axis=0)
    factors = np.ones(len(freedom))
    factors[informative] = standardised.sum(axis=0)[informative] / (observed[usable].sum(axis=0) * freedom)[informative]
    factors[informative] /= max(np.median(factors[informative]), 1e-12) if informative.any() else 1
    return variances * np.clip(factors, 0.25, 10)


def scale_prior(sums_of_squares: np.ndarray, dof: np.ndarray) -> tuple[float, float]:
    """Degrees of freedom and scale of the inverse chi-squared law of the genes' variances (Smyth 2004)."""
    usable = (dof >= 1) & (sums_of_squares > 1e-12)
    if usable.sum() < 3:
        return 4.0, 1.0
    half = dof[usable] / 2
    logs = np.log(sums_of_squares[usable] / 2) - digamma(half)
    low, middle, high = np.quantile(logs, [0.1587, 0.5, 0.8413])
    candidates = np.geomspace(2, 100 if usable.sum() > 200 else 10, 60)
    excess = ((high - low) / 2) ** 2 - polygamma(1, np.median(half))
    prior_dof = float(candidates[np.argmin(np.abs(polygamma(1, candidates / 2) - excess))])
    centre = np.clip(logs, middle - 2 * (high - low), middle + 2 * (high - low)).mean()
    return prior_dof, float(np.exp(centre + digamma(prior_dof / 2) - np.log(prior_dof / 2)))
