"""Figures as files that are the same, byte for byte, each time they are drawn."""

import io
import re

from matplotlib.figure import Figure

from gatescope.reports.figures.style import styled


@styled()
def to_svg(figure: Figure, prefix: str = "figure") -> str:
    """An `<svg>` element, for a file or a page. Its ids begin with `prefix`."""
    buffer = io.StringIO()
    figure.savefig(
        buffer, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
    )
    svg = buffer.getvalue()
    ids: dict[str, int] = {}

    def rename(found: re.Match[str]) -> str:
        return f"{found[1]}{prefix}-{ids.setdefault(found[2], len(ids))}"

    def in_tag(tag: re.Match[str]) -> str:
        return re.sub(r'( id="|href="#|url\(#)([^")]+)', rename, tag[0])

    # Only tags are touched: a label's text may look like an attribute.
    return re.sub(r"<[^>]+>", in_tag, svg[svg.index("<svg") :])


@styled()
def to_pdf(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", metadata={"CreationDate": None})
    return buffer.getvalue()
