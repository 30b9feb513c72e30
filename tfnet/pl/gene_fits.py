"""Genes' measured expression beside what a fit expects of them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from tfnet.estimators.hvdm_inputs import profiles
from tfnet.estimators.hvdm_prediction import Learned, own_baselines
from tfnet.models.hvdm import profiles as hvdm
from tfnet.models.layout import interpolation
from tfnet.models.profiles import Profiles
from tfnet.pl.curves import Curve
from tfnet.pl.view import View

_MAX_REGULATORS = 4
_CURVE_POINTS = 80
_LABELS = {
    "counts": "Normalised counts",
    "linear": "Expression (linear scale)",
    "log2": "Expression (log2)",
    "log1p": "Expression (log1p)",
    "log2_ratio": "Expression (log2 ratio)",
}


@dataclass(frozen=True)
class GeneFits:
    """Samples x edges values on the declared scale, and for each edge the TFs that its fit draws on."""

    data: np.ndarray
    se: np.ndarray | None
    fitted: np.ndarray
    low: np.ndarray | None
    high: np.ndarray | None
    regulators: list[list[str]]


class GeneFitter:
    """HVDM's own prediction; for any other method, the least-squares fit of log expression to the TFs' activity."""

    def __init__(self, view: View) -> None:
        self.view, self.scale = view, view.fit.design["scale"]
        self.experiment = view.sound
        self.published = view.fit.params.get("method") == "published"
        self.axis_label = _LABELS[self.scale]
        self.fit_label = "Kinetic model" if view.kinetic else "Least-squares fit to the activity"
        edges = view.edges
        likely = edges[edges["probability"] > 0.5] if "probability" in edges and not view.kinetic else edges[:0]
        self.likely: dict[str, list[str]] = {}
        for gene, tf in zip(likely["target"], likely["source"], strict=True):
            self.likely.setdefault(gene, []).append(tf)

    def __call__(self, edges: pd.DataFrame) -> GeneFits:
        """The fits of some rows of the view's edges."""
        experiment = self.experiment
        genes = experiment.genes.get_indexer(edges["target"])
        regulators = [
            list(dict.fromkeys([tf, *self.likely.get(gene, [])]))[:_MAX_REGULATORS]
            for tf, gene in zip(edges["source"].tolist(), edges["target"].tolist(), strict=True)
        ]
        if self.view.kinetic:
            fitted, low, high = (self._declared(part, genes) for part in self._kinetic(edges, genes))
        else:
            fitted, low, high = self._declared(self._regression(genes, regulators), genes), None, None
        data, se = experiment.values[:, genes], None if experiment.se is None else experiment.se[:, genes]
        if experiment.design.scale == "counts":
            factors = experiment.size_factors[:, None]
            data, se = data / factors, None if se is None else se / factors
        return GeneFits(data, se, fitted, low, high, regulators)

    def curves(self, edges: pd.DataFrame, fits: GeneFits) -> list[Curve]:
        """Each course's fits, one column an edge. The kinetic model is followed between the samples too."""
        view, parts = self.view, [part for part in (fits.fitted, fits.low, fits.high) if part is not None]
        curves = [
            Curve(c.condition, c.replicate, np.unique(view.time[c.rows]), *(view.by_time(c.rows, p)[1] for p in parts))
            for c in view.courses
        ]
        if not view.kinetic or self.published:
            return curves
        tfs = list(edges["source"].unique())
        samples = [self.experiment.samples[course.rows[0]] for course in view.courses]
        return [self._filled(*one, tfs, edges) for one in zip(curves, view.course_curves(tfs), samples, strict=True)]

    def _filled(self, sampled: Curve, activity: Curve, sample: str, tfs: list[str], edges: pd.DataFrame) -> Curve:
        """The response to the activity on a fine grid, shifted to pass through the fit at the samples.

        Between them, the band widens by what the activity's draws leave open.
        """
        if len(sampled.time) < 2 or sampled.time[-1] <= 0:
            return sampled
        fine = np.linspace(sampled.time[0], sampled.time[-1], _CURVE_POINTS)
        apart = abs(fine[:, None] - sampled.time).min(axis=1) > 0.1 * (fine[1] - fine[0])
        time = np.union1d(fine[apart], sampled.time)
        whole = np.union1d(activity.time[activity.time < time[0]], time)
        response, gaps = np.empty((len(whole), len(edges))), np.empty((len(time), len(edges)))
        onto, at_samples = interpolation(sampled.time, time), np.searchsorted(time, sampled.time)
        for tf, members in edges.groupby("source").indices.items():
            learned = Learned(self.view.result, str(tf), self.view.fit.design, False, None)
            drive = learned.given_drive(
                pd.Series(np.interp(whole, activity.time, activity.mean[:, tfs.index(tf)]), whole)
            )
            obs = pd.DataFrame(index=np.arange(len(whole)).astype(str))
            response[:, members] = learned.expression(drive, edges.iloc[members].set_index("target"), obs, None).X
            draws = learned.response_draws(sample, time, edges.iloc[members])
            gaps[:, members] = 1.96 * (draws - np.tensordot(onto, draws[at_samples], 1)).std(axis=2)
        genes, linear = self.experiment.genes.get_indexer(edges["target"]), response[-len(time) :]
        response, raised = (self._declared(values, genes) for values in (linear, linear + gaps))
        mean, low, high = (response + onto @ (part - response[at_samples]) for part in sampled.parts)
        low, high = mean - np.hypot(mean - low, raised - response), mean + np.hypot(high - mean, raised - response)
        low = low if self.scale.startswith("log2") else np.maximum(low, np.minimum(mean, 0))
        return Curve(sampled.condition, sampled.replicate, time, mean, low, high)

    def _declared(self, linear: np.ndarray, genes: np.ndarray) -> np.ndarray:
        if not self.scale.startswith("log"):
            return linear
        if self.scale == "log1p":
            return np.log1p(np.maximum(linear, 0))
        # A prediction of 0 has no logarithm: stop a little under the data.
        return np.log2(np.maximum(linear, np.fmin.reduce(self.experiment.linear()[:, genes]) / 4 + 1e-300))

    @cached_property
    def _weighted(self) -> hvdm.Profiles | None:
        """The data with the model's weights, if the fit gives each replicate and batch a baseline of its own."""
        # In a slice of one or two times, those baselines would take up the whole misfit.
        if self.published or not (self.view.exact or self.experiment.layout.response_rank() > 1):
            return None
        return profiles(self.experiment)

    def _kinetic(self, edges: pd.DataFrame, genes: np.ndarray) -> np.ndarray:
        view, names = self.view, pd.Index(self.view.result.arrays["sample_names"])
        parts = np.empty((3, len(view.time), len(edges)))
        for tf, members in edges.groupby("source").indices.items():
            learned = Learned(view.result, str(tf), view.fit.design, self.published, None)
            own = edges.iloc[members].set_index("target")
            predicted = learned.expression(learned.fitted_drive(), own, pd.DataFrame(index=names), None)
            stacked = np.array([predicted.X, predicted.layers["low"], predicted.layers["high"]])
            parts[:, :, members] = stacked[:, names.get_indexer(self.experiment.samples)]
        if self._weighted is not None:
            parts += own_baselines(self._weighted, genes, parts[0].T).T
        return np.maximum(parts, np.minimum(parts[0], 0))

    def _regression(self, genes: np.ndarray, regulators: list[list[str]]) -> np.ndarray:
        view, nuisance = self.view, self.experiment.layout.nuisance()
        logs = Profiles(view.log2[:, genes], self.experiment.layout).complete
        baseline = nuisance @ (nuisance.T @ logs)
        activity = np.nan_to_num(view.by_sample(view.result.activity))
        activity = np.column_stack([activity - nuisance @ (nuisance.T @ activity), np.zeros(len(logs))])
        column = {tf: number for number, tf in enumerate(view.result.sources)}
        width = max(map(len, regulators))
        design = activity.T[[[column[tf] for tf in tfs] + [-1] * (width - len(tfs)) for tfs in regulators]]
        gram = design @ design.swapaxes(1, 2)
        gram += (1e-9 * np.trace(gram, axis1=1, axis2=2) + 1e-18)[:, None, None] * np.eye(width)
        slopes = np.linalg.solve(gram, design @ (logs - baseline).T[..., None])
        return np.exp2(baseline + (slopes * design).sum(axis=1).T) - self.experiment.pseudocount
