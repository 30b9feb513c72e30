"""Transcripts that follow ``dx/dt = B + S f(t) - D x``, integrated by scipy. No code is shared with the fits."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.integrate import solve_ivp

from tfnet.errors import TfnetError, examples
from tfnet.experiment.truth import Truth
from tfnet.simulation.measurement import Measurement, gene_names, observe, resting_levels, sample_sheet, time_grid

CONTROL = "control"
GRIDS = {"even": (0, 2, 4, 6, 8, 10, 12), "uneven": (0, 0.5, 1, 2, 3.5, 5, 8, 12)}
_PROTEIN_RATE = 0.7  # per hour: how fast the second TF of a cascade follows its mRNA
_DEEPEST_REPRESSION = 0.95  # share of production that a repressor can shut off


def _pulse(u: Any, peak: Any = 0.3, sharpness: Any = 2.0) -> Any:
    return (u / peak * np.exp(1 - u / peak)) ** sharpness


# Activity over the share u of the experiment that has passed. Each starts at 0 and reaches about 1.
SHAPES: dict[str, Callable] = {
    "pulse": _pulse,
    "step": lambda u: u**3 / (u**3 + 0.15**3),
    "oscillation": lambda u: np.sin(np.pi * u / 0.55) ** 2 * np.exp(0.6 * (0.275 - u)),
}


@dataclass(frozen=True, kw_only=True)
class Kinetic(Measurement):
    """Options of ``tn.simulate("kinetic")``, beside those of `Measurement`. Times are in hours.

    Attributes
    ----------
    n_genes, n_targets, n_training
        All genes; direct targets of ``TF1``; and how many of those are strong, plain targets to train on.
        With ``n_targets=n_training`` there is nothing to find.
    activity
        ``"pulse"``, ``"step"``, ``"oscillation"``, or a function of time that is 0 at 0 and peaks near 1.
    times
        ``"even"``, ``"uneven"`` or the times themselves. The named activities stretch to the last one.
    noise
        A well-expressed gene's typical coefficient of variation.
    replicates, donor_baselines, donor_activity
        Biological units; the spread (log2) of each one's resting levels; and of the strength of its response,
        which is drawn anew in each condition.
    sampled_once
        Every sample is its own unit, as when animals are killed.
    conditions, resting
        By condition, the strength of ``TF1``'s response, and its activity before the stimulus.
    control
        Add an unstimulated condition, ``"control"``: at every time (True), or at time 0 alone (``"start"``).
    drift
        Share of genes that change with time alike in every condition, the control included.
    repressed, saturating
        Share of the targets, training genes apart, that are repressed, and that follow a Hill curve.
    n_tfs, targets_per_tf
        TFs beyond the first pulse at other times, in every condition but the control, and have their own targets.
    cascade
        Number of indirect genes: targets of one more TF, whose own gene ``TF1`` induces.
    """

    n_genes: int = 2000
    n_targets: int = 100
    n_training: int = 5
    activity: str | Callable[[float], float] = "pulse"
    times: str | Sequence[float] = "even"
    noise: float = 0.1
    replicates: int = 3
    donor_baselines: float = 0.0
    donor_activity: float = 0.0
    sampled_once: bool = False
    conditions: Mapping[str, float] = field(default_factory=lambda: {"treated": 1.0})
    resting: Mapping[str, float] = field(default_factory=dict)
    control: bool | str = False
    drift: float = 0.0
    repressed: float = 0.0
    saturating: float = 0.0
    n_tfs: int = 1
    targets_per_tf: int | None = None
    cascade: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require(["n_genes", "n_targets", "n_training", "replicates", "n_tfs"], 1, whole=True)
        self._require(["cascade"] + ["targets_per_tf"] * (self.targets_per_tf is not None), 0, whole=True)
        self._require(["drift", "repressed", "saturating"], 0, 1)
        self._require(["donor_baselines", "donor_activity"], 0, 5)
        self._require(["noise"], 1e-6, 2)
        if not callable(self.activity) and str(self.activity) not in SHAPES:
            raise TfnetError(f"activity is {self.activity!r}. Use {examples(SHAPES)} or a function of time.")
        if self.control not in (False, True, "start"):
            raise TfnetError(f"control is {self.control!r}. Use True, False or 'start'.")
        for name, given in {"conditions": self.conditions, "resting": self.resting}.items():
            if not isinstance(given, Mapping) or not all(
                isinstance(value, int | float) and 0 <= value < np.inf for value in given.values()
            ):
                raise TfnetError(f"{name} is {given!r}. Map names to numbers of 0 or more, as in {{'low': 0.5}}.")
        if not self.conditions or (self.control and CONTROL in self.conditions):
            raise TfnetError(f"Name at least one condition, and none {CONTROL!r} when control is set.")
        if unknown := set(self.resting) - set(self.conditions):
            raise TfnetError(f"resting names {examples(unknown)}. Use names from conditions.")
        if self.n_targets < self.n_training + bool(self.cascade):
            raise TfnetError("n_targets counts the training genes and a cascade's second TF. Raise it.")
        if self.n_genes < (needed := self.n_tfs + sum(self.regulon_sizes)):
            raise TfnetError(f"The TFs and their targets take {needed} genes. Raise n_genes, or lower n_targets.")

    @property
    def regulon_sizes(self) -> list[int]:
        """Number of direct targets of each TF."""
        others = self.n_targets if self.targets_per_tf is None else self.targets_per_tf
        return [self.n_targets, *[others] * (self.n_tfs - 1), *[self.cascade] * bool(self.cascade)]


def simulate_kinetic(options: Kinetic, rng: np.random.Generator) -> AnnData:
    """Simulate one kinetic experiment."""
    times = time_grid(GRIDS.get(options.times, options.times) if isinstance(options.times, str) else options.times)
    tfs = [f"TF{j + 1}" for j in range(len(options.regulon_sizes))]
    sheet = _sheet(options, times)
    genes = _draw_genes(options, tfs, rng)
    regulated = np.flatnonzero(genes["regulator"] >= 0)
    rest, rate = genes["rest"].to_numpy(), genes["degradation"].to_numpy()

    # Course 0 is a reference of strength 1, on which the fold changes are set.
    course, labels = pd.factorize(pd.MultiIndex.from_frame(sheet[["condition", "replicate"]]))
    arms = labels.get_level_values(0)
    strength = np.array([options.conditions.get(arm, 0.0) for arm in arms], dtype=float)
    strength *= 2 ** rng.normal(0, options.donor_activity, len(arms))
    drive = np.ones((len(arms) + 1, options.n_tfs))
    drive[1:, 0] = strength
    drive[1:][(arms == CONTROL) & bool(options.control)] = 0
    resting = np.array([0.0, *(options.resting.get(arm, 0.0) for arm in arms)])
    grid = np.union1d(np.linspace(0, times[-1], 49), times[times > 0])
    response, activity, fullest = _integrate(genes.iloc[regulated], options, drive, resting, grid)

    wanted = 2 ** genes["wanted"].to_numpy()[regulated] - 1
    sensitivity = np.zeros(len(genes))
    sensitivity[regulated] = np.maximum(
        rest[regulated] * wanted / response[0].max(axis=0), -_DEEPEST_REPRESSION * (rest * rate)[regulated] / fullest
    )
    gain = (sensitivity / rest)[regulated]
    step = np.searchsorted(grid, np.maximum(sheet["time"], 0))
    fold = np.ones((len(sheet), len(genes)))
    fold[:, regulated] += gain * response[course + 1, step]
    change = np.zeros(len(genes))
    change[regulated] = np.log2(1 + gain * response[0, np.unique(step)].max(axis=0))

    unit, units = pd.factorize(sheet["replicate"])
    fold *= 2 ** rng.normal(0, options.donor_baselines, (len(units), len(genes)))[unit]
    fold *= 2 ** _drift(genes["drifts"].to_numpy(), grid[step] / times[-1], rng)
    noise = options.noise * rng.lognormal(0, 0.25, len(genes))
    if options.scale != "counts":  # weak signals are noisier; in counts, sampling does that
        noise = noise * np.sqrt(1 + 30 / (rest * fold))

    # The fits fix the anchor's sensitivity at 1, so the truth is given in that unit.
    training = genes.index[genes["role"] == "training"]
    unit_of_activity = sensitivity[genes.index.get_loc(training[0])]
    table = genes[["role", "degradation", "hill", "drifts"]].assign(
        basal=rest * rate,
        sensitivity=sensitivity / unit_of_activity,
        log2_fold_change=change,
        half_saturation=genes["half_saturation"] * unit_of_activity,
    )
    direct = table.iloc[regulated]
    sources = np.array(tfs)[genes["regulator"].iloc[regulated]]
    truth = Truth(
        edges=pd.DataFrame({"source": sources, "target": direct.index, "weight": direct["sensitivity"].to_numpy()}),
        genes=table.astype({"role": "category"}),
        activity=pd.DataFrame(activity[course + 1, step] * unit_of_activity, columns=tfs),
        modified=pd.Series(np.arange(len(tfs)) < options.n_tfs, index=tfs),
        tf=tfs[0],
        training=training.tolist(),
        anchor={training[0]: float(table.loc[training[0], "degradation"])},
    )
    control = CONTROL if options.control else None
    return observe(fold, rest, noise, sheet, truth, options, rng, time_unit="h", control=control)


def _sheet(options: Kinetic, times: np.ndarray) -> pd.DataFrame:
    arms = [*options.conditions, *[CONTROL] * bool(options.control)]
    shared_start = options.control == "start"
    sheet = sample_sheet(arms, options.replicates, np.union1d(times, [0]) if shared_start else times, options.n_genes)
    if shared_start:
        sheet = sheet[np.where(sheet["condition"] == CONTROL, sheet["time"] == 0, sheet["time"] > 0)]
    if options.sampled_once:
        sheet = sheet.assign(replicate=[f"animal{i + 1}" for i in range(len(sheet))])
    return sheet


def _draw_genes(options: Kinetic, tfs: list[str], rng: np.random.Generator) -> pd.DataFrame:
    """Each gene's role, regulator and constants. The TFs' own genes come first, then the regulons in order."""
    n = options.n_genes
    regulator = np.full(n, -1)
    regulons = np.repeat(np.arange(len(tfs)), options.regulon_sizes)
    # A cascade's second TF is the last TF gene and so the first of TF1's targets.
    regulator[options.n_tfs : options.n_tfs + len(regulons)] = regulons
    role = np.select(
        [regulator == 0, regulator == options.n_tfs, regulator > 0], ["target", "indirect", "other_target"], "none"
    ).astype(object)
    training = len(tfs) + np.arange(options.n_training)
    role[training] = "training"
    strong = np.r_[options.n_tfs : len(tfs), training]
    free = np.isin(np.arange(n), strong, invert=True)

    rest = resting_levels(n, rng)
    rest[strong] = rng.lognormal(np.log(400), 0.5, len(strong))
    rate = np.clip(rng.lognormal(np.log(0.35), 0.8, n), 0.03, 3.0)  # half-lives of 15 minutes to a day
    rate[strong] = rng.lognormal(np.log(0.5), 0.45, len(strong))
    rate[training[0]] = rng.lognormal(np.log(0.8), 0.1)
    wanted = np.clip(rng.lognormal(np.log(1.1), 0.55, n), 0.3, 5.0)
    wanted[strong] = rng.uniform(1.6, 3.2, len(strong))
    wanted[free & (rng.random(n) < options.repressed)] *= -1
    saturates = free & (regulator >= 0) & (rng.random(n) < options.saturating)
    columns = {
        "role": role,
        "regulator": regulator,
        "rest": rest,
        "degradation": rate,
        "wanted": wanted,
        "half_saturation": np.where(saturates, rng.uniform(0.1, 0.5, n), np.nan),
        "hill": np.where(saturates, rng.choice([1.0, 3.0], n), np.nan),
        "drifts": free & (rng.random(n) < options.drift),
    }
    return pd.DataFrame(columns, index=pd.Index(gene_names(tfs, n, rng)))


def _curves(options: Kinetic, end: float) -> Callable[[float], np.ndarray]:
    """The activity of each stimulated TF at one time. The further TFs pulse before or after the first."""
    main = options.activity
    peaks = np.r_[0.85, 0.08, 0.6, np.linspace(0.45, 1.1, max(options.n_tfs - 4, 0))][: options.n_tfs - 1]

    def at(t: float) -> np.ndarray:
        first = main(t) if callable(main) else SHAPES[main](t / end)
        if not 0 <= first < np.inf:
            raise TfnetError(f"activity gives {first} at time {t:g}. It must be finite and never negative.")
        return np.r_[first, _pulse(t / end, peaks, 2 + 14 * peaks)]

    return at


def _integrate(
    genes: pd.DataFrame, options: Kinetic, drive: np.ndarray, resting: np.ndarray, grid: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Solve every course and gene as one system, for a sensitivity of 1 and no basal rate.

    Returns the responses (courses x times x genes), the activities (courses x times x TFs), and the most that
    each gene's promoter was ever driven.
    """
    rate, regulator = genes["degradation"].to_numpy(), genes["regulator"].to_numpy()
    curved = genes["hill"].notna().to_numpy()
    hill, half = genes["hill"].to_numpy()[curved], genes["half_saturation"].to_numpy()[curved]
    curves = _curves(options, grid[-1])

    # A course's state is its genes, then the protein of the first one, which is the second TF in a cascade.
    def activity(t: float, state: np.ndarray) -> np.ndarray:
        levels = drive * curves(t)
        levels[:, 0] += resting
        return np.c_[levels, np.maximum(state[:, -1], 0)] if options.cascade else levels

    def promoter(levels: np.ndarray) -> np.ndarray:
        driven = levels[..., regulator]
        power = driven[..., curved] ** hill
        driven[..., curved] = power * (half**hill + 1) / (half**hill + power)
        return driven

    def slope(t: float, flat: np.ndarray) -> np.ndarray:
        state = flat.reshape(len(drive), -1)
        protein = _PROTEIN_RATE * (rate[0] * state[:, 0] - state[:, -1])
        return np.c_[promoter(activity(t, state)) - rate * state[:, :-1], protein].ravel()

    at_rest = np.zeros((len(drive), options.n_tfs + 1))
    at_rest[:, 0] = at_rest[:, -1] = resting
    start = np.c_[promoter(at_rest) / rate, resting]
    solution = solve_ivp(
        slope, (0, grid[-1]), start.ravel(), t_eval=grid, rtol=1e-8, atol=1e-10, max_step=grid[-1] / 48
    )
    states = solution.y.T.reshape(len(grid), len(drive), -1)
    levels = np.stack([activity(t, state) for t, state in zip(grid, states, strict=True)], axis=1)
    if not levels[0, :, 0].any():
        raise TfnetError("activity is 0 at all times. Give a curve that rises, or conditions={'treated': 0}.")
    return states[:, :, :-1].transpose(1, 0, 2), levels, promoter(levels).max(axis=(0, 1))


def _drift(drifts: np.ndarray, elapsed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Log2 changes with time that need no stimulus. Some look just like a target's response."""
    shapes = np.c_[elapsed, SHAPES["step"](elapsed), _pulse(elapsed, 0.45)]
    size = drifts * rng.lognormal(0, 0.4, len(drifts)) * rng.choice([-1, 1], len(drifts))
    return shapes[:, rng.integers(shapes.shape[1], size=len(drifts))] * size
