import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfnet as tn
from tfnet.experiment.design import SCALES
from tfnet.simulation import read_truth

SMALL = {"n_genes": 300, "n_targets": 40}
EXACT = {**SMALL, "noise": 1e-6, "replicates": 1}


def correlations(a, b):
    return pd.DataFrame(np.asarray(a)).corrwith(pd.DataFrame(np.asarray(b))).to_numpy()


def test_kinetics_match_the_closed_form():
    adata = tn.simulate(activity=lambda t: 1 - np.exp(-4 * t), times="uneven", repressed=0.3, **EXACT)
    truth = read_truth(adata)
    basal, sensitivity, rate = truth.genes[["basal", "sensitivity", "degradation"]].to_numpy().T
    t, height = adata.obs[["time"]].to_numpy(), truth.activity["TF1"].iloc[-1]
    response = (1 - np.exp(-rate * t)) / rate - (np.exp(-4 * t) - np.exp(-rate * t)) / (rate - 4)
    np.testing.assert_allclose(adata.X, basal / rate + sensitivity * height * response, rtol=1e-4)
    change = np.log2(adata.X / adata.X[0])
    largest = np.take_along_axis(change, abs(change).argmax(axis=0)[None], 0)[0]
    np.testing.assert_allclose(largest, truth.genes["log2_fold_change"], atol=1e-3)
    assert (sensitivity < 0).sum() > 3
    assert truth.genes.loc[truth.training[0], "sensitivity"] == 1
    assert truth.anchor == {truth.training[0]: truth.genes.loc[truth.training[0], "degradation"]}


@pytest.mark.parametrize(("saturating", "low", "high"), [(0, 0.499, 0.501), (1, 0.55, 1)])
def test_half_the_dose_gives_half_the_response_unless_it_saturates(saturating, low, high):
    adata = tn.simulate(conditions={"full": 1, "half": 0.5}, saturating=saturating, **EXACT)
    full, half = np.split(adata[:, read_truth(adata).genes["role"] == "target"].X, 2)
    assert low < np.median((half[3] - half[0]) / (full[3] - full[0])) < high


def test_a_control_drifts_but_does_not_respond():
    adata = tn.simulate(control=True, drift=0.2, n_tfs=2, **EXACT)
    truth = read_truth(adata)
    treated, control = np.split(adata.X, 2)
    np.testing.assert_array_equal(np.ptp(np.log2(control), axis=0) > 0.01, truth.genes["drifts"])
    np.testing.assert_array_equal(abs(np.log2(treated / control)).max(axis=0) < 0.01, truth.genes["role"] == "none")
    assert not truth.activity[adata.obs["condition"] == "control"].to_numpy().any()


def test_a_resting_activity_is_a_steady_state():
    adata = tn.simulate(conditions={"plain": 0, "drug": 0}, resting={"drug": 0.5}, cascade=10, **EXACT)
    plain, drug = np.split(adata.X, 2)
    np.testing.assert_allclose(drug / drug[0], 1, rtol=1e-4)
    np.testing.assert_array_equal(drug[0] > 1.01 * plain[0], read_truth(adata).genes["role"] != "none")


def test_further_tfs_and_a_cascade_peak_at_other_times():
    truth = read_truth(tn.simulate(n_tfs=4, cascade=20, times=range(13), **EXACT))
    peaks = truth.activity.to_numpy().argmax(axis=0)
    assert (abs(peaks[1:] - peaks[0]) >= 2).all()
    assert "TF5" in truth.targets
    assert truth.modified.tolist() == [True] * 4 + [False]
    assert truth.edges["source"].value_counts(sort=False).tolist() == [40, 40, 40, 40, 20]


@pytest.mark.parametrize("scale", ["linear", "log2", "log1p", "log2_ratio"])
def test_stored_errors_are_the_true_ones(scale):
    noisy = tn.simulate(scale=scale, errors=True, **SMALL)
    z = (noisy.X - tn.simulate(scale=scale, noise=1e-6, **SMALL).X) / noisy.layers["se"]
    assert abs(z.mean()) < 0.05
    assert z.std() == pytest.approx(1, abs=0.05)


def test_sample_wide_noise_is_shared_between_genes():
    def leading_share(**options):
        values = tn.simulate(n_genes=300, n_targets=5, scale="log2", **options).X
        power = np.linalg.svd(values - values.mean(axis=0), compute_uv=False) ** 2
        return power[:3].sum() / power.sum()

    assert leading_share(sample_noise=0.3) > 0.6 > leading_share()


def test_a_fault_changes_nothing_else():
    clean, ruined = tn.simulate(**SMALL), tn.simulate(ruined_samples=1, **SMALL)
    np.testing.assert_array_equal((clean.X != ruined.X).any(axis=1), ruined.obs["ruined"])
    assert np.isnan(tn.simulate(missing=0.1, **SMALL).X).mean() == pytest.approx(0.1, abs=0.02)


def test_the_papers_network():
    adata = tn.simulate("ptmm", noise=0.01, mrna_noise=0.01)
    truth = read_truth(adata)
    weights = truth.edges.pivot_table("weight", "source", "target", fill_value=0).loc[truth.activity.columns]
    np.testing.assert_allclose(adata[:, weights.columns].X, truth.activity @ weights, atol=0.05)
    first, last = (adata.obs["time"] == time for time in (0, 110))
    follows = correlations(adata[~last, truth.activity.columns].X, truth.activity[~first]) > 0.99
    np.testing.assert_array_equal(follows, ~truth.modified)
    assert (adata.n_vars, len(truth.modified), truth.modified.sum()) == (1000, 100, 10)


def test_the_hard_networks_prior_is_a_fifth_false_and_lacks_a_fifth():
    adata = tn.simulate("ptmm_hard")
    both = adata.tfnet.prior.merge(read_truth(adata).edges, on=["source", "target"], suffixes=("_prior", ""))
    assert len(both) / len(adata.tfnet.prior) == pytest.approx(0.8, abs=0.001)
    assert len(both) / len(read_truth(adata).edges) == pytest.approx(0.8, abs=0.001)
    assert (both["sign"] == np.sign(both["weight"])).all()


@pytest.mark.parametrize("kind", ["kinetic", "ptmm"])
def test_the_truth_survives_a_file_and_slicing(kind, tmp_path):
    adata = tn.simulate(kind, n_genes=200)
    adata.write_h5ad(tmp_path / "simulated.h5ad")
    before, after = read_truth(adata), read_truth(anndata.read_h5ad(tmp_path / "simulated.h5ad")[::-1, ::-1])
    pd.testing.assert_frame_equal(before.genes, after.genes[::-1], check_index_type=False, check_categorical=False)
    np.testing.assert_array_equal(before.activity, after.activity[::-1])
    assert set(before.edges.itertuples(index=False)) == set(after.edges.itertuples(index=False))
    assert (before.tf, before.training, before.anchor) == (after.tf, after.training, after.anchor)


@given(
    st.fixed_dictionaries(
        {"scale": st.sampled_from(SCALES), "random_state": st.integers(0, 99)},
        optional={
            "activity": st.sampled_from(["step", "oscillation"]),
            "times": st.sampled_from(["uneven", (-1, 1, 3, 9), (2, 24, 72)]),
            "control": st.sampled_from([True, "start"]),
            "conditions": st.just({"low": 0.3, "high": 2}),
            "sampled_once": st.just(True),
            "batches": st.just(2),
            "cascade": st.just(5),
            **dict.fromkeys(["repressed", "saturating", "drift", "donor_activity", "prior_false"], st.just(0.5)),
        },
    )
)
def test_any_mix_of_options_is_valid_and_repeats(options):
    adata = tn.simulate(n_genes=80, n_targets=20, **options)
    assert np.isfinite(adata.X).all()
    np.testing.assert_array_equal(adata.X, tn.simulate(n_genes=80, n_targets=20, **options).X)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "ode"}, "no simulation called"),
        ({"genes": 5}, "no option 'genes'"),
        ({"n_genes": 50}, "Raise n_genes"),
        ({"n_genes": 10**9}, "fewer genes"),
        ({"n_targets": 2}, "training genes"),
        ({"missing": 10}, "from 0 to 0.95"),
        ({"replicates": 1.5}, "whole number"),
        ({"times": "hourly"}, "two different"),
        ({"activity": "ramp"}, "'pulse'"),
        ({"activity": lambda t: -t}, "never negative"),
        ({"conditions": ["a"]}, "Map names"),
        ({"scale": "counts", "errors": True}, "no stored errors"),
        ({"kind": "ptmm", "n_genes": 50}, "at least 101"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(tn.TfnetError, match=message):
        tn.simulate(**options)
