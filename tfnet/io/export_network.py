"""Fitted networks for decoupler, GSEA and Cytoscape."""

from __future__ import annotations

import re
from numbers import Integral, Real
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment import store
from tfnet.experiment.genes import GeneIndex
from tfnet.io.export import TABLE_SEPARATORS, as_path, atomic, write_table
from tfnet.io.source import PathLike, format_suffix

_TOP_WITHOUT_PROBABILITY = 100
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_GRAPHML_TYPES = {"b": "boolean", "i": "long", "u": "long", "f": "double"}


def _xml_safe(text: str) -> str:
    """The text with the characters that no XML file may hold replaced."""
    return _NOT_XML.sub("\N{REPLACEMENT CHARACTER}", text)


def to_decoupler(
    data: AnnData | pd.DataFrame,
    key: str | None = None,
    *,
    min_probability: float | None = None,
    top: int | None = None,
    group: str | None = None,
    symbols: bool = False,
) -> pd.DataFrame:
    """A fit's likely edges as decoupler's ``net``: ``source``, ``target`` and ``weight``, no pair twice.

    Parameters
    ----------
    data, key
        A fitted experiment and the fit's key, which may be left out if there is one; or a table from ``predict``.
    min_probability, top
        Keep edges at least this probable, and at most this many for each TF. With neither, the edges kept are those
        of probability 0.5 or more; for a method without probabilities, those of class 1 or else each TF's best 100.
    group
        The group whose network is wanted, where several were fitted.
    symbols
        Name targets by symbol. Of several rows with one symbol, the best counts.

    Examples
    --------
    >>> import pandas as pd, tfnet as tn
    >>> edges = pd.DataFrame({"source": "TP53", "target": ["MDM2", "ACTB"], "weight": 1.5, "probability": [0.9, 0.1]})
    >>> tn.io.to_decoupler(edges)
      source target  weight
    0   TP53   MDM2     1.5
    """
    edges = _likely_edges(data, key, min_probability, top, group, symbols, one_group=True)
    return edges[["source", "target", "weight"]]


def write_network(
    data: AnnData | pd.DataFrame,
    path: PathLike,
    key: str | None = None,
    *,
    min_probability: float | None = None,
    top: int | None = None,
    group: str | None = None,
    symbols: bool = False,
) -> None:
    """Write a fit's likely edges, chosen as by :func:`to_decoupler`. An old file survives a failure.

    Parameters
    ----------
    path
        ``.tsv`` or ``.csv`` for a table; ``.gmt`` for one gene set a TF (and group); ``.graphml`` for Cytoscape.

    Examples
    --------
    >>> import pathlib, tempfile, pandas as pd, tfnet as tn
    >>> path = pathlib.Path(tempfile.mkdtemp(), "regulons.gmt")
    >>> tn.io.write_network(pd.DataFrame({"source": "TP53", "target": ["MDM2", "BAX"], "weight": 1.0}), path)
    >>> path.read_text().split()
    ['TP53', 'tfnet', 'MDM2', 'BAX']
    """
    suffix = as_path(path).suffix.lower()
    if suffix not in (".gmt", ".graphml") and format_suffix(as_path(path)) not in TABLE_SEPARATORS:
        raise TfnetError(f"Cannot write a network as {path}: end the name with .tsv, .csv, .gmt or .graphml.")
    edges = _likely_edges(data, key, min_probability, top, group, symbols, one_group=False)
    if suffix not in (".gmt", ".graphml"):
        write_table(edges, path)
        return
    with atomic(path) as temporary:
        if suffix == ".gmt":
            _write_gmt(edges, temporary)
        else:
            _write_graphml(edges, GeneIndex.of(data) if isinstance(data, AnnData) and not symbols else None, temporary)


def _all_edges(data: AnnData | pd.DataFrame, key: str | None) -> pd.DataFrame:
    if isinstance(data, AnnData):
        return store.read_fit(data, key).network()
    if not isinstance(data, pd.DataFrame) or not {"source", "target", "weight"} <= set(data.columns):
        raise TfnetError("Give a fitted AnnData, or a table with source, target and weight such as predict returns.")
    return data.sort_values("score", ascending=False, kind="stable") if "score" in data else data


def _likely_edges(
    data: AnnData | pd.DataFrame,
    key: str | None,
    min_probability: float | None,
    top: int | None,
    group: str | None,
    symbols: bool,
    one_group: bool,
) -> pd.DataFrame:
    edges = _all_edges(data, key)
    if top is not None and not (isinstance(top, Integral) and top > 0):
        raise TfnetError(f"top must be a whole number above 0, not {top!r}.")
    if min_probability is not None and not (isinstance(min_probability, Real) and 0 <= min_probability <= 1):
        raise TfnetError(f"min_probability must be from 0 to 1, not {min_probability!r}.")
    has_probability = "probability" in edges and edges["probability"].notna().any()
    if min_probability is not None and not has_probability:
        raise TfnetError("This method gives no probabilities. Choose edges with top= instead.")
    groups = list(edges["group"].unique()) if "group" in edges else []
    if (group is not None and group not in groups) or (group is None and one_group and len(groups) > 1):
        raise TfnetError(f"Each group has its own network: choose with group= from {examples(groups, 12) or 'none'}.")
    if group is not None:
        edges = edges[edges["group"] == group]

    if min_probability is None and top is None:
        if has_probability:
            min_probability = 0.5
        elif "target_class" in edges:
            edges = edges[edges["target_class"] == 1]
        else:
            top = _TOP_WITHOUT_PROBABILITY
    if min_probability is not None:
        edges = edges[edges["probability"] >= min_probability]
    if symbols:
        if not isinstance(data, AnnData):
            raise TfnetError("symbols=True needs the fitted AnnData, which knows the symbols, in place of a table.")
        edges = edges.assign(target=edges["target"].map(GeneIndex.of(data).labels))
    regulon = ["group", "source"] if groups else ["source"]
    edges = edges[edges["weight"].abs() > 0].drop_duplicates([*regulon, "target"])
    return (edges if top is None else edges.groupby(regulon, observed=True).head(top)).reset_index(drop=True)


def _write_gmt(edges: pd.DataFrame, path: Path) -> None:
    names = edges["source"].astype(str)
    if "group" in edges and edges["group"].nunique() > 1:
        names = names + "@" + edges["group"].astype(str)
    with path.open("w", encoding="utf-8", newline="\n") as stream:
        for name, targets in edges["target"].groupby(names, sort=False):
            print(*(re.sub(r"[\t\r\n]", " ", str(cell)) for cell in (name, "tfnet", *targets)), sep="\t", file=stream)


def _write_graphml(edges: pd.DataFrame, genes: GeneIndex | None, path: Path) -> None:
    sources, targets = edges["source"].astype(str), edges["target"].astype(str)
    labels: dict[str, str] = {}
    if genes is not None:
        # A TF and its own gene are one node, so that cascades and feedback show.
        own = genes.match(sources.unique()).drop_duplicates("name", keep=False)
        node_of = dict(zip(own["name"], genes.ids[own["position"]], strict=True))
        sources, labels = sources.map(lambda tf: node_of.get(tf, tf)), genes.labels.to_dict()
    ids = pd.Index(pd.concat([sources, targets]).unique())
    nodes = pd.DataFrame({"name": [labels.get(name, name) for name in ids], "is_tf": ids.isin(sources)})
    details = edges.drop(columns=["source", "target"])
    details["interaction"] = ["activates" if weight > 0 else "represses" for weight in edges["weight"]]

    root = ElementTree.Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
    graph = ElementTree.Element("graph", edgedefault="directed")
    ends = [{"source": source, "target": target} for source, target in zip(sources, targets, strict=True)]
    for tag, table, identities in (("node", nodes, [{"id": name} for name in ids]), ("edge", details, ends)):
        elements = [
            ElementTree.SubElement(graph, tag, {role: _xml_safe(name) for role, name in identity.items()})
            for identity in identities
        ]
        for number, (name, column) in enumerate(table.items()):
            kind, key = _GRAPHML_TYPES.get(column.dtype.kind, "string"), f"{tag}{number}"
            ElementTree.SubElement(root, "key", {"id": key, "for": tag, "attr.name": str(name), "attr.type": kind})
            for element, value, missing in zip(elements, column, column.isna(), strict=True):
                if not missing:
                    text = _xml_safe(str(value)) if kind == "string" else str(value).lower().replace("inf", "Infinity")
                    ElementTree.SubElement(element, "data", key=key).text = text
    root.append(graph)
    ElementTree.ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
