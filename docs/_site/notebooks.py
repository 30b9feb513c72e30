"""Runs a vignette or a page of the manual, and renders it as Markdown with its outputs.

The tests run every one and leave the result in ``build/notebooks``. The site takes it from there while neither the
page nor the library has changed, so CI runs nothing twice.
"""

import ast
import hashlib
import html
import io
import logging
import os
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.artist import Artist

import tfnet as tn
from tfnet.cli import main as command_line

ROOT = Path(__file__).parents[2]
VIGNETTES = sorted((ROOT / "vignettes").glob("*.py"))
_RENDERED = ROOT / "build" / "notebooks"
_FENCE = re.compile(r"^(?P<indent> *)```(?P<language>\w*)[^\n]*\n(?P<code>.*?)^(?P=indent)```[ \t]*$", re.M | re.S)
_SHELLS = ("sh", "bash", "shell", "console")
_P53_NAMES = ["CDKN1A", "DDB2", "SESN1", "BIK", "TNFRSF10B"]
_DPI = 144


@dataclass(frozen=True)
class Cell:
    """`markdown` is what the reader sees; `code` is run if its `language` is Python or a shell."""

    markdown: str
    language: str = ""
    code: str = ""
    line: int = 0


def _cells_of_script(text: str) -> Iterator[Cell]:
    for match in re.finditer(r"^# %%(?P<kind>[^\n]*)\n(?P<body>.*?)(?=^# %%|\Z)", text, re.M | re.S):
        body = match["body"].rstrip()
        if "[markdown]" in match["kind"]:
            yield Cell("\n\n" + re.sub(r"^# ?", "", body, flags=re.M))
        else:
            yield Cell(f"\n\n```python\n{body}\n```", "python", body, text.count("\n", 0, match.start("body")))


def _cells_of_page(text: str) -> Iterator[Cell]:
    done = 0
    for match in _FENCE.finditer(text):
        code = re.sub(f"^{match['indent']}", "", match["code"], flags=re.M)
        yield Cell(text[done : match.end()], match["language"], code, text.count("\n", 0, match.start("code")))
        done = match.end()
    yield Cell(text[done:])


def cells(path: Path) -> list[Cell]:
    text = path.read_text(encoding="utf-8")
    return list(_cells_of_script(text) if path.suffix == ".py" else _cells_of_page(text))


def commands(cell: Cell) -> list[list[str]]:
    """The words of each `tfnet` command in a shell block. Other programs, such as pip, are not run."""
    lines = re.split(r"\n|&&", cell.code.replace("\\\n", " ")) if cell.language in _SHELLS else []
    starts = (re.match(r"\s*(?:\$ )?(?:python -m |\S*/bin/)?tfnet( .*|$)", line) for line in lines)
    return [shlex.split(start[1], comments=True) for start in starts if start]


def _write_reader_s_files() -> None:
    """What examples call the reader's own data: the bundled example, under the names of p53 and its targets."""
    names = dict(zip(tn.datasets.example_arguments()["targets"], _P53_NAMES, strict=True)) | {"TF1": "TP53"}
    for part, file in {"expression": "counts.csv", "samples": "samples.csv", "prior": "prior.csv"}.items():
        pd.read_csv(tn.datasets.example_files()[part], sep="\t").replace(names).to_csv(file, index=False)


def _run_command(words: list[str]) -> None:
    end = next((place for place, word in enumerate(words) if word in (">", "|")), len(words))
    try:
        with redirect_stdout(io.StringIO()) as printed:
            command_line.main(words[:end], "tfnet", standalone_mode=False)
    except click.ClickException as failure:
        raise failure.__context__ or failure from None
    if words[end : end + 1] == [">"]:
        Path(words[end + 1]).write_text(printed.getvalue(), encoding="utf-8")


def _run_python(cell: Cell, path: Path, namespace: dict[str, Any]) -> Any:
    """The value of the cell's last expression, as in a notebook."""
    tree = ast.parse("\n" * cell.line + cell.code, str(path))
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, str(path), "exec"), namespace)
    return eval(compile(ast.Expression(last.value), str(path), "eval"), namespace) if last else None


def _shown(value: Any) -> str:
    if value is None or isinstance(value.flat[0] if isinstance(value, np.ndarray) and value.size else value, Artist):
        return ""
    if isinstance(value, pd.DataFrame):
        table = value.to_html(float_format="{:.3g}".format, border=0, max_rows=30, na_rep="")
        return "\n\n" + re.sub(r' (class|style)="[^"]*"', "", table)
    return _printed(repr(value))


def _printed(text: str) -> str:
    return f'\n\n<pre class="output">{html.escape(text.rstrip())}</pre>' if text.strip() else ""


@contextmanager
def _captured() -> Iterator[io.StringIO]:
    """Both streams, tfnet's log and warnings, in the order that a user would see them."""
    stream, logger = io.StringIO(), logging.getLogger("tfnet")
    handler = logging.StreamHandler(stream)
    handler.setLevel(logging.WARNING)
    logger.addHandler(handler)
    try:
        with redirect_stdout(stream), redirect_stderr(stream), warnings.catch_warnings(action="default"):
            for for_developers in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
                warnings.filterwarnings("ignore", category=for_developers)
            warnings.filterwarnings("ignore", ".*non-interactive")
            warnings.showwarning = lambda message, kind, *_: print(f"{kind.__name__}: {message}", file=stream)
            yield stream
    finally:
        logger.removeHandler(handler)


def _outputs(cell: Cell, path: Path, namespace: dict[str, Any], folder: Path) -> str:
    for words in commands(cell):
        with _captured():
            _run_command(words)
    if cell.language != "python":
        return ""
    with _captured() as stream:
        value = _run_python(cell, path, namespace)
    output = _printed(stream.getvalue()) + _shown(value)
    for number in plt.get_fignums():
        figure, name = plt.figure(number), f"{path.stem}_{cell.line}_{number}.png"
        figure.savefig(folder / name, dpi=_DPI)
        drawn = next((title for ax in figure.axes if (title := re.sub(r"[^\w ]+", " ", ax.get_title()))), "the code")
        output += f"\n\n![Plot of {drawn}]({name}){{ width={figure.get_figwidth() * 96:.0f} }}"
    plt.close("all")
    for page in Path().glob("*.html"):
        if page.name in cell.code:
            shutil.copy(page, folder / f"{path.stem}_{page.name}")
            output += f"\n\n[Open this report]({path.stem}_{page.name})"
    return output


def _digest(path: Path) -> str:
    sources = [path, Path(__file__), *sorted((ROOT / "tfnet").rglob("*.*")), *sorted((ROOT / "datasets").glob("*.tsv"))]
    return hashlib.sha256(
        b"".join(file.read_bytes() for file in sources if "__pycache__" not in file.parts)
    ).hexdigest()


def _folder(path: Path) -> Path:
    return _RENDERED / "_".join(path.relative_to(ROOT).with_suffix("").parts)


def run(path: Path) -> Path:
    """Run the examples in one namespace and an empty folder. Returns the folder of ``page.md`` and its figures.

    If public data cannot be had, the rest of the page is rendered without outputs before the error is raised.
    """
    folder, digest = _folder(path), _digest(path)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    plt.switch_backend("agg")
    plt.close("all")
    parts, namespace, absent = [], {"__name__": "__main__"}, None
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch), plt.rc_context():
        if path.suffix == ".md":
            _write_reader_s_files()
        for cell in cells(path):
            parts.append(cell.markdown)
            try:
                parts.append("" if absent else _outputs(cell, path, namespace, folder))
            except tn.datasets.DataUnavailableError as error:
                absent = error
                parts.append("\n\n*The public data were not at hand when this site was built, so outputs stop here.*")
    (folder / "page.md").write_text("".join(parts).lstrip() + "\n", encoding="utf-8")
    if absent:
        raise absent
    (folder / "digest").write_text(digest, encoding="utf-8")
    return folder


def rendered(path: Path) -> Path:
    """As :func:`run`, but only if that has not been done since the last change."""
    stamp = _folder(path) / "digest"
    if not (stamp.exists() and stamp.read_text(encoding="utf-8") == _digest(path)):
        print(f"Running {path.relative_to(ROOT)}", file=sys.stderr)
        try:
            run(path)
        except tn.datasets.DataUnavailableError:
            if os.environ.get("TFNET_REQUIRE_ALL"):
                raise
    return _folder(path)
