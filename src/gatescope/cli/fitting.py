"""Commands that fit a model to people, simulate people from it, and plan a study."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.lab_flags import NO_LAB, Files, Lab, People
from gatescope.cli.likeness import MEASURES, History, Window, print_likeness, print_meaning
from gatescope.cli.options import FromFlags, decimal, given, whole
from gatescope.cli.printing import Json, Output, print_frame, print_table
from gatescope.cli.training import ModelSet, Width, with_settings


def _model_settings(
    kind: Annotated[
        str | None,
        typer.Option(
            "--model", help="lstm (default), transformer, ssm, leaky-gate or FILE.py:CLASS."
        ),
    ] = None,
    model_set: ModelSet = None,
    d_model: Width = None,
) -> dict[str, Any]:
    return with_settings(given(kind=kind, d_model=d_model), model_set)


def _fitting_settings(
    seed: Annotated[
        int | None, whole("Draws the first weights, and the trials' order (0).")
    ] = None,
    folds: Annotated[int | None, whole("Groups of people, each left out in turn (2).")] = None,
    steps: Annotated[int | None, whole("The most steps that one fit may take (3,000).")] = None,
    lr: Annotated[float | None, decimal("The learning rate (0.02).")] = None,
    removals: Annotated[
        bool, typer.Option(help="Also fit the leaky gate without each of its parameters.")
    ] = True,
    window: Window = None,
    plot: options.Plot = None,
    device: options.Device = "cpu",
) -> dict[str, Any]:
    """Keywords of `gs.fit`, each under its flag's name."""
    return given(**locals())


def fit(
    files: Files,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the model and its tables.")],
    model: Annotated[dict[str, Any], FromFlags(_model_settings)],
    fitting: Annotated[dict[str, Any], FromFlags(_fitting_settings)],
    history: History = 4,
    task: options.TaskSettings = options.NO_TASK,
    lab: Lab = NO_LAB,
) -> Output:
    """Fit a model to people's responses and times."""
    found = gs.fit(files, task, model, history=history, out=out, **fitting, **lab)
    file = out / "model.safetensors"
    yield Json({k: v for k, v in vars(found).items() if k != "histories"} | {"model": str(file)})
    if len(found.parameters):
        _print_parameters(found.parameters, found.removals)
    for measure in filter(set(found.likeness["measure"]).__contains__, MEASURES):
        print_likeness(found.likeness, measure)
        print()
    print_table(["left out", "trials"], ([why, f"{n:,}"] for why, n in found.left_out.items()))
    print()
    print_meaning(found, history)
    print(
        f"By its odds the model is right on {found.accuracy:.1%} of them, and the people on "
        f"{found.peoples_accuracy:.1%}.\nThe fit has {'' if found.converged else 'not '}converged. "
        f"The model has {found.weights:,} weights in use, and is in {file}"
    )


def _print_parameters(parameters: Any, removals: Any) -> None:
    table = parameters[["parameter"]].assign(
        value=parameters.apply("{value:z.3g} [{low:z.3g}, {high:z.3g}]".format_map, axis=1),
        meaning=parameters["unit"] + " " + parameters["meaning"],
    )
    for measure, rows in removals.groupby("measure", sort=False):
        table[f"lost on {MEASURES[measure]}"] = rows["value"].map("{:z.3f}".format).to_numpy()
    print_frame(table)
    lost = "Lost is the likeness that goes when the model is fitted without that parameter.\n"
    print(lost if len(removals) else "")


def simulate(
    model: Annotated[str, typer.Argument(metavar="MODEL", help="A model that `fit` saved.")],
    people: Annotated[int, whole("How many people.")] = 30,
    count: Annotated[int, whole("Blocks for each; --trials sets their length.")] = 20,
    seed: Annotated[int, whole("Draws the trials and the people.")] = 0,
    out: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Save it here.")] = None,
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Make up people from a fitted model, errors and all."""
    subject = gs.load(model, task, own_model, move=True)
    table = gs.simulate(subject, people, count=count, seed=seed, out=out)
    yield Json(table)
    if out is None:
        print(table.to_csv(index=False, lineterminator="\n"), end="")
    else:
        print(f"Wrote {len(table):,} trials of {people:,} people to {out}")


def power(
    model: Annotated[
        str | None, typer.Argument(metavar="[MODEL]", help="A fitted model; or give --people.")
    ] = None,
    people: People = None,
    trials: Annotated[
        str, typer.Option(metavar="N,N", help="Trials that each person would do.")
    ] = "100,200,400,800",
    power: Annotated[float, decimal("The chance of finding a cost.")] = 0.8,
    own_model: options.OwnModel = None,
    lab: Lab = NO_LAB,
) -> Output:
    """How many people and trials each cost of reference-back needs."""
    subject = None if model is None else gs.load(model, None, own_model)
    counts = options.numbers("--trials", trials, int)
    table = gs.power(subject, people or None, trials=counts, power=power, **lab)
    yield Json(table)
    print_frame(table, 0)
    print(
        f"\nSo many people give a power of {power:.0%}, in a two-sided t test at 5%. The cautious "
        "number allows for a cost that is\nsmaller than it seemed here. An empty cell is over "
        "10,000. Between people is the deviation of their true costs, in ms."
    )
    if subject:
        print("A fit's people differ less than real ones do, so it tends to ask for too few.")
