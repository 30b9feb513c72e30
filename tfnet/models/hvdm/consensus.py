"""Which training genes agree on one activity."""

from __future__ import annotations

import numpy as np
from scipy.special import chdtri

from tfnet.models.hvdm.basis import ActivityBasis
from tfnet.models.hvdm.collapsed import Collapsed, Mode
from tfnet.models.hvdm.noise import smoother
from tfnet.models.hvdm.profiles import Profiles
from tfnet.models.layout import Layout

FITS, FLAT, MISFIT = "", "does not respond", "does not fit"
_RESPONSE_CHI2 = 12.0


class NoResponse(Exception):
    """Too few training genes respond alike. Holds each gene's verdict."""

    def __init__(self, verdicts: np.ndarray) -> None:
        self.verdicts = verdicts


def _scatter(model: Collapsed, mode: Mode, layout: Layout) -> np.ndarray:
    """Each gene's variance in the residuals that no curve could remove: noise, as against a wrong shape."""
    residual = model.residuals(mode)
    rough, observed = np.eye(len(layout)) - smoother(layout), model.genes.root_weights > 0
    return ((residual @ rough) ** 2 * observed).sum(axis=1) / np.maximum(observed @ np.diag(rough), 1)


def overdispersion(model: Collapsed, mode: Mode, layout: Layout) -> float:
    """How much more the units that were sampled once vary in their response than the genes' noise explains.

    They share one curve, so a unit that responds strongly shows as residuals of one sign in all genes.
    """
    gains, log_rates, _ = model.split(mode.parameters)
    rates, scale = np.exp(log_rates), mode.variances[:, None] ** -0.5
    responses = (model.basis.responses(rates) @ mode.coefficients) * (gains * model.unit(rates))[:, None]
    responses *= model.genes.root_weights * scale * layout.pooled
    shared, expected = (responses * model.residuals(mode) * scale).sum(axis=0), (responses**2).sum(axis=0)
    expected = expected @ (1 - np.diag(smoother(layout)))
    return max(float(shared @ shared / expected), 1.0) if expected > 1e-9 else 1.0


def _verdicts(model: Collapsed, mode: Mode, layout: Layout) -> np.ndarray:
    total, dof = model.genes.total, np.maximum(model.genes.dof, 1)
    typical = np.maximum(max(np.quantile(mode.variances, 0.5, method="lower"), 0.5), _scatter(model, mode, layout))
    expected = dof * typical
    unexplained = (mode.misfit - expected) / np.maximum(total - expected, 1e-9)
    # An anchor is given more rope: without it the rates lose their scale.
    limit = np.where(np.isnan(model.anchors), max(0.08, 3 * np.quantile(unexplained, 0.5, method="lower")), 0.4)
    strays = (mode.misfit > 2.5 * expected) & (mode.misfit > typical * chdtri(dof, 1e-4))
    misfit = strays & (unexplained > np.minimum(limit, 0.5))
    flat = total - mode.misfit < _RESPONSE_CHI2 * mode.variances
    return np.select([misfit, flat], [MISFIT, FLAT], FITS).astype(object)


def _has_signal(model: Collapsed, mode: Mode, n_tried: int) -> bool:
    """Whether the activity explains more than fitting it to the best of so many noisy genes would."""
    flat = mode.parameters.copy()
    model.split(flat)[0][:] = 0
    variances = (model.genes.total + 3) / (model.genes.dof + 3)

    def log_density(parameters: np.ndarray, variances: np.ndarray) -> float:
        excess = np.maximum(variances, 1)  # noise well above the errors is itself unlikely
        return model.evaluate(parameters, variances)[0].log_density - 3 * (np.log(excess) + 1 / excess).sum()

    return log_density(mode.parameters, mode.variances) - log_density(flat, variances) > 3 + 1.5 * n_tried


def consensus(
    data: Profiles, basis: ActivityBasis, genes: np.ndarray, anchors: np.ndarray
) -> tuple[Profiles, Collapsed, Mode, np.ndarray, np.ndarray]:
    """The mode without the genes that do not belong; the data as they fit best; all genes' verdicts and misfits."""
    problem = data.whiten(genes)
    verdicts = np.where((problem.total > 1e-9) & (problem.dof >= 1), FITS, FLAT).astype(object)
    misfit = problem.total.copy()
    while (used := np.flatnonzero(verdicts == FITS)).size >= 2:
        model = Collapsed(basis, data.whiten(genes[used]), anchors[used])
        mode = model.consensus()
        if data.layout.replicate_effects().size and data.additive.shape[1] == data.n_states:
            other = data.with_additive_replicates()
            rival = Collapsed(basis, other.whiten(genes[used]), anchors[used])
            if (rival_mode := rival.consensus()).log_density > mode.log_density + 5:
                data, model, mode = other, rival, rival_mode
        misfit[used], verdicts[used] = mode.misfit, _verdicts(model, mode, data.layout)
        if (verdicts[used] == FITS).all():
            if _has_signal(model, mode, len(genes)):
                return data, model, mode, verdicts, misfit
            verdicts[used] = FLAT
    raise NoResponse(verdicts)


def odd_courses(activity: np.ndarray, layout: Layout) -> list[int]:
    """A sample of each course whose activity is unlike that of its replicates, where they respond."""
    odd, courses = [], layout.course_rows()
    for rows in courses:
        others = [one for one in courses if layout.condition[one[0]] == layout.condition[rows[0]]]
        curves = [np.interp(layout.time[rows], layout.time[one], activity[one]) for one in others if one[0] != rows[0]]
        usual = np.median(curves, axis=0) if curves else np.zeros(len(rows))
        usual, own = usual - usual.mean(), activity[rows] - activity[rows].mean()
        if np.ptp(usual) > 0.3 * np.ptp(activity) and usual @ own < 0.3 * np.linalg.norm(usual) * np.linalg.norm(own):
            odd.append(int(rows[0]))
    return odd
