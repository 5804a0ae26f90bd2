"""What a section is made of. Every string is plain text, which the templates escape."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, wraps
from numbers import Integral
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure

MOST_ROWS = 200  # that a page shows of a table
WIDTH = 9.0  # inches: the page's full width
NARROW = 4.4  # a phone's, on which text of 9 points is still legible


@dataclass(frozen=True)
class Cell:
    """`note` is small print under the text, and `style` names classes of the style sheet."""

    text: str
    note: str = ""
    style: str = ""


@dataclass(frozen=True)
class Comparison:
    """A cell with a line per quantity: its name, the paper's number, and ours."""

    lines: Sequence[tuple[str, Cell, Cell]]


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell | Comparison | str]
    marked: bool = False


Column = tuple[Comparison | str, Iterable[Cell | Comparison | str | int]]  # a heading, and cells


@dataclass(frozen=True)
class Table:
    """A row's first cell is its heading. The style "cards" stacks each row on a narrow screen.

    A "filtered" one shows all its rows, with menus to choose among them. With `fold`, the table
    starts hidden under that text.
    """

    kind: ClassVar[str] = "table"
    columns: Sequence[Comparison | str]
    rows: Sequence[Row]
    note: str = ""
    style: str = "numbers"
    fold: str = ""

    @classmethod
    def of(cls, *columns: Column, marked: Iterable[bool] = (), **options: str) -> "Table":
        """A table from its columns, in which a cell may be a count. `marked` highlights rows."""
        headings, cells = zip(*columns, strict=True)
        flags = iter(marked)
        written = ([f"{c:,}" if isinstance(c, Integral) else c for c in each] for each in cells)
        rows = [Row(row, next(flags, False)) for row in zip(*written, strict=True)]
        return cls(list(headings), rows, **options)


def crossed(
    first: str, rows: Iterable[str], headings: Iterable[str], cells: Iterable[Any]
) -> list[Column]:
    """Columns that put each cell in its row and under its heading. `first` heads the rows."""
    places = list(zip(rows, headings, strict=True))
    found, order = dict(zip(places, cells, strict=True)), dict.fromkeys(row for row, _ in places)
    columns: list[Column] = [(first, order)]
    for heading in dict.fromkeys(heading for _, heading in places):
        columns.append((heading, [found.get((row, heading), "n/a") for row in order]))
    return columns


@dataclass(frozen=True)
class Shown:
    """A trial of an example: its tokens up to any answer, and what happens in memory."""

    tokens: str
    answer: str
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure and the rows behind it, both saved under `name`. `draw` takes those and a `width`.

    For a phone a wide figure is drawn again, unless it has a `strip` of trials to show instead.
    """

    kind: ClassVar[str] = "plot"
    name: str
    draw: Callable[..., Figure]
    data: pd.DataFrame
    finding: str
    key: str
    width: float = WIDTH
    strip: Sequence[Shown] = ()

    @cached_property
    def figure(self) -> Figure:
        return self.draw(self.data, width=self.width)


@dataclass(frozen=True)
class Text:
    kind: ClassVar[str] = "text"
    text: str


@dataclass(frozen=True, eq=False)
class Explorer:
    """`data` is what the page's script reads, and `notes` say what was left out of it."""

    kind: ClassVar[str] = "explorer"
    data: Mapping[str, Any]
    notes: Sequence[str] = ()


Block = Table | Plot | Text | Explorer


@dataclass(frozen=True)
class Section:
    """Blocks under a title. `terms` are the words that it explains, with their meanings."""

    id: str
    title: str
    blocks: Sequence[Block]
    terms: Sequence[tuple[str, str]] = ()


Builder = Callable[[Any], Section | None]


def section(
    id: str, title: str, needs: str = "", featured: bool = False, in_paper: str = ""
) -> Callable[..., Builder]:
    """Make a section's builder of a function that yields blocks, from a view or a study's results.

    The function also gets the table that it `needs`, or the `featured` seed's rows of that table.
    The section is left out if there are no such rows, or if it has no block.
    Where the paper's claims were judged, the title also names its figure `in_paper`.
    """

    def decorate(blocks_of: Callable[..., Iterable[Block]]) -> Builder:
        @wraps(blocks_of)
        def build(source: Any) -> Section | None:
            table = source.of_featured(needs) if featured else source.tables.get(needs, ())
            if needs and not len(table):
                return None
            blocks = list(blocks_of(source, table) if needs else blocks_of(source))
            named = f"{title} ({in_paper})" if in_paper and source.claims else title
            return Section(id, named, blocks) if blocks else None

        return build

    return decorate


_TONES = {
    "replicated": "yes",
    "gates": "yes",
    "not replicated": "no",
    "does not gate": "no",
    "failed": "no",
    "partly gates": "partly",
}


def badge(verdict: str, note: str = "") -> Cell:
    return Cell(verdict, note, f"badge {_TONES.get(verdict, 'unknown')}")
