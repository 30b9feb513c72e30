"""What a method is shown of a task. Nothing here holds the truth."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import LABEL_ROLES, read_design, write_design
from tfnet.experiment.genes import GeneIndex
from tfnet.experiment.libraries import LIBRARIES_KEY
from tfnet.experiment.prior import write_prior
from tfnet.experiment.validation import matrix_of


def bare_copy(adata: AnnData) -> AnnData:
    """The values and columns that the design names, and nothing else: no prior, truth or earlier result."""
    design = read_design(adata)
    columns = [getattr(design, role) for role in ("time", *LABEL_ROLES, "size_factors", "cell_counts")]
    values = matrix_of(adata, design.layer).copy()
    layers = {name: matrix_of(adata, name).copy() for name in (design.layer, design.se) if name is not None}
    obs = adata.obs[list(dict.fromkeys(filter(None, columns)))].copy()
    symbols = [design.gene_symbols] if design.gene_symbols in adata.var else []
    bare = AnnData(values, obs=obs, var=adata.var[symbols].copy(), layers=layers)
    write_design(bare, design)
    if LIBRARIES_KEY in adata.uns:
        bare.uns[LIBRARIES_KEY] = dict(adata.uns[LIBRARIES_KEY])
    return bare


@dataclass(frozen=True)
class Split:
    """One run's input.

    Attributes
    ----------
    fold
        The fold's label; None without cross-validation.
    prior
        The edges that are given.
    genes
        The genes whose scores are kept from this run.
    blank
        The experiment without a prior, which all of a task's splits share.
    """

    fold: str | None
    prior: pd.DataFrame | None
    genes: pd.Index
    blank: AnnData

    def data(self) -> AnnData:
        """A fresh copy of the experiment, with the given edges as its prior."""
        adata = self.blank.copy()
        if self.prior is not None:
            write_prior(adata, self.prior)
        return adata


def assign_folds(folds: Any, eligible: np.ndarray, genes: GeneIndex, random_state: int | None) -> pd.Series:
    """The fold of each gene that has one, as text. Rows that share a symbol share a fold, or one would give away
    the other."""
    labels = genes.labels
    if isinstance(folds, Integral):
        names = np.unique(labels[eligible].to_numpy(dtype=str))
        if not 2 <= int(folds) <= len(names):
            raise TfnetError(
                f"folds is {folds}, and {len(names)} genes have an edge. Give from 2 to {len(names)} folds, so that "
                "no fold is without positives."
            )
        order = np.random.default_rng(random_state).permutation(len(names))
        by_label = pd.Series((order % int(folds) + 1).astype(str), index=names)
        return labels[eligible].map(by_label)
    if isinstance(folds, pd.DataFrame) and {"target", "fold"} <= set(folds.columns):
        folds = folds.set_index("target")["fold"]
    if not isinstance(folds, pd.Series | Mapping):
        raise TfnetError("folds is a number, each gene's fold (a Series or dict), or a table with target and fold.")
    given = pd.Series(folds).dropna().convert_dtypes().astype(str).rename("fold")
    found = genes.match(given.index).join(given, on="name").drop_duplicates(["position", "fold"])
    if found.empty:
        raise TfnetError(
            f"The folds name no gene of the data: {examples(given.index, 3)} against {examples(genes.ids, 3)}. "
            "Use the data's ids or symbols."
        )
    if (twice := found["position"].duplicated()).any():
        raise TfnetError(f"Genes {examples(found['name'][twice])} are in several folds. Give each gene one fold.")
    found = found.sort_values("position")
    return pd.Series(found["fold"].to_numpy(dtype=object), index=genes.ids[found["position"]])
