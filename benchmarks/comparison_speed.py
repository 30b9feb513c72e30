"""What `tn.compare` adds to the bare fits, and what two cores save. Run it on an idle machine."""

import tempfile
import time
from functools import partial

import dask
import joblib
import numpy as np
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

import tfnet as tn
from benchmarks import common
from benchmarks.common import print_table, timed
from tfnet.comparison.methods import for_task

UNTRIMMED = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}
TIMING = ["seconds", "memory_mb"]


def bare_fits(methods: list, copies: list) -> None:
    for method, adata in zip(methods, copies, strict=True):
        method.fit(adata).predict(adata)


def overhead(name: str, methods: list, tasks: list["tn.Task"], turns: int) -> dict:
    """CPU time, in alternating turns. The bare fits get their data ready-made, and are not scored."""
    runs = [(method, task, split) for task in tasks for method in methods for split in task.splits]
    bare, whole = [], []
    for _ in range(turns):
        told = [for_task(method, task, 0) for method, task, _ in runs]
        bare.append(timed(partial(bare_fits, told, [split.data() for *_, split in runs]))[1])
        whole.append(timed(lambda: tn.compare(methods, tasks))[1])
    extra = f"{np.median(np.divide(whole, bare)) - 1:.1%}"
    times = {"bare fits (s)": np.median(bare), "compare (s)": np.median(whole)}
    return {"study": name, "runs": len(runs), **times, "overhead": extra}


def scale_out(methods: list, task: "tn.Task") -> list[dict]:
    """Wall time of a first call, which starts the workers, and of a second one."""

    def twice(name: str, **options: object) -> dict:
        (_, first), (table, second) = (
            timed(lambda: tn.compare(methods, task, **options), clock=time.perf_counter) for _ in range(2)
        )
        return {"how": name, "first call (s)": first, "second call (s)": second, "table": table.drop(columns=TIMING)}

    rows = [twice("serial"), twice("n_jobs=2", n_jobs=2)]
    for name, settings in {"Dask, as in the docs": UNTRIMMED, "Dask, its own defaults": {}}.items():
        with (
            dask.config.set(settings),
            LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
            Client(cluster),
            joblib.parallel_config(backend="dask"),
        ):
            rows.append(twice(name))
    with tempfile.TemporaryDirectory() as folder:
        rows.append(twice("serial, with a cache", cache=folder))
    serial = dict(rows[0])
    for row in rows:
        row["speed-up"] = serial["second call (s)"] / row["second call (s)"]
        row["same table"] = row.pop("table").equals(serial["table"])
    return rows


if __name__ == "__main__":
    with threadpool_limits(1):
        p53, yeast = common.p53_tasks(), common.yeast_task()
        studies = [
            overhead("HVDM on both p53 tasks", [tn.HVDMFit()], p53, 11),
            overhead("PTMM on yeast", [tn.PTMMFit()], [yeast], 3),
            overhead("Correlation on both p53 tasks", [tn.Correlation()], p53, 11),
        ]
        print_table("Overhead", studies, 2)
        print_table("Two cores, PTMM on yeast", scale_out([tn.PTMMFit()], yeast), 2)
