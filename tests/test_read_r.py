"""Files that R itself wrote, with tests/data/r/make.R."""

import gzip
from pathlib import Path

import numpy as np
import pytest
import rdata
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import tfnet as tn
from tfnet.io import _rdata

FOLDER = Path(__file__).parent / "data" / "r"
COUNTS = np.arange(1.0, 13).reshape(4, 3)
HALVES = np.where(COUNTS == 8, np.nan, COUNTS / 2)
CONTAINERS = ["summarized", "ranged", "exons", "cells", "deseq", "edger", "legacy"]


@pytest.mark.parametrize("name", [*(f"{name}.rds" for name in CONTAINERS), "workspace.RData"])
def test_containers(name):
    adata = tn.read(FOLDER / name)
    assert list(adata.obs_names) == ["01", "02", "s3", "s4"]
    assert list(adata.var_names) == ["NA", "CDKN1A", "gène"]
    np.testing.assert_array_equal(adata.to_df(), COUNTS)
    assert sparse.issparse(adata.X) == (name == "cells.rds")
    assert list(adata.var["symbol"]) == ["A", "B", "C"]
    assert list(adata.obs["time"]) == [0, 0.5, 2, 4]
    assert list(adata.obs["arm"]) == ["b", "a", "b", "a"]
    np.testing.assert_array_equal(adata.obs["age"], [1, np.nan, 3, 4])
    assert list(adata.obs["note"].isna()) == [False, True, False, False]


def test_missing_values_are_quiet_and_other_assays_are_layers():
    for values in (tn.read(FOLDER / "eset.rds").X, tn.read(FOLDER / "summarized.rds").layers["tpm"]):
        with np.errstate(all="raise"):
            np.testing.assert_array_equal(values - 0, HALVES)


@pytest.mark.parametrize("name", ["matrix.rds", "matrix_ascii.rds"])
def test_matrix(name):
    assert tn.read(FOLDER / name).to_df().loc["02", "gène"] == 6


def test_one_of_several():
    with pytest.raises(tn.TfnetError, match="several experiments: 'se', 'eset'"):
        tn.read(FOLDER / "two.rda")
    np.testing.assert_array_equal(tn.io.read_r(FOLDER / "two.rda", name="eset").X, HALVES)
    with pytest.raises(tn.TfnetError, match="no experiment named 'dds'"):
        tn.io.read_r(FOLDER / "two.rda", name="dds")


@pytest.mark.parametrize(("name", "cause"), [("none.rda", "holds no ExpressionSet"), ("repeated.rds", "CDKN1A")])
def test_unusable_content(name, cause):
    with pytest.raises(tn.TfnetError, match=cause):
        tn.read(FOLDER / name)


@given(cut=st.floats(0, 0.99), packed=st.booleans())
def test_truncated(tmp_path_factory, cut, packed):
    content = (FOLDER / "eset.rds").read_bytes()
    content = content if packed else gzip.decompress(content)
    path = tmp_path_factory.mktemp("r") / "cut.rds"
    path.write_bytes(content[: int(cut * len(content))])
    with pytest.raises(tn.TfnetError, match=r"cut\.rds"):
        tn.io.read_r(path)


def test_damaged_bytes_give_an_object_or_our_error(tmp_path):
    rng, refused = np.random.default_rng(0), 0
    for name in ("eset.rds", "cells.rds", "exons.rds"):
        whole = gzip.decompress((FOLDER / name).read_bytes())
        for _ in range(60):
            content = bytearray(whole)
            content[rng.integers(len(content))] = rng.integers(256)
            (tmp_path / "damaged.rds").write_bytes(content)
            try:
                tn.io.read_r(tmp_path / "damaged.rds")
            except tn.TfnetError:
                refused += 1
    assert refused > 30


def test_size_limit(monkeypatch):
    monkeypatch.setattr(_rdata, "MAX_BYTES", 1000)
    with pytest.raises(tn.TfnetError, match="unpacks to over"):
        tn.read(FOLDER / "eset.rds")


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_text_vectors_round_trip(tmp_path_factory, strings):
    path = tmp_path_factory.mktemp("r") / "text.rds"
    rdata.write_rds(path, np.array(strings))
    assert list(_rdata.load(path)["text"]) == strings
