"""Running on joblib's active backend, so that a lost worker costs no more than time."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from anndata import AnnData
from joblib import Parallel, delayed
from joblib.parallel import get_active_backend

from tfnet.comparison.runs import Outcome, Run, describe
from tfnet.errors import import_extra

logger = logging.getLogger("tfnet")

Finished = Iterator[tuple[int, Outcome]]


def run_all(runs: Mapping[int, Run], n_jobs: int | None, attempts: int = 2) -> Finished:
    """Each run's outcome as it finishes.

    A run reports its own errors, so an exception here means that a worker died or a run could not be sent, and it does
    not name the culprit. What is left is then run in halves, and a run that fails alone twice is given up.
    """
    left = dict(runs)
    client = getattr(get_active_backend()[0], "client", None)
    try:
        for number, outcome in _on_joblib(runs, n_jobs) if client is None else _on_dask(runs, client):
            del left[number]
            yield number, outcome
    except Exception as error:
        logger.warning("A worker failed (%s), with %d runs to go", type(error).__name__, len(left))
        if len(runs) == 1 and attempts == 1:
            yield from ((number, Outcome(error=describe(error))) for number in left)
            return
        for half in (list(left)[: len(left) // 2], list(left)[len(left) // 2 :]):
            if half:
                yield from run_all({number: left[number] for number in half}, n_jobs, attempts - (len(runs) == 1))


def _numbered(number: int, run: Run, data: AnnData | None = None) -> tuple[int, Outcome]:
    return number, (run if data is None else _with_data(run, data))()


def _with_data(run: Run, data: AnnData) -> Run:
    return replace(run, split=replace(run.split, blank=data))


def _on_joblib(runs: Mapping[int, Run], n_jobs: int | None) -> Finished:
    pool = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)
    yield from pool(delayed(_numbered)(number, run) for number, run in runs.items())


def _on_dask(runs: Mapping[int, Run], client: Any) -> Finished:
    """Submit to the backend's own client: joblib would wait for ever on a task that the scheduler gave up."""
    data = {id(run.split.blank): run.split.blank for run in runs.values()}
    with warnings.catch_warnings():
        # Each data set travels once, as a task. Scattered data would be lost with the worker that holds it.
        warnings.filterwarnings("ignore", "Sending large graph")
        sent = {key: client.submit(partial(AnnData.copy, blank), pure=False) for key, blank in data.items()}
    futures = [
        client.submit(partial(_numbered, number, _with_data(run, AnnData())), sent[id(run.split.blank)], pure=False)
        for number, run in runs.items()
    ]
    try:
        for future in import_extra("distributed", "dask").as_completed(futures):
            yield future.result()
    finally:
        client.cancel(futures)
