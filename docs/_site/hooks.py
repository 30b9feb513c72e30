"""MkDocs hooks: add the vignettes and the pages outside docs/, and make the repository's links work on the site."""

import posixpath
import re
from pathlib import Path

import notebooks
from mkdocs.structure.files import File
from pygments.formatters import HtmlFormatter

_DOCS = notebooks.ROOT / "docs"
_WITH_OUTPUTS = {"plots.md": _DOCS / "plots.md", "report.md": _DOCS / "report.md"} | {
    f"vignettes/{path.stem}.md": path for path in notebooks.VIGNETTES
}
_OUTSIDE = {"overview.md": notebooks.ROOT / "README.md", "changelog.md": notebooks.ROOT / "CHANGELOG.md"}
_SOURCES = _WITH_OUTPUTS | {name: path for name, path in _OUTSIDE.items() if path.exists()}
_LINK = re.compile(r"(?P<image>!?)\[(?P<text>[^\[\]]*)\]\((?P<path>[\w./-]+)(?P<anchor>#[\w-]*)?\)")


def _listed(nav):
    if isinstance(nav, str):
        return {nav}
    return set().union(*map(_listed, nav.values() if isinstance(nav, dict) else nav))


def on_config(config):
    """A new page is on the menu before anyone has given it a place."""
    pages = {path.relative_to(_DOCS).as_posix() for path in _DOCS.rglob("*.md")} | set(_SOURCES)
    sections = {title: items for entry in config.nav for title, items in entry.items()}
    for name in sorted(pages - _listed(config.nav)):
        sections.get(posixpath.dirname(name).title(), sections["Project"]).append(name)


def on_files(files, config):
    colours = HtmlFormatter(style="friendly", nobackground=True).get_style_defs(".highlight")
    files.append(File.generated(config, "highlight.css", content=colours))
    for name, source in _SOURCES.items():
        if name in _WITH_OUTPUTS:
            folder = notebooks.rendered(source)
            source = folder / "page.md"
            for asset in [*folder.glob("*.png"), *folder.glob("*.html")]:
                place = posixpath.join(posixpath.dirname(name), asset.name)
                files.append(File.generated(config, place, abs_src_path=str(asset)))
        if plain := files.get_file_from_path(name):
            files.remove(plain)
        files.append(File.generated(config, name, content=source.read_text(encoding="utf-8")))


def on_page_markdown(markdown, page, **_):
    name = page.file.src_uri
    folder, names = _SOURCES.get(name, _DOCS / name).parent, {path: name for name, path in _SOURCES.items()}

    def on_the_site(link):
        target = Path(folder, link["path"]).resolve()
        if not target.exists():
            return link[0]  # a figure made above, or a fault that the strict build reports
        if target == notebooks.ROOT / "vignettes":
            target = notebooks.VIGNETTES[0]
        if target in names:
            place = names[target]
        elif target.is_relative_to(_DOCS) and target.is_file() and target.suffix != ".py":
            place = target.relative_to(_DOCS).as_posix()
        else:
            return link["text"]  # source code is not on the site
        relative = posixpath.relpath(place, posixpath.dirname(name) or ".")
        return f"{link['image']}[{link['text']}]({relative}{link['anchor'] or ''})"

    return _LINK.sub(on_the_site, markdown)
