"""Which TFs follow their own mRNA, by marginal likelihood, and the activity that results."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from tfnet.models.ptmm.walks import Walks

# The slope of activity on mRNA, both of unit variance. Its mean is shared by the unmodified TFs, and learned.
_AGREEMENTS = np.array([0.3, 0.5, 0.7, 0.85, 0.97])
_AGREEMENT_SD = 0.2
_INVERTED = -0.9
_CHANCE_SDS = np.array([0.03, 0.07, 0.12, 0.2, 0.3, 0.45])
_SHARES = np.linspace(0.025, 0.975, 20)


@dataclass(frozen=True)
class Switches:
    """For each TF, and for all of them together.

    Attributes
    ----------
    probability, confidence
        That the TF is modified; and the log ratio of the likelihoods for and against.
    detected, trust
        The probability that its targets move together beyond noise; and the same, but 0 without an mRNA.
    slope
        The prior mean of the activity's slope on its mRNA, if unmodified; negative if the activity is upside down.
    denoised
        Whether activities follow the mRNA's smooth part better than its raw values.
    lag, agreement, share
        Hours from mRNA to activity; the usual slope of an unmodified TF; the share of modified TFs.
    """

    probability: np.ndarray
    confidence: np.ndarray
    detected: np.ndarray
    trust: np.ndarray
    slope: np.ndarray
    lag: float
    denoised: bool
    agreement: float
    share: float


@dataclass(frozen=True)
class Curves:
    """TFs x samples, relative to the reference.

    Attributes
    ----------
    activity, variance
        Averaged over both positions of the switch.
    unaided
        The activity that the targets alone show.
    mrna, mrna_scale
        The earlier mRNA, and the factor that has brought it to the activity's scale.
    flip
        -1 for each TF whose activity was turned over to agree with its mRNA, else 1.
    """

    activity: np.ndarray
    variance: np.ndarray
    unaided: np.ndarray
    mrna: np.ndarray
    mrna_scale: np.ndarray
    flip: np.ndarray


def _with_slope(walks: Walks, fit: tuple[np.ndarray, np.ndarray], mean: float | np.ndarray, sd: float) -> np.ndarray:
    """TFs x variance grid log likelihood, with a Gaussian slope integrated out."""
    product, norm = fit
    inflation = 1 + sd**2 * norm
    gain = (sd**2 * product**2 + 2 * mean * product - mean**2 * norm) / inflation
    return walks.log_likelihood + 0.5 * (gain - np.log(inflation))


def _total(logs: np.ndarray) -> np.ndarray:
    """`logsumexp` over the variance grid, without its overhead."""
    top = logs.max(axis=-1)
    return top + np.log(np.exp(logs - top[..., None]).sum(axis=-1))


def _evidence(walks: Walks, fits: list[tuple[np.ndarray, np.ndarray]], mean: float, sd: float) -> np.ndarray:
    """Predictors x TFs log marginal likelihood of a slope near `mean`."""
    prior = walks.grid_prior(1.04 - mean**2)
    return np.array([_total(_with_slope(walks, fit, mean, sd) + prior) for fit in fits])


def _chance_sd(walks: Walks, mrna: np.ndarray) -> float:
    """How far activities follow the mRNA of other TFs: the agreement that a shared response gives by chance."""
    tfs, fits = np.flatnonzero(mrna.any(axis=1)), []
    for shift in range(1, min(len(tfs), 4)):
        decoys = np.zeros_like(mrna)
        decoys[tfs] = mrna[np.roll(tfs, shift)]
        fits.append(walks.regress(walks.predictor(decoys)))
    scores = [_evidence(walks, fits, 0, sd).sum() / max(len(fits), 1) for sd in _CHANCE_SDS]
    return float(softmax(scores) @ _CHANCE_SDS)


def infer_switches(
    walks: Walks,
    mrna: np.ndarray,
    reversible: np.ndarray,
    supported: np.ndarray,
    prior: float | np.ndarray | None = None,
    lag: float | None = None,
) -> Switches:
    """Weigh following the mRNA against ignoring it, over a grid of lags, agreements and shares of modified TFs.

    Parameters
    ----------
    mrna
        TFs x samples; a row of zeros for a TF without one.
    reversible
        Whether each TF's sign is a mere convention, which its mRNA may overrule.
    supported
        The probability that each regulon is better than a random set of genes.
    prior, lag
        The probability of being modified and the lag, where they are not to be learned.
    """
    frame = walks.frame
    lags = np.array([lag or 0.0])
    if lag is None:
        lags = np.unique([0, frame.steps.min(), *np.median(frame.steps) * np.array([0.25, 0.5, 1, 2])])
    # What changes from one sample to the next may be noise in the mRNA, or be real and pass on to the activity.
    versions, delays = (mrna, walks.denoise(mrna)), [frame.lagged(hours).T for hours in lags]
    fits = [walks.regress(walks.predictor(version @ delay)) for version in versions for delay in delays]
    moving = _total(walks.log_likelihood) - np.log(walks.log_likelihood.shape[1])
    detected = supported * expit(moving - walks.log_likelihood_at_rest - 1)

    # Axes: predictor, agreement, TF. Only close agreement can show that an activity is upside down.
    reversal = np.where(reversible, 0.3, 1e-6)
    ignoring = _evidence(walks, fits, 0, _chance_sd(walks, versions[1]))[:, None]
    upright = np.stack([_evidence(walks, fits, mean, _AGREEMENT_SD) for mean in _AGREEMENTS], axis=1)
    upright += np.log1p(-reversal)
    inverted = _evidence(walks, fits, _INVERTED, 0.1)[:, None] + np.log(reversal)
    following = np.logaddexp(upright, inverted)

    # An activity that may be mere noise favours neither side.
    trust = detected * mrna.any(axis=1)
    level = np.logaddexp(ignoring, following) - np.log(2)
    with np.errstate(divide="ignore"):
        sure, doubt = np.log(trust), np.log(np.maximum(1 - trust, 1e-300))
        ignoring, following = (np.logaddexp(side - level + sure, doubt)[:, :, None] for side in (ignoring, following))
        # A third axis: the share of modified TFs.
        shares = _SHARES[:, None] if prior is None else np.atleast_2d(prior)
        if_modified = ignoring + np.log(shares)
        either = np.logaddexp(if_modified, following + np.log1p(-shares))
    log_weights = (either + (trust * level)[:, :, None]).sum(axis=-1) + 2 * np.log(_AGREEMENTS)[:, None]
    if prior is None:
        log_weights += 0.5 * np.log(_SHARES) + 2.5 * np.log1p(-_SHARES)  # a beta prior with a mean of 0.3
    log_weights = (log_weights - logsumexp(log_weights))[..., None]
    weights, grid = np.exp(log_weights), (0, 1, 2)
    best_fit, best_agreement = np.unravel_index(weights.sum(axis=(2, 3)).argmax(), upright.shape[:2])
    turned = inverted[best_fit, 0] > upright[best_fit, best_agreement]
    others = log_weights - either
    return Switches(
        np.clip((weights * np.exp(if_modified - either)).sum(axis=grid), 0, 1),
        (logsumexp(others + ignoring, axis=grid) - logsumexp(others + following, axis=grid)) * (trust > 0),
        detected,
        trust,
        np.where(turned, _INVERTED, _AGREEMENTS[best_agreement]),
        float(lags[best_fit % len(lags)]),
        bool(best_fit >= len(lags)),
        float(_AGREEMENTS[best_agreement]),
        float((weights * shares.mean(axis=-1, keepdims=True)).sum()),
    )


def infer_curves(walks: Walks, mrna: np.ndarray, switches: Switches) -> Curves:
    """The activities, helped by the mRNA as far as they follow it."""
    frame = walks.frame
    earlier = (walks.denoise(mrna) if switches.denoised else mrna) @ frame.lagged(switches.lag).T
    predictor, centre = walks.predictor(earlier), switches.slope[:, None]
    product, norm = fit = walks.regress(predictor)
    grid_weights = softmax(_with_slope(walks, fit, centre, _AGREEMENT_SD), axis=1)
    slope = (grid_weights * (centre + _AGREEMENT_SD**2 * product) / (1 + _AGREEMENT_SD**2 * norm)).sum(axis=1)
    aided, aided_variance = walks.posterior(slope[:, None] * predictor, grid_weights)
    unaided, unaided_variance = walks.posterior(np.zeros_like(mrna), softmax(walks.log_likelihood, axis=1))
    mix = ((1 - switches.probability) * switches.trust)[:, None]
    flip = np.where((centre < 0) & (mix > 0.8), -1.0, 1.0)
    return Curves(
        flip * (mix * aided + (1 - mix) * unaided),
        mix * aided_variance + (1 - mix) * unaided_variance + mix * (1 - mix) * (aided - unaided) ** 2,
        flip * unaided,
        predictor @ frame.reference.T,
        walks.scale(earlier),
        flip[:, 0],
    )
