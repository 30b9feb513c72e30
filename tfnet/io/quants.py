"""A folder of Salmon or kallisto results, summed to genes."""

from __future__ import annotations

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from tfnet.errors import TfnetError, TfnetWarning, examples
from tfnet.io.assembly import Options, annotation_frame, assemble
from tfnet.io.headers import find_column, names_genes
from tfnet.io.source import PathLike, load
from tfnet.io.tables import Table, read_table

# The columns of transcripts, counts, TPM and effective lengths.
_COLUMNS = {
    "quant.sf": ("Name", "NumReads", "TPM", "EffectiveLength"),
    "abundance.tsv": ("target_id", "est_counts", "tpm", "eff_length"),
}


def read_quants(folder: Path, tx2gene: PathLike | pd.DataFrame | None, options: Options) -> AnnData:
    """Estimated counts in `X`, with layers `tpm` and `length` (effective, weighted by abundance)."""
    files = _result_files(folder)
    if tx2gene is None:
        raise TfnetError(
            f"{folder} holds results per transcript. To sum them to genes, give tx2gene=, a table with a column of "
            "transcript ids and a column of gene ids."
        )
    transcripts, first = _read_result(files[0])
    gene_of, var = _genes_of(transcripts, tx2gene)
    known = np.flatnonzero(gene_of >= 0)
    summing = sparse.csr_array((np.ones(len(known)), (gene_of[known], known)), shape=(len(var), len(transcripts)))
    n_transcripts = summing.sum(axis=1)

    counts, tpm, length = np.empty((3, len(files), len(var)))
    reads = 0.0
    for row, file in enumerate(files):
        names, values = _read_result(file) if row else (transcripts, first)
        if not names.equals(transcripts):
            order = names.get_indexer(transcripts)
            if len(names) != len(transcripts) or (order < 0).any():
                raise TfnetError(
                    f"{file} and {files[0]} list different transcripts. One may be truncated; otherwise quantify "
                    "all samples against one index."
                )
            values = values[:, order]
        reads += values[0].sum()
        counts[row], tpm[row] = summing @ values[0], summing @ values[1]
        length[row] = summing @ values[2] / n_transcripts
        np.divide(summing @ (values[1] * values[2]), tpm[row], out=length[row], where=tpm[row] > 0)

    if len(known) < len(transcripts):
        lost = 1 - counts.sum() / reads if reads else 0
        message = (
            f"tx2gene lacks {len(transcripts) - len(known):,} of {len(transcripts):,} transcripts, with {lost:.1%} of "
            f"the reads: {examples(transcripts[gene_of < 0], 3)}."
        )
        if lost > 0.5:
            raise TfnetError(f"{message} Use the annotation that the index was built from.")
        warnings.warn(f"{message} They are left out.", TfnetWarning, stacklevel=3)
    obs = annotation_frame(pd.DataFrame(), _sample_names(folder, files))
    return assemble(counts, obs, var, folder.name, options, {"tpm": tpm, "length": length})


def _result_files(folder: Path) -> list[Path]:
    for depth in ("*", "*/*"):
        if files := sorted(f for name in _COLUMNS for end in ("", ".gz") for f in folder.glob(f"{depth}/{name}{end}")):
            return files
    raise TfnetError(
        f"{folder} is a folder, but neither a zarr store nor Salmon or kallisto results. Those have a folder for each "
        "sample that holds quant.sf or abundance.tsv."
    )


def _sample_names(folder: Path, files: list[Path]) -> list[str]:
    """The folder's name, at the first level where all differ."""
    levels = list(zip(*(file.relative_to(folder).parent.parts for file in files), strict=True))
    return list(next((level for level in levels if len(set(level)) == len(files)), levels[0]))


def _read_result(file: Path) -> tuple[pd.Index, np.ndarray]:
    table = Table(replace(load(file), name=f"{file.parent.name}/{file.name}"), decimal=".")
    label, *numeric = (find_column(table.header, name, table.name) for name in _COLUMNS[file.name.removesuffix(".gz")])
    text, values = table.split(numeric, label)
    names = pd.Index(text[label], dtype=object)
    if not names.is_unique:
        raise TfnetError(f"{table.name} has duplicate transcripts: {examples(names[names.duplicated()])}.")
    return names, values


def _unversioned(names: pd.Index) -> pd.Index:
    """Ids without GENCODE's further fields, and without a version."""
    return names.str.replace(r"(\.\d+)?(\|.*)?$", "", n=1, regex=True)


def _positions(transcripts: pd.Index, keys: pd.Index, genes: pd.Series) -> np.ndarray:
    """Each transcript's row in tx2gene, or -1. Versions are ignored only where that points at one gene."""
    found = np.full(len(transcripts), -1)
    for exact in (True, False):
        left = np.flatnonzero(found < 0)
        if not len(left):
            break
        ours, theirs = (transcripts[left], keys) if exact else (_unversioned(transcripts[left]), _unversioned(keys))
        pairs = pd.DataFrame({"key": theirs, "gene": genes.to_numpy()}).drop_duplicates()
        torn = pairs["key"].duplicated(keep=False)
        if exact and ours.isin(pairs["key"][torn]).any():
            raise TfnetError(f"tx2gene gives several genes for {examples(pairs['key'][torn].unique())}. Keep one each.")
        rows = np.append(pairs.index[~torn], -1)
        found[left] = rows[pd.Index(pairs["key"][~torn]).get_indexer(ours)]
    return found


def _genes_of(transcripts: pd.Index, tx2gene: PathLike | pd.DataFrame) -> tuple[np.ndarray, pd.DataFrame]:
    """Each transcript's position among the genes (or -1), and the genes' table."""
    if isinstance(tx2gene, pd.DataFrame):
        table = tx2gene.reset_index(drop=isinstance(tx2gene.index, pd.RangeIndex), allow_duplicates=True)
        titles = [str(title) for title in table.columns]
        table = table.astype(object).where(table.notna(), "").map(str).set_axis(range(len(titles)), axis=1)
    else:
        table = read_table(tx2gene, header=False)  # a header, if there is one, is a row that matches no transcript
        titles = list(table.iloc[0])
    if table.shape[1] < 2 or table.empty:
        raise TfnetError("tx2gene needs a column of transcript ids and a column of gene ids.")
    some = _unversioned(transcripts[:: max(len(transcripts) // 2000, 1)])
    overlap = [some.isin(_unversioned(pd.Index(cells, dtype=object))).sum() for _, cells in table.items()]
    if not any(overlap):
        raise TfnetError(
            f"tx2gene ({examples(table.iloc[-1], 3)}) names none of the transcripts ({examples(transcripts, 3)}). "
            "Use the annotation that the index was built from."
        )
    key = int(np.argmax(overlap))
    others = [column for column in table if column != key and titles[column]] or [int(key == 0)]
    is_symbol = {
        c: names_genes(titles[c]) and any(word in titles[c].lower() for word in ("name", "symbol")) for c in others
    }
    headed = [column for column in others if names_genes(titles[column]) and "transcript" not in titles[column].lower()]
    gene, *rest = sorted(headed, key=is_symbol.__getitem__) or others
    table = table[~table[gene].isin(["", "NA"])]
    rows = _positions(transcripts, pd.Index(table[key], dtype=object), table[gene])
    if (rows < 0).all():
        raise TfnetError(f"tx2gene gives no single gene for any of the transcripts ({examples(transcripts, 3)}).")
    gene_of = np.full(len(rows), -1)
    gene_of[rows >= 0], genes = pd.factorize(table[gene].to_numpy()[rows[rows >= 0]])
    symbols = [column for column in rest if is_symbol[column] or not headed][:1]
    facts = table.drop_duplicates(gene).set_index(gene).loc[genes, symbols]
    return gene_of, annotation_frame(facts.set_axis(["symbol"][: len(symbols)], axis=1), genes)
