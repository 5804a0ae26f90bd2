"""MODEL on the command line, and the options of a language model's prompt."""

from typing import Annotated, Any, TextIO

import typer

import gatescope as gs
from gatescope.cli import options

Shots = Annotated[int | None, options.whole("hf:NAME: solved sequences in the prompt (default 4).")]
Words = Annotated[
    list[str] | None,
    typer.Option("--word", metavar="OLD=NEW", help="hf:NAME: respell a token. Repeatable."),
]


def any_model(
    model: options.Model,
    task: options.TaskSettings = options.NO_TASK,
    shots: Shots = None,
    words: Words = None,
    own_model: options.OwnModel = None,
    *,
    any_task: bool = False,
) -> "gs.Subject":
    """Open MODEL. With `any_task`, flags that differ from the file's name a task to test on."""
    spellings = dict(options.key_and_value("--word", each, "OLD=NEW") for each in words or [])
    wording = options.given(shots=shots, words=spellings or None)
    if model.startswith("hf:") and own_model is None:
        return gs.language_model(model, task=task, **wording)
    if wording:
        raise gs.GatescopeError(
            "--shots and --word are for a language model, hf:NAME: leave them out"
        )
    return gs.load(model, task or None, own_model, move=any_task)


def small_model(
    model: options.Model,
    task: options.TaskSettings = options.NO_TASK,
    own_model: options.OwnModel = None,
    device: options.Device = "cpu",
) -> "gs.Subject":
    """Open MODEL, which may be anything but a language model."""
    return gs.load(model, task, own_model, device=device, pretrained=False)


def other_task(model: "gs.Subject") -> dict[str, Any]:
    """For --json: null, unless it is tested on another task than it was trained on."""
    first = model.trained_on
    return {"other_task": first and {"trained": first.describe(), "tested": model.task.describe()}}


def say_other_task(model: "gs.Subject", file: TextIO | None = None) -> None:
    if model.trained_on is None:
        return
    trained, tested = model.trained_on.describe(), model.task.describe()
    changed = [key for key in tested if trained.get(key) != tested[key]]
    if type(model.trained_on) is type(model.task):
        now, before = (
            ", ".join(f"{key}={each[key]}" for key in changed) for each in (tested, trained)
        )
    else:
        now, before = (type(each).__name__ for each in (model.task, model.trained_on))
    print(f"Tested on another task: {now}. It was trained on {before}.\n", file=file, flush=True)
