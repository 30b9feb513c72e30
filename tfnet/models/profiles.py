"""Expression profiles with baselines, batch offsets and the control's drift taken out, and their correlations."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tfnet.models.layout import Layout, codes, column_space, indicators
from tfnet.models.scales import row_means

_REFILLS = 25
_TINY = 1e-9  # in log2 units: below this a change is rounding error


@dataclass(frozen=True)
class Profiles:
    """Samples x genes log2 values, NaN where missing, seen against their design."""

    log2: np.ndarray
    layout: Layout

    @cached_property
    def occasion(self) -> np.ndarray:
        """Each sample's (condition, time), numbered from 0; -1 for a sample that serves as the reference.

        Those are the unstimulated samples or, where there are none, the earliest.
        """
        layout = self.layout
        reference = ~layout.stimulated
        for state in np.setdiff1d(layout.resting_state, layout.resting_state[reference]):
            members = layout.resting_state == state
            reference |= members & (layout.time == layout.time[members].min())
        return codes(np.where(reference, -1, layout.condition), np.where(reference, 0, layout.time)) - 1

    @cached_property
    def _occasions(self) -> np.ndarray:
        return indicators(self.occasion)[:, 1:]

    @cached_property
    def _nuisance(self) -> np.ndarray:
        return self.layout.nuisance()

    @cached_property
    def complete(self) -> np.ndarray:
        """Gaps take the values that the design predicts, so that they pull on no baseline."""
        holed = np.isnan(self.log2).any(axis=0)
        values = self.log2[:, holed]
        missing, overall = np.isnan(values), np.nan_to_num(row_means(values.T))
        for rows in self.layout.course_rows():
            mean = row_means(values[rows].T)
            values[rows] = np.where(missing[rows], np.where(np.isnan(mean), overall, mean), values[rows])
        design = column_space(np.hstack([self._nuisance, self._occasions]))
        shared = (design**2).sum(axis=1) < 1 - _TINY  # the design fits any other sample exactly
        design, block, missing = design[shared], values[shared], missing[shared]
        for _ in range(_REFILLS):
            block = np.where(missing, np.linalg.multi_dot([design, design.T, block]), block)
        values[shared] = block
        complete = self.log2.copy()
        complete[:, holed] = values
        return complete

    def _tidy(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(self.log2), np.nan, np.where(abs(values) < _TINY, 0, values))

    @cached_property
    def centred(self) -> np.ndarray:
        """What the nuisance does not explain: without batches or a control, each course less its mean."""
        return self._tidy(self.complete - self._nuisance @ (self._nuisance.T @ self.complete))

    @cached_property
    def change(self) -> np.ndarray:
        """Each sample's log2 fold change over the reference."""
        occasions = self._occasions / np.sqrt(self._occasions.sum(axis=0))
        apart = self._nuisance - occasions @ (occasions.T @ self._nuisance)
        return self._tidy(self.complete - self._nuisance @ (np.linalg.pinv(apart, 1e-9) @ self.complete))

    def by_occasion(self, values: np.ndarray) -> np.ndarray:
        """Occasions x columns means of the observed values; 0 where there is none."""
        return self._occasions.T @ np.nan_to_num(values) / np.maximum(self._occasions.T @ ~np.isnan(values), 1)


def signed_means(values: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Samples x sets: the mean of each set's observed genes, given genes x sets `signs` that are 0 outside it."""
    members = signs.any(axis=1)
    values, signs = values[:, members], signs[members]
    return np.nan_to_num(values) @ signs / np.maximum(~np.isnan(values) @ abs(signs), 1)


def correlations(values: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """Genes x curves Pearson correlations, with a gap counted as the gene's mean; 0 for what is constant."""

    def unit(columns: np.ndarray) -> np.ndarray:
        centred = np.nan_to_num(columns - row_means(columns.T))
        length = np.linalg.norm(centred, axis=0)
        return centred / np.where(length > _TINY, length, np.inf)

    return unit(values).T @ unit(curves)
