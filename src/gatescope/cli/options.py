"""The flags that commands share, and how their values are read."""

import tomllib
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import gatescope as gs


class FromFlags(NamedTuple):
    """Marks a parameter as a group of flags: those of `make`, whose result the command gets."""

    make: Callable[..., Any]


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

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL",
        help="A model file or checkpoint, `reference`, `replica` (an illustration of the paper) or "
        "constructed:NAME; in audit, predict, patch and costs, hf:NAME.",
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


def numbers(flag: str, written: str, kind: type) -> list[Any]:
    try:
        return [kind(each) for each in written.split(",")]
    except ValueError:
        raise gs.GatescopeError(f"{flag} takes numbers, as in 20,40: not {written!r}") from None


def assigned(flag: str, written: list[str] | None) -> dict[str, Any]:
    """Each KEY=VALUE. A value is a number, true or false if it reads as one, and text otherwise."""
    settings = []
    for each in written or []:
        key, text = key_and_value(flag, each, "KEY=VALUE")
        try:
            value = tomllib.loads(f"value = {text.lower()}")["value"]
        except tomllib.TOMLDecodeError:
            value = text
        settings.append((key.replace("-", "_"), value if isinstance(value, int | float) else text))
    return one_each(flag, settings)


def one_each(whose: str, pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Keys and values as a dict. Two values for one key are refused."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if str(found.setdefault(key, value)) != str(value):
            raise gs.GatescopeError(
                f"{whose} {key} is given twice, as {found[key]!r} and as {value!r}: drop one"
            )
    return found


def key_and_value(flag: str, written: str, form: str) -> tuple[str, str]:
    key, equals, value = written.partition("=")
    if not equals:
        raise gs.GatescopeError(f"{flag} {written} has no value: write {flag} {form}")
    return key.strip(), value.strip()


def _task_settings(
    name: Annotated[
        str | None,
        typer.Option(
            "--task", help="reference-back (default), sir-2, flip-flop, n-back or FILE.py:CLASS."
        ),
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
    flags = given(name=name, registers=registers, symbols=symbols, trials=trials)
    return one_each("the task's", [*flags.items(), *assigned("--set", others).items()])


TaskSettings = Annotated[Mapping[str, Any], FromFlags(_task_settings)]
NO_TASK: TaskSettings = {}
