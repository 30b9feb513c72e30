"""Which TFs follow their own mRNA, by marginal likelihood, and the activity that results."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logsumexp, softmax

from tfnet.models.ptmm.walks import Walks

# The slope of activity on mRNA, both of unit variance. Its mean is shared by the unmodified TFs, and learned.
_AGREEMENTS = np.array([0.3, 0.5, 0.7, 0.85, 1.0])
_AGREEMENT_SD = 0.2
_CHANCE_SDS = np.array([0.03, 0.07, 0.12, 0.2, 0.3, 0.45])
_SHARES = np.linspace(0.025, 0.975, 20)
_USUAL_SHARE = 0.3


@dataclass(frozen=True)
class Switches:
    """For each TF, and for all of them together.

    Attributes
    ----------
    probability, confidence
        That the TF is modified; and the log ratio of the likelihoods for and against.
    detected
        The probability that its targets move together beyond noise.
    flip
        -1 where the mRNA shows that the activity is upside down, else 1. The activity is already turned.
    activity, variance, unaided, mrna
        TFs x samples. `unaided` comes from the targets alone; `mrna` is lagged, and brought to the activity's scale by about `mrna_scale`.
    lag, agreement, share
        Hours from mRNA to activity; the usual slope of an unmodified TF; the share of modified TFs.
    """

    probability: np.ndarray
    confidence: np.ndarray
    detected: np.ndarray
    flip: np.ndarray
    activity: np.ndarray
    variance: np.ndarray
    unaided: np.ndarray
    mrna: np.ndarray
    mrna_scale: np.ndarray
    lag: float
    agreement: float
    share: float


def _with_slope(walks: Walks, fit: tuple[np.ndarray, np.ndarray], mean: float | np.ndarray, sd: float) -> np.ndarray:
    """TFs x variance grid log likelihood, with a Gaussian slope integrated out."""
    product, norm = fit
    inflation = 1 + sd**2 * norm
    gain = (sd**2 * product**2 + 2 * mean * product - mean**2 * norm) / inflation
    return walks.log_likelihood + 0.5 * (gain - np.log(inflation))


def _average(log_likelihood: np.ndarray) -> np.ndarray:
    """Over the variance grid."""
    top = log_likelihood.max(axis=-1)
    return top + np.log(np.exp(log_likelihood - top[..., None]).mean(axis=-1))


def _chance_sd(walks: Walks, mrna: np.ndarray, testable: np.ndarray) -> float:
    """How far activities follow the mRNA of other TFs: the agreement that shared responses and replicates give."""
    tfs = np.flatnonzero(testable)
    scores = np.zeros(len(_CHANCE_SDS))
    shifts = range(1, min(len(tfs), 4))
    for shift in shifts:
        decoys = np.zeros_like(mrna)
        decoys[tfs] = mrna[np.roll(tfs, shift)]
        fit = walks.regress(walks.predictor(decoys))
        scores += [_average(_with_slope(walks, fit, 0, sd)).sum() / len(shifts) for sd in _CHANCE_SDS]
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
        False where a regulon is no better than a random set of genes, or is another TF's too.
    prior, lag
        The probability of being modified and the lag, where they are not to be learned.
    """
    frame = walks.frame
    testable = mrna.any(axis=1)
    lags = np.array([lag or 0.0])
    if lag is None and len(frame.steps):
        lags = np.unique([0, frame.steps.min(), *np.median(frame.steps) * np.array([0.25, 0.5, 1, 2])])
    predictors = [walks.predictor(mrna @ frame.lagged(hours).T) for hours in lags]
    fits = [walks.regress(predictor) for predictor in predictors]
    chance_sd = _chance_sd(walks, mrna, testable)
    detected = supported * expit(_average(walks.log_likelihood) - walks.log_likelihood_at_rest - 1)

    # Axes: lag, agreement, TF. Only close agreement can show that an activity is upside down.
    reversal = np.where(reversible, 0.3, 1e-6)
    ignoring = np.array([_average(_with_slope(walks, fit, 0, chance_sd)) for fit in fits])[:, None]
    upright = np.array([[_average(_with_slope(walks, fit, b, _AGREEMENT_SD)) for b in _AGREEMENTS] for fit in fits])
    inverted = np.array([_average(_with_slope(walks, fit, -0.9, 0.1)) for fit in fits])[:, None] + np.log(reversal)
    following = np.logaddexp(upright + np.log1p(-reversal), inverted)
    # An activity that may be mere noise favours neither side.
    doubt = np.clip(1 - detected * testable, 1e-300, 1)
    with np.errstate(divide="ignore"):
        total = np.logaddexp(ignoring, following) - np.log(2)
        ignoring, following = (
            np.logaddexp(side - total + np.log1p(-doubt), np.log(doubt)) for side in (ignoring, following)
        )
        shares = _SHARES[:, None] if prior is None else np.atleast_2d(prior)
        if_modified = ignoring[:, :, None] + np.log(shares)
        either = np.logaddexp(if_modified, following[:, :, None] + np.log1p(-shares))
    log_weights = (either + ((1 - doubt) * total)[:, :, None]).sum(axis=-1) + 2 * np.log(_AGREEMENTS)[:, None]
    if prior is None:
        log_weights += np.log(_SHARES) * (5 * _USUAL_SHARE - 1) + np.log1p(-_SHARES) * (4 - 5 * _USUAL_SHARE)
    log_weights = (log_weights - logsumexp(log_weights))[..., None]
    weights = np.exp(log_weights)
    probability = np.clip((weights * np.exp(if_modified - either)).sum(axis=(0, 1, 2)), 0, 1)
    best_lag, best_agreement = np.unravel_index(weights.sum(axis=(2, 3)).argmax(), following.shape[:2])
    confidence = logsumexp(log_weights - either + ignoring[:, :, None], axis=(0, 1, 2))
    confidence -= logsumexp(log_weights - either + following[:, :, None], axis=(0, 1, 2))

    follows = (1 - probability) * testable * detected
    turned = inverted[best_lag, 0] > upright[best_lag, best_agreement] + np.log1p(-reversal)
    flip = np.where(turned & (follows > 0.8), -1.0, 1.0)
    predictor, (product, norm) = predictors[best_lag], fits[best_lag]
    centre = np.where(turned, -0.9, _AGREEMENTS[best_agreement])[:, None]
    grid_weights = softmax(_with_slope(walks, fits[best_lag], centre, _AGREEMENT_SD), axis=1)
    slope = (grid_weights * (centre + _AGREEMENT_SD**2 * product) / (1 + _AGREEMENT_SD**2 * norm)).sum(axis=1)
    aided, aided_variance = walks.posterior(slope[:, None] * predictor, grid_weights)
    unaided, unaided_variance = walks.posterior(np.zeros_like(mrna), softmax(walks.log_likelihood, axis=1))
    mix = follows[:, None]
    activity = mix * aided + (1 - mix) * unaided
    variance = mix * aided_variance + (1 - mix) * unaided_variance + mix * (1 - mix) * (aided - unaided) ** 2
    return Switches(
        probability,
        confidence * testable,
        detected,
        flip,
        activity * flip[:, None],
        variance,
        unaided * flip[:, None],
        predictor @ frame.reference.T,
        walks.scale(mrna),
        float(lags[best_lag]),
        float(_AGREEMENTS[best_agreement]),
        float((weights * shares.mean(axis=-1, keepdims=True)).sum()),
    )
