"""PTMMFit's speed against Inferelator on yeast, and against decoupler's ULM at human scale.

Inferelator 0.6.4 lives in an environment of its own: set ``INFERELATOR_PYTHON`` to that interpreter.
"""

import os
import resource
import subprocess
import sys
import tempfile
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import decoupler as dc
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import tfnet as tn
from benchmarks.common import print_table, read_reference, timed

# Prints the CPU time of the default workflow, without the imports. Worker processes would escape the clock.
INFERELATOR = """
import sys, time
from inferelator import MPControl, inferelator_workflow
MPControl.set_multiprocess_engine("local")
workflow = inferelator_workflow(regression="bbsr", workflow="tfa")
workflow.set_file_paths(input_dir=sys.argv[1], output_dir=sys.argv[1] + "/out", expression_matrix_file="expression.tsv",
                        tf_names_file="tfs.tsv", priors_file="prior.tsv", gold_standard_file="prior.tsv")
workflow.set_file_properties(expression_matrix_columns_are_genes=True)
start = time.process_time()
workflow.run()
print(time.process_time() - start)
"""


def benchmark_genes() -> AnnData:
    """The yeast benchmark's genes and TFs, with the first fold hidden."""
    edges = read_reference("yeast_benchmark_edges.tsv")
    adata = tn.datasets.yeast_compendium()
    adata = adata[:, adata.var_names.isin([*edges["source"], *edges["target"]])].copy()
    tn.pp.add_prior(adata, edges.loc[edges["fold"] != edges["fold"].min(), ["source", "target"]])
    return adata


def inferelator_seconds(adata: AnnData, python: str) -> float:
    prior = pd.crosstab(adata.tfnet.prior["target"], adata.tfnet.prior["source"])
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        adata.to_df().fillna(0).to_csv(folder / "expression.tsv", sep="\t")
        prior.to_csv(folder / "prior.tsv", sep="\t")
        (folder / "tfs.tsv").write_text("\n".join(prior.columns))
        done = subprocess.run([python, "-c", INFERELATOR, name], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"Inferelator failed:\n{done.stderr}")
    return float(done.stdout.split()[-1])


def yeast() -> None:
    adata = benchmark_genes()
    row = {"genes": adata.n_vars, "PTMMFit (s)": timed(lambda: tn.PTMMFit().fit(adata), 3)[1]}
    if python := os.environ.get("INFERELATOR_PYTHON"):
        row["Inferelator (s)"] = inferelator_seconds(adata, python)
        row["times faster"] = row["Inferelator (s)"] / row["PTMMFit (s)"]
    else:
        print("INFERELATOR_PYTHON is not set, so Inferelator is left out.\n")
    print_table("Yeast benchmark genes", [row], 2)


def human(name: str, **options: float) -> dict[str, object]:
    adata = tn.simulate("ptmm_hard", n_genes=20_000, n_tfs=1000, n_courses=20, times=range(0, 100, 10), **options)
    prior, table = adata.tfnet.prior, adata.to_df().fillna(0)
    net = prior[["source", "target"]].assign(weight=prior["sign"].astype(float))
    ulm = timed(lambda: dc.mt.ulm(table, net), 3)[1]
    ours = timed(lambda: tn.PTMMFit().fit(adata))[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    times = {"ULM (s)": ulm, "PTMMFit (s)": ours, "ratio": ours / ulm}
    return {"data": name, "prior edges": len(prior), **times, "process peak (GB)": peak}


def cost(job: Callable[[], object]) -> tuple[float, float]:
    """CPU seconds, and the peak of allocated megabytes in a second run."""
    seconds = timed(job)[1]
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    return seconds, peak


def with_other_grids(adata: AnnData) -> AnnData:
    adata.obs["time"] *= np.random.default_rng(0).uniform(0.9, 1.1, adata.n_obs)
    return adata


def as_sparse(adata: AnnData) -> AnnData:
    adata.X = sparse.csr_matrix(adata.X)
    return adata


def growth() -> None:
    """From 2,000 genes, 50 TFs, 10 courses of 10 times and 3,900 prior edges, one thing at a time."""

    def simulate(**options: Any) -> AnnData:
        return tn.simulate("ptmm_hard", **{"n_genes": 2000, "n_tfs": 50, "times": range(0, 100, 10)} | options)

    cases: dict[str, Callable[[], AnnData]] = {
        "small: 200 genes, 10 TFs, 2 courses": lambda: simulate(n_genes=200, n_tfs=10, n_courses=2),
        "usual": simulate,
        "genes x 10": lambda: simulate(n_genes=20_000),
        "times x 10": lambda: simulate(times=range(0, 1000, 10)),
        "courses x 10": lambda: simulate(n_courses=100),
        "replicates x 10": lambda: simulate(replicates=10, scale="log2"),
        "TFs x 10": lambda: simulate(n_tfs=500),
        "prior edges x 10": lambda: simulate(max_regulators=39),
        "10% missing": lambda: simulate(missing=0.1),
        "10% missing, courses x 10": lambda: simulate(missing=0.1, n_courses=100),
        "per-gene errors": lambda: simulate(errors=True),
        "sparse counts": lambda: as_sparse(simulate(scale="counts")),
        "every course its own grid": lambda: with_other_grids(simulate()),
    }
    rows = []
    for name, make in cases.items():
        adata, fit = make(), tn.PTMMFit()
        seconds, peak = cost(partial(fit.fit, adata))
        new = timed(partial(fit.transform, adata[1:].copy()))[1]
        published = timed(partial(tn.PTMMFit.as_published().fit, adata))[1]
        times = {"fit (s)": seconds, "peak (MB)": peak, "transform, new (s)": new, "as published (s)": published}
        rows.append({"input": name, "rounds": fit.n_iter_} | times)
    print_table("Growth", rows, 2)


if __name__ == "__main__":
    yeast()
    cases = [
        human("hard simulation"),
        human("10% missing", missing=0.1),
        human("weak signal", noise=2, sample_noise=0.5),
    ]
    print_table("20,000 genes, 1,000 TFs, 200 samples", cases, 2)
    growth()
