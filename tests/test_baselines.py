import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import tfnet as tn
from tfnet.estimators import baseline
from tfnet.simulation import read_truth


def weights(estimator, adata):
    return estimator.fit(adata).predict(adata).set_index("target")["weight"][adata.var_names]


@pytest.fixture
def logs():
    return tn.simulate(n_genes=300, n_targets=40, scale="log2", donor_baselines=0.5)


def test_fold_change_and_correlation_match_pandas(logs):
    training, values = read_truth(logs).training, logs.to_df()
    means = values.groupby(logs.obs["time"]).mean()
    np.testing.assert_allclose(weights(tn.FoldChange(training, time=4), logs), means.loc[4] - means.loc[0], atol=1e-9)
    peak = means[training].mean(axis=1).idxmax()
    np.testing.assert_allclose(weights(tn.FoldChange(training), logs), means.loc[peak] - means.loc[0], atol=1e-9)
    centred = values - values.groupby(logs.obs["replicate"], observed=True).transform("mean")
    expected = centred.corrwith(centred[training].mean(axis=1))
    np.testing.assert_allclose(weights(tn.Correlation(training), logs), expected, atol=1e-9)


@pytest.mark.parametrize(
    "design",
    [
        {"control": True, "drift": 0.5},
        {"control": "start"},
        {"batches": 2, "batch_effect": 2, "replicates": 4},
        {"sampled_once": True},
        {"donor_baselines": 1, "missing": 0.03, "replicates": 4},
    ],
)
def test_the_design_is_no_response(design):
    adata = tn.simulate(n_genes=200, n_targets=40, scale="log2", noise=1e-6, times=(0, 2, 4, 6), **design)
    plain = tn.simulate(n_genes=200, n_targets=40, scale="log2", noise=1e-6, times=(0, 2, 4, 6), replicates=1)
    found = weights(tn.FoldChange(read_truth(adata).training, time=4), adata)
    np.testing.assert_allclose(found, plain.X[2] - plain.X[0], atol=0.01)


def test_decoupler_gets_the_data_as_a_user_would_give_it():
    decoupler = pytest.importorskip("decoupler")
    adata = tn.simulate("ptmm_hard", n_genes=200, n_tfs=8, n_courses=2, missing=0.05)
    net = adata.tfnet.prior.rename(columns={"sign": "weight"})
    expected, _ = decoupler.mt.ulm(adata.to_df().fillna(0), net)
    np.testing.assert_allclose(tn.Decoupler().fit_transform(adata), expected, atol=1e-9)
    with pytest.raises(tn.TfnetError, match="no method 'ols'"):
        tn.Decoupler(method="ols").fit(adata)


def test_repressed_targets_rank_high_once_the_prior_has_some():
    adata = tn.simulate(n_genes=300, n_targets=60, repressed=0.5, prior_missing=0.5)
    top = tn.Correlation().fit(adata).predict(adata)[:50].merge(read_truth(adata).edges, on="target")
    assert (top["weight_y"] < 0).sum() > 10
    assert (np.sign(top["weight_x"]) == np.sign(top["weight_y"])).all()


def test_a_large_network_keeps_each_tfs_best_edges(monkeypatch):
    adata = tn.simulate("ptmm", n_genes=100, n_tfs=5, n_courses=2)
    everything = tn.Correlation().fit(adata).predict(adata)
    monkeypatch.setattr(baseline, "MAX_EDGES", 50)
    best = everything.groupby("source").head(10).reset_index(drop=True)
    pd.testing.assert_frame_equal(tn.Correlation().fit(adata).predict(adata), best)


@pytest.mark.parametrize("method", ["kmeans", "som"])
def test_clusters_follow_the_regulators(method):
    adata = tn.simulate(n_genes=600, n_targets=60, n_tfs=2, noise=0.05)
    truth = read_truth(adata)
    ranked = tn.ClusterBaseline(truth.training, method=method, n_clusters=2).fit(adata).predict(adata)
    labels, regulator = adata.var["cluster_label"], truth.edges.set_index("target")["source"]
    clustered = regulator[labels[regulator.index] != "none"]
    assert len(clustered) > 80
    assert adjusted_rand_score(clustered, labels[clustered.index]) > 0.6
    assert (labels[truth.genes["role"] == "none"] == "none").mean() > 0.95
    assert ranked["target"][:40].isin(truth.targets).mean() > 0.9


def test_the_number_of_clusters_is_chosen():
    adata = tn.simulate(n_genes=300, n_targets=5, scale="log2_ratio", replicates=1)
    adata.X[1:4, :90] += np.repeat(3 * np.eye(3), 30, axis=1)
    adata.X[:, read_truth(adata).genes["role"] == "training"] = adata.X[:, :1]
    tn.ClusterBaseline(adata.var_names[:3], genes=adata.var_names[:90]).fit(adata)
    assert list(adata.var["cluster_label"].cat.categories) == ["1", "2", "3", "none"]


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        (tn.ClusterBaseline, {"n_clusters": 500}, "More clusters than genes"),
        (tn.ClusterBaseline, {"n_clusters": 0}, "above 0"),
        (tn.ClusterBaseline, {"method": "ward"}, "'kmeans', 'som'"),
        (tn.ClusterBaseline, {"min_fold_change": 1000}, "No gene to cluster"),
        (tn.ClusterBaseline, {"min_fold_change": 0.5}, "not its log"),
        (tn.FoldChange, {"time": 5}, "Choose from 2, 4"),
        (tn.FoldChange, {"pseudocount": 1}, "no logs"),
        (tn.Correlation, {"targets": []}, "targets is empty"),
        (tn.RegulonSize, {"targets": None}, "needs a prior"),
    ],
)
def test_bad_input(logs, method, options, message):
    with pytest.raises(tn.TfnetError, match=message):
        method(**{"targets": read_truth(logs).training, **options}).fit(logs)
    assert not list(logs.var)
