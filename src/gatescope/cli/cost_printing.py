"""The costs of people and of a model, as tables or as JSON."""

import math
import sys
from typing import TYPE_CHECKING, Any

from gatescope.cli.printing import print_table

if TYPE_CHECKING:
    from gatescope.people.model_costs import Costs
    from gatescope.people.scoring import Behaviour

# A measure's heading, scale and decimals.
_MEASURES = {"rt": ("ms", 1, 1), "margin": ("margin", 1, 2), "errors": ("% errors", 100, 2)}
_PEOPLE_SHOWN = 100


def people_as_json(found: "Behaviour") -> dict[str, Any]:
    group, left_out = _nested(found.costs), found.left_out
    return {
        **_with_absent(group["rt"]),
        "errors": _with_absent(group["errors"]),
        "unadjusted": _nested(found.unadjusted),
        "participants": _nested(found.participants),
        "cells": found.cells.reset_index().to_dict("records"),
        "rows": len(found.trials),
        "used": len(found.trials) - sum(left_out.values()),
        "left_out": left_out,
    }


def model_as_json(found: "Costs") -> dict[str, Any]:
    return {measure: _with_absent(each) for measure, each in _nested(found.costs).items()} | {
        "cells": found.cells.reset_index().to_dict("records"),
        "unadjusted": _nested(found.unadjusted),
        "human": found.human.to_dict() | {"source": found.source},
        "people": _nested(found.people),
        "note": found.note,
    }


def print_people(found: "Behaviour") -> None:
    from gatescope.people.exclusions import RATES_ONLY

    group, people, left_out = _nested(found.costs), _nested(found.participants), found.left_out
    costs = list(group["rt"])
    print_table(
        ["cost", *_headings(group, "people")],
        ([_spaced(cost), *_cells(group, cost)] for cost in costs),
    )
    print(
        "\nEach cost is adjusted for the others, and for switches of register and response.\n"
        "To compare with an article's contrasts of cell means, see unadjusted in --out or --json."
    )
    if len(people) == 1:
        print("\nThere is one participant, so the intervals are over their trials.")
    elif len(people) > _PEOPLE_SHOWN:
        print(f"\nFor each of the {len(people):,} participants, use --out or --json.")
    else:
        print("\nEach participant, as ms / % errors (--out and --json add the intervals):")
        print_table(
            ["participant", *map(_spaced, costs)],
            (
                [_encodable(name), *(_pair(own, cost) for cost in costs)]
                for name, own in people.items()
            ),
        )
    used = len(found.trials) - sum(left_out.values())
    print(f"\nOf {len(found.trials):,} rows, {used:,} give the reaction times. The rest:")
    print_table(
        ["left out", "rows", ""],
        (
            [reason, f"{n:,}", "still in the error rates" * (reason in RATES_ONLY)]
            for reason, n in left_out.items()
        ),
    )


def print_model(found: "Costs") -> None:
    from gatescope.people.published import SECOND_SOURCE

    model = _nested(found.costs)
    print_table(
        ["cost", *_headings(model)],
        ([_spaced(cost), *_cells(model, cost, counted=False)] for cost in model["errors"]),
    )
    print(f"\n{found.note}\n")
    samples = _nested(found.people)
    print_table(
        ["cost", "sample", *_headings(next(iter(samples.values())), "people")],
        (
            [_spaced(cost), name, *_cells(sample, cost)]
            for cost in found.people.index.unique("cost")
            for name, sample in samples.items()
            if cost in sample["rt"]
        ),
    )
    print(f"\nThe first sample is the {found.source}.\nThe second is from {SECOND_SOURCE}.")
    print("All costs but the first sample's are adjusted for each other.")


def _nested(table: Any) -> dict[str, Any]:
    """A table of estimates as dicts, one within another for each level of its index."""
    nested: dict[str, Any] = {}
    for (*outer, last), estimate in table.to_dict("index").items():
        level = nested
        for key in outer:
            level = level.setdefault(key, {})
        level[last] = estimate
    return nested


def _with_absent(costs: dict[str, Any]) -> dict[str, Any]:
    return costs | {name: costs.get(name) for name in ("register_switch", "response_switch")}


def _headings(measures: dict[str, Any], *more: str) -> list[str]:
    return [each for name in measures for each in (_MEASURES[name][0], "95% interval", *more)]


def _cells(measures: dict[str, Any], cost: str, *, counted: bool = True) -> list[str]:
    cells = []
    for name, costs in measures.items():
        value, low, high = (_number(costs[cost][key], name) for key in ("value", "low", "high"))
        cells += [value, f"{low} to {high}" * (low != "-"), *[str(costs[cost]["n"])] * counted]
    return cells


def _pair(measures: dict[str, Any], cost: str) -> str:
    return " / ".join(_number(costs[cost]["value"], name) for name, costs in measures.items())


def _number(value: float, measure: str) -> str:
    _, scale, decimals = _MEASURES[measure]
    return "-" if math.isnan(value) else f"{value * scale:z.{decimals}f}"


def _spaced(cost: str) -> str:
    return cost.replace("_", " ")


def _encodable(name: str) -> str:
    """A Windows pipe cannot hold every script."""
    encoding = sys.stdout.encoding or "utf-8"
    return name.encode(encoding, "backslashreplace").decode(encoding)
