"""What a fit says of single genes: rates, edges, and the screen."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.pl import canvas
from tfnet.pl.canvas import GivenAxes, Panels
from tfnet.pl.view import Need, View, listed, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RUN_HVDM = "Run tn.HVDMFit(targets).fit(adata) first."
_RATES = Need(lambda result: "degradation_low" in result.edges, "kinetic rates", _RUN_HVDM)
_SCREEN = Need(lambda result: {"model_score", "z", "target_class"} <= set(result.edges), "model scores", _RUN_HVDM)
_CLASSES = {
    3: ("Class 3: the rest", canvas.FAINT, "o"),
    2: ("Class 2: responds, fits badly", canvas.COLOURS[4], "^"),
    1: ("Class 1: responds and fits", canvas.BLUE, "o"),
}
_ROW_INCHES = 0.2


def _intervals(ax: Axes, table: pd.DataFrame, column: str, kinds: np.ndarray, styles: dict[str, dict]) -> None:
    """A point for each row in its kind's style, with its interval where the table has one."""
    for kind, style in styles.items():
        rows = np.flatnonzero(kinds == kind)
        if f"{column}_low" in table:
            low, high = (table[f"{column}_{end}"].to_numpy()[rows] for end in ("low", "high"))
            ax.hlines(rows, low, high, color=style["color"], linewidth=1.3)
        ax.plot(table[column].to_numpy()[rows], rows, **style)
    ax.spines["left"].set_visible(False)
    ax.grid(axis="y", color="#eef1f3", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.locator_params(axis="x", nbins=4)


def rates(
    adata: AnnData,
    genes: str | Iterable[str] | None = None,
    *,
    parameters: str | Iterable[str] | None = None,
    tf: str | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """HVDM's rates with their 95% intervals. Rates that were fixed are hollow.

    Parameters
    ----------
    genes
        By default, the training genes.
    parameters
        Any of ``"sensitivity"``, ``"degradation"`` and ``"basal"``, one panel for each. By default, all.
    tf
        By default, the TF with the clearest activity.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.rates(adata, parameters="degradation").get_xlabel()
    'Degradation rate (per h)'
    """
    shown = view(adata, key, group, _RATES)
    source = shown.tf(tf)
    table = shown.training(source) if genes is None else _rows_of(shown, source, genes)
    if table.empty:
        raise TfnetError("This slice holds no training gene. Name the genes to draw.")
    canvas.check_count("The number of genes", len(table))
    labels = {
        "sensitivity": "Sensitivity (relative)",
        "degradation": f"Degradation rate (per {shown.unit})",
        "basal": f"Basal transcription (per {shown.unit})",
    }
    known = [name for name in labels if table[name].notna().any()]
    chosen = known[: canvas.room(ax, 3)] if parameters is None else listed(parameters, "parameters")
    if not chosen or not set(chosen) <= set(known):
        raise TfnetError(f"For these genes, the fit has the parameters {examples(known) or 'none'}.")
    names = [canvas.text(name) for name in shown.distinct_labels(table.index)]
    outlier = table["outlier"].to_numpy() if "outlier" in table else np.zeros(len(table), dtype=bool)
    styles = {
        "Estimate": canvas.dot(canvas.BLUE),
        "Fixed": canvas.dot(canvas.INK, "D", hollow=True),
        "Outlier": canvas.dot(canvas.RED, "X"),
    }
    size, margin = (2.4, max(0.27 * len(table), 1)), (canvas.inches(names) + 1.2, 0.7)
    figure, used = canvas.Canvas(ax, len(chosen), size, margin), set()
    for number, (panel, name) in enumerate(zip(figure.axes, chosen, strict=True)):
        fixed = np.isclose(table[f"{name}_low"], table[f"{name}_high"], rtol=1e-9, atol=0)
        kinds = np.where(outlier, "Outlier", np.where(fixed, "Fixed", "Estimate"))
        used |= set(kinds)
        _intervals(panel, table, name, kinds, styles)
        if name == "degradation":
            canvas.plain_log_axis(panel, "x")
        else:
            panel.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
        canvas.label_rows(panel, names)
        panel.tick_params(labelleft=not (figure.own and number))
        panel.set_xlabel(labels[name])
    figure.legend({kind: style for kind, style in styles.items() if kind in used and len(used) > 1})
    return figure.drawn


def _rows_of(shown: View, tf: str, genes: str | Iterable[str]) -> pd.DataFrame:
    wanted, table = shown.genes(genes, tf), shown.edges_of(tf).set_index("target")
    if absent := [gene for gene in wanted if gene not in table.index]:
        raise TfnetError(
            f"The fit keeps no edge from {shown.tf_labels[tf]!r} to {examples(shown.gene_labels[absent])}. "
            "Fit that TF alone, with tf=, to get every gene."
        )
    return table.loc[wanted]


def edges(
    adata: AnnData,
    tf: str | None = None,
    *,
    n: int = 25,
    new: bool = False,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A TF's best-ranked edges: their signed weights, with 95% intervals and probabilities where the fit has them.

    For HVDM, it shows the fitted fold changes; :func:`rates` draws the sensitivities of any genes.

    Parameters
    ----------
    tf
        By default, the TF with the clearest activity.
    n
        The number of edges.
    new
        Leave out the training genes and the edges of the prior.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.PTMMFit().fit(adata)
    >>> tn.pl.edges(adata, "TF2", n=10).get_title()
    'Top targets of TF2'
    """
    canvas.check_count("n", n)
    shown = view(adata, key, group)
    source = shown.tf(tf)
    table, prior = shown.edges_of(source), shown.experiment.prior
    given = table["target"].isin(shown.training(source).index)
    if "in_prior" in table:
        given |= table["in_prior"]
    elif prior is not None:
        given |= table["target"].isin(prior.loc[prior["source"] == source, "target"])
    table = table.assign(kind=np.where(given, "Known", "New"))[~(given & new)].head(n)
    if table.empty:
        raise TfnetError(f"The fit has no new edge of {shown.tf_labels[source]!r}. Leave out new=True.")
    names = [canvas.text(name) for name in shown.distinct_labels(table["target"])]
    figure = canvas.Canvas(ax, 1, (3, max(_ROW_INCHES * len(table), 1.2)), (canvas.inches(names) + 1.8, 0.9))
    (ax,) = figure.axes
    # A sensitivity grows with the gene's level, so a few bright genes would set the whole axis.
    column = "log2_fold_change" if shown.kinetic else "weight"
    styles = {"Known": canvas.dot(canvas.INK, "s", hollow=True), "New": canvas.dot(canvas.BLUE)}
    _intervals(ax, table, column, table["kind"].to_numpy(), styles)
    ax.axvline(0, color=canvas.GREY, linewidth=0.8, zorder=1)
    ax.set_xlabel("Fitted log2 fold change at the peak" if shown.kinetic else "Weight (below 0: repressed)")
    canvas.label_rows(ax, names)
    canvas.title(ax, f"Top {'new ' * new}targets of {canvas.text(shown.tf_labels[source], 24)}")
    figure.legend({kind: style for kind, style in styles.items() if kind in set(table["kind"]) and not new})
    if "probability" in table:
        side = ax.secondary_yaxis("right")
        side.set_yticks(range(len(table)), [">0.99" if p > 0.99 else f"{p:.2f}" for p in table["probability"]])
        side.tick_params(length=0, labelsize="small", labelcolor="#55626d")
        side.spines[:].set_visible(False)
        side.set_ylabel("Probability", fontsize="small", color="#55626d")
        figure.shift_legend(0.65)
    return ax


def screen(
    adata: AnnData,
    tf: str | None = None,
    *,
    highlight: str | Iterable[str] | None = None,
    n_labels: int = 10,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """HVDM's screen: how clearly each gene responds (`z`) against how badly it fits (`model_score`), by class.

    A fit of many TFs keeps only the likelier edges, so it shows those alone.

    Parameters
    ----------
    tf
        By default, the TF with the clearest activity.
    highlight
        Genes to ring, such as verified targets. Those that the data lack are passed over.
    n_labels
        How many of the best-ranked genes to name.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.screen(adata).get_ylabel()
    'Sensitivity z score'
    """
    canvas.check_count("n_labels", n_labels, most=20, least=0)
    shown = view(adata, key, group, _SCREEN)
    source = shown.tf(tf)
    table = shown.edges_of(source)
    table = table[(table["model_score"] > 0) & np.isfinite(table["model_score"] + table["z"])]
    if table.empty:
        raise TfnetError("None of these genes varies, so none has a model score.")
    marked = None if highlight is None else table[table["target"].isin(shown.matching(highlight))]
    figure = canvas.Canvas(ax, 1, (4.8, 3.9), (2.6, 0))
    (ax,) = figure.axes
    legend: dict[str, dict] = {}
    for number, (label, colour, marker) in _CLASSES.items():
        members, style = table[table["target_class"] == number], canvas.dot(colour, marker)
        look = canvas.dot(colour, marker, markersize=2.5 if number == 3 else 3.5, markeredgewidth=0, alpha=0.8)
        ax.plot(members["model_score"], members["z"], **look, rasterized=len(members) > 1000)
        legend = {f"{label} ({len(members):,})": style} | legend
    if marked is not None:
        ring = canvas.dot(canvas.INK, markerfacecolor="none", markeredgewidth=0.4, markersize=4)
        ax.plot(marked["model_score"], marked["z"], **ring)
        legend[f"Highlighted ({len(marked):,})"] = ring
    canvas.plain_log_axis(ax, "x")
    best = table.head(n_labels)
    # Faint genes with hardly a count would stretch the axis over many empty decades.
    ax.set_xlim(left=max(ax.get_xlim()[0], min(table["model_score"].median() / 100, best["model_score"].min())))
    _name_points(ax, best["model_score"].to_numpy(), best["z"].to_numpy(), shown.distinct_labels(best["target"]))
    ax.set(xlabel="Model score (lower fits better)", ylabel="Sensitivity z score")
    canvas.title(ax, f"Screen for targets of {canvas.text(shown.tf_labels[source], 24)}")
    figure.legend(legend)
    return ax


def _name_points(ax: Axes, x: np.ndarray, y: np.ndarray, names: list[str]) -> None:
    """Stack the names in a column of their own at the right, so that they cover neither each other nor the data."""
    if not names:
        return
    names = [canvas.text(name, 20) for name in names]
    share = min((canvas.inches(names) + 0.1) / canvas.width_of(ax), 0.4)
    left, right = ax.get_xlim()
    ax.set_xlim(left, left * (right / left) ** (1 / (1 - share)))
    step = 0.16 * canvas.type_scale() * ax.figure.dpi / ax.bbox.height
    for place, row in enumerate(np.argsort(-y, kind="stable")):
        ax.annotate(
            names[row],
            (x[row], y[row]),
            (1.01 - share, 0.97 - place * step),
            textcoords="axes fraction",
            fontsize="small",
            verticalalignment="center",
            arrowprops={"arrowstyle": "-", "color": canvas.GREY, "linewidth": 0.4, "relpos": (0, 0.5), "shrinkB": 1},
        )
