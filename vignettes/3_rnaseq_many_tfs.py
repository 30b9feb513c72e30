# %% [markdown]
# # RNA-seq with many TFs
#
# Which TFs respond, when you have not chosen one in advance? Hafner et al. (2017) sequenced MCF7 cells every hour
# after irradiation: alone, with the MDM2 inhibitor Nutlin, and with p53 knocked down. We let a network of known
# regulons supply the training genes, and use the other two arms to test the result. The data are downloaded once.

# %%
import tfnet as tn

full = tn.datasets.hafner2017()
full = full[full.obs["time"] <= 12]
full = full[:, (full.X.max(axis=0) >= 200) & (full.var["symbol"] != "")].copy()  # faint genes only cost time
adata = full[full.obs["condition"] == "IR"].copy()

tn.pp.add_prior(adata, tn.datasets.dorothea())
print(adata.tfnet)

# %% [markdown]
# ## Fit every TF
#
# Without `targets`, HVDM takes each TF's responding targets from the prior, and keeps the TF if one activity
# explains them.

# %%
hvdm = tn.HVDMFit().fit(adata)
hvdm.regulators_[["evidence", "n_training", "n_targets", "alike"]].head(8)

# %% [markdown]
# p53 leads by far. Expression alone cannot separate TFs with the same timing, and `alike` names those: read their
# targets as shared. `hvdm.skipped_` says why each other TF was not fitted.

# %%
tn.pl.activity_heatmap(adata, n=8)
tn.pl.activity(adata, hvdm.regulators_.index[:3])

# %% [markdown]
# p53 comes in pulses. The targets that the prior did not have:

# %%
tn.pl.edges(adata, "TP53", n=15, new=True)

# %% [markdown]
# ## Test the targets with the knock-down
#
# The fit has not seen the knock-down. If a gene is a target, its response should shrink there. This is the
# validation in Figure 7 of Barenco et al. (2006).

# %%
scores = tn.tl.knockdown_score(full, treated="IR", knockdown="IR_p53sh")
tn.pl.knockdown(adata, scores, tf="TP53")

# %% [markdown]
# ## Compare the conditions
#
# To compare activities, fit the conditions together, so that they share the genes' rates.

# %%
known = ["CDKN1A", "DDB2", "SESN1", "BTG2", "TNFRSF10B"]
tn.HVDMFit(known, tf="TP53", anchor={"CDKN1A": 0.8}).fit(full)
tn.pl.activity(full)
tn.pl.gene(full, ["FAS", "TIGAR", "PPM1D"])

# %% [markdown]
# Nutlin turns the pulses into sustained activity, and the knock-down removes them. `contrast` tests a difference,
# with the replicate as the unit.

# %%
difference = tn.tl.contrast(full, "IR_Nutlin", "IR")
difference[difference["statistic"] != "time"].drop(columns="time")
