"""What the faults of real experiments cost PTMMFit, and what it says when there is nothing to find."""

import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from anndata import AnnData

import tfnet as tn
from benchmarks.common import print_table, read_reference
from benchmarks.ptmm import SEEDS, activity_error, hidden_edges, is_in, pair_ap
from benchmarks.ptmm_speed import benchmark_genes

Fault = Callable[[AnnData, np.random.Generator], AnnData]


def ruin(adata: AnnData, rng: np.random.Generator) -> AnnData:
    adata.obs["ruined"] = rng.permutation(adata.n_obs) == 0
    adata.X[adata.obs["ruined"].to_numpy()] += rng.normal(0, 1.5, adata.n_vars)
    return adata


def scatter_outliers(adata: AnnData, rng: np.random.Generator) -> AnnData:
    adata.X += (rng.random(adata.shape) < 0.01) * rng.choice([-3, 3], adata.shape)
    return adata


def drop_values(adata: AnnData, rng: np.random.Generator) -> AnnData:
    adata.X[rng.random(adata.shape) < 0.1] = np.nan
    return adata


def second_half(adata: AnnData) -> np.ndarray:
    """The second replicate or, where there is none, the second study."""
    return (
        adata.obs["replicate"] == "r2" if "replicate" in adata.obs else adata.obs["study"] != "Gasch2000"
    ).to_numpy()


def shift_batch(adata: AnnData, rng: np.random.Generator) -> AnnData:
    adata.X[second_half(adata)] += rng.normal(0, 0.5, adata.n_vars)
    return adata


def drop_times(adata: AnnData, rng: np.random.Generator) -> AnnData:
    return adata[~second_half(adata) | (rng.random(adata.n_obs) < 0.6)].copy()


FAULTS: dict[str, Fault] = {
    "none": lambda adata, rng: adata,
    "one ruined sample": ruin,
    "1% of values off eightfold": scatter_outliers,
    "10% of values missing": drop_values,
    "an undeclared batch shift": shift_batch,
    "a replicate lacks 40% of its times": drop_times,
}


def simulated() -> None:
    """A design small enough for a fault to matter: 3 conditions x 2 replicates x 8 times, and 40 TFs."""
    rows, design = [], {"n_tfs": 40, "n_courses": 3, "replicates": 2, "times": range(0, 80, 10), "scale": "log2"}
    for name in [*FAULTS, "half of the prior false"]:
        for seed in SEEDS:
            adata = tn.simulate("ptmm_hard", random_state=seed, prior_false=0.2 if name in FAULTS else 0.5, **design)
            adata = FAULTS.get(name, FAULTS["none"])(adata, np.random.default_rng(seed))
            fit, true = tn.PTMMFit().fit(adata), tn.simulation.read_truth(adata).edges
            edges, missing = fit.predict(adata), true[~is_in(true, adata.tfnet.prior)]
            ruined = list(adata.obs_names[adata.obs["ruined"]]) if "ruined" in adata.obs else []
            rows.append(
                {
                    "fault": name,
                    "AP": pair_ap(edges, true, 40 * adata.n_vars),
                    "AP of missing edges": pair_ap(edges[~edges["in_prior"]], missing, 40 * adata.n_vars),
                    "1 - r²": activity_error(fit.transform(adata), adata),
                    "ruined samples named exactly": fit.fit_.result().info["ruined_samples"] == ruined,
                }
            )
    print_table("Simulation: the mean of 5 seeds", pd.DataFrame(rows).groupby("fault", sort=False).mean())


def yeast() -> None:
    edges, rows = read_reference("yeast_benchmark_edges.tsv"), []
    n_pairs = edges["source"].nunique() * edges["target"].nunique()
    for name in [*FAULTS, "half of the prior false"]:
        rng, prior = np.random.default_rng(0), edges
        adata = FAULTS.get(name, FAULTS["none"])(benchmark_genes(), rng)
        if name not in FAULTS:
            false = edges.assign(source=rng.permutation(edges["source"].to_numpy()))
            prior = pd.concat([edges, false], ignore_index=True).drop_duplicates(["source", "target"])
        ap = pair_ap(hidden_edges(adata, prior), edges, n_pairs)
        ruined = list(adata.obs_names[adata.obs["ruined"]]) if "ruined" in adata.obs else []
        named = tn.PTMMFit.from_adata(adata).fit_.result().info["ruined_samples"] == ruined
        rows.append({"fault": name, "AP": ap, "ruined samples named exactly": named})
    print_table("Yeast benchmark genes, 8 folds", rows)


def nothing_to_find() -> None:
    rows = []
    for name in ("pure noise", "shuffled prior"):
        for seed in range(10):
            adata, rng = tn.simulate("ptmm_hard", random_state=seed), np.random.default_rng(seed)
            adata.X = (
                rng.normal(size=adata.shape) if name == "pure noise" else adata.X[:, rng.permutation(adata.n_vars)]
            )
            fit = tn.PTMMFit().fit(adata)
            edges, result = fit.predict(adata), fit.fit_.result()
            rows.append(
                {
                    "data": name,
                    "warned": result.info["calibration"] == "empty",
                    "new edges above 0.5": fit.regulators_["n_new"].sum(),
                    "prior edges' mean probability": edges.loc[edges["in_prior"], "probability"].mean(),
                    "intervals that exclude 0": ((result.activity_low > 0) | (result.activity_high < 0)).mean(),
                    "TFs called modified": fit.regulators_["modified"].sum(),
                }
            )
    print_table("Nothing to find: the mean of 10 seeds", pd.DataFrame(rows).groupby("data", sort=False).mean())


def donors(seed: int, effect: float, n_tfs: int = 10) -> AnnData:
    """Counts from four donors, each under two conditions. In "b", TF0's response is `effect` larger.

    Donors differ in each gene's baseline and each TF's response, and so does each of their cultures.
    """
    rng, times, n_genes = np.random.default_rng(seed), np.array([0, 1, 2, 4, 8, 12]), 600
    peak = rng.uniform(1, 8, n_tfs)
    shape = times[:, None] / peak * np.exp(1 - times[:, None] / peak)
    size = rng.choice([-1, 1], n_tfs) * (1 + rng.normal(0, 0.3, (4, 1, n_tfs)) + rng.normal(0, 0.1, (4, 2, n_tfs)))
    size[:, 1, 0] *= 1 + effect
    tf, sign = np.arange(n_genes // 2) % n_tfs, rng.choice([-1, 1, 1], n_genes // 2)
    log2 = rng.normal(8, 1.5, n_genes) + rng.normal(0, 0.4, (4, 1, 1, n_genes)) + np.zeros((2, len(times), 1))
    log2[..., : len(tf)] += (size[:, :, None] * shape)[..., tf] * sign * rng.uniform(0.5, 1.5, len(tf))
    counts = rng.poisson(2 ** rng.normal(log2, 0.2)).reshape(-1, n_genes)
    obs = pd.MultiIndex.from_product([list("pqrs"), ["a", "b"], times], names=["donor", "arm", "time"])
    adata = AnnData(counts.astype(float), obs=obs.to_frame(index=False).rename(index=str))
    tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="donor", condition="arm")
    tn.pp.add_prior(
        adata, pd.DataFrame({"source": [f"TF{j}" for j in tf], "target": adata.var_names[: len(tf)], "weight": sign})
    )
    return adata


def contrasts() -> None:
    rows = []
    for effect in (0, 0.5, 1):
        for seed in range(40):
            tn.PTMMFit().fit(adata := donors(seed, effect))
            table = tn.tl.contrast(adata, "b", "a").query("time != 0")
            table["TFs"] = np.where((table["source"] == "TF0") & (effect > 0), "changed", "unchanged")
            rows.append(table.assign(effect=effect, found=table["p_value"] < 0.05))
    table = pd.concat(rows).pivot_table("found", ["effect", "TFs"], "statistic")
    print_table("Four unlike donors: the share of tests with p < 0.05, in 40 experiments", table)


if __name__ == "__main__":
    warnings.simplefilter("ignore", tn.TfnetWarning)
    simulated()
    yeast()
    nothing_to_find()
    contrasts()
