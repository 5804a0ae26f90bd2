"""Figures as files that are the same, byte for byte, each time they are drawn."""

import io
import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gatescope.errors import GatescopeError
from gatescope.files import write_atomically
from gatescope.reports.figures.style import styled

# The formats, each with the metadata that is left out of it: dates, and versions of the software.
_LEFT_OUT = {
    "svg": ["Date", "Creator", "Format", "Type"],
    "pdf": ["CreationDate"],
    "png": ["Software"],
}


class Drawn(NamedTuple):
    """A figure, with the rows that it shows."""

    table: pd.DataFrame
    figure: Figure


def to_svg(figure: Figure, prefix: str = "figure") -> str:
    """An `<svg>` element, for a file or a page. Its ids begin with `prefix`."""
    svg = to_bytes(figure, "svg").decode()
    ids: dict[str, int] = {}

    def rename(found: re.Match[str]) -> str:
        return f"{found[1]}{prefix}-{ids.setdefault(found[2], len(ids))}"

    def in_tag(tag: re.Match[str]) -> str:
        return re.sub(r'( id="|href="#|url\(#)([^")]+)', rename, tag[0])

    # Only tags are touched: a label's text may look like an attribute.
    return re.sub(r"<[^>]+>", in_tag, svg[svg.index("<svg") :])


@styled()
def to_bytes(figure: Figure, format: str) -> bytes:
    buffer, dpi = io.BytesIO(), 150 if format == "png" else "figure"
    figure.savefig(buffer, format=format, dpi=dpi, metadata=dict.fromkeys(_LEFT_OUT[format]))
    # Keep this layout: solving it again is slow, and moves everything a little.
    figure.set_layout_engine(None)
    return buffer.getvalue()


def check_picture(path: Path) -> None:
    """Refuse a kind of file that can't be drawn. Call it before the work that the figure shows."""
    if path.suffix[1:].lower() not in _LEFT_OUT:
        raise GatescopeError(f"cannot draw {path}: end its name with .svg, .pdf or .png")


def save_picture(figure: Figure, path: Path) -> None:
    check_picture(path)
    format = path.suffix[1:].lower()
    write_atomically(path, to_svg(figure) if format == "svg" else to_bytes(figure, format))
