"""The errors and warnings that tfnet raises for its users."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from itertools import islice
from types import ModuleType


class TfnetError(ValueError):
    """Input that tfnet cannot use. The message names the cause and the fix."""


class NoSignalError(TfnetError):
    """The data are valid, but hold no response for the method to fit."""


class StaleResultError(TfnetError):
    """A stored result no longer matches the samples or genes of its object."""


class MissingExtraError(TfnetError, ImportError):
    """An optional dependency is not installed."""


class TfnetWarning(UserWarning):
    """Something about the data that bears on how to read the results."""


def examples(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, quoted, for a message."""
    first = [repr(str(name)) for name in islice(names, limit + 1)]
    return ", ".join(first[:limit]) + (", ..." if len(first) > limit else "")


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f'This needs {module}, which is not installed. In the tfnet folder, run: pip install ".[{extra}]"'
        ) from error
