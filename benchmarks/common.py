"""What the benchmarks share: timing, Markdown tables, and the p53 and yeast tasks.

The tasks read tidy tables from the folder ``reference`` beside ``TFNET_DATA``.
"""

import os
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

import tfnet as tn

P53_TRAINING = ["CDKN1A", "DDB2", "SESN1", "BIK", "TNFRSF10B"]
P53_ANCHOR_RATE = 0.8


def timed(
    job: Callable[[], Any], repeats: int = 1, clock: Callable[[], float] = time.process_time
) -> tuple[Any, float]:
    """The job's result and its least time. CPU time by default, since other work on the machine barely moves it."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = job()
        times.append(clock() - start)
    return result, min(times)


def print_table(title: str, rows: pd.DataFrame | Iterable[Mapping[str, Any]], digits: int = 3) -> None:
    """Print a Markdown table under a heading. A named index becomes the first columns."""
    table = pd.DataFrame(rows)
    if any(table.index.names):
        table = table.reset_index()

    def cell(value: Any) -> str:
        if isinstance(value, float | np.floating):
            return "" if np.isnan(value) else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.{digits}f}"
        return str(value)

    lines = [table.columns, ["---"] * table.shape[1], *table.itertuples(index=False)]
    print(f"## {title}\n", *(f"| {' | '.join(map(cell, line))} |" for line in lines), "", sep="\n", flush=True)


def reference(name: str) -> Path:
    """A reference file; the benchmark stops with a message if it is not there."""
    path = Path(os.environ.get("TFNET_DATA", "")).absolute().parent / "reference" / name
    if "TFNET_DATA" not in os.environ or not path.exists():
        sys.exit(f"This benchmark needs reference/{name} in the folder above TFNET_DATA.")
    return path


def read_reference(name: str, **options: Any) -> pd.DataFrame:
    return pd.read_csv(reference(name), sep="\t", **options)


def _with_symbols(adata: AnnData, name: str) -> AnnData:
    """Use the symbols of 2022, in which the target list is written."""
    symbols = read_reference(name, dtype=str, keep_default_na=False)
    symbols = symbols.set_index(symbols.columns[0])["symbol"]
    adata.var["symbol"] = symbols.reindex(adata.var_names).fillna("").to_numpy()
    return adata


def barenco() -> AnnData:
    """All 22,283 probe sets after 5 Gy, with their stored errors."""
    return _with_symbols(tn.datasets.barenco2006(), "hgu133a_symbols.tsv")


def hafner(conditions: Iterable[str] = ("IR",)) -> AnnData:
    """Counts up to 12 h, for the genes that have a symbol and reach 5 CPM under ``IR``."""
    adata = _with_symbols(tn.datasets.hafner2017(), "hafner_symbols.tsv.gz")
    adata = adata[adata.obs["time"] <= 12]
    counts = np.asarray(adata[adata.obs["condition"] == "IR"].X, dtype=float)
    expressed = (1e6 * counts / counts.sum(axis=1, keepdims=True)).max(axis=0) >= 5
    return adata[adata.obs["condition"].isin(list(conditions)), expressed & (adata.var["symbol"] != "")].copy()


def p53_training(adata: AnnData) -> list[str]:
    """The five training genes; on the paper's arrays, its own probe sets."""
    if "training" not in adata.var:
        return P53_TRAINING
    probes = adata.var.loc[adata.var["training"], "symbol"]
    return [probes.index[probes == symbol][0] for symbol in P53_TRAINING]


def p53_task(adata: AnnData, name: str = "p53", targets: list[str] | None = None) -> "tn.Task":
    """Find Fischer's p53 targets from five of them, or from `targets`, the first of which is the anchor."""
    targets = targets or p53_training(adata)
    truth = reference("p53_targets_fischer2017.txt")
    anchor = {targets[0]: P53_ANCHOR_RATE}
    return tn.Task(adata, truth, name=name, targets=targets, tf="TP53", anchor=anchor, prior=False, sign=1)


def p53_fit(adata: AnnData, **params: Any) -> "tn.HVDMFit":
    """HVDM, fitted on the protocol's training genes."""
    targets = p53_training(adata)
    return tn.HVDMFit(targets, tf="TP53", anchor={targets[0]: P53_ANCHOR_RATE}, **params).fit(adata)


def p53_tasks() -> list["tn.Task"]:
    return [p53_task(barenco(), "Barenco"), p53_task(hafner(), "Hafner")]


def yeast_task(adata: AnnData | None = None, name: str = "yeast") -> "tn.Task":
    """Recover the binding edges of hidden genes, in 8 fixed folds; on the compendium, or on a part of it."""
    edges = read_reference("yeast_benchmark_edges.tsv")
    adata = tn.datasets.yeast_compendium() if adata is None else adata
    return tn.Task(adata, "prior", name=name, prior=edges[["source", "target"]], folds=edges)


def metric(table: pd.DataFrame, name: str = "ap") -> pd.DataFrame:
    """Methods x tasks values of one metric from `tn.compare`'s table. A failed method stops the benchmark."""
    for row in table[table["error"] != ""].itertuples():
        sys.exit(f"{row.method} failed on {row.task}. {row.error}")
    return table[table["metric"] == name].pivot_table("value", "method", "task", sort=False)
