"""Transcription-factor activity and targets from gene-expression time courses."""

from __future__ import annotations

import importlib
from importlib.metadata import version
from typing import Any

from tfnet.errors import NoSignalError, StaleResultError, TfnetError, TfnetWarning
from tfnet.experiment.accessor import TfnetAccessor

__version__ = version("tfnet")

# Loaded on first use, so that `import tfnet` costs little more than `import anndata`.
_MODULES = ("comparison", "datasets", "estimators", "io", "pl", "pp", "reporting", "simulation", "tl")
_HOMES = {
    "HVDMFit": "estimators.hvdm",
    "PTMMFit": "estimators.ptmm",
    "ClusterBaseline": "estimators.cluster",
    "Correlation": "estimators.correlation",
    "Decoupler": "estimators.decoupler",
    "FoldChange": "estimators.fold_change",
    "RegulonSize": "estimators.regulon_size",
    "Task": "comparison",
    "compare": "comparison",
    "read": "io",
    "report": "reporting",
    "simulate": "simulation",
}

__all__ = ["NoSignalError", "StaleResultError", "TfnetAccessor", "TfnetError", "TfnetWarning", *_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"tfnet.{name}")
    if name in _HOMES:
        return getattr(importlib.import_module(f"tfnet.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tfnet' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
