"""HVDM on the two p53 experiments."""

import numpy as np
import pytest

import tfnet as tn
from benchmarks import common, hvdm_real

pytestmark = pytest.mark.filterwarnings("ignore::tfnet.TfnetWarning")
METHODS = ["bayesian", "published"]


@pytest.fixture(scope="module")
def references(beside_data):
    return beside_data("reference")


@pytest.fixture(scope="module")
def molt4(references):
    adata = common.barenco()
    return adata, {method: common.p53_fit(adata, method=method, key_added=method) for method in METHODS}


@pytest.fixture(scope="module")
def mcf7(references):
    return common.hafner(["IR", "IR_Nutlin", "IR_p53sh"])


def arms(adata, *names):
    return adata[adata.obs["condition"].isin(names)].copy()


def test_the_published_method_reaches_rhvdms_optimum(molt4):
    found = hvdm_real.against_rhvdm(molt4[0], molt4[1]["published"])
    assert found["total score"] == pytest.approx(99.73, abs=0.01)
    assert max(found["largest error, activity (%)"], found["largest error, rates (%)"]) < 1
    assert found["probe sets"] == 490
    assert found["within 1% (%)"] >= 99
    assert found["median difference"] < 0.1


@pytest.mark.parametrize("method", METHODS)
def test_the_papers_findings(molt4, method):
    adata, fits = molt4
    edges = fits[method].predict(adata).set_index("target")
    best = edges.groupby("symbol")["target_class"].min()
    assert (best[["CD38", "GLS2", "HERC5", "ASCC3"]] == 1).all()
    assert edges.loc["209917_s_at", "target_class"] == 1
    assert best["IER3"] > 1
    assert edges.loc["202688_at", "target_class"] > 1

    six = [*common.p53_training(adata), "202688_at"]
    with pytest.warns(tn.TfnetWarning, match="outliers"):
        training = (
            tn.HVDMFit(six, anchor={six[0]: 0.8}, method=method).fit(adata[:, adata.var["screened"]].copy()).training_
        )
    assert list(training.query("outlier").index) == ["202688_at"]


@pytest.mark.parametrize("method", METHODS)
def test_the_chains_converge_and_no_rate_runs_away(molt4, method):
    found = hvdm_real.convergence(molt4[0], molt4[1][method])
    assert found["R-hat"] < 1.01
    assert found["bulk ESS"] > 400
    assert method == "published" or found["fastest rate in the top 500"] < 5


def test_p53_targets_rank_high(molt4, mcf7):
    tasks = [common.p53_task(molt4[0], "Barenco"), common.p53_task(arms(mcf7, "IR"), "Hafner")]
    scores = common.metric(tn.compare(tn.HVDMFit(), tasks, n_bootstrap=0)).iloc[0]
    assert scores["Barenco"] >= 0.25
    assert scores["Hafner"] >= 0.45


def test_nutlin_is_predicted_better_than_by_reusing_ir(mcf7):
    errors = hvdm_real.prediction_errors(arms(mcf7, "IR"), arms(mcf7, "IR_Nutlin"))
    assert np.all(errors.loc["HVDM"] < errors.loc["the IR profile"])


def test_tp53_leads_all_tfs_and_falls_in_the_knock_down(mcf7):
    adata = arms(mcf7, "IR")
    tn.pp.add_prior(adata, tn.datasets.dorothea())
    assert "TP53" in tn.HVDMFit().fit(adata).regulators_.index[:3]
    both = arms(mcf7, "IR", "IR_p53sh")
    tn.pp.add_prior(both, tn.datasets.dorothea())
    tn.HVDMFit(tf="TP53").fit(both)
    area = tn.tl.contrast(both, "IR_p53sh", "IR").set_index("statistic").loc["area"]
    assert area["high"] < 0
    assert area["fdr"] < 0.05
