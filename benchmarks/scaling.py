"""How files, priors, simulation, the simple methods and `compare` grow along each axis of an experiment."""

import argparse
import logging
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

import tfnet as tn
from benchmarks.common import print_table, timed
from tfnet.comparison.runs import Outcome, measured

USUAL = {"genes": 5000, "times": 8, "courses": 3, "TFs": 20, "edges": 4000}
CASES = {
    "small": {"genes": 500, "courses": 1, "TFs": 2, "edges": 100},
    "usual": {},
    **{f"{axis} x10": {axis: 10 * size} for axis, size in USUAL.items()},
    "awkward": {"awkward": True},
}


def jobs(size: dict, folder: Path) -> dict[str, Callable]:
    """Each job on an experiment of this size. An awkward one is sparse, a tenth missing, and on a grid per course."""
    rng = np.random.default_rng(0)
    shared = {"n_genes": size["genes"], "n_tfs": size["TFs"], "times": np.linspace(0, 12, size["times"])}
    shared |= {"scale": "counts", "missing": 0.1 * size.get("awkward", False)}
    network = partial(tn.simulate, "ptmm", n_courses=size["courses"], lag=1.0, prior=False, **shared)
    adata = network()
    if size.get("awkward"):
        adata.obs["time"] *= 1 + adata.obs["condition"].cat.codes / 10
        adata.X = sparse.csr_matrix(adata.X)
    tf, gene = np.divmod(rng.choice(size["TFs"] * size["genes"], size["edges"], replace=False), size["genes"])
    pd.DataFrame({"source": [f"TF{n + 1}" for n in tf], "target": adata.var_names[gene]}).to_csv(folder / "prior.csv")
    adata.to_df().T.to_csv(folder / "counts.csv")
    adata.obs.to_csv(folder / "samples.csv")
    tn.pp.add_prior(adata, folder / "prior.csv")
    fitted = adata.copy()
    tn.Correlation().fit(fitted)
    rows = np.repeat(np.arange(adata.n_obs), 20)
    counts = sparse.csr_matrix(rng.poisson(0.1, (100, adata.n_vars)).astype(np.float32))[rows % 100]
    cells = anndata.AnnData(counts, obs=adata.obs.iloc[rows].set_axis(list(map(str, range(len(rows))))))

    def fit(method: object) -> Callable:
        return lambda: method.fit(copy := adata.copy()).predict(copy)

    return {
        "simulate, network": network,
        "simulate, kinetic": partial(tn.simulate, replicates=size["courses"], n_targets=20, **shared),
        "read": partial(tn.read, folder / "counts.csv", folder / "samples.csv"),
        "add_prior": partial(tn.pp.add_prior, adata, folder / "prior.csv"),
        "pseudobulk": partial(tn.pp.pseudobulk, cells, time="time", time_unit="min", condition="condition"),
        "FoldChange": fit(tn.FoldChange()),
        "Correlation": fit(tn.Correlation()),
        "RegulonSize": fit(tn.RegulonSize()),
        "ClusterBaseline": fit(tn.ClusterBaseline()),
        "ClusterBaseline, map": fit(tn.ClusterBaseline(method="som")),
        "Decoupler": fit(tn.Decoupler()),
        "compare, 2 folds": lambda: tn.compare(tn.RegulonSize(), tn.Task(adata, "prior", folds=2)),
        "write, h5ad": partial(tn.io.write, fitted, folder / "fit.h5ad"),
        "write_network": partial(tn.io.write_network, fitted, folder / "fit.graphml"),
        "write_excel": partial(tn.io.write_excel, fitted, folder / "fit.xlsx"),
    }


def measure(only: list[str]) -> pd.DataFrame:
    rows = []
    for case, changes in [("small", CASES["small"]), *CASES.items()]:  # the first turn pays for the imports
        with tempfile.TemporaryDirectory() as folder:
            for name, job in jobs(USUAL | changes, Path(folder)).items():
                if not only or name in only:
                    with measured(outcome := Outcome()):
                        seconds = timed(job)[1]
                    rows.append({"job": name, "case": case, "seconds": seconds, "MB": outcome.memory_mb})
    return pd.DataFrame(rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*")
    logging.disable(logging.WARNING)
    table = measure(parser.parse_args().jobs)
    for title, column, digits in (("CPU seconds", "seconds", 2), ("Growth of memory, MB", "MB", 0)):
        print_table(title, table.pivot_table(column, "job", "case", "last", sort=False), digits)
