"""Summing the rows of a large count matrix, a block at a time."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import joblib
import numpy as np
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError, examples

_READ_VALUES = 8_000_000  # from disk at once
_SUM_VALUES = 262_144  # at once, so that the work arrays stay in the processor's cache
_MAX_THREADS = 4
_CHECKED_VALUES = 2048  # of each such block, for fractions


class _CountCheck:
    """Refuses values that are not counts. Shared reads leave some fractions; normalising leaves little else."""

    def __init__(self, layers: list[str]) -> None:
        self.tallies: list[tuple[int, int]] = []  # a list, as several threads add to it
        self.layers = layers

    def add(self, values: np.ndarray) -> None:
        if values.size and not values.min() >= 0:
            self.refuse("some are negative or missing, as after scaling")
        if values.dtype.kind == "f":
            checked = values[:_CHECKED_VALUES]
            self.tallies.append((int(np.count_nonzero(checked)), int(np.count_nonzero(checked != np.rint(checked)))))
            if len(self.tallies) == 20:  # enough to refuse without reading the rest
                self.finish()

    def finish(self) -> None:
        if sum(2 * fractions - seen for seen, fractions in self.tallies) > 0:
            self.refuse("most are fractions, as after normalising or taking logs")

    def refuse(self, fault: str) -> None:
        raise TfnetError(
            f"pseudobulk needs raw counts, and these values look normalised: {fault}. Name the layer of counts with "
            f"layer= (layers: {examples(self.layers) or 'none'}), or give adata.raw.to_adata() if that holds them."
        )


def sum_counts(cells: AnnData, layer: str | None, sample: np.ndarray, n_samples: int) -> np.ndarray:
    """Samples x genes sums of the cells' counts. Cells whose `sample` is -1 are left out."""
    layers = [name for name in cells.layers if name is not None]
    if layer is not None and layer not in layers:
        raise TfnetError(f"layer={layer!r} is not a layer. Choose from: {examples(layers, 12) or 'none exist'}.")
    genes: Any = slice(None)
    if layer is None and cells.isbacked and cells.is_view:  # its X would be read whole
        parent, genes = cells._adata_ref, cells._vidx
        sample, of_view = np.full(parent.n_obs, -1), sample
        sample[cells._oidx] = of_view
        cells = parent
    matrix = cells.X if layer is None else cells.layers[layer]
    if matrix is None or matrix.dtype.kind not in "fiu" or not cells.n_vars:
        raise TfnetError(f"The cells hold no counts there. Name their layer with layer= from {examples(layers, 12)}.")
    sums, check = np.zeros((n_samples + 1, cells.n_vars)), _CountCheck(layers)
    sample = np.where(sample < 0, n_samples, sample)  # a spare last row takes the cells that are left out
    for start, block in _blocks(matrix):
        if not sparse.issparse(block):
            _add_dense(sums, block, sample[start : start + len(block)], check)
        elif block.format == "csc":
            _add_columns(sums[:, start:], block, sample, check)
        else:
            _add_rows(sums, block.tocsr(), sample[start : start + block.shape[0]], check)
    check.finish()
    if not np.isfinite(sums).all():
        check.refuse("some are infinite")
    return np.ascontiguousarray(sums[:-1, genes])


def _blocks(matrix: Any) -> Iterator[tuple[int, Any]]:
    """The matrix in memory in pieces, each with its first row or, if stored by column, its first column."""
    if sparse.issparse(matrix):
        yield 0, matrix
    elif hasattr(matrix, "group"):  # sparse, on disk
        for start, stop in _spans(matrix.group["indptr"][:], _READ_VALUES):
            yield start, matrix[:, start:stop] if matrix.format == "csc" else matrix[start:stop]
    else:
        step = max(1, _READ_VALUES // 8 // matrix.shape[1])
        for start in range(0, matrix.shape[0], step):
            block = matrix[start : start + step]
            block = block.compute() if hasattr(block, "compute") else block
            yield start, block.tocsr() if sparse.issparse(block) else np.asarray(block)


def _spans(indptr: np.ndarray, size: int) -> Iterator[tuple[int, int]]:
    """Runs of a compressed matrix's rows or columns that hold about `size` values each."""
    cuts = np.searchsorted(indptr, np.arange(0, int(indptr[-1]), size).astype(indptr.dtype))
    return pairwise(np.unique([*cuts, len(indptr) - 1]).tolist())


def _add_dense(sums: np.ndarray, block: np.ndarray, sample: np.ndarray, check: _CountCheck) -> None:
    check.add(block[block != 0])
    present, where = np.unique(sample, return_inverse=True)
    sums[present] += sparse.csr_array((np.ones(len(block)), (where, np.arange(len(block))))) @ block


# Both of these relabel cells as their samples and let `toarray` add up the duplicates, in one compiled pass.
def _add_rows(sums: np.ndarray, block: Any, sample: np.ndarray, check: _CountCheck) -> None:
    order = np.argsort(sample, kind="stable")

    def add_up(span: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        rows = order[slice(*span)]
        part = block[rows]
        check.add(part.data)
        present, first = np.unique(sample[rows], return_index=True)
        merged = (part.data.astype(float), part.indices, part.indptr[np.append(first, len(rows))])
        return present, sparse.csr_matrix(merged, shape=(len(present), block.shape[1])).toarray()

    spans = _spans(np.append(0, np.diff(block.indptr)[order].cumsum()), _SUM_VALUES)
    with ThreadPoolExecutor(min(_MAX_THREADS, joblib.cpu_count())) as threads:
        for present, added in threads.map(add_up, spans):
            sums[present] += added


def _add_columns(sums: np.ndarray, block: Any, sample: np.ndarray, check: _CountCheck) -> None:
    sample, indptr = sample.astype(block.indices.dtype), block.indptr
    for start, stop in _spans(indptr, _SUM_VALUES):
        stored = slice(indptr[start], indptr[stop])
        check.add(block.data[stored])
        starts = indptr[start : stop + 1] - indptr[start]
        merged = (block.data[stored].astype(float), sample.take(block.indices[stored]), starts)
        sums[:, start:stop] += sparse.csc_matrix(merged, shape=(len(sums), stop - start)).toarray()
