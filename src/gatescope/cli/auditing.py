"""Commands that score one model on the test split."""

from operator import itemgetter
from typing import Annotated, Any

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import cell, print_json, print_table

_MARKERS = "input_gating", "role_addressing", "output_gating"
_OF_THE_MODEL = "verdict", "receiver", "narrow_verdict", "conclusion"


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
    table = gs.audit(subject, count=count, repair=repair, top_heads=top_heads, device=device)
    found = {key: table.pop(key).iloc[0] for key in _OF_THE_MODEL}
    absent = [name for name in _MARKERS if name not in table.index]
    if as_json:
        found |= table.attrs | opening.other_task(subject)
        print_json(table.to_dict("index") | dict.fromkeys(absent) | found)
        return
    _print_scores(table)
    if absent and len(table) > 1:
        print(f"\nThis task defines no {' or '.join(absent)}.")
    if ranked := table.attrs.get("heads"):
        print("\nAttention to the stored trial:")
        print_table(
            ["head", "dev", "test"], ([row["head"], row["dev"], row["value"]] for row in ranked)
        )
    if reason := table.attrs["reason"]:
        print(f"\nVerdict: {found['verdict']}. {reason}")
    else:
        where = f" (receiver {found['receiver']})" if subject.heads() else ""
        print(f"\nVerdict: {found['verdict']}{where}\n{found['conclusion']}")


def _print_scores(table: Any) -> None:
    print_table(
        ["measure", "value", "95% interval", "n", "logit diff", "constant", "untrained"],
        (
            [
                row.Index,
                row.value,
                f"{cell(row.low)}-{cell(row.high)}" if row.value == row.value else "",
                row.n,
                " > ".join(f"{x:.1f}" for x in (row.logit_diff, row.patched_logit_diff) if x == x),
                *(f"{x:.2f}" if x == x else "" for x in (row.constant, row.untrained)),
            ]
            for row in table.itertuples()
        ),
    )
    if len(scored := table.dropna(subset="whole")):
        print()
        print_table(
            ["marker", "whole gate", "95% interval", "its weakest direction"],
            (
                [
                    row.Index,
                    row.whole,
                    f"{cell(row.whole_low)}-{cell(row.whole_high)}",
                    _weakest(row.Index, table.attrs["directions"]),
                ]
                for row in scored.itertuples()
            ),
        )


def _weakest(marker: str, directions: list[dict[str, Any]]) -> str:
    found = min((row for row in directions if row["measure"] == marker), key=itemgetter("whole"))
    return f"to {found['answer']}: {cell(found['whole'])} of {found['n']:,} pairs"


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
    errors, searched = found.shortest_errors, found.searched_trials
    if len(errors) and errors["trials"].min() <= searched:
        print("\nThe shortest sequences that it gets wrong:")
    else:
        print(f"\nIt gets every sequence of up to {searched} trials right.", end=" ")
        if subject.task.symbol_pools() and searched < subject.task.length:
            print("The pool gives too many longer ones to try them all.", end=" ")
        print("The shortest errors found:" if len(errors) else "No longer one tried was wrong.")
    for error in errors.itertuples():
        print(f"{error.sequence}  ->  {error.prediction}, not {error.answer}")
