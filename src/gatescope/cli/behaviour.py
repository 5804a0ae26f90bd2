"""Commands about the costs of gating, in people and in models."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import cost_printing, options
from gatescope.cli.printing import print_json

Repeated = list[str] | None


def _repeatable(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=f"{help} Repeatable.")


def behaviour(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, TSV, xlsx, R or JSON; a row per trial."),
    ],
    columns: Annotated[
        Repeated,
        _repeatable(
            "--column",
            "ROLE=NAME",
            "Your column for participant, session, block, trial, order, trial_type, match, "
            "correct, response, rt or register.",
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
    plot: options.Plot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the tables as CSV.")] = None,
    as_json: options.Json = False,
) -> None:
    """Score people's reference-back data: the costs of gating."""
    found = gs.behaviour(
        files,
        columns=dict(_split(each, "--column") for each in columns or []),
        codes=_values(codes, "--code"),
        only=_values(only, "--only"),
        skip=_values(skip, "--skip"),
        exclude=_values(exclude, "--exclude"),
        sheets=sheets or (),
        rt_unit=rt_unit,
        decimal=decimal,
        name_pattern=name_pattern,
        min_rt=min_rt,
        max_rt=max_rt,
        trim_sd=trim_sd,
        min_accuracy=min_accuracy,
        drop_after_error=drop_after_error,
        misses_as_errors=misses_as_errors,
        plot=plot,
        out=out,
    )
    if as_json:
        print_json(cost_printing.people_as_json(found))
    else:
        cost_printing.print_people(found)


def costs(
    model: options.Model,
    count: options.Count = 1000,
    plot: options.Plot = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Score a model as a participant, beside published people."""
    found = gs.costs(gs.load(model, task, own_model), count=count, device=device, plot=plot)
    if as_json:
        print_json(cost_printing.model_as_json(found))
    else:
        cost_printing.print_model(found)


def trial_list(
    model: Annotated[
        str | None,
        typer.Argument(metavar="[MODEL]", help="A model file or shipped model; else the task's."),
    ] = None,
    split: Annotated[str, typer.Option(help="train, dev or test.")] = "test",
    count: Annotated[int, options.whole("How many sequences; each is a block.")] = 50,
    data_seed: Annotated[int | None, options.whole("Fixes the splits, with no MODEL.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save it here.")] = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Export a model's sequences as CSV, to give them to people."""
    source = options.chosen_task(task) if model is None else gs.load(model, task)
    table = gs.trial_list(source, split=split, count=count, data_seed=data_seed, out=out)
    if as_json:
        print_json(table.to_dict("records"))
    elif out is None:
        print(table.to_csv(index=False, lineterminator="\n"), end="")
    else:
        print(f"Wrote {len(table):,} trials in {count:,} blocks to {out}")


def _split(pair: str, flag: str) -> tuple[str, str]:
    name, value = options.key_and_value(flag, pair, f"{pair}=VALUE")
    return name.lower().replace("-", "_") if flag in ("--column", "--code") else name, value


def _values(pairs: Repeated, flag: str) -> dict[str, list[str]]:
    """Commas separate values, though one value may also hold them."""
    found: dict[str, list[str]] = {}
    for name, values in (_split(pair, flag) for pair in pairs or []):
        found.setdefault(name, []).extend([values, *values.split(",")])
    return found
