"""Numbers as spreadsheets write them: decimal commas, thousands separators, and words for "missing"."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError

# "-" and "n.d." are absent on purpose: each means zero to some people and missing to others.
MISSING = frozenset(
    {"", "NA", "na", "N/A", "n/a", "#N/A", "#NV", "<NA>", "NaN", "nan", "NAN", "-nan", "null", "NULL", "Null", "None"}
)

_SPACERS = " '\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\N{RIGHT SINGLE QUOTATION MARK}"
_SIGN = "[-+\N{MINUS SIGN}]?"


def _number_pattern(decimal: str) -> re.Pattern[str]:
    group = f"[{',' if decimal == '.' else '.'}{_SPACERS}]"
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+"
    digits = rf"(?:{whole})(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+"
    return re.compile(rf"{_SIGN}(?:(?:{digits})(?:e{_SIGN}[0-9]+)?|inf|infinity)", re.IGNORECASE | re.ASCII)


_NUMBER = {decimal: _number_pattern(decimal) for decimal in ".,"}
_TO_PYTHON = {
    decimal: str.maketrans({**dict.fromkeys(_SPACERS + group), decimal: ".", "\N{MINUS SIGN}": "-"})
    for decimal, group in (".,", ",.")
}


def is_number(cell: str) -> bool:
    """Whether the text is a number with either decimal mark."""
    return bool(_NUMBER["."].fullmatch(cell) or _NUMBER[","].fullmatch(cell))


def decimal_mark(cells: Iterable[str], delimiter: str, name: str) -> str | None:
    """The decimal mark that the cells show, or None if they hold no mark. Refuses to guess at ``1,234``."""
    votes = {".": 0, ",": 0}
    either: list[str] = []
    whole: list[str] = []
    for cell in cells:
        point, comma = bool(_NUMBER["."].fullmatch(cell)), bool(_NUMBER[","].fullmatch(cell))
        if point != comma:
            votes["." if point else ","] += 1
        elif point and ("." in cell or "," in cell):
            either.append(cell)
        elif point:
            whole.append(cell)
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if not either:
        return None
    # Every mark has three digits after it. Among whole numbers, that is how grouped counts look.
    mark = "," if any("," in cell for cell in either) else "."
    like_counts = len(whole) > 0.1 * len(either)
    if mark == ",":
        certain = delimiter == ";" and not like_counts
    else:
        # A few such cells are decimals, unless they would be the only large ones among varied counts.
        by_chance = len(either) < 20 and (len(either) < 2 or len(set(whole)) < 8 or max(map(len, whole)) > 3)
        certain = not like_counts or delimiter == "," or (delimiter != ";" and by_chance)
    if certain:
        return mark
    example = next(cell for cell in either if mark in cell)
    raise TfnetError(
        f"In {name}, the {mark!r} in numbers such as {example!r} may mark decimals or thousands. "
        "Say which sign marks decimals, with decimal='.' or decimal=',', or save it without thousands separators."
    )


def to_numbers(cells: np.ndarray, decimal: str, missing: frozenset[str] = MISSING) -> tuple[np.ndarray, np.ndarray]:
    """The values of an array of stripped text, and a mask of the cells that are neither numbers nor missing."""
    codes, distinct = pd.factorize(cells.ravel())
    pattern, to_python = _NUMBER[decimal], _TO_PYTHON[decimal]
    values = np.array(
        [
            float(cell.translate(to_python)) if cell not in missing and pattern.fullmatch(cell) else np.nan
            for cell in distinct
        ]
    )
    unreadable = np.isnan(values) & np.array([cell not in missing for cell in distinct], dtype=bool)
    return values[codes].reshape(cells.shape), unreadable[codes].reshape(cells.shape)
