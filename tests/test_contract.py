"""What every estimator promises. A new one is held to it by a line in ESTIMATORS."""

import copy
import pickle
from dataclasses import dataclass
from typing import Any

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import BaseEstimator, clone

import tfnet as tn
from tfnet.estimators.base import Estimator
from tfnet.simulation import read_truth

LABEL = "NF-kB / p65"


def one_tf(**options):
    return tn.simulate(n_genes=200, n_targets=30, **options)


def few_tfs(**options):
    return tn.simulate(n_genes=200, n_targets=25, n_tfs=2, prior_missing=0.5, **options)


def network(**options):
    return tn.simulate("ptmm_hard", n_genes=150, n_tfs=6, n_courses=3, scale="log2", **options)


TRUTH = read_truth(one_tf())
TOLD = {"targets": TRUTH.training, "tf": LABEL}
ESTIMATORS = {
    "hvdm": (one_tf, lambda: tn.HVDMFit(**TOLD, anchor=TRUTH.anchor)),
    "hvdm_published": (one_tf, lambda: tn.HVDMFit.as_published(**TOLD, anchor=TRUTH.anchor)),
    "hvdm_many": (few_tfs, lambda: tn.HVDMFit()),
    "ptmm": (network, lambda: tn.PTMMFit()),
    "ptmm_published": (network, lambda: tn.PTMMFit.as_published()),
    "kmeans": (one_tf, lambda: tn.ClusterBaseline(**TOLD)),
    "som_many": (few_tfs, lambda: tn.ClusterBaseline(method="som", n_clusters=4)),
    "fold_change": (one_tf, lambda: tn.FoldChange(**TOLD)),
    "correlation": (one_tf, lambda: tn.Correlation(**TOLD)),
    "regulon_size": (network, lambda: tn.RegulonSize()),
    "decoupler": (network, lambda: pytest.importorskip("decoupler") and tn.Decoupler()),
}


@dataclass
class Case:
    simulate: Any
    blank: Any
    raw: anndata.AnnData
    adata: anndata.AnnData
    fitted: Any
    edges: pd.DataFrame
    activity: pd.DataFrame


@pytest.fixture(scope="module", params=ESTIMATORS)
def case(request):
    simulate, make = ESTIMATORS[request.param]
    adata, estimator = simulate(), make()
    assert estimator.fit(adata) is estimator
    return Case(simulate, make(), simulate(), adata, estimator, estimator.predict(adata), estimator.transform(adata))


def contents(adata):
    return [sorted(map(str, slot)) for slot in (adata.obs, adata.var, adata.obsm, adata.varm, adata.uns, adata.layers)]


def same(left, right, **tolerance):
    options = tolerance or {"check_exact": True}
    pd.testing.assert_frame_equal(
        left, right, check_dtype=False, check_index_type=False, check_column_type=False, **options
    )


def test_every_estimator_is_listed():
    public = [getattr(tn, name) for name in tn.__all__ if name[0].isupper()]
    estimators = {kind for kind in public if isinstance(kind, type) and issubclass(kind, Estimator)}
    assert estimators == {type(make()) for _, make in ESTIMATORS.values()}


def test_the_constructor_only_stores(case):
    params = case.blank.get_params(deep=False)
    assert isinstance(case.blank, BaseEstimator)
    assert vars(case.blank).keys() == params.keys()
    assert params["random_state"] == 0 and isinstance(params["key_added"], str)
    nonsense = {name: object() for name in params}
    assert type(case.blank)(**nonsense).get_params(deep=False) == nonsense


def test_fitting_keeps_the_parameters_and_learns_under_trailing_underscores(case):
    assert case.fitted.get_params() == case.blank.get_params()
    learned = vars(case.fitted).keys() - vars(case.blank).keys()
    assert learned and all(name.endswith("_") for name in learned)
    assert vars(clone(case.fitted)) == vars(case.blank)


def test_nothing_works_before_setup_or_fit(case):
    for method in (case.blank.predict, case.blank.transform):
        with pytest.raises(tn.TfnetError, match="not fitted"):
            method(case.raw)
    with pytest.raises(tn.TfnetError, match="fit"):
        type(case.blank).from_adata(case.raw)
    with pytest.raises(tn.TfnetError, match="setup"):
        clone(case.blank).fit(anndata.AnnData(case.raw.to_df()))


def test_predict_is_a_ranked_network(case):
    edges = case.edges
    assert {"source", "target", "score", "weight"} <= set(edges)
    assert np.isfinite(edges[["score", "weight"]]).all(axis=None)
    assert edges["score"].is_monotonic_decreasing
    assert not edges.duplicated(["source", "target"]).any()
    assert edges["target"].isin(case.adata.var_names).all()
    assert "probability" not in edges or edges["probability"].between(0, 1).all()
    if case.simulate is one_tf:
        assert set(edges["source"]) == {LABEL}
        assert len(edges) == case.adata.n_vars
    part = case.adata[:, ::2]
    same(case.fitted.predict(part), edges[edges["target"].isin(part.var_names)].reset_index(drop=True))


def test_transform_gives_every_sample_and_tf(case):
    assert list(case.activity.index) == list(case.adata.obs_names)
    assert set(case.edges["source"]) <= set(case.activity.columns)
    assert np.isfinite(case.activity).all(axis=None)
    same(case.fitted.transform(case.raw[::-1].copy()), case.activity[::-1], rtol=1e-6)


def test_transform_reads_a_new_experiment(case):
    new = case.raw.copy()
    new.X *= np.random.default_rng(0).normal(1, 0.002, new.shape)
    new.obs_names = "new_" + new.obs_names
    new = new[::-1, ::-1].copy()
    before, activity = contents(new), case.fitted.transform(new)
    assert contents(new) == before
    assert list(activity.index) == list(new.obs_names)
    assert (activity[::-1].set_axis(case.activity.index).corrwith(case.activity) > 0.95).all()


def test_results_are_stored_where_they_belong(case):
    key, adata = case.blank.key_added, case.adata
    np.testing.assert_array_equal(adata.X, case.raw.X)
    np.testing.assert_array_equal(adata.obsm[f"score_{key}"], case.activity)
    best = case.edges.groupby("target")["score"].max()
    np.testing.assert_array_equal(adata.var.loc[best.index, f"{key}_score"], best)
    assert key in adata.uns and key in repr(adata.tfnet)
    assert adata.tfnet.activity(key).shape == case.activity.shape
    same(adata.tfnet.network(key), case.edges)


def test_a_fitted_estimator_holds_all_that_it_learned(case):
    twin = pickle.loads(pickle.dumps(case.fitted))
    same(twin.predict(case.raw), case.edges)
    same(twin.transform(case.raw), case.activity)


def test_a_fit_survives_a_file(case, tmp_path):
    case.adata.copy().write_h5ad(tmp_path / "fit.h5ad")
    adata = tn.read(tmp_path / "fit.h5ad")
    revived = type(case.blank).from_adata(adata)
    assert revived.get_params() == case.blank.get_params()
    assert vars(revived).keys() == vars(case.fitted).keys()
    same(revived.predict(adata), case.edges)
    same(revived.transform(adata), case.activity)
    adata.X *= 1.001
    same(revived.transform(adata), case.fitted.transform(adata), rtol=1e-9)


def test_results_repeat_exactly_under_another_key_on_sparse_shuffled_samples(case):
    adata = case.adata[np.random.default_rng(0).permutation(case.adata.n_obs)].copy()
    adata.X = sparse.csr_matrix(adata.X)
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    again = clone(case.blank).set_params(key_added="again").fit(adata)
    np.testing.assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002
    same(again.predict(adata), case.edges)
    for key in ("again", case.blank.key_added):
        same(type(again).from_adata(adata, key).predict(adata), case.edges)


def test_a_refit_replaces_its_key_and_the_order_of_genes_does_not_matter(case):
    adata = case.adata[:, ::-1].copy()
    edges = clone(case.blank).fit(adata).predict(adata)
    assert contents(adata) == contents(case.adata)
    both = edges.merge(case.edges, on=["source", "target"])
    assert len(both) > 0.95 * len(case.edges)
    assert both["score_x"].corr(both["score_y"]) > 0.99


def test_an_interrupted_fit_changes_nothing(case, monkeypatch):
    def interrupt(self, experiment):
        raise KeyboardInterrupt

    adata, estimator = case.adata.copy(), copy.deepcopy(case.fitted)
    monkeypatch.setattr(type(estimator), "_fit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(adata)
    assert contents(adata) == contents(case.adata)
    same(type(estimator).from_adata(adata).predict(adata), case.edges)
    same(estimator.predict(adata), case.edges)


def test_missing_values_and_dead_genes_give_finite_results_in_compare(case):
    adata = case.simulate(missing=0.05)
    idle = np.flatnonzero(read_truth(adata).genes["role"] != "training")[:2]
    adata.X[:, idle] = [np.nan, 5.0]
    table = tn.compare(clone(case.blank), adata).set_index("metric")
    assert not table["error"].any()
    assert np.isfinite(table["value"]).all()
    assert table.loc["activity_error", "value"] < 0.6
    assert table.loc["auroc", "low"] > 0.5 or isinstance(case.blank, tn.RegulonSize)


def test_groups_are_fitted_apart(case):
    other = case.raw.copy()
    other.X = case.raw.X * np.random.default_rng(0).lognormal(0, 0.05, other.shape)
    both = anndata.concat({"a": case.raw, "b": other}, label="tissue", index_unique="-")
    tn.pp.setup(both, **case.raw.tfnet.design.declared(), group="tissue")
    if (prior := case.raw.tfnet.prior) is not None:
        tn.pp.add_prior(both, prior)
    fitted = clone(case.blank).fit(both)
    edges = fitted.predict(both)
    assert set(edges["group"]) == {"a", "b"}
    same(edges[edges["group"] == "a"].drop(columns="group").reset_index(drop=True), case.edges, rtol=1e-6)
    same(fitted.transform(both)[: case.raw.n_obs].set_axis(case.raw.obs_names), case.activity, rtol=1e-6)
