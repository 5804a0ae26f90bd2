"""Commands about the costs of gating, in people and in models."""

import math
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.lab_flags import NO_LAB, Files, Lab, People
from gatescope.cli.printing import Json, Output, print_frame, print_table

# A measure's heading, scale and decimals.
_MEASURES = {"rt": ("ms", 1, 1), "margin": ("margin", 1, 2), "errors": ("% errors", 100, 2)}
_PEOPLE_SHOWN = 100


def behaviour(
    files: Files,
    lab: Lab = NO_LAB,
    plot: options.Plot = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Save the tables as CSV.")] = None,
) -> Output:
    """Score reference-back's four costs in people. For other tasks, see fit."""
    found = gs.behaviour(files, **lab, plot=plot, out=out)
    rows, left_out = len(found.trials), found.left_out
    used = rows - sum(left_out.values())
    shared, each = _as_json(found), _nested(found.participants)
    counts = {"rows": rows, "used": used, "left_out": left_out}
    yield Json(shared.pop("rt") | shared | {"participants": each} | counts)
    _print_costs(found.costs, "people")
    print(
        "\nThese are the costs of reference-back, and mean nothing for another task.\n"
        "Each cost is adjusted for the others, and for switches of register and response.\n"
        "To compare with an article's contrasts of cell means, see unadjusted in --out or --json."
    )
    _print_participants(found.participants)
    print(f"\nOf {rows:,} rows, {used:,} give times. Errors and outliers stay in error rates.")
    print_table(["left out", "rows"], ([reason, f"{n:,}"] for reason, n in left_out.items()))


def costs(
    model: options.Model,
    count: options.Count = 1000,
    plot: options.Plot = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    people: People = None,
    lab: Lab = NO_LAB,
) -> Output:
    """Score a model as a participant, beside people."""
    subject = gs.load(model, task, own_model)
    found = gs.costs(subject, count=count, device=device, plot=plot, people=people or None, **lab)
    human = found.human.to_dict() | {"source": found.source}
    own = {"human": human, "people": _nested(found.people), "note": found.note}
    yield Json(_as_json(found) | own | options.given(through_gate=found.through_gate))
    _print_costs(found.costs, "trials")
    if found.through_gate is not None:
        print("\nThe ms that a switch adds, and how many of them the write gate alone brings:")
        print_frame(found.through_gate, 1)
    print(f"\n{found.note}\n")
    _print_costs(found.people, "people")
    print(f"\nThe first sample is the {found.source}.\nThe second is from {found.second_source}.")
    print("All costs but the first sample's are adjusted for each other.")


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
) -> Output:
    """Export a model's sequences as CSV, to give them to people."""
    source = task if model is None else gs.load(model, task)
    table = gs.trial_list(
        source, split=split, count=count, people=people, data_seed=data_seed, out=out
    )
    yield Json(table)
    if out is None:
        print(table.to_csv(index=False, lineterminator="\n"), end="")
    else:
        print(f"Wrote {len(table):,} trials in {count * (people or 1):,} blocks to {out}")


def _as_json(found: Any) -> dict[str, Any]:
    """What the results of people and of a model share. A cost that there is none of is null."""
    measures = _nested(found.costs)
    for costs in measures.values():
        costs |= {name: costs.get(name) for name in ("register_switch", "response_switch")}
    return measures | {"unadjusted": _nested(found.unadjusted), "cells": found.cells.reset_index()}


def _nested(table: Any) -> dict[str, Any]:
    """A table of estimates as dicts, one within another for each level of its index."""
    whole: dict[str, Any] = {}
    for (*outer, last), estimate in table.to_dict("index").items():
        level = whole
        for key in outer:
            level = level.setdefault(key, {})
        level[last] = estimate
    return whole


def _print_costs(table: Any, counted: str) -> None:
    """A row for each cost, and sample if there are several, and columns for each measure."""
    measures = table.index.unique("measure")
    keys = [name for name in ("cost", "sample") if name in table.index.names]
    by_cost = table.sort_values("cost", key=lambda names: names.factorize()[0], kind="stable")
    rows = []
    for _, group in by_cost.reset_index().groupby(keys, sort=False):
        rows.append([group[key].iloc[0].replace("_", " ") for key in keys])
        for row in group.itertuples():
            value, low, high = (_number(x, row.measure) for x in (row.value, row.low, row.high))
            rows[-1] += [value, "" if low == "-" else f"{low} to {high}", row.n]
    headings = [each for name in measures for each in (_MEASURES[name][0], "95% interval", counted)]
    print_table([*keys, *headings], rows)


def _print_participants(table: Any) -> None:
    people, costs = _nested(table), table.index.unique("cost")
    if len(people) == 1:
        print("\nThere is one participant, so the intervals are over their trials.")
    elif len(people) > _PEOPLE_SHOWN:
        print(f"\nFor each of the {len(people):,} participants, use --out or --json.")
    else:
        print("\nEach participant, as ms / % errors (--out and --json add the intervals):")
        rows = ([_encodable(name), *(_pair(own, c) for c in costs)] for name, own in people.items())
        print_table(["participant", *costs.str.replace("_", " ")], rows)


def _pair(measures: dict[str, Any], cost: str) -> str:
    return " / ".join(_number(costs[cost]["value"], name) for name, costs in measures.items())


def _number(value: float, measure: str) -> str:
    _, scale, decimals = _MEASURES[measure]
    return "-" if math.isnan(value) else f"{value * scale:z.{decimals}f}"


def _encodable(name: str) -> str:
    """A name as the output can hold it. A Windows pipe cannot hold every script."""
    encoding = sys.stdout.encoding or "utf-8"
    return name.encode(encoding, "backslashreplace").decode(encoding)
