"""What the prior says about genes with a similar profile."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy.linalg import lapack

from tfnet.models.ptmm.edges import Prior
from tfnet.models.ptmm.noise import squares

_BLOCK = 1500  # the most genes in one Gaussian process, whose cost is cubic
_KERNEL_ENTRIES = 12_000_000  # in all of them together
_SHARPNESS = 3.0
_COMPANY = 0.3
_LABEL_NOISE = 1.5
_LANDMARKS = 6000
_AMPLITUDE = 0.25


def neighbour_scores(white: np.ndarray, prior: Prior) -> np.ndarray:
    """Genes x TFs: how enriched each TF's prior targets are around each gene, whose own edges are left out.

    A Gaussian process regresses the prior's columns on the profiles of the genes that the prior covers. It sees
    regulons that are made of several clusters, which one activity cannot describe.
    """
    unit = white / np.sqrt(squares(white) + 1e-30).astype(np.float32)[:, None]
    # Genes are alike if they move the same way and, less so, if they move as much.
    amplitude = np.log(squares(white) + 1e-30)
    angle = np.clip(_AMPLITUDE * (amplitude - np.median(amplitude)) / (amplitude.std() + 1e-3), -1.5, 1.5)
    place = np.column_stack([unit, np.cos(angle), np.sin(angle)]).astype(np.float32)
    labels = prior.pairs.matrix(np.ones(len(prior.pairs), dtype=np.float32))
    known = prior.covered
    rate = (prior.pairs.per_tf() / max(known.sum(), 1)).astype(np.float32)
    scores = np.zeros(prior.pairs.shape, dtype=np.float32)
    for genes in _blocks(unit, known, np.arange(len(unit))):
        taught, rest = genes[known[genes]], genes[~known[genes]]
        if not len(taught):
            continue
        landmarks = genes[np.linspace(0, len(genes) - 1, min(len(genes), _LANDMARKS)).astype(int)]
        company = _company(unit, taught, landmarks)
        kernel = _kernel(place[taught], place[taught]) + company @ company.T
        np.fill_diagonal(kernel, 1 + _COMPANY + _LABEL_NOISE)
        upper = lapack.spotri(lapack.spotrf(kernel.T, overwrite_a=True)[0], overwrite_c=True)[0]
        diagonal = upper.diagonal().copy()
        inverse = np.add(upper, upper.T, order="C")
        np.fill_diagonal(inverse, diagonal)
        dual = (labels[taught].T @ inverse).T - inverse.sum(axis=1)[:, None] * rate
        scores[taught] = labels[taught].toarray() - rate - dual / diagonal[:, None]
        through_company = company.T @ dual
        for start in range(0, len(rest), _BLOCK):
            rows = rest[start : start + _BLOCK]
            scores[rows] = (
                _kernel(place[rows], place[taught]) @ dual + _company(unit, rows, landmarks) @ through_company
            )
    scores /= rate + rate.mean() + np.float32(1e-9)
    return np.arcsinh(scores, out=scores)


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    similarity = (_SHARPNESS * left) @ right.T
    similarity -= 2 * _SHARPNESS
    return np.exp(similarity, out=similarity)


def _company(unit: np.ndarray, genes: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    """Which other genes each one resembles. Through this, genes with no prior edge help to outline clusters."""
    closeness = np.maximum(unit[genes] @ unit[landmarks].T, 0)
    _, rows, columns = np.intersect1d(genes, landmarks, assume_unique=True, return_indices=True)
    closeness[rows, columns] = 0
    closeness *= closeness * closeness
    closeness *= np.sqrt(_COMPANY / (squares(closeness) + 1e-12)).astype(np.float32)[:, None]
    return closeness


def _blocks(unit: np.ndarray, known: np.ndarray, genes: np.ndarray) -> Iterator[np.ndarray]:
    """Halve the genes along their main axis until each part has few enough that the prior covers."""
    if known[genes].sum() <= np.clip(_KERNEL_ENTRIES / known.sum(), 300, _BLOCK):
        yield genes
        return
    centred = unit[genes] - unit[genes].mean(axis=0)
    order = genes[np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable")]
    middle = np.searchsorted(np.cumsum(known[order]), known[order].sum() // 2) + 1
    for half in (order[:middle], order[middle:]):
        yield from _blocks(unit, known, np.sort(half))
