"""Commands that move a model to and from TransformerLens."""

from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import opening, options
from gatescope.cli.printing import Json, Output


def export(
    model: options.Model,
    out: Annotated[Path, typer.Option(help="The folder for config.json and model.safetensors.")],
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Write a model as TransformerLens's config and tensors."""
    gs.to_lens(opening.small_model(model, task), out)
    config, tensors = out / "config.json", out / "model.safetensors"
    yield Json({"out": str(out), "config": str(config), "tensors": str(tensors)})
    print(f"Wrote {config} and {tensors}")


def import_(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A folder with a JSON config and safetensors.")
    ],
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    vocabulary: Annotated[
        str | None,
        typer.Option(help="The tokens in the order of their ids, if it is not the task's."),
    ] = None,
    start_id: Annotated[
        int | None,
        typer.Option(help="The id of a start (BOS) token that came before every sequence."),
    ] = None,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Make a model file from a TransformerLens model."""
    model = gs.from_lens(path, task, vocabulary=vocabulary, start_id=start_id, out=out)
    described = {"task": model.task.describe(), "model": model.architecture.describe()}
    yield Json({"out": str(out), **described})
    print(f"Wrote {out}, a model of {model.task.name}")
