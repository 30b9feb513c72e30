"""`tfnet.read`: one entry for every expression format."""

from __future__ import annotations

import logging
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import DESIGN_KEY, check_format
from tfnet.experiment.times import states_time_with_unit
from tfnet.io.assembly import Options, annotation_frame
from tfnet.io.gct import is_gct, read_gct
from tfnet.io.geo import geo_samples, is_geo, read_geo
from tfnet.io.long import find_long_columns, read_long
from tfnet.io.quants import read_quants
from tfnet.io.sheets import SampleSheet, match_names, samples_from_names, without_alignment_path
from tfnet.io.source import R_SUFFIXES, PathLike, format_suffix, load, locate, opened
from tfnet.io.tables import Table
from tfnet.io.wide import read_wide

logger = logging.getLogger("tfnet")


def read(
    path: PathLike,
    samples: PathLike | pd.DataFrame | None = None,
    *,
    pattern: str | None = None,
    subset: bool = False,
    se: PathLike | None = None,
    tx2gene: PathLike | pd.DataFrame | None = None,
    sheet: str | None = None,
    genes_in: str | None = None,
    long: Sequence[str] | None = None,
    gene_column: str | None = None,
    annotations: Sequence[str] = (),
    duplicates: str = "error",
    allow_dates: bool = False,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    encoding: str | None = None,
) -> AnnData:
    """Read expression data as samples x genes.

    Takes h5ad and zarr; CSV, TSV and Excel tables, compressed or not, wide or long; featureCounts, GCT and STEM/DREM
    tables; GEO series matrix and DataSet files; R's ExpressionSet and SummarizedExperiment; and a folder of Salmon or
    kallisto results. Columns that describe genes go to `var`. A file that can be read in two ways is an error.

    Parameters
    ----------
    path
        The file or folder.
    samples
        The sample sheet, which goes to `obs`: a table, a GEO series matrix or a DataFrame. It is matched by name,
        through whichever column (or the index) holds the samples' names.
    pattern
        Take columns of `obs` from the samples' names, as in ``"{condition}_{time}_{replicate}"``.
        See :func:`tfnet.io.samples_from_names`.
    subset
        Leave out the samples that the sheet does not list. By default they are an error.
    se
        A table of standard errors with the same genes and samples, in any order. It becomes the layer ``"se"``.
    tx2gene
        For Salmon and kallisto: a table of transcripts and their genes.
    sheet
        The sheet of a workbook, or the object in an R file. ``"book.xlsx#name"`` works for every path.
    genes_in
        ``"rows"`` or ``"columns"``. By default rows, unless the sample sheet names the rows or a column holds times.
    long
        The columns of genes, samples and values in a long table, if their names are unusual.
    gene_column
        The column of gene ids, if not the first.
    annotations
        Columns of numbers that are not expression, if their names are unusual.
    duplicates
        For genes with several rows: ``"error"``, ``"sum"``, ``"mean"``, ``"highest"`` (keep the row with the highest
        mean) or ``"rename"`` (keep all). Any rule but ``"error"`` leaves out rows that have no gene name.
    allow_dates
        Accept gene names that Excel turned into dates.
    decimal
        ``"."`` or ``","``, where the file leaves it open.
    missing
        Further text that marks a missing value, beside an empty cell, ``NA``, ``NaN``, ``#N/A`` and ``null``.
    encoding
        For text files that are neither UTF-8 nor UTF-16, such as ``"cp1252"``.

    Returns
    -------
    An AnnData, ready for :func:`tfnet.pp.setup`. Missing values are NaN.

    Examples
    --------
    >>> import pathlib, tempfile, tfnet as tn
    >>> path = pathlib.Path(tempfile.mkdtemp(), "counts.csv")
    >>> _ = path.write_text("gene,length,wt_0h,wt_2h\\nMDM2,7490,12,85\\nACTB,1812,950,910\\n")
    >>> adata = tn.read(path, pattern="{condition}_{time}")
    >>> adata.obs["time"].tolist(), adata.var["length"].tolist(), adata.X.tolist()
    (['0h', '2h'], [7490, 1812], [[12.0, 950.0], [85.0, 910.0]])
    """
    options = Options(
        genes_in,
        long,
        gene_column,
        _several(annotations),
        duplicates,
        allow_dates,
        decimal,
        _several(missing),
        encoding,
    )
    file, sheet_in_path = locate(path)
    sample_sheet = None if samples is None else _read_sample_sheet(samples, encoding)
    adata = _read_any(file, sheet or sheet_in_path, sample_sheet, tx2gene, options)
    if sample_sheet is not None:
        adata = sample_sheet.attach(adata, file.name, subset)
    if se is not None:
        adata.layers["se"] = _read_errors(se, adata, options)
    if pattern is not None:
        for column, parts in samples_from_names(adata.obs_names, pattern).items():
            adata.obs[column] = annotation_frame(parts.to_frame(), adata.obs_names).iloc[:, 0]
    logger.info("Read %s samples x %s genes from %s", f"{adata.n_obs:,}", f"{adata.n_vars:,}", file.name)
    return adata


def _several(names: Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _read_any(
    file: Path, part: str | None, sheet: SampleSheet | None, tx2gene: PathLike | pd.DataFrame | None, options: Options
) -> AnnData:
    suffix = format_suffix(file)
    if suffix in (".h5ad", ".zarr") or (file / "zarr.json").exists() or (file / ".zgroup").exists():
        adata = _read_anndata(file)
        if DESIGN_KEY in adata.uns:
            check_format(int(adata.uns[DESIGN_KEY]["format_version"]))
        return adata
    if file.is_dir():
        return read_quants(file, tx2gene, options)
    if tx2gene is not None:
        raise TfnetError(f"tx2gene is for a folder of Salmon or kallisto results, but {file.name} is a file.")
    if suffix in R_SUFFIXES:
        from tfnet.io.r import read_r

        return read_r(file, name=part)
    source = load(file, part, options.encoding)
    if is_geo(source):
        return read_geo(source, options)
    if is_gct(source):
        adata = read_gct(source, options)
    else:
        table = Table(source, decimal=options.decimal, missing=options.missing)
        columns = find_long_columns(table, sheet, options)
        adata = read_long(table, columns, options) if columns else read_wide(table, sheet, options)
    if sheet is None:
        _use_sample_names(adata)
    return adata


def _use_sample_names(adata: AnnData) -> None:
    """Without a sheet, shorten featureCounts' paths, and take times from names such as STEM's ``0.5h``."""
    short = pd.Index(list(map(without_alignment_path, adata.obs_names)), dtype=object)
    if short.is_unique and all(short) and (short != adata.obs_names).any():
        adata.obs["file"] = adata.obs_names
        adata.obs_names = short
    if "time" not in adata.obs and all(name == "0" or states_time_with_unit(name) for name in adata.obs_names):
        adata.obs["time"] = adata.obs_names


def _read_anndata(file: Path) -> AnnData:
    if file.suffix.lower() != format_suffix(file):  # compressed, as GEO serves them
        with tempfile.TemporaryDirectory() as folder:
            with opened(file) as stream, Path(folder, file.stem).open("wb") as unpacked:
                shutil.copyfileobj(stream, unpacked)
            return _read_anndata(Path(folder, file.stem))
    try:
        return anndata.read_zarr(file) if file.is_dir() else anndata.read_h5ad(file)
    except MemoryError:
        raise TfnetError(f"{file.name} does not fit in memory. Open it with anndata.read_h5ad(backed='r').") from None
    except Exception as error:  # h5py, zarr and anndata have no common error for a bad file
        raise TfnetError(
            f"{file.name} is empty, truncated or not an AnnData file ({str(error).partition(chr(10))[0]}). "
            "Save or download it again."
        ) from None


def _read_sample_sheet(samples: PathLike | pd.DataFrame, encoding: str | None) -> SampleSheet:
    if isinstance(samples, pd.DataFrame):
        return SampleSheet(samples, "the DataFrame")
    source = load(samples, encoding=encoding)
    if is_geo(source):
        return SampleSheet(geo_samples(source), source.name)
    table = Table(source)
    text = table.text().reset_index(drop=True)
    return SampleSheet(table.with_numbers(text).set_axis(table.header, axis=1), source.name, text)


def _read_errors(path: PathLike, adata: AnnData, options: Options) -> np.ndarray:
    if options.duplicates != "error":
        raise TfnetError("Standard errors cannot follow merged genes. Give se= tables with unique gene ids.")
    file, part = locate(path)
    ours = SampleSheet(pd.DataFrame({"sample": adata.obs_names}), "the expression table")
    errors = _read_any(file, part, ours, None, replace(options, annotations=(), long=None))
    if not errors.var_names.is_unique:
        raise TfnetError(f"The standard errors in {file.name} have duplicate gene names.")
    rows = match_names(list(adata.obs_names), list(errors.obs_names))
    columns = errors.var_names.get_indexer(adata.var_names)
    for what, names, found in (("samples", adata.obs_names, rows), ("genes", adata.var_names, columns)):
        if (found < 0).any():
            raise TfnetError(
                f"The standard errors in {file.name} lack {what} of the expression table: {examples(names[found < 0])}."
            )
    return errors[rows, columns].to_df().to_numpy(dtype=float, copy=True)
