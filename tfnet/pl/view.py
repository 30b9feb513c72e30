"""A stored fit beside its data, in the terms that the plots and the report draw. Needs no matplotlib."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.experiment import store
from tfnet.experiment.data import Experiment
from tfnet.experiment.design import read_design
from tfnet.experiment.genes import suggest
from tfnet.experiment.result import Fit, Result
from tfnet.models.layout import indicators, interpolation
from tfnet.models.profiles import Profiles
from tfnet.pl.curves import Curve

MAX_OVERLAID = 6
_MAX_SPAN_RATIO = 8


@dataclass(frozen=True)
class Course:
    """A replicate followed over time, or a condition's samples that stand alone. `rows` are in order of time."""

    condition: str
    replicate: str
    rows: np.ndarray


@dataclass(frozen=True)
class Need:
    """What a plot needs of a fit, and the call that gives it."""

    met_by: Callable[[Result], bool]
    what: str
    remedy: str


@dataclass(frozen=True, eq=False)
class View:
    """One group's result, with the samples of `experiment` as the rows of every array.

    Attributes
    ----------
    experiment
        The samples and genes that the object holds now, normalised as they were for the fit.
    exact
        Whether those are the very data that were fitted.
    all_conditions
        Those of every group, in the order to show them.
    """

    key: str
    group: str
    fit: Fit
    result: Result
    experiment: Experiment
    exact: bool
    all_conditions: list[str]

    @property
    def time(self) -> np.ndarray:
        return self.experiment.layout.time

    @property
    def unit(self) -> str:
        return self.experiment.design.time_unit

    @property
    def kinetic(self) -> bool:
        """Whether the fit is of HVDM's transcript equation."""
        return "curve_draws" in self.result.arrays

    @property
    def activity_unit(self) -> str:
        if self.kinetic:
            return f"transcription per {self.unit}"
        known = ("PTMMFit", "ClusterBaseline", "Correlation", "FoldChange", "RegulonSize")
        return "log2 units" if self.fit.estimator in known else "arbitrary units"

    @cached_property
    def sound(self) -> Experiment:
        """The experiment, with the samples that the fit left out as missing."""
        ruined = self.experiment.samples.isin(self.result.info.get("ruined_samples", []))
        if not ruined.any():
            return self.experiment
        return replace(self.experiment, values=np.where(ruined[:, None], np.nan, self.experiment.values))

    @cached_property
    def log2(self) -> np.ndarray:
        return self.sound.log2()

    def changes(self, genes: Iterable[str]) -> np.ndarray:
        """Samples x genes log2 fold changes over the resting state or the control; log ratios as they are."""
        logs = self.log2[:, self.experiment.genes.get_indexer(list(genes))]
        return logs if self.fit.design["scale"] == "log2_ratio" else Profiles(logs, self.experiment.layout).change

    @cached_property
    def courses(self) -> list[Course]:
        layout, obs = self.experiment.layout, self.experiment.obs
        conditions, replicates = obs["condition"].to_numpy(), np.where(layout.pooled, "", obs["replicate"])
        return [Course(conditions[rows[0]], replicates[rows[0]], rows) for rows in layout.course_rows()]

    @cached_property
    def conditions(self) -> list[str]:
        present = set(self.experiment.conditions)
        return [name for name in self.all_conditions if name in present]

    def choose_conditions(self, wanted: str | Iterable[str] | None) -> list[str]:
        chosen = self.conditions if wanted is None else listed(wanted, "conditions")
        for name in chosen:
            if name not in self.conditions:
                known = examples(self.conditions, 20) if self.conditions != [""] else "none were declared"
                raise TfnetError(f"Unknown condition {name!r}.{suggest(name, self.conditions)} Conditions: {known}.")
        return chosen

    def needs_panels(self, conditions: list[str]) -> bool:
        """Whether these conditions are too many, or too unlike in length, to share an axes."""
        spans = [
            span for c in self.courses if c.condition in conditions and (span := float(np.ptp(self.time[c.rows]))) > 0
        ]
        return len(conditions) > MAX_OVERLAID or (
            len(conditions) > 1 and max(spans, default=0) > _MAX_SPAN_RATIO * min(spans, default=0)
        )

    @cached_property
    def gene_labels(self) -> pd.Series:
        return self.experiment.gene_index.labels

    def distinct_labels(self, genes: Iterable[str]) -> list[str]:
        """Symbols, with the id where two of these genes share one."""
        labels = self.gene_labels[list(genes)]
        shared = labels.duplicated(keep=False)
        return [
            f"{label} ({gene})" if twin else label for (gene, label), twin in zip(labels.items(), shared, strict=True)
        ]

    @cached_property
    def tf_labels(self) -> dict[str, str]:
        """A TF that the prior names by a gene id is shown by that gene's symbol."""
        return {tf: self.gene_labels.get(tf, tf) for tf in self.result.sources}

    def tf(self, name: str | None) -> str:
        """The fitted TF of this name or symbol; without one, that with the clearest activity."""
        sources = self.result.sources
        if name is None:
            return self.ranked_tfs[0]
        if str(name) in sources:
            return str(name)
        for tf, label in self.tf_labels.items():
            if str(name).upper() in (tf.upper(), label.upper()):
                return tf
        skipped = self.result.tables.get("skipped", pd.DataFrame())
        if name in skipped.index:
            raise TfnetError(f"{name!r} was not fitted: {skipped.loc[name].iloc[0]}.")
        raise TfnetError(
            f"{name!r} is not a TF of the fit {self.key!r}.{suggest(str(name), [*sources, *self.tf_labels.values()])} "
            f"Its TFs: {examples(self.tf_labels.values())}."
        )

    @cached_property
    def ranked_tfs(self) -> list[str]:
        """The TFs, by the method's evidence of activity or else by the size of their changes."""
        regulators = self.result.tables.get("regulators", pd.DataFrame()).reindex(self.result.sources)
        if "evidence" in regulators:
            strength = regulators["evidence"].to_numpy()
        else:
            strength = self.result.activity.std(axis=0)
            if self.result.activity_low is not None and self.result.activity_high is not None:
                width = (self.result.activity_high - self.result.activity_low).mean(axis=0)
                strength = strength**2 / (strength + width + 1e-300)
        return [self.result.sources[index] for index in np.argsort(-strength, kind="stable")]

    @cached_property
    def edges(self) -> pd.DataFrame:
        """Best first."""
        return self.result.edges.sort_values("score", ascending=False, kind="stable", ignore_index=True)

    def edges_of(self, tf: str) -> pd.DataFrame:
        edges = self.edges[self.edges["source"] == tf]
        if edges.empty:
            raise TfnetError(f"The fit {self.key!r} has no edge from {self.tf_labels[tf]!r} to any of these genes.")
        return edges

    def training(self, tf: str) -> pd.DataFrame:
        """The TF's training genes that the object still holds."""
        table = self.result.tables.get("training", pd.DataFrame({"source": []}))
        return table[(table["source"] == tf if "source" in table else True) & table.index.isin(self.experiment.genes)]

    def genes(self, names: str | Iterable[str], tf: str | None = None) -> list[str]:
        """The ids behind ids or symbols. A symbol of several rows means the one that ranks best."""
        index, edges = self.experiment.gene_index, self.edges
        best = (edges if tf is None else edges[edges["source"] == tf]).drop_duplicates("target")
        scores = best.set_index("target")["score"].reindex(index.ids).to_numpy(dtype=float)
        return list(dict.fromkeys(index.ids[index.locate(listed(names, "genes"), scores[None])]))

    def matching(self, names: str | Iterable[str]) -> pd.Index:
        """Every id behind a list of genes, some of which the data may lack."""
        index, wanted = self.experiment.gene_index, listed(names, "highlight")
        found = index.match(wanted)["position"].to_numpy()
        return index.ids[found if len(found) else index.locate(wanted)]  # locate raises, with the near names

    def by_sample(self, values: np.ndarray) -> np.ndarray:
        """An array over the result's samples, on the experiment's."""
        return values[self.result.samples.get_indexer(self.experiment.samples)]

    def by_time(self, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct times of these samples, and the mean of the observed values at each."""
        members, values = indicators(self.time[rows]).T, values[rows]
        with np.errstate(invalid="ignore"):
            return np.unique(self.time[rows]), members @ np.nan_to_num(values) / (members @ ~np.isnan(values))

    def by_condition(self, values: np.ndarray, conditions: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        labels = self.experiment.obs["condition"].to_numpy()
        return {name: self.by_time(np.flatnonzero(labels == name), values) for name in conditions}

    def course_curves(self, tfs: list[str]) -> list[Curve]:
        """Each course's activity: between the samples too, where the method models that."""
        columns, result = pd.Index(self.result.sources).get_indexer(tfs), self.result
        if self.kinetic:
            return [self._continuous(course, columns) for course in self.courses]
        stored = (result.activity, result.activity_low, result.activity_high)
        parts = [self.by_sample(part[:, columns]) for part in stored if part is not None]
        return [
            Curve(c.condition, c.replicate, np.unique(self.time[c.rows]), *(self.by_time(c.rows, p)[1] for p in parts))
            for c in self.courses
        ]

    def _continuous(self, course: Course, columns: np.ndarray) -> Curve:
        arrays, times, result = self.result.arrays, self.time[course.rows], self.result
        assert result.activity_low is not None and result.activity_high is not None
        number = arrays["sample_course"][arrays["sample_names"] == self.experiment.samples[course.rows[0]]][0]
        knots = arrays["knots"]
        time = np.union1d(knots[knots < times.max() - 1e-9 * knots[-1]], times)
        onto = interpolation(knots, time)
        mean = onto @ arrays["curves"][columns, number].T + arrays["resting_activity"][columns, number]
        spread = onto @ arrays["curve_draws"][columns, :, number].std(axis=1).T
        # The stored limits come from all the draws: pass through them, and follow the few curve draws in between.
        limits = []
        for limit, side in ((result.activity_low, -1), (result.activity_high, 1)):
            sampled, gap = self.by_time(course.rows, self.by_sample(abs(limit - result.activity)[:, columns]))
            rest = gap - 1.96 * spread[np.searchsorted(time, sampled)]
            if sampled[0] > 0:
                sampled, rest = np.r_[0, sampled], np.vstack([0 * rest[0], rest])
            limits.append(mean + side * np.maximum(1.96 * spread + interpolation(sampled, time) @ rest, 0))
        return Curve(course.condition, course.replicate, time, mean, *limits)


def listed(names: object, argument: str) -> list[str]:
    """One name or several, as a list."""
    found = (
        [str(name) for name in names] if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]
    )
    if not found:
        raise TfnetError(f"{argument} is empty. Name at least one.")
    return list(dict.fromkeys(found))


def _choose_fit(adata: AnnData, key: str | None, need: Need | None) -> tuple[str, Fit]:
    read_design(adata)
    keys = store.stored_keys(adata)
    if need is None or (key is not None and key in keys):
        keys = [store.choose_key(adata, key)]
    elif key is not None:
        raise TfnetError(f"No fit is stored under {key!r}. Stored fits: {examples(keys, 12) or 'none'}. {need.remedy}")
    else:
        keys = [name for name in keys if not store.staleness(adata, name)] or keys
    fits = {name: store.read_fit(adata, name) for name in keys}
    if need is not None:
        fits = {name: fit for name, fit in fits.items() if any(map(need.met_by, fit.results.values()))}
        if not fits:
            subject = "No stored fit has" if key is None else f"The fit {key!r} has no"
            raise TfnetError(f"{subject} {need.what}. {need.remedy}")
        if len(fits) > 1:
            raise TfnetError(f"Several fits have {need.what}: choose with key= from {examples(fits, 12)}.")
    return next(iter(fits.items()))


def _as_fitted(experiment: Experiment, result: Result) -> Experiment:
    """Counts keep the size factors of the fit, which a slice of a few responding genes would get wrong."""
    if "size_factors" not in result.info:
        return experiment
    factors = np.array([result.info["size_factors"][sample] for sample in experiment.samples])[:, None]
    return replace(
        experiment,
        design=replace(experiment.design, scale="linear"),
        values=experiment.values / factors,
        se=None if experiment.se is None else experiment.se / factors,
    )


def _ordered_conditions(adata: AnnData) -> list[str]:
    """As the column's categories are; else by name, with dose2 before dose10."""
    column = read_design(adata).condition
    if column is None:
        return [""]
    labels = adata.obs[column]
    if isinstance(labels.dtype, pd.CategoricalDtype):
        return list(labels.drop_duplicates().sort_values().astype(str))
    return sorted(labels.astype(str).unique(), key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(20), name))


def views(adata: AnnData, key: str | None = None, group: str | None = None, need: Need | None = None) -> list[View]:
    """The named group's view of a fit, or that of each fitted group."""
    key, fit = _choose_fit(adata, key, need)
    if group is not None:
        fit.result(str(group))
    if not adata.n_obs or not adata.n_vars:
        raise TfnetError("This object is empty: the slice kept no sample or no gene.")
    whole = store.staleness(adata, key, whole=True) is None
    # A slice need not be an experiment that could be fitted: it may lack the control, say.
    experiments, found = Experiment.by_group(adata, check=whole), []
    for name, result in fit.results.items():
        if name in experiments and (group is None or str(group) == name):
            experiment = experiments[name]
            fitted = replace(experiment, design=replace(experiment.design, gene_symbols=fit.design.get("gene_symbols")))
            exact = result.info.get("fingerprint") == fitted.fingerprint
            if whole and not exact:
                message = f"The values have changed since the fit {key!r} was made. Fit again."
                warnings.warn(message, TfnetWarning, stacklevel=4)
            experiment = experiment if exact else _as_fitted(experiment, result)
            found.append(View(key, name, fit, result, experiment, exact, _ordered_conditions(adata)))
    if not found:
        raise TfnetError(
            f"This object holds no sample of the fitted groups ({examples([group] if group else fit.results)})."
        )
    return found


def view(adata: AnnData, key: str | None = None, group: str | None = None, need: Need | None = None) -> View:
    found = views(adata, key, group, need)
    if len(found) > 1:
        raise TfnetError(
            f"Each group is fitted apart: choose with group= from {examples((v.group for v in found), 12)}."
        )
    return found[0]
