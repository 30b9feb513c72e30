"""Writing fits into an AnnData and reading them back."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import StaleResultError, TfnetError, examples
from tfnet.experiment import encoding
from tfnet.experiment.design import DESIGN_KEY, FORMAT_VERSION, LABEL_ROLES, check_format, read_design
from tfnet.experiment.result import Fit, Result

logger = logging.getLogger("tfnet")

_HEADLINE = ("score", "weight", "probability")
_MAX_FRAME_COLUMNS = 3000  # h5ad cannot hold the column names of a much wider DataFrame
_MAX_OBS_COLUMNS = 200

Slots = dict[str, dict[str, Any]]


def stored_keys(adata: AnnData, estimator: str | None = None) -> list[str]:
    """The keys of the stored fits, or of one estimator's."""
    return [
        key
        for key, entry in adata.uns.items()
        if isinstance(entry, Mapping) and "tfnet_version" in entry and estimator in (None, entry["estimator"])
    ]


def fitted_with(adata: AnnData, key: str) -> str:
    """The version of tfnet that made a stored fit."""
    return str(adata.uns[key]["tfnet_version"])


def check_key(adata: AnnData, key: str) -> None:
    if not isinstance(key, str) or not key or "/" in key or key.startswith(DESIGN_KEY):
        raise TfnetError(f"key_added={key!r} will not do: give a name without '/' that does not start with 'tfnet'.")
    if key in adata.uns and key not in stored_keys(adata):
        raise TfnetError(f"adata.uns[{key!r}] holds something other than a tfnet fit. Choose another key_added.")


def _digest(names: pd.Index) -> str:
    return hashlib.sha256("\n".join(sorted(names.to_numpy(dtype=object))).encode()).hexdigest()


def _sample_labels(adata: AnnData) -> np.ndarray:
    """Each sample's time and labels, as one text."""
    rows = read_design(adata).sample_table(adata.obs).itertuples(index=False)
    return np.array([json.dumps([f"{time:.6g}", *labels]) for time, *labels in rows], dtype=object)


def _safe(name: str) -> str:
    return name.replace("/", "\N{DIVISION SLASH}")


def _headline(result: Result) -> pd.DataFrame:
    """Each gene's best edge, and the estimator's own columns."""
    edges = result.edges.reset_index(drop=True)
    best = edges.loc[edges.groupby("target", sort=False)["score"].idxmax()]
    best = best.set_index("target").reindex(result.genes)
    columns = best[[name for name in _HEADLINE if name in best]].astype(float)
    if len(result.sources) > 1:
        columns["source"] = pd.Categorical(best["source"].fillna("").to_numpy(dtype=object))
    return columns if result.var is None else columns.assign(**result.var)


def _encode_result(result: Result, genes: pd.Index, prefix: str, slots: Slots) -> dict[str, Any]:
    rows = result.genes.get_indexer(genes)
    slots["varm"][f"{prefix}_edges"], fields = encoding.encode_edges(result.edges, genes, result.sources)
    weight = 1 + [name for name, _ in fields].index("weight")
    slots["varm"][f"{prefix}_weight"] = slots["varm"][f"{prefix}_edges"][:, weight :: len(fields) + 1]
    slots["varm"] |= {f"{prefix}_{name}": array[rows] for name, array in result.gene_arrays.items()}
    slots["var"] |= {f"{prefix}_{name}": column.array[rows] for name, column in _headline(result).items()}
    contents = {
        "prefix": prefix,
        "edge_fields": fields,
        "var": None if result.var is None else list(result.var.columns),
        "gene_arrays": list(result.gene_arrays),
        "tables": list(result.tables),
        "posterior": {name: dims for name, (dims, _) in result.posterior.items()},
    }
    return {
        "contents": encoding.to_json(contents),
        "info": encoding.to_json(result.info),
        "sources": encoding.plain_array(result.sources),
        "samples": encoding.plain_array(result.samples),
        "arrays": {name: encoding.plain_array(array).copy() for name, array in result.arrays.items()},
        "coords": {name: encoding.plain_array(labels) for name, labels in result.coords.items()},
        "tables": {name: encoding.encode_table(table.copy()) for name, table in result.tables.items()},
        "posterior": {name: draws.copy() for name, (_, draws) in result.posterior.items()},
    }


def write_fit(adata: AnnData, key: str, fit: Fit) -> None:
    """Replace all that is stored under the key, or, on any failure, nothing."""
    check_key(adata, key)
    slots: Slots = {"var": {}, "varm": {}, "obsm": {}}
    results = {
        f"result_{number}": _encode_result(result, adata.var_names, f"{key}_{_safe(group)}" if group else key, slots)
        for number, (group, result) in enumerate(fit.results.items())
    }
    if fit.grouped:
        scores = [slots["var"][f"{key}_{_safe(group)}_score"] for group in fit.results]
        slots["var"][f"{key}_score"] = np.fmax.reduce(np.array(scores))
    for part, name in _activity_keys(key).items():
        if (frame := fit.activity(adata.obs_names, part)) is not None:
            slots["obsm"][name] = frame.rename(columns=_safe) if frame.shape[1] <= _MAX_FRAME_COLUMNS else frame.values
    entry = {
        "tfnet_version": version("tfnet"),
        "format_version": FORMAT_VERSION,
        "estimator": fit.estimator,
        "params": encoding.to_json(fit.params),
        "design": encoding.to_json(fit.design),
        "groups": encoding.to_json({"fitted": list(fit.results), "skipped": fit.skipped}),
        "fields": encoding.to_json({slot: list(items) for slot, items in slots.items()}),
        "sources": encoding.plain_array(fit.sources),
        "samples": encoding.plain_array(adata.obs_names),
        "sample_labels": _sample_labels(adata),
        "genes_digest": _digest(adata.var_names),
        **results,
    }
    _replace(adata, key, entry, slots)
    logger.info("Stored the fit in uns[%r], obsm[%r], var[%r] and varm", key, f"score_{key}", f"{key}_score")


def _activity_keys(key: str) -> dict[str, str]:
    return {"activity": f"score_{key}", "activity_low": f"{key}_low", "activity_high": f"{key}_high"}


def _fields(entry: Mapping[str, Any]) -> dict[str, list[str]]:
    return json.loads(entry["fields"])


def _replace(adata: AnnData, key: str, entry: dict[str, Any], slots: Slots) -> None:
    for other in set(stored_keys(adata)) - {key}:
        if shared := [
            name for slot, names in _fields(adata.uns[other]).items() for name in names if name in slots[slot]
        ]:
            raise TfnetError(f"The fit {other!r} already uses {examples(shared)}. Choose another key_added.")
    before: dict[str, Any] = {
        "obs": adata.obs,
        "var": adata.var,
        **{slot: dict(getattr(adata, slot)) for slot in ("varm", "obsm", "uns")},
    }
    old = _fields(adata.uns[key]) if key in adata.uns else {slot: [] for slot in slots}
    after = {
        slot: {name: value for name, value in before[slot].items() if name not in old[slot]} | slots[slot]
        for slot in ("varm", "obsm")
    }
    after["var"] = adata.var.drop(columns=old["var"], errors="ignore").assign(**slots["var"])
    if key in adata.uns and (copied := _activity_columns(adata.obs, key)):
        after["obs"] = adata.obs.drop(columns=copied)
    after["uns"] = before["uns"] | {key: entry}
    try:
        for slot, content in after.items():
            setattr(adata, slot, content)
    except BaseException:
        for slot, content in before.items():
            setattr(adata, slot, content)
        raise


def _activity_columns(obs: pd.DataFrame, key: str) -> list[str]:
    return [name for name in obs.columns if str(name).startswith(f"{key}_activity_")]


def obs_with_activity(adata: AnnData) -> pd.DataFrame:
    """`obs` and each fit's activity, of its most variable TFs if there are many. A refit drops those columns again."""
    obs = adata.obs
    for key in stored_keys(adata):
        obs = obs.drop(columns=_activity_columns(obs, key))
        if f"score_{key}" in adata.obsm and not staleness(adata, key):
            activity = np.asarray(adata.obsm[f"score_{key}"])
            kept = np.sort(np.argsort(-activity.var(axis=0), kind="stable")[:_MAX_OBS_COLUMNS])
            names = [f"{key}_activity_{_safe(str(tf))}" for tf in np.asarray(adata.uns[key]["sources"])[kept]]
            obs = pd.concat([obs, pd.DataFrame(activity[:, kept], index=obs.index, columns=names)], axis=1)
    return obs


def choose_key(adata: AnnData, key: str | None, estimator: str | None = None) -> str:
    """The key, checked; without one, that of the only stored fit (of the estimator, if one is named)."""
    read_design(adata)
    keys = stored_keys(adata, estimator)
    if key in keys or (key is None and len(keys) == 1):
        return key or keys[0]
    if key is None and keys:
        raise TfnetError(f"Several fits are stored: choose with key= from {examples(keys, 12)}.")
    what = f"{estimator} fit" if estimator else "fit"
    raise TfnetError(
        f"No {what} is stored{'' if key is None else f' under {key!r}'}. "
        f"Stored fits: {examples(stored_keys(adata), 12) or 'none'}. "
        f"Run tn.{estimator or ('PTMMFit' if key == 'ptmm' else 'HVDMFit')}(...).fit(adata) first."
    )


def staleness(adata: AnnData, key: str, whole: bool = False) -> str | None:
    """Why a stored fit no longer describes the object, if so. With `whole`, a slice counts too."""
    entry = adata.uns[key]
    check_format(int(entry["format_version"]))
    if not adata.obs_names.is_unique or not adata.obs_names.isin(entry["samples"]).all():
        return "samples were added or renamed"
    if any(name not in getattr(adata, slot) for slot in ("varm", "obsm") for name in _fields(entry)[slot]):
        return "its entries in obsm or varm are gone, as after anndata.concat"
    then, now = json.loads(entry["design"]), read_design(adata).declared()
    if then | {"gene_symbols": ""} != now | {"gene_symbols": ""}:
        return "the design was changed"
    fitted = pd.Series(encoding.plain_array(entry["sample_labels"]), encoding.plain_array(entry["samples"]))
    columns_gone = {now[role] for role in ("time", *LABEL_ROLES) if role in now} - set(adata.obs)
    if columns_gone or (fitted[adata.obs_names].to_numpy() != _sample_labels(adata)).any():
        return "the samples' times or labels were changed"
    if whole and (adata.n_obs != len(entry["samples"]) or _digest(adata.var_names) != entry["genes_digest"]):
        return "genes or samples were dropped or renamed"
    return None


def read_fit(adata: AnnData, key: str | None = None, estimator: str | None = None, *, whole: bool = False) -> Fit:
    """A stored fit, on the object's present samples and genes."""
    key = choose_key(adata, key, estimator)
    if reason := staleness(adata, key, whole):
        raise StaleResultError(f"The fit {key!r} is stale: {reason} since it was made. Fit again on this object.")
    entry = adata.uns[key]
    groups = json.loads(entry["groups"])
    results = {
        group: _decode_result(adata, key, entry[f"result_{number}"]) for number, group in enumerate(groups["fitted"])
    }
    params, design = json.loads(entry["params"]), json.loads(entry["design"])
    return Fit(str(entry["estimator"]), params, design, results, groups["skipped"])


def _decode_result(adata: AnnData, key: str, stored: Mapping[str, Any]) -> Result:
    contents = json.loads(stored["contents"])
    prefix, sources = contents["prefix"], [str(source) for source in stored["sources"]]
    samples = pd.Index(encoding.plain_array(stored["samples"]))
    samples = samples[samples.isin(adata.obs_names)]
    where = np.ix_(adata.obs_names.get_indexer(samples), pd.Index(adata.uns[key]["sources"]).get_indexer(sources))
    activity = {
        part: np.asarray(adata.obsm[name])[where] for part, name in _activity_keys(key).items() if name in adata.obsm
    }
    var = None
    if contents["var"] is not None:
        var = adata.var.filter([f"{prefix}_{name}" for name in contents["var"]])
        var = var.rename(columns=lambda name: name.removeprefix(f"{prefix}_"))
    gene_arrays = {name: adata.varm[f"{prefix}_{name}"] for name in contents["gene_arrays"]}
    return Result(
        sources=sources,
        samples=samples,
        genes=adata.var_names,
        edges=encoding.decode_edges(adata.varm[f"{prefix}_edges"], contents["edge_fields"], adata.var_names, sources),
        var=var,
        gene_arrays={name: a.copy() if sparse.issparse(a) else np.array(a) for name, a in gene_arrays.items()},
        arrays={name: encoding.plain_array(array) for name, array in stored["arrays"].items()},
        tables={name: encoding.decode_table(stored["tables"][name]) for name in contents["tables"]},
        posterior={name: (dims, stored["posterior"][name]) for name, dims in contents["posterior"].items()},
        coords={name: encoding.plain_array(labels) for name, labels in stored["coords"].items()},
        info=json.loads(stored["info"]),
        **activity,
    )
