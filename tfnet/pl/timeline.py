"""The time axis that curves and heat maps share."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from tfnet.pl import canvas
from tfnet.pl.curves import Curve, average, differ
from tfnet.pl.view import MAX_OVERLAID, View

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MIN_BLOCK_SHARE = 0.45  # of the mean block, so that a short course has room for its name


class Timeline:
    """Conditions on one axis of time or, if they are many or unlike in length, side by side.

    Side by side, each condition is a block in which its sampled times are evenly spaced.

    Parameters
    ----------
    overlay
        The most conditions that may share the axis: 1 where colour means something else, 0 for a heat map.
    """

    def __init__(self, view: View, conditions: str | Iterable[str] | None, overlay: int = MAX_OVERLAID) -> None:
        self.view, self.conditions = view, view.choose_conditions(conditions)
        self.blocks = len(self.conditions) > overlay or view.needs_panels(self.conditions)
        labels = view.experiment.obs["condition"].to_numpy()
        self.times = {name: np.unique(view.time[labels == name]) for name in self.conditions}
        counts = np.array([len(times) for times in self.times.values()])
        widths = np.maximum(counts, _MIN_BLOCK_SHARE * counts.mean())
        self.borders = np.array(list(accumulate(widths, initial=0)))

    def cells(self, condition: str) -> np.ndarray:
        """The edges of the block's cells, one for each sampled time."""
        block = self.conditions.index(condition)
        return np.linspace(self.borders[block], self.borders[block + 1], len(self.times[condition]) + 1)

    def x(self, condition: str, time: np.ndarray) -> np.ndarray:
        """Where these times go; NaN for one before the block's first."""
        if not self.blocks:
            return time
        edges = self.cells(condition)
        return np.interp(time, self.times[condition], (edges[1:] + edges[:-1]) / 2, left=np.nan)

    def colour(self, condition: str) -> str:
        if self.blocks:
            return canvas.BLUE
        control = self.view.experiment.design.control
        if condition == control:
            return canvas.GREY
        # A condition keeps its colour when others are left out.
        among = self.view.all_conditions if len(self.view.all_conditions) <= len(canvas.COLOURS) else self.conditions
        return canvas.COLOURS[[name for name in among if name != control].index(condition)]

    @property
    def legend(self) -> dict[str, dict[str, Any]]:
        if self.blocks or len(self.conditions) == 1:
            return {}
        labels = zip(canvas.texts(self.conditions), self.conditions, strict=True)
        return {label: {"color": self.colour(name), "linewidth": 2} for label, name in labels}

    @property
    def width(self) -> float:
        """The inches that the blocks need."""
        return max(float(np.clip(0.17 * self.borders[-1], 3.2, 8.5)), 0.42 * len(self.conditions))

    @property
    def label_height(self) -> float:
        """The inches that the conditions' names need under the blocks."""
        if len(self.conditions) == 1:
            return 0
        return 0.2 if self._names_fit(0.75 * self.width) else canvas.inches(self._long_names)

    def figure(self, ax: canvas.GivenAxes, count: int, legend: Iterable[str] = ()) -> canvas.Canvas:
        side = canvas.legend_margin(legend)
        if self.blocks:
            return canvas.Canvas(ax, count, (self.width + 0.7, 1.9), (side, 0.5 + self.label_height), columns=1)
        return canvas.Canvas(ax, count, (4.4, 3.1) if count == 1 else (2.8, 2.2), (side + 0.2, 0.2))

    @property
    def _long_names(self) -> list[str]:
        return [
            f"{canvas.text(name, 24)}, {times[0]:g}\N{EN DASH}{times[-1]:g}"
            if len(times) > 1
            else f"{canvas.text(name, 24)}, {times[0]:g}"
            for name, times in self.times.items()
        ]

    def _names_fit(self, width: float) -> bool:
        room = width * np.diff(self.borders) / self.borders[-1]
        return all(canvas.inches([canvas.text(n)]) + 0.1 < r for n, r in zip(self.conditions, room, strict=True))

    def label(self, ax: Axes, divider: str = canvas.FAINT) -> None:
        """Ticks, dividers and the axis label."""
        ax.set_xlabel(f"Time ({self.view.unit})")
        if not self.blocks:
            ax.locator_params(axis="x", nbins=int(np.clip(2 * canvas.width_of(ax), 3, 7)), steps=[1, 2, 4, 5, 10])
            return
        ax.set_xlim(0, self.borders[-1])
        for border in self.borders[1:-1]:
            ax.axvline(border, color=divider, linewidth=0.7)
        width, centres = canvas.width_of(ax), (self.borders[1:] + self.borders[:-1]) / 2
        ax.xaxis.remove_overlapping_locs = False
        if len(self.conditions) > 1 and not self._names_fit(width):
            ax.set_xticks([])
            ax.set_xticks(centres, self._long_names, minor=True)
            ax.tick_params(axis="x", which="minor", length=0, labelrotation=90)
            ax.set_xlabel(f"Condition and its times ({self.view.unit})")
            return
        ax.set_xticks(*self._time_ticks(width))
        if len(self.conditions) > 1:
            ax.set_xticks(centres, [canvas.text(name) for name in self.conditions], minor=True)
            ax.tick_params(axis="x", which="minor", length=0, pad=19 * canvas.type_scale())

    def _time_ticks(self, width: float) -> tuple[list[float], list[str]]:
        """As many of the sampled times as have room."""
        places: list[float] = []
        labels: list[str] = []
        for name, times in self.times.items():
            words, cells = [f"{time:.5g}" for time in times], self.cells(name)
            needed = (canvas.inches(words) + 0.06) / width * self.borders[-1]
            step = int(np.ceil(needed / (cells[1] - cells[0])))
            own = self.x(name, times)[::step]
            if places and own[0] - places[-1] < needed:  # a block's start matters more than the end of the last
                del places[-1], labels[-1]
            places += list(own)
            labels += words[::step]
        return places, labels

    def draw(self, ax: Axes, curves: list[Curve], column: int = 0, dots: bool = False, **style: Any) -> None:
        """Each condition's mean curve with its band, and its replicates as thin lines where they differ.

        With `dots`, the sampled times are marked, since all between them is the model's.
        """
        for name in self.conditions:
            own = [curve for curve in curves if curve.condition == name]
            mean, colour = average(own), style.get("color", self.colour(name))
            x = self.x(name, mean.time)
            if mean.low is not None and mean.high is not None:
                ax.fill_between(x, mean.low[:, column], mean.high[:, column], color=colour, alpha=0.2, linewidth=0)
            for curve in own if differ(own) else []:
                ax.plot(self.x(name, curve.time), curve.mean[:, column], color=colour, linewidth=0.6, alpha=0.6)
            line: dict[str, Any] = {"color": colour, "linewidth": 1.5 if self.blocks else 2}
            if len(x) == 1 or (dots and not self.blocks):
                line |= {"marker": "o", "markersize": 3.5, "markevery": np.isin(mean.time, self.times[name]).tolist()}
            ax.plot(x, mean.mean[:, column], **line | style, label=canvas.text(name))
