"""Commands that explain a model."""

from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import print_json, print_table

_BAR = 20


def circuit(
    model: options.Model,
    count: Annotated[int, options.whole("Sequences for each kind of edit.")] = 256,
    threshold: Annotated[
        float | None, options.decimal("The least cost of an edge that stays (default 0.005).")
    ] = None,
    plot: options.Plot = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Every path's effect by role, and a small circuit."""
    from gatescope.analysis.circuits.effects import EVERYWHERE, NOTABLE, notable
    from gatescope.reports import explanations
    from gatescope.reports.phrases import proportion

    chosen = options.given(threshold=threshold)
    found = gs.circuit(
        opening.small_model(model, task, own_model), count=count, plot=plot, device=device, **chosen
    )
    if as_json:
        _print_tables(found)
        return
    print(f"Paths that carry {NOTABLE:.0%} or more of an edit's effect on the logit difference\n")
    print_table(
        ["edit", "from", "to", "at", "success", "effect", ""],
        (
            [row.edit, row.sender, row.receiver, row.at, proportion(row.success), *_bar(row.value)]
            for row in notable(found.paths).itertuples()
        ),
    )
    lost = found.ablations[found.ablations["at"] == EVERYWHERE]
    print("\nAccuracy lost by ablation\n")
    print_table(
        ["sender", "mean", "resample"],
        (
            [name, *map("{:.2f}".format, rows["value"])]
            for name, rows in lost.groupby("sender", sort=False)
        ),
    )
    print(f"\n{explanations.survival(found.survival)}\n")
    edges = found.edges.groupby(["sender", "receiver"], sort=False)["at"]
    print_table(["from", "to", "at"], ([*edge, ", ".join(at)] for edge, at in edges))
    if plot:
        print(f"\nFigure: {plot}")


def mechanism(
    model: options.Model,
    count: options.Count = 1000,
    device: options.Device = "cpu",
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """What each head does, and how the latest store wins."""
    from gatescope.reports import explanations

    found = gs.mechanism(opening.small_model(model, task), count=count, device=device)
    if as_json:
        _print_tables(found)
        return
    for heading, sentences in explanations.mechanism(found).items():
        print(heading, *(f"- {sentence}" for sentence in sentences), "", sep="\n")


def score_parts(
    model: options.Model,
    sequence: Annotated[str, typer.Argument(metavar="TEXT", help="Its last trial is the target.")],
    layer: Annotated[int | None, options.whole("Counted from 0 (default: the last).")] = None,
    device: options.Device = "cpu",
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Split a layer's attention scores into their exact parts."""
    subject = opening.small_model(model, task)
    table = gs.score_parts(subject, subject.task.parse(sequence), layer=layer, device=device)
    if as_json:
        print_json(table.to_dict("records"))
        return
    parts = table.filter(like="*")
    by_key = parts.T.groupby(lambda name: name.rpartition("*")[2], sort=False).sum().T
    print("Each score, summed by the part of the key. --json gives every query and key part.\n")
    print_table(
        ["head", "at", "token", "attention", "score", *by_key],
        (
            [
                row.head,
                row.position,
                row.token,
                *(f"{x:.2f}" for x in (row.attention, row.score, *own)),
            ]
            for row, own in zip(table.itertuples(), by_key.to_numpy(), strict=True)
        ),
    )


def calibrate(
    count: options.Count = 1000,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Audit models whose mechanisms are known."""
    table = gs.calibrate(options.chosen_task(task), count=count)
    if as_json:
        print_json(table.to_dict("records"))
        return
    print("Each marker's narrow patch / its whole gate:")
    print_table(
        ["model", *table["measure"].unique(), "verdict"],
        (
            [name, *map(_narrow_and_whole, rows.itertuples()), rows["verdict"].iloc[0]]
            for name, rows in table.groupby("model", sort=False)
        ),
    )


def _narrow_and_whole(row: Any) -> str:
    return " / ".join(f"{x:.2f}" for x in (row.value, row.whole) if x == x)


def _print_tables(found: Any) -> None:
    print_json({name: table.to_dict("records") for name, table in found._asdict().items()})


def _bar(effect: float) -> list[str]:
    return [f"{effect:+.2f}", ("#" if effect > 0 else "-") * min(round(abs(effect) * _BAR), _BAR)]
