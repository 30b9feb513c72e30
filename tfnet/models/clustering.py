"""k-means and the self-organising map, on standardised profiles."""

from __future__ import annotations

import numpy as np
from minisom import MiniSom
from sklearn.cluster import KMeans

_CANDIDATES = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20)
_ENOUGH = 0.9
_MAP_STEPS = 5000
_SEARCHED = 2000  # rows that show where 20 centres lie about as well as all do


def standardise(profiles: np.ndarray) -> np.ndarray:
    """Rows of mean 0 and length 1, so that only shape counts. A constant row is 0."""
    centred = profiles - profiles.mean(axis=1, keepdims=True)
    return np.round(centred / np.maximum(np.linalg.norm(centred, axis=1, keepdims=True), 1e-12), 9)


def _some(shapes: np.ndarray, seed: int | None, size: int = _SEARCHED) -> np.ndarray:
    return shapes if len(shapes) <= size else np.random.default_rng(seed).choice(shapes, size, replace=False)


def choose_n_clusters(shapes: np.ndarray, limit: int, seed: int | None) -> int:
    """The elbow: the fewest clusters that explain 90% of the variance that the most (up to 20) explain."""
    shapes = _some(shapes, seed)
    candidates = [n for n in _CANDIDATES if n <= limit]
    left = np.array([KMeans(n, n_init=1, random_state=seed).fit(shapes).inertia_ for n in candidates])
    return candidates[np.argmax(left[0] - left >= _ENOUGH * (left[0] - left.min()))]


def k_means(shapes: np.ndarray, n_clusters: int, seed: int | None) -> np.ndarray:
    """Each row's cluster, from the best of ten starts. Of many rows, a sample decides among the starts."""
    searched = _some(shapes, seed, max(_SEARCHED, 100 * n_clusters))
    best = KMeans(n_clusters, n_init=10, random_state=seed).fit(searched)
    return KMeans(n_clusters, init=best.cluster_centers_, n_init=1).fit_predict(shapes)


def self_organising_map(shapes: np.ndarray, n_clusters: int, seed: int | None) -> np.ndarray:
    """Each row's node, on the squarest grid of that many nodes."""
    height = max(n for n in range(1, int(np.sqrt(n_clusters)) + 1) if n_clusters % n == 0)
    grid = MiniSom(height, n_clusters // height, shapes.shape[1], sigma=1.0, random_seed=seed)
    grid.random_weights_init(shapes)
    grid.train_random(shapes, _MAP_STEPS)
    nodes = grid.get_weights().reshape(n_clusters, -1)
    return np.argmin((nodes**2).sum(axis=1) - 2 * shapes @ nodes.T, axis=1)
