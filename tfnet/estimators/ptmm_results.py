"""The PTMM models' fits as tables with names."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from tfnet.estimators.ptmm_data import Expression
from tfnet.experiment.result import Result
from tfnet.models.layout import indicators
from tfnet.models.ptmm.activity import Dynamics
from tfnet.models.ptmm.departures import departures
from tfnet.models.ptmm.edges import Pairs, Prior
from tfnet.models.ptmm.network import Network
from tfnet.models.ptmm.published import PublishedModel
from tfnet.models.ptmm.slab import interval

_Z95 = 1.959964


def default_result(data: Expression, sources: list[str], prior: Prior, network: Network, dynamics: Dynamics) -> Result:
    pairs, switches, curves, calibration = network.pairs, dynamics.switches, dynamics.curves, network.calibration
    unit, probability = dynamics.unit[pairs.tf], expit(network.log_odds)
    weight, sd = network.weight / unit, network.weight_sd / np.abs(unit)
    low, high = interval(probability, weight, sd)
    columns = {"weight": probability * weight, "weight_low": low, "weight_high": high, "weight_if_true": weight}
    edges = _edges(data, sources, prior, pairs, score=network.log_odds, **columns)
    edges["tested"] = prior.own_gene[pairs.tf] != pairs.gene
    untested = {"weight": 0.0, "weight_low": -_Z95, "weight_high": _Z95, "weight_if_true": 0.0, "tested": False}
    known = data.experiment.require_prior()
    known = known.loc[~known["target"].isin(data.genes), ["source", "target"]]
    if len(known):
        edges = pd.concat([edges, known.assign(score=-logit(calibration.false), in_prior=True, **untested)])
    edges = _with_every_gene(data, sources, edges, score=edges["score"].min() - 1, **untested)
    edges.insert(4, "probability", expit(edges["score"]))

    likely = edges[edges["tested"] & (edges["probability"] > 0.5)]
    rejected = edges[edges["tested"] & edges["in_prior"] & (edges["probability"] < 0.5)]
    testable = switches.trust > 0.5
    regulators = _regulators(data, sources, prior, likely).assign(
        n_rejected=_counts(rejected, sources),
        modified=testable & (switches.probability > 0.5),
        modified_probability=switches.probability,
        confidence=switches.confidence,
        testable=testable,
        active_probability=switches.detected,
        confounded_with=[sources[twin] if twin >= 0 else "" for twin in dynamics.twin],
    )
    support = network.factors.support.pairs
    margin = _Z95 * np.sqrt(curves.variance.T)
    return Result(
        sources,
        data.experiment.samples,
        data.experiment.genes,
        edges,
        curves.activity.T,
        curves.activity.T - margin,
        curves.activity.T + margin,
        arrays=_loadings(data, support, network.factors.weight / dynamics.unit[support.tf])
        | {"mrna": curves.mrna.T, "supported": network.supported, "changes": np.array(network.changes)},
        tables={
            "regulators": regulators,
            "departures": _departures(data, sources, prior, curves.unaided, curves.mrna, dynamics.gap_variance),
        },
        info={
            "converged": bool(network.converged),
            "n_iter": len(network.changes),
            "ruined_samples": data.ruined,
            "calibration": calibration.reading.name,
            "prior_recall": calibration.recall,
            "prior_false": calibration.false,
            "lag": switches.lag / data.frame.layout.hours_per_unit,
            "lag_hours": switches.lag,
            "modified_share": switches.share,
            "agreement": switches.agreement,
        },
    )


def published_result(data: Expression, sources: list[str], model: PublishedModel, converged: bool) -> Result:
    prior, node = model.prior, data.frame.node
    matrix = model.matrix().tocsr().tocoo()
    pairs = Pairs(matrix.row, matrix.col, matrix.shape)
    edges = _edges(data, sources, prior, pairs, score=np.abs(matrix.data), weight=matrix.data)
    baseline = model.settings.variant != "ptmm"
    testable = model.has_mrna & (pairs.per_tf() > 0)
    confidence = np.where(testable, model.confidence, 0)
    # A log ratio in the hundreds would round to a probability of exactly 0 or 1, and lose the order of the TFs.
    log_odds = np.clip(confidence, -10, 10) + np.sign(confidence) * np.log1p(np.maximum(np.abs(confidence) - 10, 0))
    regulators = _regulators(data, sources, prior, edges).assign(
        modified=confidence > 0,
        modified_probability=np.where(testable | baseline, expit(log_odds), model.settings.rho),
        confidence=confidence,
        testable=testable,
    )
    activity, variance, mrna = model.mean[:, node], model.variance[:, node], model.earlier_mrna[:, node]
    activity, margin = data.frame.bridged(activity), _Z95 * np.sqrt(variance.T)
    later = np.where(model.first[node], activity, mrna)
    return Result(
        sources,
        data.experiment.samples,
        data.experiment.genes,
        _with_every_gene(data, sources, edges, score=0.0, weight=0.0),
        activity.T,
        activity.T - margin,
        activity.T + margin,
        arrays=_loadings(data, pairs, matrix.data)
        | {"mrna": mrna.T, "bound": np.array(model.bounds), "walks": model.modified},
        tables={"regulators": regulators, "departures": _departures(data, sources, prior, activity, later, variance)},
        info={"converged": converged, "n_iter": len(model.bounds), "ruined_samples": data.ruined},
    )


def _edges(data: Expression, sources: list[str], prior: Prior, pairs: Pairs, **columns: np.ndarray) -> pd.DataFrame:
    names = {
        "source": np.array(sources, dtype=object)[pairs.tf],
        "target": data.genes.to_numpy(dtype=object)[pairs.gene],
    }
    return pd.DataFrame(names | columns | {"in_prior": pairs.read(prior.pairs, np.ones(len(prior.pairs))) > 0})


def _with_every_gene(data: Expression, sources: list[str], edges: pd.DataFrame, **otherwise: object) -> pd.DataFrame:
    """With one TF, every gene has a row."""
    if len(sources) == 1 and len(absent := data.experiment.genes.difference(edges["target"])):
        known = absent.isin(data.experiment.require_prior()["target"])
        rows = pd.DataFrame({"source": sources[0], "target": absent, "in_prior": known, **otherwise})
        edges = pd.concat([edges, rows]) if len(edges) else rows[edges.columns]
    return edges.reset_index(drop=True)


def _counts(edges: pd.DataFrame, sources: list[str]) -> np.ndarray:
    return edges["source"].value_counts().reindex(sources, fill_value=0).to_numpy()


def _regulators(data: Expression, sources: list[str], prior: Prior, kept: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "gene": np.where(prior.own_gene >= 0, data.genes.to_numpy(dtype=object)[prior.own_gene], ""),
        "n_prior": _counts(data.experiment.require_prior(), sources),
        "n_targets": _counts(kept, sources),
        "n_new": _counts(kept[~kept["in_prior"]], sources),
    }
    return pd.DataFrame(columns, index=pd.Index(sources, name="source"))


def _loadings(data: Expression, pairs: Pairs, weight: np.ndarray) -> dict[str, np.ndarray]:
    """What `transform` needs of the network."""
    return {"loading_gene": data.genes.to_numpy(dtype=object)[pairs.gene], "loading_tf": pairs.tf, "loading": weight}


def loadings(result: Result) -> pd.DataFrame:
    """The stored loadings as edges."""
    source = np.array(result.sources, dtype=object)[result.arrays["loading_tf"]]
    return pd.DataFrame({"source": source, "target": result.arrays["loading_gene"], "sign": result.arrays["loading"]})


def _departures(
    data: Expression, sources: list[str], prior: Prior, activity: np.ndarray, mrna: np.ndarray, noise: np.ndarray
) -> pd.DataFrame:
    layout, tfs = data.frame.layout, np.flatnonzero(prior.own_gene >= 0)
    first = np.unique(layout.course, return_index=True)[1]
    obs = data.experiment.obs.iloc[first]
    labels = {
        "source": np.repeat(np.array(sources, dtype=object)[tfs], len(first)),
        "condition": np.tile(obs["condition"].to_numpy(dtype=object), len(tfs)),
        "replicate": np.tile(np.where(layout.pooled[first], "", obs["replicate"].to_numpy(dtype=object)), len(tfs)),
    }
    found = departures(activity[tfs], mrna[tfs], noise[tfs], layout.course)
    found["parted"] &= ~np.isnan(data.values[prior.own_gene[tfs]]) @ indicators(layout.course) > 0
    return pd.DataFrame(labels | {name: part.ravel() for name, part in found.items()})
