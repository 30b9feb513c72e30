"""Running jobs through joblib so that a lost worker costs no more than time."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping

from joblib import Parallel, delayed

from tfnet.comparison.runs import Outcome, describe

logger = logging.getLogger("tfnet")

_ATTEMPTS = 2


def _numbered(number: int, run: Callable[[], Outcome]) -> tuple[int, Outcome]:
    return number, run()


def run_all(
    runs: Mapping[int, Callable[[], Outcome]], n_jobs: int | None, attempts: int = _ATTEMPTS
) -> Iterator[tuple[int, Outcome]]:
    """Each run's outcome as it finishes.

    A run reports its own errors, so an exception here means that a worker died or a job could not be sent. That takes
    the whole pool down without naming the culprit. What is left is then run in halves, and a run that fails alone
    twice is given up.
    """
    left = dict(runs)
    pool = Parallel(n_jobs=n_jobs, return_as="generator_unordered", batch_size=1)
    try:
        for number, outcome in pool(delayed(_numbered)(number, run) for number, run in runs.items()):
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
