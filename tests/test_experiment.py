"""The data object: `setup`, the accessor and the store."""

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tfnet as tn
from tfnet.experiment.data import Experiment
from tfnet.experiment.genes import GeneIndex
from tfnet.models.quality import stray_values
from tfnet.simulation import read_truth

DESIGN = {"time": "t", "time_unit": "h", "scale": "linear"}


def bare(values=None, **columns):
    obs = pd.DataFrame({"t": [0, 2, 4] * 2, "unit": list("aaabbb")} | columns, index=list("uvwxyz"))
    values = np.random.default_rng(0).lognormal(5, 1, (6, 30)) if values is None else np.full((6, 30), values)
    return anndata.AnnData(values, obs=obs)


@pytest.fixture(scope="module")
def stored():
    adata = tn.simulate(n_genes=120, n_targets=20, errors=True, prior=True)
    truth = read_truth(adata)
    return adata, tn.HVDMFit(truth.training, tf="A/B", anchor=truth.anchor).fit(adata)


@pytest.mark.parametrize(
    ("adata", "design", "message"),
    [
        (bare(), {"time": "tt"}, "not a column of obs"),
        (bare(), {"time_unit": "hours"}, "not a time unit"),
        (bare(), {"scale": None}, "not a scale"),
        (bare(t=[0, 2, np.nan] * 2), {}, "'w'"),
        (bare(t=["0", "late", "4"] * 2), {}, "late"),
        (bare(np.inf), {}, "Infinite values"),
        (bare(np.nan), {}, "missing or zero"),
        (bare(-3.0), {"scale": "counts"}, "contradict.*negative"),
        (bare(7.5), {"scale": "counts"}, "contradict.*fractions"),
        (bare(-3.0), {}, "contradict.*negative"),
        (bare(), {"scale": "log2"}, "contradict.*too far"),
        (bare(8.0), {"scale": "log2_ratio"}, "contradict"),
        (bare(), {"control": "a"}, "condition="),
        (bare(), {"condition": "unit", "control": "c"}, "not a condition"),
        (bare(run=[1, 2, 2] * 2), {"batch": "run"}, "confounded with time"),
        (bare(unit=["a"] * 5 + [None]), {"replicate": "unit"}, "no label.*'z'"),
        (bare(depth=[1, 1, 0] * 2), {"scale": "counts", "size_factors": "depth"}, "not a positive number"),
        (bare(), {"se": "errors"}, "not a layer"),
    ],
)
def test_setup_names_the_fault_and_changes_nothing(adata, design, message):
    with pytest.raises(tn.TfnetError, match=message):
        tn.pp.setup(adata, **DESIGN | design)
    assert not adata.uns


def test_counts_may_be_fractions_or_come_with_their_own_size_factors():
    adata = bare(depth=[1, 2, 4] * 2)
    before = adata.X.copy()
    tn.pp.setup(adata, **DESIGN | {"scale": "counts", "size_factors": "depth"})
    np.testing.assert_array_equal(adata.X, before)
    experiment = Experiment.by_group(adata)[""]
    np.testing.assert_allclose(experiment.size_factors, adata.obs.loc[experiment.samples, "depth"] / 2)


def test_a_handful_of_counts_is_not_normalised():
    adata = bare()[:, :5].copy()
    with pytest.warns(tn.TfnetWarning, match="too few"):
        tn.pp.setup(adata, **DESIGN | {"scale": "counts"})
    assert (Experiment.by_group(adata)[""].size_factors == 1).all()


@given(st.permutations(range(6)), st.booleans())
def test_the_order_of_samples_and_sparsity_leave_no_trace(order, is_sparse):
    plain = bare()
    tn.pp.setup(plain, **DESIGN, replicate="unit")
    other = plain[list(order)].copy()
    other.X = sparse.csc_matrix(other.X) if is_sparse else other.X
    assert Experiment.by_group(other)[""].fingerprint == Experiment.by_group(plain)[""].fingerprint


def test_genes_go_by_id_symbol_case_and_version():
    index = GeneIndex(pd.Index(["ENSG01.4", "p1", "p2", "p3"]), pd.Series(["TP53", "MDM2", "MDM2", None]))
    assert index.locate(["ENSG01", "tp53", "MDM2", "p3"], np.array([[1.0, 1, 9, 1]])).tolist() == [0, 0, 2, 3]
    with pytest.raises(tn.TfnetError, match="Did you mean 'MDM2'"):
        index.locate(["MDM22"])


def test_stray_values_are_found_and_a_shared_spike_is_not():
    experiment = Experiment.by_group(tn.simulate(n_genes=300, scale="log2", replicates=2))[""]
    logs = experiment.values.T.copy()
    logs[:50, 3] += 3
    logs[50:100, experiment.layout.time == 2] += 3
    strays = stray_values(logs, experiment.layout)
    assert strays[:50, 3].mean() > 0.8
    assert strays[50:].sum() <= 3


def test_xarray_views(stored):
    adata = stored[0]
    flat, cube = adata.tfnet.to_xarray(), adata[1:].tfnet.to_xarray(unstack=True)
    np.testing.assert_array_equal(flat["se"], adata.layers["se"])
    assert cube["expression"].dims == ("condition", "replicate", "time", "gene")
    cube = cube["expression"].sel(condition="treated", replicate="r1")
    np.testing.assert_array_equal(cube.sel(time=2), adata.X[1])
    assert cube.sel(time=0).isnull().all()
    assert adata.tfnet.posterior()["posterior"]["degradation"].dims == ("chain", "draw", "gene")


def test_the_summary_tells_design_prior_and_fits_as_text(stored):
    assert all(part in repr(stored[0].tfnet) for part in ("21 samples x 120 genes", "20 edges", "HVDMFit, 'A/B'"))
    adata = bare(unit=["<b>"] * 6)
    assert "tn.pp.setup" in repr(adata.tfnet)
    tn.pp.setup(adata, **DESIGN, replicate="unit")
    assert "&lt;b&gt;" in adata.tfnet._repr_html_()


@given(st.integers(0, 1000))
def test_any_slice_stays_aligned(stored, seed):
    (adata, hvdm), rng = stored, np.random.default_rng(seed)
    part = adata[rng.permutation(21)[: rng.integers(1, 21)], rng.permutation(120)[: rng.integers(1, 120)]]
    pd.testing.assert_frame_equal(part.tfnet.network(), hvdm.predict(part), check_dtype=False)
    np.testing.assert_array_equal(part.tfnet.activity().X, hvdm.transform(adata).loc[part.obs_names])
    with pytest.raises(tn.StaleResultError, match="dropped"):
        tn.HVDMFit.from_adata(part)


def test_a_changed_design_makes_a_fit_stale(stored):
    adata = stored[0].copy()
    tn.pp.setup(adata, time="time", time_unit="min", scale="linear")
    with pytest.raises(tn.StaleResultError, match="design was changed"):
        adata.tfnet.validate()


@pytest.mark.parametrize("column", ["time", "replicate"])
def test_edited_labels_make_a_fit_stale(stored, column):
    adata = stored[0].copy()
    adata.obs[column] = adata.obs[column].to_numpy()[::-1]
    with pytest.raises(tn.StaleResultError, match="times or labels"):
        tn.HVDMFit.from_adata(adata)


def test_a_genome_of_logs_is_not_linear():
    adata = tn.simulate(n_genes=1000, scale="log2")
    with pytest.raises(tn.TfnetError, match="contradict"):
        tn.pp.setup(adata, time="time", time_unit="h", scale="linear")


def test_a_fit_leaves_others_entries_and_a_views_parent_alone(stored):
    adata, hvdm = stored
    keys = set(adata.uns)
    tn.HVDMFit(**hvdm.get_params() | {"key_added": "other"}).fit(adata[1:])
    assert set(adata.uns) == keys
    taken = adata.copy()
    taken.uns["mine"] = 1
    with pytest.raises(tn.TfnetError, match="something other"):
        tn.HVDMFit(**hvdm.get_params() | {"key_added": "mine"}).fit(taken)


def test_setup_warns_of_treatments_that_it_would_pool():
    with pytest.warns(tn.TfnetWarning, match="'unit'.*fitted as one"):
        tn.pp.setup(bare(), **DESIGN)


def test_every_estimators_edges_have_symbols():
    adata = tn.simulate(n_genes=60, n_targets=10)
    adata.var["symbol"] = adata.var_names.str.lower()
    tn.pp.setup(adata, **adata.tfnet.design.declared(), gene_symbols="symbol")
    edges = tn.Correlation(read_truth(adata).training).fit(adata).predict(adata)
    assert edges["symbol"].tolist() == edges["target"].str.lower().tolist()
