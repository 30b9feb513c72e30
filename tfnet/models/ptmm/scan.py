"""Every gene against every TF: the evidence for each edge, given the gene's other regulators."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.factors import NOISE_PRIOR_FREEDOM, Activities, Factors, Removal
from tfnet.models.ptmm.noise import Profiles, squares

_MAX_REGULATORS = 8
_ENTRY = -0.5  # the log odds that a TF needs to join a gene's model
_CALM = 2.0
_LIMIT = 30.0
_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Scan:
    """Genes x TFs, in single precision.

    Attributes
    ----------
    evidence
        Posterior less prior log odds.
    product, norm
        The likelihood of the weight, as in `slab`, in the model that suits the edge best.
    similarity
        The gene's correlation with the activity.
    noise_sd
        Each gene's noise: the unit of its weights.
    """

    evidence: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    similarity: np.ndarray
    noise_sd: np.ndarray


def scan(
    profiles: Profiles, factors: Factors, activities: Activities, log_odds: np.ndarray, known: sparse.csr_array
) -> Scan:
    """Choose each gene's regulators greedily, then weigh all models one addition, removal or swap away.

    The prior log odds are `log_odds`, for each TF, plus `known`, for single pairs.
    """
    white = profiles.white - activities.mean[-1].astype(np.float32)
    removal = Removal.of(white, factors.noise_sd, activities)
    mean, gram, covariance = (
        np.ascontiguousarray(part, dtype=np.float32)
        for part in (activities.mean[:-1], activities.gram[:-1, :-1], activities.covariance[:, :-1])
    )
    loadings = sparse.csr_array(sparse.diags_array(removal.gain) @ activities.loadings, dtype=np.float32)
    weights = sparse.csr_array(activities.loadings[:, :-1], dtype=np.float32)
    relief = removal.relief.astype(np.float32)
    white /= factors.noise_sd[:, None].astype(np.float32)
    total = squares(white)
    typical = np.median(factors.noise_sd) ** 2 / factors.noise_sd**2
    lean = factors.lean.astype(np.float32)

    # Alike activities give few independent looks at a gene's noise, and the unraised noise then counts for more.
    calm = float(1 + _CALM * (gram**2).sum() / (np.trace(gram) ** 2 + 1e-30) * len(gram))

    shape = (len(white), len(mean))
    result = Scan(*(np.empty(shape, dtype=np.float32) for _ in range(4)), np.empty(len(white)))  # type: ignore[call-arg]
    size = max(_PAIRS_AT_ONCE // len(mean), 1)
    for rows in (slice(start, start + size) for start in range(0, len(white), size)):
        product = white[rows] @ mean.T
        pull = loadings[rows] @ covariance + relief[rows]
        along = product - weights[rows] @ gram - pull * (0.5 * removal.residual[rows, None]).astype(np.float32)
        product -= pull * removal.overlap[rows, None].astype(np.float32)
        norm = np.maximum(gram.diagonal() - 2 * pull * along, 0)
        result.similarity[rows] = product / np.sqrt((norm + 1) * total[rows, None].astype(np.float32) + 1e-9)
        prior = known[rows].toarray().astype(np.float32) + log_odds.astype(np.float32)
        block = _Block(
            gram, pull, along, product, norm, prior, lean, total[rows], typical[rows], profiles.freedom[rows], calm
        )
        block.search(*(part[rows] for part in (result.evidence, result.product, result.norm, result.noise_sd)))
    result.noise_sd[:] *= factors.noise_sd
    return result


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

    def search(self, evidence: np.ndarray, product: np.ndarray, norm: np.ndarray, noise_sd: np.ndarray) -> None:
        """Fill the four outputs."""
        genes = np.arange(len(self.total))
        chosen = np.zeros((len(genes), 0), dtype=int)
        columns = np.zeros((len(genes), 0, len(self.gram)), dtype=np.float32)
        while len(genes):
            model = self._condition(genes, chosen, columns)
            score = self.prior[genes] + slab.log_bayes_factor(model.product, model.norm, self.lean)
            np.put_along_axis(score, chosen, -np.inf, axis=1)
            best = score.argmax(axis=1)
            room = (chosen.shape[1] < _MAX_REGULATORS) & (chosen.shape[1] + 2 <= self.freedom[genes])
            grows = room & (score[np.arange(len(genes)), best] > _ENTRY)
            done = genes[~grows]
            if len(done):
                odds, product[done], norm[done], noise_sd[done] = self._swap(model, ~grows, chosen[~grows], done)
                evidence[done] = odds - self.prior[done]
            genes, best = genes[grows], best[grows]
            column = self.gram[best] - self.pull[genes, best, None] * self.along[genes]
            column -= self.along[genes, best, None] * self.pull[genes]
            chosen = np.column_stack([chosen[grows], best])
            columns = np.concatenate([columns[grows], column[:, None]], axis=1)

    def _condition(self, genes: np.ndarray, chosen: np.ndarray, columns: np.ndarray) -> _Model:
        """What is left for every TF once the chosen ones are fitted, with Gaussian weights."""
        among = np.take_along_axis(columns, chosen[:, None, :], axis=2).astype(float)
        ridge = 1 + 1e-5 * np.abs(among).max(axis=(1, 2), keepdims=True, initial=0)
        inverse = np.linalg.inv(among + ridge * np.eye(chosen.shape[1]))
        own = self.product[genes[:, None], chosen]
        weight = np.einsum("gde,ge->gd", inverse, own)
        unexplained = np.maximum(self.total[genes] - (weight * own).sum(axis=1), 1e-3 * self.total[genes])
        variance = (unexplained + NOISE_PRIOR_FREEDOM * self.typical[genes]) / (
            self.freedom[genes] + NOISE_PRIOR_FREEDOM
        )
        noise_sd = np.sqrt(variance).astype(np.float32)[:, None]
        dual, weight = inverse.astype(np.float32) @ columns, weight.astype(np.float32)
        product = (self.product[genes] - np.einsum("gd,gdk->gk", weight, columns)) / noise_sd
        norm = np.maximum(self.norm[genes] - np.einsum("gdk,gdk->gk", dual, columns), 0)
        spread = np.maximum(np.einsum("gdd->gd", inverse), 1e-12).astype(np.float32)
        return _Model(product, norm, dual, weight / noise_sd, spread, noise_sd)

    def _swap(
        self, model: _Model, rows: np.ndarray, chosen: np.ndarray, genes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Each TF's log odds of being added or of taking a chosen TF's place; its best likelihood; and the noise."""
        product, norm, prior = model.product[rows], model.norm[rows], self.prior[genes]
        # What an unknown regulator leaves resembles many TFs at once. The gene's noise is raised to match.
        spread = np.einsum("gk,gk->g", product, product / (norm + 1)) + self.calm
        inflation = np.sqrt(np.maximum(spread / ((norm / (norm + 1)).sum(axis=1) + self.calm), 1))[:, None]
        product /= inflation
        weight = model.weight[rows] / inflation
        added = prior + slab.log_bayes_factor(product, norm, self.lean)
        np.put_along_axis(added, chosen, -np.inf, axis=1)
        best_product, best_norm = product.copy(), norm.copy()
        odds = np.exp(np.clip(added, -_LIMIT, _LIMIT))
        every = np.arange(len(genes))
        for place in range(chosen.shape[1]):
            dual = model.dual[rows, place]
            freed = dual / model.spread[rows, place, None]
            new_product, new_norm = product + freed * weight[:, place, None], norm + freed * dual
            score = prior + slab.log_bayes_factor(new_product, new_norm, self.lean)
            np.put_along_axis(score, np.delete(chosen, place, axis=1), -np.inf, axis=1)
            leader = score.argmax(axis=1)
            top = np.maximum(score[every, leader], 0)[:, None]
            share = np.exp(np.maximum(score - top, -_LIMIT))
            # The leader's rivals are summed apart, since subtracting it from the total would cancel.
            led, share[every, leader] = share[every, leader], 0
            rivals = share.sum(axis=1, keepdims=True) + np.exp(np.maximum(-top, -_LIMIT))
            share /= np.maximum(rivals + led[:, None] - share, 1e-20)
            share[every, leader] = led / rivals[:, 0]
            better = share > odds
            np.copyto(best_product, new_product, where=better)
            np.copyto(best_norm, new_norm, where=better)
            odds += share
        return np.log(odds), best_product, best_norm, (model.noise_sd[rows] * inflation)[:, 0]


@dataclass(frozen=True)
class _Model:
    """Genes regressed on their chosen TFs. Dropping one frees `dual / spread` of its weight for the other TFs."""

    product: np.ndarray
    norm: np.ndarray
    dual: np.ndarray
    weight: np.ndarray
    spread: np.ndarray
    noise_sd: np.ndarray
