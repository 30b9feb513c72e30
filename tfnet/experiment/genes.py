"""Finding genes by id or symbol."""

from __future__ import annotations

import difflib
import logging
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.experiment.design import has_design, read_design
from tfnet.models.scales import row_means

logger = logging.getLogger("tfnet")


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to a misspelt name, or nothing."""
    spelling = {choice.upper(): choice for choice in choices}
    near = difflib.get_close_matches(name.upper(), spelling, n=3, cutoff=0.7)
    return f" Did you mean {' or '.join(repr(spelling[match]) for match in near)}?" if near else ""


def _loosely(names: pd.Series) -> pd.Series:
    return names.str.strip().str.upper().str.replace(r"^(ENS[A-Z]*\d+)\.\d+$", r"\1", regex=True)


class GeneIndex:
    """An experiment's genes. A name matches an id, else a symbol, else either without case or Ensembl version."""

    def __init__(self, ids: pd.Index, symbols: pd.Series | None = None) -> None:
        self.ids = ids
        self.symbols = (
            np.full(len(ids), "", dtype=object)
            if symbols is None
            else np.where(symbols.isna(), "", symbols.astype(str).to_numpy(dtype=object))
        )

    @classmethod
    def of(cls, adata: AnnData) -> GeneIndex:
        column = read_design(adata).gene_symbols if has_design(adata) else None
        return cls(adata.var_names, adata.var.get(column) if column else None)

    @property
    def labels(self) -> pd.Series:
        """What to call each id in front of a reader: its symbol, where it has one."""
        return pd.Series(np.where(self.symbols == "", self.ids, self.symbols), index=self.ids, dtype=object)

    def match(self, names: Iterable[str]) -> pd.DataFrame:
        """A row of `name` and `position` for each gene that each name means; a symbol may mean several."""
        left = pd.Series(list(dict.fromkeys(map(str, names))), dtype=object)
        spellings: tuple[Callable[[pd.Series], pd.Series], ...] = (pd.Series.copy, _loosely)
        found = [pd.DataFrame({"name": left[:0], "position": np.zeros(0, dtype=int)})]
        for spell in spellings:
            for known in (self.ids.to_numpy(dtype=object), self.symbols):
                if left.empty:
                    break
                keys, wanted = spell(pd.Series(known, dtype=object)), pd.DataFrame({"name": left, "key": spell(left)})
                ours = keys[keys.isin(wanted["key"]) & (known != "")]
                hits = wanted.merge(pd.DataFrame({"key": ours, "position": ours.index}), on="key")
                found.append(hits[["name", "position"]])
                left = left[~left.isin(hits["name"])]
        return pd.concat(found, ignore_index=True)

    def locate(self, names: Iterable[str], expression: np.ndarray | None = None) -> np.ndarray:
        """One position for each name. Of several genes with one symbol, the most highly expressed is meant."""
        names = [str(name) for name in names]
        matches = self.match(names).groupby("name")["position"].agg(list)
        positions = []
        for name in names:
            if name not in matches:
                symbol = next(filter(None, self.symbols), None)
                hint = (
                    f", or by symbols like {symbol!r}."
                    if symbol
                    else ". To use symbols, give tn.pp.setup gene_symbols=."
                )
                raise TfnetError(
                    f"Unknown gene {name!r}.{suggest(name, [*self.ids, *self.symbols])} "
                    f"Genes here are named like {self.ids[0]!r}{hint}"
                )
            candidates = np.array(sorted(matches[name], key=lambda position: self.ids[position]))
            if len(candidates) > 1 and expression is not None:
                levels = np.nan_to_num(row_means(expression[:, candidates].T), nan=-np.inf)
                candidates = candidates[np.argsort(-levels, kind="stable")]
                logger.info("%s has %d rows; using the highest, %s", name, len(candidates), self.ids[candidates[0]])
            positions.append(candidates[0])
        return np.array(positions, dtype=int)
