"""The `gatescope` command: it parses, calls one `gs.*` function, and prints.

Nothing heavy is imported until a command runs, so that `--help` answers at once.
"""

import os
import sys
import warnings
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import (
    auditing,
    behaviour,
    exchange,
    explorer,
    figures,
    inspection,
    mechanism,
    options,
    sequences,
    studies,
    subjects,
    training,
)
from gatescope.errors import GatescopeError
from gatescope.settings import ONE_THREAD

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    studies.replicate,
    sequences.generate,
    sequences.baselines,
    training.train,
    inspection.predict,
    inspection.patch,
    auditing.audit,
    auditing.generalise,
    sequences.check,
    studies.study,
    studies.report,
    figures.figure,
    mechanism.circuit,
    mechanism.mechanism,
    mechanism.score_parts,
    mechanism.calibrate,
    behaviour.behaviour,
    behaviour.costs,
    behaviour.trial_list,
    exchange.export,
    exchange.import_,
    explorer.explore,
    subjects.activations,
    subjects.decode,
    subjects.compare,
    subjects.lesion,
):
    app.command(command.__name__.strip("_").replace("_", "-"))(options.with_task_options(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gatescope {gs.__version__}")
        raise typer.Exit


@app.callback()
def _gatescope(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Find working-memory gating in neural networks."""


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    for variable, value in ONE_THREAD.items():
        os.environ.setdefault(variable, value)
    try:
        app(prog_name="gatescope")
    except GatescopeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
