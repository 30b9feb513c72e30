"""Files of every earlier format open whole; a newer one is refused; Ctrl-C at any line of a store loses nothing."""

import itertools
import json
import lzma
import runpy
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import tfnet as tn
from tfnet.estimators.base import Estimator
from tfnet.experiment import store
from tfnet.experiment.design import FORMAT_VERSION

FOLDER = Path(__file__).parent / "data" / "format"
MAKE = runpy.run_path(str(FOLDER / "make.py"))


@pytest.fixture(scope="module", params=range(1, FORMAT_VERSION + 1))
def stored(request):
    return tn.read(FOLDER / f"{request.param}.h5ad.xz"), json.loads((FOLDER / f"{request.param}.json").read_text())


def test_the_newest_file_holds_every_estimator():
    said = json.loads((FOLDER / f"{FORMAT_VERSION}.json").read_text())
    public = {name for name in dir(tn) if isinstance(one := getattr(tn, name), type) and issubclass(one, Estimator)}
    assert {fit["estimator"] for fit in said.values()} == public


def test_stored_fits_say_what_they_said(stored):
    adata, said = stored
    adata.tfnet.validate()
    assert sorted(adata.tfnet.keys()) == sorted(said)
    for key, expected in said.items():
        found = MAKE["digest"](getattr(tn, expected["estimator"]).from_adata(adata, key), adata)
        for part, value in expected.items():
            assert found[part] == (pytest.approx(value) if part in ("sums", "activity") else value), (key, part)
    assert adata.tfnet.posterior("hvdm")["posterior"].sizes["draw"] > 1


def test_stored_fits_read_a_new_experiment(stored):
    adata, said = stored
    repeat = adata.copy()
    repeat.X = adata.X * np.random.default_rng(0).lognormal(0, 0.02, adata.shape)
    for key, expected in said.items():
        fitted = getattr(tn, expected["estimator"]).from_adata(adata, key)
        assert fitted.transform(repeat)["TF1"].corr(fitted.transform(adata)["TF1"]) > 0.95, key


def test_a_file_holds_only_numbers_and_text(tmp_path):
    """A pickle would be opaque bytes, or text that is not UTF-8."""
    (tmp_path / "a.h5ad").write_bytes(lzma.decompress((FOLDER / f"{FORMAT_VERSION}.h5ad.xz").read_bytes()))
    kinds = set()

    def visit(name, item):
        if isinstance(item, h5py.Dataset):
            kinds.add(item.dtype.kind)
            if item.dtype.kind == "O":
                item.asstr("utf-8")[()]

    with h5py.File(tmp_path / "a.h5ad") as file:
        file.visititems(visit)
    assert {"f", "O"} <= kinds <= set("biufO")


def test_a_newer_format_is_refused(tmp_path):
    adata = tn.datasets.example()
    tn.Correlation().fit(adata)
    adata.uns["correlation"]["format_version"] += 1
    with pytest.raises(tn.TfnetError, match="Upgrade tfnet"):
        tn.Correlation.from_adata(adata)
    adata.uns["tfnet"]["format_version"] += 1
    adata.write_h5ad(tmp_path / "a.h5ad")
    with pytest.raises(tn.TfnetError, match=f"format {FORMAT_VERSION + 1}.*Upgrade tfnet"):
        tn.read(tmp_path / "a.h5ad")


def interrupt_at(count):
    """A tracer that presses Ctrl-C at that line of those which the store runs."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == count:
            raise KeyboardInterrupt
        return trace if frame.f_code.co_filename == store.__file__ and frame.f_code.co_name[0] != "<" else None

    return trace


def test_ctrl_c_while_storing_leaves_the_old_fit_or_the_new():
    adata = tn.simulate(n_genes=40, n_targets=10, n_tfs=2, replicates=1, prior=True)
    old = tn.Correlation(tf="TF1", key_added="fit").fit(adata).predict(adata)
    new = tn.FoldChange(key_added="fit").fit(adata.copy()).fit_
    for count in itertools.count():
        target, before = adata.copy(), sys.gettrace()
        sys.settrace(interrupt_at(count))
        try:
            store.write_fit(target, "fit", new)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(before)
        is_old = target.uns["fit"]["estimator"] == "Correlation"
        pd.testing.assert_frame_equal(target.tfnet.network("fit"), old if is_old else new.network(), check_dtype=False)
    assert count > 30
