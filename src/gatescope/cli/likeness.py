"""The command that sets models against people."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.lab_flags import NO_LAB, Lab, People
from gatescope.cli.printing import Json, Output, print_frame, print_table

MEASURES = {"rt": "reaction times", "errors": "errors"}
_INTERVAL = "{value:z.3f} [{low:z.3f}, {high:z.3f}]"
History = Annotated[int, options.whole("Trials in a history, with the present one.")]
Window = Annotated[int | None, options.whole("Show every model only so many trials.")]


def likeness(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="Models, folders of seeds, or a study file to run in --out.",
        ),
    ],
    people: People,
    epochs: Annotated[
        str | None,
        typer.Option(
            metavar="N,N", help="Of a folder's seeds (default: 0, 1, 2, 4, ... the last)."
        ),
    ] = None,
    history: History = 4,
    window: Window = None,
    controls: Annotated[
        bool, typer.Option("--controls", help="Also score people made from each model, and noise.")
    ] = False,
    plot: options.Plot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the tables as CSV.")] = None,
    device: options.Device = "cpu",
    workers: options.Workers = None,
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    lab: Lab = NO_LAB,
) -> Output:
    """How well each model predicts people's times and errors."""
    found = gs.likeness(
        list(dict.fromkeys(models)),
        people,
        epochs=None if epochs is None else options.numbers("--epochs", epochs, float),
        history=history,
        window=window,
        controls=controls,
        plot=plot,
        out=out,
        device=device,
        workers=workers,
        task=task,
        model=own_model,
        **lab,
    )
    yield Json(found.table)
    accuracy = found.models.set_index("model")["accuracy"].map("{:.2%}".format)
    for measure, verdict in found.verdicts.items():
        print_likeness(found.table, measure, accuracy=accuracy)
        print(verdict, end="\n\n")
    print_meaning(found, history)
    if len(found.controls):
        _print_controls(found.controls)


def print_likeness(likeness: Any, measure: str, **more: Any) -> None:
    """One measure's table, with `more` columns by model."""
    table = likeness.set_index(["measure", "model"])
    intervals, ceiling = (
        table.apply(_INTERVAL.format_map, axis=1),
        table["ceiling"][measure].iloc[0],
    )
    print(f"Likeness to {MEASURES[measure]}. The noise ceiling is about {ceiling:.2f}.")
    shown = intervals[measure].to_frame("likeness")
    shown["added to the baselines"] = intervals[f"{measure}_added"]
    print_frame(shown.assign(**more).reset_index())


def print_meaning(found: Any, history: int) -> None:
    print(
        f"Likeness is the share of the variance between histories of {history} trials that is "
        "predicted, for people left\nout of the fit: 0 is none. Intervals are 95%. It is scored on "
        f"the {found.trials:,} trials of {found.people:,} people that have a whole history."
    )


def _print_controls(controls: Any) -> None:
    print("\nControls: do made-up people pick the network, or the model, that made them?")
    sources = controls["source"] + controls["seed"].notna().map({True: ": one seed", False: ""})
    rows = (
        [source, len(each), *((each == name).sum() for name in ("right", "wrong", "none"))]
        for source, each in controls.groupby(sources, sort=False)["outcome"]
    )
    print_table(["made from", "sets", "pick it", "pick another", "pick none"], rows)
