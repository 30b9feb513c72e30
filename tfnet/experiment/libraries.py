"""Size factors that outlive a slice of genes.

The median of ratios presumes that most genes do not respond. In a slice to the responders, or to the training genes,
it would remove the response itself. So `setup` keeps the factors of the whole table.
"""

from __future__ import annotations

import numpy as np
import pandas as pd
from anndata import AnnData

LIBRARIES_KEY = "tfnet_libraries"
_ENOUGH_GENES, _ENOUGH_SHARE = 2000, 0.2


def _measured(counts: np.ndarray) -> np.ndarray:
    return np.count_nonzero(~np.isnan(counts), axis=1)


def describe_libraries(samples: pd.Index, counts: np.ndarray, factors: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame({"size_factor": factors, "genes": _measured(counts)}, index=samples)


def write_libraries(adata: AnnData, libraries: pd.DataFrame) -> None:
    columns = {name: column.to_numpy() for name, column in libraries.items()}
    adata.uns[LIBRARIES_KEY] = {"samples": libraries.index.to_numpy(dtype=object), **columns}


def libraries_before_slicing(adata: AnnData, samples: pd.Index, counts: np.ndarray) -> pd.DataFrame | None:
    """What `setup` saw of these samples, if too few of its genes are left to normalise them again."""
    if (stored := adata.uns.get(LIBRARIES_KEY)) is None:
        return None
    columns = {name: stored[name] for name in ("size_factor", "genes")}
    libraries = pd.DataFrame(columns, index=np.asarray(stored["samples"], dtype=object)).reindex(samples)
    now, then = _measured(counts).max(), libraries["genes"].max(skipna=False)
    return libraries if now < min(then, max(_ENOUGH_GENES, _ENOUGH_SHARE * then)) else None
