"""Lists of TF-gene pairs."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.special import expit, logit


@dataclass(frozen=True)
class Pairs:
    """Distinct pairs of a genes x TFs matrix, sorted by gene and then by TF."""

    gene: np.ndarray
    tf: np.ndarray
    shape: tuple[int, int]

    @classmethod
    def where(cls, mask: np.ndarray) -> Pairs:
        gene, tf = np.divmod(np.flatnonzero(mask), mask.shape[1])
        return cls(gene, tf, (mask.shape[0], mask.shape[1]))

    @classmethod
    def of(cls, matrix: sparse.csr_array) -> Pairs:
        """The stored entries, in the order of `matrix.data`."""
        return cls(np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr)), matrix.indices, matrix.shape)

    def __len__(self) -> int:
        return len(self.gene)

    @property
    def index(self) -> tuple[np.ndarray, np.ndarray]:
        return self.gene, self.tf

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each gene's pairs begin, and where the last gene's end."""
        return np.searchsorted(self.gene, np.arange(self.shape[0] + 1))

    @cached_property
    def by_degree(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each number of regulators, the genes with that many and the positions of their pairs."""
        degree = np.diff(self.starts)
        groups = [np.flatnonzero(degree == count) for count in np.unique(degree[degree > 0])]
        return [(genes, self.starts[genes, None] + np.arange(degree[genes[0]])) for genes in groups]

    def take(self, keep: np.ndarray) -> Pairs:
        return Pairs(self.gene[keep], self.tf[keep], self.shape)

    def of_genes(self, genes: np.ndarray) -> tuple[Pairs, np.ndarray]:
        """The pairs of these genes, which are numbered anew; and the positions that they had."""
        counts = self.starts[genes + 1] - self.starts[genes]
        which = np.repeat(self.starts[genes + 1] - counts.cumsum(), counts) + np.arange(counts.sum())
        return Pairs(np.repeat(np.arange(len(genes)), counts), self.tf[which], (len(genes), self.shape[1])), which

    def matrix(self, values: np.ndarray) -> sparse.csr_array:
        return sparse.csr_array((values, self.tf, self.starts), shape=self.shape)

    def per_tf(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each TF's sum of the values, or its number of pairs."""
        return np.bincount(self.tf, values, self.shape[1]).astype(float)

    def per_gene(self, values: np.ndarray | None = None) -> np.ndarray:
        """Each gene's sum of the values, or its number of pairs."""
        return np.bincount(self.gene, values, self.shape[0]).astype(float)

    def read(self, other: Pairs, values: np.ndarray) -> np.ndarray:
        """The values that `other` holds at these pairs, and 0 where it lacks one."""
        return other.matrix(values)[self.index] if len(self) else np.zeros(0)


@dataclass(frozen=True)
class Prior:
    """The binding prior.

    Attributes
    ----------
    sign, confidence
        For each pair: -1, 1, or 0 if unknown; and a number in (0, 1].
    own_gene
        For each TF, the row of its own mRNA, or -1.
    """

    pairs: Pairs
    sign: np.ndarray
    confidence: np.ndarray
    own_gene: np.ndarray

    @cached_property
    def loops(self) -> Pairs:
        """Each TF with its own gene."""
        tf = np.flatnonzero(self.own_gene >= 0)
        tf = tf[np.argsort(self.own_gene[tf], kind="stable")]
        return Pairs(self.own_gene[tf], tf, self.pairs.shape)

    @cached_property
    def loop_log_odds(self) -> float:
        """That a TF regulates its own gene, from how often the prior says so."""
        listed, usual = self.own_gene[self.pairs.tf] == self.pairs.gene, expit(self.base_log_odds).mean()
        return float(logit(min((listed.sum() + 5 * usual) / (self.covered[self.loops.gene].sum() + 5), 0.45)))

    def without_loops(self) -> Prior:
        """A TF that follows its mRNA looks like its own regulator, so such edges cannot be tested."""
        keep = self.own_gene[self.pairs.tf] != self.pairs.gene
        return Prior(self.pairs.take(keep), self.sign[keep], self.confidence[keep], self.own_gene)

    @cached_property
    def covered(self) -> np.ndarray:
        """The genes to take the prior's word on: those with an edge and, the fewer its TFs, the more of the others."""
        covered = self.pairs.per_gene() > 0
        others = np.flatnonzero(~covered)
        count = int(len(others) / (1 + (self.pairs.shape[1] / 8) ** 3))
        covered[others[np.linspace(0, len(others) - 1, count).astype(int)]] = True
        return covered

    @cached_property
    def base_log_odds(self) -> np.ndarray:
        """Each TF's log odds of regulating a gene, from the size of its regulon."""
        return logit(np.minimum((self.pairs.per_tf() + 0.5) / (self.covered.sum() + 1), 0.5))
