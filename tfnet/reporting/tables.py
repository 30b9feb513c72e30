"""The report's tables, and what their columns are called and mean."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfnet.pl.view import View

_MAX_TRAINING_ROWS = 200
_INTERNAL = ["resting", "resting_se", "amplitude", "amplitude_se"]

# The columns on the page, in order, as (heading, meaning). The download has the fit's other columns too.
SHOWN = {
    "rank": ("Rank", "Place in the ranking by score."),
    "symbol": ("Gene", "The gene's symbol."),
    "target": ("Id", "The gene's name in the data."),
    "source": ("TF", "The regulator."),
    "probability": ("Probability", "The chance that the gene is a target, given the model."),
    "fdr": ("FDR", "The expected share of false calls if the list is cut here."),
    "training": ("Training", "A known target that the fit was given, so no discovery."),
    "in_prior": ("In prior", "The prior network has this edge."),
    "score": ("Score", "What the ranking is by; higher is likelier."),
    "log2_fold_change": ("log2 FC", "The log2 fold change of the fitted peak over the resting level."),
    "weight": ("Weight", "The size of the effect: positive if activated, negative if repressed."),
    "sensitivity": ("Sensitivity", "Response to the TF, relative to the first training gene; negative if repressed."),
    "degradation": ("Decay", "The transcript's degradation rate. Its half-life is 0.69 divided by this."),
    "target_class": ("Class", "1: responds and fits the model. 2: responds but fits badly. 3: the rest."),
    "label": ("Cluster", "The gene's cluster."),
}
_REGULATOR_HEADINGS = {
    "evidence": "Evidence",
    "active_probability": "P(active)",
    "n_training": "Training genes",
    "n_prior": "Prior targets",
    "n_targets": "Targets",
    "n_new": "New targets",
    "modified": "Modified",
    "modified_probability": "P(modified)",
    "testable": "Testable",
    "alike": "Looks like",
    "confounded_with": "Looks like",
}


@dataclass(frozen=True)
class Table:
    headings: list[str]
    rows: list[list[str]]
    numeric: list[bool]


def number(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else ""
    if isinstance(value, float | np.floating):
        value = float(value)
        return "" if np.isnan(value) else f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int | np.integer) else str(value)


def plain(frame: pd.DataFrame) -> Table:
    rows = [[number(value) for value in row] for row in frame.itertuples(index=False)]
    return Table([str(name) for name in frame.columns], rows, [dtype.kind in "iuf" for dtype in frame.dtypes])


def targets(view: View) -> pd.DataFrame:
    """The fit's edges, best first, with each gene's symbol and own results."""
    table = view.edges.drop(columns=["rank", "symbol"], errors="ignore")
    genes = view.experiment.genes.get_indexer(table["target"])
    if (view.experiment.gene_index.symbols != "").any():
        table.insert(1, "symbol", view.experiment.gene_index.symbols[genes])
    table.insert(0, "rank", np.arange(1, len(table) + 1))
    if "training" not in table and "source" in (known := view.result.tables.get("training", pd.DataFrame())):
        pairs = pd.MultiIndex.from_arrays([known["source"], known.index])
        table["training"] = pd.MultiIndex.from_frame(table[["source", "target"]]).isin(pairs)
    if view.result.var is not None:
        for name in view.result.var.columns.difference(table.columns):
            table[name] = view.result.var[name].to_numpy()[genes]
    return table


def exported(view: View, table: pd.DataFrame) -> list[str]:
    return [name for name in table.columns if not (view.kinetic and name in _INTERNAL)]


def shown(table: pd.DataFrame) -> dict[str, tuple[str, str]]:
    columns = {name: words for name, words in SHOWN.items() if name in table}
    if "symbol" not in columns:
        columns["target"] = ("Gene", SHOWN["target"][1])
    if "sensitivity" in columns:
        columns.pop("weight")
    if (table["source"].to_numpy()[1:] == table["source"].to_numpy()[:-1]).all():
        columns.pop("source")
    return columns


def as_text(table: pd.DataFrame) -> Table:
    """Some targets, for a reader whose viewer runs no scripts."""
    columns = shown(table)
    return plain(table[list(columns)].set_axis([heading for heading, _ in columns.values()], axis=1))


def _with_interval(table: pd.DataFrame, name: str) -> list[str]:
    rows = table[[name, f"{name}_low", f"{name}_high"]].itertuples(index=False)
    return [
        "" if np.isnan(mid) else f"{number(mid)} ({'fixed' if low == high else f'{number(low)} to {number(high)}'})"
        for mid, low, high in rows
    ]


def training(view: View, tfs: list[str]) -> Table | None:
    """The kinetic training genes of the first of these TFs."""
    if not view.kinetic:
        return None
    table = view.result.tables["training"]
    place = pd.Index(tfs).get_indexer(table["source"])
    table = table.iloc[np.argsort(place, kind="stable")[np.count_nonzero(place < 0) :]].head(_MAX_TRAINING_ROWS)
    columns = {
        "TF": table["source"].map(view.tf_labels).to_numpy(),
        "Gene": [view.gene_labels.get(gene, gene) for gene in table.index],
        "Sensitivity": _with_interval(table, "sensitivity"),
        f"Decay (per {view.unit})": _with_interval(table, "degradation"),
        f"Basal transcription (per {view.unit})": _with_interval(table, "basal"),
        "Model score": table["model_score"].to_numpy(),
        "Note": np.where(table["outlier"], table["reason"], np.where(table["anchor"], "anchor", "")),
    }
    frame = pd.DataFrame(columns)
    return plain(frame.drop(columns="TF") if len(view.result.sources) == 1 else frame)


def regulators(view: View, tfs: list[str]) -> Table | None:
    table = view.result.tables.get("regulators")
    if table is None or len(view.result.sources) == 1:
        return None
    table = table.reindex(tfs)
    frame = table.filter(list(_REGULATOR_HEADINGS)) if table.columns.isin(_REGULATOR_HEADINGS).any() else table.copy()
    if "confounded_with" in frame:
        frame["confounded_with"] = [view.tf_labels.get(tf, tf) for tf in frame["confounded_with"]]
    if "alike" in frame:
        frame["alike"] = [text if len(text) < 60 else f"{text[:57]}..." for text in frame["alike"]]
    if "testable" in frame and "modified_probability" in frame:
        frame["modified_probability"] = frame["modified_probability"].where(frame.pop("testable"))
    frame.insert(0, "TF", [view.tf_labels[tf] for tf in tfs], allow_duplicates=True)
    return plain(frame.rename(columns=_REGULATOR_HEADINGS))
