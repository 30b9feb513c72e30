"""Declaring an experiment."""

from __future__ import annotations

from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.experiment.design import Design, has_design, read_design, write_design
from tfnet.experiment.validation import validate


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
    """Declare the experiment and check it. Writes `uns["tfnet"]` and nothing else.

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
    validate(adata, design)
    write_design(adata, design)
