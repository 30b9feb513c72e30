"""The clustering that Barenco et al. (2006) compared HVDM with."""

from __future__ import annotations

from collections.abc import Sequence
from numbers import Integral, Real

import numpy as np
import pandas as pd

from tfnet.errors import NoSignalError, TfnetError, examples
from tfnet.estimators.baseline import Baseline, Evidence, Scores
from tfnet.models import clustering
from tfnet.models.layout import indicators
from tfnet.models.profiles import correlations

_METHODS = {"kmeans": clustering.k_means, "som": clustering.self_organising_map}
_TIE_BREAK = 1e-4


class ClusterBaseline(Baseline):
    """Cluster the responding genes by the shape of their response, and call the clusters that hold known targets.

    A gene's `score` is the share of its cluster that are known targets; its correlation with them, which is its
    `weight`, breaks ties. Genes that were not clustered score 0. The activity is the known targets' mean log2 fold
    change. ``var["<key>_label"]`` holds the clusters, from ``"1"`` for the largest, or ``"none"``.

    Parameters
    ----------
    targets, tf
        Known targets, by id or symbol, and a label for their TF. Without `targets`, each TF of the prior is fitted.
    method
        ``"kmeans"`` (scikit-learn) or ``"som"``, a self-organising map (MiniSom).
    n_clusters
        By default, the fewest that explain 90% of the variance that 20 k-means clusters explain. The paper has 8.
    min_fold_change
        A gene responds if its mean changes this much, up or down, in some condition at some time.
    genes
        The genes to cluster, in place of those that respond. `targets` are always clustered.
    key_added, random_state
        Where the results are stored, and the seed.

    References
    ----------
    Barenco et al. (2006), Genome Biology 7, R25, Figure 9.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate(n_genes=600, n_targets=40, n_tfs=3)
    >>> truth = tn.simulation.read_truth(adata)
    >>> ranked = tn.ClusterBaseline(truth.training, tf="TF1", n_clusters=3).fit(adata).predict(adata)
    >>> list(adata.var["cluster_label"].cat.categories)
    ['1', '2', '3', 'none']
    >>> bool(ranked["target"][:15].isin(truth.targets).all())
    True
    """

    default_key = "cluster"

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        method: str = "kmeans",
        n_clusters: int | None = None,
        min_fold_change: float = 1.5,
        genes: Sequence[str] | None = None,
        key_added: str = "cluster",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.method = method
        self.n_clusters = n_clusters
        self.min_fold_change = min_fold_change
        self.genes = genes
        self.key_added = key_added
        self.random_state = random_state

    def _score(self, evidence: Evidence) -> Scores:
        self._check_parameters()
        genes = evidence.experiment.genes
        changes = evidence.profiles.by_occasion(evidence.profiles.change)
        chosen = self._responding(evidence, changes)
        # The reference is one more point of each profile.
        shapes = clustering.standardise(np.vstack([np.zeros(len(chosen)), changes[:, chosen]]).T)
        members = indicators(self._cluster(shapes))
        members = members[:, np.argsort(-members.sum(axis=0), kind="stable")]

        known = members.T @ abs(evidence.signs[chosen]) / members.sum(axis=0)[:, None]
        correlation = correlations(evidence.profiles.change, evidence.activity)
        score = np.zeros(correlation.shape)
        score[chosen] = members @ known + _TIE_BREAK * (2 + correlation[chosen])
        n_found = members.shape[1]
        label = np.full(len(genes), n_found)
        label[chosen] = members.argmax(axis=1)
        labels = pd.Categorical.from_codes(label, [*(str(n + 1) for n in range(n_found)), "none"])
        return Scores(score, correlation, pd.DataFrame({"label": labels}, index=genes), {"n_clusters": n_found})

    def _check_parameters(self) -> None:
        if self.method not in _METHODS:
            raise TfnetError(f"method is {self.method!r}. Use one of {examples(_METHODS)}.")
        if self.n_clusters is not None and not (isinstance(self.n_clusters, Integral) and self.n_clusters > 0):
            raise TfnetError(f"n_clusters is {self.n_clusters!r}. Give a whole number above 0, or None to choose it.")
        if not (isinstance(self.min_fold_change, Real) and self.min_fold_change >= 1):
            raise TfnetError(f"min_fold_change is {self.min_fold_change!r}. Give a ratio of 1 or more, not its log.")

    def _responding(self, evidence: Evidence, changes: np.ndarray) -> np.ndarray:
        """The positions of the genes to cluster, by name, so that their order in the data leaves no trace."""
        experiment = evidence.experiment
        if self.genes is None:
            chosen = abs(changes).max(axis=0, initial=0) > np.log2(self.min_fold_change)
        else:
            chosen = np.isin(np.arange(len(experiment.genes)), experiment.locate(self.genes))
        if not chosen.any():
            raise NoSignalError(
                f"No gene to cluster: none changes {self.min_fold_change:g}-fold. Lower min_fold_change, or give genes."
            )
        if self.targets is not None:
            chosen |= evidence.signs.any(axis=1)
        return np.flatnonzero(chosen)[np.argsort(experiment.genes[chosen].to_numpy(dtype=str))]

    def _cluster(self, shapes: np.ndarray) -> np.ndarray:
        distinct = len(np.unique(shapes, axis=0))
        n_clusters = self.n_clusters or clustering.choose_n_clusters(shapes, max(distinct // 5, 1), self.random_state)
        if n_clusters > distinct:
            raise TfnetError(
                f"More clusters than genes: n_clusters is {n_clusters}, and the {len(shapes)} genes to cluster have "
                f"{distinct} distinct profiles. Lower n_clusters or min_fold_change."
            )
        return _METHODS[self.method](shapes, n_clusters, self.random_state)
