"""Where the binding prior is kept."""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import StaleResultError

PRIOR_KEY = "tfnet_prior"
_SIGN_KEY = "tfnet_prior_sign"


def write_prior(adata: AnnData, edges: pd.DataFrame) -> None:
    """Store distinct edges: `source`, `target` (in `var_names`), `sign` (-1, 0 if unknown, 1), `confidence` (0, 1]."""
    columns, sources = pd.factorize(edges["source"].to_numpy(dtype=object), sort=True)
    where = (adata.var_names.get_indexer(edges["target"]), columns)
    confidence, sign = (
        sparse.csr_matrix((edges[name].to_numpy(dtype=float), where), shape=(adata.n_vars, len(sources)))
        for name in ("confidence", "sign")
    )
    adata.varm[PRIOR_KEY], adata.varm[_SIGN_KEY] = confidence, sign
    adata.uns[PRIOR_KEY] = {"sources": np.asarray(sources, dtype=object)}


def read_prior(adata: AnnData) -> pd.DataFrame | None:
    """The stored edges on the object's present genes, by source and target; None without a prior."""
    if PRIOR_KEY not in adata.uns:
        return None
    if PRIOR_KEY not in adata.varm or _SIGN_KEY not in adata.varm:
        raise StaleResultError("The prior is stale: its varm entries are gone. Call tn.pp.add_prior again.")
    confidence = sparse.coo_matrix(adata.varm[PRIOR_KEY])
    sign = sparse.csr_array(adata.varm[_SIGN_KEY])[confidence.row, confidence.col] if confidence.nnz else np.zeros(0)
    edges = pd.DataFrame(
        {
            "source": np.asarray(adata.uns[PRIOR_KEY]["sources"], dtype=object)[confidence.col],
            "target": adata.var_names.to_numpy(dtype=object)[confidence.row],
            "sign": sign.astype(int),
            "confidence": confidence.data,
        }
    )
    return edges.sort_values(["source", "target"], ignore_index=True)
