"""One method on one split: run it, measure it, and put its scores on the task's grid."""

from __future__ import annotations

import ctypes
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sklearn.base import clone

from tfnet.comparison.splits import Split
from tfnet.errors import TfnetError, examples
from tfnet.experiment.genes import GeneIndex

UNRANKED = -np.inf
_SAMPLING_SECONDS = 0.03


@dataclass
class Outcome:
    """What one run gave.

    Attributes
    ----------
    score
        The split's genes x the task's TFs.
    activity, modified
        Samples x TFs, and each TF's evidence of being modified, where asked for and offered.
    """

    score: np.ndarray | None = None
    activity: np.ndarray | None = None
    modified: np.ndarray | None = None
    seconds: float = np.nan
    memory_mb: float = np.nan
    error: str = ""


@dataclass(frozen=True)
class Run:
    """A method, which is an estimator or a table of scores, and all that its outcome depends on."""

    method: Any
    split: Split
    sources: pd.Index
    sign: int | None
    with_activity: bool

    def __call__(self) -> Outcome:
        outcome = Outcome()
        try:
            if isinstance(self.method, pd.DataFrame):
                self._enter(outcome)
            else:
                self._fit(outcome)
        except (Exception, SystemExit) as error:  # whatever someone's method does, the study goes on
            return Outcome(seconds=outcome.seconds, memory_mb=outcome.memory_mb, error=describe(error))
        return outcome

    def _enter(self, outcome: Outcome) -> None:
        table = self.method
        if self.split.fold is not None and "fold" in table:
            table = table[table["fold"].convert_dtypes().astype(str) == self.split.fold]
            if table.empty:
                raise TfnetError(f"The table has no scores for fold {self.split.fold}.")
        outcome.score = self._on_grid(table)

    def _fit(self, outcome: Outcome) -> None:
        estimator, adata = clone(self.method, safe=False), self.split.data()
        samples, activity = adata.obs_names, None
        with measured(outcome):
            estimator.fit(adata)
            edges = estimator.predict(adata)
            if self.with_activity and hasattr(estimator, "transform"):
                activity = estimator.transform(adata)
        outcome.score = self._on_grid(edges)
        if activity is not None:
            if not isinstance(activity, pd.DataFrame) or not samples.isin(activity.index).all():
                raise TfnetError("transform must return a DataFrame with a row for each of obs_names.")
            activity = activity.set_axis(self._spelled(activity.columns), axis=1)
            outcome.activity = activity.reindex(index=samples, columns=self.sources).to_numpy(dtype=float)
        regulators: Any = getattr(estimator, "regulators_", ())
        if self.with_activity and "modified_probability" in regulators:
            evidence = regulators["modified_probability"].groupby(level=0).max().reindex(self.sources)
            outcome.modified = evidence.fillna(UNRANKED).to_numpy(dtype=float)

    def _spelled(self, names: pd.Index) -> pd.Index:
        """With one TF on each side, a free label means the task's TF, unless the prior knows it as another."""
        prior = self.split.prior
        if len(names) == len(self.sources) == 1 and (prior is None or not (prior["source"] == names[0]).any()):
            return self.sources
        return names.astype(str)

    def _on_grid(self, edges: Any) -> np.ndarray:
        needed = ["target", "score", *["source"] * (len(self.sources) > 1)]
        if not isinstance(edges, pd.DataFrame) or not set(needed) <= set(edges.columns):
            raise TfnetError(f"Scores must be a DataFrame with the columns {', '.join(needed)}.")
        source, sources = pd.factorize(edges["source"]) if "source" in edges else (np.zeros(len(edges), int), [""])
        column = self.sources.get_indexer(self._spelled(pd.Index(sources)))
        if len(edges) and (column < 0).all():
            raise TfnetError(f"Its TFs ({examples(sources, 3)}) are not the task's ({examples(self.sources, 3)}).")
        score = edges["score"].to_numpy(dtype=float, na_value=np.nan)
        if self.sign is not None and "weight" in edges:
            score = np.where(self.sign * edges["weight"].to_numpy(dtype=float, na_value=np.nan) > 0, score, np.nan)

        target, targets = pd.factorize(edges["target"])
        # Gaps in the names are numbered -1, and land in the spare row or column, as do other TFs.
        by_name = np.full((len(targets) + 1, len(self.sources) + 1), UNRANKED)
        cell = np.ravel_multi_index((target, np.r_[column, -1][source]), by_name.shape, mode="wrap")
        np.fmax.at(by_name.ravel(), cell, score)  # a flat index is several times faster
        name, gene = self._locate(pd.Index(targets).astype(str))
        grid = np.full((len(self.split.genes), len(self.sources)), UNRANKED)
        row = self.split.genes.get_indexer(self.split.blank.var_names)[gene]
        np.fmax.at(grid, row[row >= 0], by_name[name[row >= 0], :-1])
        return grid

    def _locate(self, names: pd.Index) -> tuple[np.ndarray, np.ndarray]:
        """Pairs of a name's position and a gene's. Symbols work too, for tables made elsewhere."""
        ids = self.split.blank.var_names
        if ((positions := ids.get_indexer(names)) >= 0).all():
            return np.arange(len(names)), positions
        found = GeneIndex.of(self.split.blank).match(names)
        if found.empty:
            raise TfnetError(f"Its targets ({examples(names, 3)}) are not the data's genes ({examples(ids, 3)}).")
        return names.get_indexer(found["name"]), found["position"].to_numpy()


def describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


@contextmanager
def measured(outcome: Outcome) -> Iterator[None]:
    """Record the wall time, and the most that memory grew. Tracing allocations would slow the fit."""
    process, finished = psutil.Process(), threading.Event()
    heap = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if heap is not None:
        heap.restype = _Heap

    def size() -> tuple[int, int]:
        # A fit can grow into pages that earlier ones freed, which only the allocator sees.
        return process.memory_info().rss, 0 if heap is None else heap().in_use()

    def watch() -> None:
        while not finished.wait(_SAMPLING_SECONDS):
            sizes.append(size())

    sizes = [size()]
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    start = time.perf_counter()
    try:
        yield
    finally:
        outcome.seconds = time.perf_counter() - start
        finished.set()
        watcher.join()
        outcome.memory_mb = float(np.max(np.array([*sizes, size()]) - sizes[0])) / 1e6


class _Heap(ctypes.Structure):
    """glibc's ``struct mallinfo2``."""

    _fields_ = (("counts", ctypes.c_size_t * 10),)

    def in_use(self) -> int:
        return self.counts[4] + self.counts[7]  # hblkhd and uordblks
