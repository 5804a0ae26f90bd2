"""The columns of a sheet that matter, and which of its rows are trials."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.header import columns_of, filter_column
from gatescope.people.options import Layout, Values, spellings
from gatescope.people.sheets import Sheet
from gatescope.people.words import ABSENT, bare, folded, printable, quoted

_PRACTICE = re.compile(r"(is)?prac(ti[cs]e)?(block|phase|trials?|list|loop|proc)?(this\w+|\d*)")
_NO = ABSENT | {"0", "false", "no"}


@dataclass(frozen=True)
class Rows:
    """`cells` has a column of text for each position in the header that is needed, by line."""

    source: str
    header: list[str]
    roles: dict[str, int]
    cells: pd.DataFrame

    def __getitem__(self, keep: np.ndarray) -> "Rows":
        return Rows(self.source, self.header, self.roles, self.cells[keep])

    def text(self, column: str | int) -> np.ndarray:
        """By role or position. A role that has no column is empty."""
        index = self.roles.get(column) if isinstance(column, str) else column
        if index is None:
            return np.full(len(self.cells), "", dtype=object)
        return self.cells[index].to_numpy(dtype=object)

    def read(self, column: str | int, meaning: Callable[[str], Any], kind: type) -> np.ndarray:
        """What each cell means, found once for each distinct text."""
        texts = self.text(column)
        meanings = {text: meaning(text) for text in set(texts)}
        return np.array([meanings[text] for text in texts], dtype=kind)

    def absent(self, role: str) -> np.ndarray:
        return self.read(role, lambda text: folded(text) in ABSENT, bool)

    def name(self, role: str) -> str:
        return self.header[self.roles[role]].strip() or f"#{self.roles[role] + 1}"

    def refuse(self, bad: np.ndarray, role: str, problem: str) -> None:
        """If any row is bad, name the first."""
        if bad.any():
            line, text = self.cells.index[bad.argmax()], self.text(role)[bad.argmax()]
            holds = f"holds {quoted(text)}" if text.strip() else "is empty"
            column = f"the column {quoted(self.name(role))}"
            raise GatescopeError(f"{self.source}, line {line}: {column} {holds}: {problem}")

    def matching(self, name: str, values: Any) -> np.ndarray:
        """An empty value stands for an empty cell, and `*` for any other."""
        wanted = spellings(values)

        def matches(text: str) -> bool:
            word = folded(text)
            return word in wanted or ("" if word in ABSENT else "*") in wanted

        return self.read(filter_column(self.header, name, self.roles, self.source), matches, bool)

    def matching_any(self, filters: Values) -> np.ndarray:
        found = [self.matching(name, values) for name, values in filters.items()]
        return np.any([np.zeros(len(self.cells), dtype=bool), *found], axis=0)


def read_rows(sheet: Sheet, layout: Layout) -> tuple[Rows, np.ndarray]:
    """The rows that are not empty, and for each that is not a trial, why."""
    source, header = sheet.source, sheet.header
    roles = columns_of(header, layout, source)
    filters = (*layout.only, *layout.skip, *layout.exclude)
    filtered = [filter_column(header, name, roles, source) for name in filters]
    flags = [index for index, name in enumerate(header) if _PRACTICE.fullmatch(bare(name))][:32]
    needed = sorted({*roles.values(), *filtered, *flags})
    lines, kept, practice = [], [], {}
    for line, cells in sheet.rows:
        if not (joined := "".join(cells).strip(" \t\r\n\0\x1a\xa0")):
            continue
        if "".join(cells[len(header) :]).strip():
            raise GatescopeError(
                f"{source}, line {line} has {len(cells)} cells, and the header {len(header)}: "
                "put quotes round decimal commas and text with separators, and name every column"
            )
        lines.append(line)
        kept.append([cells[index] if index < len(cells) else "" for index in needed])
        if "prac" in joined.lower():
            named = enumerate(cells[: len(header)])
            practice[line] = {i: text for i, text in named if _PRACTICE.fullmatch(bare(text))}
    if not kept:
        raise GatescopeError(f"{source} has a header but no trials below it")
    rows = Rows(source, header, roles, pd.DataFrame(kept, lines, needed, dtype=object))
    reasons = _reasons(rows, layout)
    scored = rows[(reasons == "") & ~rows.matching_any(layout.exclude)]
    _check_practice(scored, practice, flags, asked=filtered[: len(layout.only)])
    _check_skipped(rows, reasons)
    return rows, reasons


def _reasons(rows: Rows, layout: Layout) -> np.ndarray:
    def repeats(role: str) -> np.ndarray:
        return rows.read(role, lambda text: bare(text) == bare(rows.name(role)), bool)

    others = [~rows.matching(name, values) for name, values in layout.only.items()]
    reasons = {
        "repeated header": repeats("trial_type") & repeats("rt"),
        "not a trial": rows.absent("trial_type") & rows.absent("match"),
        "skipped": np.any([rows.matching_any(layout.skip), *others], axis=0),
    }
    return np.select(list(reasons.values()), list(reasons), "").astype(object)


def _check_skipped(rows: Rows, reasons: np.ndarray) -> None:
    """Skipping a real trial from the middle of a block changes what the next one follows."""
    answered = (reasons == "skipped") & ~rows.absent("match") & ~rows.absent("rt")
    if answered.any():
        lines = rows.cells.index.to_numpy()
        blocks = [rows.text(role) for role in ("participant", "session", "block")]
        kept = pd.Series(lines).where(reasons == "").groupby(blocks).transform
        for line in lines[answered & (kept("min") < lines) & (lines < kept("max"))][:1]:
            warn(
                f"{rows.source}, line {line} is skipped from within a block, yet looks like a "
                "trial. If it is one, use --exclude, so that it still tells a switch from a repeat"
            )


def _check_practice(
    trials: Rows, said: dict[int, dict[int, str]], flags: list[int], asked: list[int]
) -> None:
    """Rows that call themselves practice are scored only if `--only` asks for them."""
    lines = trials.cells.index
    found = [(line, *each) for line in lines if line in said for each in said[line].items()]
    for index in flags:
        marked = trials.read(index, lambda text: folded(text) not in _NO, bool)
        if marked.any() and not marked.all():
            values = set(trials.text(index)[marked])
            counts = "this" in bare(trials.header[index]) or len(values) > 1
            found.append((lines[marked.argmax()], index, "*" if counts else values.pop()))
    for line, index, value in found:
        if index not in asked:
            name = trials.header[index].strip() or f"#{index + 1}"
            raise GatescopeError(
                f"{trials.source}, line {line} looks like practice: leave such rows out with "
                f"--skip {quoted(f'{name}={value.strip()}')}, or name the values of "
                f"{printable(name)} to score with --only"
            )
