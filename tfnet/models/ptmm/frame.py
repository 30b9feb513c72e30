"""What a design leaves to be explained, and what activity is measured against."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnet.models.layout import Layout, codes, column_space, indicators, interpolation


def averaging(labels: np.ndarray) -> np.ndarray:
    """The labels x samples matrix that takes each label's mean."""
    members = indicators(labels).T
    return members / members.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Frame:
    """Linear operators on the samples of one experiment.

    Attributes
    ----------
    usable
        Whether each sample has any value.
    ratios
        Whether the values are already relative to a reference, so that their level carries information.
    variance
        What is known beforehand of each sample's noise variance, relative to the usual sample's.
    """

    layout: Layout
    usable: np.ndarray
    ratios: bool
    variance: np.ndarray | None = None

    @cached_property
    def nuisance(self) -> np.ndarray:
        """An orthonormal basis of baselines, batch offsets and the control's drift."""
        if self.ratios and not self.layout.control.any():
            batches = self.layout.batch_effects()
            return column_space(batches) if batches.size else batches
        return self.layout.nuisance()

    @cached_property
    def _removed(self) -> np.ndarray:
        return column_space(np.hstack([self.nuisance, np.eye(len(self.layout))[:, ~self.usable]]))

    @cached_property
    def basis(self) -> np.ndarray:
        """An orthonormal basis of the rest, which is zero at unusable samples."""
        return np.linalg.qr(self._removed, mode="complete")[0][:, self._removed.shape[1] :]

    @cached_property
    def weighted_basis(self) -> np.ndarray:
        """A basis of the same space in which the noise that is known beforehand is white."""
        if self.variance is None:
            return self.basis
        sizes, axes = np.linalg.eigh(self.basis.T * self.variance @ self.basis)
        return self.basis @ axes / np.sqrt(sizes)

    def response(self, profiles: np.ndarray) -> np.ndarray:
        """Complete profiles without their nuisance."""
        return profiles - profiles @ self._removed @ self._removed.T

    def within_courses(self, columns: np.ndarray) -> np.ndarray:
        """Samples x anything, less each course's mean."""
        members = indicators(self.layout.course) * self.usable[:, None]
        return self.usable[:, None] * columns - members @ ((members / np.maximum(members.sum(axis=0), 1)).T @ columns)

    @cached_property
    def node(self) -> np.ndarray:
        """Samples of one course at one time share a number, and an activity."""
        return codes(self.layout.course, self.layout.hours)

    @cached_property
    def same_time(self) -> np.ndarray:
        """The matrix that replaces each sample by the mean of its node."""
        return averaging(self.node)[self.node]

    @cached_property
    def reference(self) -> np.ndarray:
        """The matrix that makes a profile relative to its course at rest, and to the control at the same time."""
        layout, time = self.layout, self.layout.hours
        relative = np.eye(len(layout))
        if not self.ratios or layout.control.any():
            for rows in layout.course_rows():
                own = time[rows[0]] <= 0 or layout.control[rows[0]] or not layout.control.any()
                origin = rows if own else np.flatnonzero(layout.control)
                rest = origin[time[origin] <= max(0, time[origin].min())]
                relative[np.ix_(rows, rest)] -= 1 / len(rest)
            for condition in np.unique(layout.condition):
                self._align_late_starters(relative, np.flatnonzero(layout.condition == condition))
        if layout.control.any():
            curve = averaging(time[layout.control]) @ relative[layout.control]
            relative = relative - interpolation(np.unique(time[layout.control]), time) @ curve
        return relative

    def _align_late_starters(self, relative: np.ndarray, rows: np.ndarray) -> None:
        """A replicate that lacks its condition's start takes the level of the other replicates."""
        course, time, seen = self.layout.course, self.layout.hours, rows[self.usable[rows]]
        if not len(seen):
            return
        started = np.isin(course[seen], course[seen[time[seen] <= max(0, time[seen].min())]])
        others, late = seen[started], seen[~started]
        for member in np.unique(course[late]):
            own = late[course[late] == member]
            curve = interpolation(np.unique(time[others]), time[own]) @ averaging(time[others]) @ relative[others]
            relative[course == member] += (curve - relative[own]).mean(axis=0)

    def lagged(self, lag: float) -> np.ndarray:
        """The matrix that reads a profile `lag` hours earlier in each course, holding it constant before the start."""
        time = self.layout.hours
        operator = np.zeros((len(time), len(time)))
        for rows in self.layout.course_rows():
            if len(seen := rows[self.usable[rows]]):
                earlier = interpolation(np.unique(time[seen]), time[rows] - lag)
                operator[np.ix_(rows, seen)] = earlier @ averaging(time[seen])
        return operator

    def bridged(self, profiles: np.ndarray) -> np.ndarray:
        """The profiles, in which a course without any value takes the mean curve of its condition's other courses."""
        layout, time, bridged = self.layout, self.layout.hours, profiles.copy()
        for rows in layout.course_rows():
            others = np.flatnonzero(self.usable & (layout.condition == layout.condition[rows[0]]))
            if len(others) and not self.usable[rows].any():
                reader = interpolation(np.unique(time[others]), time[rows]) @ averaging(time[others])
                bridged[:, rows] = profiles[:, others] @ reader.T
        return bridged

    @cached_property
    def steps(self) -> np.ndarray:
        """All gaps between successive times of a course, in hours."""
        return np.concatenate([np.diff(np.unique(self.layout.hours[rows])) for rows in self.layout.course_rows()])
