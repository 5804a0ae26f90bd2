"""Joins the sections into one self-contained page, and saves their figures beside it."""

import base64
import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from gatescope.errors import GatescopeError
from gatescope.files import read_bytes, remove, write_atomically
from gatescope.reports import explorer
from gatescope.reports.blocks import MOST_ROWS, Explorer, Plot, Section, Text
from gatescope.reports.figures import to_pdf, to_svg
from gatescope.reports.sections import CLOSING, OPENING, PER_SETTING, plain
from gatescope.reports.summary import summarise
from gatescope.reports.view import Shelf, View, views
from gatescope.studies.advice import advise
from gatescope.studies.results import Results
from gatescope.tasks import Task
from gatescope.tasks.registry import saved_task

MOST_UNFOLDED = 2  # with more settings than this, each starts folded under its heading
MOST_SETTINGS = 24
EXPLORER_BYTES = 11_000_000  # shared by the settings

_EXPLORER_MARK = b'<p class="kicker">gatescope explorer</p>'


@dataclass(frozen=True)
class Part:
    """Sections that belong together. A `label` says which of several settings they are about."""

    sections: list[Section]
    label: str = ""
    prefix: str = ""


@dataclass(frozen=True)
class Drawn:
    svg: Markup
    file: str


def write_report(results: Results, folder: Path, tasks: Mapping[str, Task] | None = None) -> Path:
    """Write `report.html` in `folder`, and each figure with its table in `folder/figures`.

    `tasks` gives a user's own task for each setting, since saved files never run code.
    """
    parts = _parts(results, folder, tasks or {})
    page = _render(
        "report.html",
        parts,
        name=results.name,
        summary=summarise(results),
        advice=advise(results, folder),
        unfolded=sum(bool(part.label) for part in parts) <= MOST_UNFOLDED,
        drawn={plot: _draw(plot, part, folder) for part in parts for plot in _plots(part.sections)},
    )
    outdated = _linked_figures(folder / "report.html")
    write_atomically(folder / "report.html", page)
    remove(*(outdated - _linked_figures(folder / "report.html")))
    return folder / "report.html"


def figures_of(results: Results, view: View | None, task: Task | None) -> dict[str, Figure]:
    """The report's figures of the whole study, and those of one setting, by their files' names."""
    sections = _built((*OPENING, *CLOSING), results)
    if view:
        sections += _built(PER_SETTING, replace(view, task=task or _known_task(view)))
    return {plot.name: plot.figure for plot in _plots(sections)}


def write_explorer(block: Explorer, name: str, about: str, path: Path) -> Path:
    """Write an explorer as a page of its own. It replaces no other kind of page."""
    if path.is_file() and _EXPLORER_MARK not in read_bytes(path):
        raise GatescopeError(f"{path} is not an explorer, and would be lost: name another file")
    parts = [Part([Section("explorer", "", [block])])]
    write_atomically(path, _render("explorer.html", parts, name=name, about=about))
    return path


def _linked_figures(page: Path) -> set[Path]:
    """The files that a page owns. Any other in the folder is the user's."""
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    links = map(unquote, re.findall(r'<a href="(figures/[^"]+)"', text))
    return {page.parent / link for link in links if ".." not in Path(link).parts}


def _parts(results: Results, folder: Path, tasks: Mapping[str, Task]) -> list[Part]:
    settings = views(results)
    shown = settings[:MOST_SETTINGS]
    shelf = Shelf(folder, EXPLORER_BYTES // max(len(shown), 1), len(shown) <= MOST_UNFOLDED)
    parts = [Part(_built(OPENING, results))]
    for index, view in enumerate(shown, 1):
        view = replace(view, task=tasks.get(view.label) or _known_task(view), shelf=shelf)
        sections = _built(PER_SETTING, view) + plain.sections(view)
        several = len(settings) > 1
        parts.append(Part(sections, view.label, f"s{index}-") if several else Part(sections))
    closing = _built(CLOSING, results)
    if len(shown) < len(settings):
        text = f"Only the first {MOST_SETTINGS} settings have a part here; tables/ has them all."
        closing.insert(0, Section("more", "Further settings", [Text(text)]))
    return [*parts, Part(closing)]


def _built(builders: Iterable[Callable[[Any], Section | None]], source: Any) -> list[Section]:
    return [found for build in builders if (found := build(source))]


def _plots(sections: list[Section]) -> list[Plot]:
    return [block for each in sections for block in each.blocks if isinstance(block, Plot)]


def _known_task(view: View) -> Task | None:
    try:
        return saved_task(view.described["task"], {})
    except GatescopeError:
        return None


def _render(template: str, parts: list[Part], **values: Any) -> str:
    templates = Environment(
        loader=PackageLoader("gatescope.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    blocks = [block for part in parts for section in part.sections for block in section.blocks]
    live = any(isinstance(block, Explorer) for block in blocks)
    script = explorer.script() if live else ""
    return templates.get_template(template).render(
        parts=parts,
        script=Markup(script),
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        live_style=Markup(explorer.style() if live else ""),
        most_rows=MOST_ROWS,
        **values,
    )


def _draw(plot: Plot, part: Part, folder: Path) -> Drawn:
    # A label comes from a file, and must not lead out of the folder.
    stem = Path("figures", re.sub(r"^\.|[^\w.,=+-]", "_", part.label), plot.name)
    svg = to_svg(plot.figure, part.prefix + plot.name)
    files: dict[str, str | bytes] = {
        "svg": svg,
        "pdf": to_pdf(plot.figure),
        "csv": plot.data.to_csv(index=False),
    }
    for suffix, content in files.items():
        write_atomically(folder / f"{stem}.{suffix}", content)
    return Drawn(Markup(svg), stem.as_posix())
