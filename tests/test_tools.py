"""Contrasts, and the paper's checks."""

import numpy as np
import pytest
from scipy import stats

import tfnet as tn
from tfnet.experiment import store
from tfnet.simulation import read_truth


def fitted(**options):
    adata = tn.simulate(**{"n_genes": 200, "n_targets": 30} | options)
    truth = read_truth(adata)
    tn.HVDMFit(truth.training, anchor=truth.anchor).fit(adata)
    return adata, truth


@pytest.fixture(scope="module")
def doses():
    return fitted(conditions={"high": 1.0, "low": 0.3}, replicates=4, donor_baselines=0.4, donor_activity=0.2)


def test_contrast_finds_a_weaker_response_of_the_right_size(doses):
    adata, truth = doses
    table = tn.tl.contrast(adata, "low", "high")
    assert (table.query("statistic != 'time'")["fdr"] < 0.05).all()
    assert ((table["p_value"] < 0.05) == (table["low"] * table["high"] > 0)).all()
    curves = truth.activity["TF1"].groupby([adata.obs["condition"], adata.obs["time"]], observed=True).mean()
    area = table.set_index("statistic").loc["area"]
    assert area["low"] < np.trapezoid(curves["low"] - curves["high"], curves["low"].index) < area["high"]
    np.testing.assert_allclose(tn.tl.contrast(adata, "high", "low")["difference"], -table["difference"])


def test_without_draws_contrast_is_the_paired_t_test(doses):
    adata = doses[0].copy()
    fit = store.read_fit(adata, "hvdm")
    fit.result().posterior.clear()
    store.write_fit(adata, "hvdm", fit)
    activity = adata.obsm["score_hvdm"].iloc[:, 0]
    low, high = (activity[(adata.obs["condition"] == name) & (adata.obs["time"] == 4)] for name in ("low", "high"))
    row = tn.tl.contrast(adata, "low", "high").query("time == 4").iloc[0]
    expected = stats.ttest_rel(low, high)
    np.testing.assert_allclose(
        row[["p_value", "low", "high"]].astype(float), [expected.pvalue, *expected.confidence_interval()], rtol=1e-4
    )


@pytest.mark.parametrize("sampled_once", [False, True])
def test_unlike_donors_are_no_difference(sampled_once):
    design = {"conditions": {"a": 1.0, "b": 1.0}, "replicates": 4, "donor_baselines": 0.5, "donor_activity": 0.4}
    tables = [
        tn.tl.contrast(fitted(random_state=seed, n_genes=60, sampled_once=sampled_once, **design)[0], "a", "b")
        for seed in range(6)
    ]
    assert sum(table["fdr"].min() <= 0.05 for table in tables) <= 1


def test_contrast_defaults_to_the_control_and_owns_up_to_a_lone_culture():
    adata, _ = fitted(control=True, replicates=1)
    with pytest.warns(tn.TfnetWarning, match="Without replicates"):
        assert tn.tl.contrast(adata, "treated").set_index("statistic").loc["area", "low"] > 0


@pytest.mark.parametrize(("names", "message"), [(("hihg", "low"), "not a condition"), (("low", "low"), "Both")])
def test_contrast_refuses_wrong_conditions(doses, names, message):
    with pytest.raises(tn.TfnetError, match=message):
        tn.tl.contrast(doses[0], *names)


def test_the_filter_keeps_induced_genes_only():
    adata = tn.simulate(n_genes=500, repressed=0.3)
    change, kept = read_truth(adata).genes["log2_fold_change"], tn.tl.upregulated(adata)
    assert kept[change > 1.2].mean() > 0.9
    assert kept[change <= 0].mean() < 0.01


def test_a_knock_down_confirms_the_tfs_targets_and_not_anothers():
    adata = tn.simulate(n_genes=500, n_tfs=2, conditions={"wild": 1.0, "silenced": 0.2})
    table = tn.tl.knockdown_score(adata, treated="wild", knockdown="silenced")
    confirmed = table["confirmed"].groupby(read_truth(adata).genes["role"], observed=True).mean()
    assert confirmed["target"] > 0.85
    assert confirmed["other_target"] < 0.35
    with pytest.raises(tn.TfnetError, match="share a time"):
        tn.tl.knockdown_score(adata, treated="wild", knockdown="silenced", time=5)


def test_refits_on_subsets_agree_with_the_full_fit():
    adata, truth = fitted()
    found = tn.tl.robustness(adata, sizes=[3, 5], n_subsets=2, top=15)
    assert found.summary["size"].tolist() == [3, 3, 5]
    assert found.summary["genes"].str.startswith(truth.training[0]).all()
    assert found.summary["activity_correlation"].min() > 0.95
    assert found.summary["top_overlap"].iloc[-1] == 1
    with pytest.raises(tn.TfnetError, match="Subsets take"):
        tn.tl.robustness(adata, sizes=[6])


def test_contrast_compares_only_times_that_both_conditions_have():
    adata = tn.simulate(n_genes=100, n_targets=20, conditions={"a": 1.0, "b": 1.0})
    truth = read_truth(adata)
    adata = adata[(adata.obs["condition"] == "a") | adata.obs["time"].isin([0, 12])].copy()
    tn.HVDMFit(truth.training, anchor=truth.anchor).fit(adata)
    table = tn.tl.contrast(adata, "a", "b")
    assert table["time"].dropna().tolist() == [0, 12]
    assert table["fdr"].min() > 0.05
