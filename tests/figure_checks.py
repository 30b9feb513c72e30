"""What a reader would see at once: text that overlaps, runs off the page or covers the data."""

from itertools import combinations

import numpy as np
from matplotlib.text import Text


def _texts(ax):
    found = [ax.title, ax.xaxis.label, ax.yaxis.label, *ax.texts]
    for axis in (ax.xaxis, ax.yaxis):
        low, high = sorted(axis.get_view_interval())
        for ticks, places in (
            (axis.get_major_ticks(), axis.get_majorticklocs()),
            (axis.get_minor_ticks(), axis.get_minorticklocs()),
        ):
            inside = [tick for tick, at in zip(ticks, places, strict=False) if low <= at <= high]
            found += [label for tick in inside for label in (tick.label1, tick.label2) if axis.get_visible()]
    if legend := ax.get_legend():
        found += [*legend.get_texts(), legend.get_title()]
    return [text for text in found if text.get_visible() and text.get_text()] + [
        text for child in ax.child_axes for text in _texts(child)
    ]


def layout_faults(figure):
    figure.draw_without_rendering()
    # Text's own method, since an annotation's extent takes in its leader line.
    boxes = [(text, Text.get_window_extent(text).padded(-0.5)) for ax in figure.axes for text in _texts(ax)]
    faults = [
        f"{a.get_text()!r} overlaps {b.get_text()!r}"
        for (a, one), (b, other) in combinations(boxes, 2)
        if one.overlaps(other)
    ]
    for text, box in boxes:
        if (box.min < figure.bbox.min).any() or (box.max > figure.bbox.max).any():
            faults.append(f"{text.get_text()!r} is clipped")
        if text.get_fontsize() < 8:
            faults.append(f"{text.get_text()!r} is too small")
    for ax in figure.axes:
        if (legend := ax.get_legend()) and any(legend.get_window_extent().overlaps(one.bbox) for one in figure.axes):
            faults.append("the legend covers a panel")
        if np.min(ax.bbox.size) < 0.7 * figure.dpi:
            faults.append("a panel is squeezed")
    return faults
