"""An experiment as the arrays that the PTMM models take."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfnet.errors import NoSignalError, TfnetError
from tfnet.experiment.data import Experiment
from tfnet.models.ptmm.edges import Pairs, Prior
from tfnet.models.ptmm.frame import Frame, averaging
from tfnet.models.ptmm.jumps import regulated_jumps
from tfnet.models.ptmm.noise import Noise
from tfnet.models.quality import RUINED_RATIO
from tfnet.models.scales import row_means

MAX_SAMPLES = 5000
_UNRELIABLE = 4.0  # times the gene's mean standard error


def locate(edges: pd.DataFrame, genes: pd.Index, sources: list[str]) -> tuple[Pairs, np.ndarray]:
    """The edges to these genes as pairs, and the row of the table that each pair comes from."""
    gene, tf = genes.get_indexer(edges["target"]), pd.Index(sources).get_indexer(edges["source"])
    order = np.lexsort((tf, gene))
    order = order[gene[order] >= 0]
    return Pairs(gene[order], tf[order], (len(genes), len(sources))), order


def _responses(experiment: Experiment, edges: pd.DataFrame) -> list[str]:
    """The samples that look ruined, yet differ from the others as regulons do."""
    if not (odd := experiment.noise_ratios.to_numpy() > RUINED_RATIO).any():
        return []
    pairs, order = locate(edges, experiment.genes, sorted(edges["source"].unique()))
    sign = edges["sign"].to_numpy(dtype=float)[order]
    return list(experiment.samples[regulated_jumps(experiment.log2().T, odd, experiment.layout, pairs, sign)])


@dataclass(frozen=True, eq=False)
class Expression:
    """The genes that can be fitted, in order of name, so that their order in the AnnData leaves no trace.

    Attributes
    ----------
    values
        Genes x samples in log2 units, centred unless they are ratios.
    ruined
        The samples that were left out.
    """

    experiment: Experiment
    genes: pd.Index
    values: np.ndarray
    frame: Frame
    ruined: list[str]

    @classmethod
    def of(cls, experiment: Experiment, edges: pd.DataFrame) -> Expression:
        """`edges` (`source`, `target`, `sign`) serve to tell a large response from a ruined sample."""
        if len(experiment.samples) > MAX_SAMPLES:
            raise TfnetError(
                f"PTMMFit takes at most {MAX_SAMPLES:,} samples in a group, not {len(experiment.samples):,}. "
                "If these are single cells, pool them with tn.pp.pseudobulk."
            )
        experiment, ruined = experiment.without_ruined(spared=_responses(experiment, edges))
        values, se, variance = experiment.log2().T, experiment.log2_se(), None
        if se is not None:
            with np.errstate(invalid="ignore"):
                relative = se / row_means(se.T)
            values[relative.T > _UNRELIABLE] = np.nan
            variance = np.clip(np.nan_to_num(row_means(relative), nan=1) ** 2, 0.1, 10)
        elif experiment.cell_counts is not None:
            variance = 0.5 + 0.5 * np.median(experiment.cell_counts) / experiment.cell_counts
        ratios = experiment.design.scale == "log2_ratio"
        frame = Frame(experiment.layout, ~np.isnan(values).all(axis=0), ratios, variance)

        # Constant counts would seem to move once divided by their size factors.
        varies = np.fmax.reduce(experiment.values) > np.fmin.reduce(experiment.values)
        varies &= np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
        if ratios and frame.usable.sum() == 1:
            varies = np.isfinite(values).any(axis=1)
        order = np.argsort(experiment.genes.to_numpy(dtype=str), kind="stable")
        rows = order[varies[order]]
        values = values[rows] if ratios else values[rows] - row_means(values[rows])[:, None]
        if not len(rows) or not frame.basis.shape[1] or np.abs(frame.response(np.nan_to_num(values))).max() < 1e-9:
            raise NoSignalError(
                "No gene changes once baselines, batches and the control are allowed for. Check the values, and "
                "that time=, condition= and replicate= in tn.pp.setup leave each course several times."
            )
        return cls(experiment, experiment.genes[rows], values, frame, ruined)

    def own_genes(self, sources: list[str]) -> np.ndarray:
        """The row of each TF's mRNA, or -1. Of several rows, it is the most highly expressed."""
        found = self.experiment.gene_index.match(sources)
        found["row"] = self.genes.get_indexer(self.experiment.genes[found["position"]])
        found["level"] = -row_means(self.experiment.values[:, found["position"]].T)
        best = found[found["row"] >= 0].sort_values(["level", "row"]).drop_duplicates("name")
        return best.set_index("name")["row"].reindex(sources, fill_value=-1).to_numpy(dtype=int)

    def prior(self, sources: list[str]) -> Prior:
        """The prior's edges to these genes."""
        edges = self.experiment.require_prior()
        pairs, order = locate(edges, self.genes, sources)
        sign, confidence = (edges[name].to_numpy(dtype=float)[order] for name in ("sign", "confidence"))
        prior = Prior(pairs, sign, confidence, self.own_genes(sources))
        if not len(prior.without_loops().pairs):
            raise NoSignalError(
                "No target in the prior changes in these samples, beyond the TFs' own genes. "
                "Check that the prior suits this organism and tissue."
            )
        return prior

    @cached_property
    def ratios_by_time(self) -> np.ndarray:
        """Genes x `frame.node`: the log ratios that the published method takes, with repeats averaged."""
        frame, missing = self.frame, np.isnan(self.values)
        filled = Noise(frame.basis).complete(np.nan_to_num(self.values), missing & frame.usable)
        # An unusable sample may be a course's reference, so it takes its neighbours' values.
        ratios = frame.response(filled)
        ratios = np.where(frame.usable, ratios, ratios @ frame.lagged(0).T) @ frame.reference.T
        mean = averaging(frame.node).T
        with np.errstate(invalid="ignore"):
            return np.where(missing, 0, ratios) @ mean / (~missing @ mean)
