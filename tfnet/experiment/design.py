"""The declaration of an experiment, and where it is kept."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError
from tfnet.experiment.times import parse_times
from tfnet.models.layout import Layout, codes

FORMAT_VERSION = 1
DESIGN_KEY = "tfnet"
HOURS_PER_UNIT = {"s": 1 / 3600, "min": 1 / 60, "h": 1.0, "d": 24.0}
SCALES = ("counts", "linear", "log2", "log1p", "log2_ratio")
LABEL_ROLES = ("group", "condition", "replicate", "batch")


@dataclass(frozen=True)
class Design:
    """The arguments of :func:`tfnet.pp.setup`."""

    time: str
    time_unit: str
    scale: str
    replicate: str | None = None
    condition: str | None = None
    control: str | None = None
    batch: str | None = None
    group: str | None = None
    layer: str | None = None
    se: str | None = None
    gene_symbols: str | None = None
    size_factors: str | None = None
    cell_counts: str | None = None

    def declared(self) -> dict[str, str]:
        """The options that were given."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def spelled_as_in(self, adata: AnnData) -> Design:
        """This design, with column names that differ from `adata`'s only in letter case spelled as there."""
        spelled = {}
        for role in ("time", *LABEL_ROLES, "size_factors", "cell_counts", "gene_symbols"):
            name, columns = getattr(self, role), adata.var if role == "gene_symbols" else adata.obs
            alike = [column for column in columns if isinstance(name, str) and str(column).lower() == name.lower()]
            if len(alike) == 1:
                spelled[role] = alike[0]
        return replace(self, **spelled)

    def sample_table(self, obs: pd.DataFrame) -> pd.DataFrame:
        """Numeric `time` and the text labels of each role; an undeclared role's label is empty."""
        table = pd.DataFrame({"time": parse_times(obs[self.time], self.time_unit)}, index=obs.index)
        for role in LABEL_ROLES:
            column = getattr(self, role)
            table[role] = "" if column is None else obs[column].astype(str).to_numpy(dtype=object)
        return table

    def layout(self, samples: pd.DataFrame) -> Layout:
        """The rows of a :meth:`sample_table`, as the models take them."""
        condition, replicate, batch = (
            codes(samples[role].to_numpy(dtype=str)) for role in ("condition", "replicate", "batch")
        )
        control = samples["condition"].to_numpy(dtype=object) == self.control
        time = samples["time"].to_numpy(dtype=np.float64)
        return Layout(time, condition, replicate, batch, control, HOURS_PER_UNIT[self.time_unit])


def check_format(version: int) -> None:
    if version > FORMAT_VERSION:
        raise TfnetError(
            f"This object is in tfnet's format {version}, and this release reads up to {FORMAT_VERSION}. "
            "Upgrade tfnet to open it."
        )


def has_design(adata: AnnData) -> bool:
    return "design" in adata.uns.get(DESIGN_KEY, {})


def read_design(adata: AnnData) -> Design:
    if not isinstance(adata, AnnData):
        raise TfnetError(f"Expected an AnnData object, not {type(adata).__name__}. Read a table with tn.read().")
    if not has_design(adata):
        raise TfnetError(
            "This AnnData has no design. Call tn.pp.setup(adata, time=..., time_unit=..., scale=...) first. "
            "anndata.concat drops the design and leaves earlier results stale: set up and fit again after it."
        )
    check_format(int(adata.uns[DESIGN_KEY]["format_version"]))
    return Design(**json.loads(adata.uns[DESIGN_KEY]["design"]))


def write_design(adata: AnnData, design: Design) -> None:
    adata.uns[DESIGN_KEY] = {"format_version": FORMAT_VERSION, "design": json.dumps(design.declared())}
