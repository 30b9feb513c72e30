import gzip
from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfnet as tn

SYMBOLS = ["CDKN1A", "MDM2", "MDM2", "NA", "MYC", "BAX", *(f"S{number}" for number in range(34))]
IDS = [f"ENSG{number:011}.{number % 9 + 1}" for number in range(40)]
P21, MDM2_A, MDM2_B, NA, MYC = IDS[:5]


def experiment():
    adata = anndata.AnnData(np.ones((3, 40)), obs={"t": [0, 1, 2]}, var=pd.DataFrame({"symbol": SYMBOLS}, index=IDS))
    tn.pp.setup(adata, time="t", time_unit="h", scale="linear", gene_symbols="symbol")
    return adata


def stored(net, **options):
    adata = experiment()
    tn.pp.add_prior(adata, net, **options)
    return {(source, target): (sign, confidence) for source, target, sign, confidence in adata.tfnet.prior.to_numpy()}


def edges(**columns):
    return pd.DataFrame({"source": "TP53", "target": ["CDKN1A", "MYC"], **columns})


@pytest.mark.parametrize(
    ("columns", "options", "p21", "myc"),
    [
        ({}, {}, (0, 1), (0, 1)),
        ({}, {"signed": True}, (1, 1), (1, 1)),
        ({"weight": [1, 1]}, {}, (1, 1), (1, 1)),
        ({"weight": [1, -0.5]}, {}, (1, 1), (-1, 0.5)),
        ({"weight": [1, -0.5]}, {"signed": False}, (0, 1), (0, 0.5)),
        ({"weight": [0.9, 0.3]}, {}, (0, 0.9), (0, 0.3)),
        ({"weight": [0.9, 0.3]}, {"signed": True}, (1, 0.9), (1, 0.3)),
        ({"score": [3000, 12]}, {}, (0, 1), (0, 0.5)),
        ({"Input": [1, -1]}, {}, (0, 1), (-1, 1)),
        ({"Input": [1, 1]}, {"signed": True}, (1, 1), (1, 1)),
        ({"confidence": [0.9, 0.3]}, {}, (0, 0.9), (0, 0.3)),
        ({"mor": [1, 1], "confidence": ["A", "c"]}, {}, (1, 1), (1, 0.6)),
        ({"weight": [1, 0.5], "confidence": ["A", "B"]}, {}, (1, 1), (1, 0.8)),
        ({"sign": [np.nan, -1], "confidence": [0.2, 1]}, {}, (0, 0.2), (-1, 1)),
        ({"Mode": ["Unknown", "Repression"]}, {}, (0, 1), (-1, 1)),
        ({"is_stimulation": [True, True], "is_inhibition": [False, True]}, {}, (1, 1), (0, 1)),
        ({"score": [9, -3], "weight": [2.5, -4], "probability": [0.9, 0.1]}, {}, (1, 0.9), (-1, 0.1)),
    ],
)
def test_sign_and_confidence(columns, options, p21, myc, tmp_path):
    expected = {("TP53", P21): p21, ("TP53", MYC): myc}
    assert stored(edges(**columns), **options) == expected
    edges(**columns).to_csv(tmp_path / "net.csv", index=False)
    assert stored(tmp_path / "net.csv", **options) == expected


BOUND = {("A", P21): (0, 1), ("A", NA): (0, 1), ("B", MYC): (0, 1)}
SIGNED = {("A", P21): (1, 1), ("A", NA): (-1, 0.5), ("B", MYC): (1, 1)}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("drem.txt.gz", f"TF\tGene\tInput\nA\tP21;{P21[:-2]}\t1\nA\tNA\t1\nB\tMYC;BAX\t1\nB\tBAX\t0\n", BOUND),
        ("grid.txt", "ID\tA\tB\r\nCDKN1A\t1\t0\r\nNA\t1\t0\r\nMYC\t0\t1\r\n", BOUND),
        ("inferelator.tsv", "\tA\tB\nCDKN1A\t1\t0\nNA\t-0.5\t0\nMYC\t0\t1\n", SIGNED),
        ("notes.csv", "B,A,Gene,Remarks\n0,1,CDKN1A,p21\n0,-0.5,NA,\n1,0,MYC,sure\n1,0.5,Total,\n", SIGNED),
        ("from_r.txt", '"A" "B"\n"CDKN1A" 1 0\n"NA" -0.5 0\n"MYC" 0 1\n', SIGNED),
        ("sets.gmt", "A\tsome words\tCDKN1A\tNA\t\t\n\nB\t\tMYC\nC\tempty\n", BOUND),
        ("sheet.csv", "\ufeffMy TFs\n\nTarget;Source;Weight\n cdkn1a ;A;1\nNA;A;-0,5\n;;\nMYC;B;1\n", SIGNED),
        (
            "omnipath.tsv",
            "source\ttarget\tsource_genesymbol\ttarget_genesymbol\n" + "P\tQ\tA\tCDKN1A\nP\tR\tA\tNA\nO\tS\tB\tMYC\n",
            BOUND,
        ),
    ],
)
def test_file_forms(name, text, expected, tmp_path):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    assert stored(tmp_path / name) == expected


def test_forms_in_memory_and_from_r():
    assert stored({"A": ["CDKN1A", "NA"], "B": "MYC"}) == BOUND
    long = pd.DataFrame({"source": ["A", "A", "B"], "target": ["CDKN1A", "NA", "MYC"], "weight": [1, -0.5, 1]})
    wide = long.pivot(index="target", columns="source", values="weight")
    for net in (wide, wide.fillna(0), wide.reset_index(), long.set_index(["source", "target"])):
        assert stored(net) == SIGNED
    assert stored(wide.notna()) == BOUND
    assert stored(Path(__file__).parent / "data/r/regulons.rds") == {("T", NA): (1, 1), ("T", P21): (-1, 0.6)}


def test_entrez_ids_as_numbers():
    adata = anndata.AnnData(np.ones((3, 2)), var=pd.DataFrame(index=["1026", "4193"]))
    tn.pp.add_prior(adata, pd.DataFrame({"source": 7157, "target": [1026.0, 4193.0]}))
    assert adata.tfnet.prior[["source", "target"]].to_numpy().tolist() == [["7157", "1026"], ["7157", "4193"]]


def test_report_and_merging(caplog):
    rows = [
        ("A/B", "CDKN1A", 1), ("A/B", "CDKN1A", 0.5), ("A/B", "MYC", 0.5), ("A/B", "MYC", -0.7),
        ("A/B", "MDM2", -1), ("A/B", "gone", 1), ("Lost", "gone", 1),
    ]  # fmt: skip
    adata, net = experiment(), pd.DataFrame(rows, columns=["source", "target", "weight"])
    report = tn.pp.add_prior(adata, net)
    assert (report.edges, report.genes, report.tfs, report.duplicates) == ((3, 5), (3, 4), (1, 2), 2)
    assert (report.lost_genes, report.lost_tfs) == (["gone"], ["Lost"])
    assert "3 of 5 edges, 3 of 4 genes, 1 of 2 TFs" in caplog.text
    assert stored(net) == {
        ("A/B", P21): (1, 1), ("A/B", MDM2_A): (-1, 1), ("A/B", MDM2_B): (-1, 1), ("A/B", MYC): (0, 0.7)
    }  # fmt: skip


@given(
    st.lists(
        st.tuples(st.sampled_from("AB"), st.sampled_from(IDS[:4]), st.integers(-1, 1), st.floats(0.01, 1)), min_size=1
    ),
    st.randoms(),
)
def test_merging_against_a_loop(rows, random):
    expected = {}
    for pair in {row[:2] for row in rows}:
        same = [row for row in rows if row[:2] == pair]
        signs = {row[2] for row in same} - {0}
        expected[pair] = (signs.pop() if len(signs) == 1 else 0, max(row[3] for row in same))
    random.shuffle(rows)
    adata = experiment()
    tn.pp.add_prior(adata, pd.DataFrame(rows, columns=["source", "target", "sign", "confidence"]))
    assert stored(adata.tfnet.prior) == expected


SWAPPED = pd.DataFrame({"source": SYMBOLS[4:], "target": ["CDKN1A", "MDM2"] * 18})


@pytest.mark.parametrize(
    ("net", "cause"),
    [
        (None, "DataFrame, a path or a dict"),
        ("nowhere.tsv", "does not exist"),
        (edges().iloc[:0], "no edges"),
        (pd.DataFrame(), "neither an edge table nor a matrix"),
        (edges(weight=0), "no edges"),
        (edges(weight=[1, np.nan]), "finite number.*TP53 -> MYC"),
        (edges(weight=[np.inf, 1]), "finite number.*TP53 -> CDKN1A"),
        (edges(weight=["1", "strong"]), "'strong'"),
        (edges(confidence=[1, -1]), "negative confidences"),
        (edges(sign=["up", "sideways"]), "'sideways'"),
        (edges(target=["MYC", None]), "no target in row 1"),
        (edges().set_axis(["a", "b"], axis=1), "Name the TFs' column 'source'"),
        (pd.DataFrame({"A": [0, np.nan, 1]}, index=SYMBOLS[3:6]), "finite number.*A -> MYC"),
        (edges(target=["7157", "4609"]), "almost nothing.*'7157'.*'ENSG00000000000.1'.*'CDKN1A'"),
        (SWAPPED, "look swapped"),
        (SWAPPED.assign(target="TF"), "look swapped"),
        (pd.crosstab(SWAPPED["target"], SWAPPED["source"]), "look swapped"),
    ],
)
def test_bad_priors_change_nothing(net, cause):
    adata = experiment()
    tn.pp.add_prior(adata, edges())
    before = adata.tfnet.prior
    with pytest.raises(tn.TfnetError, match=cause):
        tn.pp.add_prior(adata, net)
    pd.testing.assert_frame_equal(adata.tfnet.prior, before)


@pytest.mark.parametrize(
    "text",
    ["A\tCDKN1A\nA\tMYC\n", "A\tCDKN1A\t1\nA\tMYC\t1\n", "A\tBAX\t.5\nA\tMYC\t1\nA\tNA\t1\n", "MYC\t1\t0\nBAX\t0\t1\n"],
)
def test_file_without_header(text, tmp_path):
    (tmp_path / "net.tsv").write_text(text)
    with pytest.raises(tn.TfnetError, match="header row"):
        stored(tmp_path / "net.tsv")


def test_lopsided_priors_that_are_right():
    assert len(stored(SWAPPED, check_direction=False)) == 18 + 2 * 18
    assert len(stored({"A": [*SYMBOLS[6:], *map(str, range(5000))]})) == 34  # a small panel of genes


def test_prior_follows_slicing_and_files(tmp_path):
    adata = experiment()
    tn.pp.add_prior(adata, edges(source="A/B", weight=[1, -0.5]))
    adata[:, [MYC, NA]].copy().write_h5ad(tmp_path / "a.h5ad")
    assert tn.read(tmp_path / "a.h5ad").tfnet.prior.to_numpy().tolist() == [["A/B", MYC, -1, 0.5]]


def test_published_files(public_data, beside_data):
    adata = public_data("hafner2017")
    path = beside_data("wild/human_predicted_100.txt.gz")
    drem, plain = tn.pp.add_prior(adata, path), pd.read_csv(path, sep="\t")
    assert (drem.edges[1], drem.tfs[1], drem.signed_edges) == (len(plain), plain["TF"].nunique(), 0)
    assert drem.edges[0] > 0.85 * len(plain)
    assert len(adata.tfnet.prior.query("source == 'GATA1' and target == '4210'")) == 1  # MEFV;ENSG00000103313
    path = beside_data("wild/h.all.v7.0.symbols.gmt")
    sets = tn.pp.add_prior(adata, path)
    assert sets.tfs == (50, 50)
    assert sets.edges[1] == sum(len(line.split()) - 2 for line in path.read_text().splitlines())
    yeast = public_data("yeast_compendium")
    grid = tn.pp.add_prior(yeast, tn.datasets.cache_folder() / "yeast_bindpval001_cons2.txt.gz")
    assert (grid.edges, grid.signed_edges) == ((3790, 4113), 0)
