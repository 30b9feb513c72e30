"""From the model's outcomes to a stored result, in the experiment's own time unit."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from tfnet.experiment.data import Experiment
from tfnet.experiment.result import Result
from tfnet.models.hvdm.analysis import Job, Outcome
from tfnet.models.hvdm.consensus import FITS
from tfnet.models.hvdm.regulons import too_alike
from tfnet.models.hvdm.screen import RATES
from tfnet.models.hvdm.training import Training
from tfnet.models.scales import row_means

DISCOVERY_FDR = 0.05
_MAX_STORED_VALUES = 2_000_000
_COLUMNS = (
    "score",
    "weight",
    "probability",
    "fdr",
    "log2_fold_change",
    *(name + end for name in RATES for end in ("", "_low", "_high")),
    "model_score",
    "z",
    "target_class",
    "training",
    "delayed_fits",
    "response",
    "half_saturation",
    "hill",
    "resting",
    "resting_se",
    "amplitude",
    "amplitude_se",
)


def _per_unit(experiment: Experiment, name: str) -> float:
    """What takes a quantity from hours to the design's unit. Sensitivity is a ratio of two productions."""
    if name.startswith("basal") and experiment.design.scale == "log2_ratio":
        return np.nan
    return experiment.layout.hours_per_unit if name.startswith(("basal", "degradation", "activity", "half_")) else 1.0


def _edges(experiment: Experiment, tf: str, job: Job, outcome: Outcome) -> pd.DataFrame:
    columns: dict[str, Any] = dict(outcome.columns)
    for name, values in outcome.columns.items():
        if values.dtype.kind == "f":
            columns[name] = values * _per_unit(experiment, name)
    floor = 0.01 * np.abs(columns["amplitude"]) + 0.1 * experiment.pseudocount + 1e-300
    after = np.maximum(columns["resting"] + columns["amplitude"] * np.sign(outcome.training.curves.sum()), 0)
    columns["log2_fold_change"] = np.log2(np.maximum(after, floor) / np.maximum(columns["resting"], floor))
    columns["weight"], columns["training"] = columns["sensitivity"], np.isin(outcome.genes, job.genes)
    if "hill" in columns:
        kinds = np.array(["linear", "saturating", "cooperative"], dtype=object)
        columns["response"] = kinds[(columns["hill"] >= 1).astype(int) + (columns["hill"] > 1)]
    names = {"source": tf, "target": experiment.genes.to_numpy(dtype=object)[outcome.genes]}
    if experiment.design.gene_symbols:
        names["symbol"] = experiment.gene_index.symbols[outcome.genes]
    return pd.DataFrame(names | {name: columns[name] for name in _COLUMNS if name in columns})


def _training(experiment: Experiment, job: Job, outcome: Outcome, edges: pd.DataFrame) -> pd.DataFrame:
    training, rows = outcome.training, np.searchsorted(outcome.genes, job.genes)
    table = (
        edges.iloc[rows].set_index("target").filter(regex=f"^(source|symbol|model_score|resting$|{'|'.join(RATES)})")
    )
    variances = np.full(len(rows), np.nan)
    variances[training.used] = training.variances
    return table.assign(
        outlier=training.verdicts != FITS,
        reason=training.verdicts,
        anchor=~np.isnan(job.anchors),
        noise_variance=variances,
    ).rename_axis(index=None)


def _regulators(outcomes: dict[str, Outcome], edges: list[pd.DataFrame], activity: np.ndarray) -> pd.DataFrame:
    names = np.array(list(outcomes), dtype=object)
    called = [table["fdr"] <= DISCOVERY_FDR if "fdr" in table else table["target_class"] == 1 for table in edges]
    columns = {
        "evidence": [outcome.evidence for outcome in outcomes.values()],
        "n_training": [len(outcome.training.used) for outcome in outcomes.values()],
        "n_targets": [int((hit & ~table["training"]).sum()) for hit, table in zip(called, edges, strict=True)],
        "alike": [", ".join(names[row]) for row in too_alike(activity)],
        "r_hat": [outcome.training.rhat for outcome in outcomes.values()],
        "ess": [outcome.training.ess for outcome in outcomes.values()],
    }
    table = pd.DataFrame(columns, index=pd.Index(names))
    if not np.isnan(active := [outcome.active_probability for outcome in outcomes.values()]).any():
        table.insert(1, "active_probability", active)
    return table


def _aligned(trainings: list[Training]) -> list[dict[str, np.ndarray]]:
    """All TFs' draws in chains of one length, few enough to store. The draws of a briefer chain repeat."""
    shapes = np.array([training.draws["activity"].shape for training in trainings])
    chains, longest, samples = shapes.max(axis=0)
    length = min(longest, max(_MAX_STORED_VALUES // (chains * samples * len(trainings)), 32))
    return [
        {name: draws[:, np.arange(length) * own // length] for name, draws in training.draws.items()}
        for training, own in zip(trainings, shapes[:, 1], strict=True)
    ]


def assemble(
    experiment: Experiment, jobs: dict[str, Job], outcomes: dict[str, Outcome], skipped: dict[str, str]
) -> Result:
    outcomes = dict(sorted(outcomes.items(), key=lambda item: -item[1].evidence))
    trainings = [outcome.training for outcome in outcomes.values()]
    edges = [_edges(experiment, tf, jobs[tf], outcome) for tf, outcome in outcomes.items()]
    unit, layout = experiment.layout.hours_per_unit, experiment.layout
    activity = unit * np.column_stack([training.estimates["activity"] for training in trainings])
    low, high = unit * np.stack([np.quantile(t.draws["activity"], [0.025, 0.975], axis=(0, 1)) for t in trainings], -1)
    stored = _aligned(trainings)
    draws = unit * np.stack([draws["activity"] for draws in stored], axis=-1)

    posterior = {"activity": (["sample", "tf"], draws)}
    coords = {"sample": experiment.samples.to_numpy(dtype=object), "tf": np.array(list(outcomes), dtype=object)}
    genes = [experiment.genes[jobs[tf].genes[outcome.training.used]] for tf, outcome in outcomes.items()]
    if len(outcomes) > 1:
        genes = [f"{tf}: " + names for tf, names in zip(outcomes, genes, strict=True)]
    coords["gene"] = np.concatenate([names.to_numpy(dtype=object) for names in genes])
    for name in RATES:
        if not np.isnan(factor := _per_unit(experiment, name)):
            posterior[name] = (["gene"], factor * np.concatenate([draws[name] for draws in stored], axis=2))

    first = [rows[0] for rows in layout.course_rows()]
    courses = experiment.obs.iloc[first][["condition", "replicate"]].reset_index(drop=True)
    courses.loc[layout.pooled[first], "replicate"] = ""
    by_tf = zip(outcomes.items(), edges, strict=True)
    return Result(
        sources=list(outcomes),
        samples=experiment.samples,
        genes=experiment.genes,
        edges=pd.concat(edges, ignore_index=True).sort_values("score", ascending=False, kind="stable"),
        activity=activity,
        activity_low=np.minimum(low, activity),
        activity_high=np.maximum(high, activity),
        gene_arrays={"level": np.nan_to_num(row_means(experiment.linear().T))[:, None]},
        arrays={
            "knots": trainings[0].clock.knots / unit,
            "curves": unit * np.array([training.curves for training in trainings]),
            "curve_draws": (unit * np.array([training.curve_draws for training in trainings])).astype(np.float32),
            "resting_activity": unit * np.array([training.resting for training in trainings]),
            "sample_names": experiment.samples.to_numpy(dtype=object),
            "sample_course": layout.course,
            "sample_knot": trainings[0].clock.position,
        },
        tables={
            "training": pd.concat([_training(experiment, jobs[tf], outcome, table) for (tf, outcome), table in by_tf]),
            "regulators": _regulators(outcomes, edges, activity),
            "skipped": pd.DataFrame({"reason": pd.Series(skipped, dtype=object)}),
            "courses": courses,
        },
        posterior=posterior,
        coords=coords,
        info={
            "r_hat": max(training.rhat for training in trainings),
            "ess": min(training.ess for training in trainings),
            "converged": all(training.converged for training in trainings),
            "anchored": all(
                (~np.isnan(jobs[tf].anchors[outcome.training.used])).any() for tf, outcome in outcomes.items()
            ),
            "basal_identified": experiment.design.scale != "log2_ratio",
        },
    )
