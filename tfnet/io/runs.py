"""The quick way through a table whose numbers stand side by side.

pandas spends much of its time on columns: it walks each one with a stride, and copies it twice. Numbers laid end to
end are one column, which it parses in one sweep, however wide the table is.
"""

from __future__ import annotations

import io
import re
from collections.abc import Collection

import numpy as np
import pandas as pd

_MAX_LEADING_FIELDS = 100


def _unquote(cell: str) -> str:
    cell = cell.strip()
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == '"' == cell[-1:] else cell


def parse_run(
    rows: list[str], delimiter: str, run: range, width: int, decimal: str, missing: Collection[str]
) -> tuple[np.ndarray, np.ndarray] | None:
    """The text outside the fields of `run`, and the numbers in them, a row each; None unless all are plain numbers."""
    if run.start > _MAX_LEADING_FIELDS or delimiter == " ":
        return None
    mark = re.escape(delimiter)
    leading = re.compile(rf'((?: *"(?:[^"]|"")*+")?+[^{mark}]*+){mark}' * run.start)
    text: list[str] = []
    numbers = []
    for row in rows:
        if not (match := leading.match(row)):
            return None
        middle, *trailing = row[match.end() :].rsplit(delimiter, width - run.stop)
        text += match.groups()
        text += trailing
        numbers.append(middle)
    try:
        values = pd.read_csv(
            io.BytesIO(delimiter.join([*numbers, ""]).encode()),
            sep="\0",  # a sign that no text holds
            lineterminator=delimiter,
            names=["value"],
            skip_blank_lines=False,
            skipinitialspace=True,
            keep_default_na=False,
            na_values=list(missing),
            decimal=decimal,
            low_memory=False,
        )["value"].to_numpy()
    except (ValueError, OverflowError):
        return None
    if (
        values.dtype.kind not in "fi"
        or len(values) != len(rows) * len(run)
        or len(values) + len(text) != len(rows) * width
    ):
        return None
    cells = np.array(list(map(_unquote, text)), dtype=object)
    return cells.reshape(len(rows), -1), values.reshape(len(rows), -1)
