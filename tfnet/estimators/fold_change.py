"""Targets by the size of their response."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Real

import numpy as np

from tfnet.errors import NoSignalError, TfnetError
from tfnet.estimators.baseline import Baseline, Evidence, Scores
from tfnet.experiment.data import Experiment
from tfnet.models.scales import row_means

_BACKGROUND = 2.5  # times the usual pseudocount: intensities carry additive noise, which a plain ratio magnifies


class FoldChange(Baseline):
    """Rank genes by their log2 fold change at one time.

    The change is over time 0 and any control, or else over the earliest time. `weight` is the change, signed
    relative to the known targets'; so is `score`, but without its sign if the prior has repressed targets.
    The activity is the known targets' mean log2 fold change.

    Parameters
    ----------
    targets, tf
        Known targets, by id or symbol, and a label for their TF. Without `targets`, each TF of the prior is fitted.
    time
        The time to compare, over all treated conditions. By default, the condition and time at which the known
        targets have moved most.
    pseudocount
        Added to linear values or normalised counts before the log. Without enough of it, faint genes top the list.
        By default half the median gene's level for linear values, and a fifth for counts.
    key_added, random_state
        Where the results are stored. Nothing here is random.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, n_targets=30)
    >>> truth = tn.simulation.read_truth(adata)
    >>> ranked = tn.FoldChange(truth.training, time=4).fit(adata).predict(adata)
    >>> bool(ranked["target"][:15].isin(truth.targets).all())
    True
    """

    default_key = "fold_change"

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        time: float | None = None,
        pseudocount: float | None = None,
        key_added: str = "fold_change",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.time = time
        self.pseudocount = pseudocount
        self.key_added = key_added
        self.random_state = random_state

    def _log2(self, experiment: Experiment) -> np.ndarray:
        scale, offset = experiment.design.scale, self.pseudocount
        if offset is None:
            if scale != "linear":
                return experiment.log2()
            offset = _BACKGROUND * experiment.pseudocount
        elif scale.startswith("log") or not (isinstance(offset, Real) and 0 < offset < np.inf):
            raise TfnetError(f"pseudocount is {offset!r}. Give a number above 0, and only for values that are no logs.")
        return np.log2(np.maximum(experiment.linear(), 0) + offset)

    def _score(self, evidence: Evidence) -> Scores:
        profiles = evidence.profiles
        later, times = profiles.occasion >= 0, profiles.layout.time
        if not later.any():
            raise NoSignalError("No sample follows the reference time, so nothing can change. Add later times.")
        if self.time is None:
            activity = profiles.by_occasion(evidence.activity)
            peak = abs(activity).argmax(axis=0)
            change, moved = profiles.by_occasion(profiles.change)[peak].T, activity[peak, np.arange(len(peak))]
        else:
            if not isinstance(self.time, Real) or not (rows := later & np.isclose(times, float(self.time))).any():
                choices = ", ".join(f"{time:g}" for time in np.unique(times[later]))
                raise TfnetError(f"No treated sample has time={self.time!r}. Choose from {choices}.")
            change = np.nan_to_num(row_means(profiles.change[rows].T))[:, None]
            moved = evidence.activity[rows].mean(axis=0)
        return evidence.ranked(change * np.where(moved < 0, -1, 1))
