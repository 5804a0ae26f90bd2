"""The options that commands share."""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

import gatescope as gs

if TYPE_CHECKING:
    from gatescope.models import Subject
    from gatescope.tasks import Task


def _number(kind: type, noun: str, help: str) -> Any:
    """An option whose error names the value, which typer's own does not."""

    def parse(text: str) -> Any:
        try:
            return kind(text)
        except ValueError:
            raise typer.BadParameter(f"{text!r} is not {noun}") from None

    return typer.Option(help=help, parser=parse, metavar="N" if kind is int else "X")


whole = partial(_number, int, "a whole number")
decimal = partial(_number, float, "a number, such as 0.003")

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
TaskName = Annotated[str | None, typer.Option("--task", help="The task: reference-back.")]
Registers = Annotated[int | None, whole("Registers in the task (default 2).")]
Symbols = Annotated[int | None, whole("Symbols in the task (default 3).")]
Trials = Annotated[int | None, whole("Scored trials in a sequence (default 10).")]
Model = Annotated[
    str, typer.Argument(metavar="MODEL", help="A model file, or `reference` for the shipped one.")
]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Workers = Annotated[int | None, whole("Processes to use (default: one per core).")]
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
