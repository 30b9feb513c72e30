"""Tables with one row per gene, or one row per sample."""

from __future__ import annotations

import re

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.times import states_time_with_unit
from tfnet.io import headers
from tfnet.io.assembly import Options, annotation_frame, assemble
from tfnet.io.numbers import is_number
from tfnet.io.sheets import SampleSheet
from tfnet.io.tables import Table

_ERROR_COLUMN = re.compile(r"(.+?)[ ._-](?:se|sem|stderr)", re.IGNORECASE)


def read_wide(table: Table, sheet: SampleSheet | None, options: Options) -> AnnData:
    """Genes are in rows, unless the options, the sheet or a column of times say otherwise."""
    if len(table.header) < 2:
        raise TfnetError(
            f"{table.name} has one column, {table.header[0][:60]!r}, so it is not an expression table. "
            "Separate the columns with tabs, commas or semicolons."
        )
    shares = np.array(table.number_shares(range(len(table.header))))
    listed = np.zeros(len(shares), dtype=bool)
    if options.genes_in == "columns" or (sheet is None and options.genes_in is None and _has_times(table)):
        return _read_genes_in_columns(table, shares, sheet, options)
    if sheet is not None:
        listed = sheet.lists(table.header)
        if options.genes_in is None and listed.sum() < max((shares >= 0.5).sum() / 2, 1):
            labels, coverage = _sample_column(table, shares, sheet)
            if coverage > listed.mean() and not (listed.any() and headers.names_genes(table.header[labels.name])):
                return _read_genes_in_columns(table, shares, sheet, options)
            if not listed.any():
                raise sheet.mismatch(
                    f"neither the columns of {table.name} ({examples(table.header[1:], 3)}) nor its rows "
                    f"({examples(labels, 3)}) have those names"
                )
    samples = _sample_columns(table, shares, listed, options)
    if sheet is None and _header_is_data(table, samples):
        raise TfnetError(
            f"{table.name} seems to have no header: its first row is {examples(table.header, 4)}. Add a row of sample "
            "names or, if that is one, call its first column 'gene'."
        )
    return read_genes_in_rows(table, samples, options)


def _has_times(table: Table) -> bool:
    """Whether a column gives each row's time, so that the rows are samples."""
    named = [column for column, name in enumerate(table.header) if headers.names_time(name)]
    if not named or any(headers.names_genes(name) or is_number(name) for name in table.header):
        return False
    return all(is_number(cell) or states_time_with_unit(cell) for cell in table.first_cells(named[:1])[0])


def _shape(name: str) -> str:
    """``a_0a`` for ``wt_12h``."""
    return re.sub(r"\d+", "0", re.sub(r"[^\W\d_]+", "a", name))


def _header_is_data(table: Table, samples: list[int]) -> bool:
    """Whether the first row is a gene and its values, rather than a corner and times or sample numbers."""
    corner, names = table.header[0], [table.header[column] for column in samples]
    if not corner or any(map(headers.names_genes, table.header)) or headers.names_design(corner):
        return False
    like_a_gene = _shape(corner) in map(_shape, table.first_cells([0])[0]) and not headers.names_samples(corner)
    return like_a_gene and all(is_number(name) or name in table.missing for name in names)


def _holds_values(shares: np.ndarray) -> np.ndarray:
    """Columns of numbers, and those after the first that have enough numbers for their text to be a fault."""
    numeric = ~(shares < 0.5)
    return numeric | (np.maximum.accumulate(shares > 0.5) & (shares >= 0.2))


def _sample_columns(table: Table, shares: np.ndarray, listed: np.ndarray, options: Options) -> list[int]:
    header = table.header
    is_sample = _holds_values(shares) & [not (headers.names_genes(n) or headers.names_gene_fact(n)) for n in header]
    # A column without any value is a failed sample if it stands among the samples.
    is_sample &= ~np.isnan(shares) | np.maximum.accumulate(is_sample & (shares >= 0.5))
    if listed.any():
        first = listed.argmax()
        is_sample[: max(np.flatnonzero(~is_sample[:first]), default=0)] = False
        is_sample &= ~np.isnan(shares)
    # Whole numbers in the first column are ids, unless it is named like its neighbour and the ids come later.
    named_alike = _shape(header[0]) == _shape(header[1])
    ids_follow = is_sample[1] and named_alike and any(map(headers.names_genes, header[2:]))
    if not ids_follow and all(re.fullmatch(r"\d*", cell) for cell in table.first_cells([0])[0]):
        is_sample[0] = False
    is_sample |= listed
    for name in [*options.annotations, *([options.gene_column] if options.gene_column else [])]:
        is_sample[headers.find_column(header, name, table.name)] = False
    if not is_sample.any():
        raise TfnetError(
            f"{table.name} has no column of expression values; its columns are {examples(header, 8)}. "
            "It needs a column of gene names and a column of numbers for each sample."
        )
    return np.flatnonzero(is_sample).tolist()


def _counts_rows(cells: pd.Series) -> bool:
    """Whether a column only numbers the rows, as R and pandas write them; gaps are rows that were filtered out."""
    return bool(cells.str.fullmatch(r"\d+").all())


def _gene_column(table: Table, text: pd.DataFrame, options: Options) -> int:
    if options.gene_column:
        return headers.find_column(table.header, options.gene_column, table.name)
    candidates = [column for column in text if not headers.names_gene_fact(table.header[column])] or list(text)
    first = candidates[0]
    named = [column for column in candidates if headers.names_genes(table.header[column])]
    numbering = re.fullmatch(r"|x|#|no\.?|n|row|index|unnamed: 0|\.\.\.1", table.header[first].lower())
    if numbering and len(candidates) > 1 and _counts_rows(text[first]):
        consecutive = (np.diff(text[first].astype(float)) == 1).all()
        rest = named or (candidates[1:] if consecutive else [])
        # Unnamed numbers that are neither consecutive nor beside unique names may be Entrez ids.
        if rest and (consecutive or text[rest[0]].is_unique):
            return rest[0]
    return named[0] if named and table.header[first] and not numbering and first > 0 else first


def read_genes_in_rows(table: Table, samples: list[int], options: Options) -> AnnData:
    """`samples` are the positions of the columns of values; all others describe genes."""
    others = sorted(set(range(len(table.header))) - set(samples))
    if not others:
        raise TfnetError(f"{table.name} has no column of gene names. Save it with the names in the first column.")
    named = [column for column in others if headers.names_genes(table.header[column])]
    text, values = table.split(samples, label=others[0] if table.header[others[0]] or not named else named[0])
    genes = _gene_column(table, text, options)
    facts = table.with_numbers(text[[c for c in text if c != genes and (table.header[c] or not _counts_rows(text[c]))]])
    var = annotation_frame(facts.set_axis([table.header[column] for column in facts], axis=1), text[genes])

    names = [table.header[column] for column in samples]
    errors = {match[1]: row for row, name in enumerate(names) if (match := _ERROR_COLUMN.fullmatch(name))}
    layers = {}
    if 2 * len(errors) == len(names) and set(errors) < set(names):
        rows = [row for row, name in enumerate(names) if name in errors]
        names = [names[row] for row in rows]
        values, layers = values[rows], {"se": values[[errors[name] for name in names]]}
    return assemble(values, annotation_frame(pd.DataFrame(), names), var, table.name, options, layers)


def _sample_column(table: Table, shares: np.ndarray, sheet: SampleSheet) -> tuple[pd.Series, float]:
    """The column whose cells the sheet lists best, and the share that it lists."""
    text = table.text(sorted({0, *np.flatnonzero(shares < 0.5)[:20].tolist()}))
    coverage = {column: sheet.lists(cells.tolist()).mean() for column, cells in text.items()}
    best = max(coverage, key=lambda column: (coverage[column], text[column].is_unique))
    return text[best], float(coverage[best])


def _read_genes_in_columns(table: Table, shares: np.ndarray, sheet: SampleSheet | None, options: Options) -> AnnData:
    header = table.header
    # Upper-case names are gene symbols, whatever they spell; "Time" and "batch" are not.
    design = [(headers.names_design(n) or headers.names_samples(n) or n == "rep") and not n.isupper() for n in header]
    is_gene = _holds_values(shares) & ~np.array(design)
    is_gene[[column for column, name in enumerate(header) if name in ("TIME", "REPLICATE", "BATCH", "SAMPLE")]] = False
    named = [column for column, name in enumerate(header) if not is_gene[column] and headers.names_samples(name)]
    label = int(_sample_column(table, shares, sheet)[0].name) if sheet else named[0] if named else 0
    is_gene[[label, *(headers.find_column(header, name, table.name) for name in options.annotations)]] = False
    is_gene[0] &= bool(header[0])
    if not is_gene.any():
        raise TfnetError(f"{table.name} has no column of expression values; its columns are {examples(header, 8)}.")
    genes = np.flatnonzero(is_gene).tolist()
    text, values = table.split(genes, label)
    facts = table.with_numbers(text[[c for c in text if header[c] and (c != label or design[c] > (c in named))]])
    obs = annotation_frame(facts.set_axis([header[column] for column in facts], axis=1), text[label])
    var = annotation_frame(pd.DataFrame(), [header[column] for column in genes])
    return assemble(np.ascontiguousarray(values.T), obs, var, table.name, options)
