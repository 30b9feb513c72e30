"""The usual plots of each fit, in one PDF."""

from __future__ import annotations

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from tfnet import pl
from tfnet.errors import TfnetError
from tfnet.io.export import as_path, atomic
from tfnet.pl import canvas
from tfnet.pl.view import View, views
from tfnet.reporting.page import choose_fits


def _plots(view: View) -> list[Callable[..., Any]]:
    result, has_edges = view.result, (view.edges["source"] == view.tf(None)).any()
    regulators = result.tables.get("regulators")
    applies: dict[Callable[..., Any], Any] = {
        pl.activity: True,
        pl.activity_heatmap: len(result.sources) > 1,
        pl.activity_vs_mrna: regulators is not None and "testable" in regulators and regulators["testable"].any(),
        pl.gene: has_edges,
        pl.target_heatmap: has_edges,
        pl.edges: has_edges,
        pl.clusters: result.var is not None and "label" in result.var,
        pl.screen: view.kinetic and has_edges,
        pl.rates: view.kinetic and len(view.training(view.tf(None))),
        pl.traces: "activity" in result.posterior,
    }
    return [plot for plot, wanted in applies.items() if wanted]


def write_figures(adata: AnnData, path: str | os.PathLike[str], key: str | None = None) -> Path:
    """Write the plots that suit each stored fit as the pages of a PDF, with text that can be edited.

    Parameters
    ----------
    path
        A ``.pdf`` file. One that exists is replaced only once the new one is whole.
    key
        The fit to show. By default, all.

    Examples
    --------
    >>> import tempfile, tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.Correlation(tf="TF1").fit(adata)
    >>> tn.reporting.write_figures(adata, f"{tempfile.mkdtemp()}/figures.pdf").name
    'figures.pdf'
    """
    import matplotlib.pyplot as plt
    from matplotlib.backends.backend_pdf import PdfPages

    target = as_path(path)
    if target.suffix.lower() != ".pdf":
        raise TfnetError(f"The figures go into a PDF, so its name must end in .pdf, which {str(path)!r} does not.")
    shown = [view for name in choose_fits(adata, key)[0] for view in views(adata, name)]
    # Type 42 fonts stay text in a drawing program, and journals ask for them.
    with atomic(target) as temporary, plt.rc_context({"pdf.fonttype": 42}), PdfPages(temporary) as pages:
        for view in shown:
            for plot in _plots(view):
                figure = np.ravel(plot(adata, key=view.key, group=view.group or None))[0].figure
                if len(shown) > 1:
                    figure.suptitle(canvas.text(f"{view.key} {view.group}"), x=0.01, ha="left", size="small")
                pages.savefig(figure, dpi=300)
                plt.close(figure)
    return target
