"""The activity that the training genes imply."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfnet.models.diagnostics import MAX_RHAT, convergence, has_converged
from tfnet.models.hvdm.basis import ActivityBasis
from tfnet.models.hvdm.consensus import FITS, consensus, overdispersion
from tfnet.models.hvdm.kinetics import Clock
from tfnet.models.hvdm.profiles import Profiles, Whitened
from tfnet.models.hvdm.sampler import Sampler
from tfnet.models.intervals import relative_sizes

CURVE_DRAWS = 96
_CHAINS, _WARM_UP, _SWEEPS, _MAX_SWEEPS = 8, 24, 256, 6000
_RESTING_Z = 3.0
_RESTING_CV = 0.1


@dataclass(frozen=True)
class Training:
    """Rates are per hour, and the activity is in units of the reference gene's production.

    Attributes
    ----------
    verdicts, misfit
        For every gene given: why it was left out, if it was, and its model score.
    used, variances
        Which genes shaped the activity, and their noise relative to their errors.
    draws
        (chain, draw, used gene) rates, and (chain, draw, sample) `activity`.
    estimates
        The same without the first two axes.
    curves, curve_draws
        Courses x knots activity, without its resting level.
    resting, state
        Each course's activity at rest, and the resting state that it is relative to.
    """

    clock: Clock
    verdicts: np.ndarray
    misfit: np.ndarray
    used: np.ndarray
    variances: np.ndarray
    draws: dict[str, np.ndarray]
    estimates: dict[str, np.ndarray]
    curves: np.ndarray
    curve_draws: np.ndarray
    resting: np.ndarray
    state: int
    rhat: float
    ess: float

    @property
    def converged(self) -> bool:
        return has_converged(self.rhat, self.ess)


def diagnose(draws: dict[str, np.ndarray]) -> tuple[float, float]:
    return convergence(np.concatenate(list(draws.values()), axis=2))


def spaced(draws: np.ndarray) -> np.ndarray:
    """Some draws from all over the chains."""
    flat = draws.reshape(-1, *draws.shape[2:])
    return flat[np.linspace(0, len(flat) - 1, min(CURVE_DRAWS, len(flat))).astype(int)]


def resting_shift(
    difference: np.ndarray, variance: np.ndarray, level: np.ndarray, gain: np.ndarray
) -> tuple[float, float]:
    """The resting activity, and its error, that the genes' shifted resting levels imply; zeros unless they agree.

    `gain` is each gene's change of level per unit of activity.
    """
    weights = gain**2 / (variance + (_RESTING_CV * level) ** 2)
    estimates = difference / gain
    mean = weights @ estimates / weights.sum()
    scatter = weights @ (estimates - mean) ** 2 / max(len(weights) - 1, 1)
    error = np.sqrt(max(scatter, 1) / weights.sum())
    return (float(mean), float(error)) if abs(mean) > _RESTING_Z * error else (0.0, 0.0)


def resting_variances(genes: Whitened, variances: np.ndarray) -> np.ndarray:
    """Genes x states variances of the resting levels, given the response. Infinite where nothing was measured."""
    weights = np.where(genes.root_weights > 0, genes.root_weights**2, np.inf)
    direct = (genes.resting**2 / weights[:, None]).sum(axis=2) * variances[:, None]
    return np.where(direct > 0, direct, np.inf)


class _Reporter:
    """Turns the sampler's draws into rates and activity on the reported scale."""

    def __init__(self, data: Profiles, genes: np.ndarray, sampler: Sampler, signs: np.ndarray, widening: float) -> None:
        self.data, self.sampler, self.signs, self.widening = data, sampler, signs, widening
        model, table = sampler.model, sampler.table
        self.levels = np.einsum("grs,gs->gr", model.genes.resting, data.values[genes])
        by_gene = zip(model.genes.resting, table.centres, strict=True)
        self.leaks = np.array([to_resting @ model.basis.responses(np.exp(centres)) for to_resting, centres in by_gene])
        self.variances = resting_variances(model.genes, table.variances)

    def report(
        self, parameters: np.ndarray, coefficients: np.ndarray
    ) -> tuple[dict[str, np.ndarray], np.ndarray, np.ndarray, int]:
        """The draws, the rescaled coefficients, each course's resting activity, and the reference state."""
        model, table, layout, rng = self.sampler.model, self.sampler.table, self.data.layout, self.sampler.rng
        gains, log_rates, _ = model.split(parameters)
        cells, genes = table.cell_of(log_rates)[0], np.arange(model.n_genes)
        sensitivity = gains * model.unit(np.exp(table.centres[genes, cells]))
        leaks = np.stack(
            [np.einsum("cdrk,cdk->cdr", self.leaks[j][cells[..., j]], coefficients) for j in genes], axis=2
        )
        levels = self.levels - sensitivity[..., None] * leaks
        rates = np.where(np.isnan(model.anchors), np.exp(log_rates), model.anchors)

        scale = sensitivity[..., :1]
        sensitivity, coefficients = sensitivity / scale, coefficients * scale
        if self.widening > 1:  # in shape alone: the overall size's doubt has other causes
            sizes = relative_sizes(coefficients.reshape(-1, model.basis.size, 1)).reshape(scale.shape)
            typical = sizes * coefficients.mean(axis=(0, 1))
            coefficients = typical + self.widening * (coefficients - typical)
        activity = coefficients @ model.basis.at_samples().T
        # Known signs of regulation decide whether the TF rises or falls; without them it rises.
        sign = np.sign(np.sign(np.median(sensitivity, axis=(0, 1))) @ self.signs) or np.sign(activity.sum()) or 1.0
        sensitivity, coefficients, activity = sign * sensitivity, sign * coefficients, sign * activity

        state_of = layout.resting_state if self.data.n_states > 1 else np.zeros(len(layout), dtype=int)
        typical, gain = np.median(levels, axis=(0, 1)), np.median(sensitivity / rates, axis=(0, 1))
        variance = self.variances + levels.var(axis=(0, 1))
        # The control rests at 0; else the most sampled state, or of equals the least active.
        measured = np.bincount(state_of, model.genes.root_weights.any(axis=0))
        state = int(np.lexsort(((typical / gain[:, None]).mean(axis=0), -measured))[0])
        state = int(state_of[layout.control][0]) if layout.control.any() else state
        shifts = np.zeros((self.data.n_states, 2))
        for other in set(range(self.data.n_states)) - {state}:
            both = variance[:, other] + variance[:, state]
            if np.isfinite(both).any():
                shifts[other] = resting_shift(typical[:, other] - typical[:, state], both, typical[:, state], gain)
        wobble = rng.standard_normal((*activity.shape[:2], len(shifts)))
        activity = activity + (shifts[:, 0] + shifts[:, 1] * wobble)[..., state_of]
        resting = np.zeros(layout.n_courses)
        resting[layout.course] = shifts[state_of, 0]

        errors = np.sqrt(np.nan_to_num(self.variances[:, state], posinf=0))
        basal = np.abs(levels[..., state] + errors * rng.standard_normal(rates.shape)) * rates
        draws = {"basal": basal, "sensitivity": sensitivity, "degradation": rates, "activity": activity}
        return draws, coefficients, resting, state


class Trainer:
    """Fits the training genes; the first that fits is the reference.

    Attributes
    ----------
    data
        With the kind of replicate effect, added or multiplied, that the genes prefer.
    """

    def __init__(
        self,
        data: Profiles,
        basis: ActivityBasis,
        genes: np.ndarray,
        anchors: np.ndarray,
        signs: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.data, model, self.mode, self.verdicts, self.misfit = consensus(data, basis, genes, anchors)
        self.used = np.flatnonzero(self.verdicts == FITS)
        widening = overdispersion(model, self.mode, data.layout) ** 0.5
        self.sampler = Sampler(model.pruned(self.mode), self.mode, _CHAINS, rng)
        self.sampler.adapt(self.sampler.run(_WARM_UP)[0][:, _WARM_UP // 4 :])
        self.reporter = _Reporter(self.data, genes[self.used], self.sampler, signs[self.used], widening)
        self.runs: list[tuple[np.ndarray, np.ndarray]] = []

    def sample(self, sweeps: int) -> Training:
        """The posterior once the chains are this long."""
        while (done := sum(run[0].shape[1] for run in self.runs)) < sweeps:
            self.runs.append(self.sampler.run(min(max(done, _WARM_UP), sweeps - done)))
            self.sampler.adapt(np.hstack([run[0] for run in self.runs]))
        parameters, coefficients = (np.hstack(part) for part in zip(*self.runs, strict=True))
        draws, coefficients, resting, state = self.reporter.report(parameters, coefficients)
        estimates = {name: np.median(values, axis=(0, 1)) for name, values in draws.items()}
        estimates["activity"] = draws["activity"].mean(axis=(0, 1))
        basis = self.sampler.model.basis
        return Training(
            basis.clock,
            self.verdicts,
            self.misfit,
            self.used,
            self.mode.variances,
            draws,
            estimates,
            basis.curves(coefficients.mean(axis=(0, 1))),
            basis.curves(spaced(coefficients)),
            resting,
            state,
            *diagnose(draws),
        )

    def converge(self) -> Training:
        """Lengthen the chains until they agree, unless that would take too long."""
        sweeps = _SWEEPS
        while not (training := self.sample(sweeps)).converged and sweeps < _MAX_SWEEPS:
            growth = (training.rhat - 1) / (MAX_RHAT - 1)  # R-hat's excess falls in proportion to the length
            if sweeps > _SWEEPS and sweeps * growth > 3 * _MAX_SWEEPS:
                break
            sweeps = int(min(sweeps * np.clip(1.2 * growth, 1.4, 4), _MAX_SWEEPS))
        return training
