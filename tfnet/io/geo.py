"""GEO's series matrix and DataSet (GDS) SOFT files."""

from __future__ import annotations

import re
from collections import defaultdict

import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.io.assembly import Options, annotation_frame
from tfnet.io.layout import split_rows
from tfnet.io.source import Source
from tfnet.io.tables import Table
from tfnet.io.wide import read_genes_in_rows

_SAMPLE_FIELDS = re.compile(r"title|source_name_ch\d|organism_ch\d|platform_id|description")
_ABOUT = re.compile(
    r"!(?:Series|dataset)_(title|geo_accession|value_type|platform|sample_organism)\s*=?\s*\"?(.*?)\"?\s*"
)


def is_geo(source: Source) -> bool:
    starts = ("^database", "^dataset", "^series", "!series_", "!sample_")
    return any(line.lstrip(' "').lower().startswith(starts) for line in source.lines[:5])


def read_geo(source: Source, options: Options) -> AnnData:
    start, stop = _table_span(source)
    if stop - start < 2:
        raise TfnetError(
            f"{source.name} describes samples but holds no values, as is usual for RNA-seq. Download the series' table "
            "of counts from GEO and read that, with this file as its sample sheet."
        )
    table = Table(source, span=(start, stop), decimal=options.decimal, missing=options.missing)
    samples = [column for column, name in enumerate(table.header) if re.fullmatch(r"GSM\d+", name, re.IGNORECASE)]
    if not samples:
        raise TfnetError(f"{source.name} has no GSM column; its columns are {examples(table.header)}.")
    adata = read_genes_in_rows(table, samples, options)
    adata.obs = annotation_frame(geo_samples(source).reindex(adata.obs_names), adata.obs_names)
    adata.uns["geo"] = {match[1]: match[2] for line in source.lines[:start] if (match := _ABOUT.fullmatch(line))}
    return adata


def _table_span(source: Source) -> tuple[int, int]:
    marks = {
        match[1].lower(): (match[0], position)
        for position, line in enumerate(source.lines)
        if "!" in line[:2] and (match := re.search(r"!(?:series_matrix|dataset)_table_(begin|end)", line, re.I))
    }
    if not marks and any(line.startswith("^SERIES") for line in source.lines):
        raise TfnetError(f"{source.name} is a series' family file. Download its series matrix from GEO instead.")
    if len(marks) < 2:
        raise TfnetError(f"{source.name} is truncated: the line that ends its table is missing. Download it again.")
    return marks["begin"][1] + 1, marks["end"][1]


def geo_samples(source: Source) -> pd.DataFrame:
    """What a GEO file says about its samples, indexed by accession."""
    facts: dict[str, dict[str, str]] = defaultdict(dict)
    opening = [line.strip() for line in source.lines if line.startswith(("!", '"!', "^", "#"))]
    _add_series_facts(facts, [line for line in opening if line.lstrip('"').startswith("!Sample_")], source.name)
    subset: dict[str, str] = {}
    for line in [*opening, "^"]:
        key, _, value = (part.strip() for part in line.partition("="))
        if key.startswith("!subset_"):
            subset[key.removeprefix("!subset_")] = value
        elif key.startswith("^"):
            for sample in re.findall(r"GSM\d+", subset.get("sample_id", "")):
                facts[sample][subset.get("type", "subset")] = subset.get("description", "")
            subset = {}
        elif key.startswith("#GSM"):
            facts[key[1:]]["title"] = re.sub(r"^Value for GSM\d+: |; src:.*", "", value)
    return pd.DataFrame(list(facts.values()), index=pd.Index(list(facts), dtype=object), dtype=object)


def _add_series_facts(facts: dict[str, dict[str, str]], lines: list[str], name: str) -> None:
    rows = [next(split_rows([line], "\t")) for line in lines]
    accessions = next((list(filter(None, row[1:])) for row in rows if row[0] == "!Sample_geo_accession"), [])
    if rows and not accessions:
        raise TfnetError(f"{name} is truncated or damaged: it has no !Sample_geo_accession line. Download it again.")
    for field, *cells in rows:
        field = field.removeprefix("!Sample_")
        channel = "_ch2" if field.endswith("_ch2") else ""
        for sample, cell in zip(accessions, cells, strict=False):
            # One line may hold a different characteristic for each sample, so each cell's own label counts.
            if field.startswith("characteristics") and cell:
                label, colon, value = cell.partition(":")
                facts[sample].setdefault(
                    (label.strip() if colon else "characteristics") + channel, value.strip() or cell
                )
            elif _SAMPLE_FIELDS.fullmatch(field):
                facts[sample].setdefault(field.removesuffix("_ch1"), cell)
