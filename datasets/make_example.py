"""Write the bundled example's tables again: ``python datasets/make_example.py``."""

from pathlib import Path

import tfnet as tn


def main() -> None:
    adata = tn.simulate(
        "kinetic",
        n_genes=1000,
        n_targets=60,
        n_tfs=3,
        targets_per_tf=40,
        repressed=0.15,
        scale="counts",
        prior_false=0.2,
        prior_missing=0.4,
        random_state=0,
    )
    truth = tn.simulation.read_truth(adata)
    genes = truth.genes[["role", "degradation"]].round(3).rename_axis("gene")
    tables = {
        "expression": adata.to_df().T.astype(int).rename_axis("gene").reset_index(),
        "samples": adata.obs[["time", "replicate"]].rename_axis("sample").reset_index(),
        "prior": adata.tfnet.prior.rename(columns={"sign": "weight"})[["source", "target", "weight"]],
        "genes": genes.assign(anchor=genes.index.isin(truth.anchor)).reset_index(),
    }
    for name, table in tables.items():
        table.to_csv(Path(__file__).with_name(f"example_{name}.tsv"), sep="\t", index=False, lineterminator="\n")


if __name__ == "__main__":
    main()
