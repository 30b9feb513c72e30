"""Tables as people save them give the clean table's values, or a message that names the cause."""

import bz2
import datetime
import gzip
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

import tfnet as tn
from tfnet import TfnetError, TfnetWarning

GENES = ["MDM2", "NA", "NAN", "null", "CDKN1A", "Oct4"]
SAMPLES = ["01", "02", "wt-2h", "4h"]
VALUES = np.array(
    [[1.5, 2, 1234.25, 4], [0, np.nan, 7, 8.125], [9, 10, 11, 12], [-1, 0.5, 3, 2], [5, 6, 7e-5, 8], [1, 1, 2, 3]]
)
ROWS = [["gene", *SAMPLES]] + [
    [gene, *("" if np.isnan(value) else f"{value:g}" for value in row)] for gene, row in zip(GENES, VALUES, strict=True)
]
SHEET = "sample,time,replicate\n4h,4,a\n02,0.5,a\nwt-2h,2,b\n01,0,b\n"


def joined(rows=ROWS, delimiter=",", cell=str, end="\n"):
    return "".join(delimiter.join(map(cell, row)) + end for row in rows)


def decimal_comma(cell):
    return cell.replace(".", ",")


@pytest.fixture
def save(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write


def assert_clean(adata, times=True):
    assert list(adata.var_names) == GENES
    assert list(adata.obs_names) == SAMPLES
    np.testing.assert_allclose(adata.X, VALUES.T, rtol=1e-14)
    assert not times or adata.obs["time"].tolist() == [0, 0.5, 2, 4]


SAVED = {
    "clean": joined(),
    "tabs": joined(delimiter="\t"),
    "decimal commas": joined(delimiter=";", cell=decimal_comma),
    "decimal commas and tabs": joined(delimiter="\t", cell=decimal_comma),
    "quoted decimal commas": joined(cell=lambda cell: f'"{decimal_comma(cell)}"'),
    "thousands": joined(delimiter="\t").replace("1234.25", "1,234.25"),
    "european thousands": joined(delimiter=";", cell=decimal_comma).replace("1234,25", "1.234,25"),
    "byte-order mark": "\ufeff" + joined(),
    "utf-16": joined(delimiter="\t").encode("utf-16"),
    "windows line ends": joined(end="\r\n"),
    "mac line ends": joined(end="\r"),
    "no last line end": joined().rstrip(),
    "quoted": joined(cell=lambda cell: f'"{cell}"'),
    "empty rows": "\n,,,,\n" + joined(end="\n,,,,\n\n"),
    "empty columns": joined([["", *row[:2], "", *row[2:], "", ""] for row in ROWS]),
    "title": "Counts of experiment 7\n" + joined(),
    "titles with commas": "MCF7, 10 Gy, 2024,,\nExported by,me,,,\n\n" + joined(),
    "title over decimal commas": "MCF7, 10 Gy\nrun 1, lane 2\n" + joined(delimiter=";", cell=decimal_comma),
    "two header rows": ",early,,late,\n" + joined(),
    "comments": "# a, b, c, d, e\n#made today\n" + joined(ROWS[:3]) + "# more\n" + joined(ROWS[3:]),
    "commented header": "#" + joined(),
    "excel's sep line": "sep=;\n" + joined(delimiter=";"),
    "footnote": joined() + "\nValues are counts per million,,,,\n",
    "row of units": joined([ROWS[0], ["", *["TPM"] * 4], *ROWS[1:]]),
    "total row": joined() + "Total,1,2,3,4\n",
    "short header": joined([ROWS[0][1:], *ROWS[1:]], "\t"),
    "short header under a title": "My data\n" + joined([ROWS[0][1:], *ROWS[1:]], "\t"),
    "write.table": joined([ROWS[0][1:], *ROWS[1:]], " ", lambda cell: cell or "NA"),
    "aligned": joined(delimiter=" ", cell=lambda cell: (cell or "NA").rjust(9)),
    "write.csv": joined([["", *ROWS[0][1:]], *ROWS[1:]]),
    "row numbers": joined([[str(number or ""), *row] for number, row in enumerate(ROWS)]),
    "stray spaces": joined(cell=lambda cell: f" {cell} "),
    "spaces around quotes": joined(cell=lambda cell: f' "{cell}" '),
    "trailing delimiters": joined(ROWS[:1]) + joined(ROWS[1:], end=",\n"),
    "upper-case header": joined().replace("gene", "GENE"),
    "names last": joined([[*row[1:], row[0]] for row in ROWS]),
    "words for missing": joined(cell=lambda cell: cell or "#N/A"),
    "typeset minus": joined().replace(",-1", ",\N{MINUS SIGN}1"),
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_equal_the_clean_table(save, form):
    assert_clean(tn.read(save(SAVED[form]), save(SHEET, "samples.csv")))
    assert_clean(tn.read(save(SAVED[form])), times=False)


@pytest.mark.parametrize(
    "sheet",
    [
        decimal_comma(SHEET.replace(",", ";")),
        "Samples of experiment 7\n\n" + SHEET.replace("\n", ",\r\n"),
        "Exported,today\n" + SHEET,
        SHEET.replace("sample,", ""),
        SHEET.replace("sample", ""),
        SHEET.replace(",", " , "),
        "time,library\n4,4h\n0.5,02\n2,wt-2h\n0,01\n",
        'sample,time,note\n4h,4,"two\nlines, too"\n02,0.5\nwt-2h,2,\n01,0,x\n',
        SHEET.replace("\n0", "\n"),
    ],
)
def test_saved_forms_of_the_sheet(save, sheet):
    assert_clean(tn.read(save(joined()), save(sheet, "samples.csv")))


def test_names_that_r_or_case_changed_still_match(save):
    assert_clean(tn.read(save(joined([["gene", "X01", "X02", "WT.2h", "X4h"], *ROWS[1:]])), save(SHEET, "s.csv")))


def test_sheet_as_data_frame(save):
    sheet = pd.DataFrame({"time": [4, 0.5, 2, 0]}, index=["4h", "02", "wt-2h", "01"])
    assert_clean(tn.read(save(joined()), sheet))
    assert_clean(tn.read(save(joined()), sheet.rename_axis("id").reset_index()))


def test_compression(save, tmp_path):
    for suffix, module in (("gz", gzip), ("bz2", bz2), ("xz", lzma)):
        assert_clean(tn.read(save(module.compress(joined().encode()), f"t.csv.{suffix}")), times=False)
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", joined())
    assert_clean(tn.read(tmp_path / "t.zip"), times=False)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


CELLS = [ROWS[0]] + [
    [gene, *(None if np.isnan(v) else v for v in row)] for gene, row in zip(GENES, VALUES, strict=True)
]


def test_workbook_with_notes_title_and_margin(tmp_path):
    data = [[None, "Experiment 7"], [], *([None, *row] for row in CELLS)]
    assert_clean(tn.read(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=data)), times=False)


def test_workbook_with_numbers_as_text(tmp_path):
    assert_clean(tn.read(workbook(tmp_path / "a.xlsx", data=[list(map(decimal_comma, r)) for r in ROWS])), times=False)


def test_workbook_with_two_tables_asks_which(tmp_path):
    path = workbook(tmp_path / "a.xlsx", counts=CELLS, design=[line.split(",") for line in SHEET.split()])
    with pytest.raises(TfnetError, match=r"several sheets.*'counts', 'design'"):
        tn.read(path)
    with pytest.raises(TfnetError, match="no sheet 'tpm'"):
        tn.read(path, sheet="tpm")
    assert_clean(tn.read(path, f"{path}#design", sheet="counts"))


def test_genes_in_columns(save):
    rows = [list(row) for row in zip(*ROWS, strict=True)]
    assert_clean(tn.read(save(joined(rows)), save(SHEET, "samples.csv")))
    for row, time, arm in zip(rows, ["time", "0", "0.5", "2", "4"], ["arm", *"aabb"], strict=True):
        row[1:1] = [time, arm]
    adata = tn.read(save(joined(rows)), genes_in="columns")
    assert_clean(adata)
    assert adata.obs["arm"].tolist() == list("aabb")


def long_rows(header):
    times = dict(zip(SAMPLES, ["0", "0.5", "2", "4"], strict=True))
    body = [
        [row[0], name, row[i], times[name], row[0].lower(), "0.25"]
        for row in ROWS[1:]
        for i, name in enumerate(SAMPLES, 1)
    ]
    return [header, *(row for row in body if row[2])]


def test_long_form(save):
    rows = long_rows(["Gene", "Sample", "Value", "time", "alias", "SE"])
    adata = tn.read(save(joined(rows)))
    assert_clean(adata)
    assert adata.var["alias"].iloc[0] == "mdm2"
    assert np.nanmax(adata.layers["se"]) == 0.25
    unusual = save(joined(row[:3] for row in long_rows(["what", "tube", "y"])))
    assert_clean(tn.read(unusual, save(SHEET, "samples.csv")))
    assert_clean(tn.read(unusual, long=("what", "tube", "y")), times=False)
    with pytest.raises(TfnetError, match="duplicate rows for gene 'MDM2' in sample '01'"):
        tn.read(save(joined([*rows, rows[1]])))


def test_long_form_without_sample_names(save):
    adata = tn.read(save("gene,time,rep,count\nA,0h,1,5\nA,2h,1,6\nA,0h,2,7\nB,0h,1,8\n"))
    assert adata.obs.to_dict("list") == {"time": ["0h", "2h", "0h"], "rep": [1, 1, 2]}
    np.testing.assert_array_equal(adata.X, [[5, 8], [6, np.nan], [7, np.nan]])


def test_annotation_columns_are_never_samples(save, tmp_path):
    facts = [["Entrez ID", "gene length", "GC%", "Description/notes"]] + [["7", "900", "0.4", '"a, ""b"""']] * 5
    facts.append(["", "900", "0.4", ""])
    path = save(joined([[row[0], *fact[:2], *row[1:], *fact[2:]] for row, fact in zip(ROWS, facts, strict=True)]))
    for adata in (tn.read(path), tn.read(path, save(SHEET, "samples.csv"))):
        assert_clean(adata, times=False)
        assert adata.var.iloc[0].tolist() == [7, 900, 0.4, 'a, "b"']
    adata.write_h5ad(tmp_path / "a.h5ad")


def test_na_is_a_symbol_once_and_a_gap_when_repeated(save):
    adata = tn.read(save("id,symbol,a\ng1,nan,1\ng2,NA,2\ng3,NA,3\ng4,,4\n"))
    assert adata.var["symbol"].dropna().to_dict() == {"g1": "nan"}


def test_saved_files_give_the_same_fit(save):
    files = tn.datasets.example_files()
    rows, sheet = (
        [line.split("\t") for line in files[name].read_text().splitlines()] for name in ("expression", "samples")
    )
    rows[0], sheet[0] = [name.upper() for name in rows[0][1:]], [name.title() for name in sheet[0]]
    messy = [
        save("\ufeffExperiment 7\r\n\r\n" + joined(table, ";", lambda cell: f' "{decimal_comma(cell)}"', "\r\n"), name)
        for table, name in ((rows, "a.csv"), ([sheet[0], *sheet[:0:-1]], "b.csv"))
    ]
    fits = []
    for adata in (tn.read(files["expression"], files["samples"]), tn.read(*messy)):
        tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate")
        fits.append(tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata).predict(adata))
    pd.testing.assert_frame_equal(*fits, check_exact=True)


def test_numeric_gene_ids_stay_as_written(save):
    assert list(tn.read(save("id,a,b\n007,1,2\n44256,3,4\n1.10,5,6\n")).var_names) == ["007", "44256", "1.10"]
    assert list(tn.read(save(",symbol,a,b\n7157,TP53,1,2\n1026,,3,4\n55,,3,4\n")).var_names) == ["7157", "1026", "55"]


def test_counts_before_the_gene_names_are_a_sample(save):
    assert tn.read(save("ko_0h,wt_2h,gene\n1,2,A\n3,4,B\n")).to_df()["B"].to_dict() == {"ko_0h": 3, "wt_2h": 4}


def test_labels_that_look_alike_are_alike(save):
    sheet = save("sample,arm\na,caf\u00e9 1\nb,cafe\u0301\N{NO-BREAK SPACE}1\n", "s.csv")
    assert tn.read(save("gene,a,b\nA,1,2\n"), sheet).obs["arm"].nunique() == 1


def test_numeric_sample_names_are_not_matched_to_gene_ids(save):
    adata = tn.read(save("gene,1,2\n1,10,20\n2,30,40\n3,50,60\n"), save("sample,time\n2,5\n1,0\n", "s.csv"))
    assert adata.X.tolist() == [[10, 30, 50], [20, 40, 60]]
    assert adata.obs["time"].tolist() == [0, 5]


def test_standard_errors_align_by_name(save):
    shuffled = [[row[0], *row[:0:-1]] for row in [ROWS[0], *ROWS[:0:-1]]]
    adata = tn.read(save(joined()), se=save(joined(shuffled), "se.csv"))
    np.testing.assert_array_equal(adata.layers["se"], adata.X)
    with pytest.raises(TfnetError, match=r"lack genes .*'Oct4'"):
        tn.read(save(joined()), se=save(joined(ROWS[:-1]), "se.csv"))


def test_standard_errors_beside_their_values(save):
    adata = tn.read(save("gene,a,b,b_se,a_se\nA,10,20,2,1\nB,30,40,4,3\n"))
    assert adata.X.tolist() == [[10, 30], [20, 40]]
    assert adata.layers["se"].tolist() == [[1, 3], [2, 4]]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("sum", [[4, 5], [np.nan, 6]]), ("mean", [[2, 5], [2, 6]]), ("highest", [[3, 5], [np.nan, 6]]),
     ("rename", [[1, 5, 3], [2, 6, np.nan]])],
)  # fmt: skip
def test_rules_for_duplicates(save, rule, expected):
    adata = tn.read(save("gene,a,b\nA,1,2\nB,5,6\nA,3,\n,9,9\n"), duplicates=rule)
    np.testing.assert_array_equal(adata.X, expected)
    assert list(adata.var_names[:2]) == ["A", "B"]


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


def test_sheet_from_names():
    sheet = tn.io.samples_from_names(
        ["lib7_heat_shock_1.5h_rep2", "lib8_cold_30 min_rep1"], "lib*_{condition}_{time}_rep{replicate}"
    )
    assert sheet.to_numpy().tolist() == [["heat_shock", "1.5h", "2"], ["cold", "30 min", "1"]]
    titles = pd.Series({"GSM1": "t=2 h, rep1"})
    assert tn.io.samples_from_names(titles, r"t=(?P<time>[^,]+),.*").to_dict() == {"time": {"GSM1": "2 h"}}


@pytest.mark.parametrize(
    ("pattern", "message"),
    [("{a}-{b}", "does not fit the names 'x_y_z'"), ("{a}_{b}", "two ways"), ("x", "names no column"),
     ("{a}_{a}", "not valid")],
)  # fmt: skip
def test_bad_pattern(pattern, message):
    with pytest.raises(TfnetError, match=message):
        tn.io.samples_from_names(["x_y_z"], pattern)
