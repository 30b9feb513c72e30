"""GCT files, versions 1.2 and 1.3."""

from __future__ import annotations

import re
from dataclasses import replace

import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.io.assembly import Options, annotation_frame
from tfnet.io.layout import split_rows
from tfnet.io.source import Source
from tfnet.io.tables import Table
from tfnet.io.wide import read_genes_in_rows


def is_gct(source: Source) -> bool:
    return bool(re.fullmatch(r'\s*"?#1\.[23]["\s]*', source.lines[0]))


def read_gct(source: Source, options: Options) -> AnnData:
    sizes = source.lines[1].replace('"', "").split() if len(source.lines) > 3 else []
    if len(sizes) not in (2, 4) or not all(re.fullmatch("[0-9]{1,9}", size) for size in sizes):
        raise TfnetError(f"{source.name} is truncated or not a GCT file: line 2 must count its genes and samples.")
    n_genes, n_samples, n_gene_facts, n_sample_facts = map(int, [*sizes, "1", "0"][:4])
    fact_lines = source.lines[3 : 3 + n_sample_facts]
    lines = source.lines[:3] + [""] * len(fact_lines) + source.lines[3 + n_sample_facts :]
    table = Table(replace(source, lines=lines), span=(2, len(lines)), decimal=options.decimal, missing=options.missing)
    first = 1 + n_gene_facts
    if (len(table), len(table.header) - first) != (n_genes, n_samples) or not n_samples:
        raise TfnetError(
            f"{source.name} announces {n_genes:,} genes and {n_samples:,} samples, but holds {len(table):,} and "
            f"{max(len(table.header) - first, 0):,}. It is truncated or, if edited, line 2 needs correcting."
        )
    adata = read_genes_in_rows(table, list(range(first, first + n_samples)), options)
    if fact_lines and adata.n_obs == n_samples:
        rows = [(next(split_rows([line], "\t")) + [""] * len(table.header)) for line in fact_lines]
        facts = pd.DataFrame({row[0]: row[first : first + n_samples] for row in rows}, dtype=object)
        adata.obs = annotation_frame(table.with_numbers(facts), adata.obs_names)
    return adata
