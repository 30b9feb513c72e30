"""decoupler's activity methods as estimators."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tfnet.errors import TfnetError, examples, import_extra
from tfnet.estimators.baseline import Baseline, Evidence, Scores
from tfnet.experiment.data import Experiment
from tfnet.models.profiles import Profiles, correlations

METHODS = ("aucell", "gsea", "gsva", "mdt", "mlm", "ora", "udt", "ulm", "viper", "waggr", "zscore")


class Decoupler(Baseline):
    """Score activity with one of decoupler's methods, and rank genes by their correlation with it.

    decoupler gets log2 fold changes, with missing values as 0, and edges of weight 1, or -1 where known to repress.
    `weight` is the Pearson correlation; so is `score`, but without its sign if the prior has repressed targets.
    Needs the ``decoupler`` extra.

    Parameters
    ----------
    targets, tf
        Known targets, by id or symbol, and a label for their TF. Without `targets`, each TF of the prior is fitted.
    method, options
        A name in ``decoupler.mt``, and further arguments for it.
    key_added, random_state
        Where the results are stored. Methods that permute have their own ``seed`` in `options`.

    References
    ----------
    Badia-i-Mompel et al. (2022), decoupleR, Bioinformatics Advances 2, vbac016.

    Example
    -------
    >>> import tfnet as tn
    >>> adata = tn.simulate("ptmm_hard", n_genes=200, n_tfs=10, n_courses=2)
    >>> tn.Decoupler(method="ulm").fit_transform(adata).shape
    (24, 10)
    """

    default_key = "decoupler"
    comparable_across_groups = False

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        method: str = "ulm",
        options: Mapping[str, Any] | None = None,
        key_added: str = "decoupler",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.method = method
        self.options = options
        self.key_added = key_added
        self.random_state = random_state

    def _activity(self, experiment: Experiment, profiles: Profiles, signs: np.ndarray) -> np.ndarray:
        if self.method not in METHODS:
            raise TfnetError(f"decoupler has no method {self.method!r}. Use one of {examples(METHODS, 12)}.")
        run = getattr(import_extra("decoupler", "decoupler").mt, self.method)
        data = pd.DataFrame(_changes(experiment, profiles), index=experiment.samples, columns=experiment.genes)
        gene, tf = signs.nonzero()
        net = pd.DataFrame({"source": tf.astype(str), "target": experiment.genes[gene], "weight": signs[gene, tf]})
        # A sample in which nothing has changed has no activity, and decoupler would drop it.
        moved = data[data.any(axis=1)].sort_index(axis=1)
        try:
            scores, _ = run(moved, net, **{"tmin": 1, "empty": False, **(self.options or {})})
        except (AssertionError, TypeError, ValueError) as error:
            raise TfnetError(f"decoupler's {self.method} refused this: {error}. Change method or options.") from error
        scores = scores.reindex(index=data.index, columns=np.arange(signs.shape[1]).astype(str))
        return np.nan_to_num(scores.to_numpy(dtype=float))

    def _score(self, evidence: Evidence) -> Scores:
        return evidence.ranked(correlations(_changes(evidence.experiment, evidence.profiles), evidence.activity))


def _changes(experiment: Experiment, profiles: Profiles) -> np.ndarray:
    design = experiment.design
    ready = design.scale == "log2_ratio" and design.control is None and design.batch is None
    return np.nan_to_num(profiles.log2 if ready else profiles.change)
