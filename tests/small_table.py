"""One small expression table with awkward names, and ways to save it."""

import numpy as np
import openpyxl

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


def assert_clean(adata, times=True):
    assert list(adata.var_names) == GENES
    assert list(adata.obs_names) == SAMPLES
    np.testing.assert_allclose(adata.X, VALUES.T, rtol=1e-14)
    assert not times or adata.obs["time"].tolist() == [0, 0.5, 2, 4]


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
