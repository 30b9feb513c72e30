# %% [markdown]
# # Your own table in five minutes
#
# You have expression at several times after a stimulus, and you know a few targets of one transcription factor (TF).
# This vignette goes from those to the TF's activity, its other targets, a figure and a report.
#
# It runs on the simulated RNA-seq that comes with tfnet, so nothing is downloaded. Put your own two paths in the
# next cell.

# %%
import matplotlib.pyplot as plt
import pandas as pd

import tfnet as tn

expression_file = tn.datasets.example_files()["expression"]
samples_file = tn.datasets.example_files()["samples"]

# %% [markdown]
# ## 1. Two tables
#
# The first has a row for each gene and a column for each sample. Keep all genes: tfnet learns from the others what
# a non-target looks like. CSV, Excel, GEO and [other formats](../docs/formats.md) work too.

# %%
pd.read_csv(expression_file, sep="\t").iloc[:3, :7]

# %% [markdown]
# The second has a row for each sample, with its name and its time since the stimulus.

# %%
pd.read_csv(samples_file, sep="\t").head(3)

# %% [markdown]
# ## 2. Describe the experiment
#
# `time` and `replicate` name columns of the sample sheet. `scale` says what the numbers are: `"counts"` for raw reads,
# `"linear"` for TPM or unlogged intensities, `"log2"`, `"log1p"` or `"log2_ratio"`.
#
# - With several treatments, add `condition="treatment"`, and `control="untreated"` if one is the control.
# - If the rows are ids and a column holds the symbols, add `gene_symbols="symbol"`.

# %%
adata = tn.read(expression_file, samples=samples_file)
tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate")
print(adata.tfnet)

# %% [markdown]
# ## 3. Fit
#
# Give three to ten known targets that respond in your experiment. The anchor is one target's measured degradation
# rate, per hour; `half_life=` takes a half-life instead. Without either the fit still runs, but the timing of the
# activity is less certain.

# %%
known = ["G0754", "G0364", "G0452", "G0561", "G0744"]
hvdm = tn.HVDMFit(known, tf="TF1", anchor={"G0754": 0.99}).fit(adata)
tn.pl.activity(adata)

# %% [markdown]
# That is the TF's hidden activity, with its 95% band. Before you trust it, see whether it explains the genes that it
# came from. A training gene that disagrees with the rest is left out, with a warning.

# %%
tn.pl.gene(adata, known)

# %% [markdown]
# ## 4. The targets
#
# Every gene is ranked. Cut the list where `fdr`, the expected share of false calls, reaches what you can accept.
# A negative `sensitivity` means that the gene is repressed.

# %%
ranked = hvdm.predict(adata)
called = ranked[(ranked["fdr"] <= 0.05) & ~ranked["training"]]
print(len(called), "new targets")
called[["target", "probability", "fdr", "log2_fold_change", "sensitivity", "degradation"]].head()

# %% [markdown]
# ## 5. A figure for the paper
#
# Each plot takes matplotlib axes and returns them.

# %%
figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
tn.pl.activity(adata, ax=axes[0])
tn.pl.gene(adata, called["target"].iloc[0], ax=axes[1])
tn.pl.target_heatmap(adata, n=15, ax=axes[2])
figure.savefig("figure.pdf")

# %% [markdown]
# ## 6. Keep and share
#
# The report is one file that opens offline, with a table of all genes and a methods paragraph. The `.h5ad` file
# holds the data and the fit: `tn.read` brings both back.

# %%
tn.report(adata, "report.html")
ranked.to_csv("targets.csv", index=False)
adata.write_h5ad("experiment.h5ad")

# %% [markdown]
# [The command line](../docs/cli.md) does all of this in one call.
