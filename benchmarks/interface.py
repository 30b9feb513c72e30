"""What the user waits for around a fit: start-up, commands, the report and the plots."""

import io
import resource
import shlex
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from anndata import AnnData

import tfnet as tn
from benchmarks import common

_SCRIPT = """
import sys, tfnet as tn
adata = tn.read(sys.argv[1] + "/expression.tsv", samples=sys.argv[1] + "/samples.tsv")
tn.pp.setup(adata, time="time", time_unit="h", scale=sys.argv[2], replicate="replicate")
tn.HVDMFit(sys.argv[3].split(",")).fit(adata).predict(adata).to_csv("script.tsv", sep="\\t", index=False)
tn.report(adata, "script.html")
"""


def _child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _python(*arguments: str) -> float:
    """The CPU time of a fresh interpreter."""
    command = [sys.executable, *arguments]
    return common.timed(lambda: subprocess.run(command, check=True, capture_output=True), clock=_child_seconds)[1]


def _medians(jobs: dict[str, list[str]], repeats: int) -> dict[str, float]:
    """The jobs take turns, so that a busy spell of the machine hits all alike."""
    rounds = [[_python(*arguments) for arguments in jobs.values()] for _ in range(repeats)]
    return dict(zip(jobs, np.median(rounds, axis=0), strict=True))


def start_up() -> None:
    jobs = {
        "import anndata": ["-c", "import anndata"],
        "import tfnet": ["-c", "import tfnet"],
        "tfnet --help": ["-m", "tfnet", "--help"],
        "tfnet hvdm --help": ["-m", "tfnet", "hvdm", "--help"],
    }
    times = _medians(jobs, 11)
    rows = [{"": name, "s": time, "ratio": time / times["import anndata"]} for name, time in times.items()]
    common.print_table("Start-up", rows, 2)


def commands() -> None:
    rows = []
    for name, scale in {"example": "counts", "barenco2006": "linear"}.items():
        _python("-m", "tfnet", "datasets", name, "--out", name)
        adata = getattr(tn.datasets, name)()
        targets = ",".join(adata.var_names[adata.var["training"]])
        command = f"hvdm {name}/expression.tsv -s {name}/samples.tsv --scale {scale} --time-unit h -t {targets} -f"
        jobs = {
            "script (s)": ["-c", _SCRIPT, name, scale, targets],
            "command (s)": ["-m", "tfnet", *shlex.split(command), "-o", "command.tsv", "-o", "command.html"],
        }
        times = _medians(jobs, 3)
        rows.append({"tables": name, **times, "ratio": times["command (s)"] / times["script (s)"]})
    common.print_table("From tables to a ranking and a report", rows, 2)


def _experiments() -> Iterator[tuple[str, AnnData, Any]]:
    yield "example, HVDM", tn.datasets.example(), tn.HVDMFit(**tn.datasets.example_arguments())
    adata = tn.datasets.barenco2006()
    targets = list(adata.var_names[adata.var["training"]])
    yield "Barenco, HVDM", adata, tn.HVDMFit(targets, tf="TP53", anchor={"202284_s_at": common.P53_ANCHOR_RATE})
    yield "yeast, PTMM", tn.datasets.yeast_compendium(), tn.PTMMFit()
    adata = tn.simulate(n_genes=220_000, n_targets=2000)
    truth = tn.simulation.read_truth(adata)
    yield "tenfold, HVDM", adata, tn.HVDMFit(truth.training, anchor=truth.anchor)
    yield "tenfold, PTMM", tn.simulate("ptmm", n_genes=20_000, n_tfs=1000, n_courses=16), tn.PTMMFit()


def _drawn(plot: Callable[[], Any]) -> float:
    """The time to make a figure and save it as PNG."""

    def job() -> None:
        plot()
        plt.gcf().savefig(io.BytesIO(), dpi=100)
        plt.close("all")

    return common.timed(job, repeats=2)[1]


def _plot_times(adata: AnnData, estimator: Any) -> dict[str, float]:
    plots = [tn.pl.activity, tn.pl.gene, tn.pl.edges, tn.pl.activity_heatmap, tn.pl.target_heatmap]
    plots += [tn.pl.screen, tn.pl.traces] if isinstance(estimator, tn.HVDMFit) else []
    times = {plot.__name__: _drawn(lambda plot=plot: plot(adata)) for plot in plots}
    design, genes = adata.tfnet.design, list(estimator.predict(adata)["target"].unique()[:30])
    occasion = adata.obs[design.time].astype(str) + (
        adata.obs[design.condition].astype(str) if design.condition else ""
    )
    adata.obs["occasion"] = occasion.astype("category")
    peer = _drawn(lambda: sc.pl.matrixplot(adata, genes, "occasion", swap_axes=True, show=False))
    return times | {"scanpy matrixplot": peer, "target_heatmap / scanpy": times["target_heatmap"] / peer}


def report_and_plots() -> None:
    warm = tn.datasets.example()  # so that no row pays for imports
    tn.HVDMFit(**tn.datasets.example_arguments()).fit(warm)
    reports, plots = [], []
    for name, adata, estimator in _experiments():
        fit = common.timed(lambda: estimator.fit(adata))[1]  # noqa: B023
        path, report = common.timed(lambda: tn.report(adata, "report.html"), repeats=2)  # noqa: B023
        size = {"samples": adata.n_obs, "genes": f"{adata.n_vars:,}", "edges": f"{len(estimator.predict(adata)):,}"}
        costs = {"fit (s)": fit, "report (s)": report, "ratio": report / fit, "MB": Path(path).stat().st_size / 1e6}
        reports.append({"": name, **size, **costs})
        plots.append({"": name, **_plot_times(adata, estimator)})
    common.print_table("The report", reports, 2)
    common.print_table("Plots, drawn and saved (s)", plots, 2)


if __name__ == "__main__":
    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as folder, chdir(folder), warnings.catch_warnings(action="ignore"):
        start_up()
        commands()
        report_and_plots()
