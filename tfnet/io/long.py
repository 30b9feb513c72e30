"""Tables with one row per measurement."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.io import headers
from tfnet.io.assembly import Options, annotation_frame, assemble
from tfnet.io.sheets import SampleSheet
from tfnet.io.tables import MAX_CELLS, Table

_MAX_COLUMNS = 100


@dataclass(frozen=True)
class LongColumns:
    """Positions in the header. Without a column of sample names, the design's columns name a sample together."""

    gene: int
    sample: list[int]
    value: int


def find_long_columns(table: Table, sheet: SampleSheet | None, options: Options) -> LongColumns | None:
    """The columns of a long table; None for a wide one."""
    header = table.header
    if options.long:
        gene, sample, value = (headers.find_column(header, name, table.name) for name in options.long)
        if len({gene, sample, value}) < 3:
            raise TfnetError("long must name three different columns: those of the genes, the samples and the values.")
        return LongColumns(gene, [sample], value)
    if options.genes_in or not 3 <= len(header) <= _MAX_COLUMNS:
        return None
    columns = range(len(header))
    shares = table.number_shares(columns)
    genes = [c for c in columns if headers.names_genes(header[c])]
    if options.gene_column:
        genes = [headers.find_column(header, options.gene_column, table.name)]
    design = [c for c in columns if headers.names_design(header[c]) or header[c].lower() == "rep"]
    samples = [c for c in columns if headers.names_samples(header[c])][:1]
    numeric = [c for c in columns if shares[c] >= 0.5 and header[c] and c not in (*genes, *design, *samples)]
    values = [c for c in numeric if headers.names_values(header[c])] or (numeric if len(numeric) == 1 else [])
    if not values:
        return None
    labels = [c for c in columns if c not in numeric and header[c]]
    if sheet is not None and not samples:
        cells = table.first_cells(labels)
        samples = [c for c, some in zip(labels, cells, strict=True) if sheet.lists(list(set(some))).mean() > 0.5][:1]
    if not samples and any(headers.names_time(header[c]) for c in design):
        samples = design
    genes = [c for c in genes if c not in samples] or [c for c in labels if c not in (*samples, *design)]
    return LongColumns(genes[0], samples, values[0]) if genes and samples else None


def read_long(table: Table, columns: LongColumns, options: Options) -> AnnData:
    """Other columns go to `obs` or `var` if each sample or gene has one value there, and else to layers."""
    header = table.header
    shares = table.number_shares(range(len(header)))
    measured = [columns.value] + [
        column
        for column, name in enumerate(header)
        if column not in (columns.value, columns.gene, *columns.sample)
        and (headers.names_values(name) or headers.names_errors(name))
        and shares[column] >= 0.5
    ]
    text, values = table.split(measured, columns.gene)
    labels = text[columns.sample[0]]
    for column in columns.sample[1:]:
        labels = labels + "_" + text[column]
    sample_of, samples = pd.factorize(labels)
    gene_of, genes = pd.factorize(text[columns.gene])
    if len(samples) * len(genes) > min(MAX_CELLS, max(1000 * len(text), 10**6)):
        raise TfnetError(
            f"{table.name} has {len(genes):,} genes and {len(samples):,} samples in only {len(text):,} rows. "
            "Name the columns of genes, samples and values with long=(gene, sample, value)."
        )
    repeated = pd.Index(sample_of * len(genes) + gene_of).duplicated()
    if repeated.any():
        row = repeated.argmax()
        raise TfnetError(
            f"{table.name} has duplicate rows for gene {genes[gene_of[row]]!r} in sample {samples[sample_of[row]]!r} "
            f"(line {text.index[row]}), a sample being named by {examples(header[c] for c in columns.sample)}. "
            "Keep one row for each, or name better columns with long=(gene, sample, value)."
        )
    matrices = np.full((len(measured), len(samples), len(genes)), np.nan)
    matrices[:, sample_of, gene_of] = values

    named_by = [c for c in columns.sample if not headers.names_design(header[c]) and len(columns.sample) == 1]
    facts = text.drop(columns=[columns.gene, *named_by])
    facts = facts[[column for column in facts if header[column]]]
    obs = _facts_by(table, facts, sample_of, samples)
    var = _facts_by(table, facts[[column for column in facts if header[column] not in obs]], gene_of, genes)
    for column in facts:
        if headers.names_design(header[column]) and header[column] not in obs:
            raise TfnetError(
                f"In {table.name}, column {header[column]!r} differs between rows of one sample. Correct it, or give "
                "each sample its own name."
            )
    names = ["se" if headers.names_errors(header[c]) else header[c].replace("/", "_") for c in measured[1:]]
    return assemble(matrices[0], obs, var, table.name, options, dict(zip(names, matrices[1:], strict=True)))


def _facts_by(table: Table, facts: pd.DataFrame, codes: np.ndarray, names: pd.Index) -> pd.DataFrame:
    """The columns that have one value for each name."""
    first = np.unique(codes, return_index=True)[1]
    constant = [c for c, cells in facts.items() if (cells.to_numpy() == cells.to_numpy()[first][codes]).all()]
    frame = table.with_numbers(facts[constant].iloc[first])
    return annotation_frame(frame.set_axis([table.header[column] for column in constant], axis=1), names)
