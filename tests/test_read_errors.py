"""A table that cannot be read, or could be read in two ways, gets a message that names the cause."""

import datetime
import gzip

import pandas as pd
import pytest
from small_table import CELLS, SAMPLES, SHEET, assert_clean, joined, workbook

import tfnet as tn
from tfnet import TfnetError, TfnetWarning

BAD = {
    "": "is empty",
    "\n \n,,\n": "is empty",
    "gene,a,b\n": "no rows",
    "ENSG01\t5\t7\nENSG02\t0\t3\n": "no header",
    "gene\nA\nB\n": "one column",
    "gene,kind\nA,x\nB,y\n": "no column of expression values",
    joined()[:-5]: "Line 7 .* ends after 3 of 5 fields.*truncated",
    joined()[:-9]: "Line 7 .* ends after 1 of 5 fields.*truncated",
    joined().replace("9,10", "9,9,10"): "Line 4 .* has 6 fields, but the header has 5",
    joined().replace("9,10", "9,n.d."): r"'n.d.' .* row 'NAN' \(line 4\), column '02'",
    joined().replace("9,10", "low,10"): r"'low' .* row 'NAN' \(line 4\), column '01'",
    joined().replace("MDM2", '"MDM2'): "quotation mark",
    joined().replace("Oct4", "1-Mar"): "'1-Mar'. Excel",
    joined().replace("Oct4", "Sep-02"): "'Sep-02'. Excel",
    joined().replace("Oct4", "44256"): "'44256'. Excel",
    joined().replace("Oct4", "MDM2"): "duplicate gene names .*'MDM2'",
    joined().replace("Oct4", ""): "no name",
    joined().replace(",02", ",01"): "duplicate sample names: '01'",
    joined().replace(",02", ","): "Sample 2 .* no name",
    'gene,a,b\nA,"1,234",5\nB,12,"2,500"\n': "'1,234' may mark decimals or thousands",
    "gene;a;b\nA;1.234;5\nB;12;2.500\n": "'1.234' may mark decimals or thousands",
    "g\ta\tb\tc\nA\t1.234\t5\t6\nB\t12\t2.500\t70\nC\t1\t2\t3\nD\t8\t9\t0\n": "'1.234' may mark decimals or thousands",
    "gene;a;b\nA;1,5;5,5\nB;2,5;2.5\n": "'2.5' where a number belongs",
    joined().replace("Oct4", "µ").encode("cp1252"): "not UTF-8 text, near .*7e-05",
    bytes(range(256)) * 9: "binary file",
    gzip.compress(joined().encode(), mtime=0): "binary file",
}


@pytest.mark.parametrize(("content", "message"), BAD.items(), ids=range(len(BAD)))
def test_bad_table_names_the_cause(save, content, message):
    with pytest.raises(TfnetError, match=message):
        tn.read(save(content))


def test_each_option_settles_its_error(save):
    grouped = save('gene,a,b\nA,"1,234",5\nB,12,"2,500"\n')
    assert tn.read(grouped, decimal=".").X.tolist() == [[1234, 12], [5, 2500]]
    assert tn.read(grouped, decimal=",").X.tolist() == [[1.234, 12], [5, 2.5]]
    assert_clean(tn.read(save(joined(cell=lambda cell: cell or "n.d.")), missing=["n.d."]), times=False)
    assert "1-Mar" in tn.read(save(joined().replace("Oct4", "1-Mar")), allow_dates=True).var_names
    assert "µ" in tn.read(save(joined().replace("Oct4", "µ").encode("cp1252")), encoding="cp1252").var_names
    two_ids = save("symbol,id,score,a\nA,x,1,2\nA,y,3,4\n")
    assert tn.read(two_ids, gene_column="ID", annotations=["score"]).to_df().to_dict() == {"x": {"a": 2}, "y": {"a": 4}}


def test_text_deep_in_a_large_table(save, monkeypatch):
    monkeypatch.setattr("tfnet.io.tables._BLOCK_CELLS", 1)
    rows = [["gene", "a", "b"], *([f"g{i}", "1", "2"] for i in range(5000))]
    rows[4321][2] = "1 234"
    assert tn.read(save(joined(rows))).X[1].tolist() == [2] * 4320 + [1234] + [2] * 679
    rows[4321][2] = "#DIV/0!"
    with pytest.raises(TfnetError, match=r"row 'g4320' \(line 4322\), column 'b'"):
        tn.read(save(joined(rows)))


def test_date_and_error_cells_in_a_workbook(tmp_path):
    with pytest.raises(TfnetError, match=r"'#DIV/0!' .* row 'A' \(line 9\), column '02'"):
        tn.read(workbook(tmp_path / "a.xlsx", data=[*CELLS, [], ["A", "#N/A", "#DIV/0!", 3, 4]]))
    with pytest.raises(TfnetError, match=r"'2021-03-01.*Excel"):
        tn.read(workbook(tmp_path / "a.xlsx", data=[*CELLS, [datetime.datetime(2021, 3, 1), 1, 2, 3, 4]]))


@pytest.mark.parametrize(
    ("sheet", "message"),
    [("sample,time\nx,10\ny,20\n", "does not match.*'x'.*neither the columns .* nor its rows"),
     (SHEET.replace("wt-2h", "wt-3h"), "missing from the sample sheet.*'wt-2h'.*also lists 'wt-3h'"),
     (SHEET + "01,9,c\n", "duplicate sample names: '01'")],
)  # fmt: skip
def test_bad_sheet_names_the_cause(save, sheet, message):
    with pytest.raises(TfnetError, match=message):
        tn.read(save(joined()), save(sheet, "samples.csv"))


def test_subset_and_spare_rows(save):
    sheet = save(SHEET.replace("01,0,b", "other,0,b"), "samples.csv")
    with pytest.raises(TfnetError, match=r"missing from the sample sheet.*'01'"):
        tn.read(save(joined()), sheet)
    with pytest.warns(TfnetWarning, match="'other'"):
        assert list(tn.read(save(joined()), sheet, subset=True).obs_names) == SAMPLES[1:]


@pytest.mark.parametrize("name", ["a.csv.gz", "a.xlsx", "a.h5ad"])
def test_truncated_containers(save, tmp_path, name):
    save(gzip.compress(joined().encode()), "a.csv.gz")
    workbook(tmp_path / "a.xlsx", data=CELLS)
    tn.read(tmp_path / "a.csv.gz").write_h5ad(tmp_path / "a.h5ad")
    whole = (tmp_path / name).read_bytes()
    for part in (whole[: len(whole) // 2], b""):
        with pytest.raises(TfnetError, match=r"truncated|empty"):
            tn.read(save(part, name))


def test_size_limits(save, tmp_path, monkeypatch):
    with (tmp_path / "huge.tsv").open("wb") as file:
        file.truncate(3 * 1024**3)
    with pytest.raises(TfnetError, match="limit for a table is 2 GiB"):
        tn.read(tmp_path / "huge.tsv")
    with pytest.raises(TfnetError, match="too many columns"):
        tn.read(save(("1," * 500_001 + "1\n") * 2))
    monkeypatch.setattr("tfnet.io.source.MAX_BYTES", 10_000)
    with pytest.raises(TfnetError, match="too large"):
        tn.read(save(gzip.compress(b"0" * 20_000), "a.gz"))


def test_missing_file_and_wrong_argument(tmp_path):
    with pytest.raises(TfnetError, match="does not exist"):
        tn.read(tmp_path / "absent.tsv")
    with pytest.raises(TfnetError, match="path of a file"):
        tn.read(pd.DataFrame())
