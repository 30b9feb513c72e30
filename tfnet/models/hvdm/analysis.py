"""One TF from start to finish: train, rank, screen."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, log_expit

from tfnet.models.hvdm import published
from tfnet.models.hvdm.basis import ActivityBasis
from tfnet.models.hvdm.kinetics import RatePrior
from tfnet.models.hvdm.mixture import false_discovery_rates
from tfnet.models.hvdm.null import Null
from tfnet.models.hvdm.profiles import Profiles
from tfnet.models.hvdm.ranking import Binding, Ranker
from tfnet.models.hvdm.screen import RATES, Columns, Screen, classify, noise_prior
from tfnet.models.hvdm.training import Trainer, Training

MIN_PROBABILITY = 0.01
_BRIEF_SWEEPS, _CROWDED_SWEEPS = 24, 256
_ACTIVE_LOG_ODDS = -2.0  # that a TF of the prior is active, before its targets are seen


@dataclass(frozen=True)
class Job:
    """A TF's training genes, the reference first, with their known decay rates (or NaN) and signs (or 0).

    Attributes
    ----------
    chosen
        Whether the genes were picked from the prior, one TF among many. Such a fit doubts that the TF is active at
        all, samples only briefly if it is not, and leaves out the genes of negligible probability.
    """

    genes: np.ndarray
    anchors: np.ndarray
    signs: np.ndarray
    binding: Binding | None
    chosen: bool
    seed: list[int] | None


@dataclass(frozen=True)
class Outcome:
    """The training, and the screen's columns for `genes`."""

    training: Training
    genes: np.ndarray
    columns: Columns
    evidence: float
    active_probability: float = np.nan


@dataclass(frozen=True)
class Analysis:
    """One experiment's data, and what all its TFs share. With `many` TFs, the chains have a fixed length."""

    data: Profiles
    many: bool = False

    @cached_property
    def basis(self) -> ActivityBasis:
        return ActivityBasis.of(self.data.layout)

    @cached_property
    def ranker(self) -> Ranker:
        return Ranker(Null.of(self.data, self.basis.clock), self.basis.clock, self.data.layout)

    def fit(self, job: Job) -> Outcome:
        rng, course = np.random.default_rng(job.seed), self.data.layout.course
        trainer = Trainer(self.data, self.basis, job.genes, job.anchors, job.signs, rng)
        training = trainer.sample(_BRIEF_SWEEPS) if job.chosen else trainer.converge()
        data, clock = trainer.data, training.clock
        rates = RatePrior.given(clock, training.estimates["degradation"])
        ranking = self.ranker.rank(training.curves[course], rates, job.genes, job.binding)
        score, probability, genes = ranking.score, ranking.probability, np.arange(len(data.values))
        active = ranking.evidence + _ACTIVE_LOG_ODDS if job.chosen else np.inf
        if job.chosen:
            if active > 0:
                training = trainer.sample(_CROWDED_SWEEPS) if self.many else trainer.converge()
            score = log_expit(active) - np.logaddexp(log_expit(-active), -score)
            probability = probability * expit(active)
            genes = np.union1d(np.flatnonzero(probability >= MIN_PROBABILITY), job.genes)
        fdr = false_discovery_rates(score, probability)

        curves, draws = training.curves[course], training.curve_draws[:, course]
        screen = Screen(data, clock, curves, rates, draws, noise_prior(data, clock, curves, rates), training.state)
        columns = screen.with_saturation(genes, screen.run(genes), np.isin(genes, job.genes[training.used]), rng)
        _insert_training(columns, np.searchsorted(genes, job.genes[training.used]), training)
        columns["target_class"] = classify(columns, 0, np.inf, repression=True)
        ranked = {"score": score, "probability": probability, "fdr": fdr, "delayed_fits": ranking.delayed}
        columns |= {name: values[genes] for name, values in ranked.items()}
        return Outcome(training, genes, columns, ranking.evidence, expit(active) if job.chosen else np.nan)

    def fit_as_published(self, job: Job) -> Outcome:
        data, genes = self.data.without_effects(), np.arange(len(self.data.values))
        rng = np.random.default_rng(job.seed)
        training = published.train_as_published(data, job.genes, job.anchors, rng, not job.chosen)
        columns = Screen(data, training.clock, training.curves[data.layout.course], published.RATE_PRIOR).run(genes)
        _insert_training(columns, job.genes, training)
        columns["target_class"] = classify(columns, *published.PLAUSIBLE_RATES, repression=False)
        columns["score"] = 3 - columns["target_class"] + np.arctan(columns["z"] / 10) / np.pi
        evidence = 0.0
        if job.binding is not None:
            evidence = float(columns["score"][job.binding.genes].mean() - columns["score"].mean())
            evidence *= np.sqrt(len(job.binding.genes)) / (columns["score"].std() + 1e-300)
        if job.chosen:
            genes = np.union1d(np.flatnonzero(columns["target_class"] < 3), job.genes)
        return Outcome(training, genes, {name: values[genes] for name, values in columns.items()}, evidence)


def _insert_training(columns: Columns, rows: np.ndarray, training: Training) -> None:
    """The training genes' rates come from their joint posterior, which has the anchors."""
    for name in RATES:
        low, high = np.quantile(training.draws[name], [0.025, 0.975], axis=(0, 1))
        estimate = columns[name][rows] = training.estimates[name]
        columns[f"{name}_low"][rows], columns[f"{name}_high"][rows] = (
            np.minimum(low, estimate),
            np.maximum(high, estimate),
        )
    columns["model_score"][rows] = training.misfit[training.used]
