"""HVDM against known truth: calibration, honest discoveries, contrasts and cascades."""

import warnings

import numpy as np
import pandas as pd

import tfnet as tn
from benchmarks.common import print_table
from tfnet.simulation import read_truth

CROWDED = {"n_genes": 3000, "scale": "counts", "sample_noise": 0.1, "n_tfs": 4}


def fitted(seed, anchored=True, **options):
    """A simulation's data and truth, its fit, and the edges beside each gene's truth, training genes apart."""
    adata = tn.simulate(random_state=seed, **options)
    truth = read_truth(adata)
    hvdm = tn.HVDMFit(truth.training, anchor=truth.anchor if anchored else None).fit(adata)
    edges = hvdm.predict(adata).join(truth.genes.add_prefix("true_"), on="target")
    return adata, truth, hvdm, edges[~edges["training"]]


def calibration(seeds, **options):
    correlations, targets, outliers = [], [], 0
    for seed in seeds:
        adata, truth, hvdm, edges = fitted(seed, n_genes=600, **options)
        correlations.append(np.corrcoef(hvdm.transform(adata).iloc[:, 0], truth.activity.iloc[:, 0])[0, 1])
        targets.append(edges[edges["true_role"] == "target"])
        outliers += hvdm.training_["outlier"].sum()
    pooled = pd.concat(targets)
    covered = {
        f"{name} covered": pooled[f"true_{name}"].between(pooled[f"{name}_low"], pooled[f"{name}_high"]).mean()
        for name in ("sensitivity", "degradation", "basal")
    }
    width = (pooled["degradation_high"] / pooled["degradation_low"]).median()
    summary = {"mean r": np.mean(correlations), "least r": min(correlations)}
    return summary | covered | {"degradation high / low": width, "false outliers": outliers}


def discoveries(seeds, **options):
    edges = pd.concat([fitted(seed, **CROWDED | options)[3].assign(seed=seed) for seed in seeds])
    true, called = edges["true_role"] == "target", edges["fdr"] <= 0.05
    return edges, {
        "called per run": called.sum() / len(seeds),
        "false share": (called & ~true).sum() / max(called.sum(), 1),
        "twofold found": called[true & (edges["true_log2_fold_change"].abs() >= 1)].mean(),
        "empty lists": f"{(~called.groupby(edges['seed']).any()).sum()} of {len(seeds)}",
    }


def contrast_rate(seeds, strength, **options):
    found = 0
    for seed in seeds:
        design = {"replicates": 4, "donor_baselines": 0.5, "donor_activity": 0.4, "n_genes": 200, "n_targets": 20}
        adata = fitted(seed, conditions={"a": 1.0, "b": strength}, **design | options)[0]
        found += (tn.tl.contrast(adata, "b", "a")["fdr"] <= 0.05).any()
    return f"{found} of {len(seeds)}"


def cascade(seeds, anchored):
    edges = pd.concat([fitted(seed, anchored, **CROWDED | {"n_tfs": 1, "cascade": 100})[3] for seed in seeds])
    by_role = edges.assign(called=edges["fdr"] <= 0.05).groupby("true_role", observed=True)
    shares = by_role[["called", "delayed_fits"]].mean().loc[["target", "indirect"]].stack()
    return {"anchor": anchored} | {f"{role} {what}": share for (role, what), share in shares.items()}


def main():
    warnings.simplefilter("ignore", tn.TfnetWarning)
    seeds = range(100, 108)
    shapes = [{"activity": a, "times": t} for a in ("pulse", "step", "oscillation") for t in ("even", "uneven")]
    shapes.append({"activity": "oscillation", "times": (0, 0.5, 1, 2, 3, 4.5, 6, 7.5, 9, 10.5, 12)})
    print_table("Calibration", [shape | calibration(seeds, errors=True, **shape) for shape in shapes])
    designs = {
        "errors estimated": {},
        "no anchor": {"anchored": False, "errors": True},
        "counts": {"scale": "counts"},
        "log2": {"scale": "log2"},
        "no replicates": {"replicates": 1, "times": range(13)},
        "donors": {"donor_baselines": 0.5, "donor_activity": 0.2},
        "sampled once": {"sampled_once": True},
        "control with drift": {"control": True, "drift": 0.3},
        "batches": {"batches": 2},
        "10% missing": {"missing": 0.1},
        "repression": {"repressed": 0.5},
        "2% noise": {"noise": 0.02},
    }
    print_table("Calibration by design", [{"design": name} | calibration(seeds, **o) for name, o in designs.items()])

    cases = {
        "pulse": (seeds, {}),
        "step": (seeds, {"activity": "step"}),
        "oscillation, repression, saturation": (
            seeds,
            {"activity": "oscillation", "repressed": 0.3, "saturating": 0.3},
        ),
        "twice the noise": (seeds, {"noise": 0.2}),
        "control with drift": (seeds, {"control": True, "drift": 0.2}),
        "no further target": (range(100, 130), {"n_targets": 5, "targets_per_tf": 100}),
    }
    runs = {name: discoveries(runs, **options) for name, (runs, options) in cases.items()}
    print_table("Discoveries at 5% FDR", [{"case": name} | row for name, (_, row) in runs.items()])
    drifting = runs["control with drift"][0].query("true_drifts and true_role == 'none'")
    print(f"Drifting genes called: {(drifting['fdr'] <= 0.05).sum()} of {len(drifting)}\n")
    edges = pd.concat([edges for edges, _ in runs.values()])
    bins = edges.assign(true=edges["true_role"] == "target").groupby(
        pd.cut(edges["probability"], [0, 0.05, 0.2, 0.5, 0.8, 0.95, 1], include_lowest=True), observed=True
    )
    print_table("Probability", bins.agg(genes=("true", "size"), mean=("probability", "mean"), true=("true", "mean")))
    print_table("Cascade", [cascade(seeds, anchored) for anchored in (True, False)])
    rates = {
        "no difference": contrast_rate(range(100, 200), 1.0),
        "no difference, animals sampled once": contrast_rate(range(100, 140), 1.0, sampled_once=True),
        "a third as strong": contrast_rate(range(100, 120), 0.33),
    }
    print_table("Contrasts that find a difference, four unlike donors", [rates])


if __name__ == "__main__":
    main()
