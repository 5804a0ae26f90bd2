"""`predict` and `patch`: a model's answers to given sequences."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import Json, Output, print_frame, print_table


def predict(
    model: opening.AnyModelOnAnyTask,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="One sequence a line; - is standard input.")
    ],
) -> Output:
    """Answer each sequence's last trial."""
    text = sys.stdin.buffer if file == "-" else Path(file)
    table = gs.predict(model, text)
    # A long sequence moves the model to a longer task. Standard output has only the answers.
    opening.say_other_task(table.shaded.model, sys.stderr)
    yield Json(table)
    table.shaded.print_in_terminal()
    print_frame(table)


def patch(
    model: opening.AnyModel,
    clean: Annotated[str, typer.Option(help="The clean sequence.")],
    corrupt: Annotated[str, typer.Option(help="The corrupt one, of the same length.")],
    senders: Annotated[
        list[str], typer.Option("--from", help="Such as embed, L0 or L0H1. Repeatable.")
    ],
    receivers: Annotated[
        list[str],
        typer.Option(
            "--to",
            help="Such as L1.q, L1H0.k or logits; L1.k@0-3 has its own places. Repeatable.",
        ),
    ],
    at: Annotated[
        list[str] | None,
        typer.Option(help="Token indices (8-11), a role (stored, target.symbol) or all (default)."),
    ] = None,
    repair: options.Repair = False,
) -> Output:
    """Patch paths from a corrupt run into a clean one."""
    pairs, places = model.task.pair(clean, corrupt), at or "all"
    table = gs.patch(model, pairs, senders, receivers, places, repair=repair, attention=True)
    runs = {
        run: {
            key: table[f"{run}_{key}"].iloc[0] for key in ("prediction", "logit_diff", "attention")
        }
        for run in ("clean", "corrupt", "patched")
    }
    yield Json(runs)
    table.shaded.print_in_terminal()
    print_table(
        ["run", "prediction", "logit diff"],
        ([name, run["prediction"], run["logit_diff"]] for name, run in runs.items()),
    )
