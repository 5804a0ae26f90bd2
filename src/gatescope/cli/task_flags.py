"""The flags that describe a task, which many commands take."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

import typer

from gatescope.cli.options import assigned, given, whole
from gatescope.errors import GatescopeError


def with_task_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command, with the task options in the place of its `task` parameter if it has one."""
    own = inspect.signature(command).parameters
    if "task" not in own:
        return command
    added = inspect.signature(_task_settings).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        settings = _task_settings(**{name: arguments.pop(name) for name in added})
        command(**arguments, task=settings)

    listed = [p for name in own for p in (added.values() if name == "task" else [own[name]])]
    run.__signature__ = inspect.Signature(listed)  # type: ignore[attr-defined]
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run


def _task_settings(
    name: Annotated[
        str | None,
        typer.Option("--task", help="reference-back (default), sir-2, flip-flop or FILE.py:CLASS."),
    ] = None,
    registers: Annotated[int | None, whole("Registers in the task (default 2).")] = None,
    symbols: Annotated[int | None, whole("Symbols in the task (default 3).")] = None,
    trials: Annotated[int | None, whole("Trials in a sequence (reference-back: 10).")] = None,
    others: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other task setting. Repeatable."),
    ] = None,
) -> dict[str, Any]:
    settings = given(name=name, registers=registers, symbols=symbols, trials=trials)
    for key, value in assigned("--set", others).items():
        if key in settings and settings[key] != value:
            flag = "task" if key == "name" else key
            raise GatescopeError(
                f"--{flag} {settings[key]} and --set {key}={value} disagree: drop one"
            )
        settings[key] = value
    return settings
