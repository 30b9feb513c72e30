"""Targets by correlation with the known ones."""

from __future__ import annotations

from collections.abc import Sequence

from tfnet.estimators.baseline import Baseline, Evidence, Scores
from tfnet.models.profiles import correlations, signed_means


class Correlation(Baseline):
    """Rank genes by their Pearson correlation with the mean of the known targets.

    Log2 values are centred per course, and freed of batch offsets and a control's drift. `weight` is the
    correlation; so is `score`, but without its sign if the prior has repressed targets. The activity is the known
    targets' mean log2 fold change.

    Parameters
    ----------
    targets, tf
        Known targets, by id or symbol, and a label for their TF. Without `targets`, each TF of the prior is fitted.
    key_added, random_state
        Where the results are stored. Nothing here is random.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, n_targets=30)
    >>> truth = tn.simulation.read_truth(adata)
    >>> ranked = tn.Correlation(truth.training).fit(adata).predict(adata)
    >>> bool(ranked["target"][:15].isin(truth.targets).all())
    True
    """

    default_key = "correlation"

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        key_added: str = "correlation",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.key_added = key_added
        self.random_state = random_state

    def _score(self, evidence: Evidence) -> Scores:
        centred = evidence.profiles.centred
        return evidence.ranked(correlations(centred, signed_means(centred, evidence.signs)))
