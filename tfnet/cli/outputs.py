"""Where a command's results go. Every path is checked before the work starts."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from anndata import AnnData

import tfnet as tn
from tfnet.errors import TfnetError

logger = logging.getLogger("tfnet")

TABLES = (".tsv", ".csv", ".txt")
OBJECTS = (".h5ad", ".zarr")
FITS = (*TABLES, *OBJECTS, ".html", ".pdf", ".xlsx", ".gmt", ".graphml")


class Outputs:
    """The files that the paths of ``--out`` stand for. A path with no ending is a folder that gets every file.

    Parameters
    ----------
    in_folder
        The names of the files in a folder. A single table is the first of these tables.
    endings
        The endings that this command can write.
    """

    def __init__(self, paths: Sequence[Path], force: bool, in_folder: Sequence[str], endings: Sequence[str]) -> None:
        from tfnet.io.source import format_suffix

        self._files: dict[Path, tuple[str, str]] = {}
        main_table = next((Path(name).stem for name in in_folder if name.endswith(".tsv")), "")
        for path in map(Path.expanduser, paths):
            ending = format_suffix(path) if format_suffix(path) in TABLES else path.suffix.lower()
            if ending in endings:
                self._files[path] = (ending, main_table)
            elif path.is_dir() or not ending[1:2].isalpha():
                self._files |= {path / name: (Path(name).suffix, Path(name).stem) for name in in_folder}
            else:
                raise TfnetError(f"Cannot write {path}: name a folder, or a file that ends in {', '.join(endings)}.")
        for path in self._files:
            if path.exists() and not force:
                raise TfnetError(f"{path} exists. Choose another name, or replace it with --force.")
            folder = next(parent for parent in path.absolute().parents if parent.exists())
            if not (folder.is_dir() and os.access(folder, os.W_OK)):
                raise TfnetError(f"Cannot write {path}: {folder} is not a folder that you may write to.")

    def __bool__(self) -> bool:
        return bool(self._files)

    def write(self, adata: AnnData | None, tables: Mapping[str, pd.DataFrame | None], key: str | None = None) -> None:
        """Write each file whole; the object first, as all else can be made from it."""
        for path, (ending, name) in sorted(self._files.items(), key=lambda file: file[1][0] not in OBJECTS):
            if ending in TABLES and tables[name] is None:
                path.unlink(missing_ok=True)  # under --force: an earlier run's table would pass for this one's
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            if ending in TABLES:
                tn.io.write_table(tables[name], path)
            elif ending in OBJECTS:
                tn.io.write(adata, path)
            elif ending == ".html":
                tn.report(adata, path, key)
            elif ending == ".pdf":
                from tfnet.reporting import write_figures

                write_figures(adata, path, key)
            else:
                (tn.io.write_excel if ending == ".xlsx" else tn.io.write_network)(adata, path, key)
            logger.info("Wrote %s", path)


def experiment_tables(adata: AnnData) -> dict[str, pd.DataFrame | None]:
    """An experiment as the plain tables that `tfnet.read` and `add_prior` take."""
    design = adata.tfnet.design

    def by_gene(layer: str | None) -> pd.DataFrame:
        table = adata.to_df(layer).T
        if (table % 1 == 0).all(axis=None):
            table = table.astype(int)
        if design.gene_symbols:
            table.insert(0, "symbol", adata.var[design.gene_symbols])
        return table.rename_axis("gene").reset_index()

    return {
        "expression": by_gene(design.layer),
        "samples": adata.obs.rename_axis("sample").reset_index(),
        "se": by_gene(design.se) if design.se else None,
        "prior": adata.tfnet.prior,
    }
