"""Every vignette, and every example in the README and the manual, is run as written."""

import importlib.util
import re
import sys
from pathlib import Path

import pytest
from conftest import unavailable

import tfnet as tn

ROOT = Path(__file__).parents[1]
_spec = importlib.util.spec_from_file_location("notebooks", ROOT / "docs/_site/notebooks.py")
notebooks = sys.modules["notebooks"] = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(notebooks)

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_EXAMPLES = [
    page
    for page in PAGES
    if any(cell.language == "python" or notebooks.commands(cell) for cell in notebooks.cells(page))
]


def run(path):
    try:
        return (notebooks.run(path) / "page.md").read_text(encoding="utf-8")
    except tn.datasets.DataUnavailableError as error:
        unavailable(str(error))


@pytest.mark.parametrize("path", notebooks.VIGNETTES, ids=lambda path: path.stem)
def test_vignette_runs_and_draws(path):
    assert re.search(r"!\[.*\]\(.*\.png\)", run(path))


@pytest.mark.parametrize("path", WITH_EXAMPLES, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_examples_run(path):
    assert len(run(path)) >= len(path.read_text(encoding="utf-8").strip())


@pytest.mark.parametrize(
    ("block", "error"),
    [
        ("```python\nx = 1\n```\n\n- A list\n\n  ```python\n  x / 0\n  ```", ZeroDivisionError),
        ("```console\n$ tfnet info \\\n    absent.csv  # a comment\n```", tn.TfnetError),
        ("```sh\npip install . && .venv/bin/tfnet info absent.csv\n```", tn.TfnetError),
    ],
)
def test_a_broken_example_fails(tmp_path, monkeypatch, block, error):
    monkeypatch.setattr(notebooks, "_folder", lambda path: tmp_path / "rendered")
    (tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(error):
        notebooks.run(tmp_path / "page.md")


def test_without_public_data_a_page_is_still_rendered(tmp_path, monkeypatch):
    monkeypatch.setattr(notebooks, "_folder", lambda path: tmp_path / "rendered")
    cells = ["import tfnet; 6 * 7", "raise tfnet.datasets.DataUnavailableError('offline')", "1 / 0"]
    (tmp_path / "page.py").write_text("".join(f"# %%\n{cell}\n" for cell in cells))
    with pytest.raises(tn.datasets.DataUnavailableError):
        notebooks.run(tmp_path / "page.py")
    page = (tmp_path / "rendered/page.md").read_text(encoding="utf-8")
    assert ">42<" in page and "outputs stop here" in page and "1 / 0" in page


def test_the_reference_and_the_gallery_are_complete():
    reference, gallery = ((ROOT / "docs" / name).read_text(encoding="utf-8") for name in ("api.md", "plots.md"))
    assert [name for name in tn.pl.__all__ if f"tn.pl.{name}(" not in gallery] == []
    public = [name for name in tn.__all__ if callable(getattr(tn, name))]
    public += [name for module in (tn.pp, tn.tl, tn.pl, tn.io, tn.datasets) for name in module.__all__]
    assert [name for name in public if not re.search(rf"^::: .*\.{name}$", reference, re.MULTILINE)] == []
