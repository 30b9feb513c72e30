"""The formats of pipelines and archives."""

import gzip

import numpy as np
import pandas as pd
import pytest

import tfnet as tn
from tfnet import TfnetError, TfnetWarning

SERIES = """!Series_title\t"A course"
!Series_geo_accession\t"GSE1"

!Sample_title\t"early"\t"late"
!Sample_geo_accession\t"GSM1"\t"GSM2"
!Sample_characteristics_ch1\t"time: 0 h"\t"strain: b"
!Sample_characteristics_ch1\t"strain: a"\t"time: 30 min"
!series_matrix_table_begin
"ID_REF"\t"GSM2"\t"GSM1"
"1007_s_at"\t1.5\t2
"NA"\tnull\t4
!series_matrix_table_end
"""
GCT = "#1.3\n2\t2\t2\t1\nid\tsymbol\tscore\ta\tb\ntime\tna\tna\t0\t1.5\ng1\tA\t7\t1\t2\ng2\tB\t8\t3\t\n"
FEATURE_COUNTS = (
    '# Program:featureCounts v2.0.1; Command:"featureCounts" "-a" "a.gtf"\n'
    "Geneid\tChr\tStart\tEnd\tStrand\tLength\tstar/a.sorted.bam\tstar/b/Aligned.sortedByCoord.out.bam\n"
    "g1\t1;1\t10;50\t20;90\t+;+\t52\t3\t4\ng2\t2\t5\t9\t-\t5\t0\t7\ng3\t2\t15\t19\t-\t5\t1\t2\n"
)


def read_text(folder, text, *args, **options):
    (folder / "file.txt").write_text(text)
    return tn.read(folder / "file.txt", *args, **options)


def test_series_matrix(tmp_path):
    adata = read_text(tmp_path, SERIES)
    assert adata.obs.loc["GSM2"].to_dict() == {"title": "late", "strain": "b", "time": "30 min"}
    np.testing.assert_array_equal(adata.to_df().loc[["GSM1", "GSM2"], ["1007_s_at", "NA"]], [[2, 4], [1.5, np.nan]])
    assert adata.uns["geo"] == {"title": "A course", "geo_accession": "GSE1"}
    with pytest.raises(TfnetError, match="truncated"):
        read_text(tmp_path, SERIES.removesuffix("!series_matrix_table_end\n"))


def test_gct_with_facts_on_both_axes(tmp_path):
    adata = read_text(tmp_path, GCT)
    np.testing.assert_array_equal(adata.X, [[1, 3], [2, np.nan]])
    assert adata.obs.to_dict() == {"time": {"a": 0, "b": 1.5}}
    assert adata.var.to_dict("list") == {"symbol": ["A", "B"], "score": [7, 8]}
    with pytest.raises(TfnetError, match=r"announces 2 genes .* holds 1 "):
        read_text(tmp_path, GCT[: GCT.index("g2")])


@pytest.mark.parametrize("names", [None, ["b", "a"]])
def test_feature_counts(tmp_path, names):
    adata = read_text(tmp_path, FEATURE_COUNTS, names and pd.DataFrame({"sample": names, "time": [2, 0]}))
    assert adata.to_df().T.to_dict("list") == {"a": [3, 0, 1], "b": [4, 7, 2]}
    assert list(adata.var) == ["Chr", "Start", "End", "Strand", "Length"]
    assert not names or adata.obs["time"].tolist() == [0, 2]


def test_tallies_of_htseq_are_not_genes(tmp_path):
    adata = read_text(tmp_path, "gene\ta\tb\ng1\t1\t2\n__no_feature\t900\t800\n")
    assert list(adata.var_names) == ["g1"]
    assert adata.obs["no_feature"].tolist() == [900, 800]


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_anndata_files_take_a_sheet(tmp_path, suffix):
    getattr(read_text(tmp_path, GCT), f"write_{suffix}")(tmp_path / f"a.{suffix}")
    adata = tn.read(tmp_path / f"a.{suffix}", pd.DataFrame({"arm": ["y", "x"]}, index=["b", "a"]))
    assert adata.obs.to_dict("list") == {"arm": ["x", "y"], "time": [0, 1.5]}
    np.testing.assert_array_equal(adata.X, [[1, 3], [2, np.nan]])


def quantify(folder, tool, names=("T1.2", "T2.1", "T3.5")):
    for sample, scale in (("01", 1), ("02", 2)):
        rows = list(zip(names, (10 * scale, 30.5, 4), (1, 3, 0), (100, 200, 50), strict=True))[
            :: 1 if scale == 1 else -1
        ]
        (folder / sample).mkdir(parents=True)
        if tool == "salmon":
            lines = ["Name\tLength\tEffectiveLength\tTPM\tNumReads", *(f"{t}\t9\t{e}\t{a}\t{n}" for t, n, a, e in rows)]
        else:
            lines = [
                "target_id\tlength\teff_length\test_counts\ttpm",
                *(f"{t}\t9\t{e}\t{n}\t{a}" for t, n, a, e in rows),
            ]
        (folder / sample / ("quant.sf" if tool == "salmon" else "abundance.tsv")).write_text("\n".join(lines))
    return folder


@pytest.mark.parametrize("tool", ["salmon", "kallisto"])
@pytest.mark.parametrize(
    "tx2gene",
    ["TXNAME,GENEID\nT1.2,G1\nT2.1,G1\nT3.5,G2\n", "T1\tG1\tA\nT2\tG1\tA\nT3\tG2\tB\n",
     "Gene name,Gene stable ID,Transcript stable ID\nA,G1,T1\nA,G1,T2\nB,G2,T3\nC,G3,T4\n"],
)  # fmt: skip
def test_transcripts_sum_to_genes(tmp_path, tool, tx2gene):
    (tmp_path / "map.txt").write_text(tx2gene)
    adata = tn.read(quantify(tmp_path / "q", tool), tx2gene=tmp_path / "map.txt")
    assert adata.to_df().to_dict() == {"G1": {"01": 40.5, "02": 50.5}, "G2": {"01": 4, "02": 4}}
    assert adata.layers["tpm"][0].tolist() == [4, 0]
    assert adata.layers["length"][0].tolist() == [175, 50]
    assert "B" not in tx2gene or adata.var["symbol"].tolist() == ["A", "B"]


def test_transcripts_that_the_table_lacks(tmp_path):
    folder = quantify(tmp_path, "salmon", ("T1.2|G1.1|x|", "T2.1|G1.1|y|", "T3.5|G2.1|z|"))
    table = pd.DataFrame({"tx": ["T1", "T2", "T3"], "gene": ["G1", "G1", "G2"]})
    with pytest.warns(TfnetWarning, match=r"1 of 3 transcripts, with 8.1% of the reads"):
        assert tn.read(folder, tx2gene=table[:2]).X.tolist() == [[40.5], [50.5]]
    for tx2gene, message in ((table[2:], "91.9% of the reads"), ("x" + table, "names none"), (None, "give tx2gene")):
        with pytest.raises(TfnetError, match=message):
            tn.read(folder, tx2gene=tx2gene)
    file = folder / "02" / "quant.sf"
    file.write_text(file.read_text().rpartition("\n")[0])
    with pytest.raises(TfnetError, match="different transcripts"):
        tn.read(folder, tx2gene=table)


def assert_same(adata, expected):
    assert list(adata.var_names) == list(expected.index.astype(str))
    assert list(adata.obs_names) == list(expected.columns)
    np.testing.assert_array_equal(adata.X.T, expected.to_numpy(dtype=float))


def test_real_geo_data_set(beside_data):
    path = beside_data("wild/GDS5652.soft")
    adata = tn.read(path)
    assert_same(adata, pd.read_csv(path, sep="\t", skiprows=63, nrows=4100, index_col=0).iloc[:, 1:])
    assert adata.shape == (6, 4100)
    assert adata.obs["time"].tolist() == [f"{minutes} min" for minutes in range(0, 60, 10)]
    assert adata.var.loc["acpA", "IDENTIFIER"] == "acpP"


def test_real_gct(beside_data):
    path = beside_data("wild/all_aml_train.gct")
    adata = tn.read(path)
    assert_same(adata, pd.read_csv(path, sep="\t", skiprows=2, index_col=0).iloc[:, 1:])
    assert adata.shape == (38, 7129)


def test_real_stem_table(beside_data):
    path = beside_data("wild/g27_1.txt")
    with pytest.warns(TfnetWarning, match="'Gene Symbol' .* holds dates"):
        adata = tn.read(path)
    assert_same(adata, pd.read_csv(path, sep="\t", index_col=0).iloc[:, 1:])
    assert adata.obs["time"].tolist() == ["0h", "0.5h", "3h", "6h", "12h"]
    assert adata.var["Gene Symbol"].iloc[0] == "ZFX"


@pytest.mark.filterwarnings("ignore::tfnet.TfnetWarning")
@pytest.mark.parametrize(
    ("name", "unit", "symbols", "targets"),
    [("GDS5652.soft", "min", "IDENTIFIER", ["acoB", "acuA", "acuB", "acsA"]),
     ("g27_1.txt", "h", "Gene Symbol", ["IL8", "CXCL1", "CXCL2", "NFKBIA", "TNFAIP3"])],
)  # fmt: skip
def test_real_courses_go_on_to_a_fit(beside_data, name, unit, symbols, targets):
    adata = tn.read(beside_data(f"wild/{name}"))
    tn.pp.setup(adata, time="time", time_unit=unit, scale="log2_ratio", gene_symbols=symbols)
    ranked = tn.HVDMFit(targets).fit(adata).predict(adata)
    assert len(ranked) == adata.n_vars
    assert np.isfinite(ranked["score"]).all()


def test_real_counts_with_their_series_matrix(beside_data):
    counts = beside_data("upstream/GSE100099_raw_counts_GRch38.p13_NCBI.tsv.gz")
    series = beside_data("upstream/GSE100099_series_matrix.txt.gz")
    with pytest.raises(TfnetError, match="holds no values"):
        tn.read(series)
    with pytest.warns(TfnetWarning, match="lacks"):
        adata = tn.read(counts, series)
    with gzip.open(counts) as file:
        assert_same(adata, pd.read_csv(file, sep="\t", index_col=0))
    assert adata.obs.loc["GSM2671216", "title"] == "RNA-Seq, t=1 h, IR 10Gy, rep1"


def test_real_expression_set(beside_data):
    assert tn.read(beside_data("upstream/yeastCC.rda"), sheet="yeastCC").shape == (77, 6178)
