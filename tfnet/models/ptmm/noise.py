"""The covariance of samples across genes: the null that every regulon is measured against."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from tfnet.models.ptmm.frame import Frame

_RIDGE = 0.3  # of the mean variance within courses
_MAX_GENES = 6000
_OUTLIER = 4.0  # standard deviations of a value, given the gene's other values
_BLOCK = 2_000_000


def squares(rows: np.ndarray) -> np.ndarray:
    """Each row's sum of squares."""
    return np.einsum("ij,ij->i", rows, rows).astype(float)


@dataclass(frozen=True)
class Noise:
    """`profiles @ whitener` has uncorrelated columns of equal variance, and no nuisance."""

    whitener: np.ndarray

    @classmethod
    def estimate(cls, profiles: np.ndarray, frame: Frame, rounds: int = 3) -> Noise:
        """Tyler's robust estimate with a ridge: every gene counts alike, however large its changes."""
        basis = frame.weighted_basis
        chosen = profiles[:: -(-len(profiles) // max(_MAX_GENES, 10 * len(basis)))] @ basis
        chosen = chosen[squares(chosen) > 0]
        dimensions = basis.shape[1]
        # Offsets between courses can dwarf all else, so they have no say in the ridge.
        within = basis.T @ frame.within_courses(basis)
        within = within if np.trace(within) > 0.5 else np.eye(dimensions)
        ridge = _RIDGE + dimensions / max(len(chosen), 1)
        whitener = np.eye(dimensions)
        for _ in range(rounds if len(chosen) else 0):
            unit = chosen / np.sqrt(squares(chosen @ whitener))[:, None]
            covariance = unit.T @ unit
            level = max(np.vdot(covariance, within) / np.trace(within), 1e-6 * np.trace(covariance) / dimensions)
            upper = linalg.cholesky((covariance / level + ridge * np.eye(dimensions)) / (1 + ridge))
            whitener = linalg.lapack.dtrtri(upper)[0]
        return cls(basis @ whitener)

    @cached_property
    def precision(self) -> np.ndarray:
        return self.whitener @ self.whitener.T

    @cached_property
    def colouring(self) -> np.ndarray:
        """Takes white profiles back to samples."""
        return np.linalg.solve(self.whitener.T @ self.whitener, self.whitener.T)

    def whiten(self, profiles: np.ndarray) -> np.ndarray:
        return profiles.astype(np.float32) @ self.whitener.astype(np.float32)

    def complete(self, profiles: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """The profiles with each missing value replaced by its expectation, given the gene's other values."""
        filled = np.where(missing, 0, profiles)
        counts = missing.sum(axis=1)
        # The jitter settles values that nothing else bears on, such as a whole missing batch.
        precision = self.precision + 1e-7 * np.eye(len(self.precision))
        for count in np.unique(counts[counts > 0]):
            genes = np.flatnonzero(counts == count)
            for rows in np.array_split(genes, min(-(-len(genes) * count**2 // _BLOCK), len(genes))):
                gaps = np.nonzero(missing[rows])[1].reshape(len(rows), count)
                pull = np.take_along_axis(filled[rows] @ precision, gaps, axis=1)
                among = precision.take(gaps[:, :, None] * len(precision) + gaps[:, None, :])
                filled[rows[:, None], gaps] = -np.linalg.solve(among, pull[..., None])[..., 0]
        return filled

    def outliers(self, profiles: np.ndarray, missing: np.ndarray) -> np.ndarray:
        """Single values far from what the gene's other values predict. `profiles` must be complete."""
        diagonal = np.diag(self.precision)
        scaled = self.precision / np.sqrt(np.where(diagonal > 1e-9, diagonal, np.inf))
        errors = np.abs(profiles.astype(np.float32) @ scaled.astype(np.float32))
        # The upper quartile of the observed errors: a filled value's error is 0, and sorts first.
        unseen = (missing | (diagonal <= 1e-9)).sum(axis=1)
        quartile = np.minimum(unseen + 3 * (len(diagonal) - unseen) // 4, len(diagonal) - 1)
        spread = np.sort(errors, axis=1)[np.arange(len(errors)), quartile] / 1.15
        spread = np.sqrt(spread**2 + np.median(spread) ** 2 * 10 / self.whitener.shape[1])
        return errors > _OUTLIER * spread[:, None] + 1e-6


@dataclass(frozen=True)
class Profiles:
    """Genes x samples values with their gaps filled, and the noise that they are measured against."""

    values: np.ndarray
    missing: np.ndarray
    noise: Noise
    frame: Frame

    @classmethod
    def prepare(cls, values: np.ndarray, frame: Frame) -> Profiles:
        """Before any TF is fitted, all variation counts as noise."""
        missing = np.isnan(values) & frame.usable
        values = np.nan_to_num(values)
        plain = Noise(frame.basis)
        return cls(plain.complete(values, missing), missing, plain, frame).refit(np.zeros(1))

    def refit(self, fitted: np.ndarray) -> Profiles:
        """Learn the noise from what `fitted` leaves, and fill gaps and outliers anew."""
        residuals = self.values - fitted
        noise = Noise.estimate(residuals, self.frame)
        residuals = noise.complete(residuals, self.missing)
        outliers = noise.outliers(residuals, self.missing)
        missing = self.missing | outliers
        changed = outliers.any(axis=1)
        residuals[changed] = noise.complete(residuals[changed], missing[changed])
        return Profiles(residuals + fitted, missing, noise, self.frame)

    def refill(self, fitted: np.ndarray) -> Profiles:
        """Fill the gaps anew, around `fitted`."""
        return replace(self, values=self.noise.complete(self.values - fitted, self.missing) + fitted)

    @cached_property
    def white(self) -> np.ndarray:
        return self.noise.whiten(self.values)

    @cached_property
    def freedom(self) -> np.ndarray:
        """Each gene's degrees of freedom."""
        return np.maximum(self.white.shape[1] - self.missing.sum(axis=1), 1.0)
