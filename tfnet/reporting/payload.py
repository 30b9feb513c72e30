"""A fit's numbers, packed small enough to travel inside the page. report.js unpacks them."""

from __future__ import annotations

import base64
import json
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from tfnet.pl.curves import Curve, average, differ
from tfnet.pl.gene_fits import GeneFits, GeneFitter
from tfnet.pl.view import View
from tfnet.reporting import tables

BLOCK_ROWS = 500
_BLOCKS_AT_ONCE = 16
_BLOCKS_WITH_BANDS = 4
_MAX_ROWS = 100_000
_MAX_FITTED_VALUES = 4_000_000
_LEVELS, _MISSING = 160, 255  # a chart is about as many pixels high
_PRECISE = ("score", "probability", "fdr")
_TABLE_SHARE, _ACTIVITY_SHARE = 0.55, 0.2
_TEXT_BYTES_PER_TF, _BYTES_PER_NUMBER = 500, 2.5


@dataclass(frozen=True)
class Payload:
    """Base64 text of deflated bytes.

    Attributes
    ----------
    main
        JSON: the design, the activities and the table.
    blocks
        The data and fits of the first `n_fits` rows, `BLOCK_ROWS` at a time.
    """

    main: str
    blocks: list[str]
    tfs: list[str]
    n_rows: int
    n_fits: int

    @property
    def size(self) -> int:
        return len(self.main) + sum(map(len, self.blocks)) + _TEXT_BYTES_PER_TF * len(self.tfs)


def _deflated(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 2)).decode()


def _with_header(header: Any, content: bytes) -> bytes:
    """One line of JSON, then raw bytes."""
    return json.dumps(header, separators=(",", ":"), allow_nan=False).encode() + b"\n" + content


def decimal_planes(values: np.ndarray, digits: int) -> bytes:
    """Three planes of bytes: the low and high byte of a signed whole number of so many digits, and its power of ten.

    Decimal, so that the page prints exactly these digits; in planes, because like bytes deflate well.
    """
    finite = np.isfinite(values) & (abs(values) >= 1e-99) & (abs(values) < 1e99)
    size = np.where(finite, values, 1.0)
    power = np.floor(np.log10(abs(size))) - (digits - 1)
    whole = np.where(finite, np.round(size / 10.0**power), np.where(abs(values) >= 1e99, np.sign(values), 0))
    power = np.select([finite, np.isnan(values), abs(values) >= 1e99], [power, -128, 127], 0)
    return whole.astype("<i2").view(np.uint8).reshape(-1, 2).T.tobytes() + power.astype(np.int8).tobytes()


def _columns(view: View, table: pd.DataFrame) -> tuple[list[dict[str, Any]], bytes]:
    columns, planes, shown = [], [], tables.shown(table)
    for name in tables.exported(view, table):
        values = table[name]
        column: dict[str, Any] = {"name": str(name)}
        if name in shown:
            heading, meaning = shown[name]
            heading += f" (/{view.unit})" if name == "degradation" else ""
            column |= {"heading": heading, "meaning": meaning, "place": list(shown).index(name)}
        if name == "rank":
            column["kind"] = "rank"
        elif values.dtype.kind == "f":
            column["kind"] = "number"
            planes.append(decimal_planes(values.to_numpy(dtype=float), 4 if name in _PRECISE else 3))
        else:
            kind = {"b": "flag", "i": "whole", "u": "whole"}.get(values.dtype.kind, "text")
            column |= {"kind": kind, "values": (values.astype(int) if kind == "flag" else values).tolist()}
            if kind == "text":
                column["values"] = [value if isinstance(value, str) else "" for value in column["values"]]
        columns.append(column)
    return columns, b"".join(planes)


def _rounded(values: np.ndarray) -> list[Any]:
    """For each TF, a list over time, to a thousandth of its largest value."""
    values = np.nan_to_num(values).T
    places = 3 - np.floor(np.log10(abs(values).max(axis=1) + 1e-30)).astype(int)
    return [np.round(row, place).tolist() for row, place in zip(values, places, strict=True)]


def _curve(curve: Curve, band: bool) -> dict[str, Any]:
    parts = zip(("mean", "low", "high"), curve.parts if band else [curve.mean], strict=False)
    return {"time": np.round(curve.time, 9).tolist(), **{name: _rounded(part) for name, part in parts}}


def _activity(view: View, budget: float) -> tuple[list[str], list[dict[str, Any]]]:
    """The strongest TFs that fit the budget, and each condition's curves of them."""
    points = 4 * sum(len(curve.time) for curve in view.course_curves(view.ranked_tfs[:1]))
    tfs = view.ranked_tfs[: max(int(budget / (_BYTES_PER_NUMBER * points + _TEXT_BYTES_PER_TF)), 1)]
    curves, conditions = view.course_curves(tfs), []
    for name in view.conditions:
        own = [curve for curve in curves if curve.condition == name]
        conditions.append(
            {
                "name": name,
                "activity": _curve(average(own), True),
                "replicates": [_curve(curve, False) for curve in own] if differ(own) else [],
                "courses": [
                    {"name": c.replicate, "rows": c.rows.tolist()} for c in view.courses if c.condition == name
                ],
            }
        )
    return tfs, conditions


def _block(fits: GeneFits, rows: slice, full: bool, labels: dict[str, str]) -> str:
    """Each value as one byte on its gene's own range, less the byte before it."""
    layers = {"data": fits.data[:, rows], "fitted": fits.fitted[:, rows]}
    if full and fits.low is not None and fits.high is not None:
        layers |= {"low": fits.low[:, rows], "high": fits.high[:, rows]}
    if full and fits.se is not None:
        layers |= {"under": layers["data"] - fits.se[:, rows], "over": layers["data"] + fits.se[:, rows]}
    values = np.array(list(layers.values()), dtype=np.float32)
    values[~np.isfinite(values)] = np.nan
    low, high = np.nan_to_num(np.fmin.reduce(values, (0, 1))), np.nan_to_num(np.fmax.reduce(values, (0, 1)))
    levels = np.nan_to_num(np.round((values - low) / (high - low + 1e-30) * _LEVELS), nan=_MISSING).astype(np.uint8)
    steps = np.diff(levels, axis=1, prepend=np.uint8(0)).transpose(0, 2, 1)
    others = {row: [labels[tf] for tf in tfs[1:]] for row, tfs in enumerate(fits.regulators[rows]) if len(tfs) > 1}
    ranges = decimal_planes(np.r_[low, high - low].astype(float), 4)
    header = {"layers": list(layers), "rows": len(low), "levels": _LEVELS, "others": others}
    return _deflated(_with_header(header, ranges + steps.tobytes()))


def _blocks(fitter: GeneFitter, table: pd.DataFrame, budget: int) -> list[str]:
    blocks: list[str] = []
    table = table.head(max(_MAX_FITTED_VALUES // len(fitter.view.time) // BLOCK_ROWS, 1) * BLOCK_ROWS)
    step = BLOCK_ROWS * _BLOCKS_AT_ONCE
    for start in range(0, len(table), step):
        fits = fitter(table.iloc[start : start + step])
        for first in range(0, len(fits.regulators), BLOCK_ROWS):
            rows = slice(first, first + BLOCK_ROWS)
            block = _block(fits, rows, len(blocks) < _BLOCKS_WITH_BANDS, fitter.view.tf_labels)
            if (budget := budget - len(block)) < 0:
                return blocks
            blocks.append(block)
    return blocks


def pack(view: View, table: pd.DataFrame, budget: int) -> Payload:
    """As much of the fit as the budget of bytes allows, best rows first."""
    tfs, conditions = _activity(view, _ACTIVITY_SHARE * budget)
    fitter = GeneFitter(view)
    header = {
        "name": "_".join(filter(None, [view.key, view.group])),
        "unit": view.unit,
        "time": view.time.tolist(),
        "samples": list(view.experiment.samples),
        "conditions": conditions,
        "panels": view.needs_panels(view.conditions),
        "tfs": tfs,
        "tfLabels": [[tf, label] for tf, label in view.tf_labels.items() if tf != label],
        "activityUnit": view.activity_unit,
        "expressionLabel": fitter.axis_label,
        "fitLabel": fitter.fit_label,
        "blockRows": BLOCK_ROWS,
    }
    room = (_TABLE_SHARE + _ACTIVITY_SHARE * (len(tfs) > 1)) * budget
    kept = table.head(_MAX_ROWS)
    while True:
        columns, planes = _columns(view, kept)
        main = _deflated(_with_header(header | {"rows": len(kept), "columns": columns}, planes))
        if len(main) <= room or len(kept) <= BLOCK_ROWS:
            break
        kept = kept.head(max(int(0.9 * len(kept) * room / len(main)) // BLOCK_ROWS, 1) * BLOCK_ROWS)
    blocks = _blocks(fitter, kept, budget - len(main) - _TEXT_BYTES_PER_TF * len(tfs))
    return Payload(main, blocks, tfs, len(kept), min(len(blocks) * BLOCK_ROWS, len(kept)))
