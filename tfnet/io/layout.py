"""Find the delimiter and the header of a table from its first lines."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Iterable, Iterator

from tfnet.io.numbers import MISSING, is_number

_MAX_LINES = 200
_MIN_LINES = 12
_ENOUGH_CHARACTERS = 100_000
_COLUMNS_JUDGED = 60


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """The stripped cells of each row. A quoted cell may run over several lines."""
    ended = (line.strip(" ") + "\n" for line in lines)
    for row in csv.reader(ended, delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in row]


def is_comment(line: str) -> bool:
    return line.startswith(("#", '"#')) and not line.startswith(("#N/A", "#NAME", "#REF"))


def opening(lines: list[str]) -> list[int]:
    """The positions of enough lines to judge the table by, without blank lines and all but the last comment."""
    chosen: list[int] = []
    size = 0
    for position, line in enumerate(lines):
        if not line.strip(' \t,;"'):
            continue
        if chosen and is_comment(lines[chosen[-1]]) and (is_comment(line) or len(chosen) > 1):
            chosen.pop()
        chosen.append(position)
        size += len(line)
        if len(chosen) >= _MAX_LINES or (size > _ENOUGH_CHARACTERS and len(chosen) >= _MIN_LINES):
            break
    return chosen


def _cells(line: str, delimiter: str) -> list[str]:
    return next(split_rows([line[:_ENOUGH_CHARACTERS]], delimiter), [])


def _filled(row: list[str]) -> int:
    return len(row) - row.count("")


def find_delimiter(lines: list[str]) -> str:
    """The delimiter that splits most lines, and that leaves the most numbers whole."""
    lines = [line[:2000] for line in lines if not is_comment(line)]
    scores: dict[str, tuple[int, int]] = {}
    for delimiter in "\t;,| ":
        rows = [_cells(line, delimiter) for line in lines]
        body = rows[len(rows) // 2 :]
        if 2 * sum(_filled(row) > 1 for row in body) < max(len(body), 1):
            continue
        if delimiter == "\t" or (delimiter == " " and not scores):
            return delimiter
        if delimiter != " ":
            numbers = sum(is_number(cell) for row in body[:20] for cell in row)
            scores[delimiter] = (numbers, max(Counter(map(len, rows)).values()))
    if scores:
        return max(scores, key=scores.__getitem__)
    return next((delimiter for delimiter in "\t;," if lines and delimiter in lines[0]), "\t")


def find_header(lines: list[str], positions: list[int], delimiter: str) -> int:
    """The position of the first line of the table proper, below any title, notes and comments."""
    rows = [_cells(lines[position], delimiter)[:_COLUMNS_JUDGED] for position in positions]
    body = rows[len(rows) // 2 :]
    usual = Counter(map(len, body)).most_common(1)[0][0]
    columns = [[row[i] for row in body if len(row) >= usual and row[i]] for i in range(usual)]
    width = sum(map(bool, columns))
    numeric = [i for i, cells in enumerate(columns) if 2 * sum(map(is_number, cells)) > len(cells)]

    def share_named(row: list[str]) -> float:
        """The share of the columns of numbers in which this row has text."""
        cells = [row[i] for i in numeric if i < len(row) and row[i] not in MISSING]
        return sum(not is_number(cell) for cell in cells) / max(len(numeric), 1)

    wide = [index for index, row in enumerate(rows) if _filled(row) >= min(width, 2) and 2 * _filled(row) > width]
    for index, (position, row) in enumerate(zip(positions, rows, strict=True)):
        after = next((later for later in wide if later > index), None)
        below = [] if after is None else rows[after]
        filled = _filled(row)
        if is_comment(lines[position]):
            if filled == width > 1 and (share_named(below) < 0.5 if numeric else not lines[position].startswith("# ")):
                return position
        elif index in wide:
            set_apart = after is not None and positions[after] > position + 1
            fuller_below = filled < _filled(below)
            lacks_only_corner = filled == width - 1 and (not row[0] or len(row) < len(below))
            is_title = (
                (share_named(below) == 1 and (set_apart or fuller_below or len(row) > len(below)))
                or (fuller_below and not lacks_only_corner and (set_apart or share_named(below) >= 0.5))
                or (not numeric and set_apart and filled != _filled(below) == width)
            )
            if not is_title:
                return position
        elif width == 2 and filled == 1 and numeric == [1] and after == index + 1 and not share_named(below):
            return position  # one column of numbers beside unnamed row names
    return next((position for position in positions if not is_comment(lines[position])), positions[0])
