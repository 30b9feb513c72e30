"""Assembling the report."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.experiment import store
from tfnet.experiment.data import Experiment
from tfnet.experiment.design import read_design
from tfnet.io.export import as_path, atomic
from tfnet.pl.view import View, views
from tfnet.reporting import findings, methods, overview, payload, tables

_DATA_BYTES = 4_500_000
_FIRST_ROWS = 20


def report(adata: AnnData, path: str | os.PathLike[str], key: str | None = None, *, title: str | None = None) -> Path:
    """Write the design, data quality, fits and targets as one HTML file that opens offline.

    The file stays under about 5 MB. Where a fit has more than that holds, the report keeps its best rows and says so.

    Parameters
    ----------
    adata
        An experiment with at least one stored fit, or a slice of one.
    path
        A ``.html`` file. One that exists is replaced only once the new one is whole.
    key
        The fit to show. By default, all.
    title
        The page's heading.

    Returns
    -------
    The path.

    Examples
    --------
    >>> import tempfile, tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.report(adata, f"{tempfile.mkdtemp()}/report.html").name
    'report.html'
    """
    target = as_path(path)
    if target.suffix.lower() not in (".html", ".htm"):
        raise TfnetError(f"The report is a web page, so its name must end in .html, which {str(path)!r} does not.")
    with atomic(target) as temporary:
        temporary.write_text(_render(adata, key, title), encoding="utf-8", errors="replace")
    return target


def choose_fits(adata: AnnData, key: str | None) -> tuple[list[str], dict[str, str]]:
    """The fits to show, and why each other one cannot be."""
    read_design(adata)
    stored = store.stored_keys(adata)
    if key is not None or not stored:
        return [store.choose_key(adata, key)], {}
    stale = {name: reason for name in stored if (reason := store.staleness(adata, name))}
    # A file gives its keys back in alphabetical order, so the order of fitting cannot decide.
    order = ("HVDMFit", "PTMMFit")
    stored.sort(key=lambda name: ([adata.uns[name]["estimator"] != first for first in order], name))
    return [name for name in stored if name not in stale] or stored[:1], stale


def _section(view: View, budget: int) -> dict[str, Any]:
    table = tables.targets(view)
    data = payload.pack(view, table, budget)
    return {
        "heading": findings.heading(view),
        "summary": findings.summary(view),
        "checks": findings.checks(view),
        "activity_note": findings.activity_note(view),
        "n_tfs": len(view.result.sources),
        "training": tables.training(view, data.tfs),
        "regulators": tables.regulators(view, data.tfs),
        "first_rows": tables.as_text(table.head(_FIRST_ROWS)),
        "n_rows": len(table),
        "data": data,
    }


def _render(adata: AnnData, key: str | None, title: str | None) -> str:
    keys, stale = choose_fits(adata, key)
    by_fit = {name: views(adata, name) for name in keys}
    shown = [view for found in by_fit.values() for view in found]
    # Small fits go first, so that a large one can use what they leave.
    sections, left = {}, _DATA_BYTES
    for done, number in enumerate(np.argsort([len(view.result.edges) for view in shown], kind="stable")):
        sections[number] = _section(shown[number], left // (len(shown) - done))
        left -= sections[number]["data"].size

    experiments = Experiment.by_group(adata, check=False)
    assets = files("tfnet.reporting")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(assets.joinpath("report.html").read_text("utf-8")).render(
        title="Transcription-factor activity and targets" if title is None else str(title),
        design=overview.design(adata, experiments),
        quality=overview.quality(experiments, shown),
        sections=[sections[number] for number in range(len(shown))],
        left_out=findings.left_out(shown, stale),
        methods=methods.describe([found[0] for found in by_fit.values()], adata),
        style=assets.joinpath("report.css").read_text("utf-8"),
        script="\n".join(assets.joinpath(name).read_text("utf-8") for name in ("charts.js", "report.js")),
    )
