"""The command that writes the live explorer."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_json


def explore(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")] = Path(
        "explorer.html"
    ),
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Write a web page in which the model runs and can be patched."""
    path = gs.explore(model, out, task=task)
    if as_json:
        print_json({"out": str(path)})
    else:
        print(path)
