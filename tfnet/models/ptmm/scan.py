"""Every gene against every TF: the evidence for each edge, given the gene's other regulators."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.edges import Pairs
from tfnet.models.ptmm.factors import NOISE_PRIOR_FREEDOM, Activities, Factors, Removal
from tfnet.models.ptmm.noise import Profiles, squares

_MAX_REGULATORS = 8
_ENTRY = -0.5  # the log odds that a TF needs to join a gene's model
_CALM = 2.0
_LIMIT = 30.0
_PAIRS_AT_ONCE = 250_000


@dataclass(frozen=True)
class Scan:
    """Some genes x TFs, in single precision.

    Attributes
    ----------
    evidence
        Posterior less prior log odds.
    product, norm
        The likelihood of the weight, as in `slab`, in the model that suits the edge best.
    noise_sd
        Each gene's noise: the unit of its weights.
    similarity
        The gene's correlation with the activity.
    """

    evidence: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    noise_sd: np.ndarray
    similarity: np.ndarray


class Scanner:
    """Scores genes against the activities as they would be without each gene."""

    def __init__(self, profiles: Profiles, factors: Factors, activities: Activities) -> None:
        white = profiles.white - activities.mean[-1].astype(np.float32)
        self.removal = Removal.of(white, factors.noise_sd, activities)
        self.white = white / factors.noise_sd[:, None].astype(np.float32)
        self.mean, self.gram, self.covariance = (
            np.ascontiguousarray(part, dtype=np.float32)
            for part in (activities.mean[:-1], activities.gram[:-1, :-1], activities.covariance[:, :-1])
        )
        self.loadings = activities.loadings.astype(np.float32)
        self.weights = self.loadings[:, :-1]
        self.noise_sd, self.freedom, self.lean = factors.noise_sd, profiles.freedom, factors.lean.astype(np.float32)
        self.typical = np.median(self.noise_sd) ** 2 / self.noise_sd**2
        # Alike activities give few independent looks at a gene's noise, and the unraised noise then counts for more.
        self.calm = float(1 + _CALM * len(self.gram) * (self.gram**2).sum() / (np.trace(self.gram) ** 2 + 1e-30))

    def blocks(self, genes: np.ndarray) -> list[np.ndarray]:
        """The genes in parts whose arrays stay in the processor's cache."""
        return np.array_split(genes, min(-(-len(genes) * len(self.gram) // _PAIRS_AT_ONCE), len(genes)))

    def scan(self, genes: np.ndarray, log_odds: np.ndarray) -> Scan:
        """Choose each gene's regulators greedily, then weigh all models one addition, removal or swap away.

        `log_odds` are the prior's, for each TF or for each pair.
        """
        removal, white = self.removal, self.white[genes]
        gain, residual, overlap = (
            part[genes, None].astype(np.float32) for part in (removal.gain, removal.residual, removal.overlap)
        )
        product, total = white @ self.mean.T, squares(white)
        pull = self.loadings[genes] @ self.covariance * gain
        relief = removal.relief[genes]
        pull[Pairs.of(relief).index] += relief.data
        along = product - self.weights[genes] @ self.gram - pull * (0.5 * residual)
        product -= pull * overlap
        norm = np.maximum(self.gram.diagonal() - 2 * pull * along, 0)
        similarity = product / np.sqrt((norm + 1) * (total[:, None] + 1e-9).astype(np.float32))
        prior = np.broadcast_to(log_odds.astype(np.float32), product.shape)
        noise = (total, self.typical[genes], self.freedom[genes], self.calm)
        evidence, product, norm, noise_sd = _Block(
            self.gram, pull, along, product, norm, prior, self.lean, *noise
        ).search()
        return Scan(evidence, product, norm, noise_sd * self.noise_sd[genes], similarity)


@dataclass(frozen=True)
class _Block:
    """Some genes' regressions. A gene's Gram matrix is `gram - outer(pull, along) - outer(along, pull)`."""

    gram: np.ndarray
    pull: np.ndarray
    along: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    prior: np.ndarray
    lean: np.ndarray
    total: np.ndarray
    typical: np.ndarray
    freedom: np.ndarray
    calm: float

    def search(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The `evidence`, `product`, `norm` and `noise_sd` of a `Scan`."""
        evidence, best_product, best_norm = np.empty((3, *self.product.shape), dtype=np.float32)
        noise_sd = np.empty(len(self.total))
        model = _Model.empty(self.product, self.norm)
        while len(genes := model.genes):
            total, every, prior = self.total[genes], np.arange(len(genes)), self.prior[genes]
            unexplained = np.maximum(total - (model.explained**2).sum(axis=1), 1e-3 * total)
            freedom = self.freedom[genes]
            sd = np.sqrt((unexplained + NOISE_PRIOR_FREEDOM * self.typical[genes]) / (freedom + NOISE_PRIOR_FREEDOM))
            sd = sd.astype(np.float32)[:, None]
            score = slab.rough_log_bayes_factor(model.product / sd, model.norm, self.lean) + prior
            score[every[:, None], model.chosen] = -np.inf
            best, size = score.argmax(axis=1), model.chosen.shape[1]
            grows = (size < _MAX_REGULATORS) & (size + 2 <= freedom) & (score[every, best] > _ENTRY)
            if len(done := genes[~grows]):
                found = self._swap(model.take(~grows), prior[~grows], sd[~grows])
                evidence[done], best_product[done], best_norm[done], noise_sd[done] = found
            genes, best = genes[grows], best[grows]
            column = self.gram[best] - self.pull[genes, best, None] * self.along[genes]
            column -= self.along[genes, best, None] * self.pull[genes]
            model = model.take(grows).add(best, column)
        return evidence, best_product, best_norm, noise_sd

    def _swap(
        self, model: _Model, prior: np.ndarray, noise_sd: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each TF's evidence for being added or taking a chosen TF's place; its best likelihood; and the noise."""
        norm, chosen, every = model.norm, model.chosen, np.arange(len(prior))
        # What an unknown regulator leaves resembles many TFs at once. The gene's noise is raised to match.
        damping = 1 / (norm + 1)
        spread = np.vecdot(model.product, model.product * damping) / noise_sd[:, 0] ** 2 + self.calm
        noise_sd = noise_sd * np.sqrt(np.maximum(spread / (np.vecdot(norm, damping) + self.calm), 1))[:, None]
        product = model.product / noise_sd
        odds = np.exp(np.clip(prior + slab.log_bayes_factor(product, norm, self.lean), -_LIMIT, _LIMIT))
        odds[every[:, None], chosen] = np.exp(-_LIMIT)
        best_product, best_norm = product.copy(), norm.copy()
        for place, (direction, lost) in enumerate(model.removals()):
            new_product, new_norm = product + direction * (lost / noise_sd), norm + direction * direction
            score = prior + slab.log_bayes_factor(new_product, new_norm, self.lean)
            score[every[:, None], np.delete(chosen, place, axis=1)] = -np.inf
            leader = score.argmax(axis=1)
            top = np.maximum(score[every, leader], 0)[:, None]
            share = np.exp(np.maximum(score - top, -_LIMIT))
            # The leader's rivals are summed apart, since subtracting it from the total would cancel.
            led, share[every, leader] = share[every, leader], 0
            rivals = share.sum(axis=1, keepdims=True) + np.exp(np.maximum(-top, -_LIMIT))
            share /= (rivals + led[:, None]) * (1 + 1e-6) - share
            share[every, leader] = led / rivals[:, 0]
            better = np.flatnonzero(share > odds)
            best_product.put(better, new_product.take(better))
            best_norm.put(better, new_norm.take(better))
            odds += share
        return np.log(odds) - prior, best_product, best_norm, noise_sd[:, 0]


@dataclass(frozen=True)
class _Model:
    """Genes regressed on their `chosen` TFs with Gaussian weights, as a Cholesky factor that grows by one TF at a time.

    Attributes
    ----------
    product, norm
        Genes x TFs: what is left for each TF.
    axes
        Genes x chosen x TFs: each activity along the chosen ones, once those are made orthonormal.
    pivots, explained
        Genes x chosen: the factor's diagonal, and the gene's profile along the same axes.
    """

    genes: np.ndarray
    chosen: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    axes: np.ndarray
    pivots: np.ndarray
    explained: np.ndarray

    @classmethod
    def empty(cls, product: np.ndarray, norm: np.ndarray) -> _Model:
        none = np.zeros((len(norm), 0), dtype=np.float32)
        return cls(np.arange(len(norm)), none.astype(int), product, norm, norm[:, None][:, :0], none, none)

    def take(self, rows: np.ndarray) -> _Model:
        return self if rows.all() else _Model(*(part[rows] for part in vars(self).values()))

    def add(self, tf: np.ndarray, column: np.ndarray) -> _Model:
        """With one more TF for each gene, whose row of the gene's Gram matrix is `column`."""
        every = np.arange(len(tf))
        # The second term keeps the pivot above the rounding error of single precision.
        pivot = np.sqrt(self.norm[every, tf] + 1e-5 * np.abs(column).max(axis=1) + 1)[:, None]
        if self.chosen.shape[1]:
            column = column - (self.axes[every, :, tf][:, None] @ self.axes)[:, 0]
        axis, explained = column / pivot, self.product[every, tf][:, None] / pivot
        return _Model(
            self.genes,
            np.column_stack([self.chosen, tf]),
            self.product - axis * explained,
            np.maximum(self.norm - axis * axis, 0),
            np.concatenate([self.axes, axis[:, None]], axis=1),
            np.hstack([self.pivots, pivot]),
            np.hstack([self.explained, explained]),
        )

    def removals(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each chosen TF, the axis that only it spans: every activity, and the gene's profile, along that axis."""
        size = self.chosen.shape[1]
        upper = np.triu(np.take_along_axis(self.axes, self.chosen[:, None, :], axis=2), 1)
        inverse = np.linalg.inv(upper + self.pivots[:, :, None] * np.eye(size))
        inverse = (inverse / np.linalg.norm(inverse, axis=2, keepdims=True)).astype(np.float32)
        return zip(
            (inverse @ self.axes).swapaxes(0, 1), (inverse @ self.explained[..., None]).swapaxes(0, 1), strict=True
        )
