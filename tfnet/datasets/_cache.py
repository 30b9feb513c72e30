"""The public files: where they come from, and a hash-checked cache of them."""

from __future__ import annotations

import os
from importlib.resources import files
from pathlib import Path

import pandas as pd
import pooch

from tfnet.errors import TfnetError


class DataUnavailableError(TfnetError):
    """A public file is not in the cache and cannot be downloaded. The message says which to put where."""


def registry() -> pd.DataFrame:
    """The public files that the loaders use, with each one's licence, citation, SHA-256 and address.

    Examples
    --------
    >>> import tfnet as tn
    >>> tn.datasets.registry().loc["HVDMexample.rda", "licence"]
    'GPL-2'
    """
    with files("tfnet.bundled").joinpath("registry.tsv").open("rb") as table:
        return pd.read_csv(table, sep="\t", index_col="file")


def cache_folder() -> Path:
    """The folder that ``TFNET_DATA`` names, or else the user's cache folder for tfnet.

    Examples
    --------
    >>> import tfnet as tn
    >>> tn.datasets.cache_folder().is_absolute()
    True
    """
    return Path(os.environ.get("TFNET_DATA") or pooch.os_cache("tfnet")).expanduser().absolute()


def fetch(*names: str) -> list[Path]:
    """The paths of these files, after downloading any that is missing or damaged. Whole files need no writing."""
    folder, sources = cache_folder(), registry()
    wanted = [name for name in names if not _is_whole(folder / name, sources.at[name, "sha256"])]
    while wanted:
        source = sources.loc[wanted[0]]
        try:
            pooch.retrieve(source["url"], source["sha256"], fname=wanted[0], path=folder, progressbar=True)
        except (OSError, ValueError) as error:  # requests' errors are OSErrors; a wrong hash is a ValueError
            raise DataUnavailableError(_advice(sources.loc[wanted], folder, error)) from error
        wanted.pop(0)
    return [folder / name for name in names]


def _is_whole(path: Path, sha256: str) -> bool:
    try:
        return pooch.file_hash(str(path)) == sha256
    except OSError:
        return False


def _advice(wanted: pd.DataFrame, folder: Path, error: Exception) -> str:
    if isinstance(error, ValueError):
        cause = "the download was damaged (its SHA-256 is wrong), so it was deleted"
    elif isinstance(error, PermissionError) or error.__class__.__module__ == "builtins":
        cause = f"the cache cannot be written ({error})"
    else:
        cause = f"the download failed ({type(error).__name__})"
    lines = [
        f"Cannot get {wanted.index[0]}: {cause}. Download these yourself, or set TFNET_DATA to a folder with them:"
    ]
    for name, url in wanted["url"].items():
        note = ", in place of the damaged copy" if os.path.exists(folder / name) else ""  # noqa: PTH110
        lines.append(f"  {url}\n    save as {folder / name}{note}")
    return "\n".join(lines)
