"""Finds samples, and single values, that the rest of the experiment cannot explain."""

from __future__ import annotations

import numpy as np
from scipy.linalg import null_space

from tfnet.models.layout import Layout, codes
from tfnet.models.scales import row_means

RUINED_RATIO = 3.0
_MIN_SAMPLES = 5
_MAX_GENES = 4000
_STRAY_T = 7.0
_PRIOR_DOF = 4.0
_SMOOTH, _SHARED_JUMP, _OWN_COURSE = 40.0, 10.0, 2.0  # variances of a response's parts, in units of the noise


def noise_ratios(log2: np.ndarray, layout: Layout) -> np.ndarray:
    """Each sample's noise, relative to the usual sample's; infinite for a sample with no values.

    Noise is the median absolute error when the sample is regressed, across genes, on all other samples. A
    response that the sample shares with a replicate or a neighbour in time is therefore no noise.
    """
    present = ~np.isnan(log2).all(axis=1)
    ratios = np.where(present, 1.0, np.inf)
    values = log2[present]
    if len(values) < _MIN_SAMPLES:
        return ratios
    level = row_means(values.T)
    varies = np.flatnonzero(np.fmax.reduce(values) > np.fmin.reduce(values))
    if len(varies) < max(100, 3 * len(values)):
        return ratios
    # Evenly spaced in level, so that the choice does not depend on the order of the genes.
    chosen = varies[np.argsort(level[varies])][:: -(-len(varies) // max(_MAX_GENES, 10 * len(values)))]
    values = values[:, chosen]
    missing = np.isnan(values)
    centre = np.nanmedian(values, axis=0) if missing.any() else np.median(values, axis=0)
    deviations = np.where(missing, 0, values - centre)
    covariance = deviations @ deviations.T
    ridge = 0.05 * np.quantile(np.diag(covariance), 0.75) + 1e-12
    precision = np.linalg.inv(covariance + ridge * np.eye(len(values)))
    errors = np.abs(precision @ deviations) / np.diag(precision)[:, None]
    noise = np.array(
        [np.median(row[~gaps]) if not gaps.all() else 0 for row, gaps in zip(errors, missing, strict=True)]
    )
    course = layout.course[present]
    usual = np.full(len(noise), max(np.median(noise), 1e-12))
    for member in np.flatnonzero(np.bincount(course) > 2):
        usual[course == member] = max(usual[course == member][0], np.median(noise[course == member]))
    ratios[present] = noise / usual
    return ratios


def stray_values(logs: np.ndarray, layout: Layout) -> np.ndarray:
    """Which of the genes x samples logs neither their replicates nor their neighbours in time bear out.

    A jump that replicates share is a response, so a value without a replicate is never called stray.
    """
    strays, observed = np.zeros(logs.shape, dtype=bool), ~np.isnan(logs)
    step = np.unique(layout.time, return_inverse=True)[1]
    occasion = codes(layout.condition, layout.time)
    distance = 2.5 * np.abs(step[:, None] - step) / max(step.max(), 1)
    smooth = (1 + distance) * np.exp(-distance)
    covariance = np.eye(len(layout)) + _SHARED_JUMP * (occasion[:, None] == occasion)
    covariance += smooth * (_SMOOTH * (layout.condition[:, None] == layout.condition))
    covariance += smooth * (_OWN_COURSE * (layout.course[:, None] == layout.course))
    contrasts = null_space(np.hstack([layout.nuisance(), np.eye(len(layout))[:, ~observed.any(axis=0)]]).T)
    precision = contrasts @ np.linalg.solve(contrasts.T @ covariance @ contrasts, contrasts.T)
    own = np.diag(precision) + 1e-9
    replicated = (np.bincount(occasion, observed.any(axis=0))[occasion] > 1) & (own > 1e-3)
    if not replicated.any():
        return strays

    values = np.where(observed, logs - np.nan_to_num(row_means(logs))[:, None], 0)
    genes, typical = np.arange(len(logs)), None
    for _ in range(1 + len(layout) // 8):
        gaps, block = ~observed[genes] | strays[genes], values[genes]
        gappy = np.flatnonzero(gaps.any(axis=1))
        for _ in range(12 if gappy.size else 0):  # gaps move to where the other values put them
            block[gappy] -= 0.7 * gaps[gappy] * (block[gappy] @ precision) / own
        values[genes], pulls = block, block @ precision
        total, dof = np.einsum("gs,gs->g", block, pulls), np.maximum(contrasts.shape[1] - gaps.sum(axis=1), 1)
        if typical is None:
            typical = float(np.median((total / dof)[total > 1e-12])) if (total > 1e-12).any() else 1.0
        surprise = pulls**2 / own * (replicated & ~gaps)
        worst, largest = surprise.argmax(axis=1), surprise.max(axis=1)
        found = largest * (dof - 1 + _PRIOR_DOF) > _STRAY_T**2 * (total - largest + _PRIOR_DOF * typical)
        genes = genes[found]
        strays[genes, worst[found]] = True
        if not genes.size:
            break
    return strays
