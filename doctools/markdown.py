"""Generated parts of Markdown pages."""

import re
from collections.abc import Callable, Iterable, Sequence

_GENERATED = re.compile(r"(<!-- figures: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def fill(page: str, text_of: Callable[[str], str]) -> str:
    """The page, with fresh text between each `<!-- figures: NAME -->` and its `<!-- end -->`."""
    return _GENERATED.sub(lambda found: f"{found[1]}{text_of(found[2])}\n{found[3]}", page)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)
