"""Tables as people save them give the clean table's values."""

import bz2
import gzip
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from small_table import CELLS, ROWS, SAMPLES, SHEET, assert_clean, decimal_comma, joined, workbook

import tfnet as tn
from tfnet import TfnetError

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
    tn.read(tmp_path / "t.zip").write_h5ad(tmp_path / "t.h5ad")
    assert_clean(tn.read(save(gzip.compress((tmp_path / "t.h5ad").read_bytes()), "t.h5ad.gz")), times=False)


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


def test_a_total_below_any_table_is_no_row(save):
    turned = joined(zip(*ROWS, strict=True)) + "Total,1,2,3,4,5,6\n"
    assert_clean(tn.read(save(turned), save(SHEET + "TOTAL,6.5,\n", "sheet.csv")))
    assert len(tn.io.read_prior(save("source,target,weight\nA,B,1\nTotal,,1\n"))) == 1


@pytest.mark.parametrize("text", ["sample,Time,A,B\nx,0,1,2\ny,2,3,4\n", "Time,A,B\n0,1,2\n2,3,4\n"])
def test_a_column_of_times_shows_that_rows_are_samples(save, text):
    adata = tn.read(save(text))
    assert (adata.X.tolist(), list(adata.var_names), list(adata.obs["Time"])) == ([[1, 2], [3, 4]], ["A", "B"], [0, 2])
    assert list(tn.read(save("Time,early,late\nA,1,2\nB,3,4\n")).var_names) == ["A", "B"]
