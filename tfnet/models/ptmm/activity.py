"""From a network to activities on a stated scale, in the experiment that taught it or in a new one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from tfnet.models.ptmm.edges import Prior
from tfnet.models.ptmm.factors import Activities, moderated_sd
from tfnet.models.ptmm.frame import averaging
from tfnet.models.ptmm.network import Network
from tfnet.models.ptmm.noise import Profiles, squares
from tfnet.models.ptmm.switch import Curves, Switches, infer_curves, infer_switches
from tfnet.models.ptmm.walks import Walks

_TRANSFER_STEPS = 8
_GAPPY = 0.25  # gaps are filled from the TFs once a course lacks this share of the targets, for this share of TFs
_BLIND = 0.25  # with less than this share of its targets in a sample, an activity may be anything
_REFILLS = 12
_TANGLED = 0.8  # the posterior correlation from which two activities cannot be told apart


@dataclass(frozen=True)
class Dynamics:
    """The TFs' activities and switches.

    Attributes
    ----------
    unit
        For each TF, what the network's weights are divided by to suit `curves.activity`.
    twin
        The TF that each one cannot be told apart from, or -1.
    gap_variance
        TFs x samples: the noise in the difference between activity and mRNA.
    """

    switches: Switches
    curves: Curves
    unit: np.ndarray
    twin: np.ndarray
    gap_variance: np.ndarray


def infer_dynamics(network: Network, prior: Prior, modified_share: float | None) -> Dynamics:
    """Scale each activity so that its targets' weights have a mean square of 1, and set its sign.

    The sign agrees with the prior's signs. Without any, it agrees with an mRNA that the activity follows closely,
    or else makes most targets activated.
    """
    factors, profiles = network.factors, network.profiles
    pairs, sign = factors.support.pairs, factors.support.sign
    typical = np.median(factors.noise_sd)
    size = pairs.per_tf(factors.weight**2 / np.maximum(factors.probability, 1e-12)) + 0.1 * typical**2
    direction = np.sign(factors.weight) * factors.probability
    signed = pairs.per_tf(np.abs(sign)) > 0
    vote = np.where(signed, pairs.per_tf(direction * sign), pairs.per_tf(direction))
    unit = np.sqrt(size / (pairs.per_tf(factors.probability) + 0.1)) * np.where(vote < 0, -1, 1)
    profiles, activities = _fill_from_targets(profiles, factors.activities, factors.noise_sd)
    twin = _twins(activities, prior)
    switches, curves = _switches(
        profiles, activities, unit, prior.own_gene, ~signed, network.supported, modified_share, None, twin
    )
    # The error of measurement is what a gene's other values cannot predict. It shows in the quietest genes, since
    # the others' noise includes their unknown regulators.
    own_precision = np.diag(profiles.noise.precision)
    sample_noise = profiles.frame.reference**2 @ (1 / np.maximum(own_precision, 0.1 * own_precision.mean()))
    mrna_noise = np.outer((curves.mrna_scale * np.quantile(factors.noise_sd, 0.25)) ** 2, sample_noise)
    return Dynamics(switches, curves, unit * curves.flip, twin, curves.variance + mrna_noise)


def transfer(
    profiles: Profiles,
    weights: sparse.csr_array,
    own_gene: np.ndarray,
    modified: np.ndarray,
    supported: np.ndarray,
    lag: float,
    linear: bool,
) -> np.ndarray:
    """TFs x samples activity in a new experiment, with learned weights, switches and lag.

    `linear` says that the network explained most of what the genes shared, so that noise is what it leaves.
    """
    noise_sd = moderated_sd(squares(profiles.white), profiles.freedom, squares(profiles.white))
    n_tfs = weights.shape[1]
    power = np.append(np.ones(n_tfs), 0.01) * np.median(noise_sd) ** 2

    def solve(profiles: Profiles) -> Activities:
        return Activities.solve(profiles.white, weights, noise_sd, power, sparse.csr_array(weights.shape))

    for step in range(_TRANSFER_STEPS):
        activities = solve(profiles)
        fitted = activities.fitted(noise_sd)
        unexplained = squares(profiles.white - fitted)
        noise_sd = moderated_sd(unexplained, profiles.freedom * (1 - activities.leverage), squares(profiles.white))
        power = activities.learned_power()
        if linear and step == _TRANSFER_STEPS // 2:
            profiles = profiles.refit(fitted @ profiles.noise.colouring)
    profiles, activities = _fill_from_targets(profiles, solve, noise_sd)
    fixed, no_twin = np.zeros(n_tfs, dtype=bool), np.full(n_tfs, -1)
    return _switches(profiles, activities, np.ones(n_tfs), own_gene, fixed, supported, modified, lag, no_twin)[
        1
    ].activity


def _seen(profiles: Profiles, activities: Activities) -> np.ndarray:
    """TFs x samples: the share of the targets' information that was observed."""
    information = activities.loadings[:, :-1].power(2).T.astype(np.float32)
    return 1 - (information @ profiles.missing) / (information.sum(axis=1)[:, None] + 1e-30)


def _fill_from_targets(
    profiles: Profiles, solve: Callable[[Profiles], Activities], noise_sd: np.ndarray
) -> tuple[Profiles, Activities]:
    """A gene that a whole course lacks is first filled in as flat, which dilutes its TFs' activity there."""
    activities = solve(profiles)
    by_course = _seen(profiles, activities) @ averaging(profiles.frame.layout.course).T
    for _ in range(_REFILLS if (by_course < 1 - _GAPPY).mean(axis=0).max() > _GAPPY else 0):
        profiles = profiles.refill(activities.fitted(noise_sd) @ profiles.noise.colouring)
        activities = solve(profiles)
    return profiles, activities


def _switches(
    profiles: Profiles,
    activities: Activities,
    unit: np.ndarray,
    own_gene: np.ndarray,
    reversible: np.ndarray,
    supported: np.ndarray,
    modified: float | np.ndarray | None,
    lag: float | None,
    twin: np.ndarray,
) -> tuple[Switches, Curves]:
    # Dividing by the resolved share takes the white prior out again, to make room for the one in time.
    resolved = activities.resolved[:-1]
    observed = activities.mean[:-1] * (unit / resolved)[:, None]
    noise = np.diag(activities.covariance)[:-1] * unit**2 / resolved
    frame = profiles.frame
    mrna = np.where(own_gene[:, None] >= 0, frame.response(profiles.values[own_gene]), 0)
    # Replicates that agree are one piece of evidence for the switch, yet each keeps its own activity.
    separate, shared = Walks.of(observed, noise, profiles.noise, frame)
    switches = infer_switches(shared, mrna * (twin < 0)[:, None], reversible, supported, modified, lag)
    curves = infer_curves(separate, mrna, switches)

    # Where the targets show nothing, or cannot say whose it is, the activity may be anything that a gene might do.
    some = profiles.values[:: -(-len(profiles.values) // 2000)]
    usual = ((frame.response(some) @ frame.reference.T) ** 2).mean()
    unknown = np.where(twin < 0, 1 - switches.detected, 1)[:, None] * (usual + curves.activity**2)
    seen = _seen(profiles, activities) @ frame.same_time
    variance = curves.variance / np.maximum(seen, 0.05) + unknown + usual * np.maximum(1 - seen / _BLIND, 0)
    activity = frame.bridged(curves.activity * np.maximum(switches.detected, 0.05)[:, None])
    return switches, replace(curves, activity=activity, variance=variance)


def _twins(activities: Activities, prior: Prior) -> np.ndarray:
    """The same targets in the prior, or activities whose errors mirror each other."""
    covariance = activities.covariance[:-1, :-1]
    spread = np.sqrt(np.diag(covariance))
    tangle = np.abs(covariance) / np.outer(spread, spread)
    pairs = prior.pairs
    targets = pairs.matrix(np.ones(len(pairs)))
    shared, size = (targets.T @ targets).toarray(), pairs.per_tf()
    tangle[(shared == size) & (shared == size[:, None]) & (shared > 0)] = 1
    np.fill_diagonal(tangle, 0)
    return np.where(tangle.max(axis=1) > _TANGLED, tangle.argmax(axis=1), -1)
