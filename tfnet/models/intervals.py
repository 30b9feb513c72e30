"""Intervals of quantities whose unit is itself uncertain."""

from __future__ import annotations

import numpy as np


def stretched(estimate: np.ndarray, end: np.ndarray, log_reach: np.ndarray) -> np.ndarray:
    """An interval's end, widened by a factor's doubt. A factor cannot change a sign, so no end moves across 0."""
    same_sign = estimate * end > 0
    log_ratio = np.log(np.where(same_sign, end, 1) / np.where(same_sign, estimate, 1))
    return np.where(same_sign, estimate * np.exp(np.sign(log_ratio) * np.hypot(log_ratio, log_reach)), end)


def relative_sizes(draws: np.ndarray) -> np.ndarray:
    """(draw, k) sizes of (draw, point, k) curves, relative to their mean. All 1 where the size might be 0."""
    mean = draws.mean(axis=0)
    sizes = np.einsum("dpk,pk->dk", draws, mean) / ((mean**2).sum(axis=0) + 1e-300)
    return np.where(sizes.min(axis=0) > 0.1, sizes, 1)
