"""A model's decision margin on the very trials that people saw."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from gatescope.analysis.scores import read
from gatescope.errors import GatescopeError, naming, warn
from gatescope.models import Subject
from gatescope.people.costs.trial_lists import as_reference_back
from gatescope.people.likeness.seen import Seen
from gatescope.people.words import folded, listed
from gatescope.tasks import ReferenceBack, Task, Trials, machine
from gatescope.waiting import Steps

MOST_TRIALS = 1000  # of a task's sequence
_TOKENS_AT_ONCE = 400_000
_ROLES = "register", "symbol"


def margins(
    model: Subject, seen: Seen, rows: np.ndarray, window: int | None = None
) -> tuple[np.ndarray, int | None]:
    """The margins on these `rows`, which are sorted, and the trials in view if not whole blocks.

    Each sequence opens with the last reference trial of each register, so that is always in view.
    """
    first = np.flatnonzero(seen.filled)
    first = first[np.searchsorted(seen.stretch[first], seen.stretch[rows])]
    longest = int((rows - first).max()) + 1
    model, whole = _sized(model, longest, window)
    task = as_reference_back(model.task)
    size = task.length - task.registers
    # A block that is too long to give whole is given in overlapping halves.
    hop = max(size // 2, 1) if whole else 1
    start = first + hop * -(-(rows - first - size + 1).clip(0) // hop)
    starts, sequence = np.unique(start, return_inverse=True)
    words = np.stack([_words(task, seen, role) for role in _ROLES])
    step, values = _TOKENS_AT_ONCE // task.context + 1, []
    for at in Steps(range(0, len(starts), step), "Showing people's sequences"):
        inside = slice(*np.searchsorted(sequence, [at, at + step]))
        tokens = _tokens(task, seen, words, starts[at : at + step], size)
        places = sequence[inside] - at, task.registers + (rows - start)[inside]
        trials = Trials(task, tokens, machine.outcomes(task, tokens), *places)
        if (trials.answer != _answers(task, seen.is_same[rows[inside]])).any():
            raise GatescopeError("the model's task has other right answers than reference-back")
        values.append(read(model, trials).margin(trials.answer))
    return np.concatenate(values).astype(float), None if whole else size


def check_tasks(tasks: Mapping[str, Sequence[Task]], seen: Seen) -> None:
    """Stops unless the tasks of each model, by its label, can hold what people saw."""
    for label, own in tasks.items():
        with naming(label):
            for task in own:
                _check_can_see(task, seen)
    shown = [name for name in tasks for each in tasks[name] if not each.describe()["hide_answers"]]
    if shown:
        warn(
            f"{listed(shown)} will read earlier trials' right answers as tokens, as in training. "
            "People never see those: for a model that does not, train with --set hide_answers=true"
        )


def _check_can_see(task: Task, seen: Seen) -> None:
    task = as_reference_back(task)
    if list(task.fields) != list(ReferenceBack().fields):
        raise GatescopeError("the model's trials have other tokens than reference-back's")
    renamed = [role for role in _ROLES if _own_numbers(task, seen, role) is None]
    if renamed and (task.separate_symbols or task.held_out_pairs or task.symbol_groups > 1):
        raise GatescopeError(
            "the model's training kept some symbols apart, and people's sequences do not: train "
            "one without separate_symbols, held_out_pairs and symbol_groups"
        )
    symbols = min(task.symbols, (task.pool or task.symbols) - task.held_out_symbols)
    for role in renamed:
        numbers, most = getattr(seen, role), symbols if role == "symbol" else task.registers
        if (needed := numbers.max() + 1) > most:
            raise GatescopeError(
                f"{seen.where(numbers.argmax())}: this block has {needed:,} {role}s, and the model "
                f"knows {most}. Train one with --{role}s {needed}, or check --column {role}=NAME"
            )


def _sized(model: Subject, longest: int, window: int | None) -> tuple[Subject, bool]:
    """The model, made to take enough trials, and whether those are whole blocks.

    Attention keeps to the length that it was trained on, and so does what can't take more.
    """
    task = as_reference_back(model.task)
    unopened = task.registers - (task.length - task.trials)  # a hidden opening is shown here

    def taking(trials: int) -> Subject:
        return model.on({"trials": min(trials + unopened, MOST_TRIALS)})

    if window is not None:
        return taking(window), False
    if not model.heads():
        with suppress(GatescopeError):
            return taking(longest), True
    return taking(max(task.trials - unopened, 1)), False


def _answers(task: Task, is_same: np.ndarray) -> np.ndarray:
    return np.where(is_same, *task.ids(["same", "diff"]))


def _own_numbers(task: Task, seen: Seen, role: str) -> np.ndarray | None:
    """The places of the file's labels among the model's words, if they all are such words."""
    numbers = {folded(word): number for number, word in enumerate(task.fields[role])}
    found = seen.trials[role].map(numbers)
    return None if found.isna().any() else found.to_numpy(dtype=int)


def _words(task: Task, seen: Seen, role: str) -> np.ndarray:
    """Each row's register or symbol, as a place among the model's."""
    own = _own_numbers(task, seen, role)
    return getattr(seen, role) if own is None else own


def _tokens(
    task: ReferenceBack, seen: Seen, words: np.ndarray, starts: np.ndarray, size: int
) -> np.ndarray:
    """A sequence from each of the `starts`. Past its stretch's end it repeats the last trial."""
    instructions, registers, symbols, shown = (task.ids(each) for each in task.fields.values())
    last = np.searchsorted(seen.stretch, seen.stretch[starts], side="right") - 1
    stored, opening = seen.stored[starts], np.full((len(starts), task.registers), -1)
    opening[np.nonzero(stored >= 0)[0], words[0][stored[stored >= 0]]] = stored[stored >= 0]
    # A register that people lacked gets what their first one holds, and is never asked about.
    opening = np.where(opening < 0, stored[:, :1], opening)
    order = np.argsort(opening * (task.opening != "ordered"), axis=1, kind="stable")
    following = np.minimum(starts[:, None] + np.arange(size), last[:, None])
    rows = np.hstack([np.take_along_axis(opening, order, 1), following])
    register, symbol = words[:, rows]
    register[:, : task.registers] = order
    fields = [
        np.where(seen.is_reference[rows], *instructions),
        registers[register],
        symbols[symbol],
        np.full(rows.shape, shown[0]) if task.hide_answers else _answers(task, seen.is_same[rows]),
    ]
    return np.stack(fields, axis=2).reshape(len(starts), -1).astype(np.int16)
