"""Priors in the forms that they are published in, as one table of edges."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError, examples
from tfnet.io.headers import names_genes, names_total
from tfnet.io.numbers import MISSING
from tfnet.io.source import R_SUFFIXES, Source, format_suffix, load, locate
from tfnet.io.tables import Table

Net: TypeAlias = "pd.DataFrame | Mapping[str, Iterable[str]] | str | os.PathLike[str]"

# The headers of each role, in lower case and without separators; the first that is present is used.
_HEADERS = {
    "source": ("sourcegenesymbol", "source", "tf", "regulator", "transcriptionfactor", "tfname", "from"),
    "target": ("targetgenesymbol", "target", "targetgene", "targets", "gene", "targetname", "to"),
    "weight": ("weight", "mor", "input", "score"),
    "sign": ("sign", "mode", "regulation", "effect"),
    "confidence": ("confidence", "probability", "likelihood"),
    "stimulates": ("consensusstimulation", "isstimulation"),
    "inhibits": ("consensusinhibition", "isinhibition"),
}
_GENE_HEADERS = ("id", "gene", "genes", "geneid", "target", "symbol", "orf")
_GRADES = {"a": 1.0, "b": 0.8, "c": 0.6, "d": 0.4, "e": 0.2, "high": 1.0, "medium": 0.6, "low": 0.2}
_SIGNS = {
    **dict.fromkeys(("+", "up", "activation", "activates", "activator", "stimulation", "positive"), 1.0),
    **dict.fromkeys(("-", "down", "repression", "represses", "repressor", "inhibition", "negative"), -1.0),
    **dict.fromkeys(("?", "+-", "unknown", "dual", *(word.lower() for word in MISSING)), 0.0),
}
_FLAGS = {"true": 1.0, "false": 0.0}


def read_prior(net: Net, *, signed: bool | None = None) -> pd.DataFrame:
    """Read a prior in any form that :func:`tfnet.pp.add_prior` takes, without matching it to an experiment.

    Returns
    -------
    One row for each listed edge, repeats included: ``source``, ``target``, ``sign`` (1, -1, or 0 if unknown) and
    ``confidence`` (above 0, at most 1).

    Examples
    --------
    >>> from tfnet.io.priors import read_prior
    >>> read_prior({"TP53": ["CDKN1A", "MDM2"]})
      source  target  sign  confidence
    0   TP53  CDKN1A     0         1.0
    1   TP53    MDM2     0         1.0
    """
    if signed not in (None, True, False):
        raise TfnetError(f"signed must be True, False or None, not {signed!r}.")
    if isinstance(net, pd.DataFrame):
        table = _from_frame(net)
    elif isinstance(net, Mapping):
        table = _from_sets(net.items())
    elif isinstance(net, str | os.PathLike):
        table = _from_file(net)
    else:
        raise TfnetError(
            f"A prior is a DataFrame, a path or a dict of each TF's targets, not {type(net).__name__}. "
            "A table needs the columns source and target, or genes in rows and TFs in columns."
        )
    edges = _interpret(table, signed)
    if edges.empty:
        raise TfnetError("The prior has no edges: it is empty, or all its weights or confidences are 0.")
    return edges


def read_gene_list(path: str | os.PathLike[str]) -> list[str] | None:
    """The genes of a file that lists them, alone or beside notes. None if it is a network."""
    if format_suffix(Path(path)) in (".gmt", *R_SUFFIXES):
        return None
    source = load(path)
    bare = Table(source, header=False)
    if len(bare.header) == 1:
        return bare.text()[0].tolist()
    table = Table(source)
    plain = [_plain(header) for header in table.header]
    named = [at for at, name in enumerate(plain) if names_genes(name) or name in _HEADERS["target"]]
    notes = [at for at in range(len(plain)) if at not in named]
    if not named or set(plain) & set(_HEADERS["source"]) or any(share >= 0.5 for share in table.number_shares(notes)):
        return None
    return table.text(named[:1]).iloc[:, 0].tolist()


def _plain(header: object) -> str:
    return re.sub(r"[\s_.-]", "", str(header).lower())


def _roles(headers: Sequence[object]) -> dict[str, int]:
    """The position of each role's column in an edge table; empty if the headers are not those of one."""
    plain = [_plain(header) for header in headers]
    found = {role: next((name for name in names if name in plain), None) for role, names in _HEADERS.items()}
    if not (found["source"] and found["target"]):
        return {}
    if repeated := [name for name in found.values() if name and plain.count(name) > 1]:
        raise TfnetError(f"The prior has more than one column named {examples(repeated)}. Keep one.")
    return {role: plain.index(name) for role, name in found.items() if name}


def _edge_table(columns: Mapping[str, pd.Series], roles: Mapping[str, int], headers: Sequence[object]) -> pd.DataFrame:
    """The columns, named by role; the weight keeps its own name, which says what a positive number means."""
    names = {role: _plain(headers[roles[role]]) if role == "weight" else role for role in columns}
    return pd.DataFrame({names[role]: column.to_numpy() for role, column in columns.items()}, columns["source"].index)


def _unknown_form(headers: Sequence[object]) -> TfnetError:
    return TfnetError(
        f"The prior's columns ({examples(headers) or 'none'}) are neither an edge table nor a matrix. Name the TFs' "
        "column 'source' and the genes' 'target' in a header row, or give numbers, genes in rows and TFs in columns."
    )


def _from_frame(net: pd.DataFrame) -> pd.DataFrame:
    if not _roles(list(net.columns)) and _roles([*net.index.names, *net.columns]):
        net = net.reset_index()
    headers = list(net.columns)
    if roles := _roles(headers):
        return _edge_table({role: net.iloc[:, at] for role, at in roles.items()}, roles, headers).rename_axis("row")
    if isinstance(net.index, pd.RangeIndex):
        if not headers or _plain(headers[0]) in _HEADERS["source"] or pd.api.types.is_float_dtype(net.dtypes.iloc[0]):
            raise _unknown_form(headers)
        net = net.iloc[:, 1:].set_axis(net.iloc[:, 0])
    if net.columns.empty or not all(pd.api.types.is_numeric_dtype(dtype) for dtype in net.dtypes):
        raise _unknown_form(headers)
    return _from_matrix(net.to_numpy(dtype=float, na_value=np.nan), net.index, net.columns)


def _from_file(path: str | os.PathLike[str]) -> pd.DataFrame:
    file = locate(path)[0]
    if format_suffix(file) in R_SUFFIXES:
        return _from_r(file)
    source = load(path)
    if format_suffix(file) == ".gmt":
        return _from_gmt(source)
    table = Table(source)
    if roles := _roles(table.header):
        text = table.text(list(roles.values()))
        numbers = table.with_numbers(text.drop(columns=[roles["source"], roles["target"]]))
        columns = {role: (numbers if at in numbers else text)[at] for role, at in roles.items()}
        return _edge_table(columns, roles, table.header).rename_axis("line")
    return _from_grid(table)


def _from_grid(table: Table) -> pd.DataFrame:
    """A genes x TFs matrix in a file. Columns of text beside the genes' names are notes."""
    plain = [_plain(header) for header in table.header]
    label = next((at for at, name in enumerate(plain) if name in _GENE_HEADERS), 0)
    others = [at for at in range(len(plain)) if at != label]
    tfs = [at for at, share in zip(others, table.number_shares(others), strict=True) if not share < 0.5]
    has_edge_header = plain[0] in _HEADERS["source"] or any(plain[at] in _HEADERS["weight"] for at in tfs)
    if not tfs or has_edge_header or {table.header[at] for at in tfs} <= {"0", "1", "-1"}:  # or has no header
        raise _unknown_form(table.header)
    text, values = table.split(tfs, label=label)
    if len(tfs) < len(others) and not text[label].is_unique:  # edges, under names that we do not know
        raise _unknown_form(table.header)
    return _from_matrix(values.T, pd.Index(text[label]), pd.Index(table.header)[tfs])


def _from_r(file: Path) -> pd.DataFrame:
    from tfnet.io.r import read_r_objects

    tables = [value for value in read_r_objects(file).values() if isinstance(value, pd.DataFrame)]
    if len(tables) != 1:
        raise TfnetError(f"{file.name} holds {len(tables)} data frames. Save the prior alone, as one, with saveRDS.")
    return _from_frame(tables[0])


def _from_gmt(source: Source) -> pd.DataFrame:
    sets = []
    for number, line in enumerate(source.lines, start=1):
        cells = [cell.strip().strip('"') for cell in line.split("\t")]
        if len(cells) == 1 and cells[0] and not cells[0].startswith("#"):
            raise TfnetError(
                f"Line {number} of {source.name} has no tabs. A GMT line is a name, a description and genes, "
                "separated by tabs."
            )
        if any(cells[2:]) and not cells[0].startswith("#"):
            sets.append((cells[0], [gene for gene in cells[2:] if gene]))
    return _from_sets(sets)


def _from_sets(sets: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    pairs: list[tuple[str, str]] = []
    for tf, targets in sets:
        if isinstance(targets, Mapping | pd.Series) or not isinstance(targets, Iterable):
            raise TfnetError(f"The targets of {tf!r} must be a list of genes. For weights, give a table of edges.")
        pairs += [(tf, target) for target in ([targets] if isinstance(targets, str) else targets)]
    return pd.DataFrame(pairs, columns=["source", "target"], dtype=object).rename_axis("edge")


def _from_matrix(values: np.ndarray, genes: pd.Index, tfs: pd.Index) -> pd.DataFrame:
    # A pivoted table marks the absent edges with gaps. Beside zeros, a gap is a weight that was lost.
    listed = values != 0 if (values == 0).any() else ~np.isnan(values)
    listed[[names_total(str(gene)) for gene in genes]] = False
    listed[:, [names_total(str(tf)) for tf in tfs]] = False
    rows, columns = listed.nonzero()
    edges = {"source": tfs.to_numpy()[columns], "target": genes.to_numpy()[rows], "score": values[rows, columns]}
    return pd.DataFrame(edges, index=pd.Index(rows + 1, name="row"))


def _names(column: pd.Series) -> np.ndarray:
    codes, distinct = pd.factorize(column.to_numpy(dtype=object))
    # A column of Entrez ids turns into floats once it has had a gap.
    names = [str(name).removesuffix(".0") if isinstance(name, float) else str(name).strip() for name in distinct]
    spelled = np.array([*names, ""], dtype=object)[codes]
    if (blank := spelled == "").any():
        raise TfnetError(
            f"The prior has no {column.name} in {column.index.name} {column.index[blank.argmax()]} "
            f"(edges without one: {blank.sum():,}). Fill it in, or drop the edge."
        )
    return spelled


def _numbers(table: pd.DataFrame, name: str, words: Mapping[str, float], expected: str) -> np.ndarray:
    """A column as finite numbers, where some words stand for numbers."""
    column = table[name]
    if pd.api.types.is_numeric_dtype(column):
        values = column.to_numpy(dtype=float, na_value=np.nan)
        values = np.where(np.isnan(values), words.get("", np.nan), values)
    else:
        codes, distinct = pd.factorize(column.to_numpy(dtype=object))
        text = [*(str(cell).strip().lower() for cell in distinct), ""]
        read = [words[cell] if cell in words else pd.to_numeric(cell, errors="coerce") for cell in text]
        values = np.array(read, dtype=float)[codes]
    if (bad := ~np.isfinite(values)).any():
        first = table.iloc[bad.argmax()]
        raise TfnetError(
            f"The prior's {'weight' if name == 'score' else name} must be {expected}, but is {str(first[name])!r} for "
            f"{first['source']} -> {first['target']} ({table.index.name} {first.name}; edges like it: {bad.sum():,}). "
            "Correct or drop those edges."
        )
    return values


def _interpret(table: pd.DataFrame, signed: bool | None) -> pd.DataFrame:
    table = table.dropna(how="all")
    table = table.assign(source=_names(table["source"]), target=_names(table["target"]))
    name = next((name for name in _HEADERS["weight"] if name in table), None)
    weight = _numbers(table, name, _FLAGS, "a finite number") if name else np.ones(len(table))
    strength = np.abs(weight)
    if "confidence" in table:
        strength = _numbers(table, "confidence", _GRADES, "a finite number or a grade from A to E") * (weight != 0)
        if (strength < 0).any():
            raise TfnetError("The prior has negative confidences. Put signs in a 'weight' or 'sign' column.")
    sign = _signs(table, name, weight, signed)
    edges = pd.DataFrame(
        {"source": table["source"], "target": table["target"], "sign": sign.astype(int), "confidence": strength}
    )[strength > 0].reset_index(drop=True)
    if edges["confidence"].max() > 1:  # scores in an unknown unit: only their order carries over
        edges["confidence"] = edges["confidence"].rank(method="max", pct=True)
    return edges


def _signs(table: pd.DataFrame, name: str | None, weight: np.ndarray, signed: bool | None) -> np.ndarray:
    unknown = np.zeros(len(table))
    if signed is not None and not signed:
        return unknown
    if "sign" in table:
        return np.sign(_numbers(table, "sign", _SIGNS, "1, -1, 0, 'activation', 'repression' or 'unknown'"))
    if name not in ("weight", "mor") and {"stimulates", "inhibits"} <= set(table):
        up, down = (_numbers(table, role, _FLAGS, "true or false") for role in ("stimulates", "inhibits"))
        return np.sign(up - down)
    if signed:
        return np.sign(weight)
    if name == "input":  # in a DREM file, 1 says only that the TF binds
        return np.where(weight < 0, -1, unknown)
    # Positive weights of many sizes, with no confidence beside them, may be nothing but binding strengths.
    modes = name == "mor" or (name == "weight" and ("confidence" in table or np.isin(weight, (0, 1)).all()))
    return np.sign(weight) if modes or (weight < 0).any() else unknown
