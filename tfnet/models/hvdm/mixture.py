"""Mixtures of classes of genes."""

from __future__ import annotations

import numpy as np

_EM_STEPS = 60


def log_sum(terms: np.ndarray) -> np.ndarray:
    """`logsumexp` of each row, without the overhead that it has for short rows."""
    columns = np.ascontiguousarray(terms.T)
    best = columns.max(axis=0)
    return best + np.log(np.exp(columns - best).sum(axis=0))


def mixture_weights(log_likelihoods: np.ndarray) -> np.ndarray:
    """Log weights of genes x classes likelihoods, by EM with half a gene as each class's prior."""
    columns = np.ascontiguousarray(log_likelihoods.T, dtype=np.float32)
    likelihoods = np.exp(np.maximum(columns - columns.max(axis=0), -50))
    weights = np.full(len(columns), 1 / len(columns), dtype=np.float32)
    for _ in range(_EM_STEPS):
        weights = weights * (likelihoods @ (1 / (weights @ likelihoods))) + 0.5
        weights /= weights.sum()
    return np.log(weights, dtype=float)


def false_discovery_rates(score: np.ndarray, probability: np.ndarray) -> np.ndarray:
    """For each gene, the expected share of false ones among those that score at least as high."""
    order = np.argsort(-score)
    running = np.cumsum(1 - probability[order]) / np.arange(1, len(order) + 1)
    return running[np.searchsorted(-score[order], -score, side="right") - 1]
