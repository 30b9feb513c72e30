"""Convergence of Markov chains, by the rank-normalised statistics of Vehtari et al. (2021)."""

from __future__ import annotations

import numpy as np
from scipy import fft
from scipy.special import ndtri

MAX_RHAT, MIN_ESS = 1.01, 400


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    flat = draws.reshape(len(draws), -1)
    order = np.argsort(flat, axis=1)
    ordered, size = np.take_along_axis(flat, order, axis=1), flat.shape[1]
    # A rejected move repeats a draw: ties share the mean of their first and last ranks.
    edge = np.pad(ordered[:, 1:] != ordered[:, :-1], ((0, 0), (1, 1)), constant_values=True)
    first = np.maximum.accumulate(np.where(edge[:, :-1], np.arange(size), 0), axis=1)
    last = np.minimum.accumulate(np.where(edge[:, 1:], np.arange(size), size)[:, ::-1], axis=1)[:, ::-1]
    scores = np.empty(flat.shape)
    np.put_along_axis(scores, order, ndtri((np.arange(2 * size) / 2 + 5 / 8) / (size + 1 / 4))[first + last], axis=1)
    return scores.reshape(draws.shape)


def _variances(chains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Within the chains, and overall."""
    within = chains.var(axis=2, ddof=1).mean(axis=1) + 1e-300
    return within, within * (1 - 1 / chains.shape[2]) + chains.mean(axis=2).var(axis=1, ddof=1)


def convergence(draws: np.ndarray) -> tuple[float, float]:
    """The largest R-hat and the least bulk effective sample size of (chain, draw, parameter) draws."""
    draws = draws[..., np.ptp(draws, axis=(0, 1)) > 0]
    if not draws.size:
        return float("inf"), 0.0
    length = draws.shape[1] // 2
    halves = np.ascontiguousarray(np.concatenate([draws[:, :length], draws[:, -length:]]).transpose(2, 0, 1))
    bulk = _normal_scores(halves)
    within, overall = _variances(bulk)
    tail_within, tail_overall = _variances(_normal_scores(np.abs(halves - np.median(halves, (1, 2), keepdims=True))))
    rhat = np.sqrt(max((overall / within).max(), (tail_overall / tail_within).max()))

    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(bulk - bulk.mean(axis=2, keepdims=True), padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), padded)[:, : length // 2 * 2] / length
    correlation = 1 - (within[:, None] - covariance) / overall[:, None]
    pairs = np.minimum.accumulate(np.maximum(correlation[:, ::2] + correlation[:, 1::2], 0), axis=1)
    return float(rhat), float(halves[0].size / max((2 * pairs.sum(axis=1) - 1).max(), 0.1))


def has_converged(rhat: float, ess: float) -> bool:
    """With a margin, as other tools compute both a little differently."""
    return rhat < MAX_RHAT - 0.0003 and ess > 1.1 * MIN_ESS
