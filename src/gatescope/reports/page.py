"""Joins the sections into one self-contained page, and saves their figures beside it."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gatescope.files import remove, write_atomically
from gatescope.reports.blocks import Plot, Section
from gatescope.reports.figures import to_pdf, to_svg
from gatescope.reports.sections import CLOSING, OPENING, PER_SETTING
from gatescope.reports.summary import summarise
from gatescope.reports.view import views
from gatescope.studies.results import Results

MOST_UNFOLDED = 2  # with more settings than this, each starts folded under its heading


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


def write_report(results: Results, folder: Path) -> Path:
    """Write `report.html` in `folder`, and each figure with its table in `folder/figures`."""
    parts = _parts(results)
    plots = [
        (part, block)
        for part in parts
        for section in part.sections
        for block in section.blocks
        if isinstance(block, Plot)
    ]
    templates = Environment(
        loader=PackageLoader("gatescope.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template("report.html").render(
        name=results.name,
        summary=summarise(results),
        parts=parts,
        unfolded=sum(bool(part.label) for part in parts) <= MOST_UNFOLDED,
        drawn={plot: _draw(plot, part, folder) for part, plot in plots},
    )
    outdated = _linked_figures(folder / "report.html")
    write_atomically(folder / "report.html", page)
    remove(*(outdated - _linked_figures(folder / "report.html")))
    return folder / "report.html"


def _linked_figures(page: Path) -> set[Path]:
    """The files that a page owns. Any other in the folder is the user's."""
    text = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    links = map(unquote, re.findall(r'<a href="(figures/[^"]+)"', text))
    return {page.parent / link for link in links if ".." not in Path(link).parts}


def _parts(results: Results) -> list[Part]:
    settings = views(results)
    parts = [Part([found for build in OPENING if (found := build(results))])]
    for index, view in enumerate(settings, 1):
        sections = [found for build in PER_SETTING if (found := build(view))]
        several = len(settings) > 1
        parts.append(Part(sections, view.label, f"s{index}-") if several else Part(sections))
    return [*parts, Part([found for build in CLOSING if (found := build(results))])]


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
