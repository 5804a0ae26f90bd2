"""A module for each topic of the manual's generated parts.

Its `drawn` gives texts and figures by name. The text `x` of the module `fits` goes wherever a page
has `<!-- figures: fits_x -->`, and the figure `x` to docs/figures/x.svg.
"""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from matplotlib.figure import Figure

from doctools import markdown
from doctools.collect import ROOT
from gatescope.reports.figures.export import to_svg

Drawn = dict[str, str | Figure]
_BENCHMARK = ROOT / "docs/reference/performance.md"  # which fills it itself


def drawn() -> dict[Path, str]:
    """What each page and each figure's file should hold."""
    texts, files = {}, {}
    for module in iter_modules(__path__):
        for name, part in import_module(f"{__name__}.{module.name}").drawn().items():
            if isinstance(part, Figure):
                files[ROOT / f"docs/figures/{name}.svg"] = _compact(to_svg(part))
            else:
                texts[f"{module.name}_{name}"] = part
    for page in sorted({*ROOT.glob("docs/**/*.md")} - {_BENCHMARK}):
        files[page] = markdown.fill(page.read_text("utf-8"), texts.pop)
    assert not texts, f"no page shows {', '.join(texts)}"
    return files


def _compact(svg: str) -> str:
    """Without indents, and with its shapes to a hundredth of a point."""
    return re.sub(r"(?<=\.\d\d)\d{3,}| +(?=\n)|(?<=\n) +", "", svg)
