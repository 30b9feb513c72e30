"""Conversions between the scales that expression comes in."""

from __future__ import annotations

import numpy as np

MIN_REFERENCE_GENES = 50
MIN_NORMALISED_GENES = 20


def row_means(values: np.ndarray) -> np.ndarray:
    """The mean of each row's observed values; NaN where there is none."""
    observed = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(observed, values, 0).sum(axis=-1) / observed.sum(axis=-1)


def size_factors(counts: np.ndarray) -> np.ndarray:
    """Median-of-ratios size factors of samples x genes counts (Anders and Huber 2010); NaN for an empty library.

    A handful of genes cannot tell depth from response, and their libraries are taken as equal.
    """
    totals = np.nansum(counts, axis=1)
    factors = np.full(len(counts), np.nan)
    usable = totals > 0
    if not usable.any() or np.count_nonzero((counts > 0).any(axis=0)) < MIN_NORMALISED_GENES:
        return np.where(usable, 1.0, np.nan)
    # A failed library's zeros must not decide which genes are the reference.
    deep = totals > 0.02 * np.median(totals[usable])
    reference = ~(counts[deep] == 0).any(axis=0) & (counts[deep] > 0).any(axis=0)
    if reference.sum() < min(MIN_REFERENCE_GENES, counts.shape[1] / 2):
        deep[:] = False
    else:
        logs = np.log(counts[np.ix_(deep, reference)])
        median = np.nanmedian if np.isnan(logs).any() else np.median
        factors[deep] = np.exp(median(logs - row_means(logs.T), axis=1))
    shallow = usable & ~deep
    depth = np.median(totals[deep] / factors[deep]) if deep.any() else np.exp(np.log(totals[usable]).mean())
    factors[shallow] = totals[shallow] / depth
    return factors


def pseudocount(linear: np.ndarray, counts: bool) -> float:
    """The offset that keeps the noise of faint genes from dominating their logarithms."""
    means = row_means(linear.T)
    expressed = means[means > (5 if counts else 0)]
    offset = 0.2 * float(np.median(expressed)) if expressed.size else 1.0
    return max(offset, 2.0) if counts else offset
