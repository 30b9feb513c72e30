"""HVDM on the two p53 experiments: against rHVDM, against known targets, and in prediction."""

import warnings

import numpy as np
import pandas as pd

import tfnet as tn
from benchmarks.common import barenco, hafner, metric, p53_fit, p53_task, print_table, read_reference

SETS = 6


def against_rhvdm(adata, published):
    theirs = read_reference("rhvdm_training.tsv", index_col=0)["value"]
    rates = published.training_[["basal", "sensitivity", "degradation"]].set_axis(["Bj", "Sj", "Dj"], axis=1).stack()
    rates.index = [".".join(pair) for pair in rates.index]
    activity = published.transform(adata).iloc[:, 0]
    activity.index = [f"p53.5Gy.{row.replicate}.{row.time:g}" for row in adata.obs.itertuples()]
    screened = read_reference("rhvdm_screening.tsv", index_col=0).query("0.01 <= degradation <= 5")["model_score"]
    ours = published.predict(adata).set_index("target").loc[screened.index, "model_score"]
    return {
        "total score": published.training_["model_score"].sum(),
        "largest error, activity (%)": 100 * (activity / theirs - 1).abs().max(),
        "largest error, rates (%)": 100 * (rates / theirs - 1).abs().max(),
        "probe sets": len(screened),
        "within 1% (%)": 100 * (ours <= 1.01 * screened).mean(),
        "median difference": (ours - screened).abs().median(),
    }


def convergence(adata, fitted):
    import arviz as az

    draws = adata.tfnet.posterior(fitted.key_added)["posterior"].to_dataset()
    with np.errstate(invalid="ignore"):  # what is fixed, as the anchor's rate is, has no R-hat
        rhat, ess = az.rhat(draws), az.ess(draws.where(draws.std(["chain", "draw"]) > 1e-9))
    edges = fitted.predict(adata).head(500)
    return {
        "method": fitted.method,
        "R-hat": max(float(rhat[name].max()) for name in draws),
        "bulk ESS": min(float(ess[name].min()) for name in draws),
        "fastest rate in the top 500": edges["degradation"].max(),
    }


def precision(data):
    """AP from the protocol's training genes, and from random sets of known targets that rise."""
    methods = {"HVDM": tn.HVDMFit(), "fold change": tn.FoldChange(time=4), "correlation": tn.Correlation()}
    known, rng, rows = tn.datasets.p53_targets(), np.random.default_rng(2027), []
    for name, adata in data.items():
        protocol = p53_task(adata, "protocol")
        symbols = adata.var["symbol"]
        pool = adata.var_names[tn.tl.upregulated(adata) & symbols.isin(known) & (symbols != "CDKN1A")]
        drawn = [
            p53_task(adata, str(i), [protocol.targets[0], *rng.choice(pool, 4, replace=False)]) for i in range(SETS)
        ]
        scores = metric(tn.compare(methods, [protocol, *drawn], n_bootstrap=0))
        others = scores.drop(columns="protocol")
        for method, row in others.iterrows():
            summary = {"protocol": scores.loc[method, "protocol"], "other sets, mean": row.mean(), "least": row.min()}
            rows.append({"data": name, "method": method} | summary | {"best in": (others.idxmax() == method).sum()})
    return rows


def fold_changes(adata, genes):
    """Times x genes log2 changes from time 0, of the replicates' mean counts per million."""
    cpm = adata.to_df().div(adata.X.sum(axis=1), axis=0)[genes] * 1e6
    logs = np.log2(cpm.groupby(adata.obs["time"]).mean() + 0.1)
    return (logs - logs.loc[0]).drop(0)


def leading_targets(ir):
    fitted = p53_fit(ir)
    return fitted, fitted.predict(ir).query("not training").head(200)


def prediction_errors(ir, nutlin):
    fitted, top = leading_targets(ir)
    genes = list(top["target"])
    observed = fold_changes(nutlin, genes)
    predicted = fitted.predict_expression(nutlin[:, fitted.training_.index].copy(), genes=genes)
    predicted = predicted.to_df("log2_fold_change").groupby(predicted.obs["time"]).mean()
    errors = {"HVDM": predicted - observed, "the IR profile": fold_changes(ir, genes) - observed}
    errors = {name: error.loc[observed.index].to_numpy() for name, error in errors.items()}
    rows = [{"prediction": n, "RMSE": np.sqrt((e**2).mean()), "MAE": np.abs(e).mean()} for n, e in errors.items()]
    return pd.DataFrame(rows).set_index("prediction")


def unseen_checks(ir):
    top = leading_targets(ir)[1]
    half_lives = top["symbol"].map(read_reference("mcf7_half_lives.tsv", index_col=0)["half_life_h"]).dropna()
    silenced = tn.tl.knockdown_score(hafner(["IR", "IR_p53sh"]), treated="IR", knockdown="IR_p53sh")
    return {
        "genes with a half-life": len(half_lives),
        "Spearman, rate and 1 / half-life": top["degradation"].corr(1 / half_lives, method="spearman"),
        "top 50 confirmed": silenced.loc[top["target"].head(50), "confirmed"].sum(),
    }


def many_tfs(ir):
    net, both = tn.datasets.dorothea(), hafner(["IR", "IR_p53sh"])
    for adata in (ir, both):
        tn.pp.add_prior(adata, net)
    fitted = tn.HVDMFit().fit(ir)
    title = f"DoRothEA on IR: {len(fitted.regulators_)} TFs fitted, {len(fitted.skipped_)} skipped"
    print_table(title, fitted.regulators_.drop(columns="alike").head(5).rename_axis("TF"))
    tn.HVDMFit().fit(both)
    table = tn.tl.contrast(both, "IR_p53sh", "IR").query("source == 'TP53' and statistic != 'time'")
    print_table("TP53, knock-down less IR", table.drop(columns="time"))


def main():
    warnings.simplefilter("ignore", tn.TfnetWarning)
    molt4, ir, nutlin = barenco(), hafner(), hafner(["IR_Nutlin"])
    fits = [p53_fit(molt4, method=method, key_added=method) for method in ("published", "bayesian")]
    print_table("The published method against rHVDM", [against_rhvdm(molt4, fits[0])])
    print_table("Convergence on Barenco, by ArviZ", [convergence(molt4, fitted) for fitted in fits], digits=4)
    data = {"Barenco": molt4, "Hafner": ir, "Hafner, Nutlin": nutlin}
    print_table(f"Average precision; {SETS} other training sets", precision(data))
    print_table("Log2 fold changes under Nutlin, top 200 targets", prediction_errors(ir, nutlin))
    print_table("Checks that the fit did not see", [unseen_checks(ir)])
    many_tfs(ir)


if __name__ == "__main__":
    main()
