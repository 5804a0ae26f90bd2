"""The flags that commands share, and groups of them: for a task, a new model and its training."""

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
    flags = given(name=name, registers=registers, symbols=symbols, trials=trials)
    return one_each("the task's", [*flags.items(), *assigned("--set", others).items()])


def _model_settings(
    kind: Annotated[
        str | None,
        typer.Option(
            "--model", help="transformer (default), lstm, ssm, pbwm-like or FILE.py:CLASS."
        ),
    ] = None,
    model_set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any model setting. Repeatable.")
    ] = None,
    d_model: Annotated[int | None, whole("The model's width (default 32).")] = None,
    layers: Annotated[int | None, whole("Layers (default 2; ssm 1).")] = None,
    heads: Annotated[int | None, whole("Heads in a layer (default 2).")] = None,
    d_head: Annotated[int | None, whole("Default: d_model // heads.")] = None,
    positions: Annotated[
        str | None, typer.Option(help="learned (default), sinusoidal, rotary or none.")
    ] = None,
    stripes: Annotated[int | None, whole("A pbwm-like model's stripes (4).")] = None,
    dopamine: Annotated[
        float | None, decimal("Scales a pbwm-like model's dopamine (1); 0 is a lesion.")
    ] = None,
    critic_rate: Annotated[
        float | None, decimal("A pbwm-like model's critic's rate (0.05); 0 is a lesion.")
    ] = None,
) -> dict[str, Any]:
    """The `model` of `gs.train`: its kind and settings, as far as they are given."""
    flags = given(**locals())
    others = assigned("--model-set", flags.pop("model_set", None))
    if twice := others.keys() & {"kind", *flags}:
        raise gs.GatescopeError(
            f"--model-set gives {min(twice)}, which an option gives too: drop one"
        )
    return flags | others


def _training_settings(
    epochs: Annotated[int, whole("Passes over the training split.")] = 60,
    stop_at: Annotated[float | None, decimal("Stop after two epochs at this dev accuracy.")] = None,
    lr: Annotated[
        float | None, decimal("The first learning rate (0.01; with --start, 0.001).")
    ] = None,
    halving_epochs: Annotated[
        float | None, decimal("When the rate has halved (20); 0 keeps it constant.")
    ] = None,
    weight_decay: Annotated[float | None, decimal("AdamW's (default 0.01).")] = None,
    batch_size: Annotated[int | None, whole("Sequences in a step (256).")] = None,
    sequences: Annotated[
        int | None, whole("Training sequences (100,000; lstm, ssm 20,000; pbwm-like 1,000).")
    ] = None,
    data_seed: Annotated[int | None, whole("Fixes the splits (default 0).")] = None,
    track_pairs: Annotated[
        int | None, whole("Dev pairs for each tracked marker (256; pbwm-like 0).")
    ] = None,
    checkpoint_every: Annotated[int, whole("Keep every Nth epoch's checkpoint, and the last.")] = 1,
    engine: Annotated[
        str, typer.Option(help="auto, tables, autograd, stacked or reward.")
    ] = "auto",
    device: Device = "cpu",
    workers: Workers = None,
) -> dict[str, Any]:
    """Keywords of `gs.train`, each under its flag's name."""
    return given(**locals())


TaskSettings = Annotated[Mapping[str, Any], FromFlags(_task_settings)]
NO_TASK: TaskSettings = {}
ModelSettings = Annotated[dict[str, Any], FromFlags(_model_settings)]
TrainingSettings = Annotated[dict[str, Any], FromFlags(_training_settings)]
