"""What every simulator shares: from true expression to a measured, set-up AnnData with a prior."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet import pp
from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import SCALES
from tfnet.experiment.prior import write_prior
from tfnet.experiment.truth import Truth, write_truth

MAX_VALUES = 50_000_000
_NOISE_FACTORS = 3
_LN2 = np.log(2)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Options that both simulators take.

    Attributes
    ----------
    scale
        ``"linear"``, ``"log2"``, ``"log1p"``, ``"log2_ratio"`` or ``"counts"`` (negative binomial, with unequal
        library sizes).
    errors
        Store the true standard errors in the layer ``"se"``, and declare them. Not for counts.
    sample_noise
        Spread (log2) of noise that many genes of a sample share, from three hidden factors.
    batches, batch_effect
        Number of batches, each spread over times and replicates, and the spread (log2) of their per-gene offsets.
    missing, outliers
        Share of values that are missing, and that are off about eightfold.
    ruined_samples
        Number of samples in which every gene is off about threefold. They are flagged in ``obs["ruined"]``.
    prior
        Attach the true network as a prior. Implied by `prior_false` or `prior_missing`.
    prior_false, prior_missing
        Share of the prior's edges that are false, and share of the true edges that it lacks.
    prior_signed
        Whether the prior gives signs. False edges get random ones.
    """

    scale: str = "linear"
    errors: bool = False
    sample_noise: float = 0.0
    batches: int = 1
    batch_effect: float = 0.3
    missing: float = 0.0
    outliers: float = 0.0
    ruined_samples: int = 0
    prior: bool = False
    prior_false: float = 0.0
    prior_missing: float = 0.0
    prior_signed: bool = True

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise TfnetError(f"scale is {self.scale!r}. Use one of {examples(SCALES)}.")
        if self.errors and self.scale == "counts":
            raise TfnetError("Counts have no stored errors. Leave out errors=True, or choose another scale.")
        self._require(["missing", "outliers", "prior_false", "prior_missing"], 0, 0.95)
        self._require(["sample_noise", "batch_effect"], 0, 5)
        self._require(["batches"], 1, whole=True)
        self._require(["ruined_samples"], 0, whole=True)

    def _require(self, names: Iterable[str], low: float, high: float = 1e9, *, whole: bool = False) -> None:
        for name in names:
            value: Any = getattr(self, name)
            if not isinstance(value, Integral if whole else Real) or not low <= float(value) <= high:
                span = f"of at least {low:g}" if high == 1e9 else f"from {low:g} to {high:g}"
                raise TfnetError(f"{name} is {value!r}. Give a {'whole ' * whole}number {span}.")


def time_grid(times: Any) -> np.ndarray:
    """The given times, checked and sorted."""
    try:
        grid = np.unique(np.asarray(times, dtype=float))
    except (TypeError, ValueError):
        grid = np.empty(0)
    if len(grid) < 2 or not np.isfinite(grid).all() or grid[-1] <= 0:
        raise TfnetError(f"times is {times!r}. Give at least two different finite numbers, one of them after 0.")
    return grid


def sample_sheet(conditions: list[str], replicates: int, times: np.ndarray, n_genes: int) -> pd.DataFrame:
    """Every condition x replicate x time, with the positions on the three axes as the index."""
    shape = len(conditions), replicates, len(times)
    if np.prod(shape, dtype=float) * n_genes > MAX_VALUES:
        raise TfnetError(f"That is more than {MAX_VALUES:,} values. Simulate fewer genes or samples.")
    index = pd.MultiIndex.from_product([range(n) for n in shape], names=["arm", "unit", "step"])
    arm, unit, step = index.codes
    columns = {"condition": np.array(conditions)[arm], "replicate": [f"r{u + 1}" for u in unit], "time": times[step]}
    return pd.DataFrame(columns, index=index)


def gene_names(tfs: list[str], n_genes: int, rng: np.random.Generator) -> np.ndarray:
    """The TFs' own genes, then numbers in random order: neither a name nor a position tells a gene's role."""
    others = rng.permutation(n_genes - len(tfs)) + 1
    return np.array([*tfs, *(f"G{number:0{len(str(n_genes))}d}" for number in others)], dtype=object)


def resting_levels(n_genes: int, rng: np.random.Generator) -> np.ndarray:
    """Expression at rest, over about three orders of magnitude."""
    return np.maximum(rng.lognormal(np.log(200), 1.4, n_genes), 3.0)


def observe(
    fold: np.ndarray,
    rest: np.ndarray,
    noise: np.ndarray,
    sheet: pd.DataFrame,
    truth: Truth,
    options: Measurement,
    rng: np.random.Generator,
    **design: Any,
) -> AnnData:
    """Measure genes that stand at `fold` times `rest`, with `noise` as the spread of the natural log."""
    obs = sheet.reset_index(drop=True)
    obs.index = pd.Index([f"s{i + 1:0{len(str(len(obs)))}d}" for i in range(len(obs))])
    shift = _shared_noise(fold.shape, options.sample_noise, rng)
    if options.batches > 1:
        batch = sheet.index.to_frame().sum(axis=1).to_numpy() % options.batches
        obs["batch"], design["batch"] = [f"b{b + 1}" for b in batch], "batch"
        shift += rng.normal(0, options.batch_effect, (options.batches, len(rest)))[batch]
    noise = np.broadcast_to(noise, fold.shape)
    # Faults draw from their own stream, so that a run with one differs from a clean run in nothing else.
    faults, prior_rng = rng.spawn(2)
    if options.outliers:
        shift += (faults.random(fold.shape) < options.outliers) * faults.choice([-3.0, 3.0], fold.shape)
    if options.ruined_samples:
        obs["ruined"] = faults.permutation(len(obs)) < options.ruined_samples
        shift[obs["ruined"]] += faults.normal(0, 1.5, (obs["ruined"].sum(), len(rest)))
    values, se = _measure(rest * fold * 2**shift, rest, noise, options.scale, rng)
    if options.missing:
        values[faults.random(fold.shape) < options.missing] = np.nan

    order = np.argsort(truth.genes.index.to_numpy())
    names = obs.select_dtypes(exclude=["number", "bool"]).columns
    obs = obs.astype(dict.fromkeys(names, "category"))
    adata = AnnData(np.ascontiguousarray(values[:, order]), obs=obs, var=pd.DataFrame(index=truth.genes.index[order]))
    if options.errors:
        adata.layers["se"], design["se"] = se[:, order], "se"
    pp.setup(adata, time="time", scale=options.scale, replicate="replicate", condition="condition", **design)
    if options.prior or options.prior_false or options.prior_missing:
        write_prior(adata, _corrupt(truth, options, prior_rng))
    write_truth(adata, truth)
    return adata


def _shared_noise(shape: tuple[int, ...], spread: float, rng: np.random.Generator) -> np.ndarray:
    factors, loadings = rng.normal(size=(shape[0], _NOISE_FACTORS)), rng.normal(size=(_NOISE_FACTORS, shape[1]))
    return factors @ loadings * (spread / np.sqrt(_NOISE_FACTORS))


def _measure(
    level: np.ndarray, rest: np.ndarray, noise: np.ndarray, scale: str, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy values that are unbiased on the given scale, and their standard errors."""
    error = noise * rng.normal(size=level.shape)
    if scale in ("linear", "counts"):
        values, se = level * np.exp(error - noise**2 / 2), level * np.sqrt(np.expm1(noise**2))
        if scale == "counts":
            depth = rng.lognormal(0, 0.3, (len(level), 1))
            values = rng.poisson(depth * level * rng.gamma(noise**-2.0, noise**2)).astype(float)
        return values, se
    values = level * np.exp(error)
    if scale == "log1p":
        return np.log1p(values), noise * level / (1 + level)
    return np.log2(values / rest if scale == "log2_ratio" else values), noise / _LN2


def _corrupt(truth: Truth, options: Measurement, rng: np.random.Generator) -> pd.DataFrame:
    kept = truth.edges.sample(frac=1 - options.prior_missing, random_state=rng)
    tfs, genes = truth.activity.columns, truth.genes.index
    taken = tfs.get_indexer(truth.edges["source"]) * len(genes) + genes.get_indexer(truth.edges["target"])
    wanted = round(len(kept) * options.prior_false / (1 - options.prior_false))
    pairs = len(tfs) * len(genes)
    if wanted + len(taken) > pairs:
        raise TfnetError("There are too few genes for so many false edges. Lower prior_false, or raise n_genes.")
    drawn = rng.choice(pairs, wanted + len(taken), replace=False)
    tf, gene = np.divmod(drawn[~np.isin(drawn, taken)][:wanted], len(genes))
    sign = np.sign([*kept["weight"], *rng.choice(truth.edges["weight"].to_numpy(), wanted)]) * options.prior_signed
    sources, targets = [*kept["source"], *tfs[tf]], [*kept["target"], *genes[gene]]
    return pd.DataFrame({"source": sources, "target": targets, "sign": sign, "confidence": 1.0})
