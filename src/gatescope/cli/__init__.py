"""The `gatescope` command: it parses, calls `gs.*` functions, and prints.

A command yields what `--json` prints, and goes on to print for people only without that flag.
Nothing heavy is imported until a command runs, so that `--help` answers at once.
"""

import sys
import warnings
from itertools import chain
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import gatescope as gs
from gatescope.cli import (
    auditing,
    behaviour,
    circuits,
    exchange,
    figures,
    fitting,
    likeness,
    predict_patch,
    representations,
    studies,
    tasks,
    training,
)
from gatescope.cli.commands import Command, as_command
from gatescope.cli.repeats import StrictCommand
from gatescope.cli.streams import guarded_streams

_GROUPS: dict[str, tuple[Command, ...]] = {
    "Run studies": (
        studies.replicate,
        studies.study,
        training.train,
        studies.report,
        figures.figure,
    ),
    "Tasks": (tasks.generate, tasks.baselines, tasks.check),
    "Test a model": (
        auditing.audit,
        predict_patch.predict,
        predict_patch.patch,
        auditing.generalise,
        figures.explore,
    ),
    "Find how it works": (
        circuits.circuit,
        circuits.mechanism,
        circuits.score_parts,
        circuits.calibrate,
    ),
    "Find what it holds": (
        representations.activations,
        representations.decode,
        representations.subspace,
        representations.compare,
        representations.lesion,
    ),
    "People": (
        behaviour.behaviour,
        behaviour.costs,
        likeness.likeness,
        fitting.fit,
        fitting.simulate,
        fitting.power,
        behaviour.trial_list,
    ),
    "TransformerLens": (exchange.export, exchange.import_),
}


def _name(command: Command) -> str:
    return command.__name__.strip("_").replace("_", "-")


def grouped_names() -> dict[str, list[str]]:
    """The commands' names under their headings."""
    return {heading: list(map(_name, commands)) for heading, commands in _GROUPS.items()}


class _Grouped(TyperGroup):
    """Typer groups commands only in its rich help, which is slow to start."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(_name(each).ljust(width), each.__doc__) for each in commands])


app = typer.Typer(
    cls=_Grouped,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in chain(*_GROUPS.values()):
    app.command(_name(command), cls=StrictCommand)(as_command(command))


@app.callback(invoke_without_command=True)
def _gatescope(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Find working-memory gating in neural networks."""
    if version:
        print(f"gatescope {gs.__version__}")
        raise typer.Exit


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        with guarded_streams():
            app(prog_name="gatescope")
    except gs.GatescopeError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
