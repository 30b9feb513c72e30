"""The commands that compare methods and simulate data."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
import pandas as pd

import tfnet as tn
from tfnet.cli import options as opt
from tfnet.cli.console import Command, show_table
from tfnet.cli.inputs import gene_list, is_bundled, known_targets, load_experiment
from tfnet.cli.outputs import OBJECTS, TABLES, Outputs, experiment_tables
from tfnet.errors import TfnetError, TfnetWarning, examples, import_extra
from tfnet.experiment.truth import has_truth

METHODS = {
    "hvdm": lambda: tn.HVDMFit(),
    "hvdm-published": lambda: tn.HVDMFit.as_published(),
    "ptmm": lambda: tn.PTMMFit(),
    "ptmm-published": lambda: tn.PTMMFit.as_published(),
    "kf": lambda: tn.PTMMFit.as_published(variant="kf"),
    "np": lambda: tn.PTMMFit.as_published(variant="np"),
    "kmeans": lambda: tn.ClusterBaseline(),
    "som": lambda: tn.ClusterBaseline(method="som"),
    "fold-change": lambda: tn.FoldChange(),
    "correlation": lambda: tn.Correlation(),
    "regulon-size": lambda: tn.RegulonSize(),
    "ulm": lambda: tn.Decoupler(method="ulm"),
}
_FOR_ONE_TF = ("hvdm", "kmeans", "correlation", "fold-change")
_FOR_MANY_TFS = ("ptmm", "correlation", "regulon-size")


@click.command(cls=Command)
@click.argument("data", nargs=-1, required=True)
@opt.section(
    "Study",
    ("-m --methods", opt.several("NAME,...", f"Of {', '.join(METHODS)}. [default: ours and the simple rivals]")),
    ("--scores", opt.several("FILE", "A table of target and score, made elsewhere. May be repeated.", None)),
    (
        "--truth",
        opt.text("FILE|prior", "True targets or edges, or the prior under cross-validation. [default: the data's own]"),
    ),
    opt.TARGETS,
    opt.TF,
    opt.ANCHOR,
    opt.PRIOR,
    opt.SIGNED,
    ("--folds", opt.text("N", "Folds of cross-validation by gene. [default: 8 for the prior]", type=int)),
    ("-k", opt.text("N", "The list length for precision.", type=int, default=50, show_default=True)),
    ("--reference", opt.text("NAME", "The method that differences are taken from. [default: the first]")),
    ("--per-tf", opt.flag("Add rows for each TF.")),
    ("--cache", opt.text("FOLDER", "Keep finished runs here, so that an interrupted study resumes.")),
    opt.JOBS,
    ("--dask", opt.text("ADDRESS", "Run on the cluster of this Dask scheduler.")),
    opt.SEED,
)
@opt.section("Output", opt.out("A .tsv or .csv file, or a folder for comparison.tsv."), opt.FORCE)
@opt.design
@opt.reading
def compare(data: tuple[str, ...], methods: list[str], scores: tuple[str, ...], **options: Any) -> None:
    """Score methods against a truth, with intervals, time and memory.

    Each DATA is a file, a folder or a name from `tfnet datasets`. A method that fails gets a row with its error.

    \b
    Examples:
      tfnet compare example
      tfnet compare barenco2006 --methods hvdm,hvdm-published,kmeans --out p53.tsv
      tfnet compare yeast_compendium --truth prior --methods ptmm,ulm -k 300 --n-jobs 2 --cache runs
    """
    if unknown := [name for name in methods if name not in METHODS]:
        raise TfnetError(f"There is no method {examples(unknown)}. Choose from {', '.join(METHODS)}.")
    outputs = Outputs(options.pop("out"), options.pop("force"), ["comparison.tsv"], TABLES)
    tasks = {name: _task(name, dict(options)) for name in data}
    if not methods and not scores:
        methods = list(_FOR_ONE_TF if all(task.targets for task in tasks.values()) else _FOR_MANY_TFS)
    entries = {name: METHODS[name]().set_params(random_state=options["random_state"]) for name in methods}
    entries |= {path: path for path in scores}
    settings = {name: options[name] for name in ("k", "reference", "per_tf", "cache", "n_jobs", "random_state")}
    with _on_cluster(options["dask"]):
        table = tn.compare(entries, tasks, **settings)
    outputs.write(None, {"comparison": table})

    failed = table[table["error"] != ""]
    if sys.stdout.isatty():
        headline = ["task", "method", "tf", "metric", "value", "low", "high", "difference", "seconds"]
        show_table(table.drop(failed.index).filter(headline))
    else:
        show_table(table)
    for row in failed.itertuples():
        warnings.warn(f"{row.method} failed on {row.task}: {row.error}", TfnetWarning, stacklevel=1)
    if len(failed) == len(table):
        raise TfnetError("Every method failed.")


def _task(data: str, options: dict[str, Any]) -> Any:
    adata = load_experiment(data, options)
    truth, folds = options["truth"], options["folds"]
    told = {"targets": gene_list(options["targets"], adata), "tf": options["tf"], "anchor": options["anchor"]}
    if not told["targets"] and truth != "prior" and folds is None:
        told |= {name: value for name, value in known_targets(data, adata, told["tf"]).items() if not told[name]}
    if truth is None and not has_truth(adata):
        if is_bundled(data) and told["targets"] and data != "yeast_compendium":
            truth = list(adata.var_names[adata.var["target"]]) if data == "example" else tn.datasets.p53_targets()
        elif adata.tfnet.prior is not None and not told["targets"]:
            truth = "prior"
        else:
            raise TfnetError("Give --truth: a file of true targets or edges, or 'prior' to cross-validate --prior.")
    return tn.Task(adata, truth, name=data, folds=folds, random_state=options["random_state"], **told)


@contextmanager
def _on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    import joblib

    try:
        client = import_extra("distributed", "dask").Client(address)
    except TfnetError:
        raise
    except (OSError, ValueError) as error:
        raise TfnetError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask", n_jobs=-1):
        yield


@click.command(cls=Command)
@click.argument("kind", type=click.Choice(["kinetic", "ptmm", "ptmm_hard"]), default="kinetic")
@opt.section(
    "Simulation",
    ("--set parameters", opt.several("NAME=VALUE", "An option of the simulation. May be repeated.", opt.parameters)),
    ("--list-options", opt.flag("List those options and their defaults.")),
    opt.SEED,
)
@opt.section(
    "Output", opt.out("A folder for plain tables and the object; or an .h5ad, .zarr, .tsv or .csv file."), opt.FORCE
)
def simulate(
    kind: str, parameters: dict[str, Any], list_options: bool, random_state: int, out: tuple[Path, ...], force: bool
) -> None:
    """Simulate an experiment whose truth is known.

    kinetic: one or a few TFs drive transcripts. ptmm: the network of the PTMM paper. ptmm_hard: that with a faulty
    prior. Without --out, the expression table goes to stdout.

    \b
    Examples:
      tfnet simulate --set n_genes=500 --set scale=counts --set times=0,1,2,4,8,12 --out simulated.h5ad
      tfnet simulate ptmm_hard --seed 1 --out tables
    """
    if list_options:
        defaults = tn.simulation.KINDS[kind]()
        rows = [(option.name, str(getattr(defaults, option.name))) for option in fields(defaults)]
        show_table(pd.DataFrame(rows, columns=["option", "default"]))
        return
    files = ["expression.tsv", "samples.tsv", "se.tsv", "prior.tsv", "truth.tsv", "simulation.h5ad"]
    outputs = Outputs(out, force, files, (*OBJECTS, *TABLES))
    adata = tn.simulate(kind, **{"random_state": random_state} | parameters)
    tables = experiment_tables(adata) | {"truth": tn.simulation.read_truth(adata).edges}
    if outputs:
        outputs.write(adata, tables)
    else:
        show_table(tables["expression"])
