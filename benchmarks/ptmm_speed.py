"""PTMMFit's speed against Inferelator on yeast, and against decoupler's ULM at human scale.

Inferelator 0.6.4 lives in an environment of its own: set ``INFERELATOR_PYTHON`` to that interpreter.
"""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import decoupler as dc
import pandas as pd
from anndata import AnnData

import tfnet as tn
from benchmarks.common import print_table, read_reference, timed

# Prints the CPU time of the default workflow, without the imports.
INFERELATOR = """
import sys, time
from inferelator import inferelator_workflow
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


def human(missing: float) -> dict[str, float]:
    adata = tn.simulate("ptmm_hard", n_genes=20_000, n_tfs=1000, n_courses=20, times=range(0, 100, 10), missing=missing)
    prior, table = adata.tfnet.prior, adata.to_df().fillna(0)
    net = prior[["source", "target"]].assign(weight=prior["sign"].astype(float))
    ulm = timed(lambda: dc.mt.ulm(table, net), 3)[1]
    ours = timed(lambda: tn.PTMMFit().fit(adata))[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    times = {"ULM (s)": ulm, "PTMMFit (s)": ours, "ratio": ours / ulm}
    return {"missing": missing, "prior edges": len(prior), **times, "process peak (GB)": peak}


if __name__ == "__main__":
    yeast()
    print_table("20,000 genes, 1,000 TFs, 200 samples", [human(0), human(0.1)], 2)
