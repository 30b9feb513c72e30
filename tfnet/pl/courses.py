"""Activity and expression over time."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.pl import canvas
from tfnet.pl.canvas import GivenAxes, Panels
from tfnet.pl.gene_fits import GeneFitter
from tfnet.pl.timeline import Timeline
from tfnet.pl.view import MAX_OVERLAID, Need, View, listed, view, views

_CLUSTERS = Need(
    lambda result: result.var is not None and "label" in result.var,
    "clusters",
    "Run tn.ClusterBaseline(targets).fit(adata) first.",
)
_MAX_CLUSTER_LINES = 150


def _heading(shown: View, name: str) -> str:
    return canvas.text(name, 24) + (f" in {canvas.text(shown.group, 20)}" if shown.group else "")


def _tf_panels(found: list[View], tfs: str | Iterable[str] | None, room: int) -> list[tuple[View, str]]:
    """Each TF in each group that has a fit of it."""
    names = found[0].ranked_tfs[: max(room // len(found), 1)] if tfs is None else listed(tfs, "tfs")
    panels = []
    for name in names:
        fitted = []
        for shown in found:
            with suppress(TfnetError):
                fitted.append((shown, shown.tf(name)))
        panels += fitted or [(found[0], found[0].tf(name))]  # raises, with the near names
    return panels


def activity(
    adata: AnnData,
    tfs: str | Iterable[str] | None = None,
    *,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """A TF's activity over time in each condition, with its 95% band. Dots mark the sampled times.

    Where replicates have curves of their own, they are thin lines, and the thick line and the band are their mean.

    Parameters
    ----------
    tfs
        One panel for each, and for each group. By default, up to six with the clearest activity.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.activity(adata).get_xlabel()
    'Time (h)'
    """
    panels = _tf_panels(views(adata, key, group), tfs, canvas.room(ax, 6))
    # Groups with conditions of their own can share a legend only while no colour is used twice.
    alike = all(shown.conditions == panels[0][0].conditions for shown, _ in panels)
    overlay = MAX_OVERLAID if alike or len(panels[0][0].all_conditions) <= MAX_OVERLAID else 0
    timelines = [Timeline(shown, conditions, overlay) for shown, _ in panels]
    legend = {label: style for timeline in timelines for label, style in timeline.legend.items()}
    figure = max(timelines, key=lambda timeline: (timeline.blocks, timeline.width)).figure(ax, len(panels), legend)
    for panel, timeline, (shown, tf) in zip(figure.axes, timelines, panels, strict=True):
        panel.axhline(0, color=canvas.FAINT, linewidth=0.8, zorder=0)
        timeline.draw(panel, shown.course_curves([tf]), dots=True)
        timeline.label(panel)
        small = len(panels) > 1 or timeline.blocks
        panel.set_ylabel(f"Activity{chr(10) if small else ' '}({shown.activity_unit})")
        canvas.title(panel, _heading(shown, shown.tf_labels[tf]))
    if alike:
        figure.outer_labels()
    figure.legend(legend)
    return figure.drawn


def _own_gene(shown: View, tf: str) -> str | None:
    regulators = shown.result.tables.get("regulators", pd.DataFrame())
    name = regulators.loc[tf, "gene"] or tf if "gene" in regulators else tf
    index = shown.experiment.gene_index
    return index.ids[shown.experiment.locate([name])[0]] if len(index.match([name])) else None


def activity_vs_mrna(
    adata: AnnData,
    tfs: str | Iterable[str] | None = None,
    *,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """A TF's activity beside its own mRNA. Where they part, the TF is controlled after transcription.

    Each is divided by its largest absolute value, since an activity's scale is a convention.

    Parameters
    ----------
    tfs
        One panel for each. By default, two with clear activity and a measured mRNA.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate("ptmm", n_genes=120, n_tfs=6, n_courses=3)
    >>> _ = tn.PTMMFit().fit(adata)
    >>> len(tn.pl.activity_vs_mrna(adata))
    2
    """
    shown = view(adata, key, group)
    timeline = Timeline(shown, conditions, overlay=1)
    if tfs is None:
        measured = set(shown.experiment.gene_index.match(shown.result.sources)["name"])
        chosen = [tf for tf in shown.ranked_tfs if tf in measured][: canvas.room(ax, 2)] or shown.ranked_tfs[:1]
    else:
        chosen = [shown.tf(name) for name in listed(tfs, "tfs")]
    genes = [_own_gene(shown, tf) for tf in chosen]
    if None in genes:
        raise TfnetError(
            f"No gene here is named like the TF {chosen[genes.index(None)]!r}, so it has no mRNA to show. "
            "Name the TF by its gene's id or symbol, or draw its activity alone with tn.pl.activity."
        )
    mrna_style: dict[str, Any] = {"color": canvas.INK, "linewidth": 0.9, "marker": "o", "markersize": 2.5}
    legend = {"Activity": {"color": canvas.BLUE, "linewidth": 2}, "mRNA": mrna_style}
    figure = timeline.figure(ax, len(chosen), legend)
    regulators = shown.result.tables.get("regulators", pd.DataFrame())
    for panel, tf, gene_id in zip(figure.axes, chosen, genes, strict=True):
        curves, mrna = shown.course_curves([tf]), shown.by_condition(shown.changes([str(gene_id)]), shown.conditions)
        # Over all conditions, so that one in which nothing happens stays flat when drawn alone.
        size = max(abs(curve.mean).max() for curve in curves) or 1
        mrna_size = max(np.nan_to_num(abs(values)).max() for _, values in mrna.values()) or 1
        panel.axhline(0, color=canvas.FAINT, linewidth=0.8, zorder=0)
        timeline.draw(panel, [curve.scaled(1 / size) for curve in curves], color=canvas.BLUE)
        for name in timeline.conditions:
            time, values = mrna[name]
            panel.plot(timeline.x(name, time), values[:, 0] / mrna_size, **mrna_style)
        timeline.label(panel)
        panel.set_ylabel("Change (largest = 1)")
        note = ""
        if "modified_probability" in regulators and regulators.loc[tf].get("testable", True):
            note = f", P(modified) = {regulators.loc[tf, 'modified_probability']:.2f}"
        canvas.title(panel, canvas.text(shown.tf_labels[tf], 24) + note)
    figure.outer_labels()
    figure.legend(legend)
    return figure.drawn


def _gene_edges(shown: View, genes: str | Iterable[str] | None, tf: str | None, room: int) -> pd.DataFrame:
    """Each gene's edge from the TF, or its best."""
    source = None if tf is None else shown.tf(tf)
    edges = shown.edges if source is None else shown.edges_of(source)
    if genes is None:
        return edges.drop_duplicates("target").head(room)
    wanted = shown.genes(genes, source)
    edges = edges[edges["target"].isin(wanted)].drop_duplicates("target").set_index("target", drop=False)
    if absent := [gene for gene in wanted if gene not in edges.index]:
        whose = "any TF" if source is None else repr(shown.tf_labels[source])
        raise TfnetError(
            f"The fit {shown.key!r} keeps no edge from {whose} to {examples(shown.gene_labels[absent])}, so there is "
            "no fit to draw. adata.tfnet.network() lists its edges."
        )
    return edges.loc[wanted].reset_index(drop=True)


def gene(
    adata: AnnData,
    genes: str | Iterable[str] | None = None,
    *,
    tf: str | None = None,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """A gene's data (points, with one standard error if declared) against its fit (line).

    For HVDM, the fit is the kinetic model with its 95% band. For any other method, it is the least-squares fit of
    log expression to the activity of the gene's likely regulators, with a baseline for each condition.

    Parameters
    ----------
    genes
        Ids or symbols, one panel for each. A symbol of several rows means the best-ranked. By default, the top six.
    tf
        The regulator. By default, each gene's likeliest.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.pl.gene(adata, "G0754").get_ylabel()
    'Normalised counts'
    """
    shown = view(adata, key, group)
    timeline = Timeline(shown, conditions)
    edges = _gene_edges(shown, genes, tf, canvas.room(ax, 3 if timeline.blocks else 6))
    figure = timeline.figure(ax, len(edges), timeline.legend)
    fitter = GeneFitter(shown)
    fits = fitter(edges)
    curves, labels = fitter.curves(edges, fits), shown.experiment.obs["condition"].to_numpy()
    for column, (panel, name) in enumerate(zip(figure.axes, shown.distinct_labels(edges["target"]), strict=True)):
        timeline.draw(panel, curves, column)
        for condition in timeline.conditions:
            rows = labels == condition
            style = canvas.dot(canvas.INK if timeline.blocks else timeline.colour(condition), hollow=True)
            style |= {"markersize": 2.5 if timeline.blocks else 4, "markeredgewidth": 0.9, "elinewidth": 0.7}
            errors = None if fits.se is None else fits.se[rows, column]
            panel.errorbar(timeline.x(condition, shown.time[rows]), fits.data[rows, column], errors, **style)
        timeline.label(panel)
        small = len(edges) > 1 or timeline.blocks
        panel.set_ylabel(fitter.axis_label.replace(" (", "\n(") if small else fitter.axis_label)
        tfs = " + ".join(shown.tf_labels[source] for source in fits.regulators[column])
        note = f"under {canvas.text(tfs, 26)}" if len(shown.result.sources) > 1 else ""
        canvas.title(panel, canvas.text(name, 26), note)
    figure.outer_labels()
    figure.legend(timeline.legend)
    return figure.drawn


def clusters(
    adata: AnnData,
    labels: str | Iterable[str] | None = None,
    *,
    highlight: str | Iterable[str] | None = None,
    conditions: str | Iterable[str] | None = None,
    key: str | None = None,
    group: str | None = None,
    ax: GivenAxes = None,
) -> Panels:
    """Each cluster's mean profile, over up to 150 of its genes. Every gene is scaled to its largest change.

    Parameters
    ----------
    labels
        The clusters to draw, from ``"1"`` for the largest. By default, all.
    highlight
        Genes to colour, such as another method's best targets. By default, the known targets.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.ClusterBaseline(tf="TF1", n_clusters=4).fit(adata)
    >>> len(tn.pl.clusters(adata))
    4
    """
    shown = view(adata, key, group, _CLUSTERS)
    assert shown.result.var is not None
    member_of = shown.result.var["label"].astype(str)
    known = sorted(set(member_of) - {"none"}, key=lambda label: (len(label), label))
    chosen = known[: canvas.room(ax, canvas.MAX_PANELS)] if labels is None else listed(labels, "labels")
    if not chosen or not set(chosen) <= set(known):
        raise TfnetError(f"The clusters of these genes are {examples(known, 20) or 'none'}; choose labels from those.")
    training = shown.result.tables.get("training", pd.DataFrame())
    marked = training.index if highlight is None else shown.matching(highlight)
    timeline = Timeline(shown, conditions, overlay=1)
    legend = {
        "Cluster mean": {"color": canvas.INK, "linewidth": 2},
        "Known target" if highlight is None else "Highlighted": {"color": canvas.RED, "linewidth": 1},
        "Other gene": {"color": canvas.GREY, "linewidth": 0.6},
    }
    figure = timeline.figure(ax, len(chosen), legend)
    for panel, label in zip(figure.axes, chosen, strict=True):
        genes = member_of.index[member_of == label]
        profiles, special = shown.by_condition(shown.changes(genes), timeline.conditions), genes.isin(marked)
        size = np.max([np.nan_to_num(abs(values)).max(axis=0) for _, values in profiles.values()], axis=0) + 1e-300
        strength = float(np.clip(12 / max(special.sum(), 1), 0.2, 0.9))
        for name, (time, values) in profiles.items():
            x, scaled = timeline.x(name, time), (values / size).T
            for members, colour, alpha in ((~special, canvas.GREY, 0.25), (special, canvas.RED, strength)):
                rows = scaled[members][:: max(-(-members.sum() // _MAX_CLUSTER_LINES), 1)]
                canvas.many_lines(panel, x, rows, color=colour, linewidth=0.7, alpha=alpha)
            panel.plot(x, pd.DataFrame(scaled).mean(), color=canvas.INK, linewidth=1.3 if timeline.blocks else 2)
        timeline.label(panel)
        panel.set(ylim=(-1.08, 1.08), yticks=[-1, 0, 1], ylabel="Scaled log2 change")
        noun = "known" if highlight is None else "highlighted"
        canvas.title(panel, f"Cluster {label}", f"{len(genes):,} genes, {special.sum():,} {noun}")
    figure.outer_labels()
    figure.legend(legend)
    return figure.drawn
