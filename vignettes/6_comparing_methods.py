# %% [markdown]
# # Comparing methods, and adding your own
#
# A task holds data, the truth, and what a method may know. `tn.compare` runs every method on every task and scores
# all on the same genes, with the training genes left out. A simulation is a task as it is.
#
# Here, two other TFs and a shared source of noise make the targets harder to tell.

# %%
import numpy as np
import pandas as pd

import tfnet as tn
from tfnet.estimators.base import Estimator
from tfnet.experiment.result import Result

options = {"n_genes": 1000, "n_targets": 60, "n_tfs": 3, "noise": 0.25, "sample_noise": 0.2, "scale": "counts"}
tasks = {shape: tn.simulate(activity=shape, **options) for shape in ("pulse", "oscillation")}
methods = {
    "HVDM": tn.HVDMFit(),
    "correlation": tn.Correlation(),
    "k-means": tn.ClusterBaseline(),
    "fold change": tn.FoldChange(),
}
table = tn.compare(methods, tasks, cache="study")
tn.pl.comparison(table)
tn.pl.precision_recall(table)

# %% [markdown]
# Overlapping intervals do not mean that two methods are alike. `difference` is taken from the first method on the
# same resamples, so its interval is the one to read.

# %%
table.query("metric == 'ap'")[["task", "method", "value", "difference", "difference_low", "difference_high"]]

# %% [markdown]
# Simulations also know the true activity.

# %%
tn.pl.comparison(table, "activity_error")

# %% [markdown]
# ## Your own method
#
# For `compare` alone, any object with `fit` and `predict` [will do](../docs/compare.md#your-own-method). Subclass
# `Estimator`, and storage, groups, `predict`, the plots and the report come with it. `_fit` gets a checked experiment
# and returns edges and an activity.
#
# This one takes the training genes' first principal component as the activity, and ranks genes by the t statistic
# of their regression on it.


# %%
class FirstComponent(Estimator):
    def __init__(self, targets=None, *, tf=None, key_added="component", random_state=0):
        self.targets = targets
        self.tf = tf
        self.key_added = key_added
        self.random_state = random_state

    def _fit(self, experiment):
        logs = experiment.log2()
        centred = np.nan_to_num(logs - np.nanmean(logs, axis=0))
        training = experiment.locate(self.targets)
        component = np.linalg.svd(centred[:, training], full_matrices=False).U[:, :1]
        component *= np.sign(component[:, 0] @ centred[:, training[0]])
        slope = component[:, 0] @ centred
        score = slope / ((centred - component * slope).std(axis=0) + 1e-9)
        edges = pd.DataFrame({"source": self.tf, "target": experiment.genes, "score": score, "weight": slope})
        known = pd.DataFrame({"source": self.tf}, index=experiment.genes[training])
        return Result([self.tf], experiment.samples, experiment.genes, edges, component, tables={"training": known})


# %% [markdown]
# The task fills in `targets` and `tf`. With `cache=`, only the new method runs.

# %%
table = tn.compare(methods | {"first component": FirstComponent()}, tasks, cache="study")
tn.pl.comparison(table)

# %% [markdown]
# It needs no plotting code of its own.

# %%
adata = tasks["pulse"]
FirstComponent(tn.simulation.read_truth(adata).training, tf="TF1").fit(adata)
tn.pl.gene(adata, tf="TF1")
path = tn.report(adata, "component.html")

# %% [markdown]
# [Comparing methods](../docs/compare.md) covers real truths, cross-validation, methods written in R, and clusters.
