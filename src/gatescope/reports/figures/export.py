"""Figures as files that are the same, byte for byte, each time they are drawn."""

import io
import re

from matplotlib.figure import Figure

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


@styled()
def _saved(figure: Figure, format: str, *without: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=format, metadata=dict.fromkeys(without))
    # Keep this layout: solving it again is slow, and moves everything a little.
    figure.set_layout_engine(None)
    return buffer.getvalue()
