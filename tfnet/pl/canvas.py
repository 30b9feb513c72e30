"""Figures, colours, labels and legends. Only these functions import matplotlib, which the report does without."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tfnet.errors import TfnetError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Panels: TypeAlias = "Axes | np.ndarray"
GivenAxes: TypeAlias = "Axes | Sequence[Axes] | np.ndarray | None"

# Okabe and Ito's colours, which stay apart under the common forms of colour blindness.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
BLUE, RED = COLOURS[:2]
INK, GREY, FAINT = "#1d2730", "#8b959e", "#d5dadf"
MAX_PANELS, MAX_ROWS = 36, 200
_CHARACTER_INCHES = 0.075


def text(label: object, limit: int = 32) -> str:
    """A user's name as matplotlib must be given it: on one line, of bounded length, and never as mathematics."""
    line = " ".join(str(label).split())
    if len(line) > limit:  # names of one family tend to differ at either end
        line = f"{line[: limit // 2]}\N{HORIZONTAL ELLIPSIS}{line[-(limit - limit // 2 - 1) :]}"
    return line.replace("$", r"\$")


def texts(labels: Sequence[object], limit: int = 32) -> list[str]:
    """Several names; numbered, if shortening would make two alike."""
    short = [text(label, limit) for label in labels]
    return short if len(set(short)) == len(short) else [f"{n}: {label}" for n, label in enumerate(short, 1)]


def inches(labels: Iterable[str]) -> float:
    """About how wide the longest of these labels is, in small type."""
    return _CHARACTER_INCHES * max(map(len, labels), default=0)


def type_scale() -> float:
    """The user's font size over matplotlib's default, for which all sizes here are stated."""
    from matplotlib import rcParams

    return rcParams["font.size"] / 10


def width_of(ax: Axes) -> float:
    """In inches at the default font size; before layout, so a little is held back."""
    return 0.9 * ax.bbox.width / ax.figure.dpi / type_scale()


def check_count(name: str, value: Any, most: int = MAX_ROWS, least: int = 1) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise TfnetError(f"{name} is {value!r}. Give a whole number from {least} to {most}.")


def room(ax: GivenAxes, default: int) -> int:
    """How many panels a default choice should fill."""
    return default if ax is None else np.size(np.asarray(ax, dtype=object))


class Canvas:
    """The panels of one plot: the user's axes, or those of a new figure.

    Parameters
    ----------
    size
        One panel's width and height in inches.
    margin
        Further width and height of the figure, for long labels and the legend.
    """

    def __init__(
        self,
        ax: GivenAxes,
        count: int = 1,
        size: tuple[float, float] = (4.4, 3.1),
        margin: tuple[float, float] = (0, 0),
        columns: int = 3,
    ) -> None:
        from matplotlib.axes import Axes

        if count > MAX_PANELS:
            raise TfnetError(f"That makes {count} panels, and a figure holds up to {MAX_PANELS}. Choose fewer.")
        self.own = ax is None
        self.columns = 2 if count == 4 and columns == 3 else min(columns, count)
        if self.own:
            import matplotlib.pyplot as plt
            from matplotlib.layout_engine import ConstrainedLayoutEngine

            rows = -(-count // self.columns)
            figure_size = type_scale() * (np.multiply(size, (self.columns, rows)) + margin)
            figure = plt.figure(figsize=tuple(figure_size), layout=ConstrainedLayoutEngine(h_pad=0.07, w_pad=0.09))
            grid = figure.add_gridspec(rows, self.columns)
            self.axes = [figure.add_subplot(grid[number]) for number in range(count)]
        else:
            given = list(np.ravel(np.asarray(ax, dtype=object)))
            if not all(isinstance(one, Axes) for one in given):
                raise TfnetError("ax takes matplotlib axes, as in: figure, ax = plt.subplots().")
            if len(given) < count:
                raise TfnetError(f"This plot has {count} panels, and ax holds {len(given)}. Give one axes for each.")
            self.axes = given[:count]
        for one in self.axes:
            one.grid(False)
            one.spines[["top", "right"]].set_visible(False)
            one.tick_params(which="both", labelsize="small")

    @property
    def drawn(self) -> Panels:
        return self.axes[0] if len(self.axes) == 1 else np.array(self.axes, dtype=object)

    def outer_labels(self) -> None:
        """In a grid of like panels, say what an axis is once for each row and column."""
        for number, ax in enumerate(self.axes if self.own else []):
            if number % self.columns:
                ax.set_ylabel("")
            if number + self.columns < len(self.axes):
                ax.set_xlabel("")
                ax.tick_params(axis="x", which="minor", labelbottom=False)

    def legend(self, entries: Mapping[str, Mapping[str, Any]], title: str | None = None) -> None:
        """Entries map a label to the style of its line or marker. In a new figure, it goes beside the data."""
        from matplotlib.lines import Line2D

        if not entries:
            return
        place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1)} if self.own else {"loc": "best"}
        self.axes[self.columns - 1 if self.own else 0].legend(
            [Line2D([], [], **style) for style in entries.values()],
            list(entries),
            title=title,
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            handlelength=1.6,
            **place,
        )

    def shift_legend(self, gap: float) -> None:
        """Move the legend of a single new panel so many inches to the right, past labels on that side."""
        from matplotlib.transforms import offset_copy

        ax = self.axes[0]
        if self.own and (legend := ax.get_legend()):
            legend.set_bbox_to_anchor((1, 1), offset_copy(ax.transAxes, ax.get_figure(root=True), x=gap * type_scale()))


def legend_margin(labels: Iterable[str]) -> float:
    width = inches(labels)
    return width and width + 0.5


def dot(colour: str, marker: str = "o", hollow: bool = False, **more: Any) -> dict[str, Any]:
    """The style of a marker with no line."""
    face = "white" if hollow else colour
    return {"linestyle": "", "marker": marker, "markersize": 4.5, "color": colour, "markerfacecolor": face} | more


def distinct_line(number: int) -> dict[str, Any]:
    """Past the last colour, dashes tell lines apart."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": ("-", "--", ":", "-.")[number // len(COLOURS) % 4]}


def title(ax: Axes, label: str, note: str = "") -> None:
    """A heading, with a note under it."""
    ax.set_title(f"{label}\n{note}" if note else label, fontsize="medium")


def label_rows(ax: Axes, labels: Sequence[str], bold: Iterable[bool] = ()) -> None:
    """Name the rows at heights 0, 1, ..., from the top."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    for label, emphasised in zip(ax.get_yticklabels(), bold, strict=False):
        label.set_fontweight("bold" if emphasised else "normal")


def plain_log_axis(ax: Axes, which: str) -> None:
    """A logarithmic axis with ticks such as 0.2 and 5, not powers of ten. Call it after drawing."""
    from matplotlib import ticker

    axis = getattr(ax, f"{which}axis")
    ax.set(**{f"{which}scale": "log"})
    low, high = axis.get_view_interval()
    if high < 4 * low:
        axis.set_major_locator(ticker.MaxNLocator(4, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if high < 50 * low else (1,), numticks=6))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def many_lines(ax: Axes, x: np.ndarray, rows: np.ndarray, **style: Any) -> None:
    """Each row as a line over `x`, in one artist."""
    from matplotlib.collections import LineCollection

    ax.add_collection(LineCollection(list(np.stack(np.broadcast_arrays(x, rows), axis=-1)), **style))
    ax.autoscale_view()
