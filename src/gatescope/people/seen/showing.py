"""Shows a model the very trials that people saw."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np

from gatescope.analysis.scores import read
from gatescope.errors import GatescopeError, naming, warn
from gatescope.models import Subject
from gatescope.patching import Readout
from gatescope.people.seen.base import Seen
from gatescope.people.words import listed
from gatescope.tasks import Task, Trials, machine
from gatescope.tasks.registry import changed_task
from gatescope.tasks.symmetry import as_seen
from gatescope.waiting import Steps

MOST_TRIALS = 1000  # of a task's sequence
_TOKENS_AT_ONCE = 400_000


class Showing:
    """A `model` that takes `size` of people's trials in a sequence, beside its opening.

    It gets whole blocks if it `is_whole`. Attention keeps to the length that it was trained on,
    and so does what can't take more.
    """

    def __init__(self, model: Subject, seen: Seen, rows: np.ndarray, window: int | None) -> None:
        self.seen, self.rows, self.first = seen, rows, seen.beginnings(rows)
        self.openings = seen.openings(model.task)
        whole = int((rows - self.first + self.openings[self.first]).max()) + 1
        opening = int(self.openings.max())
        self.model, self.is_whole = model, False
        if window is not None:
            self.model = model.on(of_length(model.task, window + opening))
        elif not model.heads():
            with suppress(GatescopeError):
                self.model, self.is_whole = model.on(of_length(model.task, whole)), True
        length = self.model.task.length
        self.is_cut = whole > length
        self.size = length - (opening if self.is_cut else 0)
        if self.size < 1:
            raise GatescopeError(
                f"the model takes {length} trials, and it needs more to be shown what people had "
                "to remember: give it longer sequences, or choose a recurrent one"
            )

    @property
    def in_view(self) -> int | None:
        """How many of people's trials it sees at once, unless that is whole blocks."""
        if self.is_whole:
            return None
        return self.size - (0 if self.is_cut else int(self.openings[self.first].max()))

    def starts(self, hop: int) -> np.ndarray:
        """Where each row's sequence starts, if one does every `hop` trials, as late as can be."""
        return self.first + hop * -(-(self.rows - self.first - self.size + 1).clip(0) // hop)

    def sequences(self, rows: np.ndarray, start: np.ndarray) -> tuple[np.ndarray, ...]:
        """The tokens that show these rows from their `start`, and each row's sequence and trial."""
        starts, sequence = np.unique(start, return_inverse=True)
        tokens = self.seen.tokens(self.model.task, starts)
        return tokens, sequence, self.openings[start] + rows - start

    def read(self) -> Readout:
        """The model's logits on every row. A block too long to give whole comes in halves."""
        task, start = self.model.task, self.starts(max(self.size // 2, 1) if self.is_whole else 1)
        due = task.ids(self.seen.trials["answer"].iloc[self.rows].tolist())
        edges = np.searchsorted(start, np.unique(start)[:: _TOKENS_AT_ONCE // task.context + 1])
        logits, is_fitted = [], bool(self.model.population)
        for part in Steps(np.split(np.arange(len(start)), edges[1:]), "Showing people's sequences"):
            tokens, *places = self.sequences(self.rows[part], start[part])
            trials = Trials(task, tokens, machine.outcomes(task, tokens), *places)
            if (trials.answer != due[part]).any():
                raise GatescopeError("the model's task has other right answers than people's")
            logits.append(read(self.model, as_seen(trials) if is_fitted else trials).logits)
        return Readout(task, np.concatenate(logits).astype(float), np.empty(0))


def of_length(task: Task, length: int) -> Task:
    """The task with sequences of so many trials in all, or of as many as it can have."""
    if not isinstance(trials := task.describe().get("trials"), int):
        raise GatescopeError(f"{task.name} has no setting `trials` to change its length")
    return changed_task(task, {"trials": min(max(trials + length - task.length, 1), MOST_TRIALS)})


def check_tasks(tasks: Mapping[str, Sequence[Task]], seen: Seen) -> None:
    """Stops unless the tasks of each model, by its label, can hold what people saw."""
    for label, own in tasks.items():
        with naming(label):
            for task in own:
                seen.check_can_see(task)


def warn_of_answers(tasks: Mapping[str, Sequence[Task]]) -> None:
    """Says which models, by their labels, are shown what people never are."""
    shown = [name for name in tasks for each in tasks[name] if _shows_answers(each)]
    if shown:
        can_hide = any(hasattr(task, "hide_answers") for name in shown for task in tasks[name])
        remedy = "train with --set hide_answers=true" if can_hide else "use `fit`"
        warn(
            f"{listed(shown)} will read earlier trials' right answers as tokens, as in training. "
            f"People never see those: for a model that does not, {remedy}"
        )


def _shows_answers(task: Task) -> bool:
    return bool(task.allowed[task.width - 1, task.answer_ids].any())
