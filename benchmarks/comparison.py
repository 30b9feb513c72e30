"""Is the harness right, and does HVDM beat clustering as Barenco et al. (2006) say?"""

import tempfile

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.base import BaseEstimator

import tfnet as tn
from benchmarks import common
from benchmarks.common import metric, print_table

# Measured with a separate script, by the same protocol.
EXPECTED = {
    ("fold change", "Barenco", "ap"): 0.166,
    ("fold change", "Hafner", "ap"): 0.251,
    ("correlation", "Barenco", "ap"): 0.220,
    ("correlation", "Hafner", "ap"): 0.287,
    ("regulon size", "yeast", "ap"): 0.068,
    ("regulon size", "yeast", "precision_at_300"): 0.13,
    ("ULM", "yeast", "ap"): 0.088,
    ("ULM", "yeast", "precision_at_300"): 0.31,
}


class Guess(BaseEstimator):
    """Scores with no information: ``"random"``, ``"constant"``, or an ``"echo"`` of the given edges."""

    def __init__(self, how: str, random_state: int = 0) -> None:
        self.how = how
        self.random_state = random_state

    def fit(self, adata: AnnData) -> "Guess":
        return self

    def predict(self, adata: AnnData) -> pd.DataFrame:
        prior = adata.tfnet.prior
        if self.how == "echo":
            return prior.assign(score=1.0)
        sources = ["TF"] if prior is None else prior["source"].unique()
        pairs = pd.MultiIndex.from_product([sources, adata.var_names], names=["source", "target"]).to_frame(index=False)
        noise = np.random.default_rng(self.random_state).random(len(pairs))
        return pairs.assign(score=noise if self.how == "random" else 0.0)


class WholeClusters(tn.ClusterBaseline):
    """Clustering as the paper used it: no order within a cluster."""

    def predict(self, adata: AnnData) -> pd.DataFrame:
        edges = super().predict(adata)
        clusters = adata.var.loc[edges["target"], "cluster_label"].to_numpy()
        return edges.assign(score=edges["score"].groupby(clusters).transform("mean"))


def as_logs(adata: AnnData, values: np.ndarray) -> AnnData:
    logs = AnnData(np.log2(values), obs=adata.obs.copy(), var=adata.var.copy())
    tn.pp.setup(logs, time="time", time_unit="h", scale="log2", replicate="replicate", gene_symbols="symbol")
    return logs


def tie_orders(edges: pd.DataFrame) -> pd.Series:
    """Regulon size ties all of a fold's genes, so a plain sort's top 300 depends on the order of the rows."""
    true = pd.crosstab(edges["target"], edges["source"])
    fold = edges.groupby("target")["fold"].first()
    size = (true.sum() - true.groupby(fold).transform("sum")).to_numpy().ravel()
    rng = np.random.default_rng(0)
    tops = [true.to_numpy().ravel()[np.lexsort((rng.random(len(size)), -size))[:300]].mean() for _ in range(50)]
    return pd.Series(tops).agg(["min", "mean", "max"])


def harness(barenco: AnnData, hafner: AnnData) -> None:
    cpm = 1e6 * hafner.X.astype(float) / hafner.X.sum(axis=1, keepdims=True)
    given = {"Barenco": barenco, "Hafner": hafner}
    logged = {"Barenco": as_logs(barenco, barenco.X + 20), "Hafner": as_logs(hafner, cpm + 5)}
    simple = {"fold change": tn.FoldChange(time=4), "correlation": tn.Correlation()}
    guesses = {how: Guess(how) for how in ("random", "constant")}
    on_logs, on_raw = (
        tn.compare(simple | guesses, {name: common.p53_task(adata) for name, adata in data.items()})
        for data in (logged, given)
    )
    network = {"regulon size": tn.RegulonSize(), "ULM": tn.Decoupler(), **guesses, "echo": Guess("echo")}
    yeast = tn.compare(network, common.yeast_task(), k=300)
    table = pd.concat([on_logs, yeast]).set_index(["method", "task", "metric"]).sort_index()
    figures = table.loc[list(EXPECTED), ["value", "low", "high"]].assign(expected=EXPECTED.values())
    figures["from raw values"] = on_raw.set_index(["method", "task", "metric"])["value"]
    print_table("Known figures", figures)

    edges = common.read_reference("yeast_benchmark_edges.tsv")
    print_table("Regulon size, top 300, with ties in 50 random orders", [tie_orders(edges)])

    blind = pd.concat([on_logs, yeast]).query("method in ['random', 'constant', 'echo']")
    chance = blind.groupby("task", sort=False).first().eval("n_true / n")
    print_table(
        "AP without information", pd.concat([chance.to_frame("chance").T, metric(blind)]).rename_axis("method"), 4
    )
    print_table("AUROC without information", metric(blind, "auroc"))


def spread_over_clusters(barenco: AnnData) -> None:
    """The paper's Figure 9: eight clusters of its upregulated genes, and where HVDM's top 50 of them fall."""
    told = common.p53_task(barenco).arguments()
    upregulated = barenco.var_names[barenco.var["screened"]]
    rows = []
    for name, hvdm in {"as published": tn.HVDMFit.as_published(**told), "default": tn.HVDMFit(**told)}.items():
        top = hvdm.fit(barenco).predict(barenco).query("target in @upregulated and weight > 0")["target"][:50]
        for method in ("kmeans", "som"):
            counts = []
            for seed in range(5):
                options = {"method": method, "n_clusters": 8, "genes": upregulated, "random_state": seed}
                tn.ClusterBaseline(told["targets"], **options).fit(barenco)
                counts.append(barenco.var.loc[top, "cluster_label"].value_counts().loc[lambda n: n > 0].tolist())
            spread = ", ".join(str(len(sizes)) for sizes in counts)
            rows.append({"HVDM": name, "clustering": method, "clusters hit, 5 seeds": spread, "seed 0": counts[0]})
    print_table("HVDM's top 50 among eight clusters", rows)


def hvdm_against_clustering(barenco: AnnData, hafner: AnnData) -> None:
    upregulated = barenco.var_names[barenco.var["screened"] | barenco.var["training"]]
    tasks = {"Barenco, upregulated": barenco[:, upregulated].copy(), "Barenco": barenco, "Hafner": hafner}
    tables = []
    for name, adata in tasks.items():
        # The paper clustered every gene of its shortlist.
        clustered = {"n_clusters": 8, "genes": upregulated if adata.n_vars == len(upregulated) else None}
        methods = {
            "k-means": tn.ClusterBaseline(**clustered),
            "map": tn.ClusterBaseline(method="som", **clustered),
            "k-means, whole clusters": WholeClusters(**clustered),
            "map, whole clusters": WholeClusters(method="som", **clustered),
            "HVDM as published": tn.HVDMFit.as_published(),
            "HVDM": tn.HVDMFit(),
        }
        task = common.p53_task(adata, name)
        if adata is hafner:
            del methods["HVDM as published"]  # made for arrays
        with tempfile.TemporaryDirectory() as cache:
            rivals = ("k-means", "map", "k-means, whole clusters")
            against = {rival: tn.compare(methods, task, reference=rival, cache=cache) for rival in rivals}
        table = against["k-means"].query("metric == 'ap'").set_index(["task", "method"])
        shown = table[["value", "low", "high"]].rename(columns={"value": "AP"})
        shown["top 50"] = metric(against["k-means"], "precision_at_50")[name].to_numpy()
        for rival, compared in against.items():
            shown[f"gain over {rival}"] = [
                f"{row.difference:+.3f} ({row.difference_low:+.3f}, {row.difference_high:+.3f})" * (row.method != rival)
                for row in compared.query("metric == 'ap'").itertuples()
            ]
        tables.append(shown)
    print_table("HVDM against clustering on the p53 list", pd.concat(tables))


if __name__ == "__main__":
    data = common.barenco(), common.hafner()
    harness(*data)
    spread_over_clusters(data[0].copy())
    hvdm_against_clustering(*data)
