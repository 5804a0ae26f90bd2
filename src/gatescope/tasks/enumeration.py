"""The sequences that a task can produce, one at a time and in plain Python."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from gatescope.tasks.base import Outcome, Task, Trial
from gatescope.tasks.drawing import Version, versions
from gatescope.tasks.pools import renaming

Case = tuple[tuple[Trial, ...], Outcome]


class Place(NamedTuple):
    """Where some trials lead: a state, and the versions of the task that can have drawn them."""

    state: Hashable
    versions: tuple[Version, ...]


Move = tuple[Trial, Place, Outcome]


class Moves:
    """The trials that can follow others, each with its answer filled in, and where they lead."""

    def __init__(self, task: Task) -> None:
        self.task, self.start = task, Place(task.start(), tuple(versions(task)))
        self.after = cache(self._after)

    def sequences(self, most: int) -> Iterator[list[Case]]:
        """Every sequence of one trial, then of two, and so on while there are at most `most`.

        Of a pool they show only the stand-ins.
        """
        frontier: list[tuple[tuple[Trial, ...], Place]] = [((), self.start)]
        for index in range(self.task.length):
            if sum(len(self.after(place, index)) for _, place in frontier) > most:
                return
            grown = [
                ((*trials, trial), after, outcome)
                for trials, place in frontier
                for trial, after, outcome in self.after(place, index)
            ]
            yield [(trials, outcome) for trials, _, outcome in grown]
            frontier = [(trials, after) for trials, after, _ in grown]

    def replay(self, trials: Sequence[Trial]) -> tuple[Trial, ...] | None:
        """The trials with corrected answers; None if they can't occur."""
        names = renaming(self.task.symbol_pools(), [token for trial in trials for token in trial])
        place, played = self.start, []
        for index, shown in enumerate(trials):
            trial = tuple(names.get(token, token) for token in shown)
            alike = [move for move in self.after(place, index) if move[0][:-1] == trial[:-1]]
            if not alike:
                return None
            trial, place, _ = next((move for move in alike if move[0] == trial), alike[0])
            played.append(trial)
        back = {name: token for token, name in names.items()}
        return tuple(tuple(back.get(token, token) for token in trial) for trial in played)

    def _after(self, place: Place, index: int) -> list[Move]:
        task, shown = self.task, list(self.task.fields.values())[-1]
        moves: dict[Trial, tuple[Hashable, Outcome]] = {}
        drawn_by: dict[Trial, dict[Version, None]] = {}
        for version in place.versions:
            for trial in self._drawn(version, place.state, index):
                after, outcome = task.step(place.state, trial)
                if outcome.answer in shown:
                    trial = (*trial[:-1], str(outcome.answer))
                moves[trial] = after, outcome
                drawn_by.setdefault(trial, {})[version] = None
        return [
            (trial, Place(after, tuple(drawn_by[trial])), outcome)
            for trial, (after, outcome) in moves.items()
        ]

    def _drawn(self, version: Version, state: Hashable, index: int) -> list[Trial]:
        drawn: list[Trial] = [()]
        for field, tokens in self.task.fields.items():
            drawn = [
                (*begun, token)
                for begun in drawn
                for odds in [version.odds(state, index, field, begun)]
                for token in tokens
                if odds.get(token, 0) > 0
            ]
        return drawn
