"""What a model holds, and where: `activations`, `decode`, `subspace`, `compare` and `lesion`."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import Json, Output, print_across, print_frame, print_table

Role = Annotated[str, typer.Option(help="A trial (target, stored) or a token (target.query).")]
EveryTrial = Annotated[bool, typer.Option("--every-trial", help="Take unscored trials too.")]


def activations(
    model: opening.SmallModel,
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    at: Role = "target",
    sites: Annotated[
        list[str] | None,
        typer.Option(
            "--site",
            help="Such as L1H0.k, L1.q or L1H0.attention. Repeatable. Default: the model's usual.",
        ),
    ] = None,
    count: options.Count = 1000,
    every_trial: EveryTrial = False,
) -> Output:
    """Export activity by role, with the registers' true contents."""
    found = gs.activations(model, at, sites or None, count=count, every_trial=every_trial, out=out)
    shapes = {name: values.shape for name, values in found.sites.items()}
    yield Json({"out": str(out), "events": len(found.events), "sites": shapes})
    print_table(["site", "events", "units", "tokens"], ([n, *shape] for n, shape in shapes.items()))
    print(f"\nIn {out}: events.tsv, and activations.npz, .mat and .json")


def decode(
    model: opening.SmallModel,
    at: Role = "target.query",
    count: options.Count = 1000,
    every_trial: EveryTrial = False,
    seed: Annotated[int, options.whole("Fixes the shuffle.")] = 0,
    plot: options.Plot = None,
) -> Output:
    """Where are the instruction, register and contents held?"""
    table = gs.decode(model, at, count=count, every_trial=every_trial, seed=seed, plot=plot)
    yield Json(table)
    print_frame(table)


def subspace(
    model: opening.SmallModel,
    dimensions: Annotated[str, typer.Option(metavar="LIST", help="Sizes to try.")] = "1-4,8,16,32",
    count: Annotated[int, options.whole("Test pairs for each variable.")] = 320,
    steps: Annotated[int, options.whole("Gradient steps for each search.")] = 64,
    seed: Annotated[int, options.whole("Draws the pairs and the random subspaces.")] = 0,
    plot: options.Plot = None,
) -> Output:
    """The directions that carry gate, address and content."""
    found = gs.subspace(
        model, dimensions=dimensions, count=count, steps=steps, seed=seed, plot=plot
    )
    yield Json(found)
    print("The smallest subspace that carries each variable and no other, scored on test\n")
    shown = found.summary.drop(columns=["senders", "n", "note"])
    print_frame(shown.rename(columns={"value": "accuracy"}), digits=2)
    for row in found.summary.query("note != ''").itertuples():
        print(f"{row.variable.capitalize()}: {row.note}.")
    if len(scores := found.dimensions.query("subspace != 'ceiling'")):
        print("\nAccuracy by dimension. --json gives the intervals and the bases.\n")
        print_across(scores, ["variable", "subspace"], "dimension", digits=2)
    if len(found.angles):
        print("\nThe smallest principal angle, and the median and 95% range of random ones\n")
        print_frame(found.angles.query("rank == 1").drop(columns="rank"), digits=0)
    if plot:
        print(f"\nFigure: {plot}")


def compare(
    models: Annotated[
        list[str], typer.Argument(metavar="MODEL...", help="Model files, or shipped models.")
    ],
    plot: options.Plot,
    sequence: Annotated[str | None, typer.Option(help="Default: a test sequence.")] = None,
    device: options.Device = "cpu",
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Draw what each model writes and reads in one sequence."""
    subjects = [opening.small_model(model, task, device=device) for model in models]
    table = gs.compare(subjects, sequence, plot=plot).table
    yield Json({"plot": str(plot), "traffic": table})
    print(plot)


def lesion(
    model: opening.SmallModel,
    parts: Annotated[
        str | None,
        typer.Option(help="Such as stripe0,stripe2 or cell5 or L1H0. Default: each in turn."),
    ] = None,
    count: options.Count = 1000,
    out: Annotated[Path | None, typer.Option(help="Save the model without --parts here.")] = None,
) -> Output:
    """Accuracy by register without some stripes, cells or heads."""
    table = gs.lesion(model, parts, count=count, out=out)
    yield Json(table)
    print_across(table, ["lesion", "parts"], "register")
