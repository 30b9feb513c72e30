"""Files in and out."""

from __future__ import annotations

import importlib
from typing import Any

# Loaded on first use: reading a table should not wait for the R reader or the writers.
_HOMES = {
    "atomic": "export",
    "read": "reader",
    "read_prior": "priors",
    "read_r": "r",
    "read_table": "tables",
    "samples_from_names": "sheets",
    "to_decoupler": "export_network",
    "write": "export",
    "write_excel": "export_excel",
    "write_network": "export_network",
    "write_table": "export",
}

__all__ = [*_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"tfnet.io.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'tfnet.io' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
