"""Times as people write them."""

from __future__ import annotations

import datetime
import math
import numbers
import re
import unicodedata

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError

SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86400}

_SPELLINGS = {
    1: "s sec secs second seconds",
    60: "m mn min mins minute minutes ' mpi",
    3600: "h hr hrs hour hours hpi hpf hpt",
    86400: "d day days dpi dpf dpt",
    604800: "w wk wks week weeks wpi",
}
_SECONDS_IN = {word: seconds for seconds, words in _SPELLINGS.items() for word in words.split()}

_UNIT = "|".join(sorted(_SECONDS_IN, key=len, reverse=True))
_NUMBER = r"(?:\d+(?:[.,]\d*)?|\.\d+)(?:e[+-]?\d{1,3})?"
_PART = re.compile(rf"({_NUMBER})[ _-]?({_UNIT})\.?")
# Of the single letters only d and h may lead: S1, M1 and W1 name samples, mice and wells.
_UNIT_FIRST = re.compile(rf"(d|h|day|hour|hr|min|minute|week|wk)[ _]?([+-]?{_NUMBER})")
_NUMBER_FIRST = re.compile(rf"(?:(?:time|t) ?[=:_]? ?)?([+-]?) ?(?:({_NUMBER})|((?:{_PART.pattern} ?){{1,4}}))")
_THOUSANDS_OR_DECIMAL = re.compile(r"(?<![\d.,])[1-9]\d{0,2},\d{3}(?!\d)")


def parse_times(values: pd.Series, unit: str) -> np.ndarray:
    """Convert times, given as numbers or as text, to numbers in one unit.

    Parameters
    ----------
    values
        One time per sample, indexed by sample. A time that names no unit, such as ``2`` or ``T2``, is in `unit`.
    unit
        ``"s"``, ``"min"``, ``"h"`` or ``"d"``.

    Returns
    -------
    The times in `unit`, as floats.

    Examples
    --------
    >>> import pandas as pd
    >>> parse_times(pd.Series(["0h", "30 min", "1.5 hr", "T2", "day 3", 4]), "h").tolist()
    [0.0, 0.5, 1.5, 2.0, 72.0, 4.0]
    """
    if not isinstance(unit, str) or unit not in SECONDS:
        raise TfnetError(f"time_unit is {unit!r}; it must be 's', 'min', 'h' or 'd'.")
    parsed: dict[tuple[type, str], float] = {}
    times = np.empty(len(values))
    for row, (sample, value) in enumerate(values.items()):
        key = (type(value), str(value))
        if key not in parsed:
            try:
                parsed[key] = _parse_time(value, SECONDS[unit])
            except ValueError as problem:
                raise TfnetError(f"The time of sample {str(sample)!r} {problem}") from None
        times[row] = parsed[key]
    return times


def states_time_with_unit(text: str) -> bool:
    """Whether a label, such as ``0.5h`` or ``day 3``, can only be a time."""
    text = _tidy(text)
    if match := _UNIT_FIRST.fullmatch(text):
        return len(match[1]) > 1
    match = _NUMBER_FIRST.fullmatch(text)
    return bool(match and match[3])


def _tidy(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("\N{MINUS SIGN}", "-").replace("\N{PRIME}", "'")
    return " ".join(text.split())


def _parse_time(value: object, unit_seconds: int) -> float:
    """One time in the unit. The ValueError completes the sentence "The time of sample X ..."."""
    if (pd.api.types.is_scalar(value) and pd.isna(value)) or not str(value).strip():
        raise ValueError("is missing. Fill it in, or leave the sample out.")
    if isinstance(value, datetime.timedelta | np.timedelta64):
        time = pd.Timedelta(value).total_seconds() / unit_seconds
    elif isinstance(value, numbers.Real) and not isinstance(value, bool):
        time = float(value)
    else:
        time = _parse_text(str(value), unit_seconds)
    if not math.isfinite(time):
        raise ValueError(f"is {str(value)!r}, which is infinite. Give the time since the stimulus.")
    # Twelve digits make 0.1 h and 6 min the same time.
    return float(f"{time:.12g}") + 0.0


def _parse_text(written: str, unit_seconds: int) -> float:
    text = _tidy(written)
    if _THOUSANDS_OR_DECIMAL.search(text):
        raise ValueError(f"is {written!r}, where the comma may mark decimals or thousands. Write it without a comma.")
    text = text.replace(",", ".")
    if match := _UNIT_FIRST.fullmatch(text):
        return float(match[2]) * _SECONDS_IN[match[1]] / unit_seconds
    if match := _NUMBER_FIRST.fullmatch(text):
        sign = -1 if match[1] == "-" else 1
        if match[2]:
            return sign * float(match[2])
        parts = [(float(number), _SECONDS_IN[word]) for number, word in _PART.findall(match[3])]
        sizes = [seconds for _, seconds in parts]
        if sizes == sorted(set(sizes), reverse=True):  # "1h 30min", but not the range "1h 2h"
            return sign * sum(number * seconds for number, seconds in parts) / unit_seconds
    raise ValueError(
        f"is {written!r}, which is not a number or a time that tfnet can read. "
        "Give the time since the stimulus, such as 2, '30 min', '1.5 h', 'T2' or 'day 3'."
    )
