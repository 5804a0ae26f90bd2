"""Commands that show a model's answers to given sequences."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import print_frame, print_json, print_table
from gatescope.files import decode, read_bytes, read_stream

MOST_SHADED = 20


def predict(
    model: options.Model,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="One sequence a line; - is standard input.")
    ],
    shots: opening.Shots = None,
    words: opening.Words = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Answer each sequence's last trial."""
    from gatescope.api.other_task import with_trials
    from gatescope.cli.shading import is_terminal, print_strips
    from gatescope.reports.display.sequences import key, predicted

    source = "standard input" if file == "-" else file
    text = decode(read_stream(sys.stdin.buffer, source) if file == "-" else read_bytes(Path(file)))
    subject = opening.any_model(model, task, shots, words, own_model, any_task=True)
    subject, trials = with_trials(subject, text, source, model)
    opening.say_other_task(subject, sys.stderr)  # standard output is only the answers
    table = gs.predict(subject, trials, device=device)
    if as_json:
        print_json(table.to_dict("records"))
        return
    if is_terminal():
        print_strips(predicted(subject, trials, MOST_SHADED), subject.task.width, key(subject))
    if not is_terminal() or len(table) > MOST_SHADED:
        print_frame(table)


def patch(
    model: options.Model,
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
    shots: opening.Shots = None,
    words: opening.Words = None,
    device: options.Device = "cpu",
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Patch paths from a corrupt run into a clean one."""
    from gatescope.api.inspection import patch_strips, read_paths
    from gatescope.cli.shading import is_terminal, print_strips
    from gatescope.reports.display import sequences as display_sequences

    subject = opening.any_model(model, task, shots, words, own_model)
    pairs, places = subject.task.pair(clean, corrupt), ",".join(at or ["all"])
    table = gs.patch(
        subject, pairs, senders, receivers, places, repair=repair, attention=True, device=device
    )
    runs = {
        run: {
            key: table[f"{run}_{key}"].iloc[0] for key in ("prediction", "logit_diff", "attention")
        }
        for run in ("clean", "corrupt", "patched")
    }
    if as_json:
        print_json(runs)
    elif is_terminal():
        (strips,) = patch_strips(
            subject, pairs, table, read_paths(senders, receivers, places), repair
        )
        note = f"*edited*, [patched]. {display_sequences.key(subject)}"
        print_strips(strips, subject.task.width, note)
    else:
        print_table(
            ["run", "prediction", "logit diff"],
            ([name, run["prediction"], run["logit_diff"]] for name, run in runs.items()),
        )
