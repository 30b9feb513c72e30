"""Results as an Excel workbook."""

from __future__ import annotations

import json
import math
import re
from importlib.metadata import version
from typing import Any

import pandas as pd
from anndata import AnnData
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from tfnet.errors import TfnetError
from tfnet.experiment import store
from tfnet.experiment.design import LABEL_ROLES, read_design
from tfnet.experiment.genes import GeneIndex
from tfnet.io.export import as_path, atomic
from tfnet.io.export_network import xml_safe
from tfnet.io.source import PathLike

MAX_ROWS, MAX_COLUMNS = 1_048_575, 16_384  # Excel's, less the header


def write_excel(adata: AnnData, path: PathLike, key: str | None = None) -> None:
    """Write the stored fits, or the one under `key`, as an ``.xlsx`` workbook. An old file survives a failure.

    Each fit gets sheets of its ranked edges, its activity with intervals, and its tables, such as the regulators.
    The last sheet records the design and the parameters. Names are stored as text, never as formulas or dates.

    Examples
    --------
    >>> import pathlib, tempfile, tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.ClusterBaseline(tn.datasets.example_arguments()["targets"], tf="TF1").fit(adata)
    >>> tn.io.write_excel(adata, pathlib.Path(tempfile.mkdtemp(), "results.xlsx"))
    """
    if as_path(path).suffix.lower() != ".xlsx":
        raise TfnetError(f"Cannot write a workbook as {path}: end the name with .xlsx.")
    sheets = _sheets(adata, key)
    for title, table in sheets:
        if len(table) > MAX_ROWS or table.shape[1] > MAX_COLUMNS:
            raise TfnetError(
                f"The sheet {title!r} would have {len(table):,} rows and {table.shape[1]:,} columns, past Excel's "
                f"{MAX_ROWS:,} and {MAX_COLUMNS:,}. Keep fewer genes, or write tables with tn.io.write_table."
            )
    with atomic(path) as temporary:
        book = Workbook(write_only=True)
        for title, table in sheets:
            _fill(book.create_sheet(re.sub(r"[][:*?/\\']", "_", xml_safe(title))[:29]), table)
        book.save(temporary)


def _sheets(adata: AnnData, key: str | None) -> list[tuple[str, pd.DataFrame]]:
    design = read_design(adata)
    keys = (store.stored_keys(adata) if key is None else None) or [store.choose_key(adata, key)]
    samples = design.sample_table(adata.obs)[["time", *(role for role in LABEL_ROLES if getattr(design, role))]]
    samples = samples.rename(columns={"time": f"time ({design.time_unit})"}).rename_axis("sample").reset_index()
    about = [("tfnet", "version", version("tfnet")), *(("design", *option) for option in design.declared().items())]
    sheets = []
    for name in keys:
        fit, short = store.read_fit(adata, name), name[:16]
        edges = fit.network()
        if design.gene_symbols and "symbol" not in edges:
            edges.insert(2, "symbol", edges["target"].map(GeneIndex.of(adata).labels))
        sheets.append((f"{short} edges", edges))
        parts = {part: fit.activity(adata.obs_names, part) for part in ("activity", "activity_low", "activity_high")}
        for part, frame in parts.items():
            if frame is not None:
                title = f"{short} {part.removeprefix('activity_')}"
                sheets.append((title, pd.concat([samples, frame.reset_index(drop=True)], axis=1)))
        for title, table in fit.tables().items():
            labelled = not pd.api.types.is_integer_dtype(table.index)
            sheets.append((f"{short} {title}", table.reset_index(drop=not labelled, allow_duplicates=True)))
        about.append((name, "estimator", fit.estimator))
        about += [(name, option, json.dumps(value, ensure_ascii=False)) for option, value in fit.params.items()]
    return [*sheets, ("about", pd.DataFrame(about, columns=["topic", "setting", "value"]))]


def _text(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, xml_safe(text))
    cell.data_type = "s"  # openpyxl takes "=..." for a formula and "#N/A" for an error
    if text.startswith(("=", "+", "-", "@")):
        cell.quotePrefix = True  # and so it stays text when someone edits the cell
    return cell


def _cell(sheet: Any, value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, int):
        return value
    return None if value is None or value is pd.NA else _text(sheet, str(value))


def _fill(sheet: Any, table: pd.DataFrame) -> None:
    header = [_text(sheet, str(name)) for name in table.columns]
    for position, cell in enumerate(header):
        cell.font = Font(bold=True)
        texts = [] if table.dtypes.iloc[position].kind in "biuf" else table.iloc[:200, position].tolist()
        longest = max(len(str(text)) for text in [cell.value, *texts])
        sheet.column_dimensions[get_column_letter(position + 1)].width = min(max(longest + 4, 11), 50)
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(max(len(header), 1))}{len(table) + 1}"
    sheet.append(header)
    for row in table.itertuples(index=False, name=None):
        sheet.append([_cell(sheet, value) for value in row])
