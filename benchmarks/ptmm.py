"""PTMMFit's accuracy and honesty: on simulations, on yeast, and on data that its defaults were less fitted to."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import average_precision_score, roc_auc_score

import tfnet as tn
from benchmarks import common
from benchmarks.common import metric, print_table, read_reference
from tfnet.comparison.metrics import unexplained_variance

SEEDS = range(5)
DAYS = [0, 1440, 2880, 4320, 5760]
DESIGNS: dict[str, dict[str, Any]] = {
    "hard simulation": {},
    "unsigned prior": {"prior_signed": False},
    "counts": {"scale": "counts"},
    "3/4 of the prior missing, 30 TFs": {"prior_missing": 0.75, "n_tfs": 30},
    "noise shared by all genes": {"sample_noise": 0.5},
    "3 courses": {"n_courses": 3},
    "1 course": {"n_courses": 1},
    "5 times a day apart": {"times": DAYS},
    "the same, 1 course": {"times": DAYS, "n_courses": 1},
}


def is_in(edges: pd.DataFrame, others: pd.DataFrame) -> np.ndarray:
    mine, theirs = (pd.MultiIndex.from_frame(table[["source", "target"]]) for table in (edges, others))
    return mine.isin(theirs)


def pair_ap(edges: pd.DataFrame, true: pd.DataFrame, n_pairs: int) -> float:
    """AP over `n_pairs` pairs, of which those not in `edges` come last."""
    hit = is_in(edges, true)
    scores = np.r_[edges["score"], [edges["score"].min() - 1] * 2]
    counts = np.r_[np.ones(len(hit)), len(true) - hit.sum(), n_pairs - len(true) - (~hit).sum()]
    return average_precision_score(np.r_[hit, True, False], scores, sample_weight=counts)


def activity_error(activity: pd.DataFrame, adata: AnnData) -> float:
    """The median TF's 1 - r². Unless the data are ratios, only change within a course can be known."""
    true = tn.simulation.read_truth(adata).activity[activity.columns]
    if adata.tfnet.design.scale != "log2_ratio":
        course = adata.obs["condition"].to_numpy()
        activity, true = (part - part.groupby(course).transform("first") for part in (activity, true))
    return float(np.median(unexplained_variance(activity.to_numpy(), true.to_numpy())))


def reliability(probability: pd.Series, true: np.ndarray, cuts: list[float]) -> pd.DataFrame:
    table = pd.DataFrame({"mean probability": probability.to_numpy(), "share true": true * 1.0})
    bins = table.groupby(pd.cut(probability.to_numpy(), cuts, include_lowest=cuts[0] == 0), observed=True)
    return bins.mean().assign(n=bins.size()).rename_axis("probability")


def simulations() -> None:
    rows, calls = [], []
    for name, options in DESIGNS.items():
        for seed in SEEDS:
            adata = tn.simulate("ptmm_hard", random_state=seed, **options)
            truth, fit = tn.simulation.read_truth(adata), tn.PTMMFit().fit(adata)
            edges, switches = fit.predict(adata), fit.regulators_["modified_probability"]
            true, modified = is_in(edges, truth.edges), truth.modified[switches.index]
            likely, listed = edges["probability"] > 0.5, edges["in_prior"]
            error = activity_error(fit.transform(adata), adata)
            rows.append(
                {
                    "design": name,
                    "1 - r²": error,
                    "ULM's over ours": activity_error(tn.Decoupler().fit_transform(adata), adata) / error,
                    "modified AUROC": roc_auc_score(modified, switches),
                    "false prior edges dropped": (~likely[listed & ~true]).mean(),
                    "true ones dropped": (~likely[listed & true]).mean(),
                    "missing edges found": (likely & ~listed & true).sum() / (len(truth.edges) - (listed & true).sum()),
                    "new edges true": pd.Series(true)[likely & ~listed].mean(),
                }
            )
            calls.append(pd.DataFrame({"design": name, "probability": switches, "modified": modified}))
    print_table("Simulations: the mean of 5 seeds", pd.DataFrame(rows).groupby("design", sort=False).mean())
    for name, part in pd.concat(calls).groupby("design", sort=False):
        if "times" in DESIGNS[str(name)]:
            table = reliability(part["probability"], part["modified"].to_numpy(), [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1])
            print_table(f"modified_probability: {name}", table)


def hidden_edges(adata: AnnData, edges: pd.DataFrame) -> pd.DataFrame:
    """The edges of each fold's genes, predicted with the other folds as the prior."""
    parts = []
    for _, hidden in edges.groupby("fold"):
        tn.pp.add_prior(adata, edges.drop(hidden.index)[["source", "target"]])
        found = tn.PTMMFit().fit(adata).predict(adata)
        parts.append(found[found["target"].isin(hidden["target"])])
    return pd.concat(parts)


def yeast() -> None:
    adata, edges = tn.datasets.yeast_compendium(), read_reference("yeast_benchmark_edges.tsv")
    found = hidden_edges(adata, edges)
    true = is_in(found, edges)
    n_pairs = edges["source"].nunique() * edges["target"].nunique()
    top = true[np.argsort(-found["score"].to_numpy())[:300]].mean()
    print_table("Yeast, 8 folds", [{"AP": pair_ap(found, edges, n_pairs), "top 300": top}])
    cuts = [0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1]
    print_table("Yeast: hidden genes' edges", reliability(found["probability"], true, cuts))

    rows, genes = [], edges["target"].unique()
    for seed in (None, *SEEDS):
        renamed = genes if seed is None else np.random.default_rng(seed).permutation(genes)
        tn.pp.add_prior(adata, edges[["source"]].assign(target=edges["target"].map(pd.Series(renamed, genes))))
        new = tn.PTMMFit().fit(adata).regulators_["n_new"].sum()
        rows.append({"prior": "real" if seed is None else f"shuffled, seed {seed}", "new edges above 0.5": new})
    print_table("Yeast: the prior's genes shuffled", rows)


def dna_damage() -> AnnData:
    """Four courses after MMS or gamma rays (Gasch et al. 2001), with no prior."""
    files = [common.reference(f"yeast_dna_damage_{part}") for part in ("expression.tsv.gz", "samples.tsv")]
    adata = tn.read(files[0], samples=files[1])
    tn.pp.setup(adata, time="time", time_unit="min", scale="log2_ratio", condition="course")
    return adata


def other_data() -> None:
    tasks = [common.yeast_task(dna_damage(), "yeast, DNA damage")]
    for name, adata in (("Hafner", common.hafner(["IR", "IR_Nutlin"])), ("Barenco", common.barenco())):
        tn.pp.add_prior(adata, tn.datasets.dorothea())
        tasks.append(tn.Task(adata, "prior", name=f"{name}, DoRothEA", folds=4))
    methods = {"PTMMFit": tn.PTMMFit(), "ULM": tn.Decoupler(), "regulon size": tn.RegulonSize()}
    table = tn.compare(methods, tasks, k=100, n_bootstrap=0)
    both = {name: metric(table, name) for name in ("ap", "precision_at_100")}
    print_table("Hidden edges in other data", pd.concat(both, names=["metric"]))


if __name__ == "__main__":
    warnings.simplefilter("ignore", tn.TfnetWarning)
    simulations()
    yeast()
    other_data()
