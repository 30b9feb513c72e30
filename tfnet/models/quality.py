"""Finds samples that the rest of the experiment cannot explain."""

from __future__ import annotations

import numpy as np

from tfnet.models.layout import Layout
from tfnet.models.scales import row_means

RUINED_RATIO = 3.0
_MIN_SAMPLES = 5
_MAX_GENES = 4000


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
