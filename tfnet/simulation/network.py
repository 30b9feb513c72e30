"""The simulation of Shi et al. (2009): many TFs on random walks, some of them independent of their mRNA."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError
from tfnet.experiment.truth import Truth
from tfnet.simulation.measurement import Measurement, gene_names, observe, resting_levels, sample_sheet, time_grid

_SPREAD = 0.5  # of an activity, in log2 units: about that of a regulated yeast gene under stress


@dataclass(frozen=True, kw_only=True)
class Network(Measurement):
    """Options of ``tn.simulate("ptmm")``, beside those of `Measurement`. Times are in minutes.

    Attributes
    ----------
    n_genes, n_tfs
        All genes, and how many of them are TFs.
    modified
        Share of the TFs whose activity is independent of their mRNA.
    modified_mrna
        What their mRNA does: ``"noise"``, as in the paper, or ``"walk"``, a random walk of its own.
    n_courses, replicates, times
        Each course is a condition with its own activities, which its replicates share.
    lag
        Time from mRNA to activity. The default is one step of the default times.
    noise, mrna_noise
        Noise on target genes and on the TFs' mRNA, relative to the spread of an activity.
    max_regulators, repressed, unregulated
        A gene has from one to `max_regulators` TFs; the share of negative weights; the share of genes with no TF.
    course_baselines
        Spread (log2) of each gene's offset in each course.
    """

    n_genes: int = 1000
    n_tfs: int = 100
    modified: float = 0.1
    modified_mrna: str = "noise"
    n_courses: int = 10
    replicates: int = 1
    times: Sequence[float] = tuple(range(0, 120, 10))
    lag: float = 10.0
    noise: float = 1.0
    mrna_noise: float = 0.2
    max_regulators: int = 3
    repressed: float = 0.3
    unregulated: float = 0.0
    course_baselines: float = 0.0
    scale: str = "log2_ratio"
    prior: bool = True
    prior_signed: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(["n_tfs", "n_courses", "replicates", "max_regulators"], 1, whole=True)
        self._require(["n_genes"], self.n_tfs + 1, whole=True)
        self._require(["modified", "repressed"], 0, 1)
        self._require(["unregulated"], 0, 0.95)
        self._require(["noise", "mrna_noise"], 1e-6, 5)
        self._require(["course_baselines"], 0, 5)
        self._require(["lag"], 0)
        if self.modified_mrna not in ("noise", "walk"):
            raise TfnetError(f"modified_mrna is {self.modified_mrna!r}. Use 'noise' or 'walk'.")


@dataclass(frozen=True, kw_only=True)
class HardNetwork(Network):
    """Options of ``tn.simulate("ptmm_hard")``: a faulty prior, and modified TFs whose mRNA looks like any other's."""

    modified: float = 0.2
    modified_mrna: str = "walk"
    noise: float = 0.4
    mrna_noise: float = 0.4
    prior_false: float = 0.2
    prior_missing: float = 0.2
    prior_signed: bool = True


def simulate_network(options: Network, rng: np.random.Generator) -> AnnData:
    """Simulate time courses of a whole network."""
    times = time_grid(options.times)
    courses = [f"course{c + 1}" for c in range(options.n_courses)]
    sheet = sample_sheet(courses, options.replicates, times, options.n_genes)
    arm, _, step = sheet.index.codes
    tfs = [f"TF{j + 1}" for j in range(options.n_tfs)]
    genes = gene_names(tfs, options.n_genes, rng)

    activity, mrna = _walks(times, options, rng)
    modified = rng.permutation(len(tfs)) < round(options.modified * len(tfs))
    own = _walks(times, options, rng)[1] if options.modified_mrna == "walk" else rng.normal(0, _SPREAD, mrna.shape)
    mrna[..., modified] = own[..., modified]

    weights = _weights(options, rng)
    log_ratio = activity[arm, step] @ weights.T
    log_ratio[:, : len(tfs)] = mrna[arm, step]
    log_ratio += rng.normal(0, options.course_baselines, (len(courses), len(genes)))[arm]
    is_tf = np.arange(len(genes)) < len(tfs)
    noise = np.where(is_tf, options.mrna_noise, options.noise) * _SPREAD * np.log(2)

    role = np.select([is_tf, np.isin(np.arange(len(genes)), weights.row)], ["tf", "target"], "none")
    truth = Truth(
        edges=pd.DataFrame({"source": genes[weights.col], "target": genes[weights.row], "weight": weights.data}),
        genes=pd.DataFrame({"role": pd.Categorical(role)}, index=pd.Index(genes)),
        activity=pd.DataFrame(activity[arm, step], columns=tfs),
        modified=pd.Series(modified, index=tfs),
        tf=None,
        training=[],
        anchor={},
    )
    return observe(2**log_ratio, resting_levels(len(genes), rng), noise, sheet, truth, options, rng, time_unit="min")


def _walks(times: np.ndarray, options: Network, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Random walks (courses x times x TFs) at the sampled times, and one lag later."""
    grid = np.union1d(times, times + options.lag)
    gaps = np.diff(grid, prepend=times[0] - np.diff(times).min())
    variance = np.cumsum(gaps)[np.searchsorted(grid, times)].mean()
    steps = rng.normal(size=(options.n_courses, len(grid), options.n_tfs)) * np.sqrt(gaps / variance)[:, None]
    walks = _SPREAD * steps.cumsum(axis=1)
    return walks[:, np.searchsorted(grid, times)], walks[:, np.searchsorted(grid, times + options.lag)]


def _weights(options: Network, rng: np.random.Generator) -> sparse.coo_array:
    """Genes x TFs. The TFs' own genes, which come first, have no regulator."""
    n_regulated = max(round((options.n_genes - options.n_tfs) * (1 - options.unregulated)), 1)
    counts = rng.integers(1, min(options.max_regulators, options.n_tfs) + 1, n_regulated)
    rows = np.repeat(options.n_tfs + np.arange(n_regulated), counts)
    columns = np.concatenate([rng.choice(options.n_tfs, count, replace=False) for count in counts])
    values = rng.uniform(0.5, 1.5, len(rows)) * np.where(rng.random(len(rows)) < options.repressed, -1, 1)
    return sparse.coo_array((values, (rows, columns)), shape=(options.n_genes, options.n_tfs))
