"""The commands that fit one method."""

from __future__ import annotations

import logging
import sys
import time
from collections.abc import Sequence
from typing import Any

import click
import pandas as pd

import tfnet as tn
from tfnet.cli import options as opt
from tfnet.cli.console import Command, show_table
from tfnet.cli.inputs import gene_list, known_targets, load_experiment
from tfnet.cli.outputs import FITS, Outputs
from tfnet.errors import TfnetError, examples
from tfnet.experiment.genes import GeneIndex

logger = logging.getLogger("tfnet")

_PREVIEW_ROWS = 20
_PUBLISHED = ("--published", opt.flag("Use the method exactly as its paper gives it."))
_ALL_TFS = ("--all-tfs", opt.flag("Fit each TF of the data's own prior."))
_SET = ("--set parameters", opt.several("NAME=VALUE", "Any other parameter of the estimator.", opt.parameters))
_output = opt.section(
    "Output",
    opt.out(
        "A folder for all results and the report; or a .tsv, .csv, .xlsx, .h5ad, .zarr, .html, .pdf, .gmt "
        "or .graphml file. May be repeated."
    ),
    opt.FORCE,
    opt.TOP,
)


@click.command(cls=Command)
@click.argument("data")
@opt.section(
    "Method",
    opt.TARGETS,
    opt.TF,
    opt.ANCHOR,
    ("--half-life", opt.several("GENE=TIME", "A known half-life, in place of a rate.", opt.rates)),
    opt.PRIOR,
    opt.SIGNED,
    _ALL_TFS,
    _PUBLISHED,
    _SET,
    opt.JOBS,
    opt.SEED,
)
@_output
@opt.design
@opt.reading
def hvdm(data: str, published: bool, **options: Any) -> None:
    """From a few known targets, find a TF's activity and the rest.

    DATA is a file, a folder or a name from `tfnet datasets`. With --prior in place of --targets, each TF is fitted.

    \b
    Examples:
      tfnet hvdm example --out results
      tfnet hvdm barenco2006 --top 50
      tfnet hvdm counts.csv --samples samples.csv --scale counts --time-unit h \\
          --targets CDKN1A,DDB2,SESN1 --tf TP53 --anchor CDKN1A=0.8 --out p53
    """
    job = _Job(data, options, "hvdm", "targets")
    job.choose_targets()
    job.run(tn.HVDMFit.as_published if published else tn.HVDMFit)
    certainty = ["z", "target_class"] if published else ["probability", "fdr"]
    job.finish([*certainty, "log2_fold_change", "sensitivity", "degradation", "training"])


@click.command(cls=Command)
@click.argument("data")
@opt.section(
    "Method",
    opt.PRIOR,
    opt.SIGNED,
    _PUBLISHED,
    ("--variant", opt.choice(("ptmm", "kf", "np"), "The full model, or one of the paper's two baselines.")),
    _SET,
    opt.SEED,
)
@_output
@opt.design
@opt.reading
def ptmm(data: str, published: bool, **options: Any) -> None:
    """Find each TF's activity and a better network, from a prior.

    DATA is a file, a folder or a name from `tfnet datasets`. It needs a prior: its own, or --prior.

    \b
    Examples:
      tfnet ptmm example --out network
      tfnet ptmm yeast_compendium --out yeast.xlsx
      tfnet ptmm counts.csv --samples samples.csv --scale counts --time-unit h --prior dorothea > edges.tsv
    """
    job = _Job(data, options, "ptmm", "edges")
    if job.adata.tfnet.prior is None:
        raise TfnetError("PTMM needs a prior. Give --prior a table of TFs and their targets, or 'dorothea' for human.")
    job.run(tn.PTMMFit.as_published if published else tn.PTMMFit)
    job.finish(["weight", "probability", "in_prior"])


@click.command(cls=Command)
@click.argument("data")
@opt.section(
    "Method",
    opt.TARGETS,
    opt.TF,
    opt.PRIOR,
    opt.SIGNED,
    _ALL_TFS,
    ("--method", opt.choice(("kmeans", "som"), "k-means or a self-organising map. [default: kmeans]")),
    ("-k --n-clusters", opt.text("N", "The number of clusters. [default: chosen from the data]", type=int)),
    _SET,
    opt.SEED,
)
@_output
@opt.design
@opt.reading
def cluster(data: str, **options: Any) -> None:
    """Cluster the responding genes, as a baseline.

    DATA is a file, a folder or a name from `tfnet datasets`. Genes rank by their cluster's share of known targets.

    \b
    Examples:
      tfnet cluster example -k 4
      tfnet cluster barenco2006 --method som -k 8 --out clusters
    """
    job = _Job(data, options, "cluster", "targets")
    job.choose_targets()
    job.run(tn.ClusterBaseline)
    job.finish(["weight", "cluster"])


class _Job:
    """The steps that the three commands share. What is left in `options` after loading goes to the estimator."""

    def __init__(self, data: str, options: dict[str, Any], key: str, main_table: str) -> None:
        files = [f"{main_table}.tsv", "activity.tsv", "regulators.tsv", f"{key}.h5ad", "report.html"]
        self.outputs = Outputs(options.pop("out"), options.pop("force"), files, FITS)
        self.data, self.options, self.main_table = data, options, main_table
        self.top = options.pop("top")
        self.many_tfs = options.pop("all_tfs", False) or bool(options["prior"])
        self.adata = load_experiment(data, options)

    def choose_targets(self) -> None:
        options = self.options
        options["targets"] = gene_list(options["targets"], self.adata)
        if not options["targets"] and not self.many_tfs:
            known = known_targets(self.data, self.adata, options["tf"])
            for name in known.keys() & options.keys():
                if not options[name] and not (name == "anchor" and options["half_life"]):
                    options[name] = known[name]
            if known:
                labels = GeneIndex.of(self.adata).labels[known["targets"]]
                logger.info("Training on the data set's known targets of %s: %s", known["tf"], ", ".join(labels))
        if not options["targets"] and self.adata.tfnet.prior is None:
            raise TfnetError("Give three to five known targets with --targets, or those of many TFs with --prior.")

    def run(self, make: Any) -> None:
        parameters = self.options.pop("parameters")
        estimator = make(**{name: value for name, value in self.options.items() if value is not None})
        if unknown := parameters.keys() - estimator.get_params().keys():
            raise TfnetError(f"--set has no {examples(unknown)}. It takes {', '.join(estimator.get_params())}.")
        logger.info("Fitting %s ...", type(estimator).__name__)
        start = time.perf_counter()
        self.estimator = estimator.set_params(**parameters).fit(self.adata)
        logger.info("Fitted in %.1f s", time.perf_counter() - start)

    def finish(self, headline: Sequence[str]) -> None:
        """Write the files, then print the ranking: its headline columns for a reader, or all for a program."""
        adata, estimator = self.adata, self.estimator
        edges = estimator.predict(adata)
        if (labels := f"{estimator.key_added}_label") in adata.var:
            edges["cluster"] = adata.var[labels][edges["target"]].to_numpy()
        if self.outputs:
            design = adata.tfnet.design
            roles = [name for name in (design.group, design.condition, design.replicate, design.time) if name]
            activity = pd.concat([adata.obs[roles], estimator.transform(adata)], axis=1)
            regulators = getattr(estimator, "regulators_", None)
            tables = {
                self.main_table: edges,
                "activity": activity.rename_axis("sample").reset_index(allow_duplicates=True),
                "regulators": None if regulators is None else regulators.rename_axis("source").reset_index(),
            }
            self.outputs.write(adata, tables, estimator.key_added)
        if not (self.outputs or sys.stdout.isatty()):
            show_table(edges[: self.top])
            return
        columns = [name for name in ("group", "source", "target", "symbol", "score", *headline) if name in edges]
        shown = edges[columns][: _PREVIEW_ROWS if self.top is None else self.top]
        show_table(shown, digits=4)
        if len(shown) < len(edges) and not self.outputs:
            logger.info("The top %d of %s rows. --out saves all, with a report.", len(shown), f"{len(edges):,}")
