"""The flags that say how to read a lab's files, and which trials to leave out."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from gatescope.cli import options

PEOPLE_FLAG = "--people"
People = Annotated[
    list[Path] | None,
    typer.Option(PEOPLE_FLAG, metavar="FILE...", help="People's trials, as for `behaviour`."),
]
Files = Annotated[
    list[Path],
    typer.Argument(metavar="FILE...", help="CSV, TSV, xlsx, R or JSON; a row per trial."),
]
Repeated = list[str] | None


def _repeatable(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.")


def lab_options(
    columns: Annotated[
        Repeated,
        _repeatable(
            "--column",
            "ROLE=NAME",
            "Your column for participant, session, block, trial, order, trial_type, match, "
            "correct, response, rt, register or symbol, or for a field of another task; "
            "A+B joins two.",
        ),
    ] = None,
    codes: Annotated[
        Repeated,
        _repeatable(
            "--code",
            "MEANING=VALUES",
            "Your codes for reference, comparison, same, different, correct, error, miss or no_rt.",
        ),
    ] = None,
    only: Annotated[
        Repeated, _repeatable("--only", "COLUMN=VALUES", "Only these rows are trials.")
    ] = None,
    skip: Annotated[
        Repeated, _repeatable("--skip", "COLUMN=VALUES", "These rows are not trials.")
    ] = None,
    exclude: Annotated[
        Repeated,
        _repeatable("--exclude", "COLUMN=VALUES", "Unscored trials that still define switches."),
    ] = None,
    sheets: Annotated[
        Repeated, _repeatable("--sheet", "NAME", "A sheet or R data frame; * for all.")
    ] = None,
    rt_unit: Annotated[str | None, typer.Option(metavar="s|ms", help="The files' unit.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar=".|,", help="Their decimal mark.")] = None,
    name_pattern: Annotated[
        str | None, typer.Option(metavar="REGEX", help="Finds the participant in a file's path.")
    ] = None,
    accept: Annotated[
        Repeated, _repeatable("--accept", "WORD", "Go on past a doubt; its message gives the word.")
    ] = None,
    min_rt: Annotated[float | None, options.decimal("Drop faster trials (ms).")] = None,
    max_rt: Annotated[float | None, options.decimal("Drop slower trials (ms).")] = None,
    trim_sd: Annotated[
        float | None, options.decimal("Drop times this many SDs from a person's cell mean.")
    ] = None,
    min_accuracy: Annotated[
        float | None, options.decimal("Drop people under this share correct.")
    ] = None,
    drop_after_error: Annotated[
        bool, typer.Option("--drop-after-error", help="Drop trials that follow an error or a miss.")
    ] = False,
    misses_as_errors: Annotated[
        bool, typer.Option("--misses-as-errors", help="Count no response as an error.")
    ] = False,
) -> dict[str, Any]:
    """The keywords of `behaviour`. Most flags are passed on as they are."""
    return locals() | {
        "columns": options.one_each("--column", (_split(c, "--column") for c in columns or [])),
        "codes": _values(codes, "--code"),
        "only": _values(only, "--only"),
        "skip": _values(skip, "--skip"),
        "exclude": _values(exclude, "--exclude"),
        "accept": [word for each in accept or [] for word in each.split(",")],
    }


Lab = Annotated[Mapping[str, Any], options.FromFlags(lab_options)]
NO_LAB: Lab = {}


def _split(pair: str, flag: str) -> tuple[str, str]:
    name, value = options.key_and_value(flag, pair, f"{pair}=VALUE")
    return name.lower().replace("-", "_") if flag in ("--column", "--code") else name, value


def _values(pairs: Repeated, flag: str) -> dict[str, list[str]]:
    """The values for each name. Commas separate them, though one value may also hold commas."""
    found: dict[str, list[str]] = {}
    for name, values in (_split(pair, flag) for pair in pairs or []):
        found.setdefault(name, []).extend([values, *values.split(",")])
    return found
