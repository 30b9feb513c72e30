# %% [markdown]
# # p53 with HVDM
#
# Barenco et al. (2006) irradiated MOLT4 cells and took microarrays every two hours, in three replicates. From five
# known targets they inferred the activity of p53, and from that activity further targets. Here we do the same over
# the whole genome. The data are downloaded once.

# %%
import matplotlib.pyplot as plt

import tfnet as tn

adata = tn.datasets.barenco2006()
print(adata.tfnet)

# %% [markdown]
# ## Train
#
# Each transcript follows `dx/dt = B + S f(t) - D x`: basal transcription, sensitivity to the activity `f`, and
# degradation. The authors measured `D` for p21 (CDKN1A), which anchors the time scale. Symbols work as names, but
# several probe sets share one, so we take the paper's own.

# %%
training = list(adata.var_names[adata.var["training"]])
anchor = {"202284_s_at": 0.8}  # CDKN1A, per hour
hvdm = tn.HVDMFit(training, tf="TP53", anchor=anchor).fit(adata)
tn.pl.activity(adata)

# %% [markdown]
# Activity peaks at about 4 hours, as did phosphorylated p53 in the paper's Western blot. The training genes' rates
# (the paper's Figure 2) explain why their transcripts peak at different times: the slower the decay, the later.

# %%
tn.pl.rates(adata)
tn.pl.gene(adata, training)

# %% [markdown]
# ## Check the fit
#
# The sampler's chains should overlap, with R-hat under 1.01.

# %%
tn.pl.traces(adata)

# %% [markdown]
# The activity should not hang on one training gene (Figure 4). Refit on subsets of three and of four:

# %%
refits = tn.tl.robustness(adata, n_subsets=2)
tn.pl.robustness(adata, refits)
refits.summary[["genes", "activity_correlation", "top_overlap"]]

# %% [markdown]
# ## Screen the genome
#
# `probability` weighs how well the kinetic model explains a gene against what the other genes do. `z` and
# `target_class` are the paper's measures.

# %%
ranked = hvdm.predict(adata)
new = ranked[~ranked["training"]]
new[["target", "symbol", "probability", "sensitivity", "degradation", "z", "target_class"]].head(10)

# %%
tn.pl.target_heatmap(adata, n=25)

# %% [markdown]
# Figure 8 of the paper sets each gene's `z` against its misfit. Rings mark the direct targets in the census of
# Fischer (2017). Many of them do not respond in these cells, so no method could find them all.

# %%
census = tn.datasets.p53_targets()
tn.pl.screen(adata, highlight=census)
print(new.drop_duplicates("symbol").head(50)["symbol"].isin(census).sum(), "of the top 50 symbols are in the census")

# %% [markdown]
# ## Against the published method and clustering
#
# `as_published` gives the paper's method, and `key_added` keeps both fits in the object. With several fits stored,
# plots take `key=`.

# %%
tn.HVDMFit.as_published(training, tf="TP53", anchor=anchor, key_added="published").fit(adata)

figure, axes = plt.subplots(1, 2, figsize=(8, 3), sharey=True, layout="constrained")
tn.pl.activity(adata, key="hvdm", ax=axes[0]).set_title("Default")
tn.pl.activity(adata, key="published", ax=axes[1]).set_title("As published")
plt.show()

# %% [markdown]
# The paper's Figure 9 clusters its upregulated genes and marks HVDM's top 50. They fall in several clusters, because
# targets that decay at different rates have different shapes.

# %%
upregulated = list(adata.var_names[adata.var["screened"]])
tn.ClusterBaseline(training, tf="TP53", genes=upregulated, n_clusters=8).fit(adata)
tn.pl.clusters(adata, highlight=new["target"].head(50))

# %%
tn.pl.precision_recall(adata, census)

# %% [markdown]
# ## The report

# %%
path = tn.report(adata, "p53.html", key="hvdm", title="p53 after 5 Gy")
