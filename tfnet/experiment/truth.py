"""What a simulation knows about its own data, and where that is kept."""

from __future__ import annotations

import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError

_KEY = "truth"
_WEIGHTS = "truth_weights"


@dataclass(frozen=True)
class Truth:
    """The values that a simulation was made from.

    Attributes
    ----------
    edges
        ``source``, ``target`` and the signed ``weight`` of every direct regulation.
    genes
        One row per gene, with its ``role``. Kinetic data add ``basal``, ``sensitivity``, ``degradation``,
        ``log2_fold_change``, ``half_saturation``, ``hill`` and ``drifts``.
    activity
        Samples x TFs.
    modified
        Per TF, whether its activity is independent of its mRNA.
    tf, training, anchor
        For kinetic data: the main TF, strong targets to train on, and the first one's true degradation rate.
    """

    edges: pd.DataFrame
    genes: pd.DataFrame
    activity: pd.DataFrame
    modified: pd.Series
    tf: str | None
    training: list[str]
    anchor: dict[str, float]

    @property
    def targets(self) -> list[str]:
        """The main TF's direct targets, training genes included."""
        return self.edges.loc[self.edges["source"] == self.tf, "target"].tolist()


def write_truth(adata: AnnData, truth: Truth) -> None:
    """Store the truth on the axes it belongs to, so that slicing keeps it aligned."""
    tfs = truth.activity.columns
    places = adata.var_names.get_indexer(truth.edges["target"]), tfs.get_indexer(truth.edges["source"])
    adata.varm[_WEIGHTS] = sparse.csr_matrix((truth.edges["weight"], places), shape=(adata.n_vars, len(tfs)))
    adata.varm[_KEY] = truth.genes.loc[adata.var_names].set_axis(adata.var_names)
    adata.obsm[_KEY] = truth.activity.to_numpy()
    adata.uns[_KEY] = json.dumps(
        {
            "modified": {tf: bool(truth.modified[tf]) for tf in tfs},
            "tf": truth.tf,
            "training": truth.training,
            "anchor": truth.anchor,
        }
    )


def has_truth(adata: AnnData) -> bool:
    """Whether `adata` came from a simulation and still holds all of its truth."""
    return _KEY in adata.uns and _KEY in adata.obsm and _KEY in adata.varm and _WEIGHTS in adata.varm


def read_truth(adata: AnnData) -> Truth:
    """The truth of a simulated object, on its present samples and genes.

    Example
    -------
    >>> import tfnet as tn
    >>> truth = tn.simulation.read_truth(tn.simulate(n_genes=200, n_targets=20))
    >>> truth.tf, len(truth.training), len(truth.targets)
    ('TF1', 5, 20)
    """
    if not has_truth(adata):
        raise TfnetError(
            "This object holds no simulated truth. Make it with tn.simulate, or use tn.Task(adata, truth)."
        )
    stored = json.loads(adata.uns[_KEY])
    modified = pd.Series(stored["modified"], name="modified")
    weights = sparse.csc_matrix(adata.varm[_WEIGHTS]).tocoo()
    edges = {"source": modified.index[weights.col], "target": adata.var_names[weights.row], "weight": weights.data}
    return Truth(
        edges=pd.DataFrame(edges),
        genes=pd.DataFrame(adata.varm[_KEY]).copy(),
        activity=pd.DataFrame(np.array(adata.obsm[_KEY]), index=adata.obs_names, columns=modified.index),
        modified=modified,
        tf=stored["tf"],
        training=[gene for gene in stored["training"] if gene in adata.var_names],
        anchor={gene: rate for gene, rate in stored["anchor"].items() if gene in adata.var_names},
    )
