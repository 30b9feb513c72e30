"""A question to put to methods: data, what they are told, and the truth that they are not."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet import io, pp
from tfnet.comparison.splits import Split, assign_folds, bare_copy
from tfnet.errors import TfnetError, examples
from tfnet.experiment.data import dense
from tfnet.experiment.design import read_design
from tfnet.experiment.encoding import to_json
from tfnet.experiment.genes import GeneIndex
from tfnet.experiment.prior import read_prior
from tfnet.experiment.truth import read_truth
from tfnet.experiment.validation import validate
from tfnet.io.priors import read_gene_list
from tfnet.io.priors import read_prior as read_network

MAX_PAIRS = 50_000_000
_DEFAULT_FOLDS = 8
_UNNAMED = "TF"


@dataclass(frozen=True)
class Pairs:
    """The grid that every method is scored on.

    Attributes
    ----------
    units, sources
        Its rows and columns. A row is a gene or, where the truth is in symbols, all the genes of one symbol.
    row_of_gene
        For each of `var_names`, its row; -1 if it has none.
    true, counted
        Which pairs are true edges, and which are scored at all.
    """

    units: pd.Index
    sources: pd.Index
    row_of_gene: np.ndarray
    true: np.ndarray
    counted: np.ndarray


class Task:
    """Data, the truth about it, and what methods may know: one input of :func:`tfnet.compare`.

    The task keeps its own copy of the data, with only what the design names.

    Parameters
    ----------
    adata
        A set-up experiment.
    truth
        A list of one TF's targets; a network (``source``, ``target``); a file of either; ``"prior"``, for the prior
        under cross-validation by gene; or, by default, the simulation's own. If it is in symbols, each symbol counts
        once, with its best score, and genes with no symbol are left out.
    name
        The task's name in the table.
    targets, tf, anchor
        Training genes, their TF and the anchor, for estimators that take them. A kinetic simulation supplies its
        own, unless `folds` is set or ``targets=()``.
    prior
        Anything that :func:`tfnet.pp.add_prior` takes; False for none. By default, that of `adata`.
    folds
        Cross-validation by gene: each fold's genes lose their prior edges in turn, and are scored from that run.
        A number (8 with ``truth="prior"``), each gene's fold, or a table with ``target`` and ``fold``.
    genes
        Score only these genes. Methods still see all.
    sign
        1 if the truth holds activated genes only, -1 if repressed: edges of the other sign then count as unranked.
    random_state
        Seeds the folds.

    Attributes
    ----------
    splits
        For each fold, the data and prior that a method gets.
    folds
        Each gene's fold, or None.

    Example
    -------
    >>> import tfnet as tn
    >>> task = tn.Task(tn.simulate("ptmm", n_genes=120, n_tfs=10, n_courses=2), "prior", folds=4)
    >>> task
    Task('task': 110 genes x 10 TFs, 4 folds)
    >>> hidden = task.splits[0].genes
    >>> bool(task.splits[0].data().tfnet.prior["target"].isin(hidden).any())
    False
    """

    def __init__(
        self,
        adata: AnnData,
        truth: Any = None,
        *,
        name: str = "task",
        targets: Sequence[str] | None = None,
        tf: str | None = None,
        anchor: Mapping[str, float] | None = None,
        prior: Any = None,
        folds: Any = None,
        genes: Iterable[str] | None = None,
        sign: int | None = None,
        random_state: int | None = 0,
    ) -> None:
        validate(adata, read_design(adata))
        if sign not in (None, 1, -1):
            raise TfnetError(f"sign is {sign!r}. Give 1, -1 or None.")
        self.name, self.sign, self.data = str(name), sign, bare_copy(adata)
        self.gene_index = GeneIndex.of(self.data)
        self.prior = self._choose_prior(adata, prior)
        self.simulated = read_truth(adata) if truth is None else None
        if (
            (known := self.simulated)
            and known.training
            and targets is None
            and folds is None
            and tf in (None, known.tf)
        ):
            targets, tf, anchor = known.training, known.tf, anchor or known.anchor
        self.targets = None if targets is None else _names(targets) or None
        self.tf, self.anchor = tf, anchor
        self.gene_index.locate(self.targets or [])
        if isinstance(truth, str) and truth == "prior":
            if self.prior is None:
                raise TfnetError('truth="prior" needs a prior. Call tn.pp.add_prior(adata, net), or give prior=.')
            edges, folds = self.prior, _DEFAULT_FOLDS if folds is None else folds
        else:
            edges = self.simulated.edges if self.simulated is not None else _read_edges(truth, tf)
        self._sources = self._choose_sources(edges)
        self._truth, self._by_symbol = self._match(edges[edges["source"].isin(self._sources)])
        self._scored = np.ones(adata.n_vars, dtype=bool) if genes is None else self._mask(_names(genes))
        self.folds = None if folds is None else self._choose_folds(folds, random_state)
        self.splits = self._split()
        self._pairs = self._lay_out(self.targets or [])

    def __repr__(self) -> str:
        folds = "" if self.folds is None else f", {len(self.splits)} folds"
        return f"Task({self.name!r}: {self.pairs().counted.any(axis=1).sum()} genes x {len(self._sources)} TFs{folds})"

    def _choose_prior(self, adata: AnnData, prior: Any) -> pd.DataFrame | None:
        if prior is None or prior is False:
            return None if prior is False else read_prior(adata)
        scratch = self.data.copy()
        pp.add_prior(scratch, prior)
        return read_prior(scratch)

    def _choose_sources(self, edges: pd.DataFrame) -> pd.Index:
        """The truth's TFs that a method has been told something about."""
        sources = pd.Index(sorted(edges["source"].unique()), dtype=object)
        if self.tf is not None or self.targets:
            if len(sources) == 1 and self.tf is None:
                self.tf = sources[0]
            if self.tf not in sources:
                raise TfnetError(f"tf is {self.tf!r}. Name one of the truth's TFs: {examples(sources)}.")
            return pd.Index([self.tf], dtype=object)
        if self.prior is None:
            return sources
        known = sources[sources.isin(self.prior["source"])]
        if known.empty:
            raise TfnetError(
                f"The truth's TFs ({examples(sources, 3)}) are not the prior's "
                f"({examples(self.prior['source'].unique(), 3)}). Spell them alike, or name a list's TF with tf=."
            )
        return known

    def _match(self, edges: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
        """The truth's `source` and gene `position`, and whether it is in symbols."""
        index = self.gene_index
        found = index.match(edges["target"].unique())
        if found.empty:
            raise TfnetError(
                f"The truth shares no gene with the data: it has {examples(edges['target'].unique(), 3)}, and the "
                f"data {examples(index.ids, 3)}. Use the same ids, or give tn.pp.setup gene_symbols=."
            )
        as_ids = GeneIndex(index.ids).match(found["name"])["name"].nunique()
        matched = edges[["source", "target"]].merge(found, left_on="target", right_on="name")
        return matched[["source", "position"]], as_ids < found["name"].nunique() / 2

    def _mask(self, names: Iterable[str]) -> np.ndarray:
        return np.isin(np.arange(self.data.n_vars), self.gene_index.match(names)["position"])

    def _with_twins(self, names: Iterable[str]) -> np.ndarray:
        """These genes, and the other rows of their symbols."""
        labels = self.gene_index.labels
        return labels.isin(labels[self._mask(names)]).to_numpy()

    def _choose_folds(self, folds: Any, random_state: int | None) -> pd.Series:
        if self.prior is None:
            raise TfnetError("Folds hide edges of the prior, and this task has none. Add a prior, or leave folds out.")
        has_edge = self._mask(self.prior["target"].unique())
        has_edge[self._truth["position"]] = True
        return assign_folds(folds, has_edge & self._scored, self.gene_index, random_state)

    def _split(self) -> list[Split]:
        genes = self.data.var_names
        if self.folds is None or self.prior is None:
            return [Split(None, self.prior, genes, self.data)]
        splits = []
        for fold, members in self.folds.groupby(self.folds):
            given = self.prior[~self.prior["target"].isin(genes[self._with_twins(members.index)])]
            if given.empty:
                raise TfnetError(f"Fold {fold} holds the whole prior, and leaves nothing to learn from. Split it.")
            splits.append(Split(str(fold), given, members.index, self.data))
        return splits

    def pairs(self, training: Iterable[str] = ()) -> Pairs:
        """The pairs that count: not the given edges, nor the task's training genes, nor these further ones."""
        further = sorted(set(training) - set(self.targets or []))
        return self._lay_out([*(self.targets or []), *further]) if further else self._pairs

    def _lay_out(self, training: list[str]) -> Pairs:
        index, sources = self.gene_index, self._sources
        scored = self._scored & (index.symbols != "" if self._by_symbol else True)
        if self.folds is not None:
            scored &= index.ids.isin(self.folds.index)
        names = index.labels.to_numpy() if self._by_symbol else index.ids.to_numpy(dtype=object)
        row = np.full(len(names), -1)
        row[scored], units = pd.factorize(names[scored], sort=True)
        if len(units) * len(sources) > MAX_PAIRS:
            raise TfnetError(f"{len(units):,} genes x {len(sources):,} TFs is over {MAX_PAIRS:,} pairs. Give genes=.")

        def grid(positions: Any, tfs: pd.Series) -> np.ndarray:
            marked = np.zeros((len(units) + 1, len(sources) + 1), dtype=bool)  # -1 lands in the spare row or column
            marked[row[positions], sources.get_indexer(tfs)] = True
            return marked[:-1, :-1]

        counted = np.ones((len(units), len(sources)), dtype=bool)
        if self.prior is not None and self.folds is None:
            labelled = pd.DataFrame({"label": index.labels.to_numpy(), "position": np.arange(len(row))})
            given = self.prior.assign(label=self.prior["target"].map(index.labels)).merge(labelled, on="label")
            counted &= ~grid(given["position"], given["source"])
        counted[row[self._with_twins(training) & scored]] = False
        true = grid(self._truth["position"], self._truth["source"]) & counted
        pairs = Pairs(pd.Index(units), sources, row, true, counted)
        self._check_positives(pairs)
        return pairs

    def _check_positives(self, pairs: Pairs) -> None:
        if self.folds is None and self.simulated is not None:
            return  # its activity can still be scored
        for split in self.splits:
            rows = pairs.row_of_gene[self.data.var_names.get_indexer(split.genes)]
            if pairs.true[rows[rows >= 0]].any():
                continue
            if split.fold is not None:
                raise TfnetError(
                    f"Fold {split.fold} has no positives: none of its {len(split.genes)} genes has a true edge to "
                    "find. Use fewer folds, or spread the true targets over them."
                )
            raise TfnetError(
                "The task has no positives: each true edge is a training gene, is in the prior, or is outside genes=. "
                "Hide edges with folds=, or drop the prior with prior=False."
            )

    def export(self, folder: str | os.PathLike[str]) -> None:
        """Write the task as plain tables into a new or empty folder, for methods that run elsewhere.

        The files are ``expression.tsv`` (genes in rows), ``errors.tsv`` if declared, ``samples.tsv``, ``genes.tsv``
        (with each gene's ``fold``), ``prior.tsv`` or ``prior_fold_<fold>.tsv``, and ``task.json``. The truth is not
        among them, though the folds' priors together hold the whole prior.
        """
        folder = Path(folder)
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise TfnetError(f"{folder} is not an empty folder. Export into a new one, so that no splits get mixed.")
        if unsafe := [split.fold for split in self.splits if split.fold and set(split.fold) & set("/\\")]:
            raise TfnetError(f"Folds {examples(unsafe)} cannot be part of a file name. Rename them.")
        data, design = self.data, read_design(self.data)
        tables = {"samples": data.obs.rename_axis("sample" + "_" * ("sample" in data.obs)).reset_index()}
        genes = {"gene": data.var_names, "symbol": self.gene_index.symbols}
        tables["genes"] = pd.DataFrame(genes, index=data.var_names).assign(fold=self.folds)
        for name, layer in {"expression": design.layer, **({"errors": design.se} if design.se else {})}.items():
            values = pd.DataFrame(dense(data, layer, np.arange(data.n_obs)).T, data.var_names, data.obs_names)
            tables[name] = values.rename_axis("gene").reset_index()
        for split in self.splits:
            if split.prior is not None:
                tables["prior" if split.fold is None else f"prior_fold_{split.fold}"] = split.prior
        told = {"name": self.name, "design": design.declared(), **self.arguments(), "tfs": list(self._sources)}
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "task.json").write_text(json.dumps(json.loads(to_json(told)), indent=2), encoding="utf-8")
        except OSError as error:
            raise TfnetError(f"Cannot write to {folder}: {error.strerror}. Choose another folder.") from error
        for name, table in tables.items():
            io.write_table(table, folder / f"{name}.tsv")

    def arguments(self) -> dict[str, Any]:
        """What estimators are told, by the name of their parameter."""
        told = {"targets": self.targets, "tf": self.tf, "anchor": self.anchor}
        return {name: value for name, value in told.items() if value is not None}


def _names(genes: Iterable[str]) -> list[str]:
    return [genes] if isinstance(genes, str) else [str(gene) for gene in genes]


def _read_edges(truth: Any, tf: str | None) -> pd.DataFrame:
    """`source` and `target` of a network or of one TF's list, in memory or in a file."""
    if isinstance(truth, str | os.PathLike):
        truth = read_gene_list(truth) or truth
    if isinstance(truth, pd.DataFrame) and truth.shape[1] == 1 and truth.dtypes.iloc[0].kind not in "fb":
        truth = truth.iloc[:, 0]
    if isinstance(truth, pd.DataFrame | Mapping | str | os.PathLike):
        return read_network(truth)
    if not isinstance(truth, Iterable) or not (names := _names(truth)):
        raise TfnetError(f"truth is {truth!r}. Give a list of targets, a network, a file of either, or 'prior'.")
    return pd.DataFrame({"source": _UNNAMED if tf is None else tf, "target": names})
