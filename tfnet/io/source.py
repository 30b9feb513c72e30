"""From a path to lines of text: compressed files and workbooks included."""

from __future__ import annotations

import csv
import datetime
import io
import json
import logging
import lzma
import os
import tarfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from pandas.io.common import get_handle

from tfnet.errors import TfnetError, examples

PathLike = str | os.PathLike[str]

MAX_BYTES = 2 * 1024**3
R_SUFFIXES = (".rds", ".rda", ".rdata")
_MAX_LINE = 50_000_000
_PIECE = 2**18
_COMPRESSED = (".gz", ".bz2", ".xz", ".zip")
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_DAMAGE = (
    OSError,
    EOFError,
    ValueError,
    RuntimeError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
    tarfile.TarError,
)


@dataclass(frozen=True)
class Source:
    """The lines of a file. A workbook's sheet is rendered as tab-separated lines."""

    name: str
    lines: list[str]
    is_workbook: bool = False


def format_suffix(path: Path) -> str:
    """The lower-case suffix that names the format: ``.csv`` for ``a.CSV.gz``."""
    return (path.with_suffix("") if path.suffix.lower() in _COMPRESSED else path).suffix.lower()


def locate(path: PathLike) -> tuple[Path, str | None]:
    """The existing file or folder that `path` names, and the sheet in ``book.xlsx#sheet``."""
    if not isinstance(path, str | os.PathLike):
        raise TfnetError(f"Expected the path of a file, but got a {type(path).__name__}.")
    file = Path(path).expanduser()
    book, _, sheet = str(file).rpartition("#")
    try:
        if file.exists():
            return file, None
        if book and format_suffix(Path(book)) in _WORKBOOKS and Path(book).is_file():
            return Path(book), sheet
    except OSError as error:
        raise TfnetError(f"Cannot open {path}: {error.strerror}.") from None
    raise TfnetError(f"The file {path} does not exist. Check the path.")


def load(path: PathLike, sheet: str | None = None, encoding: str | None = None) -> Source:
    """Read a text file, or one sheet of a workbook."""
    file, sheet_in_path = locate(path)
    with opened(file) as stream:
        start = stream.read(4)
        stream.seek(0)
        if start in _WORKBOOK_SIGNATURES and format_suffix(file) in _WORKBOOKS:
            content = stream.read(MAX_BYTES + 1)
            _refuse_past_limit(len(content), file.name)
            return Source(file.name, _sheet_lines(content, file.name, sheet or sheet_in_path), is_workbook=True)
        lines = _text_lines(stream, encoding or json.detect_encoding(start), file.name)  # UTF-8, or marked as UTF-16
    if not any(map(str.strip, lines)):
        raise TfnetError(f"{file.name} is empty. Save or download it again.")
    return Source(file.name, lines)


def _lines(text: str) -> list[str]:
    """Names that look alike must compare alike, wherever they were typed or pasted from."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").removesuffix("\n").split("\n")


def _text_lines(stream: IO[bytes], encoding: str, name: str) -> list[str]:
    """Read piece by piece, so that a large file is in memory once and a binary one is refused at its start."""
    binary = (
        f"{name} is a binary file, not a text table. If it is compressed, a workbook or an h5ad file, "
        "give it its usual ending (.gz, .xlsx, .h5ad)."
    )
    lines: list[str] = []
    size = 0
    try:
        with io.TextIOWrapper(stream, encoding) as text:
            while piece := text.read(_PIECE) + text.readline(_MAX_LINE):
                if "\0" in piece:
                    raise TfnetError(binary)
                if len(piece) == _PIECE + _MAX_LINE:
                    raise TfnetError(f"{name} has a line that is too long: the limit is {_MAX_LINE:,} characters.")
                size += len(piece)
                _refuse_past_limit(size, name)
                lines += _lines(piece)
    except LookupError:
        raise TfnetError(f"encoding is {encoding!r}, which is not known. Windows uses 'cp1252'.") from None
    except UnicodeDecodeError as error:
        near = error.object[max(error.start - 20, 0) : error.start + 10].decode("ascii", "replace")
        raise TfnetError(
            binary
            if b"\0" in error.object
            else f"{name} is not {error.encoding.upper()} text, near {near!r}. Save it as UTF-8 ('CSV UTF-8' in "
            "Excel), or name its encoding, such as encoding='cp1252' for Windows."
        ) from None
    return lines


def _refuse_past_limit(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise TfnetError(
            f"{name} is too large: the limit for a table is {MAX_BYTES / 1024**3:g} GiB, uncompressed. "
            "Keep only the samples of the time course, or store it as h5ad."
        )


@contextmanager
def opened(file: Path) -> Iterator[IO[bytes]]:
    """The file's bytes, decompressed if its name says so."""
    if file.is_dir():
        raise TfnetError(f"{file} is a folder; give the path of a table.")
    _refuse_past_limit(file.stat().st_size, file.name)
    try:
        with get_handle(file, "rb", compression="infer", is_text=False) as handles:
            yield handles.handle
    except TfnetError:
        raise
    except PermissionError:
        raise TfnetError(f"No permission to read {file}.") from None
    except _DAMAGE as error:
        raise TfnetError(
            f"{file.name} is truncated, damaged or not what its ending says ({error}). Save or download it again."
        ) from None


def _sheet_lines(content: bytes, name: str, sheet: str | None) -> list[str]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        if content.startswith(b"PK"):
            _refuse_past_limit(sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()), name)
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if sheet is None:
            visible = [about.name for about in book.sheets_metadata if about.visible == SheetVisibleEnum.Visible]
            sheets = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in visible}
            sheet = _main_sheet({title: cells.height * cells.width for title, cells in sheets.items()}, name)
            cells = sheets[sheet]
        elif sheet in book.sheet_names:
            cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
        else:
            raise TfnetError(f"{name} has no sheet {sheet!r}. Its sheets are {examples(book.sheet_names, 20)}.")
        rows = cells.to_python(skip_empty_area=False, preserve_errors=True)
    except TfnetError:
        raise
    except (CalamineError, *_DAMAGE) as error:
        raise TfnetError(
            f"{name} is truncated, damaged, too large or locked by a password ({error}). Save or download it again."
        ) from None
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        map(_cell_text, row) if row.count("") < len(row) else () for row in rows
    )
    return _lines(text.getvalue())


def _main_sheet(sizes: dict[str, int], name: str) -> str:
    """The sheet that dwarfs the others, which are then notes."""
    ranked = sorted(sizes, key=sizes.__getitem__, reverse=True)
    if not ranked or not sizes[ranked[0]]:
        raise TfnetError(f"{name} is empty. Save or download it again.")
    if len(ranked) > 1:
        if sizes[ranked[0]] < 4 * sizes[ranked[1]]:
            raise TfnetError(
                f"{name} has several sheets that may hold the table: {examples(sizes, 20)}. "
                f"Name one, as in '{name}#{ranked[0]}'."
            )
        logging.getLogger("tfnet").info("Reading sheet %r of %s", ranked[0], name)
    return ranked[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, datetime.timedelta):
        return f"{cell.total_seconds():.12g} s"
    return " ".join(str(getattr(cell, "value", cell)).split())  # an error cell's value is text such as #DIV/0!
