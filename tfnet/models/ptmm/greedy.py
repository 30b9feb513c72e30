"""The published M step for the weights: forward selection of each gene's regulators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_TINY = 1e-12  # the weight of an edge that the prior keeps and the L1 penalty would remove
_SWEEPS = 25


@dataclass(frozen=True)
class Regressions:
    """Some genes' expected losses, as functions of their regulators (-1 for none) and weights.

    Attributes
    ----------
    precision
        Genes x times: the inverse noise variance of a regulated gene, and 0 where a value is missing.
    product, norm
        Genes x TFs: the expected activity's products with the gene and with itself, under that precision.
    entry
        Each gene's loss with regulators of weight 0, less its loss as an unregulated gene.
    cost
        Genes x TFs: what the prior charges for each edge.
    """

    activity: np.ndarray
    precision: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    entry: np.ndarray
    cost: np.ndarray
    l1: float

    def _system(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        used, rows = chosen >= 0, np.arange(len(chosen))[:, None]
        profiles = self.activity[chosen] * used[..., None]
        gram = (profiles * self.precision[:, None]) @ profiles.transpose(0, 2, 1)
        places = np.arange(chosen.shape[1])
        gram[:, places, places] = np.where(used, self.norm[rows, chosen], 0) + 1e-12
        return gram, self.product[rows, chosen] * used

    def polish(self, chosen: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coordinate descent from `weight`: the new weights, and the loss relative to having no regulator."""
        gram, product = self._system(chosen)
        used, weight = chosen >= 0, weight.copy()
        for _ in range(_SWEEPS):
            for place in range(chosen.shape[1]):
                weight[:, place] = 0
                pull = product[:, place] - np.einsum("gd,gd->g", gram[:, place], weight)
                size = np.maximum((np.abs(pull) - self.l1) / gram[:, place, place], _TINY)
                weight[:, place] = np.copysign(size, pull) * used[:, place]
        fit = weight * (0.5 * np.einsum("gde,ge->gd", gram, weight) - product) + self.l1 * np.abs(weight)
        cost = np.take_along_axis(self.cost, chosen, axis=1) * used
        return weight, (fit + cost).sum(axis=1) + self.entry * used.any(axis=1)

    def search(self, limit: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Add each gene's best TF for as long as its loss falls. Returns regulators, weights and loss.

        Having no regulator is weighed last. It has its own, larger variance, which a gene's first regulator alone
        may fail to beat where all of them together do.
        """
        n_genes = len(self.product)
        chosen, weight, loss = np.full((n_genes, limit), -1), np.zeros((n_genes, limit)), np.full(n_genes, np.inf)
        growing = np.ones(n_genes, dtype=bool)
        columns = np.zeros((n_genes, limit, len(self.activity)))
        for place in range(min(limit, len(self.activity))):
            # Each candidate's gain has a closed form while the weights already chosen keep their signs.
            earlier = columns[:, :place]
            dual = np.linalg.inv(self._system(chosen[:, :place])[0]) @ earlier
            pull = self.product - np.einsum("gd,gdk->gk", weight[:, :place], earlier)
            norm = np.maximum(self.norm - np.einsum("gdk,gdk->gk", dual, earlier), 1e-12)
            change = self.cost - 0.5 * np.maximum(np.abs(pull) - self.l1, 0) ** 2 / norm
            change[np.flatnonzero(growing)[:, None], chosen[growing, :place]] = np.inf
            trial = chosen.copy()
            trial[growing, place] = change.argmin(axis=1)[growing]
            trial_weight, trial_loss = self.polish(trial[:, : place + 1], weight[:, : place + 1])
            growing &= trial_loss < loss
            chosen[growing], loss[growing] = trial[growing], trial_loss[growing]
            weight[growing, : place + 1] = trial_weight[growing]
            columns[growing, place] = (
                self.precision[growing] * self.activity[chosen[growing, place]]
            ) @ self.activity.T
        regulated = (loss < 0)[:, None]
        return np.where(regulated, chosen, -1), weight * regulated, np.minimum(loss, 0)

    def update(self, chosen: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A gene keeps its regulators unless the search beats them, so its loss never rises."""
        weight, loss = self.polish(chosen, weight)
        new_chosen, new_weight, new_loss = self.search(chosen.shape[1])
        beaten = (new_loss < loss)[:, None]
        return np.where(beaten, new_chosen, chosen), np.where(beaten, new_weight, weight)
