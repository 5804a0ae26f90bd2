"""Commands about the costs of gating, in people and in models."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import cost_printing, options
from gatescope.cli.lab_flags import NO_LAB, Lab, People
from gatescope.cli.printing import print_json


def behaviour(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="CSV, TSV, xlsx, R or JSON; a row per trial."),
    ],
    lab: Lab = NO_LAB,
    plot: options.Plot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the tables as CSV.")] = None,
    as_json: options.Json = False,
) -> None:
    """Score people's reference-back data: the costs of gating."""
    found = gs.behaviour(files, **lab, plot=plot, out=out)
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
    people: People = None,
    lab: Lab = NO_LAB,
    as_json: options.Json = False,
) -> None:
    """Score a model as a participant, beside people."""
    subject = gs.load(model, task, own_model)
    found = gs.costs(subject, count=count, device=device, plot=plot, people=people or None, **lab)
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
    people: Annotated[
        int | None, options.whole("Give each of so many people a balanced list of their own.")
    ] = None,
    data_seed: Annotated[int | None, options.whole("Fixes the splits, with no MODEL.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save it here.")] = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Export a model's sequences as CSV, to give them to people."""
    source = options.chosen_task(task) if model is None else gs.load(model, task)
    table = gs.trial_list(
        source, split=split, count=count, people=people, data_seed=data_seed, out=out
    )
    if as_json:
        print_json(table.to_dict("records"))
    elif out is None:
        print(table.to_csv(index=False, lineterminator="\n"), end="")
    else:
        print(f"Wrote {len(table):,} trials in {count * (people or 1):,} blocks to {out}")
