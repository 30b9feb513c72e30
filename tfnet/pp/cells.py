"""From single cells to time courses, and back."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from numbers import Integral

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment.design import LABEL_ROLES, read_design
from tfnet.experiment.genes import suggest
from tfnet.experiment.times import parse_times
from tfnet.experiment.validation import MAX_SAMPLES, MAX_VALUES
from tfnet.pp._pooling import sum_counts
from tfnet.pp.declare import setup

logger = logging.getLogger("tfnet")

_CELLS, _BIN_START, _BIN_END = "n_cells", "bin_start", "bin_end"


def pseudobulk(
    adata: AnnData,
    *,
    time: str,
    time_unit: str | None = None,
    replicate: str | None = None,
    condition: str | None = None,
    control: str | None = None,
    batch: str | None = None,
    group: str | None = None,
    layer: str | None = None,
    gene_symbols: str | None = None,
    min_cells: int = 10,
    bins: int | None = None,
) -> AnnData:
    """Sum the cells' counts into one sample for each time, replicate, condition, batch and group.

    The matrix is read a block at a time and never made dense. `adata` is left as it is.

    Parameters
    ----------
    adata
        Cells x genes of raw counts: sparse, dense or backed. Cells that lack one of the labels are left out.
    time, replicate, condition, batch, group
        Columns of `obs`, as in :func:`setup`. `replicate` is the animal or donor, and `group` the cell type.
    time_unit, control, gene_symbols
        Passed to :func:`setup`. Without `time_unit` the result is not set up, and you call :func:`setup` yourself.
    layer
        The layer of raw counts, if `X` is normalised.
    min_cells
        Samples of fewer cells are dropped.
    bins
        For pseudotime: cut `time` into this many bins of equally many cells, within each group. A bin's time is its
        cells' mean.

    Returns
    -------
    Samples x genes of counts. `obs` has the named columns, any other category that is constant within samples, and
    ``n_cells``, which is declared as `cell_counts` so that samples of few cells weigh less.

    Examples
    --------
    >>> import anndata, numpy as np, tfnet as tn
    >>> cells = anndata.AnnData(np.ones((60, 2)), obs={"hours": np.repeat([0, 2, 4], 20)})
    >>> pooled = tn.pp.pseudobulk(cells, time="hours", time_unit="h")
    >>> pooled.X[:, 0], pooled.obs["n_cells"].tolist()
    (array([20., 20., 20.]), [20, 20, 20])
    """
    if not isinstance(adata, AnnData):
        raise TfnetError(f"pseudobulk takes an AnnData object of cells, not {type(adata).__name__}.")
    for name, value, least in (("min_cells", min_cells, 0), ("bins", 2 if bins is None else bins, 2)):
        if not isinstance(value, Integral) or value < least:
            raise TfnetError(f"{name} must be a whole number of {least} or more, not {value!r}.")
    if time_unit is None and (control is not None or gene_symbols is not None):
        raise TfnetError("control= and gene_symbols= belong to the design, which needs time_unit= too.")
    roles = {"group": group, "condition": condition, "replicate": replicate, "batch": batch}
    labels = _columns(adata, {role: name for role, name in roles.items() if name is not None} | {"time": time})
    if bins is not None:
        labels = _binned(labels, time, group, bins)
    elif time_unit is not None:
        labels[time] = _times(labels[time], time_unit)

    keys = [name for name in labels if name not in (_BIN_START, _BIN_END) or bins is None]
    sample, first_cell, size = _number_samples(labels[keys], min_cells, adata.n_vars)
    obs = labels.iloc[first_cell].assign(
        **_constant_categories(adata.obs, labels, sample, first_cell), **{_CELLS: size}
    )
    obs.index = _sample_names(obs[keys])
    for name in obs.select_dtypes("category"):
        obs[name] = obs[name].cat.remove_unused_categories()
    pooled = AnnData(sum_counts(adata, layer, sample, len(obs)), obs=obs, var=adata.var.copy())
    if time_unit is not None:
        options = roles | {"control": control, "gene_symbols": gene_symbols}
        setup(pooled, time=time, time_unit=time_unit, scale="counts", cell_counts=_CELLS, **options)
    return pooled


def _columns(cells: AnnData, roles: dict[str, str]) -> pd.DataFrame:
    for role, name in roles.items():
        if not isinstance(name, str) or name not in cells.obs:
            known = [str(column) for column in cells.obs.columns]
            raise TfnetError(
                f"{role}={name!r} is not a column of the cells' obs.{suggest(str(name), known)} "
                f"Choose from: {examples(known, 12) or 'none exist'}."
            )
    return cells.obs[list(dict.fromkeys(roles.values()))].reset_index(drop=True)


def _times(column: pd.Series, unit: str) -> np.ndarray:
    """Times as numbers, NaN where there is none. Each distinct text is parsed once."""
    if column.dtype.kind in "iuf":
        numbers = column.to_numpy(dtype=float, na_value=np.nan)
        return np.where(np.isfinite(numbers), numbers, np.nan)
    codes, distinct = pd.factorize(column)
    texts = pd.Series(np.asarray(distinct), index=np.asarray(distinct), name=column.name)
    return np.append(parse_times(texts, unit), np.nan)[codes]


def _binned(labels: pd.DataFrame, time: str, group: str | None, bins: int) -> pd.DataFrame:
    if labels[time].dtype.kind not in "iuf":
        raise TfnetError(f"bins= cuts a numeric pseudotime, but {time!r} is {labels[time].dtype}. Leave bins= out.")
    position = pd.Series(_times(labels[time], "h")).where(labels.notna().all(axis=1))
    lineage = np.zeros(len(labels)) if group is None else pd.factorize(labels[group])[0]
    # Tied cells share a rank, and so a bin.
    number = np.ceil(position.groupby(lineage).rank(pct=True) * bins - 1e-9)
    members = position.groupby([lineage, number])
    summaries = {time: "mean", _BIN_START: "min", _BIN_END: "max"}
    return labels.assign(**{name: members.transform(summary) for name, summary in summaries.items()})


def _number_samples(labels: pd.DataFrame, min_cells: int, n_genes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cell's sample (-1 if it has none), and each sample's first cell and size."""
    found = labels.groupby(list(labels), observed=True).ngroup().fillna(-1).to_numpy(dtype=int)
    labelled = np.flatnonzero(found >= 0)
    if not len(labelled):
        raise TfnetError(f"No cell has a value in all of {examples(labels)}. Check those columns.")
    if len(labelled) < len(found):
        logger.warning("Left out %d cells without a value in one of %s", len(found) - len(labelled), examples(labels))
    size = np.bincount(found[labelled])
    first_cell = np.empty(len(size), dtype=int)
    first_cell[found[labelled[::-1]]] = labelled[::-1]
    kept = size >= min_cells
    if not kept.any():
        raise TfnetError(
            f"All {len(size):,} samples have fewer than min_cells={min_cells} cells; the largest has {size.max()}. "
            "For a continuous time such as pseudotime give bins=; otherwise lower min_cells or use coarser groups."
        )
    if kept.sum() > MAX_SAMPLES or kept.sum() * n_genes > MAX_VALUES:
        raise TfnetError(
            f"That makes {kept.sum():,} samples of {n_genes:,} genes, past the limit of {MAX_SAMPLES:,} samples and "
            f"{MAX_VALUES:,} values. For a continuous time give bins=; otherwise use coarser groups."
        )
    if not kept.all():
        dropped = examples(_sample_names(labels.iloc[first_cell[~kept][:6]]))
        logger.warning("Dropped %d of %d samples with under %d cells: %s", (~kept).sum(), len(kept), min_cells, dropped)
    return np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[found], first_cell[kept], size[kept]


def _constant_categories(
    obs: pd.DataFrame, labels: pd.DataFrame, sample: np.ndarray, first_cell: np.ndarray
) -> dict[str, pd.Categorical]:
    reference = np.where(sample >= 0, first_cell[sample], np.arange(len(sample)))
    return {
        str(name): column.array[first_cell]
        for name, column in obs.select_dtypes("category").items()
        if name not in (*labels, _CELLS) and (column.array.codes == column.array.codes[reference]).all()
    }


def _sample_names(labels: pd.DataFrame) -> pd.Index:
    names = pd.Series(
        [
            "_".join(f"{label:g}" if isinstance(label, float) else str(label) for label in row)
            for row in labels.itertuples(index=False)
        ]
    )
    repeat = names.groupby(names).cumcount()
    return pd.Index(names.where(repeat == 0, names + "#" + (repeat + 1).astype(str)))


def cell_activity(
    pooled: AnnData, cells: AnnData, key: str | None = None, *, tfs: Iterable[str] | None = None
) -> AnnData:
    """Give each cell the activity of the sample that it was pooled into, for ``sc.pl.umap(result, color=TF)``.

    Parameters
    ----------
    pooled
        The result of :func:`pseudobulk`, with a fit.
    cells
        The cells, or any subset of them. They are matched by their labels and left as they are.
    key
        The fit's key, which may be left out if there is one.
    tfs
        The TFs wanted; by default all.

    Returns
    -------
    Cells x TFs, with the cells' `obs`, embeddings and colours. Cells of a dropped sample get NaN.

    Examples
    --------
    >>> import anndata, numpy as np, tfnet as tn
    >>> bulk = tn.datasets.example()
    >>> rows = np.repeat(np.arange(bulk.n_obs), 10)
    >>> counts = np.random.default_rng(0).poisson(bulk.X[rows] / 10)
    >>> cells = anndata.AnnData(counts, obs=bulk.obs.iloc[rows].set_axis(map(str, range(210))), var=bulk.var)
    >>> pooled = tn.pp.pseudobulk(cells, time="time", time_unit="h", replicate="replicate")
    >>> _ = tn.ClusterBaseline(tn.datasets.example_arguments()["targets"], tf="TF1").fit(pooled)
    >>> tn.pp.cell_activity(pooled, cells).shape
    (210, 1)
    """
    design = read_design(pooled)
    if not isinstance(cells, AnnData):
        raise TfnetError(f"cell_activity takes the cells as an AnnData object, not {type(cells).__name__}.")
    activity = pooled.tfnet.activity(key).to_df()
    if tfs is not None:
        tfs = [tfs] if isinstance(tfs, str) else list(dict.fromkeys(tfs))
        if unknown := [tf for tf in tfs if tf not in activity]:
            raise TfnetError(f"The fit has no TF {unknown[0]!r}.{suggest(str(unknown[0]), activity.columns)}")
        activity = activity[tfs]
    if cells.n_obs * activity.shape[1] > MAX_VALUES:
        raise TfnetError(
            f"{cells.n_obs:,} cells x {activity.shape[1]:,} TFs is past the limit of {MAX_VALUES:,} values. "
            "Name the TFs to show with tfs=."
        )
    roles = {role: name for role in LABEL_ROLES if (name := getattr(design, role))}
    labels = _columns(cells, roles | {"time": design.time})
    courses = [name for name in labels if name != design.time]
    start = end = _times(pooled.obs[design.time], design.time_unit)
    if _BIN_START in pooled.obs and _BIN_END in pooled.obs:
        start, end = pooled.obs[_BIN_START].to_numpy(), pooled.obs[_BIN_END].to_numpy()
    times, sample = _times(labels[design.time], design.time_unit), np.full(cells.n_obs, -1)
    cells_of = _members(labels, courses)
    for course, rows in _members(pooled.obs, courses).items():
        rows, members = rows[np.argsort(start[rows])], cells_of.get(course, rows[:0])
        nearest = rows[np.maximum(np.searchsorted(start[rows], times[members], side="right") - 1, 0)]
        sample[members] = np.where((start[nearest] <= times[members]) & (times[members] <= end[nearest]), nearest, -1)
    if (sample < 0).all():
        raise TfnetError(f"No cell has the {examples(labels)} of a pooled sample. Give the cells that were pooled.")
    padded = np.vstack([activity.to_numpy(), np.full(activity.shape[1], np.nan)]).astype(np.float32)
    return AnnData(
        padded[sample],
        obs=cells.obs.copy(),
        var=pd.DataFrame(index=activity.columns),
        obsm=dict(cells.obsm),
        uns={name: value for name, value in cells.uns.items() if name.endswith("_colors")},
    )


def _members(labels: pd.DataFrame, columns: list[str]) -> dict[object, np.ndarray]:
    return labels.groupby(columns, observed=True).indices if columns else {(): np.arange(len(labels))}
