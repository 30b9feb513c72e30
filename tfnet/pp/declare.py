"""Declaring an experiment."""

from __future__ import annotations

import warnings

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, TfnetWarning
from tfnet.experiment.data import dense
from tfnet.experiment.design import LABEL_ROLES, Design, has_design, read_design, write_design
from tfnet.experiment.libraries import describe_libraries, libraries_before_slicing, write_libraries
from tfnet.experiment.validation import pooled_courses, validate
from tfnet.models import scales


def setup(
    adata: AnnData,
    *,
    time: str,
    time_unit: str,
    scale: str,
    replicate: str | None = None,
    condition: str | None = None,
    control: str | None = None,
    batch: str | None = None,
    group: str | None = None,
    layer: str | None = None,
    se: str | None = None,
    gene_symbols: str | None = None,
    size_factors: str | None = None,
    cell_counts: str | None = None,
) -> None:
    """Declare the experiment and check it. Writes `uns["tfnet"]` and, for counts, `uns["tfnet_libraries"]`.

    Parameters
    ----------
    adata
        Samples x genes, dense or sparse. NaN is a missing value.
    time
        The `obs` column of times since the stimulus: numbers, or text such as `30 min` and `day 3`.
    time_unit
        `"s"`, `"min"`, `"h"` or `"d"`: the unit of plain numbers, and of every rate that you give or get.
    scale
        `"counts"`, `"linear"`, `"log2"`, `"log1p"` or `"log2_ratio"`.
    replicate
        The `obs` column of biological units: cultures, donors or animals.
    condition
        The `obs` column of treatments.
    control
        The untreated condition. Responses are relative to it.
    batch
        The `obs` column of batches, which get an offset for each gene.
    group
        The `obs` column of cell types or tissues, which are fitted apart.
    layer
        The layer that holds the expression, if not `X`.
    se
        The layer of standard errors, on the same scale. Without it they are estimated.
    gene_symbols
        The `var` column of symbols, which then work wherever a gene is named.
    size_factors
        The `obs` column of your own size factors for counts, in place of the median of ratios.
    cell_counts
        The `obs` column with the number of cells behind each sample. Samples of few cells weigh less.

    Examples
    --------
    >>> import anndata, numpy as np, tfnet as tn
    >>> adata = anndata.AnnData(np.array([[5.0, 9], [20, 8], [12, 9]]), obs={"hours": [0, 2, 4]})
    >>> tn.pp.setup(adata, time="hours", time_unit="h", scale="linear")
    >>> adata.tfnet.design.time
    'hours'
    """
    if not isinstance(adata, AnnData):
        raise TfnetError(f"setup takes an AnnData object, not {type(adata).__name__}. Read a table with tn.read().")
    if has_design(adata):
        read_design(adata)  # refuses a newer format, which must not be overwritten
    design = Design(
        time=time,
        time_unit=time_unit,
        scale=scale,
        replicate=replicate,
        condition=condition,
        control=None if control is None else str(control),
        batch=batch,
        group=group,
        layer=layer,
        se=se,
        gene_symbols=gene_symbols,
        size_factors=size_factors,
        cell_counts=cell_counts,
    )
    design = design.spelled_as_in(adata)
    samples = validate(adata, design)
    labels = [name for role in LABEL_ROLES if (name := getattr(design, role))]
    if design.condition is None and (fault := pooled_courses(adata.obs, design.time, *labels)):
        warnings.warn(
            f"{fault} Unless they had one treatment, declare it as the condition.", TfnetWarning, stacklevel=2
        )
    if design.scale == "counts" and design.size_factors is None:
        groups = samples.groupby("group").indices.values()
        write_libraries(adata, pd.concat([_libraries(adata, design, rows) for rows in groups]))
    write_design(adata, design)


def _libraries(adata: AnnData, design: Design, rows: np.ndarray) -> pd.DataFrame:
    """One group's size factors, unless those of a fuller table are known."""
    samples, counts = adata.obs_names[rows], dense(adata, design.layer, rows)
    if (earlier := libraries_before_slicing(adata, samples, counts)) is not None:
        return earlier
    if adata.n_vars < scales.MIN_NORMALISED_GENES:
        warnings.warn(
            f"{adata.n_vars} genes are too few to show the libraries' sizes, so all are taken as equal. "
            "Set up the whole table before you slice it, or give size_factors=.",
            TfnetWarning,
            stacklevel=3,
        )
    return describe_libraries(samples, counts, scales.size_factors(counts))
