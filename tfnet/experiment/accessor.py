"""`adata.tfnet`."""

from __future__ import annotations

import html
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from anndata import AnnData, register_anndata_namespace

from tfnet.errors import StaleResultError, TfnetError, examples
from tfnet.experiment import store
from tfnet.experiment.design import LABEL_ROLES, Design, has_design, read_design
from tfnet.experiment.prior import read_prior
from tfnet.experiment.validation import validate

if TYPE_CHECKING:
    import xarray as xr


@register_anndata_namespace("tfnet")
class TfnetAccessor:
    """The design, prior and fits that an AnnData holds, as `adata.tfnet`.

    Where a method takes a `key`, it may be left out if only one fit is stored.

    Examples
    --------
    >>> import tfnet as tn
    >>> adata = tn.datasets.example()
    >>> adata.tfnet.to_xarray()["expression"].dims
    ('sample', 'gene')
    """

    def __init__(self, adata: AnnData) -> None:
        self._adata = adata

    @property
    def design(self) -> Design:
        """What :func:`tfnet.pp.setup` was told."""
        return read_design(self._adata)

    @property
    def prior(self) -> pd.DataFrame | None:
        """The prior's edges: `source`, `target`, `sign` (0 if unknown) and `confidence`. None without a prior."""
        return read_prior(self._adata)

    def keys(self) -> list[str]:
        """The keys of the stored fits."""
        return store.stored_keys(self._adata)

    def validate(self) -> None:
        """Raise :class:`~tfnet.TfnetError` unless the data, design, prior and stored fits agree."""
        validate(self._adata, self.design)
        read_prior(self._adata)
        for key in self.keys():
            store.read_fit(self._adata, key)

    def to_xarray(self, unstack: bool = False) -> xr.Dataset:
        """`expression` and `se` over `sample` and `gene`, with the design as coordinates.

        With `unstack`, the declared ones of group, condition, replicate and time become dimensions, and `repeat`
        if a time was measured twice. What was not sampled is NaN.
        """
        from tfnet.experiment.views import expression_dataset

        return expression_dataset(self._adata, unstack)

    def posterior(self, key: str | None = None, group: str | None = None) -> xr.DataTree:
        """A fit's draws in ArviZ's layout. Groups are fitted apart, so name one where there are several."""
        from tfnet.experiment.views import posterior_tree

        key = store.choose_key(self._adata, key)
        return posterior_tree(store.read_fit(self._adata, key).result(group), key)

    def activity(self, key: str | None = None) -> AnnData:
        """Samples x TFs activity, with the 95% interval in layers `low` and `high`.

        `obs` is the experiment's, plus `time_label`: an ordered category, as scanpy bins a numeric `groupby`.
        """
        fit, names = store.read_fit(self._adata, key), self._adata.obs_names
        frames = {part: fit.activity(names, f"activity_{part}") for part in ("low", "high")}
        times, position = np.unique(self.design.sample_table(self._adata.obs)["time"], return_inverse=True)
        labels = [f"{time:.12g} {self.design.time_unit}" for time in times]
        return AnnData(
            np.asarray(fit.activity(names)),
            obs=self._adata.obs.assign(time_label=pd.Categorical(np.array(labels)[position], labels, ordered=True)),
            var=pd.DataFrame(index=pd.Index(fit.sources)),
            layers={part: frame.to_numpy() for part, frame in frames.items() if frame is not None},
        )

    def network(self, key: str | None = None) -> pd.DataFrame:
        """A fit's edges on the present genes, best first."""
        return store.read_fit(self._adata, key).network()

    def summary(self) -> list[tuple[str, str]]:
        """The lines of the printed summary, as (topic, text)."""
        lines = [("data", f"{self._adata.n_obs:,} samples x {self._adata.n_vars:,} genes")]
        if not has_design(self._adata):
            return [*lines, ("design", "none: call tn.pp.setup")]
        try:
            return lines + self._design_lines() + self._result_lines()
        except TfnetError as error:
            return [*lines, ("invalid", str(error))]

    def _design_lines(self) -> list[tuple[str, str]]:
        design = self.design
        samples = validate(self._adata, design)
        times = np.unique(samples["time"])
        courses = sum(design.layout(members).n_courses for _, members in samples.groupby("group"))
        lines = [
            ("scale", f"{design.scale}, errors {f'in layer {design.se!r}' if design.se else 'to be estimated'}"),
            ("time", f"{len(times)} times from {times[0]:g} to {times[-1]:g} {design.time_unit}; courses: {courses}"),
        ]
        lines += [(role, examples(sorted(samples[role].unique()))) for role in LABEL_ROLES if getattr(design, role)]
        return lines + ([("control", repr(design.control))] if design.control else [])

    def _result_lines(self) -> list[tuple[str, str]]:
        try:
            prior = self.prior
            text = "none" if prior is None else f"{len(prior):,} edges of {prior['source'].nunique():,} TFs"
        except StaleResultError as error:
            text = str(error)
        lines = [("prior", text)]
        for key in self.keys():
            entry, stale = self._adata.uns[key], store.staleness(self._adata, key)
            sources = f"{examples(entry['sources'], 3)} (TFs: {len(entry['sources'])})"
            lines.append((f"fit {key!r}", f"{entry['estimator']}, {f'stale: {stale}' if stale else sources}"))
        return lines

    def __repr__(self) -> str:
        return "\n".join(["tfnet experiment", *(f"  {topic + ':':<14} {text}" for topic, text in self.summary())])

    def _repr_html_(self) -> str:
        rows = "".join(f"<tr><th>{html.escape(a)}</th><td>{html.escape(b)}</td></tr>" for a, b in self.summary())
        return f"<table><caption>tfnet experiment</caption>{rows}</table>"
