"""From parsed values and annotations to an AnnData with sound names."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.utils import make_index_unique

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.io.headers import names_genes

DUPLICATE_RULES = ("error", "sum", "mean", "highest", "rename")

_MONTH = "(?:jan|feb|mar|mrz|mär|apr|may|mai|jun|jul|aug|sep|sept|oct|okt|nov|dec|dez)"
_DATE = re.compile(
    rf"\d\d?(?:[-/ ]|\. ?){_MONTH}\.?(?:[-/ ]\d{{2,4}})?|{_MONTH}[-/ ]\d\d(?:\d\d)?"
    r"|\d{4}-\d\d-\d\d(?:[ T][\d:]+)?|\d\d?([/.])\d\d?\1\d{2,4}",
    re.IGNORECASE,
)
_SERIAL_DATE = re.compile(r"3[6-9]\d{3}|4\d{4}")
# Rows that HTSeq, STAR and spreadsheet users put among the genes.
_TALLY = re.compile(r"__[a-z_]+|N_(?:unmapped|multimapping|noFeature|ambiguous)|(?i:(?:grand )?totals?:?)|Sum")
_BLANK = ("", "NA", "N/A", "#N/A", "NaN", "nan")


@dataclass(frozen=True)
class Options:
    """The arguments of :func:`tfnet.read` that say how to take a table."""

    genes_in: str | None = None
    long: Sequence[str] | None = None
    gene_column: str | None = None
    annotations: Sequence[str] = ()
    duplicates: str = "error"
    allow_dates: bool = False
    decimal: str | None = None
    missing: Sequence[str] = ()
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.genes_in not in (None, "rows", "columns"):
            raise TfnetError(f"genes_in is {self.genes_in!r}; it must be 'rows' or 'columns'.")
        if self.duplicates not in DUPLICATE_RULES:
            raise TfnetError(f"duplicates is {self.duplicates!r}; it must be one of {examples(DUPLICATE_RULES)}.")
        if self.long is not None and (isinstance(self.long, str | bool) or len(self.long) != 3):
            raise TfnetError("long must name three columns: those of the genes, the samples and the values.")


def annotation_frame(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """`frame` as an `obs` or `var` that can be saved: usable column names, and text with gaps as categories."""
    titles = [str(title).strip().replace("/", "_") or "unnamed" for title in frame.columns]
    columns = {}
    for title, (_, cells) in zip(make_index_unique(pd.Index(titles, dtype=object)), frame.items(), strict=True):
        columns[title] = cells.array
        if cells.dtype == object or isinstance(cells.dtype, pd.StringDtype):
            blank = (cells.isna() | cells.isin(_BLANK)).to_numpy()
            text = np.array([str(cell) for cell in cells], dtype=object)
            if names_genes(title):  # R writes NA for each unknown symbol, but a lone NA or nan is a gene
                blank = blank & (cells.isna() | (text == "") | cells.duplicated(keep=False)).to_numpy()
            categories = pd.Index(sorted(set(text[~blank])), dtype=object)
            columns[title] = (
                pd.Categorical.from_codes(categories.get_indexer(text), categories) if blank.any() else text
            )
    return pd.DataFrame(columns, index=pd.Index(list(names), dtype=object))


def assemble(
    values: np.ndarray,
    obs: pd.DataFrame,
    var: pd.DataFrame,
    source: str,
    options: Options,
    layers: dict[str, np.ndarray] | None = None,
) -> AnnData:
    """Samples x genes, once the names on both axes are known to be sound."""
    layers = layers or {}
    if (obs.index == "").any():
        raise TfnetError(f"Sample {list(obs.index).index('') + 1} of {source} has values but no name. Name it.")
    if not obs.index.is_unique:
        repeated = obs.index[obs.index.duplicated()].unique()
        raise TfnetError(f"{source} has duplicate sample names: {examples(repeated)}. Give each sample its own name.")
    if not options.allow_dates:
        _check_dates(var, source)

    dropped = var.index.isin(list(filter(_TALLY.fullmatch, var.index.tolist())))
    if dropped.any():
        obs = obs.assign(**{var.index[row].strip("_"): values[:, row] for row in np.flatnonzero(dropped)})
    if (unnamed := var.index == "").any():
        if options.duplicates == "error" and not np.isnan(values[:, unnamed]).all():
            raise TfnetError(
                f"{source} has {unnamed.sum():,} genes with values but no name, first gene number "
                f"{unnamed.argmax() + 1}. Name them, or take names from another column with gene_column=. "
                "Any rule for duplicates=, such as 'highest', leaves them out."
            )
        dropped |= unnamed
    if dropped.all():
        raise TfnetError(f"{source} has no genes. Check that it is an expression table.")
    if dropped.any():
        values, var = values[:, ~dropped], var[~dropped]
        layers = {name: layer[:, ~dropped] for name, layer in layers.items()}
    if not var.index.is_unique:
        values, var, layers = _resolve_duplicates(values, var, layers, options.duplicates, source)
    return AnnData(values, obs=obs, var=var, layers=layers)


def _dates_among(names: Sequence[str]) -> list[str]:
    numeric = [name for name in names if name.isdigit()]
    # Among symbols, 44256 is 1 March 2021 as Excel counts days. Among Entrez ids it is a gene.
    serials = list(filter(_SERIAL_DATE.fullmatch, numeric))
    return list(filter(_DATE.fullmatch, names)) + (serials if len(numeric) == len(serials) < len(names) / 2 else [])


def _check_dates(var: pd.DataFrame, source: str) -> None:
    cause = "Excel turns gene names such as MARCH1 and SEPT2 into dates"
    if dates := _dates_among(var.index.tolist()):
        raise TfnetError(
            f"{source} has dates for gene names: {examples(dates)}. {cause}. Restore the names from the original "
            "file, importing that column as text, or keep the dates as names with allow_dates=True."
        )
    for column in var.columns:
        holds_names = re.search("symbol|name", column, re.IGNORECASE) and var[column].dtype.kind == "O"
        if holds_names and (dates := _dates_among(var[column].dropna().unique().tolist())):
            message = f"Column {column!r} of {source} holds dates: {examples(dates)}. {cause}; use their ids."
            warnings.warn(message, TfnetWarning, stacklevel=2)


def _resolve_duplicates(
    values: np.ndarray, var: pd.DataFrame, layers: dict[str, np.ndarray], rule: str, source: str
) -> tuple[np.ndarray, pd.DataFrame, dict[str, np.ndarray]]:
    if rule == "error":
        repeated = var.index[var.index.duplicated()].unique()
        raise TfnetError(
            f"{source} has duplicate gene names ({len(repeated):,}): {examples(repeated)}. Take unique ids from "
            "another column with gene_column=, or say how to merge them with duplicates='sum' (counts), 'mean', "
            "'highest' (the most expressed row) or 'rename'."
        )
    if rule == "rename":
        return values, var.assign(original_name=var.index).set_axis(make_index_unique(var.index)), layers
    if rule == "highest":
        level = pd.DataFrame(values).mean().fillna(-np.inf)
        rows = level.groupby(var.index.to_numpy(), sort=False).idxmax().to_numpy()
        return values[:, rows], var.iloc[rows], {name: layer[:, rows] for name, layer in layers.items()}
    if layers:
        raise TfnetError(
            f"duplicates={rule!r} cannot merge the layers of {source} ({examples(layers)}). Use 'highest' or 'rename'."
        )
    groups = pd.DataFrame(values.T).groupby(var.index.to_numpy(), sort=False)
    # A sum that lacks a part is not the gene's total.
    merged = groups.mean() if rule == "mean" else groups.sum().where(groups.count().eq(groups.size(), axis=0))
    return np.array(merged.to_numpy().T, order="C"), var[~var.index.duplicated()], layers
