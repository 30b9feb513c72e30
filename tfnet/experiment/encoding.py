"""Tables and edges as plain arrays, which h5ad, zarr and R's readers all take."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse


def to_json(value: object) -> str:
    def plain(other: Any) -> object:
        if hasattr(other, "to_dict"):
            return other.to_dict()
        if isinstance(other, set | frozenset):
            return sorted(other)
        return other.tolist() if hasattr(other, "tolist") else repr(other)

    return json.dumps(value, default=plain)


def plain_array(values: Any) -> np.ndarray:
    """Numbers and booleans as they are; anything else as Python strings."""
    array = np.asarray(values)
    # Through object, as zarr returns NumPy's variable-width strings, which do not cast to str.
    return array if array.dtype.kind in "biuf" else array.astype(object).astype(str).astype(object)


def encode_table(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "names": to_json({"index": table.index.name, "columns": list(table.columns)}),
        "index": plain_array(table.index),
        **{f"column_{number}": plain_array(table[name]) for number, name in enumerate(table.columns)},
    }


def decode_table(stored: Mapping[str, Any]) -> pd.DataFrame:
    names = json.loads(stored["names"])
    columns = {name: plain_array(stored[f"column_{number}"]) for number, name in enumerate(names["columns"])}
    return pd.DataFrame(columns, index=pd.Index(plain_array(stored["index"]), name=names["index"]))


def encode_edges(edges: pd.DataFrame, genes: pd.Index, sources: list[str]) -> tuple[sparse.csr_matrix, list[Any]]:
    """A genes x (TFs x fields) matrix, and the fields' names and types.

    Each TF's first field is the edge's row number from 1, which also tells an edge of weight 0 from no edge.
    """
    fields: list[Any] = []
    columns = [np.arange(1.0, len(edges) + 1)]
    for name in edges.columns.drop(["source", "target"]):
        if edges[name].dtype.kind in "biuf":
            fields.append([name, str(edges[name].dtype)])
            columns.append(edges[name].to_numpy(dtype=float))
        else:
            numbers, labels = pd.factorize(edges[name], use_na_sentinel=False)
            fields.append([name, [str(label) for label in labels]])
            columns.append(numbers.astype(float))
    gene, source = genes.get_indexer(edges["target"]), pd.Index(sources).get_indexer(edges["source"])
    order, width = np.lexsort((source, gene)), len(columns)
    indices = (source[order, None] * width + np.arange(width)).ravel()
    starts = width * np.searchsorted(gene[order], np.arange(len(genes) + 1))
    values = np.column_stack(columns)[order].ravel()
    return sparse.csr_matrix((values, indices, starts), shape=(len(genes), len(sources) * width)), fields


def decode_edges(matrix: Any, fields: list[Any], genes: pd.Index, sources: list[str]) -> pd.DataFrame:
    # One block for each edge, whether or not its zeros are still stored.
    blocks = sparse.csr_matrix(matrix).tobsr((1, len(fields) + 1))
    values = blocks.data[:, 0]
    order = np.argsort(values[:, 0])
    gene, source = np.repeat(np.arange(len(genes)), np.diff(blocks.indptr))[order], blocks.indices[order]
    columns = {"source": np.array(sources, dtype=object)[source], "target": genes.to_numpy(dtype=object)[gene]}
    for (name, kind), column in zip(fields, values[order, 1:].T, strict=True):
        columns[name] = column.astype(kind) if isinstance(kind, str) else np.array(kind, object)[column.astype(int)]
    return pd.DataFrame(columns)
