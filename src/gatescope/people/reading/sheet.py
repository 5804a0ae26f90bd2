"""Cells of text under one header: what every format is opened as."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import MOST_TEXT_BYTES
from gatescope.people.options import Options
from gatescope.people.table import MOST_ROWS
from gatescope.people.words import ABSENT, bare, folded, listed, option, quoted, visible

LIMITS = {"rows": MOST_ROWS, "columns": 16_384, "cells": 50_000_000, "bytes": MOST_TEXT_BYTES}
GROUPS = "participant", "session", "block"
_MOST_SHOWN = 40
# PsychoPy and E-Prime log these for every object on the screen.
_TIMING = re.compile(r"(onset|offset|start|finish|action|rt)(time|delay)|durationerror|st\w+ed$")
# What a person did may tell rows apart by chance, and would take the misses with it.
_MEASURED = re.compile(r"\.(rt|keys|resp|corr|acc|duration)\b|^(response|correct|rt$)")

Row = tuple[int, list[str]]  # a line's number, and its cells
Column = str | int  # a role, or a place in the header


@dataclass(frozen=True)
class Sheet:
    """`cells` are rows by columns, and `roles` the places of the columns that were given one."""

    source: str
    header: list[str]
    lines: np.ndarray
    cells: np.ndarray
    options: Options
    roles: Mapping[str, int] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, keep: np.ndarray) -> "Sheet":
        return replace(self, lines=self.lines[keep], cells=self.cells[keep])

    def with_role(self, role: str, places: Sequence[int]) -> "Sheet":
        """Gives a role its column. Several are joined into one, of each row's filled cells."""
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
        """Whether each cell is empty. A word such as `none` is not, if it is a role's code."""
        codes = self.options.roles[column].codes if isinstance(column, str) else {}
        empty = ABSENT - {word for words in codes.values() for word in words.split()}
        return self.read(column, lambda text: folded(text) in empty, bool)

    def groups(self, *roles: str) -> np.ndarray:
        """A number for each row, the same where these roles' cells are."""
        keys = pd.DataFrame({role: self.read(role, folded, object) for role in roles})
        return keys.groupby(list(roles), sort=False).ngroup().to_numpy()

    def spare(self) -> list[int]:
        """The columns that have no role. Those that time the screen come last."""
        places = [place for place in range(len(self.header)) if place not in self.roles.values()]
        return sorted(places, key=lambda place: bool(_TIMING.search(bare(self.header[place]))))

    def name(self, column: Column) -> str:
        """What an option calls a column: its name, or else its place, as in `#3`."""
        place = self.roles[column] if isinstance(column, str) else column
        names = [name.strip() for name in self.header]
        is_usable = names[place] and "=" not in names[place] and names.count(names[place]) == 1
        return names[place] if is_usable else f"#{place + 1}"

    def stop(self, rows: Any, problem: str, shown: Sequence[Column] = (), accept: str = "") -> None:
        """Refuses the file if any row is marked, and shows what these columns hold there."""
        if not np.any(rows):
            return
        marked, lines = self[np.broadcast_to(rows, len(self))], []
        # Columns that never change are the least likely to be wanted.
        for column in sorted(shown, key=lambda each: len(set(self.text(each))) < 2)[:_MOST_SHOWN]:
            place = self.roles[column] if isinstance(column, str) else column
            values = listed(marked.text(place)[~marked.absent(place)], 4) or "empty"
            lines.append(f"  #{place + 1} {quoted(self.header[place])}: {values}")
        if len(shown) > _MOST_SHOWN:
            lines.append(f"  and {len(shown) - _MOST_SHOWN:,} more")
        self.options.stop(f"{self.source}, line {marked.lines[0]}: {problem}", accept, lines)

    def leaving_out(self, rows: np.ndarray, kept: np.ndarray, own: int | None = None) -> str:
        """Options that leave out these rows and none of `kept`. The column `own` marked them."""
        found = []
        for place in sorted(range(len(self.header)), key=lambda place: place != own):
            cells = np.where(self.absent(place), "", self.read(place, folded, object))
            out, others, name = set(cells[rows]), set(cells[kept]), self.name(place)
            if out & others or _MEASURED.search(folded(name)) or not (others or place == own):
                continue
            if others == {""} or (not others and len(out) > 1):
                found.append(option("skip", name, "*"))
            elif out == {""}:
                found.append(option("only", name, "*"))
            elif len(out) <= (8 if place == own else 1):
                found.append(option("skip", name, ",".join(dict.fromkeys(self.text(place)[rows]))))
        return " or ".join(found[:3]) or "--skip, once a column of their own marks them"


def from_rows(source: str, header: list[str], rows: Iterable[Row], options: Options) -> Sheet:
    """A sheet of these rows. Empty ones are left out, and short ones filled up."""
    width, lines, kept = len(header), [], []
    # PsychoPy ends every line with a separator, so a shifted row spills into a nameless column.
    named = width - (not "".join(header[-1:]).strip())
    for line, cells in rows:
        if len(cells) > width and "".join(cells[named:]).strip():
            raise GatescopeError(
                f"{source}, line {line} has {len(cells)} cells, and the header {width}: "
                "put quotes round decimal commas and text with separators, and name every column "
                "(in R, write with row.names = FALSE)"
            )
        if "".join(cells).strip(" \t\r\n\x1a\xa0"):
            lines.append(line)
            kept.append(cells[:width])
    if not kept:
        raise GatescopeError(f"{source} has no trials: it needs a header, and a row for each")
    check_size(source, rows=len(kept), cells=len(kept) * width)
    for cells in kept:
        cells += [""] * (width - len(cells))
    return Sheet(source, header, np.array(lines), np.array(kept, dtype=object), options)


def from_frame(frame: pd.DataFrame, source: str, options: Options) -> Sheet:
    """A sheet of a data frame, whose first row is line 2. A named index counts as columns."""
    if any(frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    check_size(source, rows=len(frame), cells=frame.size)
    columns = [[as_text(value, options) for value in column.array] for _, column in frame.items()]
    rows = enumerate(map(list, zip(*columns, strict=True)), start=2)
    return from_rows(source, [visible(str(name)) for name in frame.columns], rows, options)


def as_text(value: object, options: Options) -> str:
    """A typed value, as a text file would have it."""
    if isinstance(value, float | np.floating):
        number = "" if np.isnan(value) else str(value).removesuffix(".0")
        return number.replace(".", options.decimal or ".")
    return "" if value is None or value is pd.NA or value is pd.NaT else visible(str(value))


def check_size(source: str, **sizes: int) -> None:
    """Refuses what is over one of the `LIMITS`, before it is held in memory."""
    for name, size in sizes.items():
        if size > LIMITS[name]:
            remedy = "split it, or drop the columns that are not scored"
            raise GatescopeError(f"{source} has over {LIMITS[name]:,} {name}: {remedy}")
