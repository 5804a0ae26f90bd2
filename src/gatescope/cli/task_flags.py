"""The flags that describe a task, which many commands take."""

from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli.options import assigned, given, whole


def task_settings(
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
            raise gs.GatescopeError(
                f"--{flag} {settings[key]} and --set {key}={value} disagree: drop one"
            )
        settings[key] = value
    return settings
