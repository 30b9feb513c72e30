# %% [markdown]
# # From single cells in scanpy
#
# Cells of one donor are not independent replicates. So tfnet sums them into one sample for each donor, time and cell
# type, fits those, and hands the activity back to the cells. This vignette needs the `scanpy` extra.
#
# ## The cells
#
# We simulate two cell types of three donors: the TF pulses in one, and stays on in the other. With your own data,
# skip this cell. You need raw counts, and columns of `obs` for time, donor and cell type.

# %%
import anndata
import matplotlib.pyplot as plt
import numpy as np
import scanpy as sc
from scipy import sparse

import tfnet as tn

rng = np.random.default_rng(0)
parts = []
for cell_type, shape in {"monocyte": "pulse", "T cell": "step"}.items():
    bulk = tn.simulate(n_genes=600, n_targets=60, scale="counts", activity=shape)
    rows = np.repeat(np.arange(bulk.n_obs), 40)
    identity = rng.lognormal(0, 0.4, bulk.n_vars)  # each cell type has its own resting levels
    obs = {"hours": bulk.obs["time"].array[rows], "donor": bulk.obs["replicate"].array[rows], "cell_type": cell_type}
    part = anndata.AnnData(sparse.csr_matrix(rng.poisson(bulk.X[rows] * identity / 100)), obs=obs)
    part.var_names = bulk.var_names
    parts.append(part)
cells = anndata.concat(parts, index_unique="-")
known = tn.simulation.read_truth(bulk)

# %% [markdown]
# The usual scanpy steps, with the raw counts kept in a layer:

# %%
cells.layers["counts"] = cells.X.copy()
sc.pp.normalize_total(cells)
sc.pp.log1p(cells)
sc.pp.pca(cells, n_comps=10)
print(cells)

# %% [markdown]
# ## Pool and fit
#
# `group` makes each cell type a fit of its own. Samples of few cells weigh less, and those of under 10 are dropped.

# %%
pooled = tn.pp.pseudobulk(cells, time="hours", time_unit="h", replicate="donor", group="cell_type", layer="counts")
hvdm = tn.HVDMFit(known.training, tf="TF1", anchor=known.anchor).fit(pooled)
tn.pl.activity(pooled)

# %% [markdown]
# Compare the shapes, not the heights: each cell type's activity is in the units of its own transcripts. Results have
# a `group` column, and the other plots take `group=`.

# %%
ranked = hvdm.predict(pooled).query("not training")
ranked.groupby("group").head(3)[["group", "target", "probability", "log2_fold_change"]]

# %%
tn.pl.target_heatmap(pooled, n=12, group="monocyte")

# %% [markdown]
# ## Back in scanpy
#
# `cell_activity` gives each cell the activity of its sample, with the cells' embeddings. It does not resolve
# differences between the cells of one sample.

# %%
by_cell = tn.pp.cell_activity(pooled, cells)
with plt.rc_context({"figure.figsize": (3.2, 3)}):
    sc.pl.embedding(by_cell, "pca", color=["cell_type", "hours", "TF1"], wspace=0.45)

# %% [markdown]
# ## Pseudotime
#
# `pseudobulk(cells, time="dpt_pseudotime", bins=10, ...)` cuts a trajectory into bins of equally many cells. Rates
# are then per unit of pseudotime, so give no anchor, and read the activity for its order of events alone.
