"""Activities and weights on a given list of edges, by expectation propagation in the whitened space.

Each gene is regressed on the activities that the other genes imply. Leaving a gene out changes the activities by a
matrix of rank one, so this needs no genes x TFs x samples array.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.edges import Pairs
from tfnet.models.ptmm.noise import Profiles, squares

NOISE_PRIOR_FREEDOM = 6.0
_NOISE_FLOOR = 1e-3  # of a gene's total variance, which keeps noiseless data within single precision
_POWER_FLOOR = 1e-4
_SIGN_PRIOR_EDGES = 4.0
_SWEEPS = 3


@dataclass(frozen=True)
class Activities:
    """The joint posterior of the white activities. A last row holds the shift that all genes of a sample share.

    Attributes
    ----------
    loadings
        Genes x rows: the weights over each gene's noise.
    covariance
        Rows x rows, alike in every white dimension.
    power
        Each row's prior variance.
    doubt
        Genes x TFs: the posterior variance of the loadings.
    """

    mean: np.ndarray
    covariance: np.ndarray
    loadings: sparse.csr_array
    power: np.ndarray
    doubt: sparse.csr_array

    @classmethod
    def solve(
        cls,
        white: np.ndarray,
        weights: sparse.csr_array,
        noise_sd: np.ndarray,
        power: np.ndarray,
        doubt: sparse.csr_array,
    ) -> Activities:
        """Weights that were fitted to an activity echo it by their `doubt`, so the mean is damped by as much."""
        scaling = sparse.diags_array(1 / noise_sd)
        loadings = sparse.csr_array(scaling @ sparse.hstack([weights, sparse.csr_array(np.ones((len(white), 1)))]))
        precision = (loadings.T @ loadings).toarray() + np.diag(1 / power)
        pull = (scaling @ loadings).T.astype(np.float32) @ white
        damped = linalg.cho_factor(
            precision + np.diag(np.append(doubt.sum(axis=0), 0)), overwrite_a=True, check_finite=False
        )
        upper = linalg.lapack.dpotri(linalg.lapack.dpotrf(precision.T, overwrite_a=True)[0], overwrite_c=True)[0]
        covariance = upper + np.triu(upper, 1).T
        return cls(linalg.cho_solve(damped, pull.astype(float), check_finite=False), covariance, loadings, power, doubt)

    @cached_property
    def gram(self) -> np.ndarray:
        return self.mean @ self.mean.T

    @property
    def resolved(self) -> np.ndarray:
        """The share of each row's prior variance that the genes remove."""
        return np.maximum(1 - np.diag(self.covariance) / self.power, 1e-9)

    @cached_property
    def leverage(self) -> np.ndarray:
        """How much of each gene's fit is owed to the gene itself."""
        own = Pairs.of(self.loadings)
        return own.per_gene(self.loadings.data * _at(self.loadings, self.covariance, own))

    def learned_power(self) -> np.ndarray:
        """MacKay's update of the prior variances."""
        power = np.diag(self.gram) / self.mean.shape[1] / self.resolved
        return np.maximum(power, np.append(np.full(len(power) - 1, _POWER_FLOOR), 1e-6 * self.power[-1] + 1e-30))

    def fitted(self, noise_sd: np.ndarray) -> np.ndarray:
        return (sparse.diags_array(noise_sd) @ self.loadings).astype(np.float32) @ self.mean.astype(np.float32)


@dataclass(frozen=True)
class Support:
    """The edges that inform the activities, with their prior log odds and known signs."""

    pairs: Pairs
    log_odds: np.ndarray
    sign: np.ndarray


@dataclass(frozen=True)
class Factors:
    """The state of a fit.

    Attributes
    ----------
    weight, doubt, probability
        For each edge of the support: its posterior mean weight; the variance of that, over the gene's noise variance;
        and the probability that it exists.
    lean
        For each TF, half the log odds that an edge of unknown sign is positive.
    trust
        Half the log odds that a sign given by the prior is right.
    """

    support: Support
    weight: np.ndarray
    probability: np.ndarray
    noise_sd: np.ndarray
    power: np.ndarray
    lean: np.ndarray
    trust: float
    doubt: np.ndarray

    @classmethod
    def start(cls, profiles: Profiles, support: Support) -> Factors:
        pairs, white = support.pairs, profiles.white
        noise_sd = moderated_sd(squares(white), profiles.freedom, squares(white))
        weight = (
            0.7 * guess_signs(white / noise_sd[:, None].astype(np.float32), pairs, support.sign) * noise_sd[pairs.gene]
        )
        power = np.append(np.full(pairs.shape[1], 0.3), 0.01 * np.median(noise_sd) ** 2)
        return cls(
            support,
            weight,
            expit(support.log_odds),
            noise_sd,
            power,
            np.full(pairs.shape[1], 0.3),
            1.0,
            np.zeros(len(pairs)),
        )

    def activities(self, profiles: Profiles) -> Activities:
        return Activities.solve(
            profiles.white,
            self.support.pairs.matrix(self.weight),
            self.noise_sd,
            self.power,
            self.support.pairs.matrix(self.doubt),
        )

    def improve(self, profiles: Profiles, activities: Activities, support: Support) -> Factors:
        """Regress each gene on its regulators in `support`, which need not be the one behind `activities`."""
        pairs = support.pairs
        lean = np.where(support.sign == 0, self.lean[pairs.tf], self.trust * support.sign)
        white = profiles.white - activities.mean[-1].astype(np.float32)
        total = squares(white)
        unexplained, freedom = total.copy(), profiles.freedom.copy()
        product, norm = np.zeros((2, len(pairs)))
        for genes, edges, gram, products in _left_out(white, self, activities, pairs):
            product[edges], norm[edges], mean, used = _propagate(gram, products, support.log_odds[edges], lean[edges])
            gain = np.einsum("gd,gd->g", mean, 2 * products - np.einsum("gde,ge->gd", gram, mean))
            unexplained[genes] -= gain * self.noise_sd[genes] ** 2
            freedom[genes] -= used
        probability = expit(support.log_odds + slab.log_bayes_factor(product, norm, lean))
        mean, variance, sign = slab.moments(product, norm, lean)
        noise_sd = moderated_sd(unexplained, freedom, total)

        # Fix each TF's scale: its weights have a mean square of 1, in units of the genes' noise.
        square = (mean**2 + variance) * (self.noise_sd / noise_sd)[pairs.gene] ** 2
        scale = np.sqrt((pairs.per_tf(probability * square) + 1) / (pairs.per_tf(probability) + 1))
        weight = probability * mean * self.noise_sd[pairs.gene] / scale[pairs.tf]
        power = activities.learned_power() * np.append(scale**2, 1)

        overall = (probability @ sign + 0.4 * _SIGN_PRIOR_EDGES) / (probability.sum() + _SIGN_PRIOR_EDGES)
        balance = pairs.per_tf(probability * sign) + _SIGN_PRIOR_EDGES * np.clip(overall, 0.1, 0.9)
        balance /= pairs.per_tf(probability) + _SIGN_PRIOR_EDGES
        agreement = (probability * sign @ support.sign + 0.8 * 20) / (probability @ np.abs(support.sign) + 20)
        trust = float(np.arctanh(np.clip(agreement, 0.4, 0.98)))
        doubt = probability * square / scale[pairs.tf] ** 2 - (weight / noise_sd[pairs.gene]) ** 2
        return Factors(support, weight, probability, noise_sd, power, np.arctanh(balance), trust, doubt)


def moderated_sd(unexplained: np.ndarray, freedom: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Each gene's noise, shrunk towards the typical gene's."""
    freedom = np.maximum(freedom, 0.5)
    unexplained = np.maximum(unexplained, _NOISE_FLOOR * total)
    typical = np.median(unexplained / freedom) + 1e-30
    return np.sqrt((unexplained + NOISE_PRIOR_FREEDOM * typical) / (freedom + NOISE_PRIOR_FREEDOM))


def guess_signs(profiles: np.ndarray, pairs: Pairs, sign: np.ndarray) -> np.ndarray:
    """The signs, with unknown ones taken from each regulon's main axis, so that activation is not assumed."""
    guessed, order = sign.astype(float), np.argsort(pairs.tf, kind="stable")
    for edges in np.split(order, np.flatnonzero(np.diff(pairs.tf[order])) + 1):
        if not sign[edges].all():
            axis = _main_axis(profiles[pairs.gene[edges]])
            axis *= 1 if axis @ (sign[edges] + 0.1) >= 0 else -1
            guessed[edges] = np.where(sign[edges] == 0, np.tanh(1.5 * axis * np.sqrt(len(edges))), sign[edges])
    return guessed


def _main_axis(targets: np.ndarray) -> np.ndarray:
    """The targets' loadings on their first principal component."""
    if len(targets) <= targets.shape[1]:
        return np.linalg.eigh(targets @ targets.T)[1][:, -1]
    axis = targets @ np.linalg.eigh(targets.T @ targets)[1][:, -1]
    return axis / (np.linalg.norm(axis) + 1e-30)


def _left_out(
    white: np.ndarray, factors: Factors, activities: Activities, pairs: Pairs
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """Each gene's normal equations on its regulators' activities as they would be without that gene."""
    removal = Removal.of(white, factors.noise_sd, activities)
    mean = activities.mean.astype(np.float32)
    pull = _at(activities.loadings, activities.covariance, pairs) * removal.gain[pairs.gene]
    pull += removal.relief[pairs.index]
    along = _at(activities.loadings[:, :-1], activities.gram[:-1], pairs)
    systems = []
    for genes, edges in pairs.by_degree:
        tfs = pairs.tf[edges]
        products = (mean[tfs] @ white[genes, :, None])[..., 0] / factors.noise_sd[genes, None]
        u = pull[edges]
        cross = u[:, :, None] * (products - along[edges] - 0.5 * u * removal.residual[genes, None])[:, None, :]
        gram = activities.gram[tfs[:, :, None], tfs[:, None, :]] - cross - cross.transpose(0, 2, 1)
        systems.append((genes, edges, gram, products - u * removal.overlap[genes, None]))
    return systems


def _at(left: sparse.csr_array, right: np.ndarray, pairs: Pairs) -> np.ndarray:
    """`left @ right` at the pairs alone."""
    rows = left[pairs.gene]
    owner = np.repeat(np.arange(len(pairs)), np.diff(rows.indptr))
    return np.bincount(owner, rows.data * right[rows.indices, pairs.tf[owner]], len(pairs)).astype(float)


@dataclass(frozen=True)
class Removal:
    """Without gene `g`, the activities lose its residual times `gain[g] * loadings[g] @ covariance + relief[g]`.

    Attributes
    ----------
    relief
        Genes x TFs: the damping for a gene's own doubt goes with the gene.
    residual, overlap
        The residual's products with itself and with the gene's profile, in units of the gene's noise.
    """

    gain: np.ndarray
    relief: sparse.csr_array
    residual: np.ndarray
    overlap: np.ndarray

    @classmethod
    def of(cls, white: np.ndarray, noise_sd: np.ndarray, activities: Activities) -> Removal:
        """`white` has the samples' shift taken out."""
        loadings = activities.loadings
        weights = (sparse.diags_array(noise_sd) @ loadings[:, :-1]).astype(np.float32)
        residuals = white - weights @ activities.mean[:-1].astype(np.float32)
        overlap = np.einsum("gn,gn->g", residuals, white)
        gain, own = 1 / np.maximum(1 - activities.leverage, 1e-6), Pairs.of(activities.doubt)
        pull = _at(loadings, activities.covariance, own) * gain[own.gene]
        damping = activities.doubt.data * (np.diag(activities.covariance)[own.tf] + pull**2 / gain[own.gene])
        relief = own.matrix(-pull * damping / (1 + damping))
        return cls(gain, relief, squares(residuals) / noise_sd**2, overlap / noise_sd**2)


def _propagate(
    gram: np.ndarray, products: np.ndarray, log_odds: np.ndarray, lean: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Spike-and-slab regression of many genes at once.

    Returns each weight's likelihood with the others integrated out, as the `product` and `norm` of `slab`; then the
    weights' means, and the degrees of freedom that they use.
    """
    identity = np.eye(products.shape[1])
    # Rounding can leave a left-out Gram matrix short of positive definite.
    gram = gram + 1e-5 * np.abs(gram).max(axis=(1, 2), keepdims=True) * identity
    precision, shift = np.ones_like(products), 0.5 * np.tanh(lean)
    for sweep in range(_SWEEPS if products.shape[1] > 1 else 1):
        covariance = np.linalg.inv(gram + precision[:, :, None] * identity)
        variance = np.maximum(np.einsum("gdd->gd", covariance), 1e-12)
        norm = np.maximum(1 / variance - precision, 0)
        product = np.einsum("gde,ge->gd", covariance, products + shift) / variance - shift
        probability = expit(log_odds + slab.log_bayes_factor(product, norm, lean))
        mean, spread, _ = slab.moments(product, norm, lean)
        spread = probability * (spread + (1 - probability) * mean**2) + 1e-8
        mean = probability * mean
        matched = np.maximum(1 / spread - norm, 0.5)
        step = 1.0 if sweep == 0 else 0.7
        shift = shift + step * (mean * (matched + norm) - product - shift)
        precision = precision + step * (matched - precision)
    return product, norm, mean, np.minimum(spread * norm, 1).sum(axis=1)
