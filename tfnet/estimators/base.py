"""What all estimators share: groups, storage, `predict` and `from_adata`."""

from __future__ import annotations

import warnings
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn import exceptions
from sklearn.base import BaseEstimator

from tfnet.errors import NoSignalError, TfnetError, TfnetWarning, examples
from tfnet.experiment import store
from tfnet.experiment.data import Experiment
from tfnet.experiment.design import read_design
from tfnet.experiment.result import Fit, Result


class NotFittedError(TfnetError, exceptions.NotFittedError):
    """The estimator was used before `fit`."""


class Estimator(BaseEstimator):
    """The base of tfnet's estimators.

    A subclass stores `key_added` and `random_state` in its constructor, and implements `_fit` and `_transform`
    for one group. If `_fit` raises :class:`~tfnet.NoSignalError` for some groups, the others are still fitted.

    Attributes
    ----------
    fit_
        All that was learned. Each of its tables is an attribute too, such as `regulators_`.
    skipped_groups_
        Why each group without a result has none.
    comparable_across_groups
        Whether a TF's activity is on one scale in all groups.
    """

    key_added: str
    random_state: int | None
    default_key: ClassVar[str | None] = None
    comparable_across_groups: ClassVar[bool] = False

    def _fit(self, experiment: Experiment) -> Result:
        raise NotImplementedError

    def _transform(self, result: Result, experiment: Experiment) -> np.ndarray:
        """Activity in a new experiment: its samples x `result.sources`."""
        raise NotImplementedError

    def fit(self, adata: AnnData, y: None = None) -> Self:
        """Learn from `adata` and store the results in it under `key_added`. A fit that fails changes nothing."""
        experiments = Experiment.by_group(adata)
        store.check_key(adata, self.key_added)
        fit = Fit(type(self).__name__, self.get_params(deep=False), read_design(adata).declared(), {})
        for group, experiment in experiments.items():
            try:
                fit.results[group] = self._fit(experiment)
            except NoSignalError as error:
                if not fit.grouped:
                    raise
                fit.skipped[group] = str(error)
            else:
                if experiment.design.gene_symbols and "symbol" not in (edges := fit.results[group].edges):
                    rows = experiment.genes.get_indexer(edges["target"])
                    edges.insert(2, "symbol", experiment.gene_index.symbols[rows])
                fit.results[group].info["fingerprint"] = experiment.fingerprint
                if experiment.design.scale == "counts":  # a slice of a few genes cannot be normalised again
                    factors = zip(experiment.samples, experiment.size_factors.tolist(), strict=True)
                    fit.results[group].info["size_factors"] = dict(factors)
                if fit.grouped:
                    fit.results[group].info["comparable_across_groups"] = self.comparable_across_groups
        if fit.skipped:
            group, reason = next(iter(fit.skipped.items()))
            if not fit.results:
                raise NoSignalError(f"No group could be fitted. In {group!r}: {reason}")
            message = f"Nothing to fit in groups {examples(fit.skipped, 12)}; their activity is 0. {group}: {reason}"
            warnings.warn(message, TfnetWarning, stacklevel=2)
        store.write_fit(adata, self.key_added, fit)
        return self._adopt(fit)

    def _adopt(self, fit: Fit) -> Self:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.fit_ = fit
        self.skipped_groups_ = fit.skipped
        for name, table in fit.tables().items():
            setattr(self, f"{name}_", table)
        return self

    def _fitted(self) -> Fit:
        if not hasattr(self, "fit_"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit(adata) first.")
        return self.fit_

    def _check_genes(self, adata: AnnData) -> None:
        fitted = next(iter(self._fitted().results.values())).genes
        if not isinstance(adata, AnnData):
            raise TfnetError(f"Expected an AnnData object, not {type(adata).__name__}.")
        if not adata.var_names.isin(fitted).any():
            raise TfnetError(
                f"These genes ({examples(adata.var_names, 3)}) share no name with the fitted ones "
                f"({examples(fitted, 3)}). Use the same kind of id in var_names."
            )

    def predict(self, adata: AnnData) -> pd.DataFrame:
        """The learned network on `adata`'s genes, best edge first: `source`, `target`, `score`, `weight` and more."""
        self._check_genes(adata)
        edges = self.fit_.network()
        return edges[edges["target"].isin(adata.var_names)].reset_index(drop=True)

    def _result_for(self, group: str) -> Result | None:
        """The result that applies to a new experiment's group; None if that group was skipped."""
        fit = self._fitted()
        return None if group in fit.skipped else fit.result(group if fit.grouped and group else None)

    def transform(self, adata: AnnData) -> pd.DataFrame:
        """Activity, samples x TFs. For a new experiment it is inferred with the learned gene parameters."""
        self._check_genes(adata)
        sources = pd.Index(self.fit_.sources)
        activity = np.zeros((adata.n_obs, len(sources)))
        for group, experiment in Experiment.by_group(adata).items():
            if (result := self._result_for(group)) is None:
                continue
            seen = result.info["fingerprint"] == experiment.fingerprint
            rows = adata.obs_names.get_indexer(result.samples if seen else experiment.samples)
            where = np.ix_(rows, sources.get_indexer(result.sources))
            activity[where] = result.activity if seen else self._transform(result, experiment)
        return pd.DataFrame(activity, index=adata.obs_names, columns=sources)

    def fit_transform(self, adata: AnnData, y: None = None) -> pd.DataFrame:
        """:meth:`fit`, then :meth:`transform`."""
        return self.fit(adata).transform(adata)

    @classmethod
    def from_adata(cls, adata: AnnData, key: str | None = None) -> Self:
        """The fitted estimator that `adata` stores: under `key`, else the default key, else the only one."""
        read_design(adata)
        if key is None and cls.default_key in store.stored_keys(adata, cls.__name__):
            key = cls.default_key
        fit = store.read_fit(adata, key, cls.__name__, whole=True)
        return cls(**fit.params)._adopt(fit)
