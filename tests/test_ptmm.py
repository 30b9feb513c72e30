"""What PTMMFit recovers from known truth, what it knows of yeast, and what it says when there is nothing to find."""

import io
from functools import partial

import decoupler as dc
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import average_precision_score, roc_auc_score
from tqdm import tqdm

import tfnet as tn
from benchmarks.ptmm import DAYS, activity_error, hidden_edges, is_in, pair_ap
from benchmarks.ptmm_biology import best_period, course
from benchmarks.ptmm_faults import donors, ruin
from tfnet.simulation import read_truth


def fitted(**options):
    adata = tn.simulate("ptmm_hard", **options)
    return adata, tn.PTMMFit().fit(adata), read_truth(adata)


@pytest.fixture(scope="module")
def hard():
    return fitted()


def test_modified_tfs_are_found(hard):
    _, fit, truth = hard
    regulators, modified = fit.regulators_, truth.modified[fit.regulators_.index]
    assert roc_auc_score(modified, regulators["modified_probability"]) >= 0.95
    assert roc_auc_score(modified, regulators["confidence"]) >= 0.95
    assert (regulators["modified"] == modified).mean() >= 0.97
    assert fit.fit_.result().info["lag"] == pytest.approx(10)


def test_activity_leaves_an_eighth_of_what_ulm_leaves(hard):
    adata, fit, _ = hard
    assert activity_error(fit.transform(adata), adata) < activity_error(tn.Decoupler().fit_transform(adata), adata) / 8


def test_intervals_cover_the_truth(hard):
    adata, fit, truth = hard
    result, activity = fit.fit_.result(), fit.transform(adata)
    # By convention, a TF's weights have a mean square of 1.
    unit = np.sqrt((truth.edges["weight"] ** 2).groupby(truth.edges["source"]).mean())
    true = (truth.activity * unit).loc[result.samples, activity.columns].to_numpy()
    assert 0.9 < ((result.activity_low < true) & (true < result.activity_high)).mean() < 0.99
    edges = fit.predict(adata).merge(truth.edges, on=["source", "target"], suffixes=("", "_true"))
    true = edges["weight_true"] / unit[edges["source"]].to_numpy()
    assert 0.88 < true.between(edges["weight_low"], edges["weight_high"]).mean() < 0.995
    assert np.corrcoef(true, edges["weight"])[0, 1] > 0.98


def test_the_network_beats_the_prior(hard):
    adata, fit, truth = hard
    edges = fit.predict(adata)
    true, likely, listed = is_in(edges, truth.edges), edges["probability"] > 0.5, edges["in_prior"]
    assert listed.sum() == len(adata.tfnet.prior)
    assert likely[listed & ~true].mean() < 0.1
    assert true[likely].mean() > 0.97 and true[likely].sum() > 0.97 * len(truth.edges)
    bare = truth.edges[~truth.edges["target"].isin(adata.tfnet.prior["target"])]
    assert len(bare) > 20 and is_in(bare, edges[likely]).mean() > 0.95


def test_the_network_serves_decoupler_better_than_the_prior():
    adata, fit, _ = fitted(n_courses=2)
    ours = dc.mt.ulm(adata.to_df(), fit.predict(adata))[0]
    assert activity_error(ours, adata) < activity_error(tn.Decoupler().fit_transform(adata), adata)


@pytest.mark.parametrize(("n_genes", "n_tfs"), [(40, 4), (20, 1)])
def test_a_small_panel_is_not_taken_for_noise(n_genes, n_tfs):
    adata, fit, truth = fitted(n_genes=n_genes, n_tfs=n_tfs, n_courses=3, prior_false=0)
    assert activity_error(fit.transform(adata), adata) < 0.1
    assert is_in(truth.edges, fit.predict(adata).query("probability > 0.5")).mean() > 0.7


def test_a_prior_that_is_far_from_complete_is_filled_in():
    adata, fit, truth = fitted(n_tfs=30, prior_missing=0.75)
    likely = fit.predict(adata).query("probability > 0.9")
    assert is_in(truth.edges, likely).mean() > 0.9 and is_in(likely, truth.edges).mean() > 0.95


def test_binding_is_not_read_as_activation():
    adata, fit, truth = fitted(n_tfs=20, n_genes=400, prior_signed=False, repressed=0.5)
    edges = fit.predict(adata).merge(truth.edges, on=["source", "target"], suffixes=("", "_true"))
    # Half of the targets go each way, so only its mRNA can tell which way is up for a TF.
    edges = edges[~truth.modified[edges["source"]].to_numpy()]
    assert (edges["weight"] * edges["weight_true"] > 0).mean() > 0.97


def test_a_course_in_which_activity_and_mrna_part_is_named():
    adata = tn.simulate("ptmm_hard", n_tfs=10, n_genes=300, modified=0)
    rows = (adata.obs["condition"] == "course3").to_numpy()
    size = (read_truth(adata).activity[rows] ** 2).mean()
    adata.X[rows, adata.var_names.get_loc(size.idxmax())] *= -1
    parted = tn.PTMMFit().fit(adata).departures_.query("parted")
    assert (size.idxmax(), "course3") in zip(parted["source"], parted["condition"], strict=True)
    assert len(parted) <= 4


@pytest.mark.parametrize("n_courses", [1, 3])
def test_modified_probability_is_honest_with_five_distant_times(n_courses):
    fits = [fitted(times=DAYS, n_courses=n_courses, random_state=seed)[1:] for seed in range(3)]
    probability = np.concatenate([fit.regulators_["modified_probability"] for fit, _ in fits])
    modified = np.concatenate([truth.modified[fit.regulators_.index] for fit, truth in fits])
    assert np.mean((probability - modified) ** 2) < 0.2 * 0.8
    assert (np.abs(probability - modified) > 0.95).mean() < 0.02


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_the_published_method_beats_its_baselines(share):
    adata = tn.simulate("ptmm", modified=share)
    truth, errors, found = read_truth(adata), {}, {}
    for variant in ("ptmm", "kf", "np"):
        fit = tn.PTMMFit.as_published(variant=variant).fit(adata)
        activity = fit.transform(adata)
        errors[variant] = (1 - activity.corrwith(truth.activity) ** 2).mean()
        found[variant] = average_precision_score(truth.modified[activity.columns], fit.regulators_["confidence"])
        assert fit.predict(adata)["target"].value_counts().max() == 3
    assert errors["ptmm"] < min(errors["kf"], errors["np"])
    assert found["ptmm"] >= max(found["kf"], found["np"], 0.95)


@pytest.mark.parametrize("noise", [True, False], ids=["pure noise", "shuffled prior"])
def test_nothing_is_found_where_there_is_nothing(noise):
    adata, rng = tn.simulate("ptmm_hard", n_tfs=30, n_genes=500), np.random.default_rng(0)
    adata.X = rng.normal(size=adata.shape) if noise else adata.X[:, rng.permutation(adata.n_vars)]
    with pytest.warns(tn.TfnetWarning, match="supports no edge"):
        fit = tn.PTMMFit().fit(adata)
    result = fit.fit_.result()
    assert fit.predict(adata)["probability"].max() < 0.5
    assert (result.activity_low < 0).all() and (result.activity_high > 0).all()
    assert not fit.regulators_["modified"].any()


def test_a_ruined_sample_is_named_and_costs_little():
    adata, fit, truth = fitted(n_tfs=30, n_courses=2)
    clean = pair_ap(fit.predict(adata), truth.edges, 30_000)
    name = ruin(adata, np.random.default_rng(0)).obs["ruined"].idxmax()
    with pytest.warns(tn.TfnetWarning, match=name):
        assert pair_ap(tn.PTMMFit().fit(adata).predict(adata), truth.edges, 30_000) > 0.97 * clean


def test_contrast_takes_the_donor_as_the_unit():
    tables = []
    for seed in range(15):
        tn.PTMMFit().fit(adata := donors(seed, effect=1))
        tables.append(tn.tl.contrast(adata, "b", "a").query("time != 0"))
    table = pd.concat(tables)
    found = table["p_value"] < 0.05
    assert found[table["source"] != "TF0"].mean() <= 0.07
    assert found[(table["source"] == "TF0") & (table["statistic"] == "area")].mean() >= 0.8


@pytest.mark.parametrize("method", [tn.PTMMFit, tn.PTMMFit.as_published])
def test_progress_is_shown_and_an_unfinished_fit_says_so(method, monkeypatch):
    screen = io.StringIO()
    shown = partial(tqdm, file=screen, mininterval=0)
    monkeypatch.setattr(
        "tfnet.estimators.ptmm.tqdm", lambda **options: shown(desc=options["desc"], unit=options["unit"])
    )
    with pytest.warns(ConvergenceWarning, match="did not converge in 2"):
        fit = method(max_iter=2, tol=0).fit(tn.simulate("ptmm_hard", n_tfs=10, n_genes=200))
    assert not fit.converged_ and fit.n_iter_ == 2
    assert "Fitting PTMM: 2" in screen.getvalue()


@pytest.mark.parametrize("method", [tn.PTMMFit, tn.PTMMFit.as_published])
def test_known_yeast_biology(public_data, method):
    adata = public_data("yeast_compendium")
    activity = method().fit_transform(adata).rename(columns=adata.var["symbol"])
    assert course(adata, activity["HSF1"], "heat_shock_1").loc[5:30].min() > 1
    assert course(adata, activity["GCN4"], "aa_starvation").min() > 0.4
    period, explained = best_period(course(adata, activity["MBP1"], "cellcycle_alpha"))
    assert 50 < period < 75 and explained > 0.7


def test_hidden_yeast_edges(public_data, beside_data):
    edges = pd.read_csv(beside_data("reference/yeast_benchmark_edges.tsv"), sep="\t")
    found = hidden_edges(public_data("yeast_compendium"), edges).sort_values("score", ascending=False)
    true = is_in(found, edges)
    assert pair_ap(found, edges, 1523 * 71) >= 0.25
    assert true[:300].mean() >= 0.67
    for low, high in ((0.05, 0.2), (0.2, 0.5), (0.5, 1)):
        band = found["probability"].between(low, high)
        assert true[band].mean() == pytest.approx(found.loc[band, "probability"].mean(), abs=0.07)
