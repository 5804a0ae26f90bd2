"""MODEL on the command line, and the options of a language model's prompt."""

from functools import partial
from typing import Annotated, Any, TextIO

import typer

import gatescope as gs
from gatescope.cli import options


def any_model(
    model: options.Model,
    task: options.TaskSettings = options.NO_TASK,
    shots: Annotated[
        int | None, options.whole("hf:NAME: solved sequences in the prompt (default 4).")
    ] = None,
    words: Annotated[
        list[str] | None,
        typer.Option("--word", metavar="OLD=NEW", help="hf:NAME: respell a token. Repeatable."),
    ] = None,
    own_model: options.OwnModel = None,
    device: options.Device = "cpu",
    *,
    move: bool = False,
) -> "gs.Subject":
    """Open MODEL. With `move`, flags that differ from the file's name a task to test on."""
    spellings = (options.key_and_value("--word", each, "OLD=NEW") for each in words or [])
    wording = options.given(shots=shots, words=options.one_each("--word", spellings) or None)
    if model.startswith("hf:") and own_model is None:
        return gs.load(gs.language_model(model, task=task, **wording), device=device)
    if wording:
        raise gs.GatescopeError(
            "--shots and --word are for a language model, hf:NAME: leave them out"
        )
    return gs.load(model, task or None, own_model, device=device, move=move)


def small_model(
    model: options.Model,
    task: options.TaskSettings = options.NO_TASK,
    own_model: options.OwnModel = None,
    device: options.Device = "cpu",
    *,
    move: bool = False,
) -> "gs.Subject":
    """Open MODEL, which may be anything but a language model."""
    return gs.load(model, task or None, own_model, device=device, move=move, pretrained=False)


AnyModel = Annotated["gs.Subject", options.FromFlags(any_model)]
AnyModelOnAnyTask = Annotated["gs.Subject", options.FromFlags(partial(any_model, move=True))]
SmallModel = Annotated["gs.Subject", options.FromFlags(small_model)]
SmallModelOnAnyTask = Annotated["gs.Subject", options.FromFlags(partial(small_model, move=True))]


def other_task(model: "gs.Subject") -> dict[str, Any]:
    """For --json: null, unless it is tested on another task than it was trained on."""
    first = model.trained_on
    return {"other_task": first and {"trained": first.describe(), "tested": model.task.describe()}}


def say_other_task(model: "gs.Subject", file: TextIO | None = None) -> None:
    """Print how the task that the model is tested on differs from its own, if it does."""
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
    print(f"Tested on another task: {now}. It was trained on {before}.\n", file=file)
