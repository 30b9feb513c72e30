"""`tn.read` against `pandas.read_csv` on the same files, in CPU time."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import tfnet as tn
from benchmarks.common import print_table, timed


def write_table(path, n_rows, n_columns, cells, delimiter="\t", annotate=False):
    """A table whose rows are drawn from 500 distinct ones, which is quick to write and no quicker to read."""
    rng = np.random.default_rng(0)
    rows = [delimiter.join(cells(rng, n_columns)) for _ in range(min(500, n_rows, 10**6 // n_columns))]
    note = f'"a protein, putative"{delimiter}' if annotate else ""
    with path.open("w") as file:
        print("gene", *["description"] * annotate, *(f"s{i}" for i in range(n_columns)), sep=delimiter, file=file)
        for row in range(n_rows):
            file.write(f"g{row}{delimiter}{note}{rows[row % len(rows)]}\n")


def counts(rng, n):
    return map(str, rng.lognormal(3, 2, n).astype(int))


def decimals(rng, n):
    return (f"{value:.4f}" if rng.random() > 0.1 else "NA" for value in rng.normal(8, 2, n))


def full_precision(rng, n):
    return map(str, rng.normal(8, 2, n))


def decimal_commas(rng, n):
    return (cell.replace(".", ",") for cell in decimals(rng, n))


# Name: shape, cells, how the file is written, and what pandas must be told.
CASES = {
    "Counts": ((60_000, 500), counts, {}, {"sep": "\t"}),
    "Decimals, 10% missing": ((60_000, 500), decimals, {}, {"sep": "\t"}),
    "Decimals, 16 digits": ((60_000, 500), full_precision, {}, {"sep": "\t"}),
    "Semicolons, decimal commas": ((60_000, 500), decimal_commas, {"delimiter": ";"}, {"sep": ";", "decimal": ","}),
    "CSV with quoted descriptions": ((60_000, 500), counts, {"delimiter": ",", "annotate": True}, {}),
    "Counts, genes in columns": ((500, 60_000), counts, {}, {"sep": "\t"}),
    "Counts, a tenth of the genes": ((6_000, 500), counts, {}, {"sep": "\t"}),
    "Counts, a tenth of the samples": ((60_000, 50), counts, {}, {"sep": "\t"}),
}


def reading(cases=CASES, repeats=3):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.txt")
        for name, ((n_rows, n_columns), cells, written, told) in cases.items():
            write_table(path, n_rows, n_columns, cells, **written)
            wide = n_rows < n_columns
            sheet = pd.DataFrame({"sample": [f"{'g' if wide else 's'}{i}" for i in range(min(n_rows, n_columns))]})
            calls = partial(tn.read, path, sheet), partial(pd.read_csv, path, index_col=0, **told)
            ours, theirs = np.min([[timed(call)[1] for call in calls] for _ in range(1 if wide else repeats)], axis=0)
            shape = f"{n_rows:,} x {n_columns:,}"
            yield {"Table": name, "Shape": shape, "tn.read (s)": ours, "read_csv (s)": theirs, "Ratio": ours / theirs}


if __name__ == "__main__":
    print_table("Reading a table", reading(), digits=2)
