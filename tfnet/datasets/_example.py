"""The small simulated experiment that ships with tfnet."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
from anndata import AnnData

from tfnet import pp


def example_files() -> dict[str, Path]:
    """The example's tables: ``expression``, ``samples``, ``prior``, and ``genes`` with the simulated truth.

    Examples
    --------
    >>> import tfnet as tn
    >>> tn.datasets.example_files()["samples"].name
    'example_samples.tsv'
    """
    folder = Path(str(files("tfnet.bundled")))
    return {name: folder / f"example_{name}.tsv" for name in ("expression", "samples", "prior", "genes")}


def _table(name: str) -> pd.DataFrame:
    return pd.read_csv(example_files()[name], sep="\t", index_col=0).rename_axis(None)


def example() -> AnnData:
    """A simulated RNA-seq time course, set up and with a prior. It needs no download.

    Three replicates are sampled every 2 hours up to 12. A pulse of ``TF1`` drives 60 of the 1,000 genes, some of
    them down; ``TF2`` and ``TF3`` drive 40 each at other times. The prior lacks 40% of the true edges, and a fifth
    of its edges are false.

    Returns
    -------
    21 samples x 1,000 genes of counts. ``var`` holds the truth: ``training`` flags five strong targets of ``TF1``,
    and ``target`` all of them.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> adata.shape, int(adata.var["target"].sum())
    ((21, 1000), 60)
    """
    role = _table("genes")["role"]
    genes = pd.DataFrame({"training": role == "training", "target": role.isin(["training", "target"])})
    samples = _table("samples").astype({"replicate": "category"})
    adata = AnnData(_table("expression").to_numpy(float).T.copy(), obs=samples, var=genes)
    pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate")
    pp.add_prior(adata, pd.read_csv(example_files()["prior"], sep="\t"))
    return adata


def example_arguments() -> dict[str, Any]:
    """What a biologist would know of the example: ``targets``, ``tf`` and ``anchor``, as `HVDMFit` takes them.

    Examples
    --------
    >>> import tfnet as tn
    >>> known = tn.datasets.example_arguments()
    >>> known["tf"], len(known["targets"]), list(known["anchor"]) == known["targets"][:1]
    ('TF1', 5, True)
    """
    genes = _table("genes").sort_values("anchor", ascending=False, kind="stable")
    return {
        "targets": genes.index[genes["role"] == "training"].tolist(),
        "tf": "TF1",
        "anchor": genes.loc[genes["anchor"], "degradation"].to_dict(),
    }
