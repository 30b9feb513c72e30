"""Bad input gets a message that names the cause, and changes nothing."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st

import tfnet as tn
from tfnet.simulation import read_truth

SIMULATED = tn.simulate(n_genes=150, n_targets=20)
TRAINING = read_truth(SIMULATED).training
IDLE = list(read_truth(SIMULATED).genes.query("role == 'none'").index)


def state(adata):
    return pickle.dumps(
        [adata.X, adata.obs.to_dict(), adata.var.to_dict(), *map(sorted, (adata.uns, adata.obsm, adata.varm))]
    )


@pytest.mark.parametrize("method", ["bayesian", "published"])
@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"targets": [TRAINING[0] + "x", *TRAINING[1:]]}, f"Unknown gene.*Did you mean '{TRAINING[0]}'"),
        ({"anchor": {IDLE[0]: 0.8}}, "not one of the training genes"),
        ({"anchor": {TRAINING[0]: 0}}, "positive number"),
        ({"anchor": {TRAINING[0]: np.nan}}, "positive number"),
        ({"half_life": {TRAINING[0]: -1}}, "half-life.*positive number"),
        ({"anchor": {TRAINING[0]: 1e6}}, "time_unit"),
        ({"anchor": TRAINING[0]}, "maps genes to numbers"),
        ({"targets": TRAINING[:1]}, "Too few training genes"),
        ({"targets": TRAINING[0]}, "takes a list"),
        ({"targets": None}, "needs training genes"),
        ({"targets": [IDLE[0], *TRAINING], "anchor": {IDLE[0]: 0.8}}, "anchor.*is flat"),
        ({"targets": IDLE[:5]}, "flat or share no response"),
        ({"random_state": -1}, "whole number"),
        ({"key_added": "a/b"}, "key_added"),
    ],
)
def test_bad_parameters(params, message, method):
    adata = SIMULATED.copy()
    before = state(adata)
    with pytest.raises(tn.TfnetError, match=message):
        tn.HVDMFit(**{"targets": TRAINING, "method": method} | params).fit(adata)
    assert state(adata) == before


def test_too_few_times():
    with pytest.raises(tn.TfnetError, match="Too few times"):
        tn.HVDMFit(TRAINING).fit(SIMULATED[SIMULATED.obs["time"] <= 2].copy())


def test_the_published_method_refuses_what_it_cannot_honour():
    adata = tn.simulate(n_genes=50, n_targets=10, control=True)
    with pytest.raises(tn.TfnetError, match="no control arm"):
        tn.HVDMFit.as_published(read_truth(adata).training).fit(adata)


@pytest.mark.parametrize(
    "activity", [[0, 1], pd.Series([0, 1], [2, 1]), pd.Series([0, np.nan], [0, 1]), pd.Series([0, 1], ["a", "b"])]
)
def test_a_bad_activity_curve(activity):
    with pytest.raises(tn.TfnetError, match="activity="):
        tn.HVDMFit(TRAINING, anchor={TRAINING[0]: 0.8}).fit(SIMULATED.copy()).predict_expression(activity=activity)


@st.composite
def experiments(draw):
    """Any small design with any faults, as an AnnData and the arguments of `setup`."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    grid = np.sort(rng.choice([-2, 0, 0.5, 1, 2, 4, 6, 8, 12, 24], rng.integers(3, 8), replace=False))
    shape = range(rng.integers(1, 3)), range(rng.integers(1, 4)), grid
    obs = pd.MultiIndex.from_product(shape, names=["arm", "unit", "time"]).to_frame(index=False).rename(index=str)
    obs = obs.sample(frac=rng.choice([1, 0.7]), random_state=rng)
    obs["batch"], n_genes = rng.integers(2, size=len(obs)), rng.choice([3, 30, 120])
    elapsed = np.maximum(obs[["time"]].to_numpy(), 0) / grid.max()
    gain = rng.uniform(2, 20, n_genes) * (np.arange(n_genes) < 5) * (rng.random() < 0.9)
    level = rng.lognormal(rng.choice([2, 6]), 1, n_genes) * (1 + gain * np.sqrt(elapsed) * np.exp(-elapsed))
    level *= rng.lognormal(0, rng.choice([0.05, 0.4]), level.shape)
    scales = {"counts": rng.poisson, "linear": np.copy, "log2": np.log2, "log1p": np.log1p}
    scale = draw(st.sampled_from([*scales, "log2_ratio"]))
    values = scales.get(scale, lambda x: np.log2(x / x[0]))(level).astype(float)
    values[rng.random(values.shape) < rng.choice([0, 0.3])] = np.nan
    values[:, rng.integers(n_genes)] = rng.choice([0, 1, np.nan])
    if rng.random() < 0.2:
        values[rng.integers(len(obs))] = rng.choice([0, np.nan])
    adata = AnnData(values, obs=obs, layers={"se": 0.1 * np.abs(values)})
    optional = {"control": "1", "batch": "batch", "se": "se", "replicate": "unit"}
    design = {name: value for name, value in optional.items() if rng.random() < 0.35}
    return adata, design | {"time": "time", "time_unit": "h", "scale": scale, "condition": "arm"}


@settings(max_examples=30)
@given(experiments())
def test_any_design_gives_finite_results_or_a_tfnet_error(experiment):
    adata, design = experiment
    with warnings.catch_warnings(action="ignore"):
        warnings.simplefilter("error", RuntimeWarning)
        try:
            tn.pp.setup(adata, **design)
            hvdm = tn.HVDMFit(list(adata.var_names[:4]), anchor={"0": 0.5}).fit(adata)
        except tn.TfnetError:
            assert "hvdm" not in adata.uns
            return
        assert np.isfinite(hvdm.predict(adata).filter(regex="score|weight|prob|fdr|sens|degr|^z")).all(axis=None)
        assert np.isfinite(hvdm.transform(adata)).all(axis=None)
        assert np.isfinite(hvdm.predict_expression(adata).layers["high"]).all()
