"""A task's hidden state, read as named slots with contents."""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gatescope.tasks import Outcome, Task

EMPTY = "\N{EN DASH}"
_SAMPLED_TRIALS = 4000
_MOST_LETTERS = 40


def walk(task: Task, tokens: Sequence[str]) -> Iterator[tuple[Any, Any, Outcome]]:
    """The state before and after each trial, and its outcome. The last token may be missing."""
    state, padded = task.start(), [*tokens, list(task.fields.values())[-1][0]]
    for first in range(0, len(tokens), task.width):
        after, outcome = task.step(state, tuple(padded[first : first + task.width]))
        yield state, after, outcome
        state = after


@dataclass(frozen=True)
class Memory:
    """A state that is a tuple has a part per entry, and any other is one part."""

    names: list[str]
    parts: Mapping[Hashable, int]
    pools: list[frozenset[str]]

    @classmethod
    def of(cls, task: Task) -> "Memory":
        """A task's memory. A part is named after the slot whose writes most often change it."""
        steps = [
            step
            for tokens in task.words(task.sample(max(2, _SAMPLED_TRIALS // task.length)).tokens)
            for step in walk(task, tokens)
        ]
        sizes = {len(after) if isinstance(after, tuple) else 0 for _, after, _ in steps}
        size = max(sizes.pop(), 1) if len(sizes) == 1 else 1
        pools = [frozenset(pool.tokens) for pool in task.symbol_pools()]
        pooled = frozenset[str]().union(*pools)
        changes: Counter[int] = Counter()
        written: dict[Hashable, Counter[int]] = {}
        for before, after, outcome in steps:
            pairs = zip(_parts(before, size), _parts(after, size), strict=True)
            changed = [part for part, (old, new) in enumerate(pairs) if old != new]
            changes.update(changed)
            if changed and outcome.writes is not None and outcome.writes not in pooled:
                written.setdefault(outcome.writes, Counter()).update(changed)
        names = ["state"] if size == 1 else [f"part {part + 1}" for part in range(size)]
        parts: dict[Hashable, int] = {}
        for slot, counts in written.items():
            part = max(counts, key=lambda part: counts[part] / changes[part])
            if part not in parts.values():
                parts[slot] = part
                names[part] = slot if isinstance(slot, str) else f"slot {part + 1}"
        return cls(names, parts, pools)

    def name(self, slot: Hashable) -> str | None:
        if slot is None:
            return None
        return self.names[self.parts[slot]] if slot in self.parts else repr(slot)

    def split(self, state: Any) -> tuple[Any, ...]:
        return _parts(state, len(self.names))

    def contents(self, state: Any, hidden: Collection[int] = ()) -> list[str]:
        """A short text for each part, or `?` for the `hidden` ones."""
        texts = [_shortened(self._text(part)) for part in self.split(state)]
        return ["?" if part in hidden else text for part, text in enumerate(texts)]

    def _text(self, held: Any) -> str:
        if isinstance(held, frozenset):
            pooled = frozenset[str]().union(*(pool for pool in self.pools if pool & held))
            if held <= pooled and len(held) > len(lacking := pooled - held):
                return f"not {self._text(lacking)}" if lacking else "any"
            return "/".join(sorted(map(self._text, held))) or EMPTY
        if isinstance(held, tuple):
            return " ".join(map(self._text, held)) or EMPTY
        return EMPTY if held is None else str(held)


def _parts(state: Any, size: int) -> tuple[Any, ...]:
    """A state's parts. One of another shape, such as one for an error, fills every part."""
    return state if isinstance(state, tuple) and len(state) == size else (state,) * size


def _shortened(text: str) -> str:
    """Cut a long text, between words if possible: the start of one token may spell another."""
    if len(text) <= _MOST_LETTERS:
        return text
    end = max(text.rfind(gap, 0, _MOST_LETTERS) + 1 for gap in " /") or _MOST_LETTERS
    return f"{text[:end]}\N{HORIZONTAL ELLIPSIS}"
