"""Figures as files that are the same, byte for byte, each time they are drawn."""

import io
import re
from pathlib import Path

from matplotlib.figure import Figure

from gatescope.errors import GatescopeError
from gatescope.files import write_atomically
from gatescope.reports.figures.style import styled


def to_svg(figure: Figure, prefix: str = "figure") -> str:
    """An `<svg>` element, for a file or a page. Its ids begin with `prefix`."""
    svg = _saved(figure, "svg", "Date", "Creator", "Format", "Type").decode()
    ids: dict[str, int] = {}

    def rename(found: re.Match[str]) -> str:
        return f"{found[1]}{prefix}-{ids.setdefault(found[2], len(ids))}"

    def in_tag(tag: re.Match[str]) -> str:
        return re.sub(r'( id="|href="#|url\(#)([^")]+)', rename, tag[0])

    # Only tags are touched: a label's text may look like an attribute.
    return re.sub(r"<[^>]+>", in_tag, svg[svg.index("<svg") :])


def to_pdf(figure: Figure) -> bytes:
    return _saved(figure, "pdf", "CreationDate")


def to_png(figure: Figure) -> bytes:
    return _saved(figure, "png", "Software")


@styled()
def _saved(figure: Figure, format: str, *without: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(
        buffer,
        format=format,
        dpi=150 if format == "png" else "figure",
        metadata=dict.fromkeys(without),
    )
    # Keep this layout: solving it again is slow, and moves everything a little.
    figure.set_layout_engine(None)
    return buffer.getvalue()


_WRITERS = {".svg": lambda figure: to_svg(figure).encode(), ".pdf": to_pdf, ".png": to_png}


def check_picture(path: Path) -> None:
    """Refuse a kind of file that can't be drawn. Call it before the work that the figure shows."""
    if path.suffix.lower() not in _WRITERS:
        raise GatescopeError(f"cannot draw {path}: end its name with .svg, .pdf or .png")


def save_picture(figure: Figure, path: Path) -> None:
    check_picture(path)
    write_atomically(path, _WRITERS[path.suffix.lower()](figure))
