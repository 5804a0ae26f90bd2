"""The commands that draw the paper's figures, and write the live explorer."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import Json, Output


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
    plot: options.Plot,
    setting: Annotated[str | None, typer.Option(help="Which of a study's settings.")] = None,
    with_embed: Annotated[
        bool, typer.Option("--with-embed", help="Fig. 3: the embedding sends each patch too.")
    ] = False,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Draw Fig. 3 or Fig. 4 as the paper does, from your model or runs."""
    drawn = gs.figure(number, source, plot=plot, setting=setting, with_embed=with_embed, task=task)
    yield Json({"plot": str(plot), "table": drawn.table})
    print(plot)


def explore(
    model: options.Model,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The page to write.")] = Path(
        "explorer.html"
    ),
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Write a web page in which the model runs and can be patched."""
    path = gs.explore(model, out, task=task)
    yield Json({"out": str(path)})
    print(path)
