"""Whatever a file holds, reading gives the values that were written or a tfnet error."""

import contextlib
import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_read_formats import FEATURE_COUNTS, GCT, SERIES, quantify
from test_read_tables import CELLS, SHEET, joined, long_rows, workbook

import tfnet as tn

pytestmark = pytest.mark.filterwarnings("ignore::tfnet.TfnetWarning")

SOFT = (
    "^DATASET = GDS1\n^SUBSET = GDS1_1\n!subset_description = 0 h\n!subset_sample_id = GSM1,GSM2\n!subset_type = time\n"
    "^DATASET = GDS1\n#GSM1 = a\n!dataset_table_begin\nID_REF\tIDENTIFIER\tGSM1\tGSM2\na\tA\t1\t2\n!dataset_table_end\n"
)
LONG = joined(long_rows(["gene", "sample", "value", "time", "alias", "se"])[:9])
SEEDS = [joined(), joined(delimiter=";"), joined(delimiter=" "), LONG, FEATURE_COUNTS, GCT, SERIES, SOFT]
PIECES = [*'\t\n\r,;"# .-01|!^=\0\x0c٣²', "", "NA", "gene", "time", "1e999", "True", "1,234", "9" * 30, '""', "\n\n"]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from([0, 0, 1, 2, 5, 30, 999]), st.sampled_from(PIECES)), max_size=6
)


def damaged(text, edits):
    for place, length, piece in edits:
        start = place % (len(text) + 1)
        text = text[:start] + piece + text[start + length :]
    return text


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    (folder / "clean.csv").write_text(joined())
    (folder / "sheet.csv").write_text(SHEET)
    (folder / "map.csv").write_text("T1,G1\nT2,G1\nT3,G2\n")
    quantify(folder / "quants", "salmon")
    return folder


def read_or_refuse(*args, **options):
    with contextlib.suppress(tn.TfnetError):
        adata = tn.read(*args, **options)
        assert adata.X.dtype == float and min(adata.shape) > 0
        assert adata.obs_names.is_unique and adata.var_names.is_unique


@settings(max_examples=400)
@given(
    st.sampled_from(SEEDS), EDITS, st.booleans(), st.sampled_from([{}, {"genes_in": "columns"}, {"duplicates": "sum"}])
)
def test_damaged_tables(folder, seed, edits, with_sheet, options):
    (folder / "file.txt").write_bytes(damaged(seed, edits).encode())
    read_or_refuse(folder / "file.txt", folder / "sheet.csv" if with_sheet else None, **options)


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map(lambda pieces: "".join(pieces).encode()) | st.binary())
def test_arbitrary_content_in_every_role(folder, content):
    (folder / "file.txt").write_bytes(content)
    read_or_refuse(folder / "file.txt")
    read_or_refuse(folder / "clean.csv", folder / "file.txt")
    read_or_refuse(folder / "quants", tx2gene=folder / "file.txt")


@settings(max_examples=100)
@given(st.sampled_from([SHEET, SERIES, SOFT]), EDITS)
def test_damaged_sheets(folder, seed, edits):
    (folder / "file.txt").write_bytes(damaged(seed, edits).encode())
    read_or_refuse(folder / "clean.csv", folder / "file.txt", subset=True)


@settings(max_examples=50)
@given(EDITS)
def test_damaged_salmon_results(folder, edits):
    clean = (folder / "quants/01/quant.sf").read_text()
    (folder / "broken/01").mkdir(parents=True, exist_ok=True)
    (folder / "broken/01/quant.sf").write_bytes(damaged(clean, edits).encode())
    read_or_refuse(folder / "broken", tx2gene=folder / "map.csv")


@given(st.integers(0, 10**6), st.binary(min_size=1, max_size=8))
def test_damaged_workbooks(folder, place, noise):
    content = workbook(folder / "book.xlsx", data=CELLS).read_bytes()
    start = place % len(content)
    (folder / "book.xlsx").write_bytes(content[:start] + noise + content[start + len(noise) :])
    read_or_refuse(folder / "book.xlsx")


NAMES = st.from_regex(r"[A-C][a-c0-9][a-c0-9 ,;'\"|.()-]{0,5}[0-9]", fullmatch=True)


@settings(max_examples=200)
@given(
    genes=st.lists(NAMES, min_size=2, max_size=8, unique=True),
    samples=st.lists(NAMES.map("s{}".format), min_size=2, max_size=5, unique=True),
    dialect=st.sampled_from([(",", "."), ("\t", "."), (";", ","), ("\t", ","), (";", ".")]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    title=st.sampled_from(["", "My data\n", "# a note\n\n"]),
    transposed=st.booleans(),
    seed=st.integers(0, 99),
)
def test_what_is_written_is_read(folder, genes, samples, dialect, quoting, title, transposed, seed):
    genes, samples = (list(dict.fromkeys(" ".join(name.split()) for name in names)) for names in (genes, samples))
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 1000, (len(genes), len(samples))).round(2)
    values[rng.integers(len(genes)), rng.integers(len(samples))] = np.nan
    frame, text = pd.DataFrame(values, genes, samples), io.StringIO()
    (frame.T if transposed else frame).to_csv(text, sep=dialect[0], decimal=dialect[1], quoting=quoting)
    (folder / "file.txt").write_text(title + text.getvalue())
    adata = tn.read(folder / "file.txt", pd.DataFrame({"sample": samples[::-1], "time": range(len(samples))}))
    assert (list(adata.var_names), list(adata.obs_names)) == (genes, samples)
    assert adata.obs["time"].tolist() == list(range(len(samples)))[::-1]
    np.testing.assert_allclose(adata.X.T, values, rtol=1e-14)
