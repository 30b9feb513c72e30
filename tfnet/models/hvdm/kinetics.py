"""Exact integration of the transcript equation, and the prior on its decay rate."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

TYPICAL_RATE = 0.3  # per hour: a half-life of a few hours
SHARED_SD, OWN_SD = 0.8, 0.9  # of log rates: between experiments, and between genes


def response_operator(knots: np.ndarray, ends: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """Rates x ends x knots: maps a piecewise-linear `f` to `x(knots[ends])`, where `x' = f - D x` and `x(0) = 0`."""
    step = np.diff(knots)
    decay = rates[:, None] * step
    # The closed forms cancel for tiny decays, where their series are exact.
    tiny = decay < 1e-4
    safe = np.where(tiny, 1, decay)
    whole = np.where(tiny, 1 - decay / 2 + decay**2 / 6, -np.expm1(-safe) / safe)
    right = np.where(tiny, 1 / 2 - decay / 6 + decay**2 / 24, (1 - whole) / safe)
    elapsed = knots[ends, None] - knots[1:]
    carried = np.exp(-rates[:, None, None] * np.maximum(elapsed, 0)) * (elapsed >= 0)
    operator = np.zeros((len(rates), len(ends), len(knots)))
    operator[..., 1:] = carried * (step * right)[:, None]
    operator[..., :-1] += carried * (step * (whole - right))[:, None]
    return operator


def hill(curves: np.ndarray, half_saturation: np.ndarray | float, exponent: float, peak: float) -> np.ndarray:
    """Saturating production, scaled to equal the activity at its peak. An exponent of NaN means linear."""
    if np.isnan(exponent):
        return curves
    power = np.abs(curves / half_saturation) ** exponent
    return np.sign(curves) * peak * power / (1 + power) * (1 + (half_saturation / peak) ** exponent)


@dataclass(frozen=True)
class Clock:
    """A fine grid from the stimulus to the last sample, on which activities are piecewise linear.

    Attributes
    ----------
    position
        Each sample's knot; samples at rest sit on the first.
    """

    knots: np.ndarray
    position: np.ndarray

    @classmethod
    def of(cls, hours: np.ndarray) -> Clock:
        times = np.unique(np.append(hours[hours > 0], 0))
        parts = int(np.clip(96 // len(times), 1, 4))
        inner = times[:-1, None] + np.diff(times)[:, None] * np.arange(1, parts) / parts
        knots = np.unique(np.concatenate([times, inner.ravel(), times[1:2] / 16]))
        return cls(knots, np.searchsorted(knots, np.maximum(hours, 0)))

    @cached_property
    def times(self) -> np.ndarray:
        """The distinct sampled times, with 0."""
        return self.knots[np.unique(np.append(self.position, 0))]

    @cached_property
    def span(self) -> float:
        return float(self.knots[-1])

    @cached_property
    def progress(self) -> np.ndarray:
        """The knots on a scale from 0 to 1, halfway between time and sample count.

        Where the experimenter sampled densely, she expected fast change.
        """
        return (self.knots / self.span + np.interp(self.knots, self.times, np.linspace(0, 1, len(self.times)))) / 2

    def operator(self, rates: np.ndarray) -> np.ndarray:
        """Rates x samples x knots."""
        ends, sample = np.unique(self.position, return_inverse=True)
        return response_operator(self.knots, ends, rates)[:, sample]

    def respond(self, curves: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """(..., rates, samples) responses to (..., samples, knots) activities: each sample's own course's."""
        flat = curves.reshape(-1, *curves.shape[-2:])
        responses = flat.transpose(1, 0, 2) @ self.operator(rates).transpose(1, 2, 0)
        return responses.transpose(1, 2, 0).reshape(*curves.shape[:-2], len(rates), -1)

    def unit_responses(self, curves: np.ndarray, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Responses scaled to a largest excursion of 1, and what they were divided by."""
        responses = self.respond(curves, rates)
        peaks = np.abs(responses).max(axis=-1) + 1e-300
        return responses / peaks[..., None], peaks

    @cached_property
    def typical_rate(self) -> float:
        """The prior's centre: the usual rate, moved into the range that the sampling was designed to resolve."""
        return float(np.clip(TYPICAL_RATE, 1 / self.span, 1 / np.median(np.diff(self.times))))


@dataclass(frozen=True)
class RatePrior:
    """A log-normal prior on a screened gene's decay rate, cut off where rates can no longer be told apart."""

    centre: float
    low: float
    high: float
    sd: float = 1.1

    @classmethod
    def given(cls, clock: Clock, training_rates: np.ndarray) -> RatePrior:
        trust = 1 / (1 + (OWN_SD / SHARED_SD) ** 2 / len(training_rates))
        centre = np.exp(trust * np.log(training_rates).mean() + (1 - trust) * np.log(clock.typical_rate))
        high = max(10 * centre, min(3 / np.diff(clock.times).min(), 50 * centre), 2 * training_rates.max())
        return cls(float(centre), float(min(centre / 40, training_rates.min() / 2)), float(high))

    def grid(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The centres of equal cells in log rate, and their log prior masses."""
        edges = np.linspace(np.log(self.low), np.log(self.high), size + 1)
        logs = (edges[1:] + edges[:-1]) / 2
        log_density = -0.5 * ((logs - np.log(self.centre)) / self.sd) ** 2
        return np.exp(logs), log_density - np.logaddexp.reduce(log_density)
