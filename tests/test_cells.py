import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tfnet as tn
from tfnet.pp import _pooling

DESIGN = {"time": "time", "time_unit": "h", "replicate": "mouse", "group": "kind"}

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to show the libraries")


def random_cells(seed=0, n_cells=600, n_genes=12):
    rng = np.random.default_rng(seed)
    mouse = rng.integers(0, 2, n_cells)
    obs = {
        "time": rng.choice(["0h", "30 min", "0.5 h", "10h", "2h"], n_cells),
        "mouse": mouse,
        "kind": pd.Categorical(rng.choice(["B", "T/NK"], n_cells)),
        "sex": pd.Categorical.from_codes(mouse, ["f", "m"]),
        "phase": pd.Categorical(rng.choice(["G1", "S"], n_cells)),
        "pseudotime": rng.random(n_cells),
    }
    counts = rng.integers(0, 120, (n_cells, n_genes)) * (rng.random((n_cells, n_genes)) < 0.3)
    return anndata.AnnData(sparse.csr_matrix(counts, dtype=np.float32), obs=obs)


def assert_sums(pooled, cells):
    hours = cells.obs["time"].map({"0h": 0, "30 min": 0.5, "0.5 h": 0.5, "2h": 2, "10h": 10}).astype(float)
    members = cells.to_df().astype(float).groupby([cells.obs["kind"], cells.obs["mouse"], hours], observed=True)
    assert list(pooled.obs[["kind", "mouse", "time"]].itertuples(index=False, name=None)) == list(members.size().index)
    np.testing.assert_array_equal(pooled.X, members.sum())
    np.testing.assert_array_equal(pooled.obs["n_cells"], members.size())


@given(
    seed=st.integers(0, 1000),
    form=st.sampled_from([sparse.csr_matrix, sparse.csc_matrix, sparse.csr_array, sparse.csr_matrix.toarray]),
    dtype=st.sampled_from([np.float32, np.int8, np.uint16, np.int64]),
    block=st.sampled_from([5, 100, 10**6]),
)
def test_sums_against_pandas(seed, form, dtype, block):
    cells = random_cells(seed, 200)
    cells.X = form(cells.X.astype(dtype))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_pooling, "_SUM_VALUES", block)
        patch.setattr(_pooling, "_READ_VALUES", 200 * block)
        assert_sums(tn.pp.pseudobulk(cells, min_cells=1, **DESIGN), cells)


@pytest.mark.parametrize("form", ["tocsr", "tocsc", "toarray"])
def test_backed_files_and_their_views(form, tmp_path, monkeypatch):
    monkeypatch.setattr(_pooling, "_READ_VALUES", 500)
    cells = random_cells()
    cells.X = getattr(cells.X, form)()
    cells.copy().write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    assert_sums(tn.pp.pseudobulk(backed, **DESIGN), cells)
    chosen = (cells.obs["phase"] == "S").to_numpy()
    assert_sums(tn.pp.pseudobulk(backed[chosen, 2:7], min_cells=1, **DESIGN), cells[chosen, 2:7])
    backed.file.close()


def test_design_and_sample_sheet():
    cells = random_cells()
    before = cells.obs.copy()
    pooled = tn.pp.pseudobulk(cells, **DESIGN)
    assert pooled.tfnet.design.declared() == DESIGN | {"scale": "counts", "cell_counts": "n_cells"}
    assert list(pooled.obs) == ["kind", "mouse", "time", "sex", "n_cells"]
    assert list(pooled.obs["sex"]) == ["fm"[mouse] for mouse in pooled.obs["mouse"]]
    assert list(pooled.obs_names[:2]) == ["B_0_0", "B_0_0.5"]
    pd.testing.assert_frame_equal(cells.obs, before)
    assert "tfnet" not in tn.pp.pseudobulk(cells, time="time").uns


def test_small_samples_and_unlabelled_cells_are_left_out(caplog):
    cells = random_cells()
    rare = cells.obs.query("kind == 'B' and mouse == 1 and time == '2h'").index
    cells.obs.loc[rare[9:], "kind"] = np.nan
    pooled = tn.pp.pseudobulk(cells, **DESIGN)
    assert_sums(pooled, cells[~cells.obs_names.isin(rare)])
    assert "under 10 cells: 'B_1_2'" in caplog.text
    assert f"Left out {len(rare) - 9} cells" in caplog.text


@pytest.mark.parametrize(
    "spoil",
    [
        np.log1p,
        lambda x: x / (1 + x.sum(axis=1, keepdims=True)) * 1e4,
        lambda x: x - 1,
        lambda x: np.where(x == x.max(), np.nan, x),
        lambda x: np.where(x == x.max(), np.inf, x),
    ],
)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, sparse.csc_matrix])
def test_normalised_values_are_refused(spoil, form):
    cells = random_cells()
    cells.layers["counts"] = cells.X.copy()
    cells = anndata.AnnData(form(spoil(cells.X.toarray())), obs=cells.obs, layers={"counts": cells.X})
    with pytest.raises(tn.TfnetError, match=r"needs raw counts.*layers: 'counts'"):
        tn.pp.pseudobulk(cells, **DESIGN)
    assert_sums(tn.pp.pseudobulk(cells, layer="counts", **DESIGN), random_cells())


def test_some_fractions_from_shared_reads_are_counts():
    cells = random_cells()
    cells.X.data[::5] += 0.5
    assert_sums(tn.pp.pseudobulk(cells, **DESIGN), cells)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"group": "kinds"}, "Did you mean 'kind'"),
        ({"layer": "raw"}, "not a layer"),
        ({"time": "pseudotime"}, "give bins="),
        ({"time": "phase"}, "not a number or a time"),
        ({"bins": 5}, "numeric pseudotime"),
        ({"bins": 1}, "2 or more"),
        ({"min_cells": 0.5}, "whole number"),
        ({"time_unit": None, "control": "B"}, "needs time_unit"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(tn.TfnetError, match=cause):
        tn.pp.pseudobulk(random_cells(), **DESIGN | options)


def test_pseudotime_bins():
    cells = random_cells()
    cells.obs.loc[cells.obs_names[:5], "pseudotime"] = np.inf  # as scanpy marks cells that it cannot reach
    pooled = tn.pp.pseudobulk(cells, time="pseudotime", time_unit="h", group="kind", bins=6)
    assert pooled.obs["n_cells"].sum() == cells.n_obs - 5
    assert pooled.obs.groupby("kind", observed=True)["n_cells"].agg(np.ptp).max() <= 1
    for row, (kind, time, start, end) in enumerate(pooled.obs[["kind", "pseudotime", "bin_start", "bin_end"]].values):
        members = cells[(cells.obs["kind"] == kind) & cells.obs["pseudotime"].between(start, end)]
        np.testing.assert_array_equal(pooled.X[row], members.X.toarray().sum(axis=0))
        assert time == pytest.approx(members.obs["pseudotime"].mean())


@pytest.mark.parametrize("options", [{}, {"time": "pseudotime", "bins": 5}, {"group": None, "replicate": None}])
def test_cells_get_their_samples_activity(options):
    cells = random_cells(n_genes=40)
    cells.obs.loc[cells.obs_names[0], ["time", "pseudotime"]] = np.nan
    cells.obsm["X_umap"] = np.zeros((cells.n_obs, 2))
    pooled = tn.pp.pseudobulk(cells, **DESIGN | options)
    tn.Correlation(["0", "1", "2"], tf="A/B").fit(pooled)
    mapped = tn.pp.cell_activity(pooled, cells[::-1])[::-1]
    assert np.isnan(mapped.X[0, 0])
    assert "X_umap" in mapped.obsm
    # Pooling the cells by the activity that they were given must give the samples back.
    sums = cells.to_df().groupby(mapped.to_df()["A/B"]).sum()
    order = np.argsort(pooled.tfnet.activity().X[:, 0])
    np.testing.assert_array_equal(sums, pooled.X[order])
    with pytest.raises(tn.TfnetError, match="no TF 'A/C'"):
        tn.pp.cell_activity(pooled, cells, tfs="A/C")


def test_dask_matrix():
    import dask.array

    cells = random_cells()
    lazy = anndata.AnnData(dask.array.from_array(cells.X, chunks=(100, -1), asarray=False), obs=cells.obs)
    assert_sums(tn.pp.pseudobulk(lazy, **DESIGN), cells)
