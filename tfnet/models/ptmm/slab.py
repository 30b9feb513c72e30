"""The prior of an edge's weight: two Gaussians, one for each sign, in units of the gene's noise."""

from __future__ import annotations

import numpy as np

CENTRE = 0.8
VARIANCE = 1 - CENTRE**2


def log_bayes_factor(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> np.ndarray:
    """Evidence for an edge, when its weight `w` has the likelihood `exp(w * product - w**2 * norm / 2)`.

    `lean` is half the prior log odds that the weight is positive.
    """
    inflation = 1 + VARIANCE * norm
    quadratic = (VARIANCE * product * product - CENTRE**2 * norm) / inflation
    tilt = np.abs(lean + CENTRE * product / inflation)
    # The logarithm of cosh(tilt) / cosh(lean) / sqrt(inflation), in a form that cannot overflow.
    rest = np.log((1 + np.exp(-2 * np.minimum(tilt, 10))) / np.sqrt(inflation))
    return 0.5 * quadratic + tilt + rest - np.log(2 * np.cosh(lean))


def moments(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior mean and variance of the weight, and its expected sign, if the edge exists."""
    inflation = 1 + VARIANCE * norm
    sign = np.tanh(lean + CENTRE * product / inflation)
    mean = (VARIANCE * product + CENTRE * sign) / inflation
    return mean, VARIANCE / inflation + (CENTRE / inflation) ** 2 * (1 - sign * sign), sign
