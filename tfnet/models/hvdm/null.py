"""The null model: what the other genes do."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnet.errors import NoSignalError
from tfnet.models.hvdm import noise
from tfnet.models.hvdm.kinetics import Clock
from tfnet.models.hvdm.mixture import log_sum, mixture_weights
from tfnet.models.hvdm.profiles import Profiles, orthonormalise, remove
from tfnet.models.layout import smooth_kernel
from tfnet.models.scales import row_means

_POWER = 0.1  # noise grows a little more slowly than expression
_SHRINKAGE = 0.3
_SCALE_DOF = 4.0
_AMPLITUDE_SD = 0.25
_MODEL_ERROR = 0.04  # log2; no gene follows a template more closely
_SMOOTH_SIZES = (0.15, 0.4, 1.0)  # log2
_MIN_GAPPY = 30
_SHARP = 150.0  # in chi-squared
_BLOCK_VALUES = 150_000


def stabilise(logs: np.ndarray) -> np.ndarray:
    """Each row's Box-Cox transform around its own geometric mean, in log2 units."""
    return np.expm1(_POWER * np.log(2) * (logs - row_means(logs)[:, None])) / (_POWER * np.log(2))


@dataclass(frozen=True)
class Null:
    """A multivariate t, with the covariance between samples that the genes share and a scale for each gene.

    Attributes
    ----------
    axes
        Samples x dimensions: removes the nuisance, whitens, and turns so that smooth curves have a diagonal
        covariance, `smoothness`.
    profiles
        Genes x dimensions. A missing value is a free direction: it adds nothing to any sum.
    prior_squares
        Each gene's prior sum of squares, which keeps tiny changes from looking significant.
    """

    axes: np.ndarray
    smoothness: np.ndarray
    profiles: np.ndarray
    missing: np.ndarray
    prior_squares: np.ndarray
    variance: float

    @classmethod
    def of(cls, data: Profiles, clock: Clock) -> Null:
        layout, level = data.layout, np.nan_to_num(row_means(data.logs), nan=-np.inf)
        # A value whose stated error dwarfs the gene's others was not really measured.
        precision = data.weights * (data.level + data.pseudocount) ** 2
        missing = precision <= 0.01 * precision.mean(axis=1, keepdims=True)
        absent = missing.all(axis=0)
        contrasts = layout.contrasts(absent)
        missing &= ~absent
        size = contrasts.shape[1]
        raw = np.nan_to_num(stabilise(np.where(missing, np.nan, data.logs))) @ contrasts
        for genes, basis, _ in _free_directions(missing, contrasts, np.flatnonzero(missing.any(axis=1))):
            raw[genes] = remove(basis, raw[genes])

        squares = np.einsum("gd,gd->g", raw, raw)
        if not (varies := squares > 1e-16).any():
            raise NoSignalError("No gene changes over time, so no activity shows. Check the table and the design.")
        expressed = varies & (level > np.log2(2 * data.pseudocount + 1e-300))
        expressed = expressed if expressed.sum() > 0.1 * varies.sum() else varies
        progress = clock.progress[clock.position] * layout.stimulated
        kernel = smooth_kernel(progress) * (1 + (layout.condition[:, None] == layout.condition)) / 2
        dof = np.maximum(size - missing.sum(axis=1), 1)

        def whitened_by(weights: np.ndarray) -> Null:
            covariance = raw.T @ (raw * weights[:, None])
            shrinkage = _SHRINKAGE + 10 * size / expressed.sum()
            covariance = (covariance * size / np.trace(covariance) + shrinkage * np.eye(size)) / (1 + shrinkage)
            whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
            smoothness, turn = np.linalg.eigh((contrasts @ whitening).T @ kernel @ contrasts @ whitening)
            profiles = raw @ (whitening @ turn)
            variances = np.einsum("gd,gd->g", profiles, profiles) / dof
            variance = max(float(np.median(variances[expressed])), _MODEL_ERROR**2)
            trend = np.exp(np.interp(level, *noise.binned_medians(level[varies], np.log(variances[varies]))))
            usual = np.sqrt(trend * variance)
            # Rows with gaps are often poor spots, and have fewer values to show it.
            if (gappy := missing.any(axis=1) & varies).sum() >= _MIN_GAPPY:
                usual[gappy] *= max(np.median((variances / trend)[gappy]), 1)
            prior_squares = _SCALE_DOF * usual + size * _MODEL_ERROR**2
            axes = contrasts @ whitening @ turn
            return cls(axes, np.maximum(smoothness, 0), profiles, missing, prior_squares, variance)

        # Clear responders are left out the second time, or the null would pass the weaker ones off as noise.
        weights = 1 / (squares + np.median(squares[expressed]))
        evidence = np.column_stack([np.zeros(len(raw)), whitened_by(weights).smooth_evidence])
        evidence += mixture_weights(evidence)
        return whitened_by(weights * (np.exp(log_sum(evidence[:, :2]) - log_sum(evidence)) + 1e-9))

    def _blocks(self, genes: np.ndarray, width: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Genes, their free directions, their profiles without those, and the exponent of their t densities."""
        for block, basis, _ in _free_directions(self.missing, self.axes, genes, max(_BLOCK_VALUES // width, 16)):
            dof = self.axes.shape[1] - np.round(np.einsum("gkd,gkd->g", basis, basis))
            yield block, basis, remove(basis, self.profiles[block]), (dof + _SCALE_DOF) / 2

    def log_bayes_factors(self, templates: np.ndarray, families: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The chosen genes x families evidence against the null.

        `templates` are whitened profiles, whose size is known to a quarter or so; `families` is templates x
        families prior weights.
        """
        templates, families = templates.astype(np.float32), families.astype(np.float32)
        looseness = np.float32(self.variance / _AMPLITUDE_SD**2)
        result = np.empty((len(self.profiles), families.shape[1]))
        for genes, basis, profiles, exponent in self._blocks(chosen, len(templates)):
            lengths = (templates**2).sum(axis=1)
            for direction in basis.astype(np.float32).swapaxes(0, 1):
                lengths = np.maximum(lengths - (direction @ templates.T) ** 2, 0)
            total = (np.einsum("gd,gd->g", profiles, profiles) + self.prior_squares[genes]).astype(np.float32)[:, None]
            # What a template explains: (product + looseness)^2 / (length + looseness) - looseness.
            work = profiles.astype(np.float32) @ templates.T
            work += looseness
            work *= work
            work /= lengths + looseness
            np.subtract(total + looseness, work, out=work)
            np.maximum(work, 1e-6 * total, out=work)
            work /= total
            np.log(work, out=work)
            work *= -exponent.astype(np.float32)[:, None]
            work -= np.log1p(lengths / looseness) / 2
            best = work.max(axis=1, keepdims=True)
            work -= best
            np.maximum(work, -65, out=work)
            result[genes] = best + np.log(np.exp(work, out=work) @ families, dtype=float)
        return result[chosen]

    @cached_property
    def sharp(self) -> np.ndarray:
        """Whether a gene's response stands so far above the noise that a coarse grid of templates could miss it."""
        return self.observed_profiles[1] > self.variance * (_SHARP + 2 * self.axes.shape[1])

    @cached_property
    def smooth_evidence(self) -> np.ndarray:
        """Genes x sizes log Bayes factors of any smooth response at all."""
        everything = np.arange(len(self.profiles))
        dof = np.maximum(self.axes.shape[1] - self.missing.sum(axis=1), 0)
        densities = np.empty((len(everything), 1 + len(_SMOOTH_SIZES)))
        for column, size in enumerate((0, *_SMOOTH_SIZES)):
            scale = (1 + size**2 / self.variance * self.smoothness) ** -0.5
            for genes, basis, volume in _free_directions(self.missing, self.axes * scale, everything):
                rest = remove(basis, self.profiles[genes] * scale)
                squares = np.einsum("gd,gd->g", rest, rest) + self.prior_squares[genes]
                densities[genes, column] = (
                    np.log(scale).sum() - volume - (dof[genes] + _SCALE_DOF) / 2 * np.log(squares)
                )
        return densities[:, 1:] - densities[:, :1]

    @cached_property
    def observed_profiles(self) -> tuple[np.ndarray, np.ndarray]:
        """The profiles without their free directions, and their sums of squares plus the typical gene's."""
        profiles = np.empty_like(self.profiles)
        for genes, _, observed, _ in self._blocks(np.arange(len(profiles)), profiles.shape[1]):
            profiles[genes] = observed
        return profiles, np.einsum("gd,gd->g", profiles, profiles) + self.variance * profiles.shape[1]


def _free_directions(
    missing: np.ndarray, axes: np.ndarray, genes: np.ndarray, size: int = 2048
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Blocks of genes with equally many missing values, the directions that those leave free, and their log volume."""
    counts = missing[genes].sum(axis=1)
    for count in np.unique(counts):
        alike, step = genes[counts == count], min(size, max(4_000_000 // (count * axes.shape[1] + 1), 1))
        for block in (alike[start : start + step] for start in range(0, len(alike), step)):
            if count == 0:
                yield block, np.zeros((len(block), 0, axes.shape[1])), np.zeros(len(block))
            else:
                basis, _, volume = orthonormalise(axes[np.nonzero(missing[block])[1].reshape(len(block), count)])
                yield block, basis, volume
