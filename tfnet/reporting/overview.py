"""The design and the quality of the data."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import StaleResultError
from tfnet.experiment.data import Experiment
from tfnet.experiment.prior import read_prior
from tfnet.models.quality import RUINED_RATIO
from tfnet.pl.view import View
from tfnet.reporting import tables
from tfnet.reporting.findings import GOOD, WARNING, Check, count, names

SCALES = {
    "counts": "read counts",
    "linear": "unlogged values",
    "log2": "log2 values",
    "log1p": "log(1 + x) values",
    "log2_ratio": "log2 ratios",
}
_NOISY_RATIO = 1.5
_SHALLOW_SHARE = 0.2
_MAX_SAMPLE_ROWS = 500
_MAX_TIMES = 30


def _times(times: pd.Series) -> str:
    distinct = [f"{time:g}" for time in np.unique(times)]
    return ", ".join(distinct if len(distinct) <= _MAX_TIMES else [*distinct[: _MAX_TIMES - 1], "...", distinct[-1]])


def design(adata: AnnData, experiments: dict[str, Experiment]) -> dict[str, Any]:
    declared = next(iter(experiments.values())).design
    obs = pd.concat([experiment.obs for experiment in experiments.values()])
    rows = [
        {
            "Group": group,
            "Condition": f"{condition} (control)" if condition == declared.control else condition,
            "Replicates": members["replicate"].nunique(),
            "Batches": members["batch"].nunique(),
            "Samples": len(members),
            f"Times ({declared.time_unit})": _times(members["time"]),
        }
        for (group, condition), members in obs.groupby(["group", "condition"])
    ]
    roles = {"Group": "group", "Condition": "condition", "Replicates": "replicate", "Batches": "batch"}
    undeclared = [heading for heading, role in roles.items() if getattr(declared, role) is None]
    courses = sum(experiment.layout.n_courses for experiment in experiments.values())
    text = (
        f"{count(adata.n_obs, 'sample')} in {count(courses, 'time course')}, with {count(adata.n_vars, 'gene')}, "
        f"given as {SCALES[declared.scale]}{' with standard errors' if declared.se else ''}. "
        "The stimulus is at time 0."
    )
    try:
        if (prior := read_prior(adata)) is not None:
            text += f" The prior network has {count(len(prior), 'edge')} of {count(prior['source'].nunique(), 'TF')}."
    except StaleResultError as error:
        text += f" {error}"
    return {"text": text, "table": tables.plain(pd.DataFrame(rows).drop(columns=undeclared))}


def _samples(experiment: Experiment) -> pd.DataFrame:
    declared = experiment.design
    columns = {"Sample": experiment.samples.to_numpy(dtype=object)}
    columns |= {role.title(): experiment.obs[role] for role in ("group", "condition") if getattr(declared, role)}
    columns[f"Time ({declared.time_unit})"] = experiment.obs["time"]
    columns["Noise"] = experiment.noise_ratios
    columns["Missing (%)"] = 100 * np.isnan(experiment.values).mean(axis=1)
    if declared.scale == "counts":
        columns["Total counts"] = np.nansum(experiment.values, axis=1).round().astype(np.int64)
    return pd.DataFrame(columns, index=experiment.samples)


def quality(experiments: dict[str, Experiment], views: list[View]) -> dict[str, Any]:
    samples = pd.concat([_samples(experiment) for experiment in experiments.values()])
    noise = samples["Noise"]
    ruined = samples.index.isin([name for view in views for name in view.result.info.get("ruined_samples", [])])
    noisy, measured = (noise > _NOISY_RATIO) & ~ruined, (noise[np.isfinite(noise)] != 1).any()
    checks = []
    if ruined.any():
        reason = f"empty, or over {RUINED_RATIO:g} times as noisy as the others"
        checks.append(Check(WARNING, f"Left out of the fit as {reason}: {names(samples.index[ruined])}."))
    if noisy.any():
        checks.append(Check(WARNING, f"Noisier than the others, but kept: {names(samples.index[noisy])}."))
    if not measured:
        checks.append(Check("note", "There are too few samples or genes to compare the noise of the samples."))
    elif not checks:
        checks.append(Check(GOOD, f"No sample stands out: the noisiest has {noise.max():.1f} times the usual noise."))
    if "Total counts" in samples:
        totals = samples["Total counts"]
        if (shallow := totals < _SHALLOW_SHARE * totals.median()).any():
            checks.append(Check(WARNING, f"Under a fifth of the usual depth: {names(samples.index[shallow])}."))
        else:
            checks.append(Check(GOOD, f"Samples hold {totals.min():,} to {totals.max():,} counts."))
    missing = samples["Missing (%)"].mean()
    gaps = f"{missing:.2g}% of the values are missing." if missing else "No value is missing."
    checks.append(Check("note" if missing else GOOD, gaps))
    bars = [
        {"name": name, "noise": round(min(ratio, 2 * RUINED_RATIO), 2), "flagged": bool(flagged)}
        for name, ratio, flagged in zip(samples.index, noise.fillna(1), ruined | noisy, strict=True)
    ]
    listed = samples.sort_values("Noise", ascending=False, kind="stable").head(_MAX_SAMPLE_ROWS)
    return {
        "checks": checks,
        "chart": {"samples": bars, "limit": RUINED_RATIO} if measured else None,
        "table": tables.plain(listed if measured else listed.drop(columns="Noise")),
    }
