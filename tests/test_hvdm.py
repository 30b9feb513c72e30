"""HVDM against simulated truth."""

import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from sklearn.metrics import average_precision_score

import tfnet as tn
from tfnet.simulation import read_truth

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def simulated(**options):
    adata = tn.simulate(**{"n_genes": 400, "n_targets": 60} | options)
    return adata, read_truth(adata)


def fit(adata, truth, **params):
    return tn.HVDMFit(**{"targets": truth.training, "anchor": truth.anchor} | params).fit(adata)


def edges(hvdm, adata, truth):
    table = hvdm.predict(adata).join(truth.genes.add_prefix("true_"), on="target")
    return table[~table["training"]].assign(true=lambda rows: rows["true_role"] == "target")


def precision(hvdm, adata, truth):
    table = edges(hvdm, adata, truth)
    return average_precision_score(table["true"], table["score"])


def agreement(hvdm, adata, truth):
    return np.corrcoef(hvdm.transform(adata).iloc[:, 0], truth.activity.iloc[:, 0])[0, 1]


def covered(table, name):
    table = table[table["true"]]
    return table[f"true_{name}"].between(table[f"{name}_low"], table[f"{name}_high"]).mean()


def test_intervals_cover_the_true_rates():
    tables = []
    for seed, activity in enumerate(["pulse", "step", "oscillation"] * 2):
        adata, truth = simulated(activity=activity, times=["even", "uneven"][seed % 2], errors=True, random_state=seed)
        tables.append(edges(fit(adata, truth), adata, truth))
    for name in ("sensitivity", "degradation"):
        assert 0.9 <= covered(pd.concat(tables), name) <= 0.99


@pytest.mark.parametrize(
    "options",
    [
        {"scale": "counts"},
        {"scale": "log2", "times": "uneven"},
        {"scale": "log1p", "activity": "step"},
        {"scale": "log2_ratio"},
        {"activity": "oscillation", "times": range(13)},
        {"replicates": 1, "times": range(13)},
        {"donor_baselines": 0.5, "donor_activity": 0.3},
        {"sampled_once": True},
        {"control": True, "drift": 0.3},
        {"control": "start", "conditions": {"high": 1.0, "low": 0.4}},
        {"batches": 2},
        {"missing": 0.15},
        {"outliers": 0.01},
        {"times": [-2, 1, 2, 4, 6, 9, 12]},
        {"conditions": {"plain": 1.0, "drug": 1.0}, "resting": {"drug": 0.5}},
    ],
    ids=str,
)
def test_every_design_gives_the_activity_and_the_targets(options):
    adata, truth = simulated(**options)
    hvdm = fit(adata, truth)
    assert agreement(hvdm, adata, truth) > 0.95
    assert precision(hvdm, adata, truth) > 0.85
    assert not hvdm.training_["outlier"].any()
    assert hvdm.predict(adata)["basal"].isna().all() == (options.get("scale") == "log2_ratio")


def test_without_an_anchor_intervals_widen_and_half_lives_anchor_too():
    adata, truth = simulated(errors=True)
    ((gene, rate),) = truth.anchor.items()
    anchored, free = (edges(fit(adata, truth, anchor=a), adata, truth).query("true") for a in (truth.anchor, None))
    widths = [np.log(table["degradation_high"] / table["degradation_low"]).median() for table in (anchored, free)]
    assert widths[1] > 1.3 * widths[0]
    assert covered(free, "degradation") > 0.85

    other = truth.training[2]
    training = fit(adata, truth, anchor={other: 0.5}, half_life={gene: np.log(2) / rate}).training_
    np.testing.assert_allclose(training.loc[[other, gene], "degradation"], [0.5, rate])
    assert training.loc[other, "sensitivity"] == 1


def test_repressed_genes_rank_and_train():
    adata, truth = simulated(repressed=0.5)
    table = edges(fit(adata, truth), adata, truth).query("fdr < 0.05 and true")
    assert (np.sign(table["weight"]) == np.sign(table["true_sensitivity"])).all()
    repressed = list(table.loc[table["weight"] < 0, "target"])
    assert len(repressed) > 10
    hvdm = tn.HVDMFit([repressed[0], *truth.training[:3]]).fit(adata)
    assert hvdm.training_["sensitivity"].iloc[0] == -1
    assert (hvdm.training_["sensitivity"].iloc[1:] > 0).all()


def test_saturation_is_chosen_where_it_is_real():
    adata, truth = simulated(saturating=0.5, noise=0.04, conditions={"high": 1.0, "low": 0.25}, errors=True)
    table = edges(fit(adata, truth), adata, truth).query("true")
    curved = (table["response"] != "linear").groupby(table["true_hill"].notna()).mean()
    assert curved[True] > 0.6
    assert curved[False] < 0.1


def test_discoveries_are_honest_and_drift_is_none():
    crowded = {"n_genes": 2000, "scale": "counts", "sample_noise": 0.1, "n_tfs": 4, "control": True, "drift": 0.2}
    adata, truth = simulated(n_targets=100, **crowded)
    table = edges(fit(adata, truth), adata, truth)
    called = table["fdr"] <= 0.05
    assert table.loc[called, "true"].mean() >= 0.9
    assert called[table["true"] & (table["true_log2_fold_change"] >= 1)].mean() >= 0.7
    assert not called[table["true_drifts"] & (table["true_role"] == "none")].any()
    assert table["probability"].is_monotonic_decreasing

    adata, truth = simulated(n_targets=5, targets_per_tf=80, **crowded)
    assert edges(fit(adata, truth), adata, truth)["fdr"].min() > 0.05


def test_a_cascades_indirect_genes_are_flagged():
    adata, truth = simulated(cascade=60)
    table = edges(fit(adata, truth), adata, truth).query("true_log2_fold_change > 1")
    flagged = table.groupby("true_role", observed=True)["delayed_fits"].mean()
    assert flagged["indirect"] > 0.9
    assert flagged["target"] < 0.5


def test_wrong_training_genes_are_flagged_and_do_not_bend_the_activity():
    adata, truth = simulated(n_tfs=3)
    late = truth.edges.query("source == 'TF2'")["target"]
    wrong = [truth.genes.loc[late, "log2_fold_change"].idxmax(), truth.genes.query("role == 'none'").index[0]]
    clean = fit(adata, truth, targets=truth.training[:4]).transform(adata)
    with pytest.warns(tn.TfnetWarning, match=wrong[0]):
        hvdm = fit(adata, truth, targets=[*truth.training[:4], *wrong])
    assert list(hvdm.training_.query("outlier").index) == wrong
    np.testing.assert_allclose(hvdm.transform(adata), clean, atol=0.03 * clean.to_numpy().max())


@pytest.mark.parametrize("fault", ["ruined", "empty", "shallow"])
def test_a_failed_sample_costs_little(fault):
    adata, truth = simulated(scale="counts", ruined_samples=1)
    clean, victim = simulated(scale="counts")[0], adata.obs["ruined"].to_numpy()
    if fault != "ruined":
        adata.X = clean.X.copy()
        adata.X[victim] = np.random.default_rng(0).poisson(clean.X[victim] * (fault == "shallow") * 0.002)
    with pytest.warns(tn.TfnetWarning, match=adata.obs_names[victim][0]):
        hvdm = fit(adata, truth)
    assert precision(hvdm, adata, truth) > 0.95 * precision(fit(clean, truth), clean, truth)


def test_a_binding_prior_sharpens_the_ranking():
    options = {"noise": 0.3, "n_tfs": 2}
    (plain, truth), (informed, _) = simulated(**options), simulated(prior_false=0.3, prior_missing=0.3, **options)
    scores = [precision(fit(adata, truth, tf="TF1"), adata, truth) for adata in (plain, informed)]
    assert scores[1] > scores[0] + 0.02


def test_many_tfs_are_ranked_skipped_and_told_apart():
    adata, truth = simulated(n_tfs=2, n_genes=600)
    idle, first = truth.genes.query("role == 'none'").index, truth.edges.query("source == 'TF1'")
    others = pd.DataFrame({"source": ["idle"] * 40 + ["tiny"] * 2, "target": idle[:42]})
    tn.pp.add_prior(
        adata, pd.concat([truth.edges, others, first.iloc[::2].assign(source="twin")])[["source", "target"]]
    )
    hvdm = tn.HVDMFit().fit(adata)
    assert set(hvdm.regulators_.index) == {"TF1", "TF2", "twin"}
    assert hvdm.regulators_["evidence"].is_monotonic_decreasing
    assert hvdm.regulators_["alike"].to_dict() == {"TF1": "twin", "TF2": "", "twin": "TF1"}
    assert hvdm.skipped_["reason"].to_dict() == {
        "idle": "fewer than 3 targets respond",
        "tiny": "fewer than 3 targets in the data",
    }
    assert hvdm.transform(adata).corrwith(truth.activity).min() > 0.85
    assert list(tn.HVDMFit(tf="TF2").fit(adata).regulators_.index) == ["TF2"]


@pytest.mark.parametrize("method", ["bayesian", "published"])
def test_units_leave_no_trace(method):
    adata, truth = simulated(errors=True, n_genes=150)
    before = fit(adata, truth, method=method).predict(adata).set_index("target")
    changed = AnnData(adata.X * 1000, obs=adata.obs.assign(time=adata.obs["time"] * 60), var=adata.var[[]])
    changed.layers["se"] = adata.layers["se"] * 1000
    tn.pp.setup(changed, time="time", time_unit="min", scale="linear", replicate="replicate", se="se")
    anchor = {gene: rate / 60 for gene, rate in truth.anchor.items()}
    after = fit(changed, truth, anchor=anchor, method=method).predict(changed).set_index("target").loc[before.index]
    for name, factor in {"degradation": 1 / 60, "basal": 1000 / 60, "sensitivity": 1, "model_score": 1}.items():
        np.testing.assert_allclose(after[name].head(40), before[name].head(40) * factor, rtol=0.03)
    assert after["score"].corr(before["score"]) > 0.999


def test_relabelling_animals_that_were_sampled_once_changes_nothing():
    adata, truth = simulated(sampled_once=True, n_genes=150)
    before = fit(adata, truth).predict(adata)
    adata.obs["replicate"] = adata.obs["replicate"].to_numpy()[::-1]
    pd.testing.assert_frame_equal(fit(adata, truth).predict(adata), before)


def test_expression_is_predicted_from_the_training_genes_alone():
    adata, truth = simulated(scale="counts", conditions={"seen": 1.0, "new": 2.0})
    seen, new = (adata[adata.obs["condition"] == name].copy() for name in ("seen", "new"))
    hvdm = fit(seen, truth)
    genes = list(edges(hvdm, seen, truth)["target"].head(30))
    predicted = hvdm.predict_expression(new[:, truth.training].copy(), genes=genes).to_df("log2_fold_change")

    def changes(part):
        counts = part.to_df()
        logs = np.log2(counts[genes].div(counts.loc[:, truth.genes.query("role == 'none'").index].sum(axis=1), axis=0))
        logs = logs.groupby(part.obs["time"]).mean()
        return logs - logs.loc[0]

    errors = [
        (guess - changes(new)).abs().mean(axis=None)
        for guess in (predicted.groupby(new.obs["time"]).mean(), changes(seen))
    ]
    assert errors[0] < 0.5 * errors[1]


def test_expression_under_a_given_activity_follows_the_closed_form():
    adata, truth = simulated(errors=True, repressed=0.3, noise=0.03)
    hvdm, times = fit(adata, truth), np.linspace(0, 12, 25)
    table, height = edges(hvdm, adata, truth).query("true and weight > 0").head(20), truth.activity.max(axis=None) / 2
    step = pd.Series(np.r_[0, np.full(25, height)], np.r_[0, times + 1e-6])
    predicted = hvdm.predict_expression(activity=step, genes=list(table["target"]))[1:]
    basal, gain, rate = (table[f"true_{name}"].to_numpy() for name in ("basal", "sensitivity", "degradation"))
    exact = (basal + gain * height * (1 - np.exp(-rate * times[:, None]))) / rate
    assert np.median(np.abs(predicted.X / exact - 1)) < 0.03
    assert ((predicted.layers["low"] <= exact) & (exact <= predicted.layers["high"])).mean() > 0.85
    assert (hvdm.predict_expression(activity=step * 50).X >= 0).all()


def test_a_slice_to_the_responders_keeps_the_libraries_sizes():
    adata, truth = simulated(scale="counts")
    responders = adata[:, adata.var_names.isin(truth.edges["target"])].copy()
    with warnings.catch_warnings(action="error"):
        tn.pp.setup(responders, **adata.tfnet.design.declared())
    whole, sliced = (fit(part, truth).transform(part) for part in (adata, responders))
    np.testing.assert_allclose(sliced, whole, atol=0.1 * whole.to_numpy().max())


def test_a_missing_replicate_or_condition_leaves_the_rates():
    adata, truth = simulated(conditions={"a": 1.0, "b": 0.6}, errors=True)
    genes = adata.var_names.isin(truth.edges["target"])
    for lost in (adata.obs["replicate"] == "r1", adata.obs["condition"] == "a"):
        holed = adata.copy()
        holed.X[np.ix_(lost, genes & (np.arange(adata.n_vars) % 2 == 0))] = np.nan
        table = edges(fit(holed, truth), holed, truth)
        assert min(covered(table, "sensitivity"), covered(table, "basal")) > 0.85
        assert table.query("true")["z"].median() > 3


def test_precise_data_lose_no_target_between_the_grids_points():
    adata, truth = simulated(noise=0.02, replicates=6)
    assert edges(fit(adata, truth), adata, truth).query("true and true_log2_fold_change > 1")["probability"].min() > 0.9


def test_swapped_labels_are_pointed_out():
    adata, truth = simulated()
    adata.X[[0, 3]] = adata.X[[3, 0]]
    with pytest.warns(tn.TfnetWarning, match="'treated r1' is unlike"):
        fit(adata, truth)


@pytest.mark.parametrize("kept", ["all", "targets", "training"])
def test_transform_finds_the_level_of_any_genes(kept):
    adata, truth = simulated(conditions={"full": 1.0, "weak": 0.3})
    genes = {"all": adata.var_names, "targets": truth.edges["target"], "training": truth.training}[kept]
    hvdm = fit(adata[adata.obs["condition"] == "full"].copy(), truth)
    new = adata[adata.obs["condition"] == "weak", adata.var_names.isin(genes)].copy()
    new.X = 10 * new.X
    expected = truth.activity.loc[new.obs_names]
    np.testing.assert_allclose(hvdm.transform(new), expected, atol=0.3 * expected.max(axis=None))
    assert (hvdm.transform(new[new.obs["time"] == 0].copy()) == 0).all(axis=None)
