"""Fills a page's template. The page brings its own style and script, and may load nothing else."""

import base64
import hashlib
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from gatescope.reports.blocks import MOST_ROWS

_TEMPLATES = Environment(
    loader=PackageLoader("gatescope.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render(template: str, *, live: bool, **values: Any) -> str:
    """A whole page. A `live` one has an explorer or a table to filter, and so gets the script."""
    code = script() if live else ""
    digest = base64.b64encode(hashlib.sha256(code.encode()).digest()).decode()
    page = _TEMPLATES.get_template(template)
    return page.render(script=Markup(code), digest=digest, most_rows=MOST_ROWS, **values)


def script() -> str:
    """The explorer's files, which share one scope. `main.js` starts it, and so comes last."""
    folder = resources.files("gatescope.reports.explorer") / "static"
    files = sorted(folder.iterdir(), key=lambda file: (file.name == "main.js", file.name))
    return "\n".join(file.read_text("utf-8") for file in files if file.name.endswith(".js"))
