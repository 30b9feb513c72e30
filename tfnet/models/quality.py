"""Finds samples, and single values, that the rest of the experiment cannot explain."""

from __future__ import annotations

import numpy as np

from tfnet.models.layout import Layout, codes, smooth_kernel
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


def _precision(layout: Layout, absent: np.ndarray) -> tuple[np.ndarray, int]:
    """Of a gene's logs under any plausible response, in units of its noise; and the degrees of freedom."""
    step, occasion = codes(layout.time), codes(layout.condition, layout.time)
    smooth = smooth_kernel(step / max(step.max(), 1))
    covariance = np.eye(len(layout)) + _SHARED_JUMP * (occasion[:, None] == occasion)
    covariance += smooth * (_SMOOTH * (layout.condition[:, None] == layout.condition))
    covariance += smooth * (_OWN_COURSE * (layout.course[:, None] == layout.course))
    contrasts = layout.contrasts(absent)
    return contrasts @ np.linalg.solve(contrasts.T @ covariance @ contrasts, contrasts.T), contrasts.shape[1]


def _worst_values(logs: np.ndarray, precision: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """For each gene: its most surprising candidate sample, that one's share of the sum of squares, and the sum."""
    gaps, own = np.isnan(logs), np.diag(precision) + 1e-9
    values = np.where(gaps, 0, logs - np.nan_to_num(row_means(logs))[:, None])
    gappy = np.flatnonzero(gaps.any(axis=1))
    for _ in range(12 if gappy.size else 0):  # gaps move to where the other values put them
        values[gappy] -= 0.7 * gaps[gappy] * (values[gappy] @ precision) / own
    pulls = values @ precision
    surprise = pulls**2 / own * (candidates & ~gaps)
    return np.array([surprise.argmax(axis=1), surprise.max(axis=1), np.einsum("gs,gs->g", values, pulls)])


def stray_values(logs: np.ndarray, layout: Layout) -> np.ndarray:
    """Which of the genes x samples logs neither their replicates nor their neighbours in time bear out.

    A jump that replicates share is a response, so a value without a replicate is never called stray.
    """
    strays, missing, occasion = np.zeros(logs.shape, dtype=bool), np.isnan(logs), codes(layout.condition, layout.time)
    absent = missing.all(axis=0)
    precision, rank = _precision(layout, absent)
    replicated = (np.bincount(occasion, ~absent)[occasion] > 1) & (np.diag(precision) > 1e-3)
    genes, typical = np.arange(len(logs) if replicated.any() else 0), None
    for _ in range(1 + len(layout) // 8):
        if not genes.size:
            break
        blocks = np.array_split(genes, 1 + len(genes) * len(layout) // 50_000)
        worst, largest, total = np.hstack(
            [_worst_values(np.where(strays[rows], np.nan, logs[rows]), precision, replicated) for rows in blocks]
        )
        dof = np.maximum(rank - (missing[genes] & ~absent | strays[genes]).sum(axis=1), 1)
        if typical is None:
            typical = float(np.median((total / dof)[total > 1e-12])) if (total > 1e-12).any() else 1.0
        found = largest * (dof - 1 + _PRIOR_DOF) > _STRAY_T**2 * (total - largest + _PRIOR_DOF * typical)
        genes = genes[found]
        strays[genes, worst[found].astype(int)] = True
    return strays
