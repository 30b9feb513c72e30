"""Methods against a truth."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment import store
from tfnet.experiment.genes import suggest
from tfnet.pl import canvas
from tfnet.pl.canvas import GivenAxes, Panels
from tfnet.pl.view import view

if TYPE_CHECKING:
    from collections.abc import Iterable

_LABELS = {
    "ap": "Average precision",
    "ap_per_tf": "Mean average precision per TF",
    "auroc": "Area under the ROC curve",
    "activity_error": "Activity error (1 \N{MINUS SIGN} r\N{SUPERSCRIPT TWO})",
    "modified_ap": "Average precision, modified TFs",
    "modified_auroc": "ROC area, modified TFs",
    "seconds": "Time (s)",
    "memory_mb": "Memory (MB)",
}
_COSTS = ("seconds", "memory_mb")
_MAX_CURVES = 24


def _study(table: Any, metric: str) -> pd.DataFrame:
    """The table, checked, with a `tf` column that is empty for pooled rows."""
    if not isinstance(table, pd.DataFrame) or not {"task", "method", "metric", "value"} <= set(table.columns):
        raise TfnetError("This plot takes the table of a comparison. Run tn.compare(methods, tasks) first.")
    known = [*table.loc[table["value"].notna(), "metric"].unique(), *(name for name in _COSTS if name in table)]
    if metric not in known:
        raise TfnetError(f"No method has {metric!r}.{suggest(str(metric), known)} The table has {examples(known, 12)}.")
    return table.assign(tf=table["tf"].fillna("") if "tf" in table else "")


def _scored_fits(adata: AnnData, truth: Any, keys: list[str], group: str | None) -> pd.DataFrame:
    """The stored networks, scored as `compare` scores a table from elsewhere."""
    from tfnet.comparison import Task, compare

    shown = [view(adata, key, group) for key in keys or [store.choose_key(adata, None)]]
    options: dict[str, Any] = {}
    if len(sources := {tf for one in shown for tf in one.result.sources}) == 1:
        (tf,) = sources
        options = {"tf": tf, "targets": sorted({gene for one in shown for gene in one.training(tf).index})}
    task = Task(adata, truth, name="", **options)
    return compare({one.key: one.edges for one in shown}, task, n_bootstrap=0)


def precision_recall(
    data: AnnData | pd.DataFrame,
    truth: Any = None,
    *,
    modified: bool = False,
    key: str | Iterable[str] | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """Precision against recall, with each method's average precision. The dotted line is chance.

    Training genes and the prior's edges do not count.

    Parameters
    ----------
    data
        The table from :func:`tfnet.compare`, or some of its rows: one panel for each task. Or an experiment, whose
        stored fits are drawn.
    truth
        For an experiment: true targets or edges, as `Task` takes them. By default, a simulation's own.
    modified
        Show how well modified TFs are found, not edges. Needs the table of a simulated task.
    key
        The stored fits to draw. By default, all.

    Examples
    --------
    >>> import tfnet as tn
    >>> table = tn.compare([tn.Correlation(), tn.FoldChange()], tn.simulate(n_genes=300))
    >>> tn.pl.precision_recall(table).get_xlabel()
    'Recall'
    """
    if isinstance(data, AnnData):
        keys = store.stored_keys(data) if key is None else [key] if isinstance(key, str) else list(key)
        data = _scored_fits(data, truth, keys, group)
    metric = "modified_ap" if modified else "ap"
    table = _study(data, metric)
    rows = table[(table["metric"] == metric) & (table["tf"] == "") & table["value"].notna()]
    curves = {(c["task"], c["method"], c["metric"]): c for c in json.loads(data.attrs.get("curves", "[]"))}
    if any((row.task, row.method, metric) not in curves for row in rows.itertuples()):
        raise TfnetError(
            "This table has lost its curves, as it does when saved, joined or renamed. Run tn.compare again "
            "(cache= makes that quick), or draw its figures with tn.pl.comparison."
        )
    methods, tasks = list(rows["method"].unique()), rows.groupby("task", sort=False)
    canvas.check_count("The number of methods", len(methods), most=_MAX_CURVES)
    styles = {method: canvas.distinct_line(number) for number, method in enumerate(methods)}
    # With several tasks, a method has several APs, and one legend cannot hold them.
    suffix = {row.method: f" (AP {row.value:.2f})" for row in rows.itertuples()} if len(tasks) == 1 else {}
    legend = {name + suffix.get(m, ""): styles[m] for m, name in zip(methods, canvas.texts(methods, 40), strict=True)}
    size = (3.8, max(3.3, 0.2 * len(methods) + 0.8)) if len(tasks) == 1 else (2.9, max(2.7, 0.2 * len(methods)))
    figure = canvas.Canvas(ax, len(tasks), size, (canvas.legend_margin(legend), 0))
    for panel, (task, members) in zip(figure.axes, tasks, strict=True):
        for method in members["method"]:
            recall, precision = (curves[task, method, metric][name] for name in ("recall", "precision"))
            width = 2.4 if method == methods[0] else 1.4  # the first shows from under an equal curve
            panel.step([0, *recall], [precision[0], *precision], where="pre", linewidth=width, **styles[method])
        panel.axhline(members["n_true"].iloc[0] / members["n"].iloc[0], color=canvas.GREY, linestyle=":", linewidth=1)
        panel.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.03))
        canvas.title(panel, "" if task == "task" else canvas.text(task, 28))
    figure.outer_labels()
    figure.legend(legend)
    return figure.drawn


def comparison(table: pd.DataFrame, metric: str = "ap", *, ax: GivenAxes = None) -> Panels:
    """Each method's result with its 95% interval, one panel for each task.

    Where the table has rows for each TF (``per_tf=True``), a box shows their spread.

    Parameters
    ----------
    table
        From :func:`tfnet.compare`, or read back from its file.
    metric
        One of the table's metrics, ``"seconds"`` or ``"memory_mb"``.

    Examples
    --------
    >>> import tfnet as tn
    >>> table = tn.compare([tn.Correlation(), tn.FoldChange()], tn.simulate(n_genes=300))
    >>> tn.pl.comparison(table).get_xlabel()
    'Average precision'
    """
    table = _study(table, metric)
    methods = list(table["method"].unique())
    canvas.check_count("The number of methods", len(methods))
    if metric in _COSTS:
        table = table.drop_duplicates(["task", "method"])
        table = table.assign(metric=metric, value=table[metric].where(table["value"].notna()), low=np.nan, high=np.nan)
    names = canvas.texts(methods, 40)
    tasks = table[table["task"].isin(table.loc[table["metric"] == metric, "task"])].groupby("task", sort=False)
    figure = canvas.Canvas(ax, len(tasks), (3.1, 0.3 * len(methods) + 0.9), (canvas.inches(names), 0))
    for number, (panel, (task, members)) in enumerate(zip(figure.axes, tasks, strict=True)):
        for place, method in enumerate(methods):
            _result(panel, place, members[members["method"] == method], metric)
        panel.set_xlim(0, panel.get_xlim()[1] if metric in _COSTS else min(panel.get_xlim()[1] * 1.03, 1.02))
        panel.set_xlabel(_LABELS.get(metric, canvas.text(metric).replace("_", " ").capitalize()))
        panel.locator_params(axis="x", nbins=5)
        canvas.label_rows(panel, names)
        panel.tick_params(labelleft=not (figure.own and number % figure.columns))
        canvas.title(panel, "" if task == "task" else canvas.text(task, 28))
    return figure.drawn


def _result(ax: Any, place: int, rows: pd.DataFrame, metric: str) -> None:
    """One method's row of a panel."""
    own = rows[(rows["metric"] == metric) & rows["value"].notna()]
    pooled, by_tf = own[own["tf"] == ""].reindex(columns=["value", "low", "high"]), own.loc[own["tf"] != "", "value"]
    ax.axhline(place, color="#eef1f3", linewidth=0.8, zorder=0)
    if len(by_tf) > 1:
        grey = {"color": canvas.GREY}
        ax.boxplot(
            by_tf,
            positions=[place],
            orientation="horizontal",
            widths=0.6,
            manage_ticks=False,
            showcaps=False,
            flierprops={"marker": "+", "markersize": 3, "markeredgecolor": canvas.GREY},
            **dict.fromkeys(("boxprops", "whiskerprops", "medianprops"), grey),
        )
    if pooled.empty:
        word = "failed" if len(rows) and rows["value"].isna().all() else "no result"
        ax.text(0.02, place, word, transform=ax.get_yaxis_transform(), va="center", size="small", color=canvas.RED)
    for value, low, high in pooled.itertuples(index=False):
        ax.plot([low, high], [place, place], color=canvas.BLUE, linewidth=1.5, zorder=3)
        ax.plot(value, place, **canvas.dot(canvas.BLUE), zorder=3, clip_on=False)
