"""The command that sets models against people."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.lab_flags import NO_LAB, Lab, People
from gatescope.cli.printing import print_json, print_table

_MEASURES = {"rt": "reaction times", "errors": "errors"}


def likeness(
    models: Annotated[
        list[str],
        typer.Argument(
            metavar="MODEL...",
            help="Models, folders of seeds, or a study file to run in --out.",
        ),
    ],
    people: People = None,
    epochs: Annotated[
        str | None,
        typer.Option(
            metavar="N,N", help="Of a folder's seeds (default: 0, 1, 2, 4, ... the last)."
        ),
    ] = None,
    history: Annotated[int, options.whole("Trials in a history, with the present one.")] = 4,
    window: Annotated[int | None, options.whole("Show every model only so many trials.")] = None,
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
    as_json: options.Json = False,
) -> None:
    """How well each model predicts people's times and errors."""
    if not people:
        raise gs.GatescopeError("name the files of people's trials with --people FILE...")
    found = gs.likeness(
        list(dict.fromkeys(models)),
        people,
        epochs=None if epochs is None else _numbers(epochs),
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
    if as_json:
        print_json(found.table.to_dict("records"))
    else:
        _print(found, history)


def _numbers(written: str) -> list[float]:
    try:
        return [float(each) for each in written.split(",")]
    except ValueError:
        raise gs.GatescopeError(f"--epochs takes numbers, as in 0,4: not {written!r}") from None


def _print(found: Any, history: int) -> None:
    rows = found.table.set_index(["measure", "model"])
    accuracy = found.models.set_index("model")["accuracy"].map(lambda x: f"{x:.2%}")
    for measure, verdict in found.verdicts.items():
        alone, added = rows.loc[measure], rows.loc[f"{measure}_added"].apply(_interval, axis=1)
        ceiling = alone["ceiling"].iloc[0]
        print(f"Likeness to {_MEASURES[measure]}. The noise ceiling is about {ceiling:.2f}.")
        print_table(
            ["model", "likeness", "added to the baselines", "accuracy"],
            (
                [label, _interval(row), added.get(label), accuracy.get(label)]
                for label, row in alone.iterrows()
            ),
        )
        print(verdict, end="\n\n")
    print(
        f"Likeness is the share of the variance between histories of {history} trials that is "
        "predicted, for people left\nout of the fit: 0 is none. Intervals are 95%. There are "
        f"{found.trials:,} trials of {found.people:,} people."
    )
    if len(found.controls):
        _print_controls(found.controls)


def _interval(row: Any) -> str:
    return f"{row['value']:z.3f} [{row['low']:z.3f}, {row['high']:z.3f}]"


def _print_controls(controls: Any) -> None:
    print("\nControls: do made-up people pick the network, or the model, that made them?")
    sources = controls["source"] + controls["seed"].notna().map({True: ": one seed", False: ""})
    print_table(
        ["made from", "sets", "pick it", "pick another", "pick none"],
        (
            [source, len(each), *((each == name).sum() for name in ("right", "wrong", "none"))]
            for source, each in controls.groupby(sources, sort=False)["outcome"]
        ),
    )
