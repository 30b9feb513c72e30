"""Telling a sample that holds a large response from one that is ruined."""

from __future__ import annotations

import numpy as np
from scipy.sparse.linalg import lsqr

from tfnet.models.layout import Layout
from tfnet.models.ptmm.edges import Pairs
from tfnet.models.ptmm.factors import guess_signs
from tfnet.models.ptmm.frame import Frame
from tfnet.models.scales import row_means

_EXPLAINED = 0.2


def regulated_jumps(values: np.ndarray, odd: np.ndarray, layout: Layout, pairs: Pairs, sign: np.ndarray) -> np.ndarray:
    """Which of the `odd` samples differ from their neighbours in time in a way that the regulons explain.

    After a long gap, the other samples cannot predict a true response any more than a fault. `values` are genes x
    samples logs.
    """
    found = np.zeros_like(odd)
    if odd.all():
        return found
    values = values - row_means(values[:, ~odd])[:, None]
    filled = np.nan_to_num(values)
    usual = filled[:, ~odd] / (np.linalg.norm(filled[:, ~odd], axis=1, keepdims=True) + 1e-30)
    weights = pairs.matrix(guess_signs(usual, pairs, sign))
    expected = Frame(layout, ~odd, ratios=False).lagged(0)
    for sample in np.flatnonzero(odd):
        genes = np.flatnonzero(np.isfinite(values[:, sample]) & (pairs.per_gene() > 0))
        spare = len(genes) - pairs.shape[1] - 1
        if spare >= 30:
            jump = values[genes, sample] - filled[genes] @ expected[sample]
            left = lsqr(weights[genes], jump - jump.mean())[3] ** 2 / spare
            found[sample] = left < (1 - _EXPLAINED) * jump.var(ddof=1)
    return found
