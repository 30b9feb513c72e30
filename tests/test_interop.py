"""Results go into the real scanpy, decoupler, ArviZ, PyDESeq2 and R."""

import shutil
import subprocess
from pathlib import Path

import anndata
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from conftest import unavailable

import tfnet as tn
from benchmarks import pseudobulk
from tfnet.experiment.data import Experiment


@pytest.fixture(scope="module")
def _fitted():
    adata = tn.datasets.example()
    tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata)
    tn.PTMMFit().fit(adata)
    return adata


@pytest.fixture
def fitted(_fitted):
    yield _fitted.copy()
    plt.close("all")


def test_scanpy_matrixplot(fitted):
    import scanpy as sc

    activity = fitted.tfnet.activity("ptmm")
    plot = sc.pl.matrixplot(activity, activity.var_names, groupby="time_label", return_fig=True)
    plot.make_figure()
    assert list(plot.values_df.index) == [f"{hours} h" for hours in range(0, 13, 2)]
    np.testing.assert_allclose(plot.values_df, activity.to_df().groupby(fitted.obs["time"]).mean(), atol=1e-6)


@pytest.mark.parametrize("key", ["hvdm", "ptmm"])
def test_decoupler_ulm(fitted, key):
    import decoupler as dc

    logs = pd.DataFrame(
        np.log2(fitted.X / fitted.X.sum(axis=1, keepdims=True) * 1e6 + 5), fitted.obs_names, fitted.var_names
    )
    ours = dc.pp.get_obsm(fitted, f"score_{key}").to_df()["TF1"]
    for net in (tn.io.to_decoupler(fitted, key), fitted.tfnet.network(key)):
        scores, _ = dc.mt.ulm(logs - logs.mean(), net)
        assert scores["TF1"].corr(ours) > 0.7


def test_arviz_summary(fitted):
    import arviz as az

    posterior = fitted.tfnet.posterior("hvdm")
    # DataTree is ArviZ's own type from 1.0. Python 3.11 gets 0.23, which has a converter.
    summary = az.summary(
        az.from_datatree(posterior) if az.__version__.startswith("0.") else posterior, var_names=["degradation"]
    )
    means = posterior["posterior"]["degradation"].mean(["chain", "draw"]).to_numpy().ravel()
    np.testing.assert_allclose(summary["mean"].astype(float), means, rtol=0.05, atol=0.01)
    assert (summary["r_hat"].dropna().astype(float) < 1.05).all()


def test_size_factors_agree_with_pydeseq2(public_data):
    from pydeseq2.preprocessing import deseq2_norm

    for adata in (tn.datasets.example(), public_data("hafner2017")):
        experiment = Experiment.by_group(adata)[""]
        ratio = experiment.size_factors / np.asarray(deseq2_norm(adata[experiment.samples].X)[1])
        np.testing.assert_allclose(ratio / ratio.mean(), 1, rtol=1e-3)


@pytest.mark.parametrize("key", ["hvdm", "ptmm"])
def test_slices_stay_aligned(fitted, key):
    rng = np.random.default_rng(0)
    part = fitted[rng.permutation(21)[:12], rng.permutation(1000)[:300]].copy()
    network = fitted.tfnet.network(key)
    pd.testing.assert_frame_equal(
        part.tfnet.network(key), network[network["target"].isin(part.var_names)].reset_index(drop=True)
    )
    pd.testing.assert_frame_equal(
        part.tfnet.activity(key).to_df(), fitted.tfnet.activity(key).to_df().loc[part.obs_names]
    )
    assert set(tn.io.to_decoupler(part, key)["target"]) <= set(part.var_names)


@pytest.mark.parametrize("merge", [None, "same", "first"])
def test_concat_leaves_results_stale(fitted, merge, tmp_path):
    both = anndata.concat([fitted, fitted], index_unique="-", merge=merge, uns_merge=merge)
    for use in (both.tfnet.network, both.tfnet.activity, lambda key: tn.io.write_excel(both, tmp_path / "a.xlsx", key)):
        with pytest.raises(tn.TfnetError, match="stale"):
            use("hvdm")
    tn.io.write(both, tmp_path / "a.h5ad")
    assert tn.read(tmp_path / "a.h5ad").obs.filter(like="_activity_").empty


def test_r_opens_the_headline_results(fitted, tmp_path):
    needs = 'quit(status = !all(nzchar(sapply(c("rhdf5", "SummarizedExperiment"), \\(p) system.file(package = p)))))'
    if not shutil.which("Rscript") or subprocess.run(["Rscript", "-e", needs], check=False).returncode:
        unavailable("needs R with the packages rhdf5 and SummarizedExperiment")
    fitted.obs["note"] = pd.array([None, *["fine"] * 20], dtype="string")
    tn.io.write(fitted, tmp_path / "a.h5ad")
    subprocess.run(["Rscript", Path(__file__).parent / "data/r/open_h5ad.R"], cwd=tmp_path, check=True)
    genes, samples = (pd.read_csv(tmp_path / f"{name}.csv", index_col=0) for name in ("rowData", "colData"))
    assert (list(genes.index), list(samples.index)) == (list(fitted.var_names), list(fitted.obs_names))
    for column in ("hvdm_score", "hvdm_probability", "ptmm_weight"):
        np.testing.assert_allclose(genes[column], fitted.var[column])
    np.testing.assert_allclose(samples["hvdm_activity_TF1"], fitted.tfnet.activity("hvdm").X[:, 0])
    assert list(samples["replicate"]) == list(fitted.obs["replicate"])
    assert list(samples["note"].isna()) == list(fitted.obs["note"].isna())
    np.testing.assert_array_equal(tn.read(tmp_path / "back.rds").X, fitted.X)


def test_a_tf_is_found_in_its_cell_type_alone():
    for found in pseudobulk.findings(seed=100):
        if "anchor" in found["method"]:  # without a known decay rate, the data leave the timing open
            assert found["r with true activity"] > 0.9, found
        assert found["hidden targets found"] > 0.25, found
        assert found["calls in the other types"] <= 1, found
        assert found["largest swing elsewhere"] < 0.2, found


def test_scanpy_umap():
    import scanpy as sc

    cells, truth = pseudobulk.study(seed=0, n_genes=300, cells_per_sample=40)
    cells.obsm["X_umap"] = np.random.default_rng(0).normal(size=(cells.n_obs, 2))
    pooled = tn.pp.pseudobulk(cells, **pseudobulk.DESIGN)
    with pytest.warns(tn.TfnetWarning, match="Nothing to fit in groups"):
        tn.HVDMFit(truth.training, tf="TF1").fit(pooled)
    activity = tn.pp.cell_activity(pooled, cells)
    axes = sc.pl.umap(activity, color="TF1", sort_order=False, show=False)
    np.testing.assert_array_equal(np.ma.filled(axes.collections[0].get_array(), np.nan), activity.X[:, 0])
    assert set(cells.obs["cell_type"][activity.X[:, 0] > 0]) == {"type0"}
    plt.close("all")
