"""The columns of a sheet that matter."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.header import filter_column
from gatescope.people.options import Values, spellings
from gatescope.people.words import ABSENT, folded, quoted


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

    def absent(self, column: str | int) -> np.ndarray:
        return self.read(column, lambda text: folded(text) in ABSENT, bool)

    def blocks(self) -> list[np.ndarray]:
        """The keys that group the rows into blocks."""
        return [self.text(role) for role in ("participant", "session", "block")]

    def name(self, column: str | int) -> str:
        index = self.roles[column] if isinstance(column, str) else column
        return self.header[index].strip() or f"#{index + 1}"

    def refuse(self, bad: np.ndarray, role: str | int, problem: str) -> None:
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
