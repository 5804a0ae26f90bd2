"""Cells of text under one header: what every format is opened as."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.options import Layout
from gatescope.people.table import MOST_ROWS
from gatescope.people.words import ABSENT, folded, listed, quoted, visible

MOST_CELLS = 50_000_000
_MOST_SHOWN = 40

Row = tuple[int, list[str]]  # a line's number, and its cells
Column = str | int  # a role, or a place in the header


@dataclass(frozen=True)
class Sheet:
    """`cells` are rows by columns, and `roles` the places of the columns that were given one."""

    source: str
    header: list[str]
    lines: np.ndarray
    cells: np.ndarray
    roles: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, keep: np.ndarray) -> "Sheet":
        return replace(self, lines=self.lines[keep], cells=self.cells[keep])

    def with_role(self, role: str, places: Sequence[int]) -> "Sheet":
        """Several columns are joined into a new one, which has the filled cells of each row."""
        if len(places) == 1:
            return replace(self, roles={**self.roles, role: places[0]})
        filled = [np.where(self.absent(place), "", self.text(place)) for place in places]
        joined = ["+".join(filter(None, cells)) for cells in zip(*filled, strict=True)]
        return replace(
            self,
            header=[*self.header, "+".join(map(self.name, places))],
            cells=np.column_stack([self.cells, np.array(joined, dtype=object)]),
            roles={**self.roles, role: len(self.header)},
        )

    def text(self, column: Column) -> np.ndarray:
        """A column's cells. Those of a role that has no column are empty."""
        place = self.roles.get(column) if isinstance(column, str) else column
        return np.full(len(self), "", dtype=object) if place is None else self.cells[:, place]

    def read(self, column: Column, meaning: Callable[[str], Any], kind: type) -> np.ndarray:
        """What each cell means, found once for each distinct text."""
        which, texts = pd.factorize(self.text(column))
        return np.array([meaning(text) for text in texts], dtype=kind)[which]

    def absent(self, column: Column) -> np.ndarray:
        return self.read(column, lambda text: folded(text) in ABSENT, bool)

    def groups(self, *roles: str) -> np.ndarray:
        """A number for each row, the same where these roles' cells are."""
        keys = pd.DataFrame({role: self.read(role, folded, object) for role in roles})
        return keys.groupby(list(roles), sort=False).ngroup().to_numpy()

    def spare(self) -> list[int]:
        """The columns that have no role."""
        return [place for place in range(len(self.header)) if place not in self.roles.values()]

    def name(self, column: Column) -> str:
        """What an option calls a column: its name, or else its place, as in `#3`."""
        place = self.roles[column] if isinstance(column, str) else column
        names = [name.strip() for name in self.header]
        is_usable = names[place] and "=" not in names[place] and names.count(names[place]) == 1
        return names[place] if is_usable else f"#{place + 1}"

    def where(self, rows: np.ndarray) -> str:
        """The first of the marked rows."""
        return f"{self.source}, line {self.lines[rows.argmax()]}"

    def refuse(self, bad: np.ndarray, column: Column, problem: str) -> None:
        """If any row is bad, stop at the first."""
        if bad.any():
            text = self.text(column)[bad.argmax()]
            holds = f"holds {quoted(text)}" if text.strip() else "is empty"
            raise GatescopeError(
                f"{self.where(bad)}: the column {quoted(self.name(column))} {holds}: {problem}"
            )

    def ask(self, problem: str, places: Sequence[int]) -> GatescopeError:
        """The error for a column that is in doubt. It shows these columns, and their values."""
        shown = [
            f"  #{place + 1} {quoted(self.header[place])}: "
            + (listed(self.text(place)[~self.absent(place)], 4) or "empty")
            for place in places[:_MOST_SHOWN]
        ]
        more = [f"  and {len(places) - _MOST_SHOWN:,} more"] if len(places) > _MOST_SHOWN else []
        return GatescopeError("\n".join([f"{self.source}: {problem}", *shown, *more]))


def from_rows(source: str, header: list[str], rows: Iterable[Row]) -> Sheet:
    """Leaves out empty rows, and fills up short ones."""
    width, lines, kept = len(header), [], []
    # PsychoPy ends every line with a separator, so a shifted row spills into a nameless column.
    named = width - (not header[-1].strip())
    for line, cells in rows:
        if len(cells) > width and "".join(cells[named:]).strip():
            raise GatescopeError(
                f"{source}, line {line} has {len(cells)} cells, and the header {width}: "
                "put quotes round decimal commas and text with separators, and name every column "
                "(in R, write with row.names = FALSE)"
            )
        if "".join(cells).strip(" \t\r\n\x1a\xa0"):
            lines.append(line)
            kept.append(cells[:width] + [""] * (width - len(cells)))
            check_size(source, len(kept), len(kept) * width)
    if not kept:
        raise GatescopeError(f"{source} has a header but no trials below it")
    return Sheet(source, header, np.array(lines), np.array(kept, dtype=object))


def from_frame(frame: pd.DataFrame, source: str, layout: Layout) -> Sheet:
    """Its first row is line 2, as it would be in a file. A named index counts as columns."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    if frame.empty:
        raise empty(source)
    check_size(source, len(frame), frame.size)
    columns = [[as_text(value, layout) for value in column.array] for _, column in frame.items()]
    rows = enumerate(map(list, zip(*columns, strict=True)), start=2)
    return from_rows(source, [visible(str(name)) for name in frame.columns], rows)


def as_text(value: object, layout: Layout) -> str:
    """A typed value, as a text file would have it."""
    if isinstance(value, float | np.floating):
        number = "" if np.isnan(value) else str(value).removesuffix(".0")
        return number.replace(".", layout.decimal or ".")
    return "" if value is None or value is pd.NA or value is pd.NaT else visible(str(value))


def empty(source: str) -> GatescopeError:
    return GatescopeError(f"{source} is empty: it needs a header, and a row for each trial")


def check_size(source: str, rows: int, cells: int) -> None:
    if rows > MOST_ROWS or cells > MOST_CELLS:
        raise GatescopeError(
            f"{source} has over {MOST_ROWS:,} rows or {MOST_CELLS:,} cells: "
            "split it, or drop the columns that are not scored"
        )
