"""What a section is made of. Every string is plain text, which the templates escape."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd
from matplotlib.figure import Figure

MOST_ROWS = 200  # that a page shows of a table


@dataclass(frozen=True)
class Cell:
    """`note` is small print under the text, and `style` names classes of the style sheet."""

    text: str
    note: str = ""
    style: str = ""


@dataclass(frozen=True)
class Row:
    cells: Sequence[Cell | str]
    marked: bool = False


@dataclass(frozen=True)
class Table:
    """A row's first cell is its heading. The style "cards" stacks each row on a narrow screen.

    With `fold`, the table starts hidden under that text.
    """

    kind: ClassVar[str] = "table"
    columns: Sequence[str]
    rows: Sequence[Row]
    note: str = ""
    style: str = "numbers"
    fold: str = ""


@dataclass(frozen=True, eq=False)
class Plot:
    """A figure and the rows behind it, both saved under `name`."""

    kind: ClassVar[str] = "plot"
    name: str
    figure: Figure
    data: pd.DataFrame
    finding: str
    key: str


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
    """`lead` says why the section is there, before its blocks give the evidence."""

    id: str
    title: str
    blocks: Sequence[Block]
    lead: str = ""


_TONES = {
    "replicated": "yes",
    "gates": "yes",
    "not replicated": "no",
    "does not gate": "no",
    "failed": "no",
    "partly gates": "partly",
}


def tone(verdict: str) -> str:
    return _TONES.get(verdict, "unknown")


def badge(verdict: str, note: str = "") -> Cell:
    return Cell(verdict, note, f"badge {tone(verdict)}")
