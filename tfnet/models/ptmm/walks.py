"""Each TF's activity in time: a random walk, plus a multiple of its earlier mRNA unless it is modified."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from tfnet.models.ptmm.frame import Frame, averaging
from tfnet.models.ptmm.noise import Noise, squares

# Variances of the walk and of a sample's own deviation, relative to the observed activity's.
_WALK, _JITTER = (
    axis.ravel() for axis in np.meshgrid(np.geomspace(2e-3, 2, 11), np.array([0, 0.003, 0.01, 0.03, 0.1, 0.35, 1.0]))
)
_SHARED = (0.0, 0.6, 0.9, 0.99)
_EXPONENTS = (1.0, 0.5, 0.25)


def walk_covariance(profiles: np.ndarray, frame: Frame) -> np.ndarray:
    """Samples x samples covariance of a random walk for each condition, at the pace of its `profiles`.

    A step's variance grows as a power of its length: 1 for a true random walk, less where sampling slows down as the
    response does.
    """
    layout, time = frame.layout, frame.layout.hours
    steps, starts = [], np.zeros(layout.n_courses)
    for course, rows in enumerate(layout.course_rows()):
        if len(seen := rows[frame.usable[rows]]):
            curves = profiles[:, seen] @ averaging(time[seen]).T
            starts[course] = (curves[:, 0] ** 2).mean()
            gaps, sizes = np.diff(np.unique(time[seen])), (np.diff(curves) ** 2).mean(axis=0)
            steps.append(np.array([gaps, sizes, np.full(len(gaps), layout.condition[rows[0]])]))
    gaps, sizes, condition = np.hstack(steps)
    condition, floor = condition.astype(int), 0.02 * (profiles**2).mean() + 1e-30
    n_conditions = layout.condition.max() + 1

    def paces(exponent: float) -> np.ndarray:
        own = (sizes + floor) / gaps**exponent
        counts = np.bincount(condition, minlength=n_conditions)
        usual = np.median(own) if len(own) else floor
        return np.where(counts > 0, np.bincount(condition, own, n_conditions) / np.maximum(counts, 1), usual)

    exponent = min(_EXPONENTS, key=lambda power: round(np.log(paces(power)[condition] * gaps**power).sum(), 6))
    covariance = np.zeros((len(time), len(time)))
    for member, pace in enumerate(paces(exponent)):
        rows = np.flatnonzero(layout.condition == member)
        times, place = np.unique(time[rows], return_inverse=True)
        elapsed = pace * np.cumsum(np.diff(times, prepend=times[0]) ** exponent)[place]
        start = starts[np.unique(layout.course[rows])].mean() + floor
        covariance[np.ix_(rows, rows)] = start + np.minimum.outer(elapsed, elapsed)
    return covariance


@dataclass(frozen=True)
class Walks:
    """What the targets say of each activity, on axes along which both the walk and the noise are independent.

    Attributes
    ----------
    observed, noise
        TFs x axes, and each TF's noise variance.
    spectrum
        The walk's variance along each axis, with a mean of 1.
    projection
        Samples x axes.
    """

    observed: np.ndarray
    noise: np.ndarray
    spectrum: np.ndarray
    projection: np.ndarray
    covariance: np.ndarray
    frame: Frame

    @classmethod
    def of(cls, white: np.ndarray, variance: np.ndarray, noise: Noise, frame: Frame) -> tuple[Walks, Walks]:
        """With a walk for each replicate; and with walks that replicates share as far as the data show it."""
        size = squares(white) / white.shape[1]
        common = walk_covariance(white / np.sqrt(size + 3 * variance)[:, None] @ noise.colouring, frame)
        own = common * (frame.layout.course[:, None] == frame.layout.course)
        options = []
        for shared in (0.0,) if np.array_equal(own, common) else _SHARED:
            covariance = own + shared * (common - own)
            spectrum, axes = np.linalg.eigh(noise.whitener.T @ covariance @ noise.whitener)
            level = spectrum.mean()
            spectrum = np.maximum(spectrum / level, 0)
            options.append(cls(white @ axes, variance, spectrum, noise.whitener @ axes, covariance / level, frame))
        return options[0], max(options, key=lambda walks: walks.log_likelihood.max(axis=1).sum())

    def grid_prior(self, unexplained: float | np.ndarray) -> np.ndarray:
        """TFs x variance grid log prior, when about this share of the signal is left to the walk."""
        expected = unexplained * self.signal / self.size
        return log_softmax(-0.5 * (np.log((_WALK + _JITTER) / expected[:, None]) / 0.8) ** 2, axis=1)

    @cached_property
    def size(self) -> np.ndarray:
        return np.maximum((self.observed**2).mean(axis=1), self.noise)

    @cached_property
    def signal(self) -> np.ndarray:
        """Each activity's variance beyond its noise."""
        return np.maximum(self.size - self.noise, 0.05 * self.size)

    @cached_property
    def _precision(self) -> np.ndarray:
        """TFs x variance grid x axes, for an activity divided by the root of its size."""
        shape = (_WALK[:, None] * self.spectrum + _JITTER[:, None]).astype(np.float32)
        variance = shape + (self.noise / self.size).astype(np.float32)[:, None, None]
        return np.reciprocal(variance, out=variance)

    def _weighted(self, rows: np.ndarray) -> np.ndarray:
        return (self._precision @ rows.astype(np.float32)[..., None])[..., 0].astype(float)

    @cached_property
    def log_likelihood(self) -> np.ndarray:
        """TFs x variance grid, without the mRNA."""
        volume = np.array([np.log(rows).sum(axis=1) for rows in self._precision], dtype=float)
        return 0.5 * (volume - self._weighted(self.observed**2 / self.size[:, None]))

    @cached_property
    def log_likelihood_at_rest(self) -> np.ndarray:
        """For each TF, if all that its targets share is noise, which may be a quarter larger than estimated."""
        variance = np.clip(self.size, self.noise, 1.25 * self.noise) / self.size
        return -0.5 * (len(self.spectrum) * np.log(variance) + squares(self.observed) / self.size / variance)

    def denoise(self, profiles: np.ndarray) -> np.ndarray:
        """The walk in each of these noisy profiles. A slope on the raw profile would shrink with its noise."""
        observed = profiles @ self.projection
        own = replace(self, observed=observed, noise=1e-3 * (observed**2).mean(axis=1) + 1e-30)
        grid_weights = softmax(own.log_likelihood, axis=1)
        walk, jitter = ((grid_weights @ grid)[:, None] for grid in (_WALK, _JITTER))
        return walk * observed / (walk * self.spectrum + jitter + 1e-3) @ self._of_walk.T

    def scale(self, profiles: np.ndarray) -> np.ndarray:
        """The factor that makes each of the TFs x samples profiles vary as much as the TF's activity."""
        spread = ((profiles @ self.projection) ** 2).mean(axis=1)
        return np.sqrt(self.signal / np.where(spread > 1e-18, spread, np.inf))

    def predictor(self, profiles: np.ndarray) -> np.ndarray:
        return profiles * self.scale(profiles)[:, None]

    def regress(self, predictor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """TFs x variance grid: a slope `b` adds `b * product - b**2 * norm / 2` to the log likelihood."""
        along = predictor @ self.projection / self.size[:, None]
        return self._weighted(along * self.observed), self._weighted(along**2 * self.size[:, None])

    @cached_property
    def _of_walk(self) -> np.ndarray:
        """Samples x axes: the covariance of the walk with what is observed."""
        return self.covariance @ self.projection

    @cached_property
    def _of_jitter(self) -> np.ndarray:
        """The same for a sample's own deviation, which has the noise's covariance."""
        return np.linalg.solve(self.projection.T @ self.projection, self.projection.T).T

    @cached_property
    def _readings(self) -> list[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
        """Two operators on the samples; each with the walk's variance, `_of_walk` and `_of_jitter` seen through it.

        The first gives what is reported. But the reference is 0 by definition, yet was measured no better than the
        other samples, so the second only takes out the nuisance.
        """
        frame = self.frame
        operators = (
            frame.reference @ frame.same_time,
            frame.same_time - frame.nuisance @ (frame.nuisance.T @ frame.same_time),
        )
        return [(op, np.vecdot(op @ self.covariance, op), op @ self._of_walk, op @ self._of_jitter) for op in operators]

    def posterior(self, expected: np.ndarray, grid_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """TFs x samples mean and variance of activities that walk around `expected`, relative to the reference."""
        frame = self.frame
        walk, jitter = ((grid_weights @ grid * self.size)[:, None] for grid in (_WALK, _JITTER))
        precision = 1 / (walk * self.spectrum + jitter + self.noise[:, None])
        residual = (self.observed - expected @ self.projection) * precision
        each_sample = expected + (walk * residual) @ self._of_walk.T + (jitter * residual) @ self._of_jitter.T
        spread = np.zeros_like(each_sample)
        for _, before, a, b in self._readings:
            learned = walk**2 * precision @ (a * a).T + 2 * walk * jitter * precision @ (a * b).T
            learned += jitter**2 * precision @ (b * b).T
            spread = np.maximum(spread, walk * before + jitter * squares(b) - learned)

        # Samples of one course at one time are repeats: they share an activity, and their scatter is its error.
        repeats = np.bincount(frame.node, frame.usable)[frame.node]
        spare = frame.usable.sum() - len(np.unique(frame.node[frame.usable]))
        scatter = ((each_sample - each_sample @ frame.same_time) ** 2 @ frame.usable)[:, None] / max(spare, 1)
        return each_sample @ self._readings[0][0].T, spread + scatter / np.maximum(repeats, 1)
