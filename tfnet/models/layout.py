"""The design of one group's samples, as arrays."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike


def codes(*keys: ArrayLike) -> np.ndarray:
    """Number the distinct combinations of the keys from 0, in sorted order."""
    columns = np.column_stack([np.unique(np.asarray(key), return_inverse=True)[1] for key in keys])
    return np.unique(columns, axis=0, return_inverse=True)[1].ravel()


def indicators(labels: np.ndarray) -> np.ndarray:
    """A 0/1 column for each distinct label."""
    return (labels[:, None] == np.unique(labels)).astype(float)


def interpolation(knots: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points x knots matrix of linear interpolation, constant beyond the ends."""
    return np.column_stack([np.interp(points, knots, row) for row in np.eye(len(knots))])


def column_space(matrix: np.ndarray) -> np.ndarray:
    """An orthonormal basis of the columns."""
    basis, strength, _ = np.linalg.svd(matrix, full_matrices=False)
    return basis[:, strength > 1e-9 * strength.max(initial=0)]


def smooth_kernel(progress: np.ndarray) -> np.ndarray:
    """The correlations of any smooth response (Matern 3/2) between points of a course that runs from 0 to 1."""
    distance = 2.5 * np.abs(progress[:, None] - progress)
    return (1 + distance) * np.exp(-distance)


def _repeated(unit: np.ndarray, occasion: np.ndarray) -> np.ndarray:
    """Whether each sample's unit was seen on more than one occasion."""
    first = np.unique(codes(unit, occasion), return_index=True)[1]
    return np.bincount(unit[first])[unit] > 1


@dataclass(frozen=True)
class Layout:
    """One entry per sample. Labels are integer codes from 0.

    Attributes
    ----------
    time
        In the experiment's own unit, with the stimulus at 0.
    control
        Whether the sample belongs to the untreated condition.
    hours_per_unit
        The length of the time unit, for priors that are stated in hours.
    """

    time: np.ndarray
    condition: np.ndarray
    replicate: np.ndarray
    batch: np.ndarray
    control: np.ndarray
    hours_per_unit: float = 1.0

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray) -> Layout:
        """The layout of some of the samples."""
        labels = (codes(label[rows]) for label in (self.condition, self.replicate, self.batch))
        condition, replicate, batch = labels
        return Layout(self.time[rows], condition, replicate, batch, self.control[rows], self.hours_per_unit)

    @property
    def hours(self) -> np.ndarray:
        """Time in hours, rounded so that the choice of unit leaves no trace."""
        return np.round(self.time * self.hours_per_unit, 9)

    @cached_property
    def pooled(self) -> np.ndarray:
        """Whether the sample's replicate was sampled at one time only in its condition."""
        return ~_repeated(codes(self.condition, self.replicate), self.time)

    @cached_property
    def course(self) -> np.ndarray:
        """A replicate followed over time, or all of a condition's units that were sampled once."""
        return codes(self.condition, np.where(self.pooled, -1, self.replicate))

    @property
    def n_courses(self) -> int:
        return int(self.course.max()) + 1

    def course_rows(self) -> list[np.ndarray]:
        """The rows of each course, in order of time."""
        order = np.lexsort((self.time, self.course))
        return np.split(order, np.flatnonzero(np.diff(self.course[order])) + 1)

    @property
    def stimulated(self) -> np.ndarray:
        return (self.time > 0) & ~self.control

    @cached_property
    def resting_state(self) -> np.ndarray:
        """Samples that share a state at rest: a condition that was not sampled at rest borrows the control's."""
        if not self.control.any():
            return self.condition
        sampled_at_rest = np.isin(self.condition, self.condition[self.time <= 0])
        return codes(np.where(sampled_at_rest & ~self.control, self.condition, -1))

    def replicate_effects(self) -> np.ndarray:
        """Columns for each repeatedly sampled replicate's own baseline; they sum to zero over like replicates."""
        unit = codes(self.resting_state, self.replicate)
        repeated = _repeated(unit, codes(self.condition, self.time))
        # Only replicates that span the same conditions are contrasted, or a treatment would pass for a baseline.
        alike: dict[tuple[int, ...], list[int]] = {}
        for member in np.unique(unit[repeated]):
            alike.setdefault(tuple(np.unique(self.condition[unit == member])), []).append(member)
        columns = [
            (unit == member) - np.isin(unit, members) / len(members)
            for members in alike.values()
            for member in members[1:]
        ]
        return np.array(columns).reshape(-1, len(self)).T

    def batch_effects(self) -> np.ndarray:
        """Centred columns for each batch's offset."""
        batches = indicators(self.batch)[:, 1:]
        return batches - batches.mean(axis=0)

    def drift_effects(self) -> np.ndarray:
        """Columns for change over time that all arms share, as far as a control shows it."""
        knots = np.unique(self.time[self.control])
        return interpolation(knots, self.time)[:, 1:] if len(knots) > 1 else np.zeros((len(self), 0))

    def nuisance(self, batches: bool = True) -> np.ndarray:
        """An orthonormal basis of all that is no response: baselines, batch offsets and the control's drift."""
        blocks = [indicators(self.resting_state), self.replicate_effects(), self.drift_effects()]
        return column_space(np.hstack([*blocks, self.batch_effects()] if batches else blocks))

    def contrasts(self, absent: np.ndarray) -> np.ndarray:
        """An orthonormal basis of what neither the nuisance nor the `absent` samples touch."""
        from scipy.linalg import null_space  # `import tfnet` loads this module, and should stay quick

        return null_space(np.hstack([self.nuisance(), np.eye(len(self))[:, absent]]).T, rcond=1e-9)

    def response_rank(self, batches: bool = True) -> int:
        """How many differences between times and conditions are left once the nuisance is removed."""
        nuisance = self.nuisance(batches)
        both = np.hstack([nuisance, indicators(codes(self.condition, self.time))])
        return column_space(both).shape[1] - nuisance.shape[1]
