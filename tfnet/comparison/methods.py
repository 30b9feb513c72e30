"""The methods of a study: naming them, and telling them what a task allows."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.base import clone

from tfnet.comparison.task import Task
from tfnet.errors import TfnetError, examples
from tfnet.io.headers import find_column
from tfnet.io.source import load
from tfnet.io.tables import Table


def named_methods(methods: Any) -> dict[str, Any]:
    """Estimators and score tables by name, with files read."""
    if not isinstance(methods, Mapping):
        listed = list(methods) if isinstance(methods, list | tuple) else [methods]
        short = [Path(one).stem if isinstance(one, str | os.PathLike) else type(one).__name__ for one in listed]
        names = [
            " ".join(repr(one).split()) if short.count(name) > 1 and hasattr(one, "get_params") else name
            for name, one in zip(short, listed, strict=True)
        ]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise TfnetError(f"Several methods would be called {examples(repeated)}. Give a dict of name: method.")
        methods = dict(zip(names, listed, strict=True))
    if not methods:
        raise TfnetError("There is no method to compare. Give estimators, such as [tn.HVDMFit(), tn.Correlation()].")
    return {str(name): _checked(str(name), method) for name, method in methods.items()}


def _checked(name: str, method: Any) -> Any:
    if isinstance(method, str | os.PathLike):
        method = _read_scores(method)
    if isinstance(method, pd.DataFrame):
        if not {"target", "score"} <= set(method.columns):
            raise TfnetError(f"The table {name!r} has {examples(method.columns)}. It needs target and score columns.")
        return method
    if isinstance(method, type):
        raise TfnetError(f"{method.__name__} is a class. Give an estimator: {method.__name__}().")
    if not (hasattr(method, "fit") and hasattr(method, "predict")):
        raise TfnetError(f"{name!r} is no method. Give an estimator with fit and predict, or a table of scores.")
    return method


def _read_scores(path: str | os.PathLike[str]) -> pd.DataFrame:
    table = Table(load(path))
    names = [name.lower() for name in table.header]
    target, _ = (find_column(table.header, name, table.name) for name in ("target", "score"))
    numeric = [column for column, name in enumerate(names) if name in ("score", "weight")]
    text, values = table.split(numeric, label=target)
    return text.rename(columns=names.__getitem__).assign(**{names[c]: v for c, v in zip(numeric, values, strict=True)})


def for_task(method: Any, task: Task, random_state: int | None) -> Any:
    """A table's rows for this task, or an unfitted estimator with the task's values where it had None."""
    if isinstance(method, pd.DataFrame):
        return method[method["task"].astype(str) == task.name] if "task" in method else method
    if not hasattr(method, "get_params"):
        return method
    estimator = clone(method)
    own, told = estimator.get_params(deep=False), task.arguments() | {"random_state": random_state}
    if own.get("targets") is not None and set(own["targets"]) != set(task.targets or ()):
        told.pop("anchor", None)  # it belongs to the task's training genes
    return estimator.set_params(**{name: value for name, value in told.items() if own.get(name, False) is None})


def own_targets(method: Any) -> list[str]:
    """The training genes that an estimator brought with it."""
    targets = None if isinstance(method, pd.DataFrame) else getattr(method, "targets", None)
    return [] if targets is None else [targets] if isinstance(targets, str) else list(targets)
