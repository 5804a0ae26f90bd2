"""Commands that score one model on the test split."""

from operator import itemgetter
from typing import Annotated, Any

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import cell, print_json, print_table

_MARKERS = "input_gating", "role_addressing", "output_gating"


def audit(
    model: options.Model,
    count: Annotated[
        int | None, options.whole("How many test sequences (default 1000; 100 for hf:NAME).")
    ] = None,
    repair: options.Repair = False,
    top_heads: Annotated[
        int | None, options.whole("hf:NAME: how many top heads to patch (default 8).")
    ] = None,
    shots: opening.Shots = None,
    words: opening.Words = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Does the model gate? Accuracy, the markers and a verdict."""
    subject = opening.any_model(model, task, shots, words, own_model, any_task=True)
    if not as_json:
        opening.say_other_task(subject)
    found = gs.audit_result(subject, count=count, repair=repair, top_heads=top_heads, device=device)
    absent = [name for name in _MARKERS if name not in found.scores.index]
    if as_json:
        rows = found.scores.to_dict("index") | dict.fromkeys(absent)
        print_json(rows | found.summary() | found.details() | opening.other_task(subject))
        return
    header = ["measure", "value", "95% interval", "n", "logit diff", "constant", "untrained"]
    print_table(header, map(_narrow_cells, found.scores.itertuples()))
    if len(scored := found.scores.dropna(subset="whole")):
        print()
        header = ["marker", "whole gate", "95% interval", "its weakest direction"]
        print_table(header, (_whole_cells(row, found.directions) for row in scored.itertuples()))
    if absent and len(found.scores) > 1:
        print(f"\nThis task defines no {' or '.join(absent)}.")
    if found.heads:
        print("\nAttention to the stored trial:")
        print_table(["head", "dev", "test"], map(itemgetter("head", "dev", "value"), found.heads))
    where = f" (receiver {found.receiver})" if found.receiver and subject.heads() else ""
    print(f"\nVerdict: {found.verdict}{where}\n{found.conclusion}")


def _narrow_cells(row: Any) -> list[Any]:
    interval = f"{cell(row.low)}-{cell(row.high)}" if cell(row.value) else ""
    logits = " > ".join(f"{x:.1f}" for x in (row.logit_diff, row.patched_logit_diff) if cell(x))
    controls = [f"{x:.2f}" if cell(x) else "" for x in (row.constant, row.untrained)]
    return [row.Index, row.value, interval, row.n, logits, *controls]


def _whole_cells(row: Any, directions: list[dict[str, Any]]) -> list[Any]:
    own = [each for each in directions if each["measure"] == row.Index]
    worst = min(own, key=itemgetter("whole"))
    weakest = f"to {worst['answer']}: {cell(worst['whole'])} of {worst['n']:,} pairs"
    return [row.Index, row.whole, f"{cell(row.whole_low)}-{cell(row.whole_high)}", weakest]


def generalise(
    model: options.Model,
    count: Annotated[int, options.whole("How many sequences for each condition.")] = 1000,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Accuracy and gating outside the training distribution."""
    subject = gs.load(model, task or None, own_model, move=True, pretrained=False)
    if not as_json:
        opening.say_other_task(subject)
    found = gs.generalise(subject, count=count, device=device)
    if as_json:
        tables = {name: getattr(found, name).to_dict("records") for name in found._fields[:2]}
        print_json(
            tables | {"searched_trials": found.searched_trials} | opening.other_task(subject)
        )
        return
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
