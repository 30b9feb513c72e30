"""PTMM: the activity of all TFs, their post-transcriptional control, and the network."""

from __future__ import annotations

import warnings
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from tqdm.auto import tqdm

from tfnet.errors import NoSignalError, TfnetError, TfnetWarning, examples
from tfnet.estimators.base import Estimator
from tfnet.estimators.ptmm_data import Expression, locate
from tfnet.estimators.ptmm_results import default_result, loadings, published_result
from tfnet.experiment.data import Experiment
from tfnet.experiment.result import Result
from tfnet.models.ptmm.activity import infer_dynamics, transfer
from tfnet.models.ptmm.edges import Prior
from tfnet.models.ptmm.network import fit_network
from tfnet.models.ptmm.noise import Profiles
from tfnet.models.ptmm.published import PublishedModel, Settings

MAX_PAIRS = 200_000_000


class PTMMFit(Estimator):
    """Infer every TF's activity over time, which TFs act apart from their mRNA, and a better network than the prior.

    Each gene is a weighted sum of its regulators' activities. An activity follows the TF's earlier mRNA or, if the
    TF is post-transcriptionally modified, a random walk. The prior comes from :func:`tfnet.pp.add_prior`.

    Parameters
    ----------
    method
        ``"bayes"`` gives each edge a calibrated probability. ``"greedy"`` is the paper's; see :meth:`as_published`.
    variant
        ``"ptmm"`` learns which TFs are modified. The paper's baselines take all to be (``"kf"``), or none (``"np"``).
    rho
        The prior share of modified TFs. By default ``"bayes"`` learns it, and ``"greedy"`` takes 0.1.
    max_regulators, lambda1, lambda2, pi0, pi1
        For ``"greedy"``: the paper's `C`, its penalties on the weights and on departing from the prior, and its
        charges for disagreeing and for agreeing with the prior.
    max_iter, tol
        ``"bayes"`` stops when the activities correlate with the last round's above ``1 - tol``, and ``"greedy"``
        when its bound gains less than ``tol / 100`` for each value.
    key_added
        Results go to ``uns[key]``, ``obsm["score_" + key]``, ``var[key + "_score"]`` and ``varm``.
    random_state
        Seeds the sample of gene-TF pairs on which probabilities are calibrated.

    Attributes
    ----------
    regulators_
        By TF: `modified`, `modified_probability`, `confidence` (the log ratio, positive for modified), whether that
        was `testable`, and counts of targets.
    departures_
        By TF and course: the `discord` of activity and mRNA, and whether they have `parted`.
    converged_, n_iter_
        Whether every group converged, and the most iterations that one took.

    References
    ----------
    Shi, Klutstein, Simon, Mitchell and Bar-Joseph (2009). A combined expression-interaction model for inferring the
    temporal activity of transcription factors. Journal of Computational Biology 16, 1035.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.simulate("ptmm_hard", n_genes=200, n_tfs=10)
    >>> ptmm = tn.PTMMFit().fit(adata)
    >>> ptmm.transform(adata).shape
    (120, 10)
    >>> int(ptmm.regulators_["modified"].sum())
    2
    """

    default_key = "ptmm"

    def __init__(
        self,
        *,
        method: str = "bayes",
        variant: str = "ptmm",
        rho: float | None = None,
        max_regulators: int = 3,
        lambda1: float = 0.3,
        lambda2: float = 0.3,
        pi0: float = 0.7,
        pi1: float = 0.3,
        max_iter: int = 100,
        tol: float = 0.01,
        key_added: str = "ptmm",
        random_state: int | None = 0,
    ) -> None:
        self.method = method
        self.variant = variant
        self.rho = rho
        self.max_regulators = max_regulators
        self.lambda1 = lambda1
        self.lambda2 = lambda2
        self.pi0 = pi0
        self.pi1 = pi1
        self.max_iter = max_iter
        self.tol = tol
        self.key_added = key_added
        self.random_state = random_state

    @classmethod
    def as_published(cls, **options: Any) -> Self:
        """The method of Shi et al. (2009), with their constants; ``variant="kf"`` or ``"np"`` gives their baselines.

        Examples
        --------
        >>> import tfnet as tn
        >>> adata = tn.simulate("ptmm", n_genes=200, n_tfs=10)
        >>> edges = tn.PTMMFit.as_published().fit(adata).predict(adata)
        >>> int(edges["target"].value_counts().max())
        3
        """
        options.setdefault("method", "greedy")
        return cls(**options)

    @property
    def converged_(self) -> bool:
        return all(result.info["converged"] for result in self._fitted().results.values())

    @property
    def n_iter_(self) -> int:
        return max(result.info["n_iter"] for result in self._fitted().results.values())

    def _check_parameters(self) -> None:
        for name, choices in (("method", ("bayes", "greedy")), ("variant", ("ptmm", "kf", "np"))):
            if getattr(self, name) not in choices:
                raise TfnetError(f"{name} is {getattr(self, name)!r}. Use one of {examples(choices)}.")
        for name, high in (("max_regulators", 20), ("max_iter", 100_000)):
            value: Any = getattr(self, name)
            if not isinstance(value, Integral) or not 1 <= int(value) <= high:
                raise TfnetError(f"{name} is {value!r}. Give a whole number from 1 to {high}.")
        for name in ("lambda1", "lambda2", "pi0", "pi1", "tol"):
            if not isinstance(value := getattr(self, name), Real) or not 0 <= float(value) < np.inf:
                raise TfnetError(f"{name} is {value!r}. Give a finite number of at least 0.")
        if self.rho is not None and not (isinstance(self.rho, Real) and 0 < self.rho < 1):
            raise TfnetError(f"rho is {self.rho!r}. Give a share between 0 and 1, or use variant='kf' or 'np'.")
        if self.random_state is not None and not (isinstance(self.random_state, Integral) and self.random_state >= 0):
            raise TfnetError(f"random_state is {self.random_state!r}. Give a whole number of at least 0, or None.")

    def _fit(self, experiment: Experiment) -> Result:
        self._check_parameters()
        sources = sorted(experiment.require_prior()["source"].unique())
        if len(sources) * len(experiment.genes) > MAX_PAIRS:
            raise TfnetError(
                f"{len(experiment.genes):,} genes x {len(sources):,} TFs is more than {MAX_PAIRS:,} pairs. "
                "Drop genes that are not expressed, or TFs with few targets."
            )
        data = Expression.of(experiment, experiment.require_prior())
        if not len(data.frame.steps):
            raise NoSignalError(
                "PTMMFit needs a time series, and no condition here has two different times. "
                "Check time= and condition= in tn.pp.setup."
            )
        prior = data.prior(sources)
        with tqdm(desc="Fitting PTMM", unit=" rounds", disable=None, delay=2, leave=False) as progress:
            if self.method == "greedy":
                model = self._published(data, prior)
                result = published_result(data, sources, model, model.fit(self.max_iter, self.tol, progress.update))
            else:
                profiles, rng = Profiles.prepare(data.values, data.frame), np.random.default_rng(self.random_state)
                network = fit_network(profiles, prior, self.max_iter, self.tol, rng, progress.update)
                share = {"kf": 1.0, "np": 0.0}.get(self.variant, self.rho)
                result = default_result(data, sources, prior, network, infer_dynamics(network, prior, share))
        if result.info.get("calibration") == "empty":
            message = "The prior's regulons are no more alike here than random genes, so the fit supports no edge."
            warnings.warn(message, TfnetWarning, stacklevel=3)
        if not result.info["converged"]:
            message = f"PTMMFit did not converge in {result.info['n_iter']} iterations. Raise max_iter or tol."
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return result

    def _published(self, data: Expression, prior: Prior) -> PublishedModel:
        penalties = (self.lambda1, self.lambda2, self.pi0, self.pi1)
        settings = Settings(self.variant, self.max_regulators, *penalties, self.rho or 0.1)
        course = data.frame.layout.course[np.unique(data.frame.node, return_index=True)[1]]
        return PublishedModel(data.ratios_by_time, course, prior, settings)

    def _transform(self, result: Result, experiment: Experiment) -> np.ndarray:
        edges = loadings(result)
        data = Expression.of(experiment, edges)
        pairs, order = locate(edges, data.genes, result.sources)
        if not len(pairs):
            raise TfnetError(
                f"None of the network's targets ({examples(edges['target'].unique(), 3)}) "
                "changes in these samples, so there is no activity to infer. Keep the target genes."
            )
        weight, own_gene = result.arrays["loading"][order], data.own_genes(result.sources)
        if "walks" in result.arrays:
            model = self._published(data, Prior(pairs, np.sign(weight), np.ones(len(pairs)), own_gene))
            activity = model.transfer(pairs.matrix(weight).tocsc(), result.arrays["walks"])
            return data.frame.bridged(activity[:, data.frame.node]).T
        profiles = Profiles.prepare(data.values, data.frame)
        modified = result.tables["regulators"]["modified_probability"].to_numpy()
        linear = result.info["calibration"] == "trusting"
        supported, lag = result.arrays["supported"], result.info["lag_hours"]
        return transfer(profiles, pairs.matrix(weight), own_gene, modified, supported, lag, linear).T
