"""Attaching a prior network to an experiment."""

from __future__ import annotations

import logging
import re
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.genes import GeneIndex
from tfnet.experiment.prior import write_prior
from tfnet.io.priors import Net, read_prior

logger = logging.getLogger("tfnet")

_LEAST_OVERLAP = 0.1


@dataclass(frozen=True, repr=False)
class PriorMatch:
    """How much of a prior an experiment could use.

    Attributes
    ----------
    edges, genes, tfs
        Each as (matched, listed). Repeated edges count once.
    signed_edges
        The matched edges whose sign is known.
    duplicates
        The rows that repeated an edge, and were merged into it.
    lost_genes, lost_tfs
        The targets that the experiment lacks, and the TFs left without a target.
    """

    edges: tuple[int, int]
    genes: tuple[int, int]
    tfs: tuple[int, int]
    signed_edges: int
    duplicates: int
    lost_genes: list[str]
    lost_tfs: list[str]

    def __repr__(self) -> str:
        counts = {"edges": self.edges, "genes": self.genes, "TFs": self.tfs}
        matched = ", ".join(f"{kept:,} of {listed:,} {what}" for what, (kept, listed) in counts.items())
        lost = {"Genes not found": self.lost_genes, "TFs without a target": self.lost_tfs}
        return " ".join(
            [
                f"Prior: matched {matched}; {self.signed_edges:,} edges have a sign.",
                *([f"Duplicate edges merged: {self.duplicates:,}."] if self.duplicates else []),
                *(f"{what}: {examples(names, 3)}." for what, names in lost.items() if names),
            ]
        )


def add_prior(adata: AnnData, net: Net, *, signed: bool | None = None, check_direction: bool = True) -> PriorMatch:
    """Attach the known or suspected targets of TFs, in place of any earlier prior. See it as `adata.tfnet.prior`.

    Targets are matched by id, then by symbol, then without letter case or Ensembl version. A symbol stands for all
    its rows, such as several probe sets. TFs keep their spelling, and need no row of their own. A repeated edge keeps
    its highest confidence, and loses its sign if the repeats disagree.

    Parameters
    ----------
    adata
        The experiment. Set it up first, with ``gene_symbols``, if the prior has symbols and `var_names` are ids.
    net
        A DataFrame or a file with ``source`` and ``target``, and optionally ``weight``, ``sign`` and ``confidence``
        (decoupler, CollecTRI, DoRothEA, DREM); a genes x TFs matrix (DREM, Inferelator); a GMT file; or a dict of
        each TF's targets.
    signed
        Whether a positive weight means that the TF activates. By default it does where some weights are negative,
        and in a ``weight`` column that holds only 1s or has a ``confidence`` beside it. Anything else is read as
        binding of unknown sign. False drops all signs.
    check_direction
        Refuse a prior with many more TFs than targets, which mostly means that the two are swapped.

    Returns
    -------
    What matched and what was lost, which is also logged.

    Examples
    --------
    >>> import anndata, numpy as np, pandas as pd, tfnet as tn
    >>> adata = anndata.AnnData(np.ones((3, 2)), var=pd.DataFrame(index=["CDKN1A", "MYC"]))
    >>> net = pd.DataFrame({"source": "TP53", "target": ["Cdkn1a", "MYC"], "weight": [1, -0.5]})
    >>> tn.pp.add_prior(adata, net)
    Prior: matched 2 of 2 edges, 2 of 2 genes, 1 of 1 TFs; 2 edges have a sign.
    >>> adata.tfnet.prior
      source  target  sign  confidence
    0   TP53  CDKN1A     1         1.0
    1   TP53     MYC    -1         0.5
    """
    if not isinstance(adata, AnnData):
        raise TfnetError(f"add_prior takes an AnnData object first, not {type(adata).__name__}.")
    if not adata.var_names.is_unique:
        raise TfnetError(
            f"Duplicate gene names: {examples(adata.var_names[adata.var_names.duplicated()].unique())}. "
            "Merge or rename them, for example with adata.var_names_make_unique()."
        )
    rows = read_prior(net, signed=signed)
    listed, genes = _merge(rows), GeneIndex.of(adata)
    tfs, targets = listed["source"].unique(), listed["target"].unique()
    found = _find(genes, targets)
    if check_direction:
        _check_direction(genes, tfs, targets)
    _check_overlap(genes, tfs, targets, found)

    matched = listed.merge(found, left_on="target", right_on="name")
    edges = _merge(matched.assign(target=genes.ids.to_numpy(dtype=object)[matched["position"]]))
    kept = listed[listed["target"].isin(found["name"])]
    report = PriorMatch(
        edges=(len(kept), len(listed)),
        genes=(kept["target"].nunique(), len(targets)),
        tfs=(kept["source"].nunique(), len(tfs)),
        signed_edges=int((kept["sign"] != 0).sum()),
        duplicates=len(rows) - len(listed),
        lost_genes=sorted(set(targets) - set(found["name"])),
        lost_tfs=sorted(set(tfs) - set(kept["source"].unique())),
    )
    write_prior(adata, edges)
    logger.log(logging.WARNING if report.lost_genes else logging.INFO, "%s", report)
    return report


def _merge(edges: pd.DataFrame) -> pd.DataFrame:
    pairs = edges.groupby(["source", "target"], sort=False)
    merged = pairs[["confidence", "sign"]].max()
    # The extremes add to 0 when signs conflict, and keep the one known sign otherwise.
    merged["sign"] = np.sign(merged["sign"] + pairs["sign"].min())
    return merged.reset_index()


def _find(genes: GeneIndex, targets: np.ndarray) -> pd.DataFrame:
    """The positions of each target. DREM lists synonyms, as in ``MEFV;ENSG00000103313``: the first known one counts."""
    whole = genes.match(targets)
    known = set(whole["name"])
    split = [(name, re.split("[;|]", name)) for name in targets if name not in known]
    synonyms = pd.DataFrame(
        [(name, part, rank) for name, parts in split if len(parts) > 1 for rank, part in enumerate(parts)],
        columns=["listed", "name", "rank"],
    )
    if synonyms.empty:
        return whole
    hits = synonyms.merge(genes.match(synonyms["name"]), on="name")
    first = hits[hits["rank"] == hits.groupby("listed")["rank"].transform("min")]
    return pd.concat([whole, first[["listed", "position"]].rename(columns={"listed": "name"})], ignore_index=True)


def _share_found(genes: GeneIndex, names: np.ndarray) -> float:
    return _find(genes, names)["name"].nunique() / len(names)


def _swapped(tfs: np.ndarray, targets: np.ndarray) -> str:
    return (
        f"The prior's source and target look swapped: it has {len(tfs):,} TFs ({examples(tfs, 3)}) for "
        f"{len(targets):,} targets ({examples(targets, 3)}). The source is the TF; a matrix has genes in rows."
    )


def _check_direction(genes: GeneIndex, tfs: np.ndarray, targets: np.ndarray) -> None:
    if len(tfs) >= max(4, 2 * len(targets)) and _share_found(genes, tfs) >= _LEAST_OVERLAP:
        raise TfnetError(f"{_swapped(tfs, targets)} If it is right as it is, pass check_direction=False.")


def _check_overlap(genes: GeneIndex, tfs: np.ndarray, targets: np.ndarray, found: pd.DataFrame) -> None:
    # A genome-wide prior may cover a small panel of genes, and a small prior a genome.
    matched = found["name"].nunique()
    if matched > _LEAST_OVERLAP * len(targets) or found["position"].nunique() > _LEAST_OVERLAP * len(genes.ids):
        return
    if len(tfs) > len(targets) and _share_found(genes, tfs) > 0.5:
        raise TfnetError(_swapped(tfs, targets))
    symbols = genes.symbols[genes.symbols != ""]
    known = set(found["name"])
    raise TfnetError(
        f"The prior matches almost nothing: {matched:,} of its {len(targets):,} targets are among the genes. Its "
        f"targets are named like {examples((name for name in targets if name not in known), 3)}, and the genes like "
        f"{examples(genes.ids, 3)}"
        + (
            f", with symbols like {examples(symbols, 3)}. Check the species and the kind of id."
            if len(symbols)
            else ". For ids against symbols, first name a var column of symbols: tn.pp.setup(..., gene_symbols=...)."
        )
    )
