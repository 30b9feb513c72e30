"""From an experiment and `HVDMFit`'s parameters to the model's inputs."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from numbers import Real

import numpy as np
import pandas as pd

from tfnet.errors import NoSignalError, TfnetError, examples
from tfnet.experiment.data import Experiment
from tfnet.models.hvdm.analysis import Analysis, Job
from tfnet.models.hvdm.profiles import Measurements, Profiles
from tfnet.models.hvdm.ranking import Binding
from tfnet.models.hvdm.regulons import choose_training

MIN_TIMES, MIN_TARGETS, MAX_TARGETS, MAX_SAMPLES = 3, 2, 200, 2000


def profiles(experiment: Experiment, scale: float = 1.0, robust: bool = True) -> Profiles:
    """The experiment's values, times `scale`, with their weights."""
    se, design = experiment.linear_se(), experiment.design
    measurements = Measurements(
        experiment.layout,
        experiment.linear() * scale,
        experiment.pseudocount * scale,
        None if se is None else se * scale,
        experiment.size_factors / scale if design.scale == "counts" else None,
        experiment.cell_counts,
        ratios=design.scale == "log2_ratio",
    )
    return Profiles.of(measurements, robust)


def check_design(experiment: Experiment, as_published: bool) -> None:
    layout, design = experiment.layout, experiment.design
    if len(layout) > MAX_SAMPLES:
        raise TfnetError(
            f"HVDM takes up to {MAX_SAMPLES:,} samples, not {len(layout):,}. Pool them with tn.pp.pseudobulk."
        )
    measured = ~np.isnan(experiment.values).all(axis=1)
    times = np.unique(np.where(layout.stimulated, layout.time, 0)[measured])
    if len(times) < MIN_TIMES or layout.take(measured).response_rank() < MIN_TIMES - 1:
        raise NoSignalError(
            f"Too few times: HVDM needs at least {MIN_TIMES} (all up to 0 count as one) that baselines, batches and "
            f"the control leave free to differ, and the samples have {examples(f'{time:g}' for time in times)}. "
            "Check the time and condition columns, or sample more times."
        )
    if as_published and (design.control or design.batch):
        raise TfnetError(
            "The published HVDM has no control arm and no batches. Use the default HVDMFit, or set up without them."
        )


def bindings(experiment: Experiment) -> dict[str, Binding]:
    """Each TF's edges in the prior."""
    if (prior := experiment.prior) is None:
        return {}
    genes, sign, confidence = (
        experiment.genes.get_indexer(prior["target"]),
        prior["sign"].to_numpy(),
        prior["confidence"].to_numpy(),
    )
    return {
        str(tf): Binding(genes[rows], sign[rows], confidence[rows])
        for tf, rows in prior.groupby("source").indices.items()
    }


def binding_of(tf: str | None, known: dict[str, Binding]) -> tuple[str, Binding] | None:
    """The prior's TF of this name, in any letter case."""
    names = [name for name in known if name == tf] or [name for name in known if name.upper() == str(tf).upper()]
    return (names[0], known[names[0]]) if tf is not None and names else None


def known_rates(anchor: object, half_life: object) -> dict[str, float]:
    """Decay rates per time unit, by gene name."""
    rates = {}
    for argument, given in (("anchor", anchor), ("half_life", half_life)):
        if given is None:
            continue
        if not isinstance(given, Mapping | pd.Series):
            raise TfnetError(f"{argument}= maps genes to numbers, as in {argument}={{'CDKN1A': 0.8}}; it is {given!r}.")
        for gene, value in given.items():
            if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < np.inf:
                what = "degradation rate" if argument == "anchor" else "half-life"
                raise TfnetError(f"The {what} of anchor {gene!r} must be a positive number, not {value!r}.")
            if str(gene) in rates:
                raise TfnetError(f"{gene!r} has both a rate and a half-life. Give one of them.")
            rates[str(gene)] = float(value) if argument == "anchor" else float(np.log(2) / value)
    return rates


def given_job(
    experiment: Experiment, targets: Iterable[str], rates: dict[str, float], binding: Binding | None, seed: int | None
) -> Job:
    """The user's training genes, anchors first."""
    if isinstance(targets, str) or not isinstance(targets, Iterable):
        raise TfnetError(f"targets= takes a list of at least {MIN_TARGETS} training genes, not {targets!r}.")
    genes = list(dict.fromkeys(experiment.locate(targets)))
    if not MIN_TARGETS <= len(genes) <= MAX_TARGETS:
        raise TfnetError(
            f"Too {'few' if len(genes) < MIN_TARGETS else 'many'} training genes: {len(genes)}. HVDM takes from "
            f"{MIN_TARGETS} to {MAX_TARGETS} distinct known targets, and three to ten serve best."
        )
    anchors = {}
    for name, rate in rates.items():
        named = set(experiment.gene_index.match([name])["position"])
        if not (meant := [gene for gene in genes if gene in named]):
            experiment.locate([name])
            raise TfnetError(f"The anchor {name!r} is not one of the training genes. Add it to targets.")
        anchors[meant[0]] = rate / experiment.layout.hours_per_unit
        if not 1e-4 < anchors[meant[0]] * experiment.layout.hours.max() < 1e5:
            raise TfnetError(
                f"The rate of anchor {name!r}, {rate:g} per {experiment.design.time_unit}, is far outside what this "
                "course can show. Check that it is per the experiment's time_unit."
            )
    genes = list(dict.fromkeys([*anchors, *genes]))
    signs = {} if binding is None else dict(zip(binding.genes, binding.sign, strict=True))
    return Job(
        np.array(genes),
        np.array([anchors.get(gene, np.nan) for gene in genes]),
        np.array([signs.get(gene, 0) for gene in genes]),
        binding,
        chosen=False,
        seed=None if seed is None else [seed],
    )


def chosen_job(analysis: Analysis, tf: str, binding: Binding, anchors: dict[int, float], seed: int | None) -> Job | str:
    """Training genes from the TF's prior targets, or why there are none."""
    chosen = choose_training(analysis.ranker.null, binding)
    if isinstance(chosen, str):
        return chosen
    chosen = chosen[np.argsort([gene not in anchors for gene in binding.genes[chosen]], kind="stable")]
    rates = np.array([anchors.get(gene, np.nan) for gene in binding.genes[chosen]])
    seeds = None if seed is None else [seed, zlib.crc32(tf.encode())]
    return Job(binding.genes[chosen], rates, binding.sign[chosen], binding, chosen=True, seed=seeds)
