"""Commands that score one model on the test split."""

from operator import itemgetter
from typing import Annotated, Any

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import Json, Output, cell, print_table

_MARKERS = "input_gating", "role_addressing", "output_gating"


def audit(
    model: opening.AnyModelOnAnyTask,
    count: Annotated[
        int | None, options.whole("How many test sequences (default 1000; 100 for hf:NAME).")
    ] = None,
    repair: options.Repair = False,
    top_heads: Annotated[
        int | None, options.whole("hf:NAME: how many top heads to patch (default 8).")
    ] = None,
) -> Output:
    """Does the model gate? Accuracy, the markers and a verdict."""
    found = gs.audit_result(model, count=count, repair=repair, top_heads=top_heads)
    absent = [name for name in _MARKERS if name not in found.scores.index]
    scores = found.scores.to_dict("index") | dict.fromkeys(absent)
    yield Json(scores | found.summary() | found.details() | opening.other_task(model))
    opening.say_other_task(model)
    rows = ([x.Index, x.score, _interval(x), x.chance] for x in found.headline.itertuples())
    print_table(["measure", "score", "95% interval", "chance"], rows)
    if absent and len(found.scores) > 1:
        print(f"\nThis task defines no {' or '.join(absent)}.")
    where = f" (receiver {found.receiver})" if found.receiver and model.heads() else ""
    print(f"\nVerdict: {found.verdict}{where}\n{found.conclusion}")
    if len(patched := found.scores.iloc[1:].query("n > 0")):
        print("\nA marker's score is the better of two patches, at its own tokens and at all:")
        header = ["marker", "pairs", "narrow", "untrained", "whole gate", "its weakest direction"]
        print_table(header, (_detail(row, found.directions) for row in patched.itertuples()))
    if found.heads:
        print("\nAttention to the stored trial:")
        print_table(["head", "dev", "test"], map(itemgetter("head", "dev", "value"), found.heads))


def _interval(row: Any) -> str:
    return f"{cell(row.low)}-{cell(row.high)}" if cell(row.score) else ""


def _detail(row: Any, directions: list[dict[str, Any]]) -> list[Any]:
    own = [each for each in directions if each["measure"] == row.Index]
    worst = min(own, key=itemgetter("whole"))
    weakest = f"to {worst['answer']}: {cell(worst['whole'])} of {worst['n']:,} pairs"
    return [row.Index, row.n, row.value, row.untrained, row.whole, weakest]


def generalise(
    model: opening.SmallModelOnAnyTask,
    count: Annotated[int, options.whole("How many sequences for each condition.")] = 1000,
) -> Output:
    """Accuracy and gating outside the training distribution."""
    found = gs.generalise(model, count=count)
    fields = {name: value for name, value in found._asdict().items() if name != "search"}
    yield Json(fields | opening.other_task(model))
    opening.say_other_task(model)
    print_table(
        ["by", "", "answers", *found.conditions["measure"].unique()],
        (
            [*condition, rows["n"].iloc[0], *rows["value"]]
            for condition, rows in found.conditions.groupby(["group", "level"], sort=False)
        ),
    )
    print(f"\n{found.search}")
    for error in found.shortest_errors.itertuples():
        print(f"{error.sequence}  ->  {error.prediction}, not {error.answer}")
