"""PTMMFit on every kind of design, on degenerate input, and on bad input."""

import warnings

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import sparse

import tfnet as tn
from tfnet.comparison.metrics import unexplained_variance
from tfnet.simulation import read_truth

METHODS = {"default": tn.PTMMFit, "published": tn.PTMMFit.as_published}
both_methods = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def simulate(**options):
    small = {"n_genes": 300, "n_tfs": 10, "n_courses": 4, "times": range(0, 80, 10)}
    return tn.simulate("ptmm_hard", **small | options)


def set_up(adata, **options):
    tn.pp.setup(adata, **adata.tfnet.design.declared() | options)
    return adata


def response(adata):
    """The true activity, relative to each condition's first time."""
    true = read_truth(adata).activity
    ordered = true.loc[adata.obs.sort_values("time").index]
    return true - ordered.groupby(adata.obs["condition"], observed=True).transform("first").loc[true.index]


def error(activity, true):
    assert (activity.corrwith(true[activity.columns]) > 0).all()
    return np.median(unexplained_variance(activity.to_numpy(), true[activity.columns].to_numpy()))


@both_methods
@pytest.mark.parametrize(
    "options",
    [
        *({"scale": scale} for scale in ("counts", "linear", "log2", "log1p")),
        {"times": [-10, 0, 5, 10, 30, 60, 120, 480]},
        {"replicates": 2, "batches": 2, "batch_effect": 1},
        {"missing": 0.2},
        {"errors": True},
        {"course_baselines": 2},
    ],
    ids=str,
)
def test_activity_is_recovered(method, options):
    adata = simulate(**{"scale": "log2"} | options)
    assert error(method().fit_transform(adata), response(adata)) < (0.06 if method is tn.PTMMFit else 0.2)


def test_animals_sampled_once_share_a_curve_whatever_their_labels():
    adata = simulate(scale="log2", replicates=3)
    adata.obs["replicate"] = adata.obs_names
    activity = tn.PTMMFit().fit_transform(adata)
    assert error(activity, response(adata)) < 0.02
    assert activity.groupby([adata.obs["condition"], adata.obs["time"]], observed=True).std().max().max() < 1e-9
    adata.obs["replicate"] = adata.obs_names[::-1]
    pd.testing.assert_frame_equal(tn.PTMMFit().fit_transform(adata), activity)


def test_drift_that_the_control_shares_is_no_response():
    adata = simulate(scale="log2")
    true, control = response(adata), (adata.obs["condition"] == "course1").to_numpy()
    adata.X += np.outer(adata.obs["time"] / 20, np.random.default_rng(0).normal(size=adata.n_vars))
    activity = tn.PTMMFit().fit_transform(set_up(adata, control="course1"))
    assert error(activity, true - np.tile(true[control], (4, 1))) < 0.03
    assert np.abs(activity[control]).max().max() < 1e-9


def test_a_control_with_only_a_time_zero_is_the_baseline():
    adata = simulate(scale="log2")
    first = (adata.obs["condition"] == "course1").to_numpy()
    adata = adata[first == (adata.obs["time"] == 0)].copy()
    true = read_truth(adata).activity
    assert error(tn.PTMMFit().fit_transform(set_up(adata, control="course1")), true - true.iloc[0]) < 0.03


def test_a_replicate_without_its_first_times_keeps_the_level_of_the_others():
    adata = simulate(scale="log2", replicates=2)
    true, kept = response(adata), (adata.obs["replicate"] == "r1") | (adata.obs["time"] > 20)
    assert error(tn.PTMMFit().fit_transform(adata[kept].copy()), true[kept]) < 0.03


@both_methods
def test_each_group_is_fitted_as_if_alone(method):
    first = simulate(scale="log2")
    second = first.copy()
    second.X = second.X[::-1] + 2
    both = anndata.concat({"a": first, "b": second}, label="tissue", index_unique="-")
    tn.pp.setup(both, **first.tfnet.design.declared(), group="tissue")
    tn.pp.add_prior(both, first.tfnet.prior)
    fit = method().fit(both)
    np.testing.assert_allclose(fit.transform(both)[both.obs["tissue"] == "b"], method().fit_transform(second))
    assert set(fit.predict(both)["group"]) == set(fit.regulators_["group"]) == {"a", "b"}


@both_methods
@pytest.mark.parametrize("scale", ["log2_ratio", "counts"])
def test_transform_scores_a_new_experiment_without_a_prior(method, scale):
    adata = simulate(n_courses=7, scale=scale)
    is_new = adata.obs["condition"] == "course7"
    fit, new = method().fit(adata[~is_new].copy()), adata[is_new, ::-1][:, 30:].copy()
    true = response(new) if scale == "counts" else read_truth(new).activity
    del new.uns["tfnet_prior"]
    activity = fit.transform(new)
    assert error(activity, true) < 0.15
    assert 0.5 < np.sqrt((activity**2).sum().sum() / (true**2).sum().sum()) < 1.5


@both_methods
@settings(max_examples=4)
@given(seed=st.integers(0, 1000), unit=st.sampled_from([("s", 60), ("h", 1 / 60), ("d", 1 / 1440)]))
def test_order_unit_and_storage_leave_no_trace(method, seed, unit):
    rng, adata = np.random.default_rng(seed), simulate(random_state=seed, scale="counts", n_genes=150, replicates=2)
    other = adata[rng.permutation(adata.n_obs), rng.permutation(adata.n_vars)].copy()
    other.obs["time"], other.X = other.obs["time"] * unit[1], sparse.csr_matrix(other.X)
    tn.pp.add_prior(set_up(other, time_unit=unit[0]), adata.tfnet.prior.sample(frac=1, random_state=seed))
    first, second = method().fit(adata), method().fit(other)
    pd.testing.assert_frame_equal(second.transform(other).loc[adata.obs_names], first.transform(adata), atol=1e-4)
    pd.testing.assert_frame_equal(second.regulators_, first.regulators_, atol=1e-3)
    edges = [fit.predict(adata).set_index(["source", "target"]).sort_index() for fit in (first, second)]
    pd.testing.assert_frame_equal(*edges, atol=1e-2)


@st.composite
def experiments(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    n, n_genes, n_tfs = (draw(st.sampled_from(sizes)) for sizes in ([12, 2, 3, 5, 30], [40, 1, 3, 150], [3, 1, 8]))
    obs = pd.DataFrame(
        {"time": rng.choice(draw(st.sampled_from([[0, 1, 2, 4], [-1, 0, 5], [3, 1e4], [0.1, 0.2, 9]])), n)}
    )
    design = {role: role for role in ("replicate", "condition", "batch", "group") if rng.random() < 0.4}
    for role in design:
        obs[role] = rng.integers(n if role == "replicate" and rng.random() < 0.4 else 2, size=n).astype(str)
    if "condition" in design and rng.random() < 0.5:
        design["control"] = "0"
    tf, scale = rng.integers(n_tfs, size=n_genes), draw(st.sampled_from(["log2_ratio", "counts", "log2", "linear"]))
    log2 = rng.normal(size=(n, n_tfs))[:, tf] + rng.normal(0, draw(st.sampled_from([0.3, 0, 5])), (n, n_genes))
    level = 2 ** np.minimum(log2 + draw(st.sampled_from([8, 0])), 20)
    values = {"log2_ratio": log2, "counts": level.round(), "log2": log2 + 8, "linear": level}[scale]
    values[rng.random(values.shape) < draw(st.sampled_from([0, 0.1, 0.7]))] = np.nan
    if rng.random() < 0.2:
        values[0] = np.nan
    adata = anndata.AnnData(values, obs=obs.rename(index=str))
    if scale != "counts" and rng.random() < 0.2:
        adata.layers["se"], design["se"] = rng.lognormal(-1, 1, adata.shape), "se"
    net = pd.DataFrame({"source": tf.astype(str), "target": adata.var_names, "weight": rng.choice([1, 1, -1], n_genes)})
    try:
        tn.pp.setup(adata, time="time", time_unit="h", scale=scale, **design)
        tn.pp.add_prior(adata, net.sample(frac=0.8, random_state=0), signed=draw(st.booleans()))
    except tn.TfnetError:
        assume(False)
    return adata


@both_methods
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::UserWarning")
@settings(max_examples=80)
@given(adata=experiments())
def test_any_design_fits_to_finite_results_or_gets_an_error(method, adata):
    try:
        fit = method(max_iter=10).fit(adata)
        parts = [fit.transform(adata), fit.predict(adata), fit.regulators_, fit.departures_]
        parts += [fit.fit_.result(group).activity_low for group in fit.fit_.results]
        parts.append(fit.transform(adata[1:].copy()))
    except tn.TfnetError:
        return
    assert all(np.isfinite(pd.DataFrame(part).select_dtypes("number").to_numpy(dtype=float)).all() for part in parts)


@pytest.fixture(scope="module")
def awkward():
    """A constant and an empty target, a TF with one target, a copy of TF2, and TF3 with no expression row."""
    adata = simulate()
    prior = adata.tfnet.prior
    constant, empty, lone = prior.query("source == 'TF1' and target.str.startswith('G')")["target"][:3]
    adata.X[:, adata.var_names.get_indexer([constant, empty])] = [0.5, np.nan]
    extra = pd.DataFrame({"source": ["LONE"], "target": lone, "sign": 1, "confidence": 1.0})
    tn.pp.add_prior(adata, pd.concat([prior, prior.query("source == 'TF2'").assign(source="COPY"), extra]))
    return adata[:, adata.var_names != "TF3"].copy(), [constant, empty]


def test_results_show_what_cannot_be_known(awkward):
    adata, silent = awkward
    fit = tn.PTMMFit().fit(adata)
    edges, regulators, stored = fit.predict(adata), fit.regulators_, adata.tfnet.activity()
    untested = edges[edges["target"].isin(silent)]
    assert set(untested["target"]) == set(silent)
    assert not untested["tested"].any() and (untested["weight"] == 0).all() and untested["in_prior"].all()
    assert regulators.loc[["TF2", "COPY"], "confounded_with"].tolist() == ["COPY", "TF2"]
    unknown = regulators.loc[["TF2", "COPY", "TF3", "LONE"]]
    assert not unknown[["testable", "modified"]].any().any()
    assert (unknown["confidence"] == 0).all() and unknown["modified_probability"].between(0.05, 0.6).all()
    result = fit.fit_.result()
    width = pd.Series((result.activity_high - result.activity_low).mean(axis=0), result.sources)
    assert width[["LONE", "TF2", "COPY"]].min() > 3 * width[["TF1", "TF3", "TF4"]].max()
    assert error(stored.to_df()[["TF3"]], read_truth(adata).activity) < 0.03


def test_the_published_method_fits_awkward_input(awkward):
    adata, silent = awkward
    fit = tn.PTMMFit.as_published().fit(adata)
    assert np.isfinite(fit.transform(adata).to_numpy()).all()
    assert not fit.predict(adata)["target"].isin(silent).any()
    assert not fit.regulators_.loc[["COPY", "TF3", "LONE"], "testable"].any()


def without_prior(adata):
    del adata.uns["tfnet_prior"]
    return adata


def constant(adata):
    adata.X[:] = adata.X[0]
    return set_up(adata, scale="log2_ratio")


@both_methods
@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (without_prior, {}, "add_prior"),
        (lambda adata: adata[adata.obs["time"] == 10].copy(), {}, "time series|one time|same time"),
        (constant, {}, "No gene changes"),
        (lambda adata: adata, {"variant": "ssm"}, "variant is 'ssm'"),
        (lambda adata: adata, {"rho": 1.5}, "rho is 1.5"),
        (lambda adata: adata, {"max_iter": 0}, "max_iter is 0"),
        (lambda adata: adata, {"lambda1": np.nan}, "lambda1 is nan"),
        (lambda adata: adata, {"random_state": "a"}, "random_state"),
    ],
)
def test_bad_input_gets_a_clear_error_and_changes_nothing(method, spoil, options, message):
    adata, estimator = spoil(simulate()), method(**options)
    before = repr(adata)
    with pytest.raises(tn.TfnetError, match=message):
        estimator.fit(adata)
    assert repr(adata) == before and not hasattr(estimator, "regulators_")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda net: net.assign(target="ENSG" + net["target"]), "almost nothing.*'ENSG.*'G0"),
        (lambda net: net.rename(columns={"source": "target", "target": "source"}), "swapped"),
        (lambda net: net.assign(weight=np.r_[np.inf, np.ones(len(net) - 1)]), "finite"),
        (lambda net: net.assign(weight=np.r_[np.nan, np.ones(len(net) - 1)]), "finite|missing"),
    ],
)
def test_a_bad_prior_is_refused_and_the_old_one_stays(spoil, message):
    adata = simulate()
    before = adata.tfnet.prior
    with pytest.raises(tn.TfnetError, match=message):
        tn.pp.add_prior(adata, spoil(before[["source", "target"]]))
    pd.testing.assert_frame_equal(adata.tfnet.prior, before)


def test_a_sample_of_nothing_but_gaps_is_bridged():
    adata = simulate()
    adata.X[3] = np.nan
    with warnings.catch_warnings(action="ignore", category=tn.TfnetWarning):
        result = tn.PTMMFit().fit(adata).fit_.result()
    width = result.activity_high - result.activity_low
    assert result.info["ruined_samples"] == [adata.obs_names[3]]
    assert (width[3] > 2 * width[2]).all()


@pytest.mark.parametrize("signed", [True, False])
def test_a_large_response_after_a_long_gap_is_not_taken_for_a_ruined_sample(signed):
    adata = simulate(times=[0, 1, 2, 4, 8, 24, 96], n_tfs=30, n_genes=600, prior_signed=signed)
    adata.X[2] += np.random.default_rng(0).normal(0, 1.5, adata.n_vars)
    with pytest.warns(tn.TfnetWarning, match="ruined"):
        assert tn.PTMMFit().fit(adata).fit_.result().info["ruined_samples"] == [adata.obs_names[2]]


def test_the_published_method_keeps_genes_that_need_several_regulators():
    adata = simulate(prior_false=0, prior_missing=0)
    edges, true = tn.PTMMFit.as_published().fit(adata).predict(adata), read_truth(adata).edges
    assert len(edges.merge(true, on=["source", "target"])) > 0.85 * len(true)


def test_one_short_course_does_not_reject_a_mostly_true_prior():
    adata = simulate(scale="log2", n_courses=1, n_tfs=30, n_genes=500, times=range(0, 50, 10))
    fit = tn.PTMMFit().fit(adata)
    true = fit.predict(adata).query("in_prior").merge(read_truth(adata).edges, on=["source", "target"])
    assert (true["probability"] < 0.5).mean() < 0.08


def test_genes_that_a_whole_course_lacks_hardly_dilute_its_activity():
    adata = simulate(n_courses=6)
    first, whole = (adata.obs["condition"] == "course1").to_numpy(), tn.PTMMFit().fit_transform(adata)
    adata.X[first, ::2] = np.nan
    activity = tn.PTMMFit().fit_transform(adata)
    assert (activity * whole)[first].sum().sum() > 0.85 * (whole**2)[first].sum().sum()


def test_a_regulon_that_a_whole_course_lacks_gets_a_wide_interval_there():
    adata = simulate()
    targets = read_truth(adata).edges.query("source == 'TF1'")["target"]
    adata.X[np.ix_(adata.obs["condition"] == "course1", adata.var_names.isin(targets))] = np.nan
    result = tn.PTMMFit().fit(adata).fit_.result()
    width = pd.DataFrame(result.activity_high - result.activity_low, result.samples, result.sources)["TF1"]
    width = width.groupby(adata.obs["condition"], observed=True).mean()
    assert width["course1"] > 4 * width["course2"]


@both_methods
def test_a_course_that_lacks_the_tfs_mrna_shows_no_parting(method):
    adata = simulate()
    adata.X[np.ix_(adata.obs["condition"] == "course1", adata.var_names.str.startswith("TF"))] = np.nan
    fit = method().fit(adata)
    assert not fit.departures_.query("condition == 'course1'")["parted"].any()
    others = method().fit(adata[adata.obs["condition"] != "course1"].copy())
    assert (fit.regulators_["modified"] != others.regulators_["modified"]).sum() <= 1


@both_methods
@pytest.mark.filterwarnings("ignore::tfnet.TfnetWarning")
def test_an_empty_replicate_takes_the_others_curve_and_is_no_unit_of_a_contrast(method):
    adata = simulate(scale="log2", replicates=3, n_courses=2)
    empty = ((adata.obs["condition"] == "course1") & (adata.obs["replicate"] == "r1")).to_numpy()
    without = adata[~empty].copy()
    adata.X[empty] = np.nan
    assert error(method().fit_transform(adata)[empty], response(adata)[empty]) < 0.1
    method().fit(without)
    tables = [tn.tl.contrast(data, "course1", "course2").query("statistic == 'area'") for data in (adata, without)]
    widths = [(table["high"] - table["low"]).sum() for table in tables]
    assert widths[0] == pytest.approx(widths[1], rel=0.15)


def test_the_published_method_does_not_call_a_tf_without_targets_modified():
    adata = simulate()
    edges = pd.concat([adata.tfnet.prior, read_truth(adata).edges])
    adata.X[:, adata.var_names.isin(edges.query("source == 'TF1'")["target"])] = 0
    regulator = tn.PTMMFit.as_published().fit(adata).regulators_.loc["TF1"]
    assert regulator["n_targets"] == 0 and not regulator["testable"] and not regulator["modified"]
