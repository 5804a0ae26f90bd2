"""What people saw of any task, read by its fields and answered by its rules."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.own_code import is_own
from gatescope.people.options import Options
from gatescope.people.reading import People, read_trials
from gatescope.people.reading.plausibility import check_plausible
from gatescope.people.reasons import check_some, reasons
from gatescope.people.seen.base import Seen, warn_of_blanks
from gatescope.people.seen.field_roles import column_of, roles_of
from gatescope.people.shared_lists import items_of
from gatescope.people.words import folded
from gatescope.tasks import Task
from gatescope.tasks.checker import check_task
from gatescope.tasks.symmetry import interchangeable, reads_last_field

_MOST_REPLAYED = 32  # of the trials just before a state, which may be enough to bring it about


def read_any_task(
    task: Task, people: People, keywords: Mapping[str, Any], outputs: Iterable[Path]
) -> Seen:
    """Reads the files, and says which trials count once the rules have given their answers."""
    if is_own(task):
        check_task(task)
    options = Options.of(roles_of(task), keywords)
    rows = read_trials(people, options, outputs)
    check_some(rows)
    seen = SeenAnyTask(rows[rows["reason"] == ""], task, options)
    trials = seen.trials
    check_plausible(trials, options)
    items = items_of(trials, [role.field for role in options.task.values()])
    seen.trials = trials.assign(reason=reasons(trials, options, trials["answer"]), item=items)
    return seen


class SeenAnyTask(Seen):
    """`words` has each trial's tokens, with the right answer last if it is scored.

    A sequence opens with a few trials that bring the task to the state that it was in.
    """

    def __init__(self, trials: pd.DataFrame, task: Task, options: Options) -> None:
        shown = {role.field: name for name, role in options.task.items() if role.field != "answer"}
        known = (trials[list(shown)] != "").all(axis=1)
        warn_of_blanks(trials[~known], shown, len(trials))
        if not known.any():
            raise GatescopeError(f"no trial has all of {', '.join(shown.values())}: fill them in")
        super().__init__(trials, known)
        self.task = task
        self.words = np.column_stack([self._shown(field) for field in task.fields])
        self._states, answers, self.filled = self._played()
        self._check_answers(answers, list(options.task)[-1])
        if list(task.fields.values())[-1] == task.answers:
            self.words[self.filled, -1] = answers[self.filled]
        responses, outcomes = self.trials["response"], self.trials["outcome"]
        judged = np.where(responses == answers, "correct", "error")
        self.trials = self.trials.assign(
            answer=answers,
            outcome=outcomes.mask((outcomes == "") & (responses != "") & self.filled, judged),
            first=trials["first"].cumsum()[known].diff() != 0,
            follows=self.place > 0,
        )

    def _shown(self, field: str) -> np.ndarray:
        """A field's token on each trial. A lab's own labels become the task's as they are met."""
        tokens, column = np.array(self.task.fields[field], object), column_of(self.task, field)
        if len(tokens) == 1:
            return np.full(len(self.trials), tokens[0], object)
        if column == "answer":
            return self.trials[column].replace("", tokens[0]).to_numpy(object)
        places = pd.Index(map(folded, tokens)).get_indexer(self.trials[column].str.casefold())
        places = self.as_met(column) if (places < 0).any() else places
        if (needed := places.max(initial=0) + 1) > len(tokens):
            more = f"--symbols {needed}" if hasattr(self.task, "symbols") else "it more tokens"
            raise GatescopeError(
                f"{self.where(int(places.argmax()))}: this block has {needed:,} values of {field}, "
                f"and the task has {len(tokens)}. Give {more}, or check --column {field}=NAME"
            )
        return tokens[places]

    def _played(self) -> tuple[list[Hashable], np.ndarray, np.ndarray]:
        """Each trial's state as it begins, its right answer or "", and whether it has one.

        After a missing trial the task begins afresh. If it has a memory, an answer then counts
        only if its slot has been written since.
        """
        step, start, played = cache(self.task.step), self.task.start(), []
        lacks = (self.trials["answer"] == "") & reads_last_field(self.task)
        rows = zip(self.words.tolist(), self.place, lacks, strict=True)
        for row, (words, place, is_blank) in enumerate(rows):
            if place == 0:
                state, written = start, set[Hashable]()
            after, outcome = step(state, tuple(words))
            stores = outcome.writes is not None and outcome.answer is None
            if is_blank and (stores or outcome.by_chance):
                field = list(self.task.fields)[-1]
                raise GatescopeError(f"{self.where(row)} has no {field}, which this trial shows")
            answer = "" if outcome.by_chance else outcome.answer or ""
            played.append((state, answer, outcome.reads in written))
            state, written = after, written | {outcome.writes} - {None}
        states, answers, is_written = zip(*played, strict=True)
        is_whole = self.trials["first"].groupby(self.stretch).transform("first").to_numpy()
        found = np.where(is_whole | is_written | (set(states) == {start}), answers, "").astype(
            object
        )
        for row in np.flatnonzero(~is_whole)[:1]:
            warn(
                f"{self.where(row)} comes after a missing trial. Of {(~is_whole).sum():,} trials "
                f"that do so in their block, {(found != '')[~is_whole].sum():,} have a known answer"
            )
        return list(states), found, found != ""

    def _check_answers(self, answers: np.ndarray, role: str) -> None:
        """Stops where the file's right answer is not the task's."""
        given = self.trials["answer"].to_numpy()
        checked = self.filled & (given != "") & ~self.trials["excluded"].to_numpy(dtype=bool)
        for row in (wrong := np.flatnonzero(checked & (given != answers)))[:1]:
            raise GatescopeError(
                f"{self.where(row)}: the right answer is given as {given[row]}, but by the rules "
                f"of {self.task.name} it is {answers[row]} ({len(wrong):,} such in "
                f"{checked.sum():,} trials). Check the task's settings, and the columns for its "
                "fields and for block. If that column holds what people said, give --column "
                f"response=NAME --column {role}="
            )

    @cached_property
    def _facts(self) -> tuple[np.ndarray, np.ndarray]:
        """Trials by the tokens that count by their names, and by those that count by repeating."""
        task, answers = self.task, self.trials["answer"].to_numpy(object)
        final = np.where(self.filled, answers, self.words[:, -1] if reads_last_field(task) else "-")
        facts = np.column_stack([self.words[:, :-1], final])
        varies = [*(len(tokens) > 1 for tokens in list(task.fields.values())[:-1]), True]
        is_name = np.isin(list(task.fields), interchangeable(task))
        return facts[:, varies & ~is_name], facts[:, is_name]

    def histories(self, rows: np.ndarray, length: int) -> np.ndarray:
        """Such as `same! diff= > same`: each trial's tokens and right answer.

        Of tokens that are mere names, an earlier one is the present trial's (=) or another (!).
        """
        named, names = self._facts
        words = _joined(named, "/")
        text = "> " + words[rows]
        for before in (rows - back for back in range(1, length)):
            signs = _joined(np.where(names[before] == names[rows], "=", "!"), "")
            text = words[before] + signs + " " + text
        return text

    def baselines(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        facts = np.hstack(self._facts)
        return {
            "right answer": self.trials["answer"].to_numpy()[rows],
            "this trial": self.histories(rows, 1),
            "repetitions": (facts[rows] == facts[rows - 1]) @ 2 ** np.arange(facts.shape[1]),
        }

    def check_can_see(self, task: Task) -> None:
        if (task.name, list(task.fields)) != (self.task.name, list(self.task.fields)):
            raise GatescopeError(
                f"it is a model of {task.name}, and the people did {self.task.name}: give models "
                "of one task"
            )
        task.ids(pd.unique(self.words.ravel()).tolist())

    def beginnings(self, rows: np.ndarray) -> np.ndarray:
        return rows - self.place[rows]

    def openings(self, task: Task) -> np.ndarray:
        return self._opening_lengths

    def tokens(self, task: Task, starts: np.ndarray) -> np.ndarray:
        onward = self.onward(starts, task.length).tolist()
        paths = (self._paths[self._states[start]] for start in starts)
        rows = [(path + own)[: task.length] for path, own in zip(paths, onward, strict=True)]
        which, words = self._numbered
        return task.ids(words.tolist())[which[rows]].reshape(len(starts), -1)

    @cached_property
    def _numbered(self) -> tuple[np.ndarray, np.ndarray]:
        which, words = pd.factorize(self.words.ravel())
        return which.reshape(self.words.shape), words

    @cached_property
    def _opening_lengths(self) -> np.ndarray:
        return np.array([len(self._paths[state]) for state in self._states])

    @cached_property
    def _paths(self) -> dict[Hashable, list[int]]:
        """For each state, a few of people's own trials that lead there from the start."""
        moves: dict[Hashable, dict[Hashable, int]] = {}
        for row in np.flatnonzero(self.place > 0).tolist():
            moves.setdefault(self._states[row - 1], {}).setdefault(self._states[row], row - 1)
        paths, waiting = {self.task.start(): list[int]()}, [self.task.start()]
        for state in waiting:
            for after, row in moves.get(state, {}).items():
                if after not in paths:
                    paths[after] = [*paths[state], row]
                    waiting.append(after)
        # Where states are many, people's moves between them are few, and such a way is long.
        for state, row in {state: row for row, state in enumerate(self._states)}.items():
            for count in range(1, min(len(paths[state]), self.place[row] + 1, _MOST_REPLAYED)):
                if self._state_after(last := list(range(row - count, row))) == state:
                    paths[state] = last
                    break
        return paths

    def _state_after(self, rows: list[int]) -> Hashable:
        state = self.task.start()
        for row in rows:
            state, _ = self.task.step(state, tuple(self.words[row]))
        return state


def _joined(words: np.ndarray, between: str) -> np.ndarray:
    return np.array([between.join(row) for row in words.tolist()], object)
