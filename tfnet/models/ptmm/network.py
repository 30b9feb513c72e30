"""The default method's network: activities, evidence and calibration in turn, until the activities settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.calibration import TRUSTING, WARY, Calibration, Clues, base_log_odds
from tfnet.models.ptmm.edges import Pairs, Prior, covered_genes
from tfnet.models.ptmm.factors import Activities, Factors, Support
from tfnet.models.ptmm.neighbours import neighbour_scores
from tfnet.models.ptmm.noise import Profiles, squares
from tfnet.models.ptmm.scan import scan

_FIRST_STEPS = 8
_STEPS = 3
_RECRUIT = -0.5  # the log odds from which a new edge informs the activities
_CHANCE_SPREAD = 2.0
MIN_PROBABILITY = 0.005
MAX_NEW_EDGES = 50


@dataclass(frozen=True)
class Network:
    """A fitted network.

    Attributes
    ----------
    pairs
        The prior's edges and all others that are not negligible.
    log_odds, weight, weight_sd
        For each pair. The weight is the one that the edge has if it exists.
    supported
        For each TF, the probability that its regulon is better than a random set of genes.
    changes
        How far the activities moved in each round.
    """

    pairs: Pairs
    log_odds: np.ndarray
    weight: np.ndarray
    weight_sd: np.ndarray
    supported: np.ndarray
    factors: Factors
    profiles: Profiles
    calibration: Calibration
    changes: list[float]
    converged: bool


def fit_network(
    profiles: Profiles, given: Prior, max_iter: int, tol: float, rng: np.random.Generator, tick: Callable[[], object]
) -> Network:
    """Learn the edges. `tick` is called after each round."""
    prior = given.without_loops()
    known = prior.pairs
    neighbours = neighbour_scores(profiles.white, known)
    draws = rng.random(known.shape, dtype=np.float32)
    base, nothing = base_log_odds(known), sparse.csr_array(known.shape)
    support = Support(known, 1 + np.log(prior.confidence), prior.sign)
    factors = Factors.start(profiles, support)
    activities = factors.activities(profiles)
    changes: list[float] = []
    calibration = None
    before = np.zeros(1)
    for iteration in range(max_iter):
        for step in range(_STEPS if iteration else _FIRST_STEPS):
            factors = factors.improve(profiles, activities, support)
            activities = factors.activities(profiles)
            # Unless the TFs explain the genes, what they fit is largely shared noise, and must stay in its estimate.
            if step == 1 and iteration in (1, 2) and calibration and calibration.reading is TRUSTING:
                profiles = profiles.refit(activities.fitted(factors.noise_sd) @ profiles.noise.colouring)
                activities = factors.activities(profiles)
        after = activities.mean[:-1] @ profiles.noise.colouring
        changes.append(_change(before, after))
        before = after
        blind = scan(profiles, factors, activities, base, nothing)
        clues = Clues(blind.evidence, neighbours)
        calibration = Calibration.fit(prior, clues, draws, calibration if iteration > 1 else None)
        tick()
        if converged := changes[-1] < tol or not calibration.supported:
            break
        support = _support(calibration, clues)

    assert calibration is not None
    labels = known.matrix(calibration.label_log_odds() - np.log1p(-calibration.recall))
    informed = scan(profiles, factors, activities, base, labels)
    log_odds = calibration.posterior(replace(clues, evidence=informed.evidence))
    log_odds[prior.loops.index] = base[prior.loops.tf] + np.log1p(-calibration.recall)
    untested = given.pairs.take(given.own_gene[given.pairs.tf] == given.pairs.gene)
    log_odds[untested.index] = np.log(1 / calibration.false - 1)
    pairs = _worth_reporting(log_odds, given.pairs)
    sign = pairs.read(given.pairs, given.sign)
    lean = np.where(sign == 0, factors.lean[pairs.tf], factors.trust * sign)
    weight, variance, _ = slab.moments(informed.product[pairs.index], informed.norm[pairs.index], lean)
    unit = informed.noise_sd[pairs.gene]
    supported = np.full(len(base), float(calibration.supported))
    if calibration.reading is WARY:
        supported = _enrichment(blind.similarity, prior, factors.lean)
    return Network(
        pairs,
        log_odds[pairs.index].astype(float),
        weight * unit,
        np.sqrt(variance) * unit,
        supported,
        factors,
        profiles,
        calibration,
        changes,
        converged,
    )


def _enrichment(similarity: np.ndarray, prior: Prior, lean: np.ndarray) -> np.ndarray:
    """The probability that each TF's prior targets follow its activity better than other genes do.

    With free weights, any set of genes can reproduce a response that many genes share.
    """
    pairs, others = prior.pairs, similarity[covered_genes(prior.pairs)]
    own = similarity[pairs.index].astype(float)
    sign = np.where(prior.sign == 0, np.sign(lean)[pairs.tf], prior.sign)
    scores = []
    for mine, theirs, direction in ((own, others, sign), (own**2, others**2, 1)):
        excess = pairs.per_tf(direction * (mine - theirs.mean(axis=0)[pairs.tf]))
        scores.append(excess / (np.sqrt(pairs.per_tf()) * theirs.std(axis=0) + 1e-12))
    # A pair of targets counts for both of them, so chance gives a score more than a standard normal's spread.
    z, shifts = np.array(scores) / _CHANCE_SPREAD, np.array([1.5, 2.5, 4.0])[:, None, None]
    return expit(logsumexp(shifts * z - shifts**2 / 2, axis=(0, 1)) - np.log(6))


def _change(before: np.ndarray, after: np.ndarray) -> float:
    """One less the correlation of each TF's activity with its last, averaged with the activities' sizes."""
    if before.shape != after.shape:
        return 1.0
    size = np.sqrt(squares(before) * squares(after))
    return float(1 - (np.einsum("kn,kn->", before, after) + 1e-3) / (size.sum() + 1e-3))


def _support(calibration: Calibration, clues: Clues) -> Support:
    prior, log_odds = calibration.prior, calibration.posterior(clues)
    likely = log_odds > _RECRUIT
    likely[prior.pairs.index] = True
    likely[prior.loops.index] = False
    pairs = Pairs.where(likely)
    # The regression will weigh the gene's expression again, so that part of the odds is taken out.
    rest = log_odds[pairs.index] - calibration.from_expression(clues.evidence[pairs.index])
    return Support(pairs, np.minimum(rest, 3).astype(float), pairs.read(prior.pairs, prior.sign))


def _worth_reporting(log_odds: np.ndarray, known: Pairs) -> Pairs:
    keep = log_odds > np.log(MIN_PROBABILITY / (1 - MIN_PROBABILITY))
    if len(crowded := np.flatnonzero(keep.sum(axis=1) > MAX_NEW_EDGES)):
        rows = log_odds[crowded]
        keep[crowded] = rows >= np.partition(rows, -MAX_NEW_EDGES, axis=1)[:, -MAX_NEW_EDGES, None]
    keep[np.arange(len(keep)), log_odds.argmax(axis=1)] = True
    keep[known.index] = True
    return Pairs.where(keep)
