"""The sequences that a task can produce, one at a time and in plain Python."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cache

from gatescope.tasks.base import Outcome, Task, Trial

Move = tuple[Trial, Hashable, Outcome]


class Moves:
    """The trials that can follow a state, each with its answer filled in, and where they lead."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.after = cache(self._after)

    def sequences(self, most: int) -> Iterator[list[tuple[tuple[Trial, ...], Outcome]]]:
        """Every sequence of one trial, then of two, and so on while there are at most `most`."""
        frontier: list[tuple[tuple[Trial, ...], Hashable]] = [((), self.task.start())]
        for index in range(self.task.length):
            if sum(len(self.after(state, index)) for _, state in frontier) > most:
                return
            grown = [
                ((*trials, trial), after, outcome)
                for trials, state in frontier
                for trial, after, outcome in self.after(state, index)
            ]
            yield [(trials, outcome) for trials, _, outcome in grown]
            frontier = [(trials, after) for trials, after, _ in grown]

    def replay(self, trials: Sequence[Trial]) -> tuple[tuple[Trial, ...], Outcome] | None:
        """The trials with corrected answers, and the last outcome; None if they can't occur."""
        state, played, outcome = self.task.start(), [], Outcome()
        for index, trial in enumerate(trials):
            alike = [move for move in self.after(state, index) if move[0][:-1] == trial[:-1]]
            if not alike:
                return None
            trial, state, outcome = next((move for move in alike if move[0] == trial), alike[0])
            played.append(trial)
        return tuple(played), outcome

    def _after(self, state: Hashable, index: int) -> list[Move]:
        task = self.task
        drawn: list[Trial] = [()]
        for field, tokens in task.fields.items():
            drawn = [
                (*begun, token)
                for begun in drawn
                for odds in [task.odds(state, index, field, begun)]
                for token in tokens
                if odds is None or odds.get(token, 0) > 0
            ]
        moves, shown = {}, list(task.fields.values())[-1]
        for trial in drawn:
            after, outcome = task.step(state, trial)
            if outcome.answer in shown:
                trial = (*trial[:-1], str(outcome.answer))
            moves[trial] = (trial, after, outcome)
        return list(moves.values())
