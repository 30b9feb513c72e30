"""Hidden variable dynamic modelling."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from joblib import Parallel, delayed, effective_n_jobs
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from tfnet.errors import NoSignalError, TfnetError, TfnetWarning, examples
from tfnet.estimators import hvdm_inputs as inputs
from tfnet.estimators.base import Estimator
from tfnet.estimators.hvdm_prediction import Learned
from tfnet.estimators.hvdm_result import assemble
from tfnet.experiment.data import Experiment
from tfnet.experiment.genes import suggest
from tfnet.experiment.result import Result
from tfnet.models.hvdm.analysis import Analysis, Job, Outcome
from tfnet.models.hvdm.consensus import FITS, FLAT, NoResponse, odd_courses

_METHODS = ("bayesian", "published")


class HVDMFit(Estimator):
    """A TF's hidden activity over time from a few known targets, and every gene ranked as its target.

    Transcript `j` follows ``dx/dt = B_j + S_j f(t) - D_j x``. The training genes give the activity `f`; each gene
    is then fitted to it.

    Parameters
    ----------
    targets
        Known targets to train on, by id or symbol; three to ten serve best. Without them, they are chosen from the
        prior, for `tf` or else for each of its TFs.
    tf
        The TF's label. If the prior has a TF of this name, its edges inform the ranking.
    anchor
        Measured degradation rates of training genes, per the experiment's time unit. The first has sensitivity 1.
    half_life
        The same, as half-lives.
    method
        `"bayesian"`, or `"published"` for the method of the paper.
    n_jobs
        Workers for a fit of many TFs, through joblib.
    key_added
        Results go to `uns[key]`, `obsm["score_<key>"]`, `var["<key>_score"]` and `varm["<key>_edges"]`.
    random_state
        The seed of the sampler.

    Attributes
    ----------
    training_
        By training gene: rates with intervals, `model_score`, `outlier` and its `reason`.
    regulators_
        By TF, strongest `evidence` first: numbers of training genes and targets, TFs too `alike`, and diagnostics.
        Where the training genes came from the prior, also the `active_probability`.
    skipped_
        By TF of the prior that was not fitted: the `reason`.
    courses_
        The `condition` and `replicate` of each fitted curve.

    References
    ----------
    Barenco et al. (2006). Ranked prediction of p53 targets using hidden variable dynamic modeling. Genome Biology.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> hvdm = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    >>> len(hvdm.predict(adata)) == adata.n_vars
    True
    """

    default_key = "hvdm"

    def __init__(
        self,
        targets: Sequence[str] | None = None,
        *,
        tf: str | None = None,
        anchor: Mapping[str, float] | None = None,
        half_life: Mapping[str, float] | None = None,
        method: str = "bayesian",
        n_jobs: int | None = None,
        key_added: str = "hvdm",
        random_state: int | None = 0,
    ) -> None:
        self.targets = targets
        self.tf = tf
        self.anchor = anchor
        self.half_life = half_life
        self.method = method
        self.n_jobs = n_jobs
        self.key_added = key_added
        self.random_state = random_state

    @classmethod
    def as_published(cls, targets: Sequence[str] | None = None, **params: Any) -> Self:
        """The method of Barenco et al. (2006): `method="published"`."""
        params.setdefault("method", "published")
        return cls(targets, **params)

    def _fit(self, experiment: Experiment) -> Result:
        if self.method not in _METHODS:
            raise TfnetError(f"method={self.method!r} is unknown. Choose from {examples(_METHODS)}.")
        if self.random_state is not None and not (isinstance(self.random_state, Integral) and self.random_state >= 0):
            raise TfnetError(f"random_state must be a whole number from 0, or None; it is {self.random_state!r}.")
        rates, published = inputs.known_rates(self.anchor, self.half_life), self.method == "published"
        # The matrices are small: a second BLAS thread only waits, and would make results depend on the machine.
        with threadpool_limits(1, "blas"):
            inputs.check_design(experiment, published)
            experiment, ruined = experiment.without_ruined()
            if ruined:
                inputs.check_design(experiment, published)
            many = self.targets is None and self.tf is None
            analysis = Analysis(inputs.profiles(experiment, robust=not published), many)
            if self.targets is None:
                result = self._fit_prior(experiment, analysis, rates)
            else:
                result = self._fit_targets(experiment, analysis, self.targets, rates)
        result.info["ruined_samples"], result.info["stray_values"] = ruined, analysis.data.n_strays
        return result

    def _fit_targets(
        self, experiment: Experiment, analysis: Analysis, targets: Sequence[str], rates: dict[str, float]
    ) -> Result:
        match = inputs.binding_of(self.tf, inputs.bindings(experiment))
        job = inputs.given_job(experiment, targets, rates, match[1] if match else None, self.random_state)
        (outcome,) = _run(analysis, [job], self.method == "published")
        names = experiment.gene_index.labels.to_numpy()[job.genes]
        verdicts = outcome.verdicts if isinstance(outcome, NoResponse) else outcome.training.verdicts
        faults = "; ".join(
            f"{name} {verdict}" for name, verdict in zip(names, verdicts, strict=True) if verdict != FITS
        )
        flat_anchors = names[(verdicts == FLAT) & ~np.isnan(job.anchors)]
        if flat_anchors.size and (verdicts == FITS).any():
            raise NoSignalError(
                f"The anchor {examples(flat_anchors)} is flat: it does not respond, so its rate cannot set the time "
                "scale. Anchor on a training gene that clearly responds, or fit without an anchor."
            )
        if isinstance(outcome, NoResponse):
            raise NoSignalError(
                f"The training genes are flat or share no response ({faults}), so they show no activity. "
                "Train on targets that respond in this experiment, a clear one first."
            )
        if faults:
            action = "Refit without them." if self.method == "published" else "They were left out."
            warnings.warn(f"Training genes flagged as outliers: {faults}. {action}", TfnetWarning, stacklevel=4)
        if not outcome.training.converged:
            warnings.warn(
                f"The sampler has not converged (R-hat {outcome.training.rhat:.3f}, ESS {outcome.training.ess:.0f}), "
                "so intervals are rough. An anchor, or training genes that respond more clearly, will help.",
                ConvergenceWarning,
                stacklevel=4,
            )
        if odd := odd_courses(outcome.training.estimates["activity"], experiment.layout):
            labels = experiment.obs[["condition", "replicate"]].iloc[odd].agg(" ".join, axis=1).str.strip()
            message = f"The activity in {examples(labels)} is unlike its replicates'. Check for swapped sample labels."
            warnings.warn(message, TfnetWarning, stacklevel=4)
        label = "TF" if self.tf is None else str(self.tf)
        return assemble(experiment, {label: job}, {label: outcome}, {})

    def _fit_prior(self, experiment: Experiment, analysis: Analysis, rates: dict[str, float]) -> Result:
        if experiment.prior is None:
            raise TfnetError("HVDMFit needs training genes: give targets=, or add a prior with tn.pp.add_prior.")
        experiment.require_prior()
        bindings = inputs.bindings(experiment)
        if self.tf is not None:
            if (match := inputs.binding_of(self.tf, bindings)) is None:
                raise TfnetError(
                    f"The prior has no TF {self.tf!r}.{suggest(str(self.tf), bindings)} Give its targets=."
                )
            bindings = {str(self.tf): match[1]}
        per_hour = np.array(list(rates.values())) / experiment.layout.hours_per_unit
        anchors = dict(zip(experiment.locate(rates), per_hour, strict=True))
        plans = {
            tf: inputs.chosen_job(analysis, tf, edges, anchors, self.random_state) for tf, edges in bindings.items()
        }
        jobs = {tf: plan for tf, plan in plans.items() if isinstance(plan, Job)}
        workers = max(min(effective_n_jobs(self.n_jobs), len(jobs)), 1)
        shares = [list(jobs)[start::workers] for start in range(workers)]
        # Bound, not passed: Dask would keep an argument on one worker, and lose it with that worker.
        run = partial(_run, analysis, published=self.method == "published")
        done = Parallel(n_jobs=self.n_jobs)(delayed(run)([jobs[tf] for tf in share]) for share in shares)
        by_tf = {
            tf: outcome
            for share, part in zip(shares, done, strict=True)
            for tf, outcome in zip(share, part, strict=True)
        }
        outcomes = {tf: outcome for tf in jobs if isinstance(outcome := by_tf[tf], Outcome)}
        reasons = {
            tf: plan if isinstance(plan, str) else "no one activity fits its targets" for tf, plan in plans.items()
        }
        skipped = {tf: reason for tf, reason in reasons.items() if tf not in outcomes}
        if not outcomes:
            common = pd.Series(skipped).mode()[0]
            raise NoSignalError(f"No TF of the prior has a usable training set; mostly, {common}. Give targets=.")
        return assemble(experiment, jobs, outcomes, skipped)

    def learned(self, result: Result, tf: str | None) -> Learned:
        """What one group's result knows of one TF."""
        if tf is None and len(result.sources) > 1:
            raise TfnetError(f"Several TFs were fitted: choose with tf= from {examples(result.sources)}.")
        fit = self._fitted()
        published = fit.params["method"] == "published"
        return Learned(
            result, result.sources[0] if tf is None else tf, fit.design, published, fit.params["random_state"]
        )

    def _transform(self, result: Result, experiment: Experiment) -> np.ndarray:
        if not experiment.layout.stimulated.any():  # at rest by definition
            return np.zeros((len(experiment.samples), len(result.sources)))
        experiment = experiment.without_ruined()[0]
        tfs = [self.learned(result, tf) for tf in result.sources]
        return np.column_stack([tf.inferred_drive(experiment).at_samples() * tf.unit for tf in tfs])

    def predict_expression(
        self,
        adata: AnnData | None = None,
        *,
        activity: pd.Series | None = None,
        genes: Sequence[str] | None = None,
        tf: str | None = None,
        group: str | None = None,
    ) -> AnnData:
        """Expected expression with 95% intervals, in an experiment or under an activity curve.

        Parameters
        ----------
        adata
            The fitted experiment, or a new one in which at least the training genes were measured. Its other genes
            are not looked at, but for normalisation.
        activity
            Instead: a curve indexed by time, in the units that `transform` gives. It is linear between its points.
        genes
            By id or symbol; by default all that `predict` lists for the TF.
        tf, group
            Which, if the fit has several.

        Returns
        -------
        Samples (or times) x genes, unlogged and on the fitted experiment's level, with the layers `low`, `high` and
        `log2_fold_change` (against the resting level).

        Examples
        --------
        >>> import pandas as pd, tfnet as tn
        >>> hvdm = tn.HVDMFit(**tn.datasets.example_arguments()).fit(tn.datasets.example())
        >>> hvdm.predict_expression(activity=pd.Series([0, 500, 0], index=[0, 1, 4])).shape
        (3, 1000)
        """
        learned = self.learned(self._fitted().result(group), tf)
        edges = learned.edges(genes)
        if adata is None and activity is not None:
            drive = learned.given_drive(activity)
            obs = pd.DataFrame(
                {"time": activity.index.to_numpy(dtype=float)}, index=activity.index.astype(str).rename(None)
            )
            return learned.expression(drive, edges, obs, None)
        if adata is None or activity is not None:
            raise TfnetError("Give predict_expression either an experiment or activity=.")
        experiments = Experiment.by_group(adata)
        if len(experiments) > 1 and group not in experiments:
            raise TfnetError(f"Choose with group= from {examples(experiments, 12)}.")
        experiment = experiments[group or ""] if len(experiments) > 1 else next(iter(experiments.values()))
        seen = learned.result.info["fingerprint"] == experiment.fingerprint
        obs, experiment = adata.obs.loc[experiment.samples], experiment.without_ruined(warn=not seen)[0]
        drive = learned.fitted_drive() if seen else learned.inferred_drive(experiment)
        predicted = learned.expression(drive, edges, obs, experiment if seen else None)
        return predicted[adata.obs_names[adata.obs_names.isin(obs.index)]].copy()


def _run(analysis: Analysis, jobs: list[Job], published: bool) -> list[Outcome | NoResponse]:
    outcomes: list[Outcome | NoResponse] = []
    with threadpool_limits(1, "blas"):
        for job in jobs:
            try:
                outcomes.append(analysis.fit_as_published(job) if published else analysis.fit(job))
            except NoResponse as failure:
                outcomes.append(failure)
    return outcomes
