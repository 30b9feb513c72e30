"""Writing files whole or not at all."""

from __future__ import annotations

import io
import os
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata import AnnData

from tfnet.errors import TfnetError, examples
from tfnet.experiment import store
from tfnet.io.source import PathLike, format_suffix

TABLE_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_ZARR_MARKS = (".zgroup", "zarr.json")


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path of the same name. It replaces `path` only if the block ends without an error.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> path = pathlib.Path(tempfile.mkdtemp(), "notes.txt")
    >>> with atomic(path) as temporary:
    ...     _ = temporary.write_text("whole")
    >>> path.read_text()
    'whole'
    """
    given = as_path(path)
    try:
        if given.exists() and not (given.is_file() or given.is_dir()):  # a pipe or a terminal has no old content
            yield given
            return
        target = given.resolve()
        if target.exists() and not os.access(target, os.W_OK):
            raise TfnetError(f"{path} is read-only. Choose another name.")
        # A folder is replaced with all that is in it, so only a zarr store may be.
        if target.is_dir() and not _is_replaceable(target, given.suffix):
            raise TfnetError(f"{path} is a folder with other content. Choose another name.")
        if not target.parent.is_dir():
            raise TfnetError(f"Cannot write {path}: the folder {given.parent} does not exist. Create it first.")
        with tempfile.TemporaryDirectory(prefix=".tfnet-", dir=target.parent, ignore_cleanup_errors=True) as scratch:
            temporary = Path(scratch, given.name)
            yield temporary
            _put_in_place(temporary, target)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        raise TfnetError(f"Cannot write {path}: {reason}. Any earlier file of that name is unchanged.") from error


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TfnetError(f"Expected the path to write to, but got a {type(path).__name__}.")
    return Path(path).expanduser()


def _is_replaceable(folder: Path, suffix: str) -> bool:
    names = {entry.name for entry in folder.iterdir()}
    return suffix.lower() == ".zarr" and (not names or not names.isdisjoint(_ZARR_MARKS))


def _put_in_place(new: Path, target: Path) -> None:
    if new.is_file():
        with new.open("r+b") as stream:  # some file systems report a full disk only now
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, new)
    if not target.is_dir():
        new.replace(target)
        return
    old = new.with_name(f"{new.name}.old")
    try:
        target.rename(old)
        new.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)


def write_table(table: pd.DataFrame, path: PathLike, *, index: bool = False) -> None:
    """Write a table as ``.tsv``, ``.txt`` or ``.csv``, compressed if the name says so. An old file survives a failure.

    Examples
    --------
    >>> import pathlib, tempfile, tfnet as tn
    >>> path = pathlib.Path(tempfile.mkdtemp(), "prior.csv.gz")
    >>> tn.io.write_table(tn.datasets.example().tfnet.prior, path)
    """
    suffix = format_suffix(as_path(path))
    if suffix not in ("", *TABLE_SEPARATORS):
        raise TfnetError(f"Cannot write a table as {path}: end the name with one of {examples(TABLE_SEPARATORS)}.")
    with atomic(path) as temporary:
        table.to_csv(temporary, sep=TABLE_SEPARATORS.get(suffix, "\t"), index=index, lineterminator="\n")


def write(adata: AnnData, path: PathLike) -> None:
    """Save an experiment with its prior and fits as ``.h5ad`` or ``.zarr``. An old file survives a failure.

    Unlike ``adata.write_h5ad``, this leaves `adata` as it is and writes only types that R's readers take. It also
    copies each fit's activity into the file's ``obs``, as ``<key>_activity_<TF>``, for R's ``colData``.

    Examples
    --------
    >>> import pathlib, tempfile, tfnet as tn
    >>> path = pathlib.Path(tempfile.mkdtemp(), "example.h5ad")
    >>> tn.io.write(tn.datasets.example(), path)
    >>> tn.read(path).tfnet.design.scale
    'counts'
    """
    if not isinstance(adata, AnnData):
        raise TfnetError(f"write takes an AnnData object first, not {type(adata).__name__}. For a table: write_table.")
    suffix = as_path(path).suffix.lower()
    if suffix not in (".h5ad", ".zarr"):
        raise TfnetError(f"Cannot write an experiment as {path}: end the name with .h5ad or .zarr.")
    portable = _portable(adata)
    with atomic(path) as temporary, anndata.settings.override(allow_write_nullable_strings=False):
        try:
            (_write_h5ad if suffix == ".h5ad" else _write_zarr)(portable, temporary)
        except OSError:
            raise
        except Exception as error:  # anndata and HDF5 raise errors of many kinds; a note names the entry
            reason = " ".join([str(error), *getattr(error, "__notes__", [])])
            raise TfnetError(f"Cannot write {path}: {reason}. Any earlier file of that name is unchanged.") from error


def _write_h5ad(adata: AnnData, path: Path) -> None:
    # Built in memory, because HDF5 can crash the interpreter when a write to the disk fails.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        anndata.io.write_elem(file, "/", adata)
        for name in [name for name in file if file[name].attrs.get("encoding-type") == "null"]:
            del file[name]
    path.write_bytes(image.getvalue())


def _write_zarr(adata: AnnData, path: Path) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Writing zarr v2")  # news of a later default
        adata.write_zarr(path)


def _portable(adata: AnnData) -> AnnData:
    """A copy that shares the matrices."""
    adata = adata.to_memory() if adata.isbacked else adata
    slots = {
        slot: _plain({name: value for name, value in getattr(adata, slot).items() if name is not None})
        for slot in ("uns", "obsm", "varm", "obsp", "varp", "layers")
    }
    raw = None if adata.raw is None else {"X": adata.raw.X, "var": _plain(adata.raw.var), "varm": dict(adata.raw.varm)}
    return AnnData(adata.X, obs=_plain(store.obs_with_activity(adata)), var=_plain(adata.var), raw=raw, **slots)


def _plain(value: Any) -> Any:
    """The value without None or pandas' nullable types, at which R's readers stop."""
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, np.ndarray) and value.dtype == np.int64 and not value.size:
        return value.astype(np.int32)  # rhdf5 fails on an empty array of 64-bit integers
    if not isinstance(value, pd.DataFrame):
        return value
    index = value.index.astype(object) if isinstance(value.index.dtype, pd.StringDtype) else value.index
    plain = pd.DataFrame({at: _plain_column(value.iloc[:, at]) for at in range(value.shape[1])}, range(len(value)))
    return plain.set_axis(index).set_axis([str(name) for name in value.columns], axis=1)


def _plain_column(column: pd.Series) -> Any:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array
    if column.dtype == object:
        column = column.convert_dtypes()
    if column.dtype.kind in "biuf":
        if isinstance(column.dtype, np.dtype):
            return column.to_numpy()
        return column.to_numpy(float, na_value=np.nan) if column.hasnans else column.to_numpy(column.dtype.numpy_dtype)
    text = column.astype(str).to_numpy(dtype=object)
    # Of the types that R reads, only a factor has missing text.
    return pd.Categorical(np.where(column.isna(), None, text)) if column.hasnans else text
