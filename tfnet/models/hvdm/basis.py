"""The smoothness prior on the activity: a Gaussian process, as a sum of sine waves that start at rest."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import helmert

from tfnet.models.hvdm.kinetics import Clock, response_operator
from tfnet.models.layout import Layout

_MARGIN = 1.3  # the waves flatten at the end of their domain, so it runs on past the last sample
_REACH = 1.1  # of the waves, in units of the highest frequency that the sampling resolves
_MAX_WAVES = 40
_MAX_DEVIATIONS = 96
_ONSET_VARIANCE = 0.4
_ROUGHNESS = 4.0  # the spectrum of a Matern 7/2 kernel

# Log amplitude, log length scale (a share of the course) and log spread of replicates around their condition.
HYPER_MEAN = np.log([1.0, 0.2, 0.1])
HYPER_SD = np.array([1.5, 0.8, 1.0])


@dataclass(frozen=True)
class ActivityBasis:
    """Each coefficient is one shape in time, shared by a condition's courses or a contrast between them.

    Attributes
    ----------
    shapes
        Knots x shapes: a switch-on at the stimulus, then sine waves of rising frequency.
    loading
        Courses x coefficients; zero for the control.
    shape_of, deviation
        Each coefficient's shape, and whether it is a contrast between replicates.
    """

    clock: Clock
    course: np.ndarray
    shapes: np.ndarray
    frequencies: np.ndarray
    loading: np.ndarray
    shape_of: np.ndarray
    deviation: np.ndarray

    @classmethod
    def of(cls, layout: Layout) -> ActivityBasis:
        clock = Clock.of(layout.hours)
        times = clock.times
        waves = int(np.clip(round(_REACH * _MARGIN * (len(times) - 1)), 5, _MAX_WAVES))
        frequencies = (np.arange(waves) + 0.5) * np.pi / _MARGIN
        shapes = np.column_stack(
            [-np.expm1(-8 * clock.knots / times[1]), np.sin(clock.progress[:, None] * frequencies)]
        )

        means, contrasts = [], []
        for condition in np.unique(layout.condition[layout.stimulated]):
            courses = np.unique(layout.course[layout.condition == condition])
            members = np.eye(layout.n_courses)[courses]
            means.append(members.sum(axis=0))
            contrasts.extend(helmert(len(courses)) @ members)
        own = int(np.clip(_MAX_DEVIATIONS // max(len(contrasts), 1), 2, 1 + waves // 2))
        columns = [(mean, shape, False) for mean in means for shape in range(waves + 1)]
        columns += [(contrast, shape, True) for contrast in contrasts for shape in range(own)]
        loading, shape_of, deviation = (np.array(part) for part in zip(*columns, strict=True))
        return cls(clock, layout.course, shapes, frequencies, loading.T, shape_of, deviation)

    def keeping(self, keep: np.ndarray) -> ActivityBasis:
        return replace(
            self, loading=self.loading[:, keep], shape_of=self.shape_of[keep], deviation=self.deviation[keep]
        )

    @property
    def size(self) -> int:
        return len(self.shape_of)

    @cached_property
    def _ends(self) -> tuple[np.ndarray, np.ndarray]:
        ends, sample = np.unique(self.clock.position, return_inverse=True)
        return ends, sample

    def responses(self, rates: np.ndarray) -> np.ndarray:
        """Rates x samples x coefficients: what each coefficient does to a transcript of unit sensitivity."""
        ends, sample = self._ends
        by_shape = response_operator(self.clock.knots, ends, rates) @ self.shapes
        return by_shape[:, sample[:, None], self.shape_of] * self.loading[self.course]

    def at_samples(self) -> np.ndarray:
        """Samples x coefficients: the activity itself."""
        return self.shapes[self.clock.position][:, self.shape_of] * self.loading[self.course]

    def curves(self, coefficients: np.ndarray) -> np.ndarray:
        """(..., courses, knots) activities."""
        return (coefficients[..., None, :] * self.loading) @ self.shapes[:, self.shape_of].T

    def log_variances(self, hyper: np.ndarray) -> np.ndarray:
        """(..., coefficients) prior log variances, for (..., 3) hyperparameters."""
        spectrum = (1 + np.exp(2 * hyper[..., 1:2]) * self.frequencies**2 / 5) ** -_ROUGHNESS
        onset = np.full_like(hyper[..., :1], _ONSET_VARIANCE)
        by_shape = np.log(np.concatenate([onset, 2 * spectrum / spectrum.sum(axis=-1, keepdims=True)], axis=-1))
        return by_shape[..., self.shape_of] + 2 * hyper[..., :1] + 2 * hyper[..., 2:] * self.deviation
