"""Bioconductor's containers, saved by R, as AnnData."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError, examples
from tfnet.io._rdata import frame, load, quiet_floats

_USUAL_ASSAYS = ("counts", "exprs")


def read_r_objects(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Every object of an R data file, by name. Data frames become pandas tables; nothing in the file is run."""
    return load(Path(path))


def read_r(path: str | os.PathLike[str], *, name: str | None = None) -> AnnData:
    """Read an ExpressionSet, a SummarizedExperiment (or a subclass), a DGEList or a matrix saved by R.

    Parameters
    ----------
    path
        An ``.rds``, ``.rda`` or ``.RData`` file.
    name
        The object to read, where the file holds several experiments.

    Returns
    -------
    Samples x genes. ``X`` is the assay ``counts`` or ``exprs``, or else the first; other numeric ones are layers.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.io.read_r("experiments.RData", name="dds")  # doctest: +SKIP
    """
    objects = read_r_objects(path)
    found = [key for key, value in objects.items() if _is_experiment(value)]
    # A workspace often keeps loose matrices beside the experiment that was built from them.
    found = found or [key for key, value in objects.items() if _is_named_matrix(value)]
    if name is not None:
        if not (_is_experiment(objects.get(name)) or _is_named_matrix(objects.get(name))):
            raise TfnetError(f"{path} holds no experiment named {name!r}. It holds {examples(found or objects)}.")
        found = [name]
    if not found:
        raise TfnetError(
            f"{path} holds no ExpressionSet, SummarizedExperiment, DGEList or matrix with row and column names; "
            f"its objects are {examples(objects)}. Save one of those, or write the table with write.csv."
        )
    if len(found) > 1:
        raise TfnetError(
            f"{path} holds several experiments: {examples(found)}. Choose one with tn.io.read_r(path, name=...)."
        )
    try:
        return to_anndata(objects[found[0]])
    except (AttributeError, KeyError) as error:
        raise TfnetError(
            f"The {_r_class(objects[found[0]])} in {path} is not laid out as tfnet knows it ({error}). In R, take one "
            "experiment from it with as(x, 'SummarizedExperiment') or updateObject(x), and save that."
        ) from error


def to_anndata(experiment: Any) -> AnnData:
    """One object of `read_r_objects` as samples x genes."""
    if hasattr(experiment, "assayData"):
        return _assemble(experiment.assayData, experiment.phenoData.data, experiment.featureData.data)
    if hasattr(experiment, "colData"):
        return _summarized_experiment(experiment)
    if isinstance(experiment, Mapping):
        return _assemble({"counts": experiment["counts"]}, experiment["samples"], experiment.get("genes"))
    return _assemble({"": experiment}, None, None)


def _is_experiment(value: Any) -> bool:
    if isinstance(value, Mapping):
        return _is_named_matrix(value.get("counts")) and isinstance(value.get("samples"), pd.DataFrame)
    return not isinstance(value, pd.DataFrame) and (hasattr(value, "assayData") or hasattr(value, "colData"))


def _is_named_matrix(value: Any) -> bool:
    return all(names is not None for names in _dimnames(value))


def _dimnames(matrix: Any) -> list[Any]:
    if _r_class(matrix) == "dgCMatrix":
        return list(matrix.Dimnames.values() if isinstance(matrix.Dimnames, Mapping) else matrix.Dimnames)
    if getattr(matrix, "ndim", 0) == 2 and hasattr(matrix, "coords"):
        return [matrix.coords[axis].values if axis in matrix.coords else None for axis in matrix.dims]
    return [None, None]


def _r_class(value: Any) -> str:
    return str(getattr(value, "class", [type(value).__name__])[0])


def _summarized_experiment(experiment: Any) -> AnnData:
    holder = experiment.assays
    # Before Bioconductor 3.10 the assays sat in a reference class, that is, in an environment.
    assays = (holder.data if hasattr(holder, "data") else getattr(holder, ".xData")[".->data"]).listData
    if not isinstance(assays, Mapping):
        assays = {f"assay{number}": assay for number, assay in enumerate(assays, start=1)}
    rows = getattr(experiment, "rowRanges", None)
    if rows is None:
        genes = _s4_frame(experiment.elementMetadata, experiment.NAMES)
    else:
        ranges = rows.partitioning if hasattr(rows, "partitioning") else rows.ranges
        genes = _s4_frame(rows.elementMetadata, ranges.NAMES)
    return _assemble(assays, _s4_frame(experiment.colData, experiment.colData.rownames), genes)


def _s4_frame(table: Any, names: np.ndarray | None) -> pd.DataFrame:
    return frame(table.listData, pd.RangeIndex(1, table.nrows[0] + 1) if names is None else pd.Index(names))


def _values(assay: Any, name: str) -> np.ndarray | sparse.csr_matrix:
    """An R genes x samples matrix, transposed."""
    if _r_class(assay) == "dgCMatrix":
        return sparse.csr_matrix((assay.x, assay.i, assay.p), shape=tuple(assay.Dim[::-1]))
    if not _is_numeric_matrix(assay):
        raise TfnetError(
            f"The assay {name!r} is not a numeric matrix held in the file. In R, replace it with as.matrix() of itself."
        )
    values = assay if isinstance(assay, np.ndarray) else assay.to_numpy()
    return quiet_floats(values.T)


def _is_numeric_matrix(assay: Any) -> bool:
    if isinstance(assay, pd.DataFrame):
        return all(dtype.kind in "fiub" for dtype in assay.dtypes)
    return _r_class(assay) == "dgCMatrix" or (getattr(assay, "ndim", 0) == 2 and assay.dtype.kind in "fiub")


def _axis(table: pd.DataFrame | None, names: Any, size: int, what: str) -> pd.DataFrame:
    table = pd.DataFrame(index=pd.RangeIndex(1, size + 1)) if table is None or len(table) != size else table
    if names is not None and (isinstance(table.index, pd.RangeIndex) or set(names) != set(table.index)):
        table = table.set_axis(names)
    elif names is not None and table.index.is_unique:
        table = table.loc[names]
    if table.index.hasnans or not table.index.is_unique:
        raise TfnetError(
            f"The {what} names are missing or repeated: {examples(table.index[table.index.duplicated()].unique())}. "
            f"In R, give each {what} an id of its own, for example with make.unique()."
        )
    return table.set_axis(table.index.astype(str))


def _assemble(assays: Mapping[str, Any], samples: pd.DataFrame | None, genes: pd.DataFrame | None) -> AnnData:
    if not assays:
        raise TfnetError("The experiment has no assay. Save it again with its expression matrix.")
    main = next(name for name in (*_USUAL_ASSAYS, *assays) if name in assays)
    values = _values(assays[main], main)
    gene_names, sample_names = _dimnames(assays[main])
    return AnnData(
        values,
        obs=_axis(samples, sample_names, values.shape[0], "sample"),
        var=_axis(genes, gene_names, values.shape[1], "gene"),
        layers={
            str(name): _values(assay, name)
            for name, assay in assays.items()
            if name != main and _is_numeric_matrix(assay)
        },
    )
