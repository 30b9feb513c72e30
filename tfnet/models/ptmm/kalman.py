"""The Kalman smoother of a one-dimensional random walk, in information form."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack


@dataclass(frozen=True)
class Chain:
    """A Gaussian posterior: means, variances, each state's covariance with the next, and the entropy."""

    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray
    entropy: float


def smooth(precision: np.ndarray, information: np.ndarray, coupling: np.ndarray) -> Chain:
    """The posterior with log density `sum(information * x - precision * x**2 / 2) - sum(coupling * diff(x)**2 / 2)`.

    `coupling` is the inverse variance of each step; 0 separates two courses. Factorising the tridiagonal precision
    from either end gives the forward and the backward filter.
    """
    if len(precision) == 1:
        return Chain(information / precision, 1 / precision, coupling, 0.5 * np.log(2 * np.pi * np.e / precision[0]))
    diagonal = precision.copy()
    diagonal[:-1] += coupling
    diagonal[1:] += coupling
    forward, gains, _ = lapack.dpttrf(diagonal, -coupling)
    backward = lapack.dpttrf(diagonal[::-1], -coupling[::-1])[0][::-1]
    variance = 1 / (forward + backward - diagonal)
    mean = lapack.dpttrs(forward, gains, information)[0]
    return Chain(mean, variance, -gains * variance[1:], 0.5 * np.log(2 * np.pi * np.e / forward).sum())
