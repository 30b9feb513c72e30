import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest

import tfnet as tn
from tfnet.datasets import _cache


@pytest.fixture
def reference(beside_data):
    return lambda name, **options: pd.read_csv(beside_data(f"reference/{name}"), sep="\t", **options)


def test_barenco(public_data, reference):
    adata = public_data("barenco2006")
    assert adata.shape == adata.layers[adata.tfnet.design.se].shape == (21, 22283)
    assert adata.obs.groupby("replicate")["time"].agg(list).tolist() == [[0, 2, 4, 6, 8, 10, 12]] * 3
    assert set(adata.var.query("training")["symbol"]) == {"CDKN1A", "DDB2", "SESN1", "BIK", "TNFRSF10B"}
    assert set(adata.var.query("screened").index) == set(reference("rhvdm_screening.tsv")["probe"])
    symbols = reference("hgu133a_symbols.tsv", index_col=0)["symbol"].fillna("")
    assert list(symbols.index) == list(adata.var_names)
    assert (adata.var["symbol"] == symbols).mean() > 0.94  # the reference has later renamings
    assert not adata.var["symbol"].str.contains(r"///|^\d+-[A-Z][a-z]{2}$").any()
    p21 = adata.to_df()["202284_s_at"].groupby(adata.obs["time"]).mean()
    assert p21[4] > 5 * p21[0]


def test_barenco_low_dose(public_data):
    high, both = public_data("barenco2006"), public_data("barenco2006", low_dose=True)
    assert list(both.obs.query("condition == '0.5Gy'")["time"]) == [0, 2, 4, 6, 8, 10, 12, 16, 20]
    np.testing.assert_array_equal(both[high.obs_names].X, high.X)
    pd.testing.assert_frame_equal(both.var, high.var)


def test_hafner(public_data, reference):
    adata = public_data("hafner2017")
    samples = reference("hafner_samples.tsv", index_col=0)
    samples = samples.query("qc == 'ok' and condition in ['IR', 'IR_Nutlin', 'IR_p53sh']")
    assert adata.obs.astype(object).to_dict() == samples[adata.obs.columns].to_dict()
    symbols = reference("hafner_symbols.tsv.gz", index_col=0)["symbol"].fillna("")
    assert list(adata.var_names) == [str(gene) for gene in symbols.index]
    named = (adata.var["symbol"] != "").to_numpy()
    assert named.sum() > 24_000
    assert (adata.var["symbol"].to_numpy() == symbols.to_numpy())[named].mean() > 0.98
    assert (
        adata.X[0, 1]
        == pd.read_csv(*_cache.fetch("GSE100099_raw_counts_GRch38.p13_NCBI.tsv.gz"), sep="\t", nrows=2).iloc[1, 1]
    )


def test_yeast(public_data, reference):
    adata = public_data("yeast_compendium")
    expression, samples = reference("yeast_expression.tsv.gz", index_col=0).T, reference("yeast_samples.tsv")
    assert list(adata.obs_names) == list(expression.index)
    assert list(adata.var_names) == list(expression.columns)
    np.testing.assert_array_equal(adata.X, expression)
    for ours, theirs in {"course": "course", "time": "time", "study": "study", "array": "source_column"}.items():
        assert list(adata.obs[ours]) == list(samples[theirs])
    prior, expected = adata.tfnet.prior, reference("yeast_prior.tsv")
    expected = expected[expected["target"].isin(adata.var_names)].sort_values(["source", "target"])
    assert prior[["source", "target"]].to_numpy().tolist() == expected[["source", "target"]].to_numpy().tolist()
    assert not prior["sign"].any()
    assert adata.var.loc["YEL009C", "symbol"] == "GCN4"


def test_p53_targets(public_data, beside_data):
    expected = beside_data("reference/p53_targets_fischer2017.txt").read_text().split()
    assert sorted(public_data("p53_targets")) == sorted(expected)


def test_dorothea(public_data):
    net, adata = public_data("dorothea"), public_data("hafner2017")
    assert (len(net), set(net["confidence"]), set(net["weight"])) == (12416, set("ABC"), {-1, 1})
    assert tn.pp.add_prior(adata, net).edges[0] > 0.95 * len(net)
    assert adata.tfnet.prior.query("source == 'TP53' and target == '1026'")["sign"].tolist() == [1]  # CDKN1A
    with pytest.raises(tn.TfnetError, match="letters from A to E"):
        tn.datasets.dorothea("AX")


def test_example_is_its_tables(monkeypatch, tmp_path):
    monkeypatch.setenv("TFNET_DATA", str(tmp_path))
    adata, files, known = tn.datasets.example(), tn.datasets.example_files(), tn.datasets.example_arguments()
    pd.testing.assert_frame_equal(
        tn.read(files["expression"], samples=files["samples"]).to_df(),
        adata.to_df(),
        check_names=False,
        check_index_type=False,
        check_column_type=False,
    )
    assert set(known["targets"]) == set(adata.var.query("training and target").index)
    course = adata.to_df()[known["targets"]].groupby(adata.obs["time"]).mean()
    assert (course.max() > 2 * course.loc[0]).all()
    assert not list(tmp_path.iterdir())


def test_registry_is_complete():
    registry = tn.datasets.registry()
    assert registry.index.is_unique
    assert registry.notna().all(axis=None)
    assert registry["sha256"].str.fullmatch("[0-9a-f]{64}").all()
    assert registry["url"].str.match(r"https://.*/[0-9a-f]{40}/").all()  # pinned to a commit


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A registry of two files on a local server; gives the served folder, the cache and the server."""
    served, cache = tmp_path / "served", tmp_path / "cache"
    served.mkdir()
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    rows = {}
    for name in ("a.txt", "b.txt"):
        (served / name).write_text(name)
        rows[name] = {
            "sha256": hashlib.sha256(name.encode()).hexdigest(),
            "url": f"http://127.0.0.1:{server.server_port}/{name}",
        }
    monkeypatch.setattr(_cache, "registry", lambda: pd.DataFrame(rows).T)
    monkeypatch.setenv("TFNET_DATA", str(cache))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield served, cache, server
    server.shutdown()
    server.server_close()


def test_downloads_once_with_progress(site, capsys):
    served, cache, _ = site
    assert _cache.fetch("a.txt") == [cache / "a.txt"]
    assert "100%" in capsys.readouterr().err
    (served / "a.txt").unlink()
    before = cache.stat().st_mtime_ns
    assert _cache.fetch("a.txt")[0].read_text() == "a.txt"
    assert cache.stat().st_mtime_ns == before  # nothing was written, so the cache may be read-only


def test_damaged_download_is_not_kept(site):
    served, cache, _ = site
    (served / "a.txt").write_text("a.t")
    with pytest.raises(tn.datasets.DataUnavailableError, match="download was damaged"):
        _cache.fetch("a.txt")
    assert not list(cache.iterdir())


def test_damaged_copy_is_replaced_or_refused(site):
    served, cache, _ = site
    _cache.fetch("a.txt")[0].write_text("damaged")
    assert _cache.fetch("a.txt")[0].read_text() == "a.txt"
    (cache / "a.txt").write_text("damaged")
    (served / "a.txt").unlink()
    with pytest.raises(tn.datasets.DataUnavailableError, match="in place of the damaged copy"):
        _cache.fetch("a.txt")


def test_offline_names_every_file_and_its_place(site):
    _, cache, server = site
    server.shutdown()
    server.server_close()
    with pytest.raises(tn.TfnetError, match="download failed") as caught:
        _cache.fetch("a.txt", "b.txt")
    for name in ("a.txt", "b.txt"):
        assert f"{server.server_port}/{name}\n    save as {cache / name}" in str(caught.value)


def test_cache_that_cannot_be_written(site):
    site[1].write_text("a file, not a folder")
    with pytest.raises(tn.datasets.DataUnavailableError, match="cache cannot be written"):
        _cache.fetch("a.txt")
