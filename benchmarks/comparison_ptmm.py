"""Does PTMM beat its KF and NP baselines, and gain from more courses, as Shi et al. (2009) say?"""

import numpy as np
import pandas as pd

import tfnet as tn
from benchmarks import common
from benchmarks.common import metric, print_table

METHODS = {
    "PTMM as published": tn.PTMMFit.as_published(),
    "KF": tn.PTMMFit.as_published(variant="kf"),
    "NP": tn.PTMMFit.as_published(variant="np"),
    "PTMM": tn.PTMMFit(),
}
OTHER_CONSTANTS = {
    "C = 4": tn.PTMMFit.as_published(max_regulators=4),
    "lambdas of 0.2": tn.PTMMFit.as_published(lambda1=0.2, lambda2=0.2),
}
REPEATS = 3


def simulation() -> None:
    """Figures 2a and 2b."""
    tasks = {
        f"{share:.0%}, noise {noise}#{seed}": tn.simulate("ptmm", modified=share, mrna_noise=noise, random_state=seed)
        for noise in (0.2, 0.4)
        for share in (0.05, 0.1, 0.2)
        for seed in range(REPEATS)
    }
    for seed in range(REPEATS):  # with 10 courses, the modified TFs are too easy to tell the methods apart
        tasks[f"10%, noise 0.2, 2 courses#{seed}"] = tn.simulate("ptmm", n_courses=2, random_state=seed)
    table = tn.compare(METHODS, tasks, per_tf=True, n_bootstrap=0)
    table["task"] = table["task"].str.split("#").str[0]
    each_tf, pooled = table[table["tf"] != ""], table[table["tf"] == ""]
    print_table(
        "Simulation: the mean TF's activity error, by share modified and mRNA noise",
        metric(each_tf, "activity_error"),
        4,
    )
    print_table("Simulation: AP of finding the modified TFs", metric(pooled, "modified_ap"))


def edges(title: str, task: "tn.Task", methods: dict[str, tn.PTMMFit]) -> None:
    """Figures 2c, 3 and 4c."""
    table = tn.compare(methods, task, k=300)
    ap = table[table["metric"] == "ap"].set_index("method")
    shown = ap[["value", "difference", "difference_low", "difference_high"]].rename(columns={"value": "AP"})
    print_table(title, shown.assign(**{"top 300": metric(table, "precision_at_300")[task.name]}))


def courses() -> None:
    """Figure 4a. Each repeat adds courses in its own random order."""
    adata = tn.datasets.yeast_compendium()
    # Like the paper, keep only the TFs and the genes that they bind.
    bound = common.read_reference("yeast_benchmark_edges.tsv")
    adata = adata[:, adata.var_names.isin([*bound["source"], *bound["target"]])]
    names = np.unique(adata.obs["course"].to_numpy(dtype=str))
    tasks = {}
    for seed in range(REPEATS):
        order = np.random.default_rng(seed).permutation(names)
        for n in (1, 4, 8, 16):
            tasks[f"{n}#{seed}"] = common.yeast_task(adata[adata.obs["course"].isin(order[:n])])
    table = tn.compare(METHODS, tasks, k=300, n_bootstrap=0)
    table["task"] = table["task"].str.split("#").str[0]
    both = {name: metric(table, name) for name in ("ap", "precision_at_300")}
    print_table("Yeast, by number of courses", pd.concat(both, names=["metric"]))


if __name__ == "__main__":
    simulation()
    edges("Simulation: hidden edges, 8 folds", tn.Task(tn.simulate("ptmm"), folds=8), METHODS)
    edges("Yeast: hidden edges, 8 folds", common.yeast_task(), METHODS | OTHER_CONSTANTS)
    courses()
