"""The options that commands share."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

import gatescope as gs

if TYPE_CHECKING:
    from gatescope.models import Subject
    from gatescope.tasks import Task

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
TaskName = Annotated[str | None, typer.Option("--task", help="The task: reference-back.")]
Registers = Annotated[int | None, typer.Option(help="Registers in the task (default 2).")]
Symbols = Annotated[int | None, typer.Option(help="Symbols in the task (default 3).")]
Trials = Annotated[int | None, typer.Option(help="Scored trials in a sequence (default 10).")]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or `reference` for the shipped one.")
]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, typer.Option(help="Processes to use (default: one per core).")]
Repair = Annotated[
    bool, typer.Option("--repair", help="Patch the clean run into the corrupt one instead.")
]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def task_settings(
    name: str | None, registers: int | None, symbols: int | None, trials: int | None
) -> dict[str, Any]:
    return given(name=name, registers=registers, symbols=symbols, trials=trials)


def chosen_task(settings: dict[str, Any]) -> "Task":
    from gatescope.tasks import make_task

    return make_task(settings)


def chosen_model(path: str, task: dict[str, Any]) -> "Subject":
    """A model file knows its task, so the task options given must agree with it."""
    return gs.load(path, task=task)
