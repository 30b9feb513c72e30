"""Expression, weights and nuisance effects, ready for weighted least squares."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tfnet.models.hvdm import noise
from tfnet.models.layout import Layout, column_space, indicators
from tfnet.models.quality import stray_values

_LN2 = np.log(2)


def orthonormalise(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For genes x k x samples rows: orthonormal rows, the matrices that give them, and the rows' log volumes.

    A row that depends on earlier ones, as missing values can make it, comes out as 0.
    """
    gram = rows @ rows.swapaxes(1, 2)
    diagonal = np.einsum("gkk->gk", gram)
    diagonal += np.where(diagonal > 1e-200, 1e-11 * diagonal, 1)
    factor = np.linalg.cholesky(gram)
    inverse = np.linalg.inv(factor)
    return inverse @ rows, inverse, np.log(np.einsum("gkk->gk", factor)).sum(axis=1)


def remove(basis: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Genes x samples values, less their part in each gene's orthonormal basis."""
    return values - np.einsum("gk,gks->gs", np.einsum("gks,gs->gk", basis, values), basis)


@dataclass(frozen=True)
class Measurements:
    """One group's samples x genes values, unlogged.

    Attributes
    ----------
    size_factors
        What counts were divided by; None for other scales.
    ratios
        Whether each value is relative to an unknown reference.
    """

    layout: Layout
    linear: np.ndarray
    pseudocount: float
    se: np.ndarray | None = None
    size_factors: np.ndarray | None = None
    cell_counts: np.ndarray | None = None
    ratios: bool = False


@dataclass(frozen=True)
class Whitened:
    """Some genes' least-squares problems, in units of their errors.

    Attributes
    ----------
    nuisance
        Genes x effects x samples: an orthonormal basis of each gene's nuisance effects.
    residual
        Genes x samples: the values, less those effects.
    resting
        Genes x states x samples: applied to values less a response, gives each resting level.
    """

    root_weights: np.ndarray
    nuisance: np.ndarray
    residual: np.ndarray
    resting: np.ndarray
    dof: np.ndarray

    def project(self, columns: np.ndarray) -> np.ndarray:
        """(..., genes, samples, k) regressors, weighted and less the nuisance effects."""
        weighted = columns * self.root_weights[..., None]
        return weighted - self.nuisance.swapaxes(1, 2) @ (self.nuisance @ weighted)

    def sums(self, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Genes x responses sums of squares and of products with the data, for shared responses x samples."""
        squares = self.root_weights**2 @ (responses**2).T
        floor = 1e-9 * squares + 1e-100
        for effect in self.nuisance.swapaxes(0, 1):
            squares -= ((effect * self.root_weights) @ responses.T) ** 2
        return np.maximum(squares, floor), (self.residual * self.root_weights) @ responses.T

    @cached_property
    def total(self) -> np.ndarray:
        return np.einsum("gs,gs->g", self.residual, self.residual)


@dataclass(frozen=True)
class Profiles:
    """Genes x samples arrays. A missing value has weight 0.

    Attributes
    ----------
    level
        Smoothed expression, which effects that multiply are proportional to.
    additive, relative
        Samples x effects: those that add to expression, starting with the resting levels, and those that multiply it.
    """

    layout: Layout
    values: np.ndarray
    weights: np.ndarray
    level: np.ndarray
    logs: np.ndarray
    pseudocount: float
    additive: np.ndarray
    relative: np.ndarray
    n_states: int
    n_strays: int

    @classmethod
    def of(cls, data: Measurements, robust: bool = True) -> Profiles:
        """With `robust`, stray values count as missing."""
        layout, values = data.layout, np.ascontiguousarray(data.linear.T)
        if data.se is not None:
            values = np.where(np.isnan(data.se.T), np.nan, values)
        logs = np.log2(np.maximum(values, -0.5 * data.pseudocount) + data.pseudocount)
        strays = stray_values(logs, layout) if robust else np.zeros(0, dtype=bool)
        if n_strays := int(strays.sum()):
            values, logs = np.where(strays, np.nan, values), np.where(strays, np.nan, logs)
        projection = noise.smoother(layout)
        fitted = noise.smooth(logs, projection)
        shifted = np.exp2(fitted)
        level = np.maximum(shifted - data.pseudocount, 0)
        if data.se is None or not (data.se > 0).all():
            variances = _variances(data, noise.log_variances(logs, fitted, projection) * (_LN2 * shifted) ** 2, level)
        if data.se is not None:
            # An error of 0, as at the reference time of a ratio, would give one value infinite weight.
            variances = data.se.T**2 if (data.se > 0).all() else np.where(data.se.T > 0, data.se.T**2, variances)
        missing = np.isnan(values)
        weights = np.ascontiguousarray(np.where(missing, 0, 1 / variances))

        states = indicators(layout.resting_state)
        relative = [layout.replicate_effects(), layout.batch_effects(), layout.drift_effects()]
        if data.ratios:
            states, relative = np.ones((len(layout), 1)), [states[:, 1:], *relative]
        values = np.where(missing, 0, values)
        effects = _independent(np.hstack(relative), states)
        return cls(layout, values, weights, level, logs, data.pseudocount, states, effects, states.shape[1], n_strays)

    def without_effects(self) -> Profiles:
        """With one baseline for all courses, as in the paper."""
        return replace(self, additive=np.ones((len(self.layout), 1)), relative=self.relative[:, :0], n_states=1)

    def with_additive_replicates(self) -> Profiles:
        """As if replicates differed in basal transcription alone, not by a factor."""
        additive = np.hstack([self.additive, self.layout.replicate_effects()])
        return replace(self, additive=additive, relative=_independent(self.relative, additive))

    def whiten(self, genes: np.ndarray | slice) -> Whitened:
        root_weights, level = np.sqrt(self.weights[genes]), self.level[genes] + 1e-3 * self.pseudocount
        effects = _centred(np.concatenate([self.additive, self.relative], axis=1).T, root_weights > 0)
        effects = effects * root_weights[:, None]
        effects[:, self.additive.shape[1] :] *= level[:, None]
        basis, inverse, _ = orthonormalise(effects)
        weighted = self.values[genes] * root_weights
        # Twice, as the ridge leaves a trace of the level, which can dwarf the residuals.
        residual = remove(basis, remove(basis, weighted))
        resting = inverse[:, :, : self.n_states].swapaxes(1, 2) @ basis * root_weights[:, None]
        # A state in which a gene was never measured borrows its level in the others.
        seen = (root_weights @ self.additive[:, : self.n_states] > 0)[..., None]
        if not seen.all():
            resting = np.where(seen, resting, ((resting * seen).sum(axis=1) / np.maximum(seen.sum(axis=1), 1))[:, None])
        rank = np.round(np.einsum("gks,gks->g", basis, basis))
        return Whitened(root_weights, basis, residual, resting, np.count_nonzero(root_weights, axis=1) - rank)

    def chunks(self, genes: np.ndarray) -> list[np.ndarray]:
        """The genes in blocks whose work fits the processor's cache."""
        width = len(self.layout) * (self.additive.shape[1] + self.relative.shape[1])
        size = int(np.clip(2_000_000 // width, 16, 2048))
        return [genes[start : start + size] for start in range(0, len(genes), size)]


def _centred(effects: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Effects x samples; or for each gene, if some have gaps, with the contrasts centred on what it observed.

    Once a whole replicate is missing, contrasts that sum to zero over all would span the response itself.
    """
    if observed.all():
        return effects
    support = (effects != 0) & (effects.min(axis=1, keepdims=True) < 0)
    means = observed @ (effects * support).T / np.maximum(observed.astype(float) @ support.T, 1)
    return np.round(effects - (means * ~observed.all(axis=1, keepdims=True))[..., None] * support, 12)


def _variances(data: Measurements, trend: np.ndarray, level: np.ndarray) -> np.ndarray:
    """Split the trend into counting noise, which follows each library's depth, and the rest."""
    few_cells = 1.0 if data.cell_counts is None else 0.5 + 0.5 * np.median(data.cell_counts) / data.cell_counts
    if data.size_factors is None:
        return trend * few_cells
    shallowness = np.nan_to_num(1 / data.size_factors, nan=1.0)
    expected = np.maximum(level, 0.5 * shallowness)
    return expected * shallowness + np.maximum(trend - expected * np.median(shallowness), 0) * few_cells


def _independent(effects: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The effects that neither the known ones nor earlier ones span."""
    basis, kept = column_space(known), []
    for index, effect in enumerate(effects.T):
        rest = effect - basis @ (basis.T @ effect)
        if np.linalg.norm(rest) > 1e-8:
            basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
            kept.append(index)
    return effects[:, kept]
