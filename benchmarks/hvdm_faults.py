"""What the faults of real experiments cost HVDM in average precision."""

import warnings

import numpy as np
import pandas as pd

import tfnet as tn
from benchmarks.common import P53_ANCHOR_RATE, barenco, hafner, metric, p53_task, p53_training, print_table

SEEDS = range(3)


def scaled(adata, log2_shift):
    adata.X = adata.X * 2**log2_shift
    if "se" in adata.layers:
        adata.layers["se"] = adata.layers["se"] * 2**log2_shift
    return adata


def ruined(adata, rng):
    victim = rng.choice(np.flatnonzero(adata.obs["time"].between(2, 6)))
    adata.obs["ruined"] = np.arange(adata.n_obs) == victim
    return scaled(adata, adata.obs["ruined"].to_numpy()[:, None] * rng.normal(0, 1.5, adata.n_vars))


def outliers(adata, rng):
    return scaled(adata, (rng.random(adata.shape) < 0.01) * rng.choice([-3.0, 3.0], adata.shape))


def batch_shift(adata, rng):
    return scaled(adata, (adata.obs["replicate"] == 2).to_numpy()[:, None] * rng.normal(0, 0.5, adata.n_vars))


def lacking_times(adata, rng):
    times = adata.obs["time"].unique()
    lost = rng.choice(times, len(times) * 3 // 7, replace=False)
    return adata[~((adata.obs["replicate"] == 2) & adata.obs["time"].isin(lost))].copy()


def missing(adata, rng):
    adata.X = np.where(rng.random(adata.shape) < 0.1, np.nan, adata.X)
    return adata


def precision(adata, targets=None, rate=P53_ANCHOR_RATE):
    targets = targets or p53_training(adata)
    hvdm = tn.HVDMFit(targets, tf="TP53", anchor={targets[0]: rate}).fit(adata)
    # The wrong training genes are scored as any other gene is.
    table = tn.compare({"HVDM": hvdm.predict(adata)}, p53_task(adata), n_bootstrap=0)
    return metric(table).iloc[0, 0], hvdm


def costs(adata):
    rows, notes, right = {"none": precision(adata)[0]}, {}, p53_training(adata)
    faults = {
        "one ruined sample": ruined,
        "1% of values off eightfold": outliers,
        "a batch shift in one replicate": batch_shift,
        "one replicate lacks 3 times in 7": lacking_times,
        "10% of values missing": missing,
    }
    for name, fault in faults.items():
        spoilt = [fault(adata.copy(), np.random.default_rng(seed)) for seed in SEEDS]
        scores, fits = zip(*map(precision, spoilt), strict=True)
        rows[name] = np.mean(scores)
        if fault is ruined:
            named = [fit.fit_.result().info["ruined_samples"] for fit in fits]
            notes[name] = sum(n == list(a.obs_names[a.obs["ruined"]]) for n, a in zip(named, spoilt, strict=True))
            notes[name] = f"{notes[name]} of {len(SEEDS)} named"

    pool = adata.var_names[tn.tl.upregulated(adata) & ~adata.var["symbol"].isin(tn.datasets.p53_targets())]
    wrong = [list(np.random.default_rng(seed).choice(pool, 2, replace=False)) for seed in SEEDS]
    name = "two of six training genes rise, but are no known target"
    scores, fits = zip(*(precision(adata, [*right[:3], right[4], *genes]) for genes in wrong), strict=True)
    flagged = sum(fit.training_.loc[genes, "outlier"].sum() for fit, genes in zip(fits, wrong, strict=True))
    rows[name], notes[name] = np.mean(scores), f"{flagged} of {2 * len(SEEDS)} flagged"
    rows["anchor's rate halved"] = precision(adata, rate=P53_ANCHOR_RATE / 2)[0]
    rows["anchor's rate doubled"] = precision(adata, rate=P53_ANCHOR_RATE * 2)[0]
    return pd.DataFrame({"AP": rows, "": notes}).fillna("").rename_axis("fault")


def priors(adata):
    net, rng, rows = tn.datasets.dorothea(), np.random.default_rng(0), []
    for name, share in {"as published": 0, "half false": 0.5, "shuffled": 1}.items():
        random = rng.choice(adata.var["symbol"].to_numpy(dtype=object), len(net))
        tn.pp.add_prior(adata, net.assign(target=np.where(rng.random(len(net)) < share, random, net["target"])))
        many = tn.HVDMFit().fit(adata)
        evidence = many.regulators_["evidence"]
        rows.append(
            {
                "DoRothEA": name,
                "AP from five genes": precision(adata)[0],
                "TP53's rank": list(evidence.index).index("TP53") + 1 if "TP53" in evidence else "not fitted",
                "TFs likelier active than not": (many.regulators_["active_probability"] > 0.5).sum(),
                "targets at 5% FDR": many.regulators_["n_targets"].sum(),
            }
        )
    return rows


def noise(runs=20):
    """Training genes that do not respond, among genes that do not either."""
    refused = 0
    for seed in range(runs):
        adata = tn.simulate(n_genes=1000, conditions={"treated": 0.0}, sample_noise=0.1, random_state=seed)
        try:
            tn.HVDMFit(tn.simulation.read_truth(adata).training).fit(adata)
        except tn.NoSignalError:
            refused += 1
    return f"Pure noise: {refused} of {runs} fits refused.\n"


def main():
    warnings.simplefilter("ignore", tn.TfnetWarning)
    for name, adata in {"Barenco": barenco(), "Hafner": hafner()}.items():
        print_table(f"{name}: mean of {len(SEEDS)} draws", costs(adata))
    print_table("Hafner with a faulty prior", priors(adata))
    print(noise())


if __name__ == "__main__":
    main()
