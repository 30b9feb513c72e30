import subprocess
import sys

import anndata
import h5py
import networkx
import numpy as np
import openpyxl
import pandas as pd
import pytest

import tfnet as tn

AWKWARD = ["=SUM(A1:A9)", "#N/A", "1-Mar", "007", 'a<b>&"c"', "gène"]


@pytest.fixture(scope="module")
def _fitted():
    adata, known = tn.datasets.example(), tn.datasets.example_arguments()
    symbols = pd.Series([f"S{number}" for number in range(adata.n_vars)], index=adata.var_names)
    symbols[adata.var_names[adata.var["target"]][: len(AWKWARD)]] = AWKWARD
    symbols[known["targets"][:2]] = "TWICE"
    symbols[known["targets"][2]] = "=TF/1"
    adata.var["symbol"] = symbols
    tn.pp.setup(adata, time="time", time_unit="h", scale="counts", replicate="replicate", gene_symbols="symbol")
    tn.ClusterBaseline(known["targets"], tf="=TF/1").fit(adata)
    return adata


@pytest.fixture
def fitted(_fitted):
    return _fitted.copy()


EDGES = pd.DataFrame(
    {
        "source": ["A", "A", "A", "B", "A"],
        "target": ["w", "x", "y", "x", "z"],
        "score": [1.0, 5, 4, 3, 9],
        "weight": [1.0, -2, 3, 4, 0],
        "probability": [0.2, 0.9, 0.6, 0.5, 1],
    }
)


@pytest.mark.parametrize(
    ("edges", "options", "expected"),
    [
        (EDGES, {}, "Ax Ay Bx"),
        (EDGES, {"min_probability": 0.8}, "Ax"),
        (EDGES, {"top": 1}, "Ax Bx"),
        (EDGES, {"top": 9}, "Ax Ay Bx Aw"),
        (EDGES.drop(columns="probability"), {}, "Ax Ay Bx Aw"),
        (EDGES.drop(columns="probability").assign(target_class=[1, 2, 3, 1, 1]), {}, "Bx Aw"),
        (EDGES.assign(group=list("uuvvu")), {"group": "v"}, "Ay Bx"),
    ],
)
def test_choice_of_edges(edges, options, expected):
    net = tn.io.to_decoupler(edges, **options)
    assert list(net.columns) == ["source", "target", "weight"]
    assert " ".join(net["source"] + net["target"]) == expected


@pytest.mark.parametrize(
    ("edges", "options", "cause"),
    [
        (EDGES.assign(group=list("uuvvu")), {}, "group= from"),
        (EDGES, {"group": "u"}, "group= from none"),
        (EDGES, {"top": 0}, "above 0"),
        (EDGES, {"min_probability": 50}, "from 0 to 1"),
        (EDGES.drop(columns="probability"), {"min_probability": 0.5}, "no probabilities"),
        (EDGES, {"symbols": True}, "needs the fitted AnnData"),
        (EDGES[["source"]], {}, "source, target and weight"),
    ],
)
def test_bad_choices(edges, options, cause):
    with pytest.raises(tn.TfnetError, match=cause):
        tn.io.to_decoupler(edges, **options)


def test_symbols_are_listed_once(fitted):
    assert list(tn.io.to_decoupler(fitted, top=1000, symbols=True)["target"]).count("TWICE") == 1


@pytest.mark.parametrize("name", ["net.tsv", "net.csv.gz", "net.gmt"])
def test_networks_come_back_as_priors(fitted, name, tmp_path):
    tn.io.write_network(fitted, tmp_path / name, top=40)
    net = tn.io.to_decoupler(fitted, top=40).sort_values("target")
    tn.pp.add_prior(fitted, tmp_path / name)
    assert fitted.tfnet.prior[["source", "target"]].to_numpy().tolist() == net[["source", "target"]].to_numpy().tolist()


def test_gmt_has_a_set_for_each_group(tmp_path):
    tn.io.write_network(EDGES.assign(group=list("uuvvu")), tmp_path / "a.gmt")
    assert (tmp_path / "a.gmt").read_text() == "A@u\ttfnet\tx\nA@v\ttfnet\ty\nB@v\ttfnet\tx\n"


def test_graphml(fitted, tmp_path):

    tn.io.write_network(fitted, tmp_path / "a.graphml", top=1000)
    graph, net = networkx.read_graphml(tmp_path / "a.graphml"), tn.io.to_decoupler(fitted, top=1000)
    own_gene = fitted.var_names[fitted.var["symbol"] == "=TF/1"][0]
    assert graph.is_directed()
    assert dict(graph.nodes(data="name")) == fitted.var["symbol"][net["target"]].to_dict()
    assert [node for node, is_tf in graph.nodes(data="is_tf") if is_tf] == [own_gene]
    assert {target: weight for _, target, weight in graph.edges(data="weight")} == dict(
        net[["target", "weight"]].values
    )


def test_workbook(fitted, tmp_path):
    tn.io.write_excel(fitted, tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    cells = [cell for sheet in book for row in sheet.iter_rows() for cell in row]
    assert {cell.data_type for cell in cells} <= {"s", "n", "b"}
    assert {*AWKWARD, "=TF/1"} <= {cell.value for cell in cells}
    sheets = pd.read_excel(tmp_path / "a.xlsx", sheet_name=None, engine="openpyxl")
    assert list(sheets["cluster edges"]["target"]) == list(fitted.tfnet.network()["target"])
    np.testing.assert_allclose(sheets["cluster edges"]["score"], fitted.tfnet.network()["score"])
    np.testing.assert_allclose(sheets["cluster activity"]["=TF/1"], fitted.tfnet.activity().X[:, 0])
    assert list(sheets["cluster activity"]["time (h)"]) == list(fitted.obs["time"])


def test_workbook_limit(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr("tfnet.io.export_excel.MAX_ROWS", 500)
    with pytest.raises(tn.TfnetError, match="past Excel's"):
        tn.io.write_excel(fitted, tmp_path / "a.xlsx")


def with_awkward_types(adata):
    gaps = [None, *range(adata.n_obs - 1)]
    adata.obs["age"] = pd.array(gaps, dtype="Int64")
    adata.obs["kept"] = pd.array([True] * adata.n_obs, dtype="boolean")
    adata.obs["note"] = pd.array([None if gap is None else f"n{gap}" for gap in gaps], dtype="string")
    adata.obs["mixed"] = np.array([1, *["x"] * (adata.n_obs - 1)], dtype=object)
    adata.obs["name"] = pd.array(list(adata.obs_names), dtype="string")
    adata.uns["log1p"] = {"base": None}
    return adata


@pytest.mark.parametrize("name", ["a.h5ad", "a.zarr"])
def test_write_round_trip(fitted, name, tmp_path):
    before = with_awkward_types(fitted).obs.copy()
    for _ in range(2):  # the second time over the first
        tn.io.write(fitted, tmp_path / name)
    pd.testing.assert_frame_equal(fitted.obs, before)
    assert list(tmp_path.iterdir()) == [tmp_path / name]
    back = tn.read(tmp_path / name)
    pd.testing.assert_frame_equal(tn.ClusterBaseline.from_adata(back).predict(back), fitted.tfnet.network())
    pd.testing.assert_frame_equal(back.tfnet.prior, fitted.tfnet.prior)
    np.testing.assert_array_equal(back.obs["age"], before["age"].astype(float))
    assert list(back.obs["note"].isna()) == list(before["note"].isna())
    np.testing.assert_array_equal(back.obs.filter(like="cluster_activity_"), fitted.tfnet.activity().X)
    tn.ClusterBaseline(tn.datasets.example_arguments()["targets"], tf="other").fit(back)
    assert back.obs.filter(like="cluster_activity_").empty


def test_only_encodings_that_r_readers_take(fitted, tmp_path):
    tn.io.write(with_awkward_types(fitted), tmp_path / "a.h5ad")
    found = set()
    with h5py.File(tmp_path / "a.h5ad") as file:
        file.visititems(lambda _, element: found.add(element.attrs.get("encoding-type", "array")))
    plain = {"array", "string-array", "categorical", "dataframe", "dict", "csr_matrix", "string", "numeric-scalar"}
    assert found == plain


WRITERS = {
    "a.h5ad": "write(adata, path)",
    "a.zarr": "write(adata, path)",
    "a.xlsx": "write_excel(adata, path)",
    "a.tsv": "write_network(adata, path, top=1000)",
    "a.graphml": "write_network(adata, path, top=1000)",
}
FULL_DISK = """
import resource, sys, tfnet as tn
adata = tn.read(sys.argv[1])
for size in (100, 3_000, 20_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    for path, call in {writers}.items():
        try:
            exec("tn.io." + call)
        except tn.TfnetError as error:
            print(error)
"""


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_full_disk_leaves_old_files_whole(fitted, tmp_path):
    pytest.importorskip("resource")
    for name, call in WRITERS.items():
        exec(f"tn.io.{call}", {"tn": tn, "adata": fitted[:, :500].copy(), "path": tmp_path / name})
    fitted.write_h5ad(tmp_path / "new.h5ad")
    before = contents(tmp_path)
    script = [sys.executable, "-B", "-c", FULL_DISK.format(writers=WRITERS), "new.h5ad"]
    run = subprocess.run(script, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (run.returncode, "Traceback" in run.stderr) == (0, False), run.stderr
    assert run.stdout.count("Any earlier file of that name is unchanged") == 3 * len(WRITERS)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "moment"), [("a.h5ad", "write_bytes"), ("a.zarr", "write_zarr"), ("a.zarr", "rename")]
)
def test_interrupted_write_leaves_old_file_whole(fitted, name, moment, tmp_path, monkeypatch):
    tn.io.write(tn.datasets.example(), tmp_path / name)
    before = contents(tmp_path)
    owner = anndata.AnnData if moment == "write_zarr" else type(tmp_path)
    original = getattr(owner, moment)

    def interrupted(*arguments):
        monkeypatch.undo()
        original(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(owner, moment, interrupted)
    with pytest.raises(KeyboardInterrupt):
        tn.io.write(fitted, tmp_path / name)
    assert contents(tmp_path) == before


def test_refused_places(fitted, tmp_path):
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "mine.zarr" / "thesis.txt").write_text("mine")
    before = contents(tmp_path)
    for name, cause in {"mine.zarr": "other content", "no/a.h5ad": "does not exist", "a.loom": "end the name"}.items():
        with pytest.raises(tn.TfnetError, match=cause):
            tn.io.write(fitted, tmp_path / name)
    fitted.uns["mine"] = {1, 2}
    with pytest.raises(tn.TfnetError, match="mine"):
        tn.io.write(fitted, tmp_path / "a.h5ad")
    assert contents(tmp_path) == before


def test_links_and_permissions_survive(tmp_path):
    real, link = tmp_path / "real.tsv", tmp_path / "link.tsv"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    tn.io.write_table(EDGES, link)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, real.read_text()[:7]) == (True, 0o640, "source\t")
