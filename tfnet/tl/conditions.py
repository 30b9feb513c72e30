"""Differences in activity between conditions."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.special import ndtri, stdtrit

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.experiment.design import Design, read_design
from tfnet.experiment.result import Result
from tfnet.experiment.store import read_fit
from tfnet.models.intervals import relative_sizes, stretched
from tfnet.models.layout import Layout, indicators, interpolation

_MIN_PAIRS = 3
_MAX_DRAWS = 1000


def check_conditions(design: Design, samples: pd.DataFrame, first: str, second: str | None) -> None:
    """Refuse two names that are not two of the experiment's conditions."""
    if design.condition is None:
        raise TfnetError("This compares conditions, and none is declared. Call tn.pp.setup with condition=.")
    known = sorted(samples["condition"].unique())
    for name in (first, second):
        if name not in known:
            raise TfnetError(f"{name!r} is not a condition. Name two of {examples(known, 12)}.")
    if first == second:
        raise TfnetError(f"Both conditions are {first!r}. Name two of {examples(known, 12)}.")


def contrast(adata: AnnData, condition: str, reference: str | None = None, *, key: str | None = None) -> pd.DataFrame:
    """Test whether each TF's activity differs between two conditions: at each time, at its peak, and in area.

    Only the times at which both were sampled count.

    The replicate is the unit. The test is a t test on the replicates' curves, paired if the same three or more
    replicates are in both conditions, to whose variance the fit's own uncertainty is added.

    Parameters
    ----------
    adata
        Holds a fit of both conditions, by any estimator.
    condition, reference
        The difference is the first less the second; the reference is the declared control by default.
    key
        Which fit, if several are stored.

    Returns
    -------
    A row for each `source` (and `group`) and `statistic` (`"time"`, `"peak"` or `"area"`), with `time`,
    `difference`, its 95% interval `low` to `high`, `p_value`, and `fdr` (Benjamini-Hochberg, over all rows).

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, conditions={"high": 1.0, "low": 0.3})
    >>> _ = tn.HVDMFit(tn.simulation.read_truth(adata).training).fit(adata)
    >>> table = tn.tl.contrast(adata, "low", "high").set_index("statistic")
    >>> bool(table.loc["area", "high"] < 0)
    True
    """
    from statsmodels.stats.multitest import fdrcorrection

    design, fit = read_design(adata), read_fit(adata, key)
    samples, names = (
        design.sample_table(adata.obs),
        (str(condition), design.control if reference is None else str(reference)),
    )
    check_conditions(design, samples, *names)
    tables = {}
    for group, result in fit.results.items():
        members = samples.loc[result.samples]
        layout, ruined = design.layout(members), result.samples.isin(result.info.get("ruined_samples", []))
        measured = np.isin(layout.course, layout.course[~ruined])  # a course without values is no replicate
        if set(names) <= set(members["condition"][measured]):
            arms = [measured & (members["condition"] == name).to_numpy() for name in names]
            tables[group] = _compare(result, layout, arms)
    if not tables:
        raise TfnetError(f"No fitted group holds both {names[0]!r} and {names[1]!r}.")
    table = fit.stack(tables).reset_index(drop=True)
    tested = table["high"] > table["low"]
    table["fdr"] = 1.0
    table.loc[tested, "fdr"] = fdrcorrection(table.loc[tested, "p_value"])[1] if tested.any() else []
    return table


@dataclass(frozen=True)
class _Arm:
    """One condition's courses: each one's rows, and the matrix that reads them at the compared times."""

    rows: list[np.ndarray]
    readers: list[np.ndarray]

    def curves(self, values: np.ndarray) -> np.ndarray:
        """(draw, sample, TF) values as (draw, course, time, TF)."""
        return np.stack(
            [reader @ values[:, rows] for rows, reader in zip(self.rows, self.readers, strict=True)], axis=1
        )


def _arms(layout: Layout, members: list[np.ndarray]) -> tuple[np.ndarray, list[_Arm]]:
    """The times at which both conditions were sampled, and how to read each course there."""
    courses = [[rows for rows in layout.course_rows() if member[rows[0]]] for member in members]
    treated = [layout.time[rows] for arm in courses for rows in arm if not layout.control[rows[0]]]
    # A line between one condition's samples would miss what the other's show there. Only a control may be flat.
    sampled = [np.unique(layout.time[member]) for member in members if not layout.control[member].any()]
    times = np.intersect1d(sampled[0], sampled[-1])
    times = times[(times >= max(map(min, treated))) & (times <= min(map(max, treated)))]
    if not (times > 0).any():
        raise TfnetError(
            "These conditions were sampled at no common time after 0, so they cannot be compared. Give samples "
            "that you take to be simultaneous the same time, and fit again."
        )

    def reader(rows: np.ndarray) -> np.ndarray:
        repeats = indicators(layout.time[rows])
        return interpolation(np.unique(layout.time[rows]), times) @ (repeats / repeats.sum(axis=0)).T

    return times, [_Arm(arm, [reader(rows) for rows in arm]) for arm in courses]


def _compare(result: Result, layout: Layout, members: list[np.ndarray]) -> pd.DataFrame:
    times, arms = _arms(layout, members)
    draws = result.activity[None]
    if "activity" in result.posterior:
        draws = result.posterior["activity"][1].reshape(-1, len(result.coords["sample"]), len(result.sources))
        draws = draws[:: -(-len(draws) // _MAX_DRAWS), pd.Index(result.coords["sample"]).get_indexer(result.samples)]
    sizes = relative_sizes(draws)  # no difference's sign depends on the overall size, so the test sets it aside
    curves = [arm.curves(draws / sizes[:, None]) for arm in arms]
    direction = np.where(sum(curve.sum(axis=(0, 2)).mean(axis=0) for curve in curves) < 0, -1, 1)

    def statistics(curve: np.ndarray, direction: np.ndarray | int) -> np.ndarray:
        peak = direction * (direction * curve).max(axis=2, keepdims=True)
        return np.concatenate([curve, peak, np.trapezoid(curve, times, axis=2)[:, :, None]], axis=2)

    first, second = (statistics(curve, direction) for curve in curves)
    difference = first.mean(axis=1) - second.mean(axis=1)
    replicates = [[layout.replicate[rows[0]] for rows in arm.rows if not layout.pooled[rows[0]]] for arm in arms]
    between, dof = _between(
        first, second, replicates[0] == replicates[1] and len(replicates[0]) == first.shape[1] == second.shape[1]
    )
    # Draws carry the fit's uncertainty. Without them, replicates that were fitted apart show it in their scatter.
    within = difference.var(axis=0)
    if len(draws) == 1 and not dof:
        if result.activity_low is None or result.activity_high is None:
            raise TfnetError("This fit has no intervals and the conditions no replicates, so there is nothing to test.")
        sd = ((result.activity_high - result.activity_low) / 3.92)[None]
        within = sum(statistics(arm.curves(sd), 1)[0, 0] ** 2 for arm in arms)
    if not dof and not all(layout.pooled[member].all() for member in members):
        message = "Without replicates, the test covers measurement error alone, not variation between cultures."
        warnings.warn(message, TfnetWarning, stacklevel=3)

    estimate = difference.mean(axis=0)
    reach, p_value = _test(estimate, between, within, max(dof, 1))
    low, high = (stretched(estimate, estimate + side * reach, 1.96 * np.log(sizes).std(axis=0)) for side in (-1, 1))
    columns = {"difference": estimate, "low": low, "high": high, "p_value": p_value}
    labels = {
        "source": np.repeat(np.array(result.sources, dtype=object), len(times) + 2),
        "statistic": (["time"] * len(times) + ["peak", "area"]) * len(result.sources),
        "time": np.tile([*times, np.nan, np.nan], len(result.sources)),
    }
    return pd.DataFrame(labels | {name: values.T.ravel() for name, values in columns.items()})


def _test(estimate: np.ndarray, between: np.ndarray, within: np.ndarray, dof: int) -> tuple[np.ndarray, np.ndarray]:
    """The 95% half-width and the p-value. Each variance keeps its own critical value, as Banerjee's test has it."""

    def reach(level: np.ndarray | float) -> np.ndarray:
        return np.sqrt(stdtrit(dof, level / 2) ** 2 * between + ndtri(level / 2) ** 2 * within)

    log_p = np.zeros(estimate.shape)
    for step in 32 * 0.5 ** np.arange(24):
        log_p -= step * (reach(np.exp(log_p - step)) < np.abs(estimate))
    return reach(0.05), np.where(between + within > 0, np.exp(log_p), 1)


def _between(first: np.ndarray, second: np.ndarray, paired: bool) -> tuple[np.ndarray, int]:
    """The variance of the mean difference that the replicates' scatter implies, and its degrees of freedom."""
    if paired and first.shape[1] >= _MIN_PAIRS:
        return (first - second).var(axis=1, ddof=1).mean(axis=0) / first.shape[1], first.shape[1] - 1
    sizes = np.array([first.shape[1], second.shape[1]])
    if (sizes > 1).all():
        variance = sum(arm.var(axis=1, ddof=1).mean(axis=0) / arm.shape[1] for arm in (first, second))
        return np.asarray(variance), int(2 * sizes.min() - 2)
    # A lone course is taken to vary as the other condition's do.
    larger = first if sizes[0] > 1 else second
    return larger.var(axis=1, ddof=int(sizes.max() > 1)).mean(axis=0) * (1 / sizes).sum(), int(sizes.max() - 1)
