"""Many genes or TFs over time."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from tfnet.pl import canvas
from tfnet.pl.timeline import Timeline
from tfnet.pl.view import listed, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ROW_INCHES = 0.165


def target_heatmap(
    adata: AnnData,
    tf: str | None = None,
    *,
    n: int = 30,
    scale: bool = False,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The measured log2 fold change of a TF's best-ranked targets over time. Training genes are in bold.

    Parameters
    ----------
    tf
        By default, the TF with the clearest activity.
    n
        The number of genes.
    scale
        Divide each row by its largest change, to compare timing.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.Correlation(tf="TF1").fit(adata)
    >>> len(tn.pl.target_heatmap(adata, n=12).get_yticklabels())
    12
    """
    canvas.check_count("n", n)
    shown = view(adata, key, group)
    source = shown.tf(tf)
    genes = shown.edges_of(source)["target"].head(n)
    label = "Change, scaled by row" if scale else "log2 fold change"
    timeline = Timeline(shown, conditions, overlay=0)
    bold = genes.isin(shown.training(source).index)
    ax = _heatmap(timeline, shown.changes(genes), shown.distinct_labels(genes), bold, label, scale, ax)
    canvas.title(ax, f"Top targets of {canvas.text(shown.tf_labels[source])}")
    return ax


def activity_heatmap(
    adata: AnnData,
    tfs: str | Iterable[str] | None = None,
    *,
    n: int = 30,
    scale: bool = True,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The activity of many TFs over time, as the mean of the replicates.

    Parameters
    ----------
    tfs
        In the order to draw. By default, the `n` with the clearest activity, with like ones together.
    scale
        Divide each row by its largest value. Unscaled activities of different TFs are rarely comparable.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.Correlation().fit(adata)
    >>> sorted(label.get_text() for label in tn.pl.activity_heatmap(adata).get_yticklabels())
    ['TF1', 'TF2', 'TF3']
    """
    canvas.check_count("n", n)
    shown = view(adata, key, group)
    chosen = shown.ranked_tfs[:n] if tfs is None else [shown.tf(name) for name in listed(tfs, "tfs")]
    canvas.check_count("The number of tfs", len(chosen))
    timeline = Timeline(shown, conditions, overlay=0)
    values = shown.by_sample(shown.result.activity[:, [shown.result.sources.index(tf) for tf in chosen]])
    visible = shown.experiment.obs["condition"].isin(timeline.conditions).to_numpy()
    order = _alike_together(values[visible]) if tfs is None else np.arange(len(chosen))
    label = "Activity, scaled by row" if scale else f"Activity ({shown.activity_unit})"
    return _heatmap(timeline, values[:, order], [shown.tf_labels[chosen[row]] for row in order], (), label, scale, ax)


def _alike_together(values: np.ndarray) -> np.ndarray:
    from scipy.cluster import hierarchy

    if values.shape[1] < 3:
        return np.arange(values.shape[1])
    shapes = np.nan_to_num(values).T
    shapes /= np.linalg.norm(shapes, axis=1, keepdims=True) + 1e-300
    return hierarchy.leaves_list(hierarchy.linkage(shapes, "average", optimal_ordering=True))


def _heatmap(
    timeline: Timeline,
    values: np.ndarray,
    names: Sequence[str],
    bold: Iterable[bool],
    label: str,
    scale: bool,
    ax: Axes | None,
) -> Axes:
    """From samples x rows values."""
    blocks = timeline.view.by_condition(values, timeline.conditions)
    matrix = np.vstack([means for _, means in blocks.values()]).T
    sizes = np.nan_to_num(abs(matrix))
    if scale:
        matrix = matrix / (sizes.max(axis=1, keepdims=True) + 1e-300)
    limit = 1.0 if scale else float(np.quantile(sizes, 0.99) or sizes.max() or 1)
    names = [canvas.text(name) for name in names]
    height = max(_ROW_INCHES * len(names), 1.7)
    margin = (canvas.inches(names) + 1.2, 0.9 + timeline.label_height)
    (ax,) = canvas.Canvas(ax, 1, (timeline.width, height), margin).axes
    edges = np.concatenate([[0], *(timeline.cells(name)[1:] for name in timeline.conditions)])
    rows = np.arange(len(names) + 1) - 0.5
    mesh = ax.pcolormesh(edges, rows, matrix, cmap="RdBu_r", vmin=-limit, vmax=limit, rasterized=True)
    ax.set_facecolor(canvas.GREY)  # shows where a value is missing
    ax.spines[:].set_visible(False)
    canvas.label_rows(ax, names, bold)
    timeline.label(ax, divider=canvas.INK)
    share = min(1.7 / height, 1)
    holder = ax.inset_axes((1 + 0.12 / timeline.width, 1 - share, 0.13 / timeline.width, share))
    bar = ax.figure.colorbar(mesh, cax=holder, extend="both" if not scale and sizes.max() > limit else "neither")
    holder.locator_params(axis="y", nbins=4)
    bar.set_label(label, fontsize="small")
    holder.spines[:].set_visible(False)
    holder.tick_params(labelsize="small")
    return ax
