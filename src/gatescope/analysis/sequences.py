"""Sequences that a user gives, as trials, and a model that is long enough for them."""

from collections.abc import Iterable
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, cast

from gatescope.errors import GatescopeError
from gatescope.files import decode, read_stream, read_text
from gatescope.models import Subject
from gatescope.patching.jobs import RunsJobs
from gatescope.tasks import Task, Trials
from gatescope.tasks.text import longest_line, read_lines

Text = str | Iterable[str] | Path | BinaryIO
Sequences = Text | Trials


def as_trials(task: Task, sequences: Sequences) -> Trials:
    return sequences if isinstance(sequences, Trials) else read_lines(task, *_lines(sequences))


def with_room_for(model: Subject, sequences: Sequences) -> tuple[Subject, Trials]:
    """The model, on a task with as many trials as the longest sequence has; and the sequences."""
    if isinstance(sequences, Trials):
        if sequences.task.vocabulary == model.task.vocabulary:
            model = _lengthened(model, sequences.tokens.shape[1], "a sequence")
        return model, sequences
    lines, source = _lines(sequences)
    number, tokens = longest_line(model.task, lines)
    model = _lengthened(model, tokens, f"{source}, line {number}: the sequence")
    return model, read_lines(model.task, lines, source)


def _lines(text: Text) -> tuple[list[str], str]:
    """The lines, and what an error calls them."""
    if isinstance(text, Path):
        return read_text(text).splitlines(), str(text)
    if isinstance(text, BufferedIOBase | BinaryIO):
        return decode(read_stream(cast(BinaryIO, text), "the input")).splitlines(), "the input"
    return text.splitlines() if isinstance(text, str) else list(text), "the text"


def _lengthened(model: Subject, tokens: int, what: str) -> Subject:
    """Raise the task's `trials` until it has so many tokens.

    That would change a language model's prompt, or a constructed one's weights: the user must ask.
    """
    task = model.task
    if tokens <= task.context:
        return model
    remedy = "shorten it, or lengthen the task with --set KEY=VALUE, or in Python task="
    if isinstance(trials := task.describe().get("trials"), int):
        trials += -(-tokens // task.width) - task.length
        remedy = f"shorten it, or give --trials {trials}, or in Python task="
        try:
            longer = model if isinstance(model, RunsJobs) else model.on({"trials": trials})
            if longer.task.context >= tokens:
                return longer
        except GatescopeError as error:
            if model.splits.past:  # a constructed model has none
                remedy = f"that takes {trials:,} trials, but {error}"
    raise GatescopeError(
        f"{what} has {tokens} tokens, and the model's context is {task.context}: {remedy}"
    )
