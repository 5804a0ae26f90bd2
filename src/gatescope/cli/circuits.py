"""`circuit`, `mechanism` and `score-parts`: how a model does it. `calibrate` audits known ones."""

from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import Json, Output, print_across, print_frame

_BAR = 20


def circuit(
    model: opening.SmallModel,
    count: Annotated[int, options.whole("Sequences for each kind of edit.")] = 256,
    threshold: Annotated[float, options.decimal("The least cost of an edge that stays.")] = 0.005,
    plot: options.Plot = None,
) -> Output:
    """Every path's effect by role, and a small circuit."""
    found = gs.circuit(model, count=count, threshold=threshold, plot=plot)
    yield Json(found)
    print("Paths that carry 5% or more of an edit's effect on the logit difference\n")
    paths = found.notable_paths
    shown = paths[["edit", "sender", "receiver", "at", "success"]]
    print_frame(shown.assign(effect=paths["value"], size=paths["value"].map(_bar)), digits=3)
    print("\nAccuracy lost by ablation\n")
    print_across(found.ablations.query("at == 'all'"), ["sender"], "ablation", digits=2)
    print(f"\n{found.explanation}\n")
    print_frame(found.edges, digits=3)
    if plot:
        print(f"\nFigure: {plot}")


def mechanism(model: opening.SmallModel, count: options.Count = 1000) -> Output:
    """What each head does, and how the latest store wins."""
    found = gs.mechanism(model, count=count)
    yield Json(found)
    print(found.explanation)


def score_parts(
    model: opening.SmallModel,
    sequence: Annotated[str, typer.Argument(metavar="TEXT", help="Its last trial is the target.")],
    layer: Annotated[int | None, options.whole("Counted from 0 (default: the last).")] = None,
) -> Output:
    """Split a layer's attention scores into their exact parts."""
    table = gs.score_parts(model, model.task.parse(sequence), layer=layer)
    yield Json(table)
    parts = table.filter(like="*")
    by_key = parts.T.groupby(lambda name: name[name.rindex("*") :], sort=False).sum().T
    print("Each score, summed by the part of the key. --json gives every query and key part.\n")
    print_frame(table[["head", "position", "token", "attention", "score"]].join(by_key), digits=2)


def calibrate(count: options.Count = 1000, task: options.TaskSettings = options.NO_TASK) -> Output:
    """Audit models whose mechanisms are known."""
    table = gs.calibrate(task, count=count)
    yield Json(table)
    print("Accuracy, and each marker's narrow patch\n")
    print_across(table, ["model", "verdict"], "measure", digits=2)
    print("\nEach marker's whole gate\n")
    print_across(table.dropna(subset="whole"), ["model"], "measure", "whole", digits=2)


def _bar(effect: float) -> str:
    return ("#" if effect > 0 else "-") * min(round(abs(effect) * _BAR), _BAR)
