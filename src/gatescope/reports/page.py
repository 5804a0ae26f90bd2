"""Joins the sections into one self-contained page, and saves their figures beside it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import unquote

from markupsafe import Markup
from matplotlib.figure import Figure

from gatescope.errors import GatescopeError
from gatescope.files import remove, write_atomically
from gatescope.findings.results import Results
from gatescope.reports.blocks import NARROW, Explorer, Plot, Section, Text
from gatescope.reports.figures.export import to_bytes, to_svg
from gatescope.reports.rendering import render
from gatescope.reports.sections import CLOSING, OF_DRAWN, OPENING, PER_SETTING, Plan, plain
from gatescope.reports.summary import picture, summarise, task_in_brief
from gatescope.reports.terms import explained
from gatescope.reports.view import Shelf, View, views
from gatescope.studies.advice import advise
from gatescope.tasks import Task
from gatescope.tasks.registry import saved_task

MOST_UNFOLDED = 2  # with more settings than this, each starts folded under its heading
MOST_SETTINGS = 24
EXPLORER_BYTES = 11_000_000  # shared by the settings


@dataclass(frozen=True)
class Chapter:
    """Sections under one link of the contents."""

    anchor: str
    title: str
    sections: Sequence[Section]


@dataclass(frozen=True)
class Part:
    """Chapters that belong together. A `label` says which of several settings they are about."""

    chapters: list[Chapter]
    label: str = ""
    prefix: str = ""

    @property
    def plots(self) -> list[Plot]:
        blocks = (block for each in self.chapters for own in each.sections for block in own.blocks)
        return [block for block in blocks if isinstance(block, Plot)]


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
    parts, first = _parts(results, settings), picture(results, settings)
    drawn = {first: _draw(first, Part([]), folder)} if first else {}
    drawn |= {plot: _draw(plot, part, folder) for part in parts for plot in part.plots}
    live = [
        (part.prefix + section.id, section.title)
        for part in parts
        for chapter in part.chapters
        for section in chapter.sections
        if isinstance(section.blocks[-1], Explorer)
    ]
    task, example = task_in_brief(settings)
    page = render(
        "report.html",
        live=bool(live) or results.is_drawn,
        name=results.name,
        of_the_paper=bool(results.claims),
        attends=any(view.is_transformer for view in settings),
        task=task,
        example=example,
        answer=summarise(results),
        picture=first,
        advice=advise(results, folder),
        contents=_contents(parts) + live[:1],
        parts=parts,
        unfolded=len(settings) <= MOST_UNFOLDED,
        drawn=drawn,
    )
    outdated = _linked_figures(folder / "report.html")
    write_atomically(folder / "report.html", page)
    remove(*(outdated - _linked_figures(folder / "report.html")))
    return folder / "report.html"


def figures_of(results: Results, view: View | None, task: Task | None) -> dict[str, Figure]:
    """The report's figures of the whole study, and those of one setting, by their files' names."""
    opening = OF_DRAWN if results.is_drawn else OPENING
    chapters, settings = _built({**opening, **CLOSING}, results), views(results)
    if view:
        view = replace(view, task=task or _known_task(view))
        chapters += _built(PER_SETTING, view)
    first = picture(results, [view] if view and len(settings) == 1 else settings)
    return {plot.name: plot.figure for plot in (first, *Part(chapters).plots) if plot}


def _linked_figures(page: Path) -> set[Path]:
    """The files that a page owns. Any other in the folder is the user's."""
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    links = map(unquote, re.findall(r'<a href="(figures/[^"]+)"', text))
    return {page.parent / link for link in links if ".." not in Path(link).parts}


def _settings(results: Results, folder: Path, tasks: Mapping[str, Task]) -> list[View]:
    """The settings. Those with a part of their own get their task, and room for an explorer."""
    settings = views(results)
    shown = settings[:MOST_SETTINGS]
    shelf = Shelf(folder, EXPLORER_BYTES // max(len(shown), 1), len(shown) <= MOST_UNFOLDED)
    shown = [replace(v, task=tasks.get(v.label) or _known_task(v), shelf=shelf) for v in shown]
    return shown + settings[MOST_SETTINGS:]


def _parts(results: Results, settings: list[View]) -> list[Part]:
    if results.is_drawn:
        return [Part(_built({**OF_DRAWN, **CLOSING}, results))]
    parts = [Part(_built(OPENING, results))]
    for index, view in enumerate(settings[:MOST_SETTINGS], 1):
        chapters = _built(PER_SETTING, view)
        if own := plain.sections(view):
            chapters.append(_chapter("Other tables", own))
        several = len(settings) > 1
        parts.append(Part(chapters, view.label, f"s{index}-") if several else Part(chapters))
    closing = _built(CLOSING, results)
    if len(settings) > MOST_SETTINGS:
        text = f"Only the first {MOST_SETTINGS} settings have a part here; tables/ has them all."
        closing.insert(0, _chapter("", [Section("more", "Further settings", [Text(text)])]))
    return [*parts, Part(closing)]


def _built(plan: Plan, source: Results | View) -> list[Chapter]:
    """The chapters that have a section. A reader may jump to any, so each explains its terms."""
    return [
        _chapter(title, explained(sections))
        for title, builders in plan.items()
        if (sections := [found for build in builders if (found := build(source))])
    ]


def _chapter(title: str, sections: Sequence[Section]) -> Chapter:
    """A chapter of these sections. A lone one lends it its anchor and its title."""
    if len(sections) == 1:
        return Chapter(sections[0].id, sections[0].title, sections)
    return Chapter(f"chapter-{sections[0].id}", title, sections)


def _contents(parts: Sequence[Part]) -> list[tuple[str, str]]:
    """Anchors and their titles. Folded settings share one link."""
    settings, links = [part for part in parts if part.label], list[tuple[str, str]]()
    for part in parts:
        if not part.label:
            links += [(chapter.anchor, chapter.title) for chapter in part.chapters]
        elif len(settings) <= MOST_UNFOLDED:
            links.append((f"{part.prefix}setting", part.label))
        elif part is settings[0]:
            links.append((f"{part.prefix}setting", f"Each of the {len(settings)} settings"))
    return links


def _known_task(view: View) -> Task | None:
    try:
        return saved_task(view.described["task"], {})
    except GatescopeError:
        return None


def _draw(plot: Plot, part: Part, folder: Path) -> Drawn:
    """Save a figure and its table, and give its pictures for the page."""
    # A label comes from a file, and must not lead out of the folder.
    stem = Path("figures", re.sub(r"^\.|[^\w.,=+-]", "_", part.label), plot.name)
    svg = to_svg(plot.figure, part.prefix + plot.name)
    write_atomically(folder / f"{stem}.svg", svg)
    write_atomically(folder / f"{stem}.pdf", to_bytes(plot.figure, "pdf"))
    write_atomically(folder / f"{stem}.csv", plot.data.to_csv(index=False))
    if plot.width == NARROW or plot.strip:
        return Drawn(Markup(svg), stem.as_posix())
    narrow = plot.draw(plot.data, width=NARROW)
    for_phones = Markup(to_svg(narrow, f"{part.prefix}{plot.name}-narrow"))
    return Drawn(Markup(svg), stem.as_posix(), for_phones, narrow.get_figwidth())
