"""The command that trains."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import Json, Output, print_frame


def train(
    out: Annotated[Path, typer.Option(help="The run folder.")],
    model: options.ModelSettings,
    training: options.TrainingSettings,
    seeds: Annotated[str, typer.Option(help="3 (that seed alone), 0-19 or 1,5.")] = "0",
    start: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="Go on from this model. Task options change its task."),
    ] = None,
    mix: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=VALUE,...",
            help="Also train on the task with these settings, as in registers=2,share=0.3. "
            "Repeatable.",
        ),
    ] = None,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Train seeds into a run folder. Run again, it resumes."""
    mixed = [options.assigned("--mix", each.split(",")) for each in mix or ()]
    trained = gs.train(task, model=model, seeds=seeds, start=start, mix=mixed, out=out, **training)
    runs = trained.runs
    runs["model"] = [
        None if run.failure else str(out / f"seed-{run.seed}" / "model.safetensors")
        for run in runs.itertuples()
    ]
    yield Json({"out": str(out), "runs": runs}, failed_runs(runs))  # --json ends here
    print_frame(runs.drop(columns="failure"))


def failed_runs(runs: Any) -> str | None:
    """How many runs failed, and why the first did; nothing if none did."""
    failed = runs[runs["status"] == "failed"]
    if failed.empty:
        return None
    first = failed.iloc[0]
    return f"{len(failed)} of {len(runs)} runs failed; seed {first.seed}: {first.failure}"
