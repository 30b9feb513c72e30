import re
import shutil
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
from conftest import unavailable
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect, sync_playwright

import tfnet as tn
from tfnet.reporting import page as page_module
from tfnet.reporting.payload import decimal_planes

MARKUP = ["<script>window.hit=1</script>", '"><img src=x onerror="window.hit=1">', "</script><!--", "=1+1", "{{ 7*7 }}"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or unavailable("needs chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@contextmanager
def opened(browser, path, width=1280):
    """The page, which must log no error and ask for nothing but itself."""
    context = browser.new_context(viewport={"width": width, "height": 800}, offline=True)
    page, faults = context.new_page(), []
    page.on("console", lambda message: message.type in ("error", "warning") and faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
    page.goto(path.as_uri())
    page.wait_for_selector("body[data-ready]", state="attached")
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    context.close()
    assert faults == []


def column(page, heading):
    place = page.locator(".targets th").all_inner_texts().index(heading) + 1
    return page.locator(f".targets tbody td:nth-child({place})").all_text_contents()


def downloaded(page):
    with page.expect_download() as download:
        page.click(".download")
    return pd.read_csv(download.value.path())


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    adata = tn.datasets.example()
    ranked = tn.HVDMFit(**tn.datasets.example_arguments()).fit(adata).predict(adata)
    return adata, ranked, tn.report(adata, tmp_path_factory.mktemp("report") / "report.html")


@pytest.mark.parametrize("width", [1280, 360])
def test_search_sort_click_and_download(browser, example, width):
    _, ranked, path = example
    with opened(browser, path, width) as page:
        assert column(page, "Gene") == list(ranked["target"][:15])
        page.click(".next")
        assert column(page, "Gene") == list(ranked["target"][15:30])

        table = downloaded(page)
        assert list(table["target"]) == list(ranked["target"])
        for name in ("score", "probability", "sensitivity", "degradation_low", "z", "target_class"):
            np.testing.assert_allclose(table[name], ranked[name], rtol=5e-3, atol=1e-90)

        page.click(".targets th:has-text('Sensitivity')")
        assert column(page, "Gene")[0] == ranked["target"][ranked["sensitivity"].idxmax()]
        page.click(".targets th:has-text('Sensitivity')")
        assert column(page, "Gene")[0] == ranked["target"][ranked["sensitivity"].idxmin()]

        wanted = [ranked["target"][700], ranked["target"][3]]
        page.fill("input[type=search]", ", ".join(wanted).lower())
        assert set(column(page, "Gene")) == set(downloaded(page)["target"]) == set(wanted)
        page.click(f".targets td:text-is('{wanted[0]}')")
        expect(page.locator(".gene figcaption")).to_contain_text(wanted[0])
        expect(page.locator(".gene svg circle")).to_have_count(21)
        expect(page.locator(".gene .chart")).to_be_in_viewport()
        page.fill("input[type=search]", "no such gene")
        expect(page.locator(".status")).to_have_text("No row matches.")


def test_the_chart_shows_the_chosen_gene_s_own_values(browser, tmp_path):
    adata = tn.simulate(n_genes=1200, scale="log2")
    gene = tn.Correlation(tn.simulation.read_truth(adata).training).fit(adata).predict(adata)["target"][1100]
    with opened(browser, tn.report(adata, tmp_path / "report.html")) as page:
        page.fill("input[type=search]", gene)
        page.locator(".targets tbody tr").first.press("Enter")
        expect(page.locator(".gene figcaption")).to_contain_text(gene)
        circles = page.eval_on_selector_all(".gene circle", "all => all.map(c => [c.textContent, c.cy.baseVal.value])")
    values = adata.to_df()[gene][[name.rpartition(":")[0] for name, _ in circles]]
    assert np.corrcoef(values, [height for _, height in circles])[0, 1] < -0.999


def test_names_stay_text(browser, tmp_path):
    adata = tn.simulate(n_genes=200, n_targets=30, replicates=2, conditions={MARKUP[0]: 1.0, MARKUP[1]: 0.5})
    training = tn.simulation.read_truth(adata).training
    adata.var_names = adata.var_names.to_series().replace(dict(zip(training, MARKUP, strict=True))).to_numpy()
    adata.obs_names = [*MARKUP, *adata.obs_names[len(MARKUP) :]]
    tn.HVDMFit(MARKUP, tf=MARKUP[1], anchor={MARKUP[0]: 0.8}).fit(adata)
    tn.pp.add_prior(adata, pd.DataFrame([(tf, gene) for tf in MARKUP for gene in MARKUP], columns=["source", "target"]))
    tn.Correlation(key_added="<b>").fit(adata)
    with opened(browser, tn.report(adata, tmp_path / "report.html", title=MARKUP[2] + MARKUP[0])) as page:
        for section in page.locator(".fit").all():
            for name in MARKUP:
                section.locator("input").fill(name)
                section.locator(".targets tbody tr").first.click()
                expect(section.locator("figcaption")).to_contain_text(name)
        assert page.inner_text("h1") == MARKUP[2] + MARKUP[0]
        assert page.locator("select.tf option").count() == len(MARKUP)
        assert page.evaluate("[window.hit ?? 0, document.images.length]") == [0, 0]
        page.locator("input").first.fill("=1+1")
        assert list(downloaded(page)["target"]) == ["'=1+1"]


@pytest.mark.parametrize("width", [1280, 360])
def test_many_tfs_in_many_courses(browser, tmp_path, width):
    adata = tn.simulate("ptmm", n_genes=150, n_tfs=8, n_courses=19)
    ranked = tn.PTMMFit().fit(adata).predict(adata)
    with opened(browser, tn.report(adata, tmp_path / "report.html"), width) as page:
        row = page.locator(".heatmap g[data-tf]").nth(3)
        tf, before = row.locator("title").text_content(), page.inner_html(".activity")
        row.locator("text").click()
        assert page.input_value("select.tf") == tf and page.inner_html(".activity") != before
        page.select_option("select.only", tf)
        assert column(page, "Gene") == list(ranked.loc[ranked["source"] == tf, "target"][:15])


def test_a_fit_too_large_keeps_its_best_rows_and_says_so(browser, tmp_path, monkeypatch):
    monkeypatch.setattr(page_module, "_DATA_BYTES", 60_000)
    adata = tn.simulate(n_genes=8000)
    ranked = tn.Correlation(tn.simulation.read_truth(adata).training).fit(adata).predict(adata)
    path = tn.report(adata, tmp_path / "report.html")
    assert path.stat().st_size < 60_000 + 50_000
    with opened(browser, path) as page:
        table = downloaded(page)
        assert list(table["target"]) == list(ranked["target"][: len(table)])
        expect(page.locator("p.alert").last).to_contain_text(f"best {len(table):,} of 8,000")
        page.fill("input[type=search]", table["target"].iloc[-1])
        page.locator(".targets tbody tr").first.click()
        expect(page.locator(".gene .caption")).to_contain_text("tn.pl.gene")


def test_whole_genome_is_small_and_complete(browser, public_data, tmp_path):
    adata = public_data("barenco2006")
    tn.HVDMFit(list(adata.var_names[adata.var["training"]]), tf="TP53", anchor={"202284_s_at": 0.8}).fit(adata)
    path = tn.report(adata, tmp_path / "report.html")
    assert path.stat().st_size < 5_000_000
    with opened(browser, path) as page:
        page.click(".targets th:has-text('Rank')", click_count=2)
        assert column(page, "Rank")[0] == "22283"
        page.locator(".targets tbody tr").first.click()
        expect(page.locator(".gene figcaption")).to_contain_text(column(page, "Id")[0])
        expect(page.locator(".gene svg circle")).to_have_count(21)


def test_methods_give_parameters_versions_and_citation(example):
    text = example[2].read_text(encoding="utf-8")
    methods = text[text.index('id="methods"') : text.rindex("<script>")]
    for part in ("G0754", "degradation rate", "random_state=0", f"tfnet {tn.__version__}", "Genome Biology 7, R25"):
        assert part in methods
    assert "Shi" not in methods
    assert not re.search(r'(src|href)="(?!#|data:)', text)


@pytest.mark.filterwarnings("ignore")
def test_a_ruined_sample_and_a_flat_training_gene_are_named(tmp_path):
    adata, known = tn.datasets.example(), tn.datasets.example_arguments()
    adata.X[4] = np.random.default_rng(0).permutation(adata.X[4])
    flat = adata.var_names[~adata.var["target"]][
        np.argmin(adata.X.std(axis=0)[~adata.var["target"]] / (1 + adata.X.mean(axis=0)[~adata.var["target"]]))
    ]
    tn.HVDMFit(**known | {"targets": [*known["targets"], flat]}).fit(adata)
    text = tn.report(adata, tmp_path / "report.html").read_text(encoding="utf-8")
    assert re.search(f"Left out of the fit[^<]*{adata.obs_names[4]}", text)
    assert re.search(f"training genes disagree[^<]*{flat}", text)


def test_stray_values_are_counted(tmp_path):
    adata = tn.simulate(n_genes=500, outliers=0.01)
    strays = tn.HVDMFit(tn.simulation.read_truth(adata).training).fit(adata).fit_.result().info["stray_values"]
    assert f"{strays} single values" in tn.report(adata, tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_stored_file_gives_the_same_page(example, tmp_path):
    adata, _, path = example
    adata.copy().write_h5ad(tmp_path / "fit.h5ad")
    assert tn.report(tn.read(tmp_path / "fit.h5ad"), tmp_path / "again.html").read_bytes() == path.read_bytes()
    assert "a part of those" in tn.report(adata[:9, :50], tmp_path / "part.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(("write", "name"), [(tn.report, "old.html"), (tn.reporting.write_figures, "old.pdf")])
def test_a_failure_keeps_the_old_file(example, tmp_path, write, name):
    (tmp_path / name).write_text("precious")
    with pytest.raises(tn.TfnetError, match=r"Run tn\.HVDMFit"):
        write(tn.datasets.example(), tmp_path / name)
    with pytest.raises(tn.TfnetError, match="must end in"):
        write(example[0], tmp_path / "data.h5ad")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@given(st.lists(st.floats(-1e90, 1e90).filter(lambda x: x == 0 or abs(x) > 1e-90), min_size=1), st.sampled_from([3, 4]))
def test_packed_numbers_keep_their_digits(values, digits):
    low, high, power = np.frombuffer(decimal_planes(np.array(values), digits), np.uint8).reshape(3, -1)
    unpacked = (256.0 * high.view(np.int8) + low) * 10.0 ** power.view(np.int8).astype(float)
    np.testing.assert_allclose(unpacked, values, rtol=5.001 * 10.0**-digits)
