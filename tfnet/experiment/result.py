"""What a fit has learned, in a form that every estimator shares."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError, examples


@dataclass
class Result:
    """One group's fit. Refer to genes and samples by name: the store may return both axes in another order.

    Attributes
    ----------
    sources, samples, genes
        The TF, sample and gene axes.
    edges
        `source`, `target`, `score`, `weight` and any further numeric, boolean or text columns; one row a pair.
    activity, activity_low, activity_high
        Samples x TFs, with the 95% interval where the method has one.
    var
        Further headline columns, indexed as `genes`; stored as `var["<key>_<column>"]`.
    gene_arrays
        Two-dimensional arrays with a row for each gene; stored in `varm`.
    arrays
        Any other numeric or text arrays.
    tables
        Small tables; the estimator shows `tables["regulators"]` as `regulators_`, and so on.
    posterior, coords
        Draws, as name: (dimensions after `chain` and `draw`, array), and the dimensions' labels.
    info
        Diagnostics and settings; anything that JSON holds.
    """

    sources: list[str]
    samples: pd.Index
    genes: pd.Index
    edges: pd.DataFrame
    activity: np.ndarray
    activity_low: np.ndarray | None = None
    activity_high: np.ndarray | None = None
    var: pd.DataFrame | None = None
    gene_arrays: dict[str, np.ndarray] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    posterior: dict[str, tuple[list[str], np.ndarray]] = field(default_factory=dict)
    coords: dict[str, np.ndarray] = field(default_factory=dict)
    info: dict[str, Any] = field(default_factory=dict)


@dataclass
class Fit:
    """An estimator's results by group; without groups, one under the empty name.

    Attributes
    ----------
    skipped
        Why each group without a result has none.
    design
        The options that the experiment was set up with.
    """

    estimator: str
    params: dict[str, Any]
    design: dict[str, str]
    results: dict[str, Result]
    skipped: dict[str, str] = field(default_factory=dict)

    @property
    def grouped(self) -> bool:
        return "group" in self.design

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for result in self.results.values() for source in result.sources))

    def result(self, group: str | None = None) -> Result:
        """One group's result; the group may be left out if there is only one."""
        if group is None and len(self.results) == 1:
            return next(iter(self.results.values()))
        if group in self.skipped:
            raise TfnetError(f"Group {group!r} was not fitted: {self.skipped[group]}")
        if not self.grouped:
            raise TfnetError(f"This fit has no groups, so leave out group={group!r}.")
        if group is None or group not in self.results:
            raise TfnetError(f"Each group is fitted apart: choose with group= from {examples(self.results, 12)}.")
        return self.results[group]

    def stack(self, tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
        """Tables by group as one, with a `group` column where there are groups."""
        if not self.grouped:
            return tables[""].copy()
        return pd.concat([table.assign(group=group) for group, table in tables.items()])

    def network(self) -> pd.DataFrame:
        """All edges, best first."""
        edges = self.stack({group: result.edges for group, result in self.results.items()})
        return edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The results' tables, with a `group` column where there are groups."""
        names = dict.fromkeys(name for result in self.results.values() for name in result.tables)
        return {
            name: self.stack({group: r.tables[name] for group, r in self.results.items() if name in r.tables})
            for name in names
        }

    def activity(self, samples: pd.Index, part: str = "activity") -> pd.DataFrame | None:
        """Samples x TFs `activity`, `activity_low` or `activity_high`.

        Where a group has no fit of a TF, its activity is 0 and its interval is missing.
        """
        frame = pd.DataFrame(0.0 if part == "activity" else np.nan, index=samples, columns=pd.Index(self.sources))
        filled = frame.to_numpy(copy=True)
        for result in self.results.values():
            if getattr(result, part) is None:
                return None
            where = np.ix_(samples.get_indexer(result.samples), frame.columns.get_indexer(result.sources))
            filled[where] = getattr(result, part)
        return pd.DataFrame(filled, index=frame.index, columns=frame.columns)
