import importlib
import json
import sys
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import BaseEstimator
from sklearn.metrics import average_precision_score, roc_auc_score

import tfnet as tn
from tfnet.comparison import metrics
from tfnet.simulation import read_truth

TIMING = ["seconds", "memory_mb"]


@pytest.fixture
def kinetic():
    return tn.simulate(n_genes=405, n_targets=45, noise=0.3)


@pytest.fixture
def network():
    return tn.simulate("ptmm", n_genes=210, n_tfs=10, n_courses=3, modified=0.3)


class Guess(BaseEstimator):
    """Random or equal scores for every pair."""

    def __init__(self, spread=1.0, random_state=None):
        self.spread = spread
        self.random_state = random_state

    def fit(self, adata):
        return self

    def predict(self, adata):
        sources = ["TF"] if adata.tfnet.prior is None else adata.tfnet.prior["source"].unique()
        pairs = pd.MultiIndex.from_product([sources, adata.var_names], names=["source", "target"]).to_frame(index=False)
        return pairs.assign(score=self.spread * np.random.default_rng(self.random_state).random(len(pairs)))


class Echo(Guess):
    def predict(self, adata):
        return adata.tfnet.prior.assign(score=1.0)


class Spy(Guess):
    seen: ClassVar[list] = []

    def fit(self, adata):
        self.seen.append(adata.copy())
        adata.X[:] = 0
        return self


class Broken(Guess):
    def fit(self, adata):
        raise RuntimeError("no luck")


class Interrupted(Guess):
    def fit(self, adata):
        raise KeyboardInterrupt


@pytest.fixture
def seen():
    Spy.seen.clear()
    return Spy.seen


def values(table, metric="ap", column="value"):
    return table[table["metric"] == metric].set_index("method")[column]


@given(st.integers(0, 10_000), st.integers(1, 30), st.integers(1, 60))
def test_metrics_agree_with_scikit_learn_under_resampling_and_ties(seed, levels, k):
    rng = np.random.default_rng(seed)
    score, true = rng.integers(levels, size=(40, 3)).astype(float), rng.random((40, 3)) < 0.3
    counted = rng.random((40, 3)) < 0.9
    weights = metrics.bootstrap_weights(40, 2, rng)
    pooled, by_tf, _ = metrics.edge_metrics(np.where(score == 0, -np.inf, score), true & counted, counted, weights, [k])
    for draw in range(3):
        rows = np.repeat(np.arange(40), weights[:, draw].astype(int))
        y, s = true[rows][counted[rows]], score[rows][counted[rows]]
        assert pooled["ap"][draw] == pytest.approx(average_precision_score(y, s))
        assert pooled["auroc"][draw] == pytest.approx(roc_auc_score(y, s))
        shared_out = pd.Series(y).groupby(s).transform("mean").to_numpy()[np.argsort(-s)]
        assert pooled[f"precision_at_{k}"][draw] == pytest.approx(shared_out[:k].mean())
    for tf, ap in by_tf.items():
        assert ap[0] == pytest.approx(average_precision_score(true[counted[:, tf], tf], score[counted[:, tf], tf]))


def test_the_table_matches_scoring_by_hand(kinetic):
    truth = read_truth(kinetic)
    table = tn.compare([tn.FoldChange(), tn.Correlation()], kinetic)
    fitted = tn.Correlation(truth.training).fit(kinetic)
    edges = fitted.predict(kinetic).query("target not in @truth.training")
    ap = values(table)
    assert ap["Correlation"] == pytest.approx(
        average_precision_score(edges["target"].isin(truth.targets), edges["score"])
    )
    r = fitted.transform(kinetic)["TF"].corr(truth.activity["TF1"])
    assert values(table, "activity_error")["Correlation"] == pytest.approx(1 - r**2)
    row = table.query("method == 'Correlation' and metric == 'ap'").iloc[0]
    assert row["difference"] == pytest.approx(ap["Correlation"] - ap["FoldChange"])
    assert row["low"] < row["value"] < row["high"]
    assert row["difference_low"] < row["difference"] < row["difference_high"]
    assert (row["n"], row["n_true"], row["error"]) == (400, 40, "")
    assert row["seconds"] > 0


def test_differences_are_paired(kinetic):
    table = tn.compare({"a": tn.Correlation(), "b": tn.Correlation()}, kinetic).query("metric == 'ap'")
    assert (table[["difference_low", "difference_high"]] == 0).all(axis=None)
    assert (table["high"] - table["low"] > 0.05).all()


def test_guessing_and_echoing_the_prior_get_chance(network):
    table = tn.compare({"random": Guess(), "constant": Guess(0), "echo": Echo()}, tn.Task(network, "prior"))
    chance = table["n_true"][0] / table["n"][0]
    for name, expected in {"ap": chance, "auroc": 0.5, "precision_at_50": chance}.items():
        assert values(table, name)[["constant", "echo"]].tolist() == pytest.approx([expected] * 2)
    assert values(table)["random"] == pytest.approx(chance, abs=0.03)


def test_given_edges_never_count():
    adata = tn.simulate("ptmm_hard", n_genes=210, n_tfs=10, n_courses=2)
    row = tn.compare(Echo(), adata).iloc[0]
    assert row["n"] == 2100 - len(adata.tfnet.prior)
    assert row["value"] == pytest.approx(row["n_true"] / row["n"])


def test_training_genes_that_an_estimator_brings_count_for_nobody(kinetic):
    others = sorted(set(read_truth(kinetic).targets) - set(read_truth(kinetic).training))[:3]
    table = tn.compare([Guess(), tn.Correlation(others, tf="mine")], kinetic).query("metric == 'ap'")
    assert table[["n", "n_true", "error"]].to_numpy().tolist() == [[397, 37, ""]] * 2


def test_estimators_see_no_truth_hidden_edge_or_earlier_result(network, seen):
    tn.Correlation().fit(network)
    network.obs["answer"], network.var["answer"], network.layers["answer"], network.raw = 1, 1, network.X, network
    before, task = network.X.copy(), tn.Task(network, folds=3)
    tn.compare(Spy(), task)
    for adata, split in zip(seen, task.splits, strict=True):
        assert {*adata.uns, *adata.varm} == {"tfnet", "tfnet_prior", "tfnet_prior_sign"}
        assert not [*adata.obsm, *filter(None, adata.layers), *adata.var] and adata.raw is None
        assert set(adata.obs) == {"time", "condition", "replicate"}
        assert set(network.tfnet.prior["target"]) - set(adata.tfnet.prior["target"]) == set(split.genes)
        np.testing.assert_array_equal(adata.X, before)
    np.testing.assert_array_equal(network.X, before)


@pytest.fixture
def probes():
    adata = tn.simulate(n_genes=7, n_targets=5)
    adata.var["symbol"] = ["A", "A", "B", "B", "C", "D", ""]
    tn.pp.setup(adata, time="time", time_unit="h", scale="linear", replicate="replicate", gene_symbols="symbol")
    return adata


def test_a_symbol_counts_once_with_its_best_score_of_the_right_sign(probes):
    scores = pd.DataFrame({"target": probes.var_names, "score": [9, 9, 1, 5, 6, 4, 9], "weight": [1] * 4 + [-1, 1, 1]})
    for sign, expected in {None: 0.5, 1: 1.0}.items():
        row = tn.compare(scores, tn.Task(probes, ["A", "B"], targets=probes.var_names[:1], sign=sign)).iloc[0]
        assert (row["value"], row["n"], row["n_true"]) == (expected, 3, 1)


def test_rows_of_one_symbol_share_a_fold(probes):
    for seed in range(5):
        folds = tn.Task(probes, "prior", prior={"X": list("ABCD")}, folds=2, random_state=seed).folds
        assert (folds.groupby(probes.var["symbol"], observed=True).nunique() == 1).all()


def test_modified_tfs_and_rows_per_tf(network):
    class Oracle(Guess):
        regulators_ = read_truth(network).modified.astype(float).to_frame("modified_probability")

        def transform(self, adata):
            return (1 - 2 * read_truth(network).activity).iloc[::-1, 1:]

    table = tn.compare(Oracle(), tn.Task(network, folds=2), per_tf=True).set_index(["metric", "tf"])["value"]
    assert table["modified_auroc", ""] == table["modified_ap", ""] == 1
    assert table["activity_error", ""] == pytest.approx(0)
    assert table["activity_error", "TF1"] == 1
    assert table["ap"].drop("").mean() == pytest.approx(table["ap_per_tf", ""])


def test_an_exported_task_can_be_scored_elsewhere(network, tmp_path):
    task = tn.Task(network, "prior", folds=3, name="mine")
    task.export(tmp_path / "task")
    design = json.loads((tmp_path / "task/task.json").read_text())["design"]
    adata = tn.read(tmp_path / "task/expression.tsv", samples=tmp_path / "task/samples.tsv")
    tn.pp.setup(adata, **design)
    tables = []
    for fold in "123":
        tn.pp.add_prior(adata, tmp_path / f"task/prior_fold_{fold}.tsv")
        tables.append(tn.Correlation().fit(adata).predict(adata).assign(fold=fold, task="mine"))
    pd.concat(tables).to_csv(tmp_path / "elsewhere.csv", sep=";", decimal=",")
    ap = values(tn.compare([tn.Correlation(), tmp_path / "elsewhere.csv"], task))
    assert ap["elsewhere"] == pytest.approx(ap["Correlation"])
    assert pd.read_csv(tmp_path / "task/genes.tsv", sep="\t")["fold"].count() == 200
    with pytest.raises(tn.TfnetError, match="not an empty folder"):
        task.export(tmp_path / "task")


def test_a_failure_is_a_row_and_the_rest_go_on(kinetic):
    strangers = pd.DataFrame({"target": ["x"], "score": [1]})
    table = tn.compare({"broken": Broken(), "strangers": strangers, "fine": Guess()}, kinetic).set_index("method")
    assert table.loc["broken", "error"] == "RuntimeError: no luck"
    assert "not the data's genes" in table.loc["strangers", "error"]
    assert table["value"].isna().tolist() == [True, True, False, False, False]


def test_memory_is_measured_for_each_run(kinetic):
    class Hungry(Guess):
        def fit(self, adata):
            self.hoard_ = np.ones(10_000_000)
            return self

    memory = values(tn.compare([Hungry(), Guess()], kinetic), column="memory_mb")
    assert memory["Hungry"] > 60 > 30 > memory["Guess"]


def test_an_interrupted_study_resumes(network, seen, tmp_path):
    task = tn.Task(network, "prior", folds=2)
    with pytest.raises(KeyboardInterrupt):
        tn.compare([Spy(), Interrupted()], task, cache=tmp_path)
    resumed = tn.compare([Spy(), Guess()], task, cache=tmp_path)
    assert len(seen) == 2
    next(tmp_path.glob("*.npz")).write_bytes(b"PK\x03\x04 cut short")
    for cache in (tmp_path, None):
        again = tn.compare([Spy(), Guess()], task, cache=cache)
        pd.testing.assert_frame_equal(resumed.drop(columns=TIMING), again.drop(columns=TIMING))


def test_a_change_of_data_split_or_parameters_runs_again(network, seen, tmp_path):
    def fits(method, **options):
        seen.clear()
        tn.compare(method, tn.Task(network, "prior", folds=2, **options), cache=tmp_path)
        return len(seen)

    assert [fits(Spy()), fits(Spy()), fits(Spy(2.0)), fits(Spy(), random_state=1)] == [2, 0, 2, 2]
    network.X[0, 0] += 1e-9
    assert fits(Spy()) == 2
    network.obs["time"] *= 2
    assert [fits(Spy()), fits(Spy())] == [2, 0]


METHOD = """
import pandas as pd
class Mine:
    def fit(self, adata): pass
    def predict(self, adata): return pd.DataFrame({"target": adata.var_names, "score": spread(adata)})
"""
HELPER = "SIGN = %s\ndef spread(adata): return SIGN * adata.X.std(axis=0) / adata.X.mean(axis=0)\n"


@pytest.mark.parametrize("home", ["notebook", "files"])
def test_a_change_of_code_runs_again(home, kinetic, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def auroc(sign):
        space = {"__name__": "__main__"}
        if home == "notebook":
            exec(HELPER % sign + METHOD, space)
        else:
            (tmp_path / "my_helper.py").write_text(HELPER % sign)
            (tmp_path / "my_method.py").write_text("from my_helper import spread\n" + METHOD)
            for name in ("my_helper", "my_method"):
                sys.modules.pop(name, None)
            importlib.invalidate_caches()
            space = vars(importlib.import_module("my_method"))
        return values(tn.compare(space["Mine"](), kinetic, cache=tmp_path / "cache"), "auroc").item()

    assert auroc(1) == pytest.approx(1 - auroc(-1))
    assert auroc(1) > 0.6
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_bad_tasks(kinetic, network):
    genes = network.tfnet.prior["target"].unique()
    lonely = {**dict.fromkeys(genes[:50], "a"), **dict.fromkeys(genes[50:], "b"), "TF1": "c"}
    cases = {
        "shares no gene with the data": lambda: tn.Task(kinetic, ["CDKN1A"]),
        "Fold c has no positives": lambda: tn.Task(network, "prior", folds=lonely),
        "from 2 to 200 folds": lambda: tn.Task(network, "prior", folds=500),
        "several folds": lambda: tn.Task(network, "prior", folds=pd.Series([1, 2], [genes[0]] * 2)),
        "task has no positives": lambda: tn.Task(network, network.tfnet.prior),
        "needs a prior": lambda: tn.Task(kinetic, "prior"),
        "not the prior's": lambda: tn.Task(network, {"p53": list(genes)}),
        "Unknown gene": lambda: tn.Task(kinetic, targets=["nope"]),
        "no simulated truth": lambda: tn.Task(tn.Task(kinetic).data),
        "is a class": lambda: tn.compare(Guess, kinetic),
        "dict of name": lambda: tn.compare([Guess(), Guess()], kinetic),
        "Name one of the methods": lambda: tn.compare(Guess(), kinetic, reference="other"),
        "tasks must be": lambda: tn.compare(Guess(), []),
        "target and score": lambda: tn.compare(pd.DataFrame({"gene": ["a"]}), kinetic),
    }
    for message, attempt in cases.items():
        with pytest.raises(tn.TfnetError, match=message):
            attempt()


@pytest.mark.parametrize("form", ["{}\n{}\n", "Known\n\ngene\r\n{}\r\n{}", "Note;Gene Symbol\nold;{}\nnew;{}\n"])
def test_a_truth_list_as_people_save_it(kinetic, form, save):
    genes = list(kinetic.var_names[:2])
    pairs = tn.Task(kinetic, save(form.format(*genes))).pairs()
    assert list(pairs.units[pairs.true[:, 0]]) == sorted(genes)


def test_a_score_table_as_people_save_it(kinetic, save):
    rows = "".join(f"{gene};0,5\n" for gene in read_truth(kinetic).targets)
    assert values(tn.compare({"R": save("TARGET;Score\n" + rows)}, kinetic))["R"] == 1
    with pytest.raises(tn.TfnetError, match=r"'#DIV/0!' .* row 'A' \(line 47\)"):
        tn.compare(save(f"target;score\n{rows}A;#DIV/0!\n"), kinetic)
