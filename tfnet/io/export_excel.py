"""Results as an Excel workbook."""

from __future__ import annotations

import io
import json
import math
import re
import traceback
from importlib.metadata import version

import pandas as pd
from anndata import AnnData
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError

from tfnet.errors import TfnetError
from tfnet.experiment import store
from tfnet.experiment.design import LABEL_ROLES, read_design
from tfnet.experiment.genes import GeneIndex
from tfnet.io.export import as_path, atomic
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
    content = io.BytesIO()
    # Rows go to scratch files as they are written: holding every cell takes four times the memory.
    with atomic(path) as temporary:
        book = Workbook(content, {"constant_memory": True, "tmpdir": temporary.parent})
        taken: set[str] = set()
        for number, (title, table) in enumerate(sheets, start=1):
            title = re.sub(r"[][:*?/\\'\x00-\x1f]", "_", title)[:28]
            _fill(book, f"{title} {number}" if title.lower() in taken else title, table)
            taken.add(title.lower())
        try:
            book.close()
        except FileCreateError as error:
            traceback.clear_frames(error.args[0].__traceback__)  # they hold an open archive, which would complain later
            raise error.args[0] from None
        temporary.write_bytes(content.getvalue())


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


def _fill(book: Workbook, title: str, table: pd.DataFrame) -> None:
    sheet = book.add_worksheet(title)
    # The text format keeps "=..." and "1-Mar" as they are even when someone edits the cell.
    heading, text = book.add_format({"bold": True, "num_format": "@"}), book.add_format({"num_format": "@"})
    for at, (name, column) in enumerate(table.items()):
        sheet.write_string(0, at, str(name), heading)
        longest = max(len(str(cell)) for cell in [name, *([] if column.dtype.kind in "biuf" else column.iloc[:200])])
        sheet.set_column(at, at, min(max(longest + 4, 11), 50))
    for row, cells in enumerate(table.astype(object).where(table.notna(), None).to_numpy().tolist(), start=1):
        for at, value in enumerate(cells):
            if isinstance(value, bool):
                sheet.write_boolean(row, at, value)
            elif isinstance(value, int | float) and math.isfinite(value):
                sheet.write_number(row, at, value)
            elif value is not None:
                sheet.write_string(row, at, str(value), text)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), max(table.shape[1] - 1, 0))
