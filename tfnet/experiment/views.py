"""Labelled xarray views of the data and of stored posteriors."""

from __future__ import annotations

import numpy as np
import xarray as xr
from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.experiment.data import dense
from tfnet.experiment.design import LABEL_ROLES, read_design
from tfnet.experiment.genes import GeneIndex
from tfnet.experiment.result import Result
from tfnet.experiment.validation import validate


def expression_dataset(adata: AnnData, unstack: bool) -> xr.Dataset:
    design = read_design(adata)
    samples = validate(adata, design)
    roles = [role for role in LABEL_ROLES if role in design.declared()]
    layers = {"expression": design.layer} | ({"se": design.se} if design.se else {})
    dataset = xr.Dataset(
        {name: (("sample", "gene"), dense(adata, layer, np.arange(adata.n_obs))) for name, layer in layers.items()},
        coords={
            "sample": adata.obs_names.to_numpy(dtype=object),
            "gene": adata.var_names.to_numpy(dtype=object),
            "time": ("sample", samples["time"].to_numpy(), {"units": design.time_unit}),
            **{role: ("sample", samples[role].to_numpy(dtype=object)) for role in roles},
        },
        attrs={"scale": design.scale, "time_unit": design.time_unit},
    )
    if design.gene_symbols:
        dataset = dataset.assign_coords(symbol=("gene", GeneIndex.of(adata).symbols))
    if not unstack:
        return dataset
    axes = [*(role for role in roles if role != "batch"), "time"]
    repeat = samples.sort_index().groupby(axes).cumcount().reindex(samples.index).to_numpy()
    if repeat.any():
        dataset, axes = dataset.assign_coords(repeat=("sample", repeat)), [*axes, "repeat"]
    dataset = dataset.assign_coords(sample_name=("sample", dataset["sample"].to_numpy())).drop_vars("sample")
    unstacked = dataset.set_index(sample=axes).unstack("sample") if axes[1:] else dataset.swap_dims(sample="time")
    return unstacked.sortby(axes).transpose(*axes, "gene")


def posterior_tree(result: Result, key: str) -> xr.DataTree:
    if not result.posterior:
        raise TfnetError(f"The fit {key!r} holds no posterior draws. See adata.tfnet.activity() and .network().")
    posterior = xr.Dataset(
        {name: (("chain", "draw", *dims), draws) for name, (dims, draws) in result.posterior.items()}
    )
    coords = {name: labels for name, labels in result.coords.items() if name in posterior.dims}
    posterior = posterior.assign_coords(coords | {axis: np.arange(posterior.sizes[axis]) for axis in ("chain", "draw")})
    if "sample" in coords:
        posterior = posterior.sel(sample=result.samples.to_numpy(dtype=object))
    return xr.DataTree.from_dict({"posterior": posterior.copy(deep=True).assign_attrs(inference_library="tfnet")})
