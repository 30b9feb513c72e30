import io
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tfnet as tn
from tfnet.cli import main

FILES = {name: str(path) for name, path in tn.datasets.example_files().items()}
TABLES = [FILES["expression"], "--samples", FILES["samples"], "--scale", "counts", "--time-unit", "h"]
KNOWN = tn.datasets.example_arguments()
TARGETS = ["--targets", ",".join(KNOWN["targets"])]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*arguments, status=0):
    words = [word for part in arguments for word in (shlex.split(part) if isinstance(part, str) else part)]
    result = CliRunner().invoke(main, words, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def printed(result):
    return pd.read_csv(io.StringIO(result.stdout), sep="\t")


def test_first_command_ranks_targets_and_writes_a_report():
    result = run("hvdm example --out results")
    adata, shown = tn.read("results/hvdm.h5ad"), printed(result)
    assert len(shown) == 20
    assert adata.var["target"][shown["target"]].mean() >= 0.9
    saved = pd.read_csv("results/targets.tsv", sep="\t")
    assert saved["target"].tolist() == tn.HVDMFit.from_adata(adata).predict(adata)["target"].tolist()
    assert list(pd.read_csv("results/activity.tsv", sep="\t")) == ["sample", "replicate", "time", "TF1"]
    assert shown["target"][0] in Path("results/report.html").read_text(encoding="utf-8")
    assert "Wrote" in result.stderr

    run("report results/hvdm.h5ad --out again.html --out net.gmt --out book.xlsx --out figures.pdf")
    assert Path("figures.pdf").read_bytes().count(b"/Type /Page ") == 7
    assert Path("net.gmt").read_text().startswith("TF1\t")
    assert Path("again.html").stat().st_size > 1000 < Path("book.xlsx").stat().st_size
    assert "HVDMFit" in run("info results/hvdm.h5ad").stdout


def test_tables_give_the_same_fit_as_the_library():
    ((gene, rate),) = KNOWN["anchor"].items()
    Path("known.txt").write_text("gene\n" + "\n".join(KNOWN["targets"]))
    result = run("hvdm", TABLES, f"--targets known.txt --tf TF1 --anchor {gene}={rate} --quiet", ["-p", FILES["prior"]])
    adata = tn.datasets.example()
    expected = tn.HVDMFit(**KNOWN).fit(adata).predict(adata)
    pd.testing.assert_frame_equal(
        printed(result)[["target", "score"]], expected[["target", "score"]], check_dtype=False
    )
    assert result.stderr == ""


def test_real_p53_run(public_data):
    public_data("barenco2006")
    top = printed(run("hvdm barenco2006 --top 30"))
    assert top["symbol"].isin(tn.datasets.p53_targets()).mean() > 0.7


def test_ptmm_writes_edges_activity_and_regulators():
    run("ptmm", TABLES, ["--prior", FILES["prior"]], "--out net")
    assert set(pd.read_csv("net/regulators.tsv", sep="\t")["source"]) == {"TF1", "TF2", "TF3"}
    assert pd.read_csv("net/activity.tsv", sep="\t").shape == (21, 6)
    assert len(pd.read_csv("net/edges.tsv", sep="\t")) == len(tn.read("net/ptmm.h5ad").tfnet.network())


def test_cluster_takes_parameters_and_design_from_the_sheet():
    sheet = pd.read_csv(FILES["samples"], sep="\t").rename(columns=str.title).assign(Condition="a")
    sheet.to_csv("sheet.csv", index=False)
    options = "--samples sheet.csv -k 3 --set min_fold_change=2 --only replicate=r1,r2 --out a.h5ad"
    shown = printed(run("cluster", TABLES, TARGETS, options))
    adata = tn.read("a.h5ad")
    fitted = tn.ClusterBaseline.from_adata(adata)
    assert (fitted.n_clusters, fitted.min_fold_change, adata.n_obs) == (3, 2, 14)
    assert set(shown["cluster"].astype(str)) <= {"1", "2", "3"}
    assert (adata.tfnet.design.time, adata.tfnet.design.condition) == ("Time", "Condition")
    run("cluster a.h5ad", TARGETS, "--condition none --out b.h5ad")
    assert tn.read("b.h5ad").tfnet.design.condition is None


def test_courses_are_not_pooled_unasked():
    pd.read_csv(FILES["samples"], sep="\t").rename(columns={"replicate": "drug"}).to_csv("sheet.csv", index=False)
    arguments = ("cluster", TABLES, TARGETS, "--samples sheet.csv")
    assert "The column 'drug'" in run(*arguments, status=1).stderr
    assert "condition 'drug'" in run(*arguments, "--condition drug").stderr
    assert "drug" not in run(*arguments, "--condition none").stderr


def test_another_tf_is_trained_on_its_own_targets():
    run("cluster example --tf TF2 --out other")
    adata = tn.read("other/cluster.h5ad")
    assert set(tn.ClusterBaseline.from_adata(adata).training_.index) == set(
        adata.tfnet.prior.query("source == 'TF2'")["target"]
    )
    Path("other/regulators.tsv").write_text("of an earlier fit")
    run("cluster example --out other --force", ["--targets", " ".join(KNOWN["targets"])])
    assert not Path("other/regulators.tsv").exists()
    assert "Run tfnet ptmm" in run("report other --key ptmm", status=1).stderr


def test_simulated_tables_read_back_and_compare():
    run("simulate --set n_genes=300 --set n_targets=40 --set times=0,1,2,4,8 --set errors=true --out sim")
    stored, tables = tn.read("sim/simulation.h5ad"), tn.read("sim/expression.tsv", "sim/samples.tsv", se="sim/se.tsv")
    assert sorted(set(tables.obs["time"])) == [0, 1, 2, 4, 8]
    np.testing.assert_allclose(tables.X, stored.X)
    np.testing.assert_allclose(tables.layers["se"], stored.layers["se"])
    pd.read_csv("sim/truth.tsv", sep="\t").assign(score=1.0).to_csv("oracle.csv", index=False)
    table = printed(run("compare sim/simulation.h5ad --methods correlation,regulon-size --scores oracle.csv"))
    ap = table[table["metric"] == "ap"].set_index("method")["value"]
    assert ap["oracle.csv"] == pytest.approx(1)
    assert ap["correlation"] > 2 * ap["regulon-size"]


def test_compare_cross_validates_a_prior():
    table = printed(run("compare example --truth prior --folds 2 --methods correlation,regulon-size --out t.csv"))
    assert "ap_per_tf" in set(table["metric"])
    assert len(pd.read_csv("t.csv")) == len(table)


def test_listings():
    assert "barenco2006" in set(printed(run("datasets"))["name"])
    assert {"file", "licence", "url"} <= set(printed(run("datasets --sources")))
    assert "n_genes" in set(printed(run("simulate ptmm --list-options"))["option"])
    assert tn.__version__ in run("info").stdout
    run("datasets example --out tables")
    shown = run("info tables/expression.tsv -s tables/samples.tsv").stdout
    assert "21 samples x 1,000 genes" in shown and "whole numbers" in shown


def test_nothing_is_overwritten_without_force():
    Path("ranked.tsv").write_text("precious")
    result = run("cluster example --out new.h5ad --out ranked.tsv", status=1)
    assert result.stderr == "Error: ranked.tsv exists. Choose another name, or replace it with --force.\n"
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]
    run("cluster example --out ranked.tsv --force")
    assert len(pd.read_csv("ranked.tsv", sep="\t")) == 1000


def test_interrupted_write_keeps_the_old_file(monkeypatch):
    def interrupted(table, path, **options):
        Path(path).write_text("half")
        raise KeyboardInterrupt

    Path("ranked.tsv").write_text("precious")
    monkeypatch.setattr(pd.DataFrame, "to_csv", interrupted)
    run("datasets example --out ranked.tsv --force", status=130)
    assert [path.read_text() for path in Path().iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["hvdm"], 2, "Missing argument 'DATA'"),
        (["fit"], 2, "No such command"),
        (["--bad"], 2, "No such option"),
        (["hvdm example --anchor G1"], 2, "NAME=VALUE"),
        (["hvdm example --anchor G1=fast"], 2, "must be a number"),
        (["hvdm example --targets G1 G2"], 2, "Join a list with commas"),
        (["hvdm absent.tsv"], 1, "does not exist"),
        (["hvdm barenco"], 1, "Did you mean 'barenco2006'"),
        (["hvdm", TABLES[:1]], 1, "no times.*--samples.*--pattern"),
        (["hvdm", TABLES[:3]], 1, "--scale .* and --time-unit"),
        (["hvdm", TABLES], 1, "--targets"),
        (["hvdm", TABLES, "--targets G0001,G0002,G003"], 1, "Unknown gene 'G003'"),
        (["hvdm", TABLES, TARGETS, "--time hours"], 1, "--time 'hours' is not a column"),
        (["hvdm example --only replicate=9"], 1, "No sample has replicate '9'"),
        (["hvdm example --set speed=2"], 1, "--set has no 'speed'"),
        (["hvdm example --out a.docx"], 1, "Cannot write a.docx"),
        (["hvdm example --out twice.csv/a.tsv"], 1, "not a folder"),
        (["hvdm example --subset"], 1, "--subset is for files"),
        (["ptmm", TABLES], 1, "needs a prior.*--prior"),
        (["info twice.csv"], 1, "--gene-column.*--duplicates 'sum'"),
        (["report", TABLES[:1]], 1, "holds no fit"),
        (["compare example --methods magic"], 1, "no method 'magic'"),
        (["compare", TABLES, TARGETS], 1, "Give --truth"),
        (["simulate --set colour=red"], 1, "no option 'colour'"),
        (["simulate --set n_genes=many"], 1, "n_genes"),
    ],
)
def test_errors_take_one_line(arguments, status, message):
    Path("twice.csv").write_text("gene,a\nA,1\nA,2\n")
    result = run(*arguments, status=status)
    *progress, last = result.stderr.splitlines()
    assert re.match(f"Error: .*{message}", last)
    assert result.stdout == ""
    assert not any("Traceback" in line or "Usage" in line for line in progress)


@pytest.mark.parametrize("command", list(main.commands))
def test_examples_in_the_help_parse(command):
    examples = run(command, "--help").stdout.split("Examples:")[1].split("\n\n")[0].replace("\\\n", "")
    for line in examples.strip().splitlines():
        assert shlex.split(line)[:2] == ["tfnet", command]
        main.commands[command].make_context(command, shlex.split(line.partition(">")[0])[2:])


def test_help_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "tfnet", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hvdm" in result.stdout
    assert not re.findall(r"\| +(sklearn|matplotlib|statsmodels|scanpy)$", result.stderr, re.MULTILINE)


def test_contrast_prints_the_librarys_table():
    adata = tn.simulate(n_genes=100, n_targets=20, control=True)
    truth = tn.simulation.read_truth(adata)
    tn.HVDMFit(truth.training, anchor=truth.anchor).fit(adata)
    adata.write_h5ad("fit.h5ad")
    pd.testing.assert_frame_equal(
        printed(run("contrast fit.h5ad treated")), tn.tl.contrast(adata, "treated"), check_dtype=False
    )
    assert "not a condition" in run("contrast fit.h5ad other", status=1).stderr
