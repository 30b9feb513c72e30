"""The default method's network: activities, evidence and calibration in turn, until the activities settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import expit

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.calibration import TRUSTING, Calibration, Clues, base_log_odds
from tfnet.models.ptmm.edges import Pairs, Prior
from tfnet.models.ptmm.factors import Activities, Factors, Support
from tfnet.models.ptmm.neighbours import neighbour_scores
from tfnet.models.ptmm.noise import Profiles, squares
from tfnet.models.ptmm.scan import Scan, scan

_FIRST_STEPS = 8
_STEPS = 3
_RECRUIT = -0.5  # the log odds from which a new edge informs the activities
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
    changes
        How far the activities moved in each round.
    """

    pairs: Pairs
    log_odds: np.ndarray
    weight: np.ndarray
    weight_sd: np.ndarray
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
        clues = Clues(blind.evidence, _similarity(blind), neighbours)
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
    return Network(
        pairs,
        log_odds[pairs.index].astype(float),
        weight * unit,
        np.sqrt(variance) * unit,
        factors,
        profiles,
        calibration,
        changes,
        converged,
    )


def _similarity(found: Scan) -> np.ndarray:
    """On the scale of a standard normal score."""
    return found.similarity / (found.similarity[:: -(-len(found.similarity) // 2000)].std() + np.float32(0.02))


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
