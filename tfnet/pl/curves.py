"""Curves over time, and the mean of replicates' curves."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfnet.models.layout import interpolation


@dataclass(frozen=True)
class Curve:
    """Times x columns of activity or expression, with 95% limits where the method has them."""

    condition: str
    replicate: str
    time: np.ndarray
    mean: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    @property
    def parts(self) -> list[np.ndarray]:
        return [part for part in (self.mean, self.low, self.high) if part is not None]

    def scaled(self, factor: float) -> Curve:
        return Curve(self.condition, self.replicate, self.time, *(factor * part for part in self.parts))


def average(curves: list[Curve]) -> Curve:
    """The mean of replicates' curves and of their limits.

    Past a replicate's end it keeps its last distance from the others, so that the mean does not jump there.
    """
    if len(curves) == 1:
        return curves[0]
    time = np.unique(np.concatenate([curve.time for curve in curves]))
    spans = np.array([(time >= curve.time[0]) & (time <= curve.time[-1]) for curve in curves])
    values = np.array([interpolation(curve.time, time) @ np.array(curve.parts) for curve in curves])
    mean = np.einsum("ct,cptn->ptn", spans / spans.sum(axis=0), values)
    through = spans[:, 1:] & spans[:, :-1]
    steps = np.einsum("ct,cptn->ptn", through / np.maximum(through.sum(axis=0), 1), np.diff(values, axis=2))
    jumps = np.where(through.any(axis=0)[:, None], np.diff(mean[0], axis=0) - steps[0], 0)
    drift = np.vstack([np.zeros_like(mean[0, :1]), jumps.cumsum(axis=0)])
    return Curve(curves[0].condition, "", time, *(mean - drift + drift[spans.sum(axis=0).argmax()]))


def differ(curves: list[Curve]) -> bool:
    """Whether replicates' curves are visibly apart."""
    mean = average(curves)
    gap = max(abs(curve.mean - mean.mean[np.searchsorted(mean.time, curve.time)]).max() for curve in curves)
    return bool(gap > 0.03 * np.ptp(mean.mean))
