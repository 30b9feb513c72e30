import inspect
import io
import warnings
from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from figure_checks import layout_faults
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.axes import Axes
from scipy.integrate import solve_ivp
from sklearn.metrics import average_precision_score

import tfnet as tn
from tfnet.estimators.base import Estimator
from tfnet.experiment.result import Result
from tfnet.pl.curves import Curve, average

pl = tn.pl
FOR_ANY_METHOD = [pl.activity, pl.activity_heatmap, pl.edges, pl.gene, pl.target_heatmap]
FOR_HVDM = [pl.rates, pl.screen, pl.traces, pl.posterior]
DESIGNS = {
    1: {"replicates": 1},
    3: {"replicates": 3},
    6: {"replicates": 2, "conditions": {"irradiated": 1.0, "irradiated with nutlin": 1.5, "knock-down": 0.1}},
    19: {
        "replicates": 1,
        "times": (0, 3, 6, 12),
        "conditions": {f"condition_number_{n}": 0.5 + n / 19 for n in range(19)},
    },
}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@cache
def _fitted(courses):
    adata = tn.simulate(n_genes=200, n_targets=30, errors=True, **DESIGNS[courses])
    truth = tn.simulation.read_truth(adata)
    with warnings.catch_warnings(action="ignore"):
        tn.HVDMFit(truth.training, tf=truth.tf, anchor=truth.anchor).fit(adata)
    return adata


def fitted(courses=3):
    return _fitted(courses).copy()


def figure_of(drawn):
    return np.ravel(drawn)[0].figure


def labels(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def assert_readable(*plots):
    for drawn in plots:
        assert layout_faults(figure_of(drawn)) == []


def test_the_layout_check_sees_faults():
    _, ax = plt.subplots()
    ax.set_xticks([0.5, 0.51], ["one label", "another"])
    ax.set_title("long " * 60)
    ax.plot([0, 1], label="line")
    ax.legend()
    faults = " ".join(layout_faults(ax.figure))
    assert "overlaps" in faults and "clipped" in faults and "covers" in faults


@pytest.mark.parametrize("courses", DESIGNS)
def test_hvdm_plots_are_readable(courses):
    adata = fitted(courses)
    assert_readable(*(plot(adata) for plot in FOR_ANY_METHOD + FOR_HVDM), pl.precision_recall(adata))
    tn.ClusterBaseline(tn.simulation.read_truth(adata).training, n_clusters=4).fit(adata)
    assert_readable(pl.clusters(adata))


@pytest.mark.parametrize("courses", [1, 3, 19])
def test_ptmm_plots_are_readable(courses):
    adata = tn.simulate("ptmm", n_genes=150, n_tfs=8, n_courses=courses)
    with warnings.catch_warnings(action="ignore"):
        tn.PTMMFit().fit(adata)
    assert_readable(*(plot(adata) for plot in [*FOR_ANY_METHOD, pl.activity_vs_mrna, pl.convergence]))


def test_validation_plots_are_readable():
    adata = fitted(6)
    scores = tn.tl.knockdown_score(adata, treated="irradiated", knockdown="knock-down")
    refits = tn.tl.robustness(adata, sizes=[3], n_subsets=1)
    panels = pl.knockdown(adata, scores, n=20)
    assert_readable(panels, pl.robustness(adata, refits), pl.robustness(adata, refits, conditions="irradiated"))
    best = adata.tfnet.network().query("not training")["target"][:20]
    np.testing.assert_allclose([bar.get_height() for bar in panels[0].patches], scores["validation_score"][best])
    assert panels[2].lines[1].get_ydata()[0] == pytest.approx(scores["confirmed"].mean())


def test_real_p53_plots_are_readable(public_data):
    adata = public_data("barenco2006")
    adata = adata[:, adata.var["screened"] | adata.var["training"]].copy()
    tn.HVDMFit(list(adata.var_names[adata.var["training"]]), tf="TP53", anchor={"202284_s_at": 0.8}).fit(adata)
    assert_readable(*(plot(adata) for plot in FOR_ANY_METHOD + FOR_HVDM))
    assert pl.gene(adata, "cdkn1a").get_title() == "CDKN1A"


def test_real_yeast_plots_are_readable(public_data):
    adata = public_data("yeast_compendium")
    tn.PTMMFit().fit(adata)
    assert_readable(*(plot(adata) for plot in FOR_ANY_METHOD), pl.activity_vs_mrna(adata, ["MSN4", "RAP1"]))


def test_larger_type_gets_a_larger_figure():
    with plt.rc_context({"font.size": 14, "axes.grid": True}):
        assert_readable(*(plot(fitted(6)) for plot in [*FOR_ANY_METHOD, pl.screen]))


def test_activity_is_the_stored_one_with_its_interval():
    adata = fitted(1)
    ax, stored = pl.activity(adata), adata.tfnet.activity()
    time = adata.obs["time"].to_numpy()
    np.testing.assert_allclose(np.interp(time, *ax.lines[-1].get_data()), stored.X[:, 0], atol=1e-3 * stored.X.max())
    outline = pd.DataFrame(ax.collections[0].get_paths()[0].vertices).groupby(0)[1]
    for layer, edge in (("low", outline.min()), ("high", outline.max())):
        np.testing.assert_allclose(edge[time], stored.layers[layer][:, 0], atol=1e-3 * stored.X.max())


def test_a_gene_curve_solves_the_transcript_equation():
    adata = fitted(1)
    row = tn.HVDMFit.from_adata(adata).predict(adata).iloc[0]
    activity = pl.activity(adata).lines[-1].get_data()
    ax = pl.gene(adata, row["target"])
    time, drawn = ax.lines[0].get_data()

    def slope(t, x):
        return row["basal"] + row["sensitivity"] * np.interp(t, *activity) - row["degradation"] * x

    solved = solve_ivp(slope, (0, time[-1]), [row["basal"] / row["degradation"]], t_eval=time, rtol=1e-6).y[0]
    assert len(time) > 50
    np.testing.assert_allclose(drawn, solved, atol=0.08 * np.ptp(solved))
    np.testing.assert_allclose(ax.containers[0].lines[0].get_ydata().astype(float), adata[:, row["target"]].X[:, 0])


def test_heatmap_holds_the_fold_changes_in_rank_order():
    adata = tn.simulate(n_genes=100, n_targets=20, scale="log2")
    best = tn.Correlation(tn.simulation.read_truth(adata).training).fit(adata).predict(adata)["target"][:7]
    ax, means = pl.target_heatmap(adata, n=7), adata.to_df().groupby(adata.obs["time"]).mean()[best]
    assert labels(ax) == list(best)
    np.testing.assert_allclose(ax.collections[0].get_array(), (means - means.iloc[0]).T, atol=1e-6)


def test_edges_and_rates_show_the_fit():
    adata = fitted()
    hvdm = tn.HVDMFit.from_adata(adata)
    new, ax = hvdm.predict(adata).query("not training").head(8), pl.edges(adata, n=8, new=True)
    assert labels(ax) == list(new["target"])
    np.testing.assert_allclose(ax.lines[1].get_xdata(), new["log2_fold_change"])
    drawn = np.concatenate([line.get_xydata() for line in pl.rates(adata, parameters="degradation").lines])
    np.testing.assert_allclose(drawn[np.argsort(drawn[:, 1]), 0], hvdm.training_["degradation"])


def test_area_under_the_drawn_curve_is_the_average_precision():
    adata = tn.simulate(n_genes=400, n_targets=60, n_tfs=3)
    truth = tn.simulation.read_truth(adata)
    ranked = tn.FoldChange(truth.training, tf=truth.tf).fit(adata).predict(adata)
    ranked = ranked[~ranked["target"].isin(truth.training)]
    expected = average_precision_score(ranked["target"].isin(truth.targets), ranked["score"])
    assert expected < 0.95
    for ax in (pl.precision_recall(adata, truth.targets), pl.precision_recall(tn.compare(tn.FoldChange(), adata))):
        recall, precision = map(np.array, ax.lines[0].get_data())
        assert np.diff(recall) @ precision[1:] == pytest.approx(expected)


def test_comparison_plots_show_failures_and_survive_a_file():
    tasks = {
        name: tn.Task(tn.simulate(name, n_genes=100, n_tfs=10, n_courses=3), folds=2) for name in ("ptmm", "ptmm_hard")
    }
    methods = {"paper": tn.PTMMFit.as_published(), "correlation": tn.Correlation(), "broken": tn.PTMMFit(rho=3)}
    table = tn.compare(methods, tasks, per_tf=True, n_bootstrap=20)
    saved = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    panels = pl.comparison(saved, "activity_error")
    assert [text.get_text() for text in panels[0].texts] == ["failed"]
    assert_readable(panels, pl.comparison(table, "seconds"), pl.precision_recall(table))
    assert_readable(pl.precision_recall(table[table["task"] == "ptmm"], modified=True))
    with pytest.raises(tn.TfnetError, match="lost its curves"):
        pl.precision_recall(saved)
    with pytest.raises(tn.TfnetError, match="Did you mean 'auroc'"):
        pl.comparison(table, "auc")


@pytest.mark.parametrize("plot", [*FOR_ANY_METHOD, *FOR_HVDM, pl.precision_recall], ids=lambda plot: plot.__name__)
def test_draws_in_the_given_axes_and_changes_nothing_else(plot):
    adata, settings = fitted(), dict(plt.rcParams)
    _, (ax, other) = plt.subplots(1, 2)
    assert plot(adata, ax=ax) is ax
    assert ax.has_data() and not other.has_data()
    assert len(plt.get_fignums()) == 1 and dict(plt.rcParams) == settings
    np.testing.assert_array_equal(adata.X, fitted().X)


class Variance(Estimator):
    """A method that the plots have never heard of."""

    def __init__(self, key_added="variance", random_state=0):
        self.key_added = key_added
        self.random_state = random_state

    def _fit(self, experiment):
        logs = experiment.log2()
        edges = pd.DataFrame({"source": "X", "target": experiment.genes, "score": logs.var(axis=0), "weight": 1.0})
        return Result(["X"], experiment.samples, experiment.genes, edges, logs.mean(axis=1, keepdims=True))


def test_a_new_estimator_needs_no_plotting_code(tmp_path):
    adata = tn.datasets.example()
    best = Variance().fit(adata).predict(adata)["target"][0]
    assert_readable(*(plot(adata) for plot in FOR_ANY_METHOD))
    assert labels(pl.edges(adata))[0] == best
    assert best in tn.report(adata, tmp_path / "report.html").read_text(encoding="utf-8")


def test_slices_and_files_plot_as_the_whole(tmp_path):
    adata = tn.datasets.example()
    genes = list(tn.Correlation(tf="TF1").fit(adata).predict(adata)["target"][:3])
    adata.write_h5ad(tmp_path / "fit.h5ad")
    whole = pl.target_heatmap(adata, n=3).collections[0].get_array()
    np.testing.assert_allclose(
        pl.target_heatmap(tn.read(tmp_path / "fit.h5ad")[::-1], n=3).collections[0].get_array(), whole
    )
    points = [
        pl.gene(data, genes[0]).containers[0].lines[0].get_ydata().astype(float) for data in (adata, adata[:, genes])
    ]
    np.testing.assert_allclose(*points)


@pytest.mark.parametrize("rows", [slice(3, 4), slice(0, 1), slice(2, 5)])
def test_a_few_samples_still_plot(rows):
    part = fitted()[rows, :60]
    for plot in FOR_ANY_METHOD:
        figure_of(plot(part)).draw_without_rendering()
        assert np.ravel(plot(part))[0].has_data()


def test_groups_get_a_panel_each():
    adata = tn.datasets.example()
    adata.obs["tissue"] = np.where(adata.obs["replicate"] == "r1", "liver", "lung")
    tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate", group="tissue")
    tn.Correlation().fit(adata)
    assert [ax.get_title() for ax in pl.activity(adata, "TF1")] == ["TF1 in liver", "TF1 in lung"]
    assert isinstance(pl.edges(adata, group="lung"), Axes)
    with pytest.raises(tn.TfnetError, match="group= from 'liver', 'lung'"):
        pl.edges(adata)


def test_edits_after_the_fit_are_noticed():
    adata = fitted()
    adata.X[0, 0] *= 2
    with pytest.warns(tn.TfnetWarning, match="values have changed"):
        pl.activity(adata)
    adata.obs["time"] = adata.obs["time"] * 2
    with pytest.raises(tn.StaleResultError):
        pl.activity(adata)


def test_conditions_keep_their_order_and_colour():
    adata = tn.simulate(n_genes=60, n_targets=20, conditions={"dose10": 1.0, "dose2": 0.5, "dose5": 0.7})
    adata.obs["condition"] = adata.obs["condition"].astype(str)
    tn.Correlation(tn.simulation.read_truth(adata).training).fit(adata)
    legend = pl.activity(adata).get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["dose2", "dose5", "dose10"]
    assert pl.activity(adata, conditions="dose10").lines[-1].get_color() == legend.get_lines()[2].get_color()
    adata.obs["condition"] = pd.Categorical(adata.obs["condition"], ["dose5", "dose10", "dose2"])
    assert pl.activity(adata).get_legend().get_texts()[0].get_text() == "dose5"


def test_names_are_never_mathematics():
    adata = tn.simulate(n_genes=60, n_targets=20, conditions={"_first $\\bad{": 1.0, "$x^$": 0.5})
    adata.var_names = [f"$\\frac{n}$ {'long' * 20}{n}" for n in range(adata.n_vars)]
    tn.Correlation(list(adata.var_names[:3]), tf="$\\nope$").fit(adata)
    assert_readable(*(plot(adata) for plot in FOR_ANY_METHOD))
    assert len(pl.activity(adata).get_legend().get_texts()) == 2


@pytest.mark.parametrize("name", sorted(set(pl.__all__) - {"comparison"}))
def test_a_missing_fit_says_what_to_run(name):
    plot = getattr(pl, name)
    extra = [pd.DataFrame()] if "scores" in inspect.signature(plot).parameters else []
    with pytest.raises(tn.TfnetError, match=r"Run tn\.\w+\(.*\)\.fit\(adata\)"):
        plot(tn.datasets.example(), *extra)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda adata: pl.gene(adata, adata.var_names[17] + "x"), "Unknown gene.*Did you mean"),
        (lambda adata: pl.screen(adata, highlight=["nothing"]), "Unknown gene 'nothing'"),
        (lambda adata: pl.activity(adata, "TF11"), "Did you mean 'TF1'"),
        (lambda adata: pl.activity(adata, conditions="iradiated"), "Did you mean 'irradiated'"),
        (lambda adata: pl.activity(adata, key="ptmm"), "Run tn.PTMMFit"),
        (lambda adata: pl.clusters(adata), "Run tn.ClusterBaseline"),
        (lambda adata: pl.convergence(adata), "tn.pl.traces"),
        (lambda adata: pl.comparison(adata), "Run tn.compare"),
        (lambda adata: pl.knockdown(adata, None), "knockdown_score"),
        (lambda adata: pl.gene(adata, adata.var_names[:100]), "holds up to 36"),
        (lambda adata: pl.gene(adata, []), "empty"),
        (lambda adata: pl.edges(adata, n=0), "whole number from 1"),
        (lambda adata: pl.edges(adata, ax="left"), "matplotlib axes"),
        (lambda adata: pl.posterior(adata, times=(4, 5)), "0, 2, 4"),
        (lambda adata: pl.rates(adata, parameters="speed"), "'degradation'"),
    ],
)
def test_errors_name_the_fix_and_leave_no_figure(call, message):
    with pytest.raises(tn.TfnetError, match=message):
        call(fitted(6))
    assert not plt.get_fignums()


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(5, 9), st.floats(-50, 50)), min_size=1, max_size=4))
def test_parallel_replicates_average_to_their_shape_wherever_they_end(replicates):
    shape = np.sin(np.arange(10.0))
    curves = [Curve("", "", np.arange(a, b + 1.0), (shape[a : b + 1] + level)[:, None]) for a, b, level in replicates]
    mean = average(curves)
    expected = shape[mean.time.astype(int)] + np.mean([level for *_, level in replicates])
    np.testing.assert_allclose(mean.mean[:, 0], expected, atol=1e-9)
