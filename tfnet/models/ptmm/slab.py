"""The prior of an edge's weight: two Gaussians, one for each sign, in units of the gene's noise."""

from __future__ import annotations

import math

import numpy as np
from scipy.special import ndtri

CENTRE = 0.9
VARIANCE = 1 - CENTRE**2


def log_bayes_factor(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> np.ndarray:
    """Evidence for an edge, when its weight `w` has the likelihood `exp(w * product - w**2 * norm / 2)`.

    `lean` is half the prior log odds that the weight is positive.
    """
    likelier, tilt = _likelier_sign(product, norm, lean)
    return likelier + np.log(1 + np.exp(-2 * np.minimum(tilt, 10)))


def rough_log_bayes_factor(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> np.ndarray:
    """From the likelier sign alone: cheaper, and at most log 2 too low."""
    return _likelier_sign(product, norm, lean)[0]


def _likelier_sign(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """That sign's part of the evidence, and half its log odds. In place, since this runs on every gene and TF."""
    shrinkage = norm + 1 / VARIANCE
    np.reciprocal(shrinkage, out=shrinkage)
    evidence = product * shrinkage
    tilt = evidence * (CENTRE / VARIANCE)
    tilt += lean
    np.abs(tilt, out=tilt)
    evidence *= product
    evidence += shrinkage * (CENTRE / VARIANCE) ** 2
    evidence += np.log(shrinkage, out=shrinkage)
    evidence *= 0.5
    evidence += tilt
    evidence -= np.log(2 * np.cosh(lean)) + (CENTRE**2 / VARIANCE + math.log(VARIANCE)) / 2
    return evidence, tilt


def moments(product: np.ndarray, norm: np.ndarray, lean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The posterior mean and variance of the weight, and its expected sign, if the edge exists."""
    inflation = 1 + VARIANCE * norm
    sign = np.tanh(lean + CENTRE * product / inflation)
    mean = (VARIANCE * product + CENTRE * sign) / inflation
    return mean, VARIANCE / inflation + (CENTRE / inflation) ** 2 * (1 - sign * sign), sign


def interval(probability: np.ndarray, mean: np.ndarray, sd: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The central 95% of a weight that is Gaussian with this probability and else 0, widened to hold its mean."""
    chance = np.maximum(probability, 1e-12)
    # The lower limit lies this far from the Gaussian's mean if it is above 0, or if it is below.
    above, below = sd * ndtri(np.maximum(chance - 0.975, 0) / chance), sd * ndtri(np.minimum(0.025 / chance, 1))
    low, high = np.clip(0, mean + above, mean + below), np.clip(0, mean - below, mean - above)
    return np.minimum(low, probability * mean), np.maximum(high, probability * mean)
