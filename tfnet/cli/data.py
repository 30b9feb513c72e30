"""The commands that show data and stored results."""

from __future__ import annotations

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

import tfnet as tn
from tfnet.cli import options as opt
from tfnet.cli.console import Command, show_table
from tfnet.cli.inputs import EXPERIMENTS, read_data
from tfnet.cli.outputs import OBJECTS, TABLES, Outputs, experiment_tables
from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import has_design

_LISTS = {
    "dorothea": "Signed human regulons of confidence A to C, as a prior (Garcia-Alonso et al. 2019)",
    "p53_targets": "343 direct targets of p53, as a truth (Fischer 2017)",
}


@click.command(cls=Command)
@click.argument("fitted")
@opt.section(
    "Output",
    opt.out(
        "An .html page, a .pdf of figures, an .xlsx workbook, a .gmt or .graphml network, or a folder for "
        "report.html. [default: FITTED's name, as .html]"
    ),
    ("--key", opt.text("KEY", "The fit to show. [default: all, for a page or figures]")),
    opt.FORCE,
)
def report(fitted: str, out: tuple[Path, ...], key: str | None, force: bool) -> None:
    """Write one HTML page, which opens offline, about stored fits.

    FITTED is an .h5ad or .zarr file that a fit wrote, or the folder that holds it.

    \b
    Examples:
      tfnet report results/hvdm.h5ad --out p53.html
      tfnet report results/hvdm.h5ad --out figures.pdf --out p53.graphml
    """
    if len(objects := sorted(Path(fitted).glob("*.h5ad"))) > 1:
        raise TfnetError(f"{fitted} holds several objects. Name one: {examples(objects)}.")
    fitted = str(objects[0]) if objects else fitted
    adata = tn.read(fitted)
    if not (has_design(adata) and adata.tfnet.keys()):
        raise TfnetError(f"{fitted} holds no fit. Make one with tfnet hvdm, ptmm or cluster, and --out NAME.h5ad.")
    paths = out or [Path(fitted).with_suffix(".html")]
    Outputs(paths, force, ["report.html"], (".html", ".pdf", ".xlsx", ".gmt", ".graphml")).write(adata, {}, key)


@click.command(cls=Command)
@click.argument("fitted")
@click.argument("condition")
@click.argument("reference", required=False)
@click.option("--key", metavar="NAME", help="Which fit, if the file holds several.")
def contrast(fitted: str, condition: str, reference: str | None, key: str | None) -> None:
    """Test whether activity differs between two conditions.

    FITTED is an .h5ad or .zarr file that a fit wrote. The difference is CONDITION less REFERENCE, which is the
    control by default, in the units of the activity.

    \b
    Examples:
      tfnet contrast results/hvdm.h5ad treated vehicle
    """
    show_table(tn.tl.contrast(tn.read(fitted), condition, reference, key=key))


@click.command(cls=Command)
@click.argument("name", required=False, type=click.Choice([*EXPERIMENTS, *_LISTS]), metavar="[NAME]")
@opt.section(
    "Output",
    opt.out("A folder for plain tables; or an .h5ad, .zarr, .tsv or .csv file."),
    opt.FORCE,
    ("--sources", opt.flag("List the public files, with licence, citation, hash and address.")),
)
def datasets(name: str | None, out: tuple[Path, ...], force: bool, sources: bool) -> None:
    """List the data sets, or fetch one and save it.

    The other commands take an experiment's name in place of a file. Downloads are kept in the folder that
    TFNET_DATA names, else in your cache.

    \b
    Examples:
      tfnet datasets
      tfnet datasets example --out tables
      tfnet datasets barenco2006 --out p53.h5ad
    """
    if name is None:
        if out:
            raise TfnetError(f"Name the data set to save: {', '.join([*EXPERIMENTS, *_LISTS])}.")
        listing = pd.DataFrame((EXPERIMENTS | _LISTS).items(), columns=["name", "content"])
        show_table(tn.datasets.registry().reset_index() if sources else listing)
    elif name in _LISTS:
        outputs = Outputs(out, force, [f"{name}.tsv"], TABLES)
        content = getattr(tn.datasets, name)()
        table = content if isinstance(content, pd.DataFrame) else pd.DataFrame({"target": content})
        if outputs:
            outputs.write(None, {name: table})
        else:
            show_table(table)
    else:
        outputs = Outputs(out, force, ["expression.tsv", "samples.tsv", "se.tsv", "prior.tsv"], (*OBJECTS, *TABLES))
        adata = getattr(tn.datasets, name)()
        if outputs:
            outputs.write(adata, experiment_tables(adata))
        else:
            click.echo(adata.tfnet)


@click.command(cls=Command)
@click.argument("data", required=False)
@opt.reading
def info(data: str | None, **options: Any) -> None:
    """Show the samples, genes, design, prior and fits of a file.

    Without DATA, show the versions in use and the folder of downloads.

    \b
    Examples:
      tfnet info counts.csv --samples samples.csv
      tfnet info results/hvdm.h5ad
    """
    if data is None:
        lines = [(name, version(name)) for name in ("tfnet", "anndata", "numpy", "pandas", "scipy", "scikit-learn")]
        lines += [("python", platform.python_version()), ("downloads", str(tn.datasets.cache_folder()))]
    else:
        adata = read_data(data, options)
        size, *rest = adata.tfnet.summary()
        lines = [
            size,
            ("values", _describe_values(adata)),
            ("samples", examples(adata.obs_names)),
            ("genes", examples(adata.var_names)),
        ]
        for axis, table in (("sample", adata.obs), ("gene", adata.var)):
            lines += [(f"{axis} column {name!r}", examples(cells.dropna().unique())) for name, cells in table.items()]
        if layers := [name for name in adata.layers if name]:
            lines.append(("layers", examples(layers, 12)))
        lines += rest if has_design(adata) else []
    show_table(pd.DataFrame(lines, columns=["topic", "value"]))


def _describe_values(adata: AnnData) -> str:
    """What the choice of --scale goes by."""
    if adata.X is None:
        return "none in X"
    stored = np.ravel(adata.X.data if sparse.issparse(adata.X) else adata.X)
    values = stored[np.isfinite(stored)]
    if not values.size:
        return "all zero or missing"
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    parts = [
        f"{low:.4g} to {high:.4g}",
        f"median {middle:.4g}",
        "whole numbers" if not (values % 1).any() else "decimals",
    ]
    if values.size < stored.size:
        parts.append(f"{1 - values.size / stored.size:.1%} missing")
    if declared := adata.uns.get("geo", {}).get("value_type"):
        parts.append(f"GEO calls them {declared!r}")
    return ", ".join(parts) + " (zeros not counted)" * sparse.issparse(adata.X)
