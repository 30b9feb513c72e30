"""Choosing a TF's training genes from its prior targets."""

from __future__ import annotations

import numpy as np

from tfnet.models.hvdm.null import Null
from tfnet.models.hvdm.ranking import Binding

MIN_GENES, MAX_GENES = 3, 8
_RESPONSE_EVIDENCE = (1.5, 4.0)  # log Bayes factors
_COHERENCE = 0.8
_ALIKE = 0.95


def choose_training(null: Null, binding: Binding) -> np.ndarray | str:
    """Positions in `binding` of a coherent set of responding targets, the most typical first; else the reason."""
    if len(binding.genes) < MIN_GENES:
        return f"fewer than {MIN_GENES} targets in the data"
    evidence = null.smooth_evidence[binding.genes].max(axis=1)
    # A few samples cannot give strong evidence, however large the response.
    responding = np.flatnonzero(evidence > np.clip(null.axes.shape[1] / 4.5, *_RESPONSE_EVIDENCE))
    responding = responding[np.argsort(-evidence[responding], kind="stable")][:300]
    if len(responding) < MIN_GENES:
        return f"fewer than {MIN_GENES} targets respond"
    signal = null.smoothness / (null.smoothness + null.variance / 0.4**2)
    shapes = null.observed_profiles[0][binding.genes[responding]] * signal
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True)
    likeness, sign = shapes @ shapes.T, binding.sign[responding]
    # Where both signs are known, genes must move as those say; elsewhere either direction will do.
    expected = np.outer(sign, sign)
    likeness = np.where(expected == 0, np.abs(likeness), likeness * expected)
    merit = np.where(
        likeness > _COHERENCE, likeness * np.sqrt(evidence[responding]) * binding.confidence[responding], 0
    )
    if not (enough := np.count_nonzero(merit, axis=1) >= MIN_GENES).any():
        return "the responding targets do not share a profile"
    votes = merit[np.argmax(np.sort(merit, axis=1)[:, -2 * MAX_GENES :].sum(axis=1) * enough)]
    return responding[np.argsort(-votes, kind="stable")[: min(MAX_GENES, np.count_nonzero(votes))]]


def too_alike(activity: np.ndarray) -> np.ndarray:
    """TFs x TFs: whether two columns of samples x TFs activity are too alike to tell their targets apart."""
    centred = activity - activity.mean(axis=0)
    centred /= np.linalg.norm(centred, axis=0) + 1e-300
    return (np.abs(centred.T @ centred) > _ALIKE) & ~np.eye(activity.shape[1], dtype=bool)
