"""Any methods on any tasks, as one table."""

from __future__ import annotations

import copy
import json
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import pandas as pd
from anndata import AnnData
from tqdm.auto import tqdm

from tfnet.comparison.cache import Cache
from tfnet.comparison.methods import for_task, named_methods, own_targets
from tfnet.comparison.parallel import run_all
from tfnet.comparison.runs import Outcome, Run, describe
from tfnet.comparison.scoring import Scorer
from tfnet.comparison.task import Task
from tfnet.errors import TfnetError, examples

logger = logging.getLogger("tfnet")

_COLUMNS = [
    *("task", "method", "metric", "tf", "value", "low", "high", "difference", "difference_low", "difference_high"),
    *("n", "n_true", "seconds", "memory_mb", "error"),
]
_MAX_BOOTSTRAP = 5000


def compare(
    methods: Any,
    tasks: Any,
    *,
    k: int | Sequence[int] = 50,
    reference: str | None = None,
    per_tf: bool = False,
    n_bootstrap: int = 200,
    n_jobs: int | None = None,
    cache: str | os.PathLike[str] | None = None,
    random_state: int | None = 0,
) -> pd.DataFrame:
    """Run methods on tasks, and score them all on the same pairs.

    Training genes and given edges never count, what a method leaves out ranks last, and ties earn nothing. Each run
    gets a fresh copy of the data with no truth, hidden edge or earlier result in it.

    Parameters
    ----------
    methods
        One, a list, or a dict by name. An estimator has ``fit(adata)`` and ``predict(adata)``; the task fills its
        `targets`, `tf` and `anchor` where they are None. Scores made elsewhere are a DataFrame or a file with
        ``target`` and ``score``, and as needed ``source``, ``weight``, ``task`` and ``fold``.
    tasks
        One, a list, or a dict by name, of :class:`Task` or of simulated AnnData.
    k
        The list lengths for precision.
    reference
        The method that differences are taken from. By default, the first.
    per_tf
        Add a ``tf`` column, and rows for each TF's own AP and activity error.
    n_bootstrap
        Resamples for the 95% intervals: of genes for edges, and of TFs for the rest.
    n_jobs
        Runs at a time, as in joblib. Inside ``joblib.parallel_config(backend="dask")`` they go to the cluster.
    cache
        A folder that keeps finished runs. A change of data, split, parameters or code runs them again.
    random_state
        Seeds the resamples, and estimators whose own `random_state` is None.

    Returns
    -------
    A row for each ``task``, ``method`` and ``metric``: its ``value`` with ``low`` and ``high``; the paired
    ``difference`` from the reference with its interval; ``n`` pairs or TFs scored, ``n_true`` of them true;
    ``seconds`` over all folds; and ``memory_mb``, the most that memory grew in a run. A method that fails has
    one row, with its ``error``. The metrics are ``ap``, ``auroc``, ``precision_at_<k>`` and, with several TFs,
    ``ap_per_tf``. Simulations add ``activity_error`` (the median TF's 1 - r²), ``modified_ap`` and
    ``modified_auroc``. ``attrs["curves"]`` holds the curves that :func:`tfnet.pl.precision_recall` draws.

    Example
    -------
    >>> import tfnet as tn
    >>> table = tn.compare([tn.RegulonSize(), tn.Correlation()], tn.simulate(n_genes=505, n_targets=55))
    >>> ap = table[table["metric"] == "ap"].set_index("method")
    >>> float(ap.loc["RegulonSize", "value"]), bool(ap.loc["Correlation", "difference_low"] > 0.5)
    (0.1, True)
    """
    named, listed = named_methods(methods), _named_tasks(tasks)
    reference = next(iter(named)) if reference is None else reference
    ks: list[Any] = list(k) if isinstance(k, list | tuple | range) else [k]
    _check_options(named, reference, ks, n_bootstrap, n_jobs)
    brought = [gene for method in named.values() for gene in own_targets(method)]
    grids = [task.pairs(brought) for task in listed]

    runs: list[Run | Outcome] = []
    for task, pairs in zip(listed, grids, strict=True):
        for method in named.values():
            runs += _plan(method, task, pairs.sources, random_state)
    outcomes = iter(_execute(runs, n_jobs, None if cache is None else Cache(cache)))

    rows: list[dict[str, Any]] = []
    curves: list[dict[str, Any]] = []
    for task, pairs in zip(listed, grids, strict=True):
        by_method = {name: [next(outcomes) for _ in task.splits] for name in named}
        scorer = Scorer(task, pairs, ks, per_tf, n_bootstrap, random_state)
        rows += scorer.rows(by_method, reference)
        curves += scorer.curves
    for row in rows:
        if row["error"]:
            logger.warning("%s failed on %s. %s", row["method"], row["task"], row["error"])
    table = pd.DataFrame(rows, columns=[name for name in _COLUMNS if per_tf or name != "tf"])
    table.attrs["curves"] = json.dumps(curves)  # as text, since pandas copies attrs deeply at every step
    return table


def _named_tasks(tasks: Any) -> list[Task]:
    listed = (
        list(tasks.values()) if isinstance(tasks, Mapping) else tasks if isinstance(tasks, list | tuple) else [tasks]
    )
    if not listed or not all(isinstance(task, Task | AnnData) for task in listed):
        raise TfnetError("tasks must be one or more of tn.Task(adata, truth), or of AnnData from tn.simulate.")
    copies = [copy.copy(task) if isinstance(task, Task) else Task(task) for task in listed]
    for number, task in enumerate(copies):
        if isinstance(tasks, Mapping):
            task.name = str(list(tasks)[number])
        elif len(copies) > 1 and task.name == "task":
            task.name = f"task {number + 1}"
    if repeated := [name for name, count in Counter(task.name for task in copies).items() if count > 1]:
        raise TfnetError(f"Several tasks are called {examples(repeated)}. Give each its own name.")
    return copies


def _check_options(methods: Mapping[str, Any], reference: str, ks: list[Any], n_bootstrap: Any, n_jobs: Any) -> None:
    if not isinstance(reference, str) or reference not in methods:
        raise TfnetError(f"reference is {reference!r}. Name one of the methods: {examples(methods, 12)}.")
    if not all(isinstance(k, Integral) and int(k) > 0 for k in ks):
        raise TfnetError(f"k is {ks}. Give list lengths as whole numbers above 0.")
    if not isinstance(n_bootstrap, Integral) or not 0 <= int(n_bootstrap) <= _MAX_BOOTSTRAP:
        raise TfnetError(f"n_bootstrap is {n_bootstrap!r}. Give a whole number from 0 to {_MAX_BOOTSTRAP}.")
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise TfnetError(f"n_jobs is {n_jobs!r}. Give a number of processes, or -1 for one on each core.")


def _plan(method: Any, task: Task, sources: pd.Index, random_state: int | None) -> list[Run | Outcome]:
    """The method's run on each split, or the outcome where that is known already."""
    try:
        ready = for_task(method, task, random_state)
    except Exception as error:  # a constructor that does more than store its arguments cannot be cloned
        return [Outcome(error=describe(error))] * len(task.splits)
    runs = [Run(ready, split, sources, task.sign, task.simulated is not None) for split in task.splits]
    if not isinstance(ready, pd.DataFrame):
        return list(runs)
    return [Outcome(error="The table has no scores for this task.") if ready.empty else run() for run in runs]


def _execute(runs: list[Run | Outcome], n_jobs: int | None, cache: Cache | None) -> list[Outcome]:
    done = {number: run for number, run in enumerate(runs) if isinstance(run, Outcome)}
    waiting = {number: run for number, run in enumerate(runs) if isinstance(run, Run)}
    paths = {} if cache is None else {number: cache.path(run) for number, run in waiting.items()}
    for number, path in paths.items():
        if (stored := Cache.load(path)) is not None:
            done[number] = stored
            del waiting[number]
    with tqdm(total=len(runs), initial=len(done), desc="Comparing", unit="run", disable=None, delay=2) as progress:
        for number, outcome in run_all(waiting, n_jobs):
            done[number] = outcome
            if paths and not outcome.error:
                Cache.save(paths[number], outcome)
            progress.update()
    return [done[number] for number in range(len(runs))]
