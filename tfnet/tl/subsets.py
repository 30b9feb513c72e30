"""How much a fit depends on its choice of training genes."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed
from sklearn.base import clone

from tfnet.errors import NoSignalError, TfnetError
from tfnet.estimators.hvdm import HVDMFit
from tfnet.estimators.hvdm_inputs import MIN_TARGETS
from tfnet.experiment.data import Experiment
from tfnet.experiment.result import Result


@dataclass(frozen=True)
class Robustness:
    """Refits on subsets of the training genes.

    Attributes
    ----------
    summary
        A row for each subset: its `size` and `genes`, and against the full fit the `activity_correlation`, the
        `rank_correlation` of the full fit's best `10 x top` genes, and the `top_overlap`, a share of its best
        `top`. `error` says why a subset could not be fitted.
    activity
        Samples x subsets, beside the full fit's in the column `"all"`.
    """

    summary: pd.DataFrame
    activity: pd.DataFrame


def robustness(
    adata: AnnData,
    key: str | None = None,
    *,
    sizes: Sequence[int] | None = None,
    n_subsets: int = 10,
    top: int = 50,
    tf: str | None = None,
    group: str | None = None,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> Robustness:
    """Refit a stored HVDM on subsets of its training genes, as in Figure 4 of Barenco et al. (2006).

    Every subset keeps the first gene, the anchor, so that all activities are on one scale. `adata` is not changed.

    Parameters
    ----------
    sizes
        Numbers of genes; by default from three to one fewer than all.
    n_subsets
        The most subsets of each size. They are drawn at random where there are more.
    top
        The length of the target list whose overlap is reported.
    tf, group
        Which, if the fit has several.
    n_jobs
        Workers, through joblib.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> _ = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> tn.tl.robustness(adata, sizes=[3], n_subsets=2).summary["size"].tolist()
    [3, 3]
    """
    fitted = HVDMFit.from_adata(adata, key)
    learned = fitted.learned(fitted.fit_.result(group), tf)
    full, training = learned.result, learned.training
    genes = list(training.index)
    sizes = np.ravel(range(max(min(3, len(genes) - 1), MIN_TARGETS), len(genes)) if sizes is None else sizes).tolist()
    if not sizes or not all(size in range(MIN_TARGETS, len(genes) + 1) for size in sizes) or min(n_subsets, top) < 1:
        raise TfnetError(
            f"Subsets take from {MIN_TARGETS} of the {len(genes)} training genes that fit, and n_subsets and top "
            "must be positive. Change them, or train on more genes."
        )
    rng = np.random.default_rng(random_state)
    subsets = [[genes[0], *rest] for size in sizes for rest in _choices(genes[1:], int(size) - 1, n_subsets, rng)]
    anchors = training.loc[training["anchor"], "degradation"]
    estimators = [
        clone(fitted).set_params(targets=subset, tf=learned.tf, anchor=anchors.filter(subset).to_dict(), half_life=None)
        for subset in subsets
    ]
    experiment = next(one for one in Experiment.by_group(adata).values() if full.samples[0] in one.samples)
    # Bound, not passed: Dask would keep an argument on one worker, and lose it with that worker.
    refits = Parallel(n_jobs=n_jobs)(delayed(partial(_refit, experiment))(estimator) for estimator in estimators)

    scores, activity = _parts(full, learned.tf)
    scores, activities, rows = scores.drop(genes), {"all": activity}, []
    leading = scores.nlargest(10 * top)
    for number, (subset, refit) in enumerate(zip(subsets, refits, strict=True)):
        row: dict[str, object] = {"size": len(subset), "genes": ", ".join(experiment.gene_index.labels[subset])}
        if not isinstance(refit, str):
            new, activities[f"subset_{number}"] = refit[0].drop(genes), refit[1]
            row["activity_correlation"] = activity.corr(refit[1])
            row["rank_correlation"] = leading.corr(new, method="spearman")
            row["top_overlap"] = leading.index[:top].isin(new.nlargest(top).index).mean()
        rows.append(row | {"error": refit if isinstance(refit, str) else ""})
    summary = pd.DataFrame(rows, index=[f"subset_{number}" for number in range(len(rows))])
    columns = ["size", "genes", "activity_correlation", "rank_correlation", "top_overlap", "error"]
    order = adata.obs_names[adata.obs_names.isin(full.samples)]
    return Robustness(summary.reindex(columns=columns), pd.DataFrame(activities).loc[order])


def _choices(genes: list[str], size: int, limit: int, rng: np.random.Generator) -> list[tuple[str, ...]]:
    if comb(len(genes), size) <= limit:
        return list(combinations(genes, size))
    chosen: dict[tuple[str, ...], None] = {}
    while len(chosen) < limit:
        chosen[tuple(genes[index] for index in sorted(rng.choice(len(genes), size, replace=False)))] = None
    return list(chosen)


def _parts(result: Result, tf: str) -> tuple[pd.Series, pd.Series]:
    """The TF's scores by gene, and its activity by sample."""
    scores = result.edges[result.edges["source"] == tf].set_index("target")["score"]
    return scores, pd.Series(result.activity[:, result.sources.index(tf)], index=result.samples)


def _refit(experiment: Experiment, estimator: HVDMFit) -> tuple[pd.Series, pd.Series] | str:
    with warnings.catch_warnings(action="ignore"):  # the full fit has given its warnings
        try:
            return _parts(estimator._fit(experiment), str(estimator.tf))
        except NoSignalError as error:
            return str(error)
