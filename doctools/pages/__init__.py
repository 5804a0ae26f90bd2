"""A module per generated page. Its `drawn` gives what each of its files should hold."""

import re
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules


def drawn() -> dict[Path, str]:
    pages = (import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__))
    files = (each for page in pages for each in page.drawn().items())
    return {path: _compact(text) if path.suffix == ".svg" else text for path, text in files}


def _compact(svg: str) -> str:
    """Without indents, and with its shapes to a hundredth of a point."""
    return re.sub(r"(?<=\.\d\d)\d{3,}| +(?=\n)|(?<=\n) +", "", svg)
