"""Delimited and Excel tables, as people save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv

from tfnet.errors import TfnetError
from tfnet.io import layout
from tfnet.io.headers import names_total
from tfnet.io.numbers import MISSING, decimal_mark, is_number, to_numbers
from tfnet.io.source import PathLike, Source, load

MAX_COLUMNS = 500_000
MAX_CELLS = 500_000_000
# Parsing in blocks keeps each intermediate copy small.
_BLOCK_CELLS, _BLOCK_ROWS = 500_000, 2_000

_Block = tuple[np.ndarray, np.ndarray]  # rows x columns of text, and columns x rows of numbers

_strip = np.frompyfunc(str.strip, 1, 1)


def read_table(path: PathLike, *, header: bool = True) -> pd.DataFrame:
    """Read a delimited or Excel table, compressed or not, as people save it.

    The delimiter is found from the content. Titles, comments, totals, footnotes, empty rows, empty columns and stray
    spaces are dropped. A header that is one field short, as R writes it, gets ``""`` as its first name.

    Parameters
    ----------
    path
        The file. ``"book.xlsx#name"`` names a sheet of a workbook.
    header
        Whether the first row names the columns. If not, they are numbered from 0.

    Returns
    -------
    The cells as text, indexed by line number in the file. The gene ``NA`` stays a gene; an empty cell is ``""``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "samples.csv")
    >>> _ = path.write_text("My experiment\\n\\nsample;time\\n01;0\\n02;0,5\\n")
    >>> read_table(path).to_dict("list")
    {'sample': ['01', '02'], 'time': ['0', '0,5']}
    """
    table = Table(load(path), header=header)
    frame = table.text()
    return frame.set_axis(table.header if header else range(frame.shape[1]), axis=1)


class Table:
    """A table whose rows are checked but not yet parsed, so that a large one is parsed once, with the right types.

    Columns are addressed by their position in `header`.
    """

    def __init__(
        self,
        source: Source,
        *,
        header: bool = True,
        decimal: str | None = None,
        missing: Iterable[str] = (),
        span: tuple[int, int] | None = None,
    ) -> None:
        """`span` gives the lines of a tab-separated table, header first, where the format says where it is."""
        if decimal not in (None, ".", ","):
            raise TfnetError(f"decimal is {decimal!r}; it must be '.' or ','.")
        self.name = source.name
        self.missing = MISSING | set(missing)
        self._decimal = decimal
        self._is_workbook = source.is_workbook
        try:
            if span:
                self._delimiter, (start, stop) = "\t", span
            else:
                positions = layout.opening(source.lines)
                if not positions:
                    raise TfnetError(f"{self.name} is empty. Save or download it again.")
                opening = [source.lines[position] for position in positions]
                self._delimiter = "\t" if source.is_workbook else layout.find_delimiter(opening)
                start, stop = layout.find_header(source.lines, positions, self._delimiter), len(source.lines)
            self._collect_rows(source.lines[start:stop], start + 1, header)
        except csv.Error:
            raise TfnetError(
                f"{self.name} has a cell of over {csv.field_size_limit():,} characters, which is the limit. "
                "Check that it is a table, and that every quotation mark is closed."
            ) from None

    def _split(self, lines: Iterable[str]) -> list[str]:
        return next(layout.split_rows(lines, self._delimiter), [])

    def _collect_rows(self, lines: list[str], first_number: int, has_header: bool) -> None:
        delimiter = self._delimiter
        if lines[0].count(delimiter) > MAX_COLUMNS and delimiter != " ":
            raise TfnetError(f"{self.name} has too many columns: the limit is {MAX_COLUMNS:,}.")
        numbered = enumerate(lines, first_number)
        if layout.is_comment(lines[0]):
            lines[0] = lines[0].replace("#", "", 1)
        names = self._split(line for _, line in numbered) if has_header else [""] * len(self._split(lines))
        if has_header and self._header_is_one_short(names, lines[1:40]):
            names.insert(0, "")
        width = len(names)
        if width * len(lines) > MAX_CELLS:
            raise TfnetError(f"{self.name} is too large: the limit is {MAX_CELLS:,} cells. Store it as h5ad.")

        self._rows: list[str] = []
        line_numbers: list[int] = []
        self._short: dict[int, int] = {}
        padding = f' "\t{delimiter}'
        for number, line in numbered:
            if not line.lstrip(padding) or (
                "#" in line[:2] and layout.is_comment(line) and self._is_remark(line, width)
            ):
                continue
            if not self._is_regular(line, width):
                cells = self._split(chain([line], (more for _, more in numbered)))
                line = self._regular_row(cells, width, number)
            self._rows.append(line)
            line_numbers.append(number)
        while len(self._rows) > 1 and width > 1 and self._ends_in_footnote(line_numbers):
            self._rows.pop()
            self._short.pop(line_numbers.pop(), None)
        if has_header and len(self._rows) > 1 and self._is_row_of_units():
            del self._rows[0], line_numbers[0]
        if not self._rows:
            raise TfnetError(f"{self.name} has no rows below its first line. It may be truncated, or not a table.")
        self.line_numbers = np.array(line_numbers)

        self._width = width
        self._fields = list(range(width))
        unnamed = [field for field, name in enumerate(names) if not name]
        blank = [field for field, cells in zip(unnamed, self.first_cells(unnamed), strict=True) if not any(cells)]
        if blank:
            empty = set(self.text(blank).loc[:, lambda frame: (frame == "").all()].columns)
            self._fields = [field for field in self._fields if field not in empty]
        self.header = [" ".join(names[field].split()) for field in self._fields]

    def _header_is_one_short(self, names: list[str], lines: list[str]) -> bool:
        rows = [self._split([line]) for line in lines[: 3 if len(names) > 1000 else None] if line.strip()]
        named = max((field + 1 for field, name in enumerate(names) if name), default=0)
        longer = [row for row in rows if len(row) == len(names) + 1]
        return 2 * len(longer) > len(rows) and any(row[named] for row in longer)

    def _is_remark(self, line: str, width: int) -> bool:
        cells = self._split([line])
        return len(cells) != width or not any(cells[1:]) or line.startswith("# ")

    def _is_regular(self, line: str, width: int) -> bool:
        """Whether the line plainly is one whole row."""
        extra = line.count(self._delimiter) - (width - 1)
        if '"' in line:
            if line.count('"', line.find('"'), line.rfind('"')) % 2 == 0:
                return False
            if extra:
                extra -= "".join(line.split('"')[1::2]).count(self._delimiter)
        return not extra and self._delimiter != " "

    def _regular_row(self, cells: list[str], width: int, number: int) -> str:
        """The row as one line of exactly `width` fields."""
        if any("\n" in cell and cell.count(self._delimiter) >= max(width - 1, 1) for cell in cells):
            raise TfnetError(f"Line {number} of {self.name} opens a quotation mark and does not close it. Remove it.")
        if any(cells[width:]):
            raise TfnetError(
                f"Line {number} of {self.name} has {len(cells)} fields, but the header has {width}. "
                f"Look for a stray {self._delimiter!r} there, or a column without a name."
            )
        if len(cells) < width:
            self._short[number] = len(cells)
        cells = cells[:width] + [""] * (width - len(cells))
        quoted = ['"' + " ".join(cell.split()).replace('"', '""') + '"' for cell in cells]
        return self._delimiter.join(quoted)

    def _is_row_of_units(self) -> bool:
        """Whether the first row has no name and no number, above a row that has both."""
        first, second = (self._split([row]) or [""] for row in self._rows[:2])
        return not (first[0] or any(map(is_number, first))) and bool(second[0]) and any(map(is_number, second))

    def _ends_in_footnote(self, line_numbers: list[int]) -> bool:
        """Whether the last row is a total, or prose: words in the first cell, and little or nothing beside them."""
        first, *rest = self._split([self._rows[-1]]) or [""]
        if names_total(first):
            return True
        set_apart = line_numbers[-1] > line_numbers[-2] + 1
        if any(rest):
            return set_apart and line_numbers[-1] in self._short and " " in first and not any(map(is_number, rest))
        return " " in first or first == "```" or (set_apart and len(rest) > 1)

    def __len__(self) -> int:
        return len(self._rows)

    @cached_property
    def _first_rows(self) -> list[list[str]]:
        """A spread of rows, as the top of a table is often all zeros or control probes."""
        count = min(len(self._rows), max(5, min(200, 20_000 // self._width)))
        rows = [self._split([self._rows[i]]) for i in np.linspace(0, len(self._rows) - 1, count).astype(int)]
        return [row + [""] * (self._width - len(row)) for row in rows]

    def first_cells(self, columns: Sequence[int]) -> list[list[str]]:
        """For each of the columns, a few of its cells."""
        return [[row[self._fields[column]] for row in self._first_rows] for column in columns]

    def number_shares(self, columns: Sequence[int]) -> list[float]:
        """For each of the columns, about what share of its filled cells are numbers; NaN if it is empty."""
        filled = [[cell for cell in cells if cell not in self.missing] for cells in self.first_cells(columns)]
        unseen = [index for index, cells in enumerate(filled) if not cells]
        if unseen:
            for index, cells in zip(unseen, self.text([columns[i] for i in unseen]).to_numpy().T, strict=True):
                filled[index] = [cell for cell in set(cells) if cell not in self.missing]
        return [sum(map(is_number, cells)) / len(cells) if cells else np.nan for cells in filled]

    def _decimal_of(self, cells: Iterable[str]) -> str | None:
        # A workbook's own numbers arrive with a decimal point, like those of a comma-separated file.
        return self._decimal or decimal_mark(cells, "," if self._is_workbook else self._delimiter, self.name)

    def _parse(self, rows: slice, **options: object) -> pd.DataFrame:
        lines = self._rows[rows]
        try:
            frame = pd.read_csv(
                io.BytesIO("\n".join(["", *lines]).encode()),
                sep=self._delimiter,
                names=range(self._width),
                index_col=False,
                skipinitialspace=True,
                keep_default_na=False,
                low_memory=False,
                **options,
            )
        except (ValueError, OverflowError) as error:
            raise TfnetError(f"{self.name} is not a regular table ({str(error).strip()}).") from None
        if len(frame) != len(lines):
            raise TfnetError(f"{self.name} has a quotation mark that is not closed. Remove it.")
        return frame

    def _blocks(self) -> list[slice]:
        size = max(_BLOCK_CELLS // self._width, _BLOCK_ROWS)
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def _cells(self, rows: slice, fields: list[int]) -> np.ndarray:
        return _strip(self._parse(rows, usecols=fields, dtype=object, na_filter=False)[fields].to_numpy(dtype=object))

    def _text_frame(self, blocks: list[np.ndarray], columns: Sequence[int]) -> pd.DataFrame:
        return pd.DataFrame(np.concatenate(blocks), index=self.line_numbers, columns=list(columns), dtype=object)

    def text(self, columns: Sequence[int] | None = None) -> pd.DataFrame:
        """The columns as text, labelled by position and indexed by line number."""
        columns = range(len(self._fields)) if columns is None else columns
        fields = [self._fields[column] for column in columns]
        if fields == [0] and not any(row.lstrip(" ").startswith('"') for row in self._rows):
            first = [row[: row.find(self._delimiter)] if self._width > 1 else row for row in self._rows]
            return self._text_frame([_strip(np.array(first, dtype=object))[:, None]], columns)
        return self._text_frame([self._cells(rows, fields) for rows in self._blocks()], columns)

    def with_numbers(self, text: pd.DataFrame) -> pd.DataFrame:
        """`text`, with each column that holds only numbers converted."""
        converted = {}
        for column, cells in text.items():
            distinct = [cell for cell in cells.unique() if cell not in self.missing]
            converted[column] = cells
            if distinct and all(is_number(cell) and not re.match(r"0\d|\d{16}", cell) for cell in distinct):
                decimal = self._decimal_of(distinct) or "."
                values, unreadable = to_numbers(cells.to_numpy(), decimal, self.missing)
                if not unreadable.any():
                    whole = (np.abs(values) < 2**53).all() and (values == values.round()).all()
                    converted[column] = pd.Series(values.astype(np.int64) if whole else values, index=text.index)
        return pd.DataFrame(converted, index=text.index)

    def split(self, numeric: Sequence[int], label: int) -> tuple[pd.DataFrame, np.ndarray]:
        """The other columns as text, and the `numeric` ones as a columns x rows array. `label` names rows in errors."""
        fields = [self._fields[column] for column in numeric]
        for number, length in self._short.items():
            if length <= max(fields):
                raise TfnetError(
                    f"Line {number} of {self.name} ends after {length} of {self._width} fields. The file may be "
                    "truncated: save or download it again, or write NA for each missing value."
                )
        seen = chain.from_iterable(self.first_cells(numeric[:2000]))
        decimal = self._decimal_of(seen)
        others = sorted(set(range(len(self._fields))) - set(numeric))
        values, texts = np.empty((len(fields), len(self))), []
        for rows in self._blocks():
            plain = self._parse_plain(rows, fields, [self._fields[column] for column in others], decimal or ".")
            text, values[:, rows] = plain or self._parse_any(rows, numeric, others, label, decimal)
            texts.append(text)
        return self._text_frame(texts, others), values

    def _parse_plain(self, rows: slice, numeric: list[int], others: list[int], decimal: str) -> _Block | None:
        """Arrow's parser is the fastest, but takes only plain numbers and quotes. None if there is more to do."""
        lines, names = self._rows[rows], list(map(str, range(self._width)))
        content = "\n".join(["", *lines, ""]).encode()
        types = dict.fromkeys(names, pa.string()) | dict.fromkeys(map(str, numeric), pa.float64())
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(content),
                arrow_csv.ReadOptions(column_names=names, block_size=min(len(content), 2**30), use_threads=False),
                arrow_csv.ParseOptions(delimiter=self._delimiter),
                arrow_csv.ConvertOptions(column_types=types, null_values=list(self.missing), decimal_point=decimal),
            )
        except pa.ArrowInvalid:
            return None
        text = _strip(np.array([table[field].to_pylist() for field in others], dtype=object).T)
        if len(table) != len(lines) or any(cell.startswith('"') for cell in text.flat):
            return None
        (batch,) = table.select(numeric).combine_chunks().to_batches()
        return text, batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T

    def _parse_any(
        self, rows: slice, numeric: Sequence[int], others: list[int], label: int, decimal: str | None
    ) -> _Block:
        """Parse numbers in any spelling, or name the first cell that is none."""
        cells = self._cells(rows, self._fields)
        text, cells = cells[:, others], cells[:, numeric]
        decimal = decimal or self._decimal_of(pd.unique(cells.ravel()))
        numbers, unreadable = to_numbers(cells, decimal or ".", self.missing)
        if unreadable.any():
            row, column = np.argwhere(unreadable)[0]
            raise TfnetError(
                f"{self.name} has the text {cells[row, column][:60]!r} where a number belongs: row "
                f"{text[row, others.index(label)]!r} (line {self.line_numbers[rows][row]}), column "
                f"{self.header[numeric[column]]!r}. Correct it or, if it marks a missing value, name it in "
                "missing=[...]."
            )
        return text, numbers.T
