"""The `tfnet` command: parse, call the library, render."""

from __future__ import annotations

import click

import tfnet
from tfnet.cli import data, fit, study
from tfnet.cli.console import Program


@click.group("tfnet", cls=Program, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(tfnet.__version__, prog_name="tfnet")
def main() -> None:
    """Infer transcription-factor activity and targets from gene-expression time courses.

    Results go to stdout or to --out, and progress to stderr. `tfnet COMMAND --help` has more examples.

    \b
    Examples:
      tfnet hvdm example --out results    simulated data: targets and a report
      tfnet hvdm barenco2006              the p53 experiment, whole genome
    """


for command in (
    *(fit.hvdm, fit.ptmm, fit.cluster),
    *(study.compare, study.simulate),
    *(data.contrast, data.report, data.datasets, data.info),
):
    main.add_command(command)
