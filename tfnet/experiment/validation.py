"""The validity check of a design against its data."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import HOURS_PER_UNIT, LABEL_ROLES, SCALES, Design
from tfnet.experiment.genes import suggest

MAX_SAMPLES = 20_000
MAX_VALUES = 300_000_000


def matrix_of(adata: AnnData, layer: str | None) -> Any:
    """A layer, or `X`, in memory."""
    matrix = adata.X if layer is None else adata.layers[layer]
    if matrix is None:
        raise TfnetError("adata.X is empty. Name the layer that holds the expression with layer=.")
    if hasattr(matrix, "to_memory"):
        matrix = matrix.to_memory()
    return matrix if sparse.issparse(matrix) else np.asarray(matrix)


def validate(adata: AnnData, design: Design) -> pd.DataFrame:
    """Raise on the first fault; return the design's sample table."""
    _check_axes(adata)
    _check_names(adata, design)
    samples = design.sample_table(adata.obs)
    _check_samples(adata.obs, samples, design)
    _check_scale(_numbers(adata, design.layer, "expression"), design.scale, adata.n_vars)
    if design.se is not None and np.fmin.reduce(_numbers(adata, design.se, "standard errors"), initial=0) < 0:
        raise TfnetError(f"Layer {design.se!r} has negative standard errors. Give se= a layer of errors, or none.")
    return samples


def _check_axes(adata: AnnData) -> None:
    if 0 in adata.shape:
        raise TfnetError(f"The object has {adata.n_obs} samples and {adata.n_vars} genes: there is nothing to fit.")
    if adata.n_obs > MAX_SAMPLES or adata.n_obs * adata.n_vars > MAX_VALUES:
        raise TfnetError(
            f"{adata.n_obs:,} samples x {adata.n_vars:,} genes is past the limit of {MAX_SAMPLES:,} samples and "
            f"{MAX_VALUES:,} values. Pool single cells with tn.pp.pseudobulk; genes belong in columns."
        )
    for names, what, axis in ((adata.obs_names, "sample", "obs"), (adata.var_names, "gene", "var")):
        if not names.is_unique:
            raise TfnetError(
                f"Duplicate {what} names: {examples(names[names.duplicated()].unique())}. "
                f"Merge or rename them, for example with adata.{axis}_names_make_unique()."
            )


def _check_choice(argument: str, value: object, place: str, available: Iterable[object]) -> None:
    choices = [str(name) for name in available if name is not None]
    if not isinstance(value, str) or value not in choices:
        raise TfnetError(
            f"{argument}={value!r} is not {place}.{suggest(str(value), choices)} "
            f"Choose from: {examples(choices, 12) or 'none exist'}."
        )


def _check_names(adata: AnnData, design: Design) -> None:
    _check_choice("time_unit", design.time_unit, "a time unit", HOURS_PER_UNIT)
    _check_choice("scale", design.scale, "a scale", SCALES)
    _check_choice("time", design.time, "a column of obs", adata.obs.columns)
    for argument, name in design.declared().items():
        if argument in (*LABEL_ROLES, "size_factors", "cell_counts"):
            _check_choice(argument, name, "a column of obs", adata.obs.columns)
        elif argument in ("layer", "se"):
            _check_choice(argument, name, "a layer", adata.layers.keys())
        elif argument == "gene_symbols":
            _check_choice(argument, name, "a column of var", adata.var.columns)
    if design.control is not None and design.condition is None:
        raise TfnetError("control= names one of the conditions, so condition= must name their column of obs.")
    if design.size_factors is not None and design.scale != "counts":
        raise TfnetError(f'size_factors= applies to scale="counts", not {design.scale!r}. Leave it out.')


def _check_samples(obs: pd.DataFrame, samples: pd.DataFrame, design: Design) -> None:
    for role, column in design.declared().items():
        if role in LABEL_ROLES:
            fault, bad = "has no label", obs[column].isna()
        elif role in ("size_factors", "cell_counts"):
            numbers = pd.to_numeric(obs[column].astype(object), errors="coerce").astype(float)
            fault, bad = "is not a positive number", ~(np.isfinite(numbers) & (numbers > 0))
        else:
            continue
        if bad.any():
            raise TfnetError(
                f"{role} column {column!r} {fault} for samples {examples(obs.index[bad])}. Fill it in, or drop them."
            )
    if design.control is not None:
        _check_choice("control", design.control, "a condition", samples["condition"].unique())
    if design.batch is not None:
        for _, members in samples.groupby("group"):
            layout = design.layout(members)
            if layout.response_rank() < layout.response_rank(batches=False):
                raise TfnetError(
                    f"Batch {design.batch!r} is confounded with time: its offsets cannot be told from a response. "
                    "Batches must overlap in their times, or each hold a control. Drop the samples that do not, "
                    "or leave batch= out."
                )


def _numbers(adata: AnnData, layer: str | None, what: str) -> np.ndarray:
    """A matrix's stored values, flat, once they are known to be numbers and not infinite."""
    matrix = matrix_of(adata, layer)
    if matrix.dtype.kind not in "fiu":
        raise TfnetError(f"The {what} must be numbers, not {matrix.dtype}. Move annotation columns to adata.var.")
    values = matrix.tocoo().data if sparse.issparse(matrix) else matrix.ravel(order="K")
    if np.isinf(values).any():
        rows, columns = (abs(matrix) == np.inf).nonzero()
        raise TfnetError(
            f"Infinite values in the {what}, first for gene {adata.var_names[columns[0]]!r} in sample "
            f"{adata.obs_names[rows[0]]!r}. Replace them with NaN (missing), or add a pseudocount before taking logs."
        )
    return values


def _check_scale(values: np.ndarray, scale: str, n_genes: int) -> None:
    low, high = (float(np.fmin.reduce(values)), float(np.fmax.reduce(values))) if values.size else (0.0, 0.0)
    if np.isnan(low) or low == high == 0:
        raise TfnetError("Every expression value is missing or zero. Check the table, or name a layer with layer=.")
    fault = None
    if scale in ("counts", "log1p") and low < 0:
        fault = f'it cannot be negative, yet the least is {low:.3g}. Logs are "log2" or "log2_ratio"'
    elif scale == "counts" and high < 30 and np.nansum(values % 1) > 0:
        fault = f'they are fractions that never exceed {high:.3g}. Logs are "log2" or "log1p"'
    # Subtracting a background leaves some intensities below zero, but not a large share of the signal.
    elif scale == "linear" and low < 0 and -values[values < 0].sum() > 0.2 * values[values > 0].sum():
        fault = f'many are negative, down to {low:.3g}. Logs are "log2" or "log2_ratio"'
    # A genome's unlogged levels span orders of magnitude.
    elif scale == "linear" and n_genes >= 1000 and high < 21 and np.nanmedian(values) > max(3, high / 4):
        fault = f'they never exceed {high:.3g}, and half exceed a quarter of that. Logs are "log2" or "log1p"'
    elif scale.startswith("log") and max(high, -low) > 50:
        fault = f'they span {low:.3g} to {high:.3g}, too far for logs. Unlogged values are "counts" or "linear"'
    elif scale == "log2_ratio" and low >= 0 and np.nanmedian(values) > 3:
        fault = 'none is negative and most exceed 3. Logs of absolute levels are "log2"'
    if fault:
        raise TfnetError(f"The values contradict scale={scale!r}: {fault}.")


def pooled_courses(obs: pd.DataFrame, time: str, *labels: str) -> str | None:
    """A sentence on the first column with no role that tells apart courses which would be fitted as one."""
    obs, roles = obs.astype(str), list(dict.fromkeys([time, *labels]))
    occasions = obs.groupby(roles)
    for column in obs.columns.difference(roles, sort=False):
        if (obs.groupby(column)[time].nunique() > 1).all() and (occasions[column].nunique() > 1).any():
            values = examples(obs[column].unique(), 3)
            return f"The column {column!r} ({values}) tells apart courses that would be fitted as one."
    return None
