"""A fitted `HVDMFit` applied to new data or to a given activity."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.estimators.hvdm_inputs import profiles
from tfnet.experiment.data import Experiment
from tfnet.experiment.design import HOURS_PER_UNIT
from tfnet.experiment.genes import GeneIndex, suggest
from tfnet.experiment.result import Result
from tfnet.models.hvdm import prediction
from tfnet.models.hvdm.kinetics import Clock, response_operator
from tfnet.models.hvdm.profiles import Profiles, remove
from tfnet.models.hvdm.published import LagrangeClock
from tfnet.models.intervals import relative_sizes
from tfnet.models.layout import interpolation
from tfnet.models.scales import MIN_REFERENCE_GENES, row_means

_MAX_CURVE_POINTS = 1000
_QUIET_CHANGE = 0.5  # log2


@dataclass(frozen=True)
class Drive:
    """An activity, per hour: (draw, sample, knot) curves, each sample's resting level, and the doubt about its unit."""

    clock: Clock
    draws: np.ndarray
    resting: np.ndarray
    size_sd: float = 0.0

    def at_samples(self) -> np.ndarray:
        return self.draws.mean(axis=0)[np.arange(len(self.resting)), self.clock.position] + self.resting


@dataclass(frozen=True)
class Learned:
    """One TF of a result, back in hours."""

    result: Result
    tf: str
    design: dict[str, str]
    as_published: bool
    seed: int | None

    def __post_init__(self) -> None:
        if self.tf not in self.result.sources:
            raise TfnetError(
                f"{self.tf!r} is not a fitted TF.{suggest(str(self.tf), self.result.sources)} "
                f"Choose with tf= from {examples(self.result.sources)}."
            )

    @property
    def unit(self) -> float:
        return HOURS_PER_UNIT[self.design["time_unit"]]

    @property
    def training(self) -> pd.DataFrame:
        """The training genes that shaped the activity, the reference first."""
        training = self.result.tables["training"]
        return training[(training["source"] == self.tf) & training["noise_variance"].notna()]

    def fitted_drive(self) -> Drive:
        """The mean alone: the genes were fitted to these very samples, and their intervals carry its doubt."""
        arrays, index = self.result.arrays, self.result.sources.index(self.tf)
        grid, course = (arrays["knots"] * self.unit, arrays["sample_knot"]), arrays["sample_course"]
        draws = arrays["curves"][index][None, course] / self.unit
        clock = LagrangeClock(*grid, course) if self.as_published else Clock(*grid)
        return Drive(clock, draws, arrays["resting_activity"][index, course] / self.unit)

    def given_drive(self, activity: pd.Series) -> Drive:
        """The drive of a user's curve: linear between its points, and at rest at its first value until time 0."""
        try:
            times, values = activity.index.to_numpy(dtype=float), pd.Series(activity).to_numpy(dtype=float)
        except (AttributeError, TypeError, ValueError) as error:
            raise TfnetError("activity= takes a pandas Series of numbers whose index is time.") from error
        if not (np.isfinite([times, values]).all() and (np.diff(times) > 0).all() and (times > 0).any()):
            raise TfnetError("activity= needs finite values at increasing times, some of them after 0.")
        if len(times) > _MAX_CURVE_POINTS:
            raise TfnetError(f"activity= takes up to {_MAX_CURVE_POINTS:,} times. Thin the curve.")
        knots, position = np.unique(np.append(np.maximum(times, 0), 0), return_inverse=True)
        resting = values[0] if times[0] <= 0 else 0.0
        curve = np.interp(knots, times, values) - resting
        curve[0] *= times[0] <= 0
        draws = np.broadcast_to(curve / self.unit, (1, len(times), len(knots)))
        fitted = self.result.arrays["curve_draws"][self.result.sources.index(self.tf)]
        size_sd = float(relative_sizes(fitted.reshape(len(fitted), -1, 1).astype(float)).std())
        return Drive(Clock(knots * self.unit, position[:-1]), draws, np.full(len(times), resting / self.unit), size_sd)

    def response_draws(self, sample: str, time: np.ndarray, edges: pd.DataFrame) -> np.ndarray:
        """Times x genes x draws responses in this sample's course, less their mean."""
        arrays = self.result.arrays
        course = arrays["sample_course"][list(arrays["sample_names"]).index(sample)]
        grid = np.union1d(arrays["knots"], np.maximum(time, 0))
        draws = arrays["curve_draws"][self.result.sources.index(self.tf), :, course].T
        draws = interpolation(arrays["knots"], grid) @ (draws - draws.mean(axis=1, keepdims=True))
        operator = response_operator(grid, np.searchsorted(grid, np.maximum(time, 0)), edges["degradation"].to_numpy())
        return (operator @ draws).swapaxes(0, 1) * edges["sensitivity"].to_numpy()[:, None]

    def inferred_drive(self, experiment: Experiment) -> Drive:
        """The drive that the training genes show in a new experiment."""
        training = self.training
        present = training[training.index.isin(experiment.genes)]
        if present.empty:
            raise TfnetError(f"None of {self.tf}'s training genes ({examples(training.index)}) is in this experiment.")
        if not experiment.layout.stimulated.any():
            raise TfnetError("This experiment has no treated sample after time 0, so it shows no activity.")
        ratios = [scale == "log2_ratio" for scale in (self.design["scale"], experiment.design.scale)]
        genes = experiment.genes.get_indexer(present.index)
        # Ratios have no level in common with anything else: there, responses carry over as fold changes.
        data = profiles(experiment, 1.0 if any(ratios) else self._common_scale(experiment, present))
        resting, factor = present["resting"].to_numpy(), 1.0
        if any(ratios):
            start = experiment.layout.time <= max(experiment.layout.time.min(), 0)
            factor = (data.level[genes][:, start].mean(axis=1) if (experiment.layout.time <= 0).any() else 1) / resting
        learned = {
            "sensitivity": present["sensitivity"].to_numpy() * factor,
            "degradation": present["degradation"].to_numpy() / self.unit,
            "resting": resting * (np.nan if any(ratios) else 1),
            "variance": present["noise_variance"].to_numpy(),
        }
        clock, draws, at_rest = prediction.infer_activity(data, genes, learned, np.random.default_rng(self.seed))
        return Drive(clock, draws[:, experiment.layout.course], at_rest[experiment.layout.course])

    def _common_scale(self, experiment: Experiment, training: pd.DataFrame) -> float:
        """What brings new values to the fitted level: by genes that did not respond, else by the samples at rest."""
        levels, edges = pd.Series(self.result.gene_arrays["level"][:, 0], self.result.genes), self.result.edges
        levels = levels.drop(edges.loc[edges["log2_fold_change"].abs() > _QUIET_CHANGE, "target"])
        then, now = levels.reindex(experiment.genes).to_numpy(), row_means(experiment.linear().T)
        if (shared := (then > 0) & (now > 0)).sum() >= MIN_REFERENCE_GENES:
            shared &= then >= np.median(then[shared])
            return float(np.median(then[shared] / now[shared]))
        at_rest = np.ix_(~experiment.layout.stimulated, experiment.genes.get_indexer(training.index))
        then, now = training["resting"].to_numpy(), row_means(experiment.linear()[at_rest].T)
        if (shared := (then > 0) & (now > 0)).any():
            return float(np.median(then[shared] / now[shared]))
        warnings.warn(
            "With no sample at rest and few other genes, the values are taken to be on the fitted experiment's level.",
            TfnetWarning,
            stacklevel=5,
        )
        return 1.0

    def edges(self, genes: Sequence[str] | None) -> pd.DataFrame:
        edges = self.result.edges[self.result.edges["source"] == self.tf].set_index("target")
        if genes is None:
            return edges
        if not (names := list(genes) if pd.api.types.is_list_like(genes) else [str(genes)]):
            raise TfnetError("genes= is empty. Name some, or leave it out for all.")
        index = GeneIndex(edges.index, edges.get("symbol"))
        return edges.iloc[pd.unique(index.locate(names, edges["resting"].to_numpy()[None]))]

    def expression(self, drive: Drive, edges: pd.DataFrame, obs: pd.DataFrame, seen: Experiment | None) -> AnnData:
        """Samples x genes predictions. On the fitted data, `seen`, each course and batch keeps its own baseline."""
        columns = {name: edges[name].to_numpy() / self.unit for name in edges.filter(regex="^(degradation|half_)")}
        columns |= {name: edges[name].to_numpy() for name in edges.filter(regex="^(resting|amplitude|hill)")}
        for name in ("half_saturation", "hill"):
            columns.setdefault(name, np.full(len(edges), np.nan))
        fitted = self.fitted_drive()
        mean, sd, at_rest = prediction.predict_expression(
            columns, (fitted.clock, fitted.draws.mean(axis=0)), drive.clock, drive.draws, drive.resting, drive.size_sd
        )
        highest = mean.max(axis=1, keepdims=True)
        floor = np.clip(columns["resting_se"][:, None], 0.01 * highest, 0.1 * highest) + 1e-300
        change = np.log2(np.maximum(mean, floor) / np.maximum(at_rest, floor))
        if seen is not None and not self.as_published:
            mean += own_baselines(profiles(seen), seen.genes.get_indexer(edges.index), mean)
        layers = {
            "low": np.maximum(mean - 1.96 * sd, np.minimum(mean, 0)),
            "high": mean + 1.96 * sd,
            "log2_fold_change": change,
        }
        var = edges.filter(["symbol", "score"]).rename_axis(index=None)
        return AnnData(mean.T, obs=obs, var=var, layers={name: values.T for name, values in layers.items()})


def own_baselines(data: Profiles, genes: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """What replicates, batches and drift add to the genes x samples `mean`."""
    shift = np.zeros_like(mean)
    for rows in data.chunks(np.arange(len(genes))):
        problem = data.whiten(genes[rows])
        residual = (data.values[genes[rows]] - mean[rows]) * problem.root_weights
        explained = residual - remove(problem.nuisance, residual)
        shift[rows] = explained / np.where(problem.root_weights > 0, problem.root_weights, np.inf)
    return shift
