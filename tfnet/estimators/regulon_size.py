"""The guess that needs no expression data."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tfnet.estimators.baseline import Baseline, Evidence, Scores


class RegulonSize(Baseline):
    """Give every gene to the TFs with the most known targets. A method that cannot beat this has learned nothing.

    `score` is the TF's number of known targets, and `weight` their mean sign. The activity is their mean log2 fold
    change.

    Parameters
    ----------
    targets, tf
        Known targets and a label for their TF. Without `targets`, each TF of the prior is fitted.
    key_added, random_state
        Where the results are stored. Nothing here is random.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=300, n_targets=30, n_tfs=2, targets_per_tf=10, prior=True)
    >>> tn.RegulonSize().fit(adata).predict(adata).groupby("source")["score"].max().to_dict()
    {'TF1': 30.0, 'TF2': 10.0}
    """

    default_key = "regulon_size"

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        key_added: str = "regulon_size",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.key_added = key_added
        self.random_state = random_state

    def _score(self, evidence: Evidence) -> Scores:
        signs = evidence.signs
        size = abs(signs).sum(axis=0)
        return Scores(np.broadcast_to(size, signs.shape), np.broadcast_to(signs.sum(axis=0) / size, signs.shape))
