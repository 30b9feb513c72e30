"""Draws overview.png from the bundled example: python docs/images/make_overview.py"""

from pathlib import Path

import matplotlib.pyplot as plt

import tfnet as tn

adata = tn.datasets.example()
ranked = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata).predict(adata)
best_new = ranked.loc[~ranked["training"], "target"].iloc[0]

figure, axes = plt.subplots(1, 3, figsize=(10, 2.9), layout="constrained")
figure.get_layout_engine().set(wspace=0.06)
tn.pl.activity(adata, ax=axes[0]).set_title("Hidden activity, from five known targets", size="medium")
tn.pl.gene(adata, best_new, ax=axes[1]).set_title("A new target and its fit", size="medium")
tn.pl.target_heatmap(adata, n=14, ax=axes[2]).set_title("The best of all genes, ranked", size="medium")
figure.savefig(Path(__file__).with_name("overview.png"), dpi=130)
