"""Finished runs on disk, named by all that they depend on."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import sysconfig
import zipfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.comparison.runs import Outcome, Run
from tfnet.errors import TfnetError
from tfnet.experiment.design import read_design
from tfnet.io.export import atomic

_ENGINES = ("numpy", "scipy", "scikit-learn", "minisom")
_INSTALLED = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


class Cache:
    """A folder with one ``.npz`` file for each run that succeeded. It holds no pickle."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise TfnetError(f"Cannot use {folder} as the cache: {error.strerror}. Give a folder.") from error
        self._code = _CodeDigest()
        self._shared = [self._code.of(sys.modules["tfnet"], set()), [version(name) for name in _ENGINES]]
        self._data: dict[int, str] = {}

    def path(self, run: Run) -> Path:
        """Where the run belongs: elsewhere after any change of data, split, parameters or code."""
        split = run.split
        if id(split.blank) not in self._data:
            self._data[id(split.blank)] = _data_digest(split.blank)
        prior = None if split.prior is None else split.prior.to_csv(index=False)
        asked = ["\n".join(split.genes), list(run.sources), run.sign, run.with_activity]
        parts = [self._shared, self._data[id(split.blank)], prior, asked, self._code.of(run.method, set())]
        return self.folder / f"{joblib.hash(parts, 'sha1')}.npz"

    @staticmethod
    def load(path: Path) -> Outcome | None:
        """The stored outcome; None if there is none, or it is damaged."""
        try:
            with path.open("rb") as file, np.load(file) as stored:
                return Outcome(**{name: stored[name][()] for name in stored})
        except (OSError, ValueError, EOFError, zipfile.BadZipFile):
            return None

    @staticmethod
    def save(path: Path, outcome: Outcome) -> None:
        arrays: dict[str, Any] = {name: value for name, value in vars(outcome).items() if value is not None}
        with atomic(path) as temporary:
            np.savez(temporary, **arrays)


def _data_digest(adata: AnnData) -> str:
    matrices = [adata.X, *(adata.layers[name] for name in sorted(filter(None, adata.layers)))]
    return joblib.hash([matrices, adata.obs.to_csv(), adata.var.to_csv(), repr(read_design(adata))], "sha1")


class _CodeDigest:
    """Describes an estimator by its parameters and the code that it reaches, in a file or in a notebook."""

    def __init__(self) -> None:
        self._packages: dict[str, Any] = {}

    def of(self, thing: Any, seen: set[int]) -> Any:
        if isinstance(thing, ModuleType):
            return self._package(thing.__name__)
        if isinstance(thing, type | FunctionType):
            return self._definition(thing, seen)
        if isinstance(thing, CodeType):
            return [thing.co_code, thing.co_names, self.of(thing.co_consts, seen)]
        if isinstance(thing, Mapping):
            return [[repr(key), self.of(value, seen)] for key, value in thing.items()]
        if isinstance(thing, list | tuple):
            return [self.of(value, seen) for value in thing]
        if isinstance(thing, set | frozenset):
            return sorted(map(repr, thing))
        if isinstance(thing, pd.DataFrame | pd.Series | pd.Index):
            return pd.DataFrame(thing).to_csv()
        if isinstance(thing, functools.partial):
            return self.of([thing.func, thing.args, thing.keywords], seen)
        if isinstance(thing, property | functools.cached_property):
            return self.of(thing.fget if isinstance(thing, property) else thing.func, seen)
        if inspect.ismethod(thing) or isinstance(thing, staticmethod | classmethod):
            return self.of([thing.__func__, getattr(thing, "__self__", None)], seen)
        if hasattr(thing, "get_params") or (hasattr(thing, "__dict__") and not _is_library(type(thing).__module__)):
            if id(thing) in seen:
                return "itself"
            state = thing.get_params(deep=False) if hasattr(thing, "get_params") else vars(thing)
            return self.of([type(thing), state], seen | {id(thing)})
        try:
            return joblib.hash(thing)
        except Exception:  # an open file or a lock, which has no content to go by
            return type(thing).__qualname__

    def _definition(self, thing: type | FunctionType, seen: set[int]) -> Any:
        module = thing.__module__ or "__main__"
        parts = [module, thing.__qualname__, self._package(module)]
        if id(thing) in seen or _is_library(module) or module.partition(".")[0] == "tfnet":
            return parts
        seen.add(id(thing))
        if isinstance(thing, type):
            fixed: list[Any] = list(thing.__bases__)
            named = {name: value for name, value in vars(thing).items() if callable(value) or name[:2] != "__"}
        else:
            fixed = [thing.__code__, thing.__defaults__, thing.__kwdefaults__]
            fixed += [cell.cell_contents for cell in thing.__closure__ or ()]
            named = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
        # A module's constants are in its file. A script's or a notebook's are only in memory.
        if module != "__main__" and hasattr(sys.modules.get(module), "__file__"):
            named = {name: value for name, value in named.items() if callable(value) or inspect.ismodule(value)}
        return [*parts, self.of([fixed, named], seen)]

    def _package(self, module: str) -> Any:
        """A library's version, or the source of the user's package or of tfnet."""
        name = module.partition(".")[0]
        if name not in self._packages:
            top = sys.modules.get(name)
            if name != "tfnet" and (name == "__main__" or _is_library(name)):
                self._packages[name] = [name, str(getattr(top, "__version__", ""))]
            else:
                files = [file for folder in getattr(top, "__path__", []) for file in sorted(Path(folder).rglob("*.py"))]
                files = files or [Path(getattr(top, "__file__", None) or "")]
                self._packages[name] = joblib.hash([file.read_bytes() for file in files if file.is_file()])
        return self._packages[name]


def _is_library(module: str) -> bool:
    name = module.partition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and (name in sys.stdlib_module_names or file.startswith(tuple(_INSTALLED)))


def _names(code: CodeType) -> list[str]:
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names(constant)]
    return [*code.co_names, *inner]
