"""A checked, in-memory snapshot of one group's samples: what an estimator works on."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.experiment.design import Design, read_design
from tfnet.experiment.genes import GeneIndex
from tfnet.experiment.libraries import libraries_before_slicing
from tfnet.experiment.prior import read_prior
from tfnet.experiment.validation import matrix_of, validate
from tfnet.models import quality, scales
from tfnet.models.layout import Layout


def dense(adata: AnnData, layer: str | None, rows: np.ndarray) -> np.ndarray:
    """A float64 copy of some rows of a layer, or of `X`."""
    matrix = matrix_of(adata, layer)
    chosen = matrix.tocsr()[rows].toarray() if sparse.issparse(matrix) else matrix[rows]
    return np.ascontiguousarray(chosen, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class Experiment:
    """Samples are sorted by course, time and name, so that their order in the AnnData leaves no trace.

    Attributes
    ----------
    obs
        Indexed by sample: numeric `time` and the labels `group`, `condition`, `replicate` and `batch`.
    values, se
        Samples x genes on the declared scale; NaN is missing.
    prior
        Edges with `source`, `target`, `sign` (0 if unknown) and `confidence`.
    """

    design: Design
    obs: pd.DataFrame
    gene_index: GeneIndex
    values: np.ndarray
    se: np.ndarray | None
    prior: pd.DataFrame | None
    given_size_factors: np.ndarray | None
    cell_counts: np.ndarray | None

    @classmethod
    def by_group(cls, adata: AnnData, check: bool = True) -> dict[str, Experiment]:
        """One experiment for each group; without groups, one under the empty name."""
        design = read_design(adata)
        samples = validate(adata, design) if check else design.sample_table(adata.obs)
        gene_index, prior = GeneIndex.of(adata), read_prior(adata)
        experiments = {}
        for group, rows in samples.groupby("group").indices.items():
            layout = design.layout(samples.iloc[rows])
            rows = rows[np.lexsort((samples.index[rows].to_numpy(dtype=str), layout.time, layout.course))]
            size_factors, cell_counts = (
                None if column is None else adata.obs[column].to_numpy(dtype=float)[rows]
                for column in (design.size_factors, design.cell_counts)
            )
            values = dense(adata, design.layer, rows)
            if design.scale == "counts" and size_factors is None:
                libraries = libraries_before_slicing(adata, samples.index[rows], values)
                size_factors = None if libraries is None else libraries["size_factor"].to_numpy()
            se = None if design.se is None else dense(adata, design.se, rows)
            experiments[str(group)] = cls(
                design, samples.iloc[rows], gene_index, values, se, prior, size_factors, cell_counts
            )
        return experiments

    @property
    def samples(self) -> pd.Index:
        return self.obs.index

    @property
    def genes(self) -> pd.Index:
        return self.gene_index.ids

    @cached_property
    def layout(self) -> Layout:
        return self.design.layout(self.obs)

    @property
    def conditions(self) -> list[str]:
        """The names behind `layout.condition`."""
        return sorted(self.obs["condition"].unique())

    def locate(self, names: Iterable[str]) -> np.ndarray:
        """The column of each gene, named by id or symbol."""
        return self.gene_index.locate(names, self.values)

    def require_prior(self) -> pd.DataFrame:
        if self.prior is None or self.prior.empty:
            raise TfnetError("This fit needs a prior, and these genes have none. Call tn.pp.add_prior(adata, net).")
        return self.prior

    @cached_property
    def size_factors(self) -> np.ndarray:
        """What each sample is divided by: 1 unless the values are counts."""
        if self.given_size_factors is not None:
            return self.given_size_factors / np.exp(np.nanmean(np.log(self.given_size_factors)))
        return scales.size_factors(self.values) if self.design.scale == "counts" else np.ones(len(self.obs))

    @cached_property
    def _linear(self) -> np.ndarray:
        if self.design.scale == "counts":
            return self.values / self.size_factors[:, None]
        if self.design.scale == "linear":
            return self.values
        return np.expm1(self.values) if self.design.scale == "log1p" else np.exp2(self.values)

    def linear(self) -> np.ndarray:
        """Unlogged expression, with counts divided by their size factors. Do not write to it."""
        return self._linear

    def linear_se(self) -> np.ndarray | None:
        """The declared errors, on the scale of :meth:`linear`."""
        if self.se is None:
            return None
        if self.design.scale in ("counts", "linear"):
            return self.se / self.size_factors[:, None]
        return self.se * (self.linear() + 1 if self.design.scale == "log1p" else self.linear() * np.log(2))

    @cached_property
    def pseudocount(self) -> float:
        """What :meth:`log2` adds to :meth:`linear`."""
        if self.design.scale in ("counts", "linear"):
            return scales.pseudocount(self.linear(), self.design.scale == "counts")
        return 1.0 if self.design.scale == "log1p" else 0.0

    def log2(self) -> np.ndarray:
        """Log2 expression, for any declared scale."""
        if self.design.scale.startswith("log2"):
            return self.values.copy()
        return np.log2(np.maximum(self.linear(), -0.5 * self.pseudocount) + self.pseudocount)

    def log2_se(self) -> np.ndarray | None:
        """The declared errors, on the scale of :meth:`log2`."""
        se = self.linear_se()
        return None if se is None else se / (np.exp2(self.log2()) * np.log(2))

    @cached_property
    def noise_ratios(self) -> pd.Series:
        """Each sample's noise over the usual sample's."""
        return pd.Series(quality.noise_ratios(self.log2(), self.layout), index=self.samples)

    def without_ruined(self, warn: bool = True, spared: Iterable[str] = ()) -> tuple[Experiment, list[str]]:
        """The experiment with ruined samples set to missing, and their names, of which it warns."""
        ruined = (self.noise_ratios.to_numpy() > quality.RUINED_RATIO) & ~self.samples.isin(list(spared))
        if not ruined.any():
            return self, []
        names = list(self.samples[ruined])
        if warn:
            warnings.warn(
                f"Left out as ruined (empty, or over {quality.RUINED_RATIO:g} times as noisy as the others): "
                f"{examples(names, 10)}.",
                TfnetWarning,
                stacklevel=2,
            )
        return replace(self, values=np.where(ruined[:, None], np.nan, self.values)), names

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the design, the samples, the genes or their values."""
        text = "\n".join([repr(self.design), self.obs.to_csv(), *self.genes.to_numpy(dtype=object)])
        arrays = (self.values, self.se, self.given_size_factors, self.cell_counts)
        parts = [memoryview(text.encode()), *(array.data for array in arrays if array is not None)]
        return "-".join(f"{zlib.crc32(part):08x}" for part in parts)
