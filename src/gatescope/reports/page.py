"""Joins the sections into one self-contained page, and saves their figures beside it."""

import base64
import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from gatescope.errors import GatescopeError
from gatescope.files import read_bytes, remove, write_atomically
from gatescope.findings.results import Results
from gatescope.reports import explorer
from gatescope.reports.blocks import MOST_ROWS, Chapter, Explorer, Plot, Section, Text
from gatescope.reports.figures import to_pdf, to_svg
from gatescope.reports.opening import opening, picture
from gatescope.reports.sections import CLOSING, OPENING, PER_SETTING, Plan, Source, plain
from gatescope.reports.terms import explained
from gatescope.reports.view import Shelf, View, views
from gatescope.studies.advice import advise
from gatescope.tasks import Task
from gatescope.tasks.registry import saved_task

MOST_UNFOLDED = 2  # with more settings than this, each starts folded under its heading
MOST_SETTINGS = 24
EXPLORER_BYTES = 11_000_000  # shared by the settings

_EXPLORER_MARK = b'<p class="kicker">gatescope explorer</p>'


@dataclass(frozen=True)
class Part:
    """Chapters that belong together. A `label` says which of several settings they are about."""

    chapters: list[Chapter]
    label: str = ""
    prefix: str = ""

    @property
    def sections(self) -> list[Section]:
        return [section for chapter in self.chapters for section in chapter.sections]


@dataclass(frozen=True)
class Drawn:
    svg: Markup
    file: str
    narrow: Markup | None = None
    narrow_inches: float = 0


def write_report(results: Results, folder: Path, tasks: Mapping[str, Task] | None = None) -> Path:
    """Write `report.html` in `folder`, and each figure with its table in `folder/figures`.

    `tasks` gives a user's own task for each setting, since saved files never run code.
    """
    settings = _settings(results, folder, tasks or {})
    parts, first = _parts(results, settings), opening(results, settings)
    drawn = {first.picture: _draw(first.picture, Part([]), folder)} if first.picture else {}
    drawn |= {plot: _draw(plot, part, folder) for part in parts for plot in _plots(part.sections)}
    page = _render(
        "report.html",
        parts,
        name=results.name,
        opening=first,
        contents=_contents(parts),
        advice=advise(results, folder),
        unfolded=sum(bool(part.label) for part in parts) <= MOST_UNFOLDED,
        drawn=drawn,
    )
    outdated = _linked_figures(folder / "report.html")
    write_atomically(folder / "report.html", page)
    remove(*(outdated - _linked_figures(folder / "report.html")))
    return folder / "report.html"


def figures_of(results: Results, view: View | None, task: Task | None) -> dict[str, Figure]:
    """The report's figures of the whole study, and those of one setting, by their files' names."""
    chapters, settings = _built((*OPENING, *CLOSING), results), views(results)
    if view:
        view = replace(view, task=task or _known_task(view))
        chapters += _built(PER_SETTING, view)
    first = picture(results, [view] if view and len(settings) == 1 else settings)
    return {plot.name: plot.figure for plot in (first, *_plots(Part(chapters).sections)) if plot}


def write_explorer(block: Explorer, name: str, about: str, path: Path) -> Path:
    """Write an explorer as a page of its own. It replaces no other kind of page."""
    if path.is_file() and _EXPLORER_MARK not in read_bytes(path):
        raise GatescopeError(f"{path} is not an explorer, and would be lost: name another file")
    parts = [Part([Chapter("explorer", "", [Section("explorer", "", [block])])])]
    write_atomically(path, _render("explorer.html", parts, name=name, about=about))
    return path


def _linked_figures(page: Path) -> set[Path]:
    """The files that a page owns. Any other in the folder is the user's."""
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    links = map(unquote, re.findall(r'<a href="(figures/[^"]+)"', text))
    return {page.parent / link for link in links if ".." not in Path(link).parts}


def _settings(results: Results, folder: Path, tasks: Mapping[str, Task]) -> list[View]:
    """Those that get a part of their own also get their task, and room for an explorer."""
    settings = views(results)
    shown = settings[:MOST_SETTINGS]
    shelf = Shelf(folder, EXPLORER_BYTES // max(len(shown), 1), len(shown) <= MOST_UNFOLDED)
    shown = [replace(v, task=tasks.get(v.label) or _known_task(v), shelf=shelf) for v in shown]
    return shown + settings[MOST_SETTINGS:]


def _parts(results: Results, settings: list[View]) -> list[Part]:
    parts = [Part(_built(OPENING, results))]
    for index, view in enumerate(settings[:MOST_SETTINGS], 1):
        chapters = _built(PER_SETTING, view)
        if own := plain.sections(view):
            chapters.append(Chapter("tables", "Other tables", own))
        several = len(settings) > 1
        parts.append(Part(chapters, view.label, f"s{index}-") if several else Part(chapters))
    closing = _built(CLOSING, results)
    if len(settings) > MOST_SETTINGS:
        text = f"Only the first {MOST_SETTINGS} settings have a part here; tables/ has them all."
        closing.insert(0, Chapter("more", "", [Section("more", "Further settings", [Text(text)])]))
    return [*parts, Part(closing)]


def _built(plans: Iterable[Plan[Source]], source: Source) -> list[Chapter]:
    """A reader may jump to any chapter, so each explains its own terms."""
    return [
        Chapter(plan.id, plan.title, explained(sections))
        for plan in plans
        if (sections := [found for build in plan.builders if (found := build(source))])
    ]


def _contents(parts: Sequence[Part]) -> list[tuple[str, str]]:
    """Anchors and their titles, and last the explorer's. Folded settings share one link."""
    settings, links = [part for part in parts if part.label], list[tuple[str, str]]()
    for part in parts:
        if not part.label:
            links += [(chapter.anchor, chapter.heading) for chapter in part.chapters]
        elif len(settings) <= MOST_UNFOLDED:
            links.append((f"{part.prefix}setting", part.label))
        elif part is settings[0]:
            links.append((f"{part.prefix}setting", f"Each of the {len(settings)} settings"))
    live = (
        (part.prefix + section.id, section.title)
        for part in parts
        for section in part.sections
        if any(isinstance(block, Explorer) for block in section.blocks)
    )
    return [*links, *islice(live, 1)]


def _plots(sections: list[Section]) -> list[Plot]:
    return [block for each in sections for block in each.blocks if isinstance(block, Plot)]


def _known_task(view: View) -> Task | None:
    try:
        return saved_task(view.described["task"], {})
    except GatescopeError:
        return None


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("gatescope.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _render(template: str, parts: list[Part], **values: Any) -> str:
    blocks = [block for part in parts for section in part.sections for block in section.blocks]
    live = any(isinstance(block, Explorer) for block in blocks)
    script = explorer.script() if live else ""
    return (
        _templates()
        .get_template(template)
        .render(
            parts=parts,
            script=Markup(script),
            digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            live_style=Markup(explorer.style() if live else ""),
            most_rows=MOST_ROWS,
            **values,
        )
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
    if not callable(plot.narrow):
        return Drawn(Markup(svg), stem.as_posix())
    narrow = plot.narrow()
    for_phones = Markup(to_svg(narrow, f"{part.prefix}{plot.name}-narrow"))
    return Drawn(Markup(svg), stem.as_posix(), for_phones, narrow.get_figwidth())
