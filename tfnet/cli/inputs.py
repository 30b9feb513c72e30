"""From a command's arguments to a set-up experiment."""

from __future__ import annotations

import logging
import re
import warnings
from dataclasses import fields
from pathlib import Path
from typing import Any

from anndata import AnnData

import tfnet as tn
from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import LABEL_ROLES, Design, has_design
from tfnet.experiment.genes import GeneIndex, suggest
from tfnet.experiment.truth import has_truth, read_truth
from tfnet.experiment.validation import pooled_courses

logger = logging.getLogger("tfnet")

EXPERIMENTS = {
    "example": "Simulated RNA-seq of three TFs, with a prior; needs no download",
    "barenco2006": "p53 in irradiated MOLT4 cells, microarrays (Barenco et al. 2006)",
    "hafner2017": "p53 in irradiated MCF7 cells, RNA-seq (Hafner et al. 2017)",
    "yeast_compendium": "Yeast stress and cell-cycle courses, with a binding prior",
}
_READING = (
    "samples", "pattern", "subset", "tx2gene", "sheet", "genes_in", "long", "gene_column", "annotations", "duplicates",
    "allow_dates", "decimal", "missing", "encoding",
)  # fmt: skip
_SYMBOLS = re.compile(r"(gene|hgnc|mgi)?.?symbols?|(external.)?gene.?name|identifier", re.IGNORECASE)


def is_bundled(data: str) -> bool:
    """Whether the argument names a data set. A folder of that name is more likely earlier output than input."""
    return data in EXPERIMENTS and not Path(data).is_file()


def read_data(data: str, options: dict[str, Any]) -> AnnData:
    """The file or data set, with the samples asked for. Takes the reading options out of `options`."""
    given = {name: options.pop(name) for name in _READING}
    reading = {name: value for name, value in given.items() if value}
    if options["se"] and Path(options["se"].partition("#")[0]).is_file():
        reading["se"], options["se"] = options["se"], "se"
    if is_bundled(data):
        if reading:
            raise TfnetError(f"{next(iter(reading))}= is for files, but {data} is a data set that is already set up.")
        adata = getattr(tn.datasets, data)()
    elif (hint := suggest(data, EXPERIMENTS)) and not Path(data.partition("#")[0]).exists():
        raise TfnetError(f"There is no file or data set called {data}.{hint}")
    else:
        adata = tn.read(data, **reading)
    for name, labels in options.pop("only").items():
        adata = _keep(adata, name, [label.strip() for label in labels.split(",")])
    return adata


def _keep(adata: AnnData, name: str, labels: list[str]) -> AnnData:
    if (column := _column(adata, name)) is None:
        raise TfnetError(f"--only names the column {name!r}, but the samples have {examples(adata.obs.columns, 12)}.")
    present = adata.obs[column].map(lambda x: f"{x:.12g}" if isinstance(x, float) else str(x)).astype(object)
    if unknown := sorted(set(labels) - set(present)):
        raise TfnetError(f"No sample has {column} {examples(unknown)}. Choose from {examples(present.unique(), 12)}.")
    return adata[present.isin(labels).to_numpy()].copy()


def _column(adata: AnnData, name: str) -> str | None:
    return name if name in adata.obs else next((c for c in adata.obs if c.casefold() == name.casefold()), None)


def load_experiment(data: str, options: dict[str, Any]) -> AnnData:
    """The data, set up and with their prior. Takes the options of reading, design and prior out of `options`."""
    adata = read_data(data, options)
    given = {field.name: value for field in fields(Design) if (value := options.pop(field.name)) is not None}
    if given or not has_design(adata):
        design = (adata.tfnet.design.declared() if has_design(adata) else _evident_design(adata)) | given
        undecided = not has_design(adata) and "condition" not in design
        design = {name: value for name, value in design.items() if value != "none" or name == "control"}
        _require(design, adata)
        if undecided:
            _refuse_to_pool(design, adata)
        with warnings.catch_warnings():
            if given.get("condition") == "none":  # pooling was asked for
                warnings.filterwarnings("ignore", ".*would be fitted as one")
            tn.pp.setup(adata, **design)
    prior, signed = options.pop("prior"), options.pop("signed")
    if prior:
        net = tn.datasets.dorothea() if prior == "dorothea" and not Path(prior).is_file() else prior
        tn.pp.add_prior(adata, net, signed=signed)
    elif signed is not None:
        raise TfnetError("--signed and --unsigned say how to take --prior, which is not given.")
    declared = ", ".join(f"{name} {value!r}" for name, value in adata.tfnet.design.declared().items())
    logger.info("Design of %s samples x %s genes: %s", f"{adata.n_obs:,}", f"{adata.n_vars:,}", declared)
    return adata


def _evident_design(adata: AnnData) -> dict[str, Any]:
    """The roles that columns declare by their names. To ignore a column of conditions would pool them."""
    design = {role: _column(adata, role) for role in ("time", *LABEL_ROLES)}
    design["gene_symbols"] = next((column for column in adata.var if _SYMBOLS.fullmatch(column)), None)
    design["se"] = "se" if "se" in adata.layers else None
    return {name: value for name, value in design.items() if value is not None}


def _require(design: dict[str, Any], adata: AnnData) -> None:
    if "time" not in design:
        if adata.obs.shape[1]:
            raise TfnetError(
                f"Name the column of times with --time. The samples have {examples(adata.obs.columns, 12)}."
            )
        raise TfnetError(
            f"The samples ({examples(adata.obs_names, 3)}) have no times. Give a sample sheet with --samples, "
            "or take them from the names with --pattern, such as '{condition}_{time}_{replicate}'."
        )
    wanted = {
        "scale": "--scale (counts, linear, log2, log1p or log2_ratio)",
        "time_unit": "--time-unit (s, min, h or d)",
    }
    if absent := [option for name, option in wanted.items() if name not in design]:
        raise TfnetError(f"Give {' and '.join(absent)}; a guess could give a wrong fit.")


def _refuse_to_pool(design: dict[str, Any], adata: AnnData) -> None:
    """Stop if a column with no role tells apart courses that would be fitted as one."""
    roles = [_column(adata, design[role]) for role in ("time", *LABEL_ROLES) if role in design]
    if None in roles:
        return  # setup names the unknown column
    if fault := pooled_courses(adata.obs, *map(str, roles)):
        raise TfnetError(
            f"{fault} Name it with --condition, --replicate, --batch or --group; or pool them with --condition none."
        )


def gene_list(names: list[str], adata: AnnData) -> list[str] | None:
    """The genes of an option: its own words, or the first column of the file that it names."""
    if len(names) != 1 or not (Path(names[0]).is_file() or re.search(r"\.(txt|tsv|csv|xlsx)$", names[0])):
        known = set(GeneIndex.of(adata).match(names)["name"])
        return [word for name in names for word in ([name] if name in known else name.split())] or None
    from tfnet.io.headers import names_genes

    table = tn.io.read_table(names[0], header=False)
    genes = list(table.iloc[0] if len(table) == 1 else table[0])
    return genes[1:] if names_genes(genes[0]) else genes


def known_targets(data: str, adata: AnnData, tf: str | None) -> dict[str, Any]:
    """The `targets`, `tf` and `anchor` that a data set or a simulation comes with, unless `tf` is another TF."""
    known = _brought(data, adata)
    return known if tf is None or tf.upper() == known.get("tf", "").upper() else {}


def _brought(data: str, adata: AnnData) -> dict[str, Any]:
    if is_bundled(data) and data == "example":
        return tn.datasets.example_arguments()
    if is_bundled(data) and data == "barenco2006":
        return {"targets": list(adata.var_names[adata.var["training"]]), "tf": "TP53", "anchor": {"202284_s_at": 0.8}}
    if has_truth(adata) and (truth := read_truth(adata)).training:
        return {"targets": truth.training, "tf": truth.tf, "anchor": truth.anchor}
    return {}
