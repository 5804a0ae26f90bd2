"""The commands that draw the paper's figures, and write the live explorer."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_json


def figure(
    number: Annotated[
        int, typer.Argument(metavar="3|4", help="3: patching one sequence. 4: training.")
    ],
    source: Annotated[
        str,
        typer.Argument(
            metavar="MODEL|DIR",
            help="A folder of train, study or replicate; for Fig. 3, also a model.",
        ),
    ],
    plot: Annotated[Path, typer.Option(help="The figure to draw: .svg, .pdf or .png.")],
    setting: Annotated[str | None, typer.Option(help="Which of a study's settings.")] = None,
    with_embed: Annotated[
        bool, typer.Option("--with-embed", help="Fig. 3: the embedding sends each patch too.")
    ] = False,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Draw Fig. 3 or Fig. 4 as the paper does, from your model or runs."""
    drawn = gs.figure(number, source, plot=plot, setting=setting, with_embed=with_embed, task=task)
    if as_json:
        print_json({"plot": str(plot), "table": drawn.table.to_dict("records")})
    else:
        print(plot)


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
