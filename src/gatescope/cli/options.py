"""The options that commands share."""

import tomllib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs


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

TaskSettings = Mapping[str, Any]
NO_TASK: TaskSettings = {}

Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model file or checkpoint, `reference`, `replica` (an illustration of the paper) or "
        "constructed:NAME; in audit, predict and patch, hf:NAME.",
    ),
]
OwnModel = Annotated[
    str | None,
    typer.Option("--model", metavar="FILE.py:CLASS", help="The model's class, if it is your own."),
]
Count = Annotated[int, whole("How many test sequences.")]
Device = Annotated[str, typer.Option(help="cpu, cuda or cuda:N.")]
Plot = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A figure to draw: .svg, .pdf or .png.")
]
Workers = Annotated[int | None, whole("Processes to use (default: one per core).")]
Repair = Annotated[
    bool, typer.Option("--repair", help="Patch the clean run into the corrupt one instead.")
]


def given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def assigned(flag: str, written: list[str] | None) -> dict[str, Any]:
    """Each KEY=VALUE. A value is a number, true or false if it reads as one, and text otherwise."""
    settings = {}
    for each in written or []:
        key, text = key_and_value(flag, each, "KEY=VALUE")
        try:
            value = tomllib.loads(f"value = {text.lower()}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        settings[key.replace("-", "_")] = value if isinstance(value, int | float) else text
    return settings


def key_and_value(flag: str, written: str, form: str) -> tuple[str, str]:
    key, equals, value = written.partition("=")
    if not equals:
        raise gs.GatescopeError(f"{flag} {written} has no value: write {flag} {form}")
    return key.strip(), value.strip()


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
    """The settings that the task's flags give."""
    settings = given(name=name, registers=registers, symbols=symbols, trials=trials)
    for key, value in assigned("--set", others).items():
        if key in settings and settings[key] != value:
            flag = "task" if key == "name" else key
            raise gs.GatescopeError(
                f"--{flag} {settings[key]} and --set {key}={value} disagree: drop one"
            )
        settings[key] = value
    return settings
