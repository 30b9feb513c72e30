"""The default method's network: activities, evidence and calibration in turn, until the activities settle."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit, logsumexp

from tfnet.models.ptmm import slab
from tfnet.models.ptmm.calibration import TRUSTING, WARY, Calibration
from tfnet.models.ptmm.edges import Pairs, Prior
from tfnet.models.ptmm.factors import Factors, Support
from tfnet.models.ptmm.neighbours import neighbour_scores
from tfnet.models.ptmm.noise import Profiles, squares
from tfnet.models.ptmm.scan import Scanner

_FIRST_STEPS = 5
_STEPS = 3
_RECRUIT = 0.0  # the log odds from which a new edge informs the activities
_CHANCE_SPREAD = 2.0
_JOINT_SHARES = np.linspace(0, 0.6, 61)
_TEACHING_PAIRS = 2_500_000  # the most that the calibration sees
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
    neighbours = neighbour_scores(profiles.white, prior)
    teachers = np.flatnonzero(prior.covered)
    teachers = teachers[:: -(-len(teachers) * prior.pairs.shape[1] // _TEACHING_PAIRS)]
    draws = rng.random((len(teachers), prior.pairs.shape[1]), dtype=np.float32)
    support = Support(prior.pairs, 1 + np.log(prior.confidence), prior.sign)
    factors = Factors.start(profiles, support)
    activities = factors.activities(profiles)
    changes: list[float] = []
    calibration = None
    before = np.zeros(1)
    for iteration in range(max_iter):
        for step in range(_STEPS if iteration else _FIRST_STEPS):
            factors = factors.improve(profiles, activities, support)
            # Unless the TFs explain the genes, what they fit is largely shared noise, and must stay in its estimate.
            if step == 1 and iteration in (1, 2) and calibration and calibration.reading is TRUSTING:
                fitted = factors.activities(profiles).fitted(factors.noise_sd)
                profiles = profiles.refit(fitted @ profiles.noise.colouring)
            activities = factors.activities(profiles)
        after = activities.mean[:-1] @ profiles.noise.colouring
        changes.append(_change(before, after))
        before = after

        scanner = Scanner(profiles, factors, activities)
        scans = [scanner.scan(genes, prior.base_log_odds) for genes in scanner.blocks(teachers)]
        evidence, similarity = np.vstack([s.evidence for s in scans]), np.vstack([s.similarity for s in scans])
        calibration = Calibration.fit(prior, neighbours, teachers, evidence, draws, calibration, iteration < 2)
        edges = _weigh(scanner, calibration, given, support.pairs)
        tick()
        if converged := changes[-1] < tol or not calibration.supported:
            break
        # No edge leaves the support, so the rounds cannot cycle. One that the data reject loses its weight.
        keep = (edges.log_odds > _RECRUIT) | (edges.pairs.read(support.pairs, np.ones(len(support.pairs))) > 0)
        keep &= prior.own_gene[edges.pairs.tf] != edges.pairs.gene
        pairs = edges.pairs.take(keep)
        support = Support(pairs, np.minimum(edges.other_log_odds[keep], 3), pairs.read(prior.pairs, prior.sign))

    assert calibration is not None
    pairs = edges.pairs
    sign = pairs.read(given.pairs, given.sign)
    lean = np.where(sign == 0, factors.lean[pairs.tf], factors.trust * sign)
    weight, variance, _ = slab.moments(edges.product, edges.norm, lean)
    supported = np.full(pairs.shape[1], float(calibration.supported))
    if calibration.reading is WARY:
        supported = _enrichment(prior.pairs.read(pairs, edges.similarity), similarity, prior, factors.lean)
    return Network(
        pairs,
        _spare_prior(edges, factors, calibration) if calibration.reading is TRUSTING else edges.log_odds,
        weight * edges.noise_sd,
        np.sqrt(variance) * edges.noise_sd,
        supported,
        factors,
        profiles,
        calibration,
        changes,
        converged,
    )


@dataclass(frozen=True)
class _Edges:
    """A `Scan` at some pairs, with their log odds: in all, and without the gene's expression."""

    pairs: Pairs
    log_odds: np.ndarray
    other_log_odds: np.ndarray
    product: np.ndarray
    norm: np.ndarray
    similarity: np.ndarray
    noise_sd: np.ndarray


def _weigh(scanner: Scanner, calibration: Calibration, given: Prior, support: Pairs) -> _Edges:
    """Score all pairs, block by block, and keep those in the prior, in the support, or not negligible."""
    n_genes, base = given.pairs.shape[0], calibration.prior.base_log_odds
    unlisted = np.log1p(-calibration.recall)
    parts = []
    for genes in scanner.blocks(np.arange(n_genes)):
        # The search must not be shy of unlisted TFs: what it leaves unexplained is taken for the gene's noise.
        expected = np.tile(base.astype(np.float32), (len(genes), 1))
        known, which = calibration.prior.pairs.of_genes(genes)
        expected[known.index] += calibration.label_log_odds[which] - unlisted
        scan = scanner.scan(genes, expected)
        log_odds = calibration.posterior(genes, scan.evidence)

        listed, loops = given.pairs.of_genes(genes)[0], given.loops.of_genes(genes)[0]
        in_prior = loops.read(listed, np.ones(len(listed))) > 0
        log_odds[loops.index] = np.where(
            in_prior, -logit(calibration.false), given.loop_log_odds + unlisted * given.covered[genes[loops.gene]]
        )
        keep = _not_negligible(log_odds)
        keep[listed.index] = keep[support.of_genes(genes)[0].index] = True
        at = Pairs.where(keep).index
        # The regression will weigh the gene's expression again, so that part of the odds is taken out.
        other = log_odds[at] - calibration.from_expression(scan.evidence[at])
        numbers = [log_odds[at], other, scan.product[at], scan.norm[at], scan.similarity[at], scan.noise_sd[at[0]]]
        parts.append([genes[at[0]], at[1], *numbers])
    gene, tf, *columns = map(np.concatenate, zip(*parts, strict=True))
    return _Edges(Pairs(gene, tf, given.pairs.shape), *(column.astype(float) for column in columns))


def _spare_prior(edges: _Edges, factors: Factors, calibration: Calibration) -> np.ndarray:
    """The log odds, once the prior's edges fall no further on average than its false share accounts for.

    With few samples many TFs look alike, and the scan, which moves one TF at a time, misses that a gene's prior
    regulators fit it together. The joint regression on the support sees that, so it gets the least say that is enough.
    """
    support, known = factors.support, calibration.prior.pairs
    listed = edges.pairs.read(known, np.ones(len(known))) > 0
    evidence = edges.pairs.read(support.pairs, logit(np.clip(factors.probability, 1e-12, 1 - 1e-12)) - support.log_odds)
    scanned, joint = edges.log_odds[listed], (edges.other_log_odds + calibration.from_expression(evidence))[listed]
    log_odds = edges.log_odds.copy()
    for share in _JOINT_SHARES:
        log_odds[listed] = scanned + share * (joint - scanned)
        if expit(log_odds[listed]).mean() >= 1 - calibration.false:
            break
    return log_odds


def _enrichment(own: np.ndarray, others: np.ndarray, prior: Prior, lean: np.ndarray) -> np.ndarray:
    """The probability that each TF's prior targets follow its activity better than other genes do.

    With free weights, any set of genes can reproduce a response that many genes share. `own` holds the similarity of
    each prior edge, and `others` that of genes x TFs.
    """
    pairs = prior.pairs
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


def _not_negligible(log_odds: np.ndarray) -> np.ndarray:
    keep = log_odds > logit(MIN_PROBABILITY)
    if len(crowded := np.flatnonzero(keep.sum(axis=1) > MAX_NEW_EDGES)):
        rows = log_odds[crowded]
        keep[crowded] = rows >= np.partition(rows, -MAX_NEW_EDGES, axis=1)[:, -MAX_NEW_EDGES, None]
    keep[np.arange(len(keep)), log_odds.argmax(axis=1)] = True
    return keep
