# %% [markdown]
# # Yeast with PTMM
#
# With many time courses and a binding prior, PTMM (Shi et al. 2009) learns every TF's activity, whether that follows
# the TF's own mRNA, and a better network than the prior. The data are 19 stress and cell-cycle courses (Gasch et al.
# 2000; Spellman et al. 1998) with the binding sites of MacIsaac et al. (2006). They are downloaded once.

# %%
import tfnet as tn

adata = tn.datasets.yeast_compendium()
ptmm = tn.PTMMFit().fit(adata)
print(adata.tfnet)

# %% [markdown]
# ## Activities
#
# The courses last from an hour to a month, so each is a block in which its samples are evenly spaced. Look for HSF1
# and MSN2 under heat shock, GCN4 when amino acids run out, and the waves of MBP1 and SWI5 in the cell cycle.

# %%
tn.pl.activity_heatmap(adata)

# %% [markdown]
# Choose a few conditions to see them on a real time axis. `ptmm.transform(adata)` gives the numbers.

# %%
tn.pl.activity(adata, ["HSF1", "HAC1", "MSN2"], conditions=["heat_shock_1", "dtt_1", "diamide"])

# %% [markdown]
# ## Which TFs are controlled after transcription?
#
# A TF is called `modified` if its activity is better explained by a random walk than by its own earlier mRNA. Only
# TFs with a measured mRNA and a clear activity are `testable`.

# %%
tested = ptmm.regulators_.query("testable").sort_values("confidence", ascending=False)
tested = tested.rename(index=adata.var["symbol"])
print(tested["modified"].sum(), "of", len(tested), "testable TFs are called modified")
tested[["modified_probability", "confidence", "n_prior", "n_targets"]].iloc[[0, 1, 2, -3, -2, -1]]

# %% [markdown]
# The two ends of that list, drawn as in Figure 5 of the paper:

# %%
tn.pl.activity_vs_mrna(adata, [tested.index[0], tested.index[-1]])

# %% [markdown]
# ## The network
#
# Every edge has a probability. Edges of the prior can lose theirs, and new ones can gain.

# %%
network = ptmm.predict(adata)
likely = network[network["probability"] > 0.5]
print(f"{len(likely):,} likely edges, {(~likely['in_prior']).sum():,} of them not in the prior")
tn.pl.edges(adata, "GCN4", n=15, new=True)

# %% [markdown]
# Check an edge against the data before you build on it.

# %%
best_new = likely.loc[~likely["in_prior"], "target"].iloc[0]
tn.pl.gene(adata, best_new)

# %% [markdown]
# ## Would it find edges that it was not given?
#
# Hide the edges of half the genes, fit, and score those genes; then swap. This is the paper's Figure 3, with two
# folds for speed, where it has eight. The rivals are correlation with the regulon's mean, and the regulon's size alone.

# %%
task = tn.Task(adata, "prior", folds=2, name="Hidden binding edges")
table = tn.compare([tn.PTMMFit(), tn.Correlation(), tn.RegulonSize()], task, n_bootstrap=0)
tn.pl.precision_recall(table)

# %% [markdown]
# ## Export
#
# Cytoscape opens the GraphML file.

# %%
tn.io.write_network(adata, "yeast.graphml")
path = tn.report(adata, "yeast.html", title="Yeast stress and cell cycle")
