"""Whether a fit can be trusted: its sampler, its convergence, its training genes, and a knock-down."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.models import diagnostics
from tfnet.pl import canvas
from tfnet.pl.canvas import GivenAxes, Panels
from tfnet.pl.timeline import Timeline
from tfnet.pl.view import Need, View, listed, view

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from tfnet.tl import Robustness

_DRAWS = Need(lambda result: "activity" in result.posterior, "posterior draws", "Run tn.HVDMFit(targets).fit(adata).")
_HISTORIES = {"bound": "Penalised likelihood bound", "changes": "Change in the activities"}
_HISTORY = Need(
    lambda result: bool(_HISTORIES.keys() & result.arrays.keys()),
    "record of its rounds",
    "Run tn.PTMMFit().fit(adata); for HVDM, see tn.pl.traces.",
)
_KINETIC = Need(lambda result: "curve_draws" in result.arrays, "training genes to vary", _DRAWS.remedy)
_KNOCKDOWN_PANELS = ["scores", "changes", "share"]
_VERDICTS = {"Confirmed": canvas.dot(canvas.BLUE), "Not confirmed": canvas.dot(canvas.RED, "X")}


def _activity_draws(shown: View, tf: str) -> np.ndarray:
    """Chains x draws x the experiment's samples."""
    rows = pd.Index(shown.result.coords["sample"]).get_indexer(shown.experiment.samples)
    return shown.result.posterior["activity"][1][..., shown.result.sources.index(tf)][:, :, rows]


def _hardest_parameters(shown: View, tf: str) -> dict[str, tuple[str, np.ndarray]]:
    """The peak activity, and of each kind of rate the one that mixed worst, as name: (label, chains x draws)."""
    draws = _activity_draws(shown, tf)
    peak = int(abs(draws.mean(axis=(0, 1))).argmax())
    found = {"activity": (f"Activity at {shown.time[peak]:g} {shown.unit}", draws[..., peak])}
    prefix = f"{tf}: " if len(shown.result.sources) > 1 else ""
    for name, (dimensions, values) in shown.result.posterior.items():
        if dimensions != ["gene"]:
            continue
        genes = [str(gene) for gene in shown.result.coords["gene"]]
        free = [row for row, gene in enumerate(genes) if gene.startswith(prefix) and np.ptp(values[..., row]) > 0]
        if free:
            worst = min(free, key=lambda row: diagnostics.convergence(values[..., [row]])[1])
            gene = genes[worst].removeprefix(prefix)
            label = canvas.text(shown.gene_labels.get(gene, gene), 14)
            found[name] = (f"{name.capitalize()}, {label}", values[..., worst])
    return found


def traces(
    adata: AnnData,
    parameters: str | Iterable[str] | None = None,
    *,
    tf: str | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """The sampler's chains, with R-hat and effective sample size. Chains that have mixed overlap and show no trend.

    Parameters
    ----------
    parameters
        Any of ``"activity"`` (at its peak), ``"basal"``, ``"sensitivity"`` and ``"degradation"`` (each for the
        training gene that mixed worst). By default, all.
    tf
        By default, the TF with the clearest activity.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.traces(adata, "activity").get_xlabel()
    'Draw'
    """
    shown = view(adata, key, group, _DRAWS)
    found = _hardest_parameters(shown, shown.tf(tf))
    chosen = list(found)[: canvas.room(ax, len(found))] if parameters is None else listed(parameters, "parameters")
    if not set(chosen) <= set(found):
        raise TfnetError(f"The fit has draws of {examples(found)}; choose parameters from those.")
    figure = canvas.Canvas(ax, len(chosen), (3.6, 2.2), (0, 0.2), columns=2)
    units = {"activity": shown.activity_unit, "sensitivity": "relative"}
    for panel, name in zip(figure.axes, chosen, strict=True):
        label, chains = found[name]
        for number, chain in enumerate(chains):
            panel.plot(chain, color=canvas.COLOURS[number % len(canvas.COLOURS)], linewidth=0.5, alpha=0.7)
        rhat, ess = diagnostics.convergence(chains[..., None])
        canvas.title(panel, label, f"R-hat {rhat:.3f}, {ess:,.0f} effective draws")
        panel.set(xlabel="Draw", ylabel=units.get(name, f"per {shown.unit}"), xlim=(0, chains.shape[1]))
    return figure.drawn


def posterior(
    adata: AnnData,
    times: Sequence[float] | None = None,
    *,
    condition: str | None = None,
    tf: str | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Posterior draws of the activity at one time against another, in a condition's first course.

    A long, thin cloud means that the data leave the activity's scale open; an anchor narrows it.

    Parameters
    ----------
    times
        Two sampled times. By default, that of the peak and its neighbour.
    condition
        By default, the one with the highest peak.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.posterior(adata, times=(4, 6)).get_xlabel()
    'Activity at 4 h (transcription per h)'
    """
    shown = view(adata, key, group, _DRAWS)
    source = shown.tf(tf)
    draws, allowed = _activity_draws(shown, source).reshape(-1, len(shown.time)), shown.choose_conditions(condition)
    size = abs(draws.mean(axis=0))
    firsts = [next(course for course in shown.courses if course.condition == name) for name in allowed]
    course = max(firsts, key=lambda one: size[one.rows].max())
    sampled, first = np.unique(shown.time[course.rows], return_index=True)
    rows = course.rows[first]
    if times is None:
        times = list(sampled[max(min(int(size[rows].argmax()), len(rows) - 2), 0) :][:2])
    if np.shape(times) != (2,) or not np.isin(times, sampled).all():
        raise TfnetError(f"times takes two of the course's times: {', '.join(f'{time:g}' for time in sampled)}.")
    (ax,) = canvas.Canvas(ax, 1, (4, 3.7)).axes
    x, y = draws[:, rows[np.searchsorted(sampled, times)]].T
    ax.plot(x, y, **canvas.dot(canvas.BLUE, markersize=2.5, markeredgewidth=0, alpha=0.35), rasterized=True)
    x_label, y_label = (f"Activity at {time:g} {shown.unit} ({shown.activity_unit})" for time in times)
    ax.set(xlabel=x_label, ylabel=y_label)
    ax.locator_params(nbins=5)
    where = f" in {canvas.text(course.condition, 16)}" if len(shown.conditions) > 1 else ""
    canvas.title(ax, f"Posterior of {canvas.text(shown.tf_labels[source], 16)}{where}")
    return ax


def convergence(adata: AnnData, *, key: str | None = None, group: str | None = None, ax: Axes | None = None) -> Axes:
    """PTMM's progress by round: the published method's bound, or how much the default's activities still changed.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate("ptmm", n_genes=120, n_tfs=6, n_courses=3)
    >>> _ = tn.PTMMFit.as_published().fit(adata)
    >>> tn.pl.convergence(adata).get_ylabel()
    'Penalised likelihood bound'
    """
    shown = view(adata, key, group, _HISTORY)
    name = next(name for name in _HISTORIES if name in shown.result.arrays)
    values = shown.result.arrays[name]
    (ax,) = canvas.Canvas(ax).axes
    ax.plot(np.arange(1, len(values) + 1), values, color=canvas.BLUE, marker="o", markersize=3.5)
    ax.set(xlabel="Round", ylabel=_HISTORIES[name], xlim=(0.5, len(values) + 0.5))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", style="plain", useOffset=False)
    if name == "changes":
        ax.set_ylim(bottom=0)
    canvas.title(ax, "Converged" if shown.result.info.get("converged") else "Not converged")
    return ax


def robustness(
    adata: AnnData,
    refits: Robustness | None = None,
    *,
    tf: str | None = None,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """The activity from subsets of the training genes, by subset size, against that from all of them.

    Parameters
    ----------
    refits
        From :func:`tfnet.tl.robustness`, which is otherwise run here with its defaults.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> ax = tn.pl.robustness(adata, tn.tl.robustness(adata, sizes=[3], n_subsets=2))
    >>> [label.get_text() for label in ax.get_legend().get_texts()]
    ['All', '3']
    """
    from tfnet import tl

    shown = view(adata, key, group, _KINETIC)
    source, timeline = shown.tf(tf), Timeline(shown, conditions, overlay=1)
    if refits is None:
        refits = tl.robustness(adata, shown.key, tf=source, group=group)
    if not isinstance(refits, tl.Robustness) or not shown.experiment.samples.isin(refits.activity.index).all():
        raise TfnetError("refits takes the result of tn.tl.robustness(adata) for this fit and group.")
    table = refits.activity.loc[shown.experiment.samples]
    sizes = refits.summary["size"].reindex(table.columns).to_numpy()
    legend: dict[str, dict] = {"All": {"color": canvas.INK, "linewidth": 2}}
    legend |= {f"{size:g}": canvas.distinct_line(n) for n, size in enumerate(np.unique(sizes[~np.isnan(sizes)]))}
    figure = timeline.figure(ax, 1, ["Training genes"])
    (ax,) = figure.axes
    for name, (time, values) in shown.by_condition(table.to_numpy(), timeline.conditions).items():
        for size, curve in zip(sizes, values.T, strict=True):
            style = legend["All"] | {"zorder": 3} if np.isnan(size) else legend[f"{size:g}"] | {"linewidth": 0.8}
            ax.plot(timeline.x(name, time), curve, **style)
    timeline.label(ax)
    ax.set_ylabel(f"Activity{chr(10) if timeline.blocks else ' '}({shown.activity_unit})")
    canvas.title(ax, f"{canvas.text(shown.tf_labels[source], 16)} from subsets of its training genes")
    figure.legend(legend, "Training genes")
    return ax


def knockdown(
    adata: AnnData,
    scores: pd.DataFrame,
    *,
    n: int = 50,
    panels: str | Iterable[str] | None = None,
    tf: str | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """Whether knocking the TF down removes the response of its predicted targets. Training genes are left out.

    Parameters
    ----------
    adata
        Holds the fit, which is best made without the knock-down's samples.
    scores
        From :func:`tfnet.tl.knockdown_score`.
    n
        How many of the best-ranked genes to show.
    panels
        Any of ``"scores"`` (each gene's validation score), ``"changes"`` (its response with and without the
        knock-down) and ``"share"`` (the share confirmed, as the list grows to ``10 n``). By default, all.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, conditions={"wild": 1.0, "silenced": 0.1})
    >>> wild = adata[adata.obs["condition"] == "wild"].copy()
    >>> _ = tn.Correlation(tn.simulation.read_truth(adata).training).fit(wild)
    >>> len(tn.pl.knockdown(wild, tn.tl.knockdown_score(adata, treated="wild", knockdown="silenced")))
    3
    """
    chosen = _KNOCKDOWN_PANELS[: canvas.room(ax, 3)] if panels is None else listed(panels, "panels")
    if not set(chosen) <= set(_KNOCKDOWN_PANELS):
        raise TfnetError(f"Choose panels from {examples(_KNOCKDOWN_PANELS)}.")
    canvas.check_count("n", n, most=1000)
    shown = view(adata, key, group)
    if not isinstance(scores, pd.DataFrame) or "validation_score" not in scores:
        raise TfnetError("scores takes the table from tn.tl.knockdown_score(adata, treated=..., knockdown=...).")
    if "group" in scores:
        scores = scores[scores["group"] == shown.group]
    source = shown.tf(tf)
    ranked = pd.Index(shown.edges_of(source)["target"]).difference(shown.training(source).index, sort=False)
    table = scores.reindex(ranked).dropna(subset="validation_score")
    if table.empty:
        raise TfnetError("The scores and the fit share no gene. Use the same kind of id in both objects.")
    figure = canvas.Canvas(ax, len(chosen), (3.2, 3), (canvas.legend_margin(_VERDICTS), 0))
    for panel, name in zip(figure.axes, chosen, strict=True):
        if name == "share":
            _confirmed_share(panel, table.head(10 * n), scores.dropna(subset="validation_score")["confirmed"].mean())
        else:
            (_validation_scores if name == "scores" else _changes)(panel, table.head(n))
    figure.legend(_VERDICTS if chosen != ["share"] else {})
    return figure.drawn


def _validation_scores(ax: Axes, top: pd.DataFrame) -> None:
    colours = np.where(top["confirmed"], canvas.BLUE, canvas.RED).tolist()
    ax.bar(np.arange(1, len(top) + 1), top["validation_score"], color=colours, linewidth=0)
    ax.axhline(1, color=canvas.INK, linewidth=0.7, linestyle="--")
    ax.set(xlabel="Rank", ylabel="Validation score (z)")
    ax.locator_params(axis="x", integer=True, nbins=6)
    canvas.title(ax, f"{top['confirmed'].sum()} of the top {len(top)} confirmed")


def _changes(ax: Axes, top: pd.DataFrame) -> None:
    for confirmed, members in top.groupby("confirmed"):
        ax.plot(
            members["change"], members["knockdown_change"], **_VERDICTS["Confirmed" if confirmed else "Not confirmed"]
        )
    ax.axline((0, 0), slope=1, color=canvas.GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.axhline(0, color=canvas.FAINT, linewidth=0.8, zorder=0)
    limits = min(ax.get_xlim()[0], ax.get_ylim()[0]), max(ax.get_xlim()[1], ax.get_ylim()[1])
    ax.set(xlabel="Change in expression", ylabel="Change after knock-down", xlim=limits, ylim=limits)
    ax.locator_params(nbins=4)
    canvas.title(ax, "Dashed: no effect")


def _confirmed_share(ax: Axes, top: pd.DataFrame, overall: float) -> None:
    length = np.arange(1, len(top) + 1)
    ax.plot(length, top["confirmed"].to_numpy(dtype=float).cumsum() / length, color=canvas.INK)
    ax.axhline(overall, color=canvas.GREY, linewidth=0.8, linestyle="--")
    ax.set(xlabel="Length of the list", ylabel="Share confirmed", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True, nbins=5)
    canvas.title(ax, "Dashed: all genes")
