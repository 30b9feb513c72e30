"""Pseudobulk of a million cells against scanpy, its memory on a backed file, and a single-cell study."""

from __future__ import annotations

import argparse
import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import tfnet as tn
from benchmarks.common import print_table, timed
from tfnet.experiment.truth import Truth

DESIGN = {"time": "time", "time_unit": "h", "replicate": "mouse", "group": "cell_type"}
TIMES = (0, 2, 4, 8, 12)
_BACKED = f"""
import sys, anndata, tfnet as tn
tn.pp.pseudobulk(anndata.read_h5ad(sys.argv[1], backed="r"), **{DESIGN})
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def random_cells(n_cells: int, n_genes: int, per_cell: int) -> anndata.AnnData:
    rng = np.random.default_rng(0)
    step = n_genes // per_cell
    indices = rng.integers(0, step, (n_cells, per_cell), dtype=np.int32)
    indices += np.arange(per_cell, dtype=np.int32) * step
    counts = rng.integers(1, 6, indices.size, dtype=np.int8).astype(np.float32)
    matrix = sparse.csr_matrix((counts, indices.ravel(), np.arange(n_cells + 1) * per_cell), (n_cells, n_genes))
    mouse, kind = rng.integers(0, 10, n_cells), rng.integers(0, 8, n_cells)
    obs = {
        "time": pd.Categorical.from_codes(mouse // 2, [f"{hours}h" for hours in TIMES]),
        "mouse": pd.Categorical.from_codes(mouse, [f"m{number}" for number in range(10)]),
        "cell_type": pd.Categorical.from_codes(kind, [f"type{number}" for number in range(8)]),
    }
    return anndata.AnnData(matrix, obs=obs)


def speed(n_cells: int, per_cell: int) -> None:
    import scanpy as sc

    cells = random_cells(n_cells, 20_000, per_cell)
    jobs = {
        "`tn.pp.pseudobulk`": partial(tn.pp.pseudobulk, cells, **DESIGN),
        "`sc.get.aggregate`": partial(sc.get.aggregate, cells, ["time", "mouse", "cell_type"], "sum"),
    }
    clocks = {"CPU s": time.process_time, "wall s": time.perf_counter}
    table = pd.DataFrame(
        {unit: {name: timed(job, 3, clock)[1] for name, job in jobs.items()} for unit, clock in clocks.items()}
    )
    table.loc["ratio"] = table.iloc[0] / table.iloc[1]
    title = f"{n_cells:,} cells x 20,000 genes, {cells.X.nnz:,} stored values; scanpy {version('scanpy')}"
    print_table(title, table.rename_axis("method"), digits=2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cells.h5ad")
        cells.write_h5ad(path)
        peak = int(subprocess.run([sys.executable, "-c", _BACKED, path], capture_output=True, check=True).stdout)
        print(f"Backed, from a file of {path.stat().st_size / 1e9:.1f} GB: peak memory {peak * 1024 / 1e9:.2f} GB\n")


def study(seed: int, n_genes: int = 1000, cells_per_sample: int = 150) -> tuple[anndata.AnnData, Truth]:
    """5 times, 2 mice at each, 8 cell types with their own baselines. TF1 is active in `type0` alone."""
    rng = np.random.default_rng(seed)
    arms = {f"type{number}": float(number == 0) for number in range(8)}
    bulk = tn.simulate(n_genes=n_genes, n_targets=50, times=TIMES, replicates=2, conditions=arms, random_state=seed)
    kind = pd.factorize(bulk.obs["condition"], sort=True)[0]
    levels = bulk.X * 2 ** rng.normal(0, 1, (8, n_genes))[kind]
    sizes = rng.poisson(cells_per_sample * rng.uniform(0.3, 1.7, 8)[kind])
    rows = np.repeat(np.arange(bulk.n_obs), sizes)
    depth = 3 * n_genes * rng.lognormal(0, 0.3, (len(rows), 1))
    means = (levels / levels.sum(axis=1, keepdims=True))[rows] * depth
    counts = sparse.csr_matrix(rng.negative_binomial(2, 2 / (2 + means)), dtype=np.float32)
    mouse = bulk.obs["replicate"].astype(str) + "_" + bulk.obs["time"].astype(str)
    obs = pd.DataFrame({"time": bulk.obs["time"], "mouse": mouse, "cell_type": bulk.obs["condition"]}).iloc[rows]
    cells = anndata.AnnData(counts, obs=obs.set_axis([f"cell{row}" for row in range(len(rows))]), var=bulk.var[[]])
    truth = tn.simulation.read_truth(bulk)
    return cells, replace(truth, activity=truth.activity.iloc[rows].set_axis(cells.obs_names))


def findings(seed: int) -> list[dict[str, object]]:
    """What each method finds in the active cell type and in the seven others. The prior lists half of the targets."""
    cells, truth = study(seed)
    pooled = tn.pp.pseudobulk(cells, **DESIGN)
    known = list(dict.fromkeys([*truth.training, *truth.targets]))[:25]
    methods = {
        "HVDMFit, 5 targets and an anchor": (tn.HVDMFit(truth.training, tf="TF1", anchor=truth.anchor), truth.training),
        "HVDMFit, prior": (tn.HVDMFit(), known),
        "PTMMFit, prior": (tn.PTMMFit(), known),
    }
    rows = []
    for name, (method, given) in methods.items():
        adata = pooled.copy()
        if given is known:
            tn.pp.add_prior(adata, {"TF1": known})
        with warnings.catch_warnings(action="ignore", category=tn.TfnetWarning):
            edges = method.fit(adata).predict(adata)
        called = edges[(edges["probability"] > 0.5) & ~edges["target"].isin(given)]
        there, true = called["group"] == "type0", called["target"].isin(truth.targets)
        activity = tn.pp.cell_activity(adata, cells).to_df()["TF1"]
        active = cells.obs["cell_type"] == "type0"
        swing = (
            activity.groupby([cells.obs["cell_type"], cells.obs["time"]], observed=True).mean().unstack().std(axis=1)
        )
        rows.append(
            {
                "method": name,
                "r with true activity": activity[active].corr(truth.activity["TF1"][active]),
                "hidden targets found": (there & true).sum() / (len(truth.targets) - len(given)),
                "false calls there": (there & ~true).sum(),
                "calls in the other types": (~there).sum(),
                "largest swing elsewhere": swing.drop("type0").max() / swing["type0"],
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--values-per-cell", type=int, default=300)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.cells:
        speed(options.cells, options.values_per_cell)
    if options.seeds:
        studies = pd.DataFrame(row for seed in range(options.seeds) for row in findings(seed))
        print_table(f"One active cell type of eight: mean of {options.seeds} studies", studies.groupby("method").mean())


if __name__ == "__main__":
    main()
