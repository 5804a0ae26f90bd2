"""Given sequences as trials, with a model that is long enough for them."""

from collections.abc import Iterable, Mapping
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.patching.jobs import RunsJobs
from gatescope.settings import CONSTRUCTED_PREFIX, PRETRAINED_PREFIX
from gatescope.store.opening import Model
from gatescope.tasks import Task, Trials
from gatescope.tasks.text import longest_line, read_lines

TestTask = Task | Mapping[str, Any] | None


def _is_made_for_its_task(model: Model) -> bool:
    named = isinstance(model, str) and model.startswith((PRETRAINED_PREFIX, CONSTRUCTED_PREFIX))
    return named or isinstance(model, RunsJobs)


def open_trials(task: Task, sequences: str | Iterable[str] | Trials) -> Trials:
    if isinstance(sequences, Trials):
        return sequences
    lines = sequences.splitlines() if isinstance(sequences, str) else sequences
    return read_lines(task, lines, "the text")


def with_trials(
    model: Subject, sequences: str | Iterable[str] | Trials, source: str, name: Model
) -> tuple[Subject, Trials]:
    """The sequences, and the model on a task that is long enough. `name` is what opened it."""
    free = _is_made_for_its_task(name)
    if isinstance(sequences, Trials):
        if sequences.task.vocabulary == model.task.vocabulary:
            model = _lengthened(model, sequences.tokens.shape[1], "a sequence", free)
        return model, sequences
    lines = sequences.splitlines() if isinstance(sequences, str) else list(sequences)
    number, tokens = longest_line(model.task, lines)
    model = _lengthened(model, tokens, f"{source}, line {number}: the sequence", free)
    return model, read_lines(model.task, lines, source)


def _lengthened(model: Subject, tokens: int, what: str, free: bool) -> Subject:
    """More trials would change a `free` model's prompt or weights, so there the user must ask."""
    task = model.task
    if tokens <= task.context:
        return model
    remedy = "shorten it, or lengthen the task with --set KEY=VALUE, or in Python task="
    if isinstance(trials := task.describe().get("trials"), int):
        trials += -(-tokens // task.width) - task.length
        if free:
            remedy = f"shorten it, or give --trials {trials}, or in Python task="
        else:
            try:
                if (longer := model.on({"trials": trials})).task.context >= tokens:
                    return longer
            except GatescopeError as error:
                remedy = f"that takes {trials:,} trials, but {error}"
    raise GatescopeError(
        f"{what} has {tokens} tokens, and the model's context is {task.context}: {remedy}"
    )
