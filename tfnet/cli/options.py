"""Options that several commands share."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from tfnet.experiment.design import SCALES
from tfnet.experiment.times import SECONDS

Function = TypeVar("Function", bound=Callable[..., Any])
Decorator = Callable[[Function], Function]


class SectionOption(click.Option):
    """An option that the help lists under a heading."""

    section = "Options"


def section(title: str, *options: tuple[str, dict[str, Any]]) -> Decorator:
    """One decorator for several options, each given as its flags and its settings."""
    kind = type("Option", (SectionOption,), {"section": title})

    def decorate(function: Function) -> Function:
        for flags, settings in reversed(options):
            function = click.option(*flags.split(), cls=kind, **settings)(function)
        return function

    return decorate


def names(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> list[str]:
    """A list, from commas or from repeating the option."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]


def assignments(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    """NAME=VALUE pairs."""
    pairs = [value.partition("=") for value in values]
    for name, equals, _value in pairs:
        if not name or not equals:
            raise click.BadParameter(f"{name!r} is not of the form NAME=VALUE.")
    if len({name for name, _, _ in pairs}) < len(pairs):
        raise click.BadParameter("a name is given twice.")
    return {name.strip(): value.strip() for name, _, value in pairs}


def rates(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, float] | None:
    """GENE=NUMBER pairs."""
    pairs = assignments(context, parameter, tuple(names(context, parameter, values)))
    try:
        return {gene: float(rate) for gene, rate in pairs.items()} or None
    except ValueError:
        raise click.BadParameter("what follows = must be a number, as in CDKN1A=0.8.") from None


def parameters(context: click.Context, parameter: click.Parameter, values: tuple[str, ...]) -> dict[str, Any]:
    """NAME=VALUE pairs, where a value is JSON, a list of numbers with commas, or else text."""

    def parse(text: str) -> Any:
        for attempt in ({"True": "true", "False": "false", "None": "null"}.get(text, text), f"[{text}]"):
            try:
                return json.loads(attempt)
            except ValueError:
                continue
        return text

    return {name.replace("-", "_"): parse(text) for name, text in assignments(context, parameter, values).items()}


def text(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"metavar": metavar, "help": help, **more}


def several(metavar: str, help: str, callback: Callable[..., Any] | None = names) -> dict[str, Any]:
    return text(metavar, help, multiple=True, callback=callback)


def flag(help: str) -> dict[str, Any]:
    return {"is_flag": True, "help": help}


def choice(choices: Any, help: str) -> dict[str, Any]:
    return {"type": click.Choice(list(choices)), "help": help}


reading = section(
    "Reading",
    ("-s --samples", text("FILE", "The sample sheet, matched to the data by name.")),
    ("--pattern", text("TEXT", "Take the sheet from sample names, as in '{condition}_{time}_{replicate}'.")),
    ("--subset", flag("Leave out samples that the sheet does not list.")),
    ("--only", several("COLUMN=A,B", "Keep the samples with these labels.", assignments)),
    ("--se", text("FILE|LAYER", "Standard errors. [default: the layer se, else estimated]")),
    ("--tx2gene", text("FILE", "Transcripts and their genes, for a folder of Salmon or kallisto results.")),
    ("--sheet", text("NAME", "The sheet of a workbook, or the object in an R file.")),
    ("--genes-in", choice(("rows", "columns"), "[default: rows, unless the sheet says otherwise]")),
    ("--long", several("GENE,SAMPLE,VALUE", "The columns of a long table, if their names are unusual.")),
    ("--gene-column", text("COLUMN", "The column of gene ids, if not the first.")),
    ("--annotations", several("COLUMN,...", "Columns of numbers that are not samples.")),
    ("--duplicates", text("RULE", "For repeated genes: sum, mean, highest or rename.")),
    ("--allow-dates", flag("Accept gene names that Excel turned into dates.")),
    ("--decimal", text("SIGN", "The decimal mark, where the file leaves it open.")),
    ("--missing", several("TEXT", "Further text that marks a missing value.", None)),
    ("--encoding", text("NAME", "For text that is not UTF-8, such as cp1252.")),
)

design = section(
    "Design (columns named time, replicate, condition, batch or group are found)",
    ("--scale", choice(SCALES, "The scale of the values. Required for a table.")),
    ("--time-unit", choice(SECONDS, "The unit of plain times and of all rates. Required for a table.")),
    ("--time", text("COLUMN", "Times since the stimulus.")),
    ("--replicate", text("COLUMN", "Cultures, donors or animals.")),
    ("--condition", text("COLUMN", "Treatments; or none, to ignore such a column.")),
    ("--control", text("LABEL", "The untreated condition.")),
    ("--batch", text("COLUMN", "Batches, which get offsets.")),
    ("--group", text("COLUMN", "Cell types or tissues, which are fitted apart.")),
    ("--layer", text("NAME", "The layer of expression, if not X.")),
    ("--gene-symbols", text("COLUMN", "Symbols of the genes. [default: a column named so]")),
    ("--size-factors", text("COLUMN", "Your own size factors for counts.")),
    ("--cell-counts", text("COLUMN", "The number of cells behind each sample.")),
)

PRIOR = ("-p --prior", text("FILE", "Known targets of TFs: an edge table, a matrix, a GMT file, or 'dorothea'."))
SIGNED = (
    "--signed/--unsigned",
    {"default": None, "help": "Whether the prior's weights are signs. [default: as they look]"},
)
TARGETS = ("-t --targets", several("GENE,...|FILE", "Known targets of one TF, by id or symbol."))
TF = ("--tf", text("NAME", "A label for that TF."))
ANCHOR = ("--anchor", several("GENE=RATE", "A known degradation rate, per time unit.", rates))
SEED = (
    "--seed random_state",
    text("N", "Seeds all random draws.", type=click.IntRange(0), default=0, show_default=True),
)
JOBS = ("-j --n-jobs", text("N", "Processes to use; -1 for all.", type=int))
TOP = ("--top", text("N", "Rows to print. [default: 20 on a terminal or with --out, else all]", type=click.IntRange(0)))
FORCE = ("-f --force", flag("Replace files that exist."))


def out(help: str) -> tuple[str, dict[str, Any]]:
    return "-o --out", text("PATH", help, multiple=True, type=click.Path(path_type=Path, readable=False))
