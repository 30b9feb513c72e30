"""The model-free checks of Barenco et al. (2006): which genes rise, and which rises a knock-down removes."""

from __future__ import annotations

from numbers import Real

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.estimators.hvdm_inputs import profiles
from tfnet.experiment.data import Experiment
from tfnet.models.hvdm.profiles import Profiles
from tfnet.tl.conditions import check_conditions


def _mean(data: Profiles, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each gene's mean over the samples, and its variance; NaN where nothing was measured."""
    weights = data.weights[:, samples]
    count = np.where((weights > 0).any(axis=1), (weights > 0).sum(axis=1), np.nan)
    return data.values[:, samples].sum(axis=1) / count, (1 / np.where(weights > 0, weights, np.inf)).sum(
        axis=1
    ) / count**2


def _baseline(experiment: Experiment, samples: np.ndarray) -> np.ndarray:
    """What treated samples compare with: the control at their times, else their own condition at rest."""
    layout = experiment.layout
    matched = layout.control & np.isin(layout.time, layout.time[samples])
    at_rest = ~layout.stimulated & np.isin(layout.resting_state, layout.resting_state[samples])
    if not (matched.any() or at_rest.any()):
        name = experiment.obs["condition"].to_numpy()[samples][0]
        raise TfnetError(
            f"Condition {name!r} has no sample at time 0 and no control, so it has no baseline to compare with."
        )
    return matched if matched.any() else at_rest


def _change(experiment: Experiment, data: Profiles, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each gene's mean at baseline and in the samples, and the variance of their difference."""
    before, after = _mean(data, _baseline(experiment, samples)), _mean(data, samples)
    return before[0], after[0], before[1] + after[1]


def upregulated(adata: AnnData, *, min_z: float = 4.0, min_fold: float = 1.5) -> pd.Series:
    """The paper's filter: whether each gene is detected and confidently above its baseline at some time.

    Parameters
    ----------
    min_z
        How many standard errors the rise must span. As the baseline is not negative, such a gene is also detected.
    min_fold
        The least ratio to the baseline.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> bool(tn.tl.upregulated(adata)[adata.var["training"]].all())
    True
    """
    if not (isinstance(min_z, Real) and isinstance(min_fold, Real)):
        raise TfnetError(f"min_z and min_fold must be numbers; they are {min_z!r} and {min_fold!r}.")
    passes = np.zeros(adata.n_vars, dtype=bool)
    for whole in Experiment.by_group(adata).values():
        experiment = whole.without_ruined()[0]
        data, treated = profiles(experiment), experiment.obs.reset_index(drop=True)[experiment.layout.stimulated]
        for _, members in treated.groupby(["condition", "time"]):
            before, after, variance = _change(experiment, data, members.index.to_numpy())
            rise = after - np.maximum(before, 0)
            passes |= (rise > min_z * np.sqrt(variance)) & (after > min_fold * before)
    return pd.Series(passes, index=adata.var_names, name="upregulated")


def knockdown_score(adata: AnnData, *, treated: str, knockdown: str, time: float | None = None) -> pd.DataFrame:
    """The paper's validation score: how far knocking the TF down removes each gene's response.

    It uses no fit, so it tests a fit that was made without the knock-down.

    Parameters
    ----------
    treated, knockdown
        The conditions: the stimulus alone, and the stimulus with the TF knocked down.
    time
        When to compare. By default, the mean over all times after 0 that both have.

    Returns
    -------
    By gene (and `group`): the `change` from baseline, the `knockdown_change`, and `validation_score`: their
    difference in standard errors, positive where the response shrinks. The paper takes a score over 1 as `confirmed`.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, conditions={"wild": 1.0, "silenced": 0.1})
    >>> table = tn.tl.knockdown_score(adata, treated="wild", knockdown="silenced", time=4)
    >>> bool(table.loc[tn.simulation.read_truth(adata).training, "confirmed"].all())
    True
    """
    if not (time is None or isinstance(time, Real)):
        raise TfnetError(f"time= takes one number, not {time!r}. Leave it out for the mean over all shared times.")
    treated, knockdown, tables, experiments = str(treated), str(knockdown), [], Experiment.by_group(adata)
    design = next(iter(experiments.values())).design
    check_conditions(design, design.sample_table(adata.obs), treated, knockdown)
    for group, whole in experiments.items():
        experiment = whole.without_ruined()[0]
        layout, data = experiment.layout, profiles(experiment)
        arms = [(experiment.obs["condition"] == name).to_numpy() & layout.stimulated for name in (treated, knockdown)]
        shared = np.intersect1d(*(layout.time[arm] for arm in arms))
        if not shared.size or (time is not None and time not in shared):
            wanted = "after 0" if time is None else f"{time!r}"
            raise TfnetError(f"The two conditions do not share a time {wanted}. Shared: {examples(shared) or 'none'}.")
        changes, variance = [], np.zeros(adata.n_vars)
        for arm in arms:
            samples = arm & np.isin(layout.time, shared if time is None else time)
            before, after, own_variance = _change(experiment, data, samples)
            changes.append(after - before)
            variance += own_variance
        score = np.sign(changes[0]) * (changes[0] - changes[1]) / np.sqrt(variance)
        columns = {
            "change": changes[0],
            "knockdown_change": changes[1],
            "validation_score": score,
            "confirmed": score > 1,
        }
        tables.append(pd.DataFrame(columns | ({"group": group} if design.group else {}), index=adata.var_names))
    return pd.concat(tables)
