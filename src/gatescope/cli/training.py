"""The command that trains, with its flags for the model and for training."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.options import FromFlags, decimal, given, whole
from gatescope.cli.printing import Json, Output, print_frame

ModelSet = Annotated[
    list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any model setting. Repeatable.")
]
Width = Annotated[int | None, whole("The model's width (default 32).")]


def _model_settings(
    kind: Annotated[
        str | None,
        typer.Option(
            "--model", help="transformer (default), lstm, ssm, pbwm-like or FILE.py:CLASS."
        ),
    ] = None,
    model_set: ModelSet = None,
    d_model: Width = None,
    layers: Annotated[int | None, whole("Layers (default 2; ssm 1).")] = None,
    heads: Annotated[int | None, whole("Heads in a layer (default 2).")] = None,
    d_head: Annotated[int | None, whole("Default: d_model // heads.")] = None,
    positions: Annotated[
        str | None, typer.Option(help="learned (default), sinusoidal, rotary or none.")
    ] = None,
    stripes: Annotated[int | None, whole("A pbwm-like model's stripes (4).")] = None,
    dopamine: Annotated[
        float | None, decimal("Scales a pbwm-like model's dopamine (1); 0 is a lesion.")
    ] = None,
    critic_rate: Annotated[
        float | None, decimal("A pbwm-like model's critic's rate (0.05); 0 is a lesion.")
    ] = None,
) -> dict[str, Any]:
    """The `model` of `gs.train`: its kind and settings, as far as they are given."""
    flags = given(**locals())
    flags.pop("model_set", None)
    return with_settings(flags, model_set)


def with_settings(flags: dict[str, Any], model_set: list[str] | None) -> dict[str, Any]:
    """A model's settings from its own flags, with those of --model-set."""
    others = options.assigned("--model-set", model_set)
    if twice := others.keys() & {"kind", *flags}:
        raise gs.GatescopeError(
            f"--model-set gives {min(twice)}, which an option gives too: drop one"
        )
    return flags | others


def _parts(help: str) -> Any:
    return typer.Option(metavar="PART,...", help=f"{help} As in L0H1,embed.")


def _training_settings(
    epochs: Annotated[int, whole("Passes over the training split.")] = 60,
    stop_at: Annotated[float | None, decimal("Stop after two epochs at this dev accuracy.")] = None,
    lr: Annotated[
        float | None, decimal("The first learning rate (0.01; with --start, 0.001).")
    ] = None,
    halving_epochs: Annotated[
        float | None, decimal("When the rate has halved (20); 0 keeps it constant.")
    ] = None,
    weight_decay: Annotated[float | None, decimal("AdamW's (default 0.01).")] = None,
    batch_size: Annotated[int | None, whole("Sequences in a step (256).")] = None,
    sequences: Annotated[
        int | None, whole("Training sequences (100,000; lstm, ssm 20,000; pbwm-like 1,000).")
    ] = None,
    data_seed: Annotated[int | None, whole("Fixes the splits (default 0).")] = None,
    order: Annotated[int | None, whole("Seeds the data's order in place of the seed.")] = None,
    freeze: Annotated[list[str] | None, _parts("These parts keep their weights.")] = None,
    lesion: Annotated[list[str] | None, _parts("These parts are held at zero.")] = None,
    graft: Annotated[list[str] | None, _parts("Copy only these parts of --start.")] = None,
    intervention: Annotated[
        str | None, typer.Option(metavar="FILE.py:CLASS", help="A clamp, noise or a penalty.")
    ] = None,
    track_pairs: Annotated[
        int | None, whole("Dev pairs for each tracked marker (256; pbwm-like 0).")
    ] = None,
    checkpoint_every: Annotated[int, whole("Keep every Nth epoch's checkpoint, and the last.")] = 1,
    engine: Annotated[
        str, typer.Option(help="auto, tables, autograd, stacked or reward.")
    ] = "auto",
    device: options.Device = "cpu",
    workers: options.Workers = None,
) -> dict[str, Any]:
    """Keywords of `gs.train`, each under its flag's name."""
    return given(**locals())


def train(
    out: Annotated[Path, typer.Option(help="The run folder.")],
    model: Annotated[dict[str, Any], FromFlags(_model_settings)],
    training: Annotated[dict[str, Any], FromFlags(_training_settings)],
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
    yield Json({"out": str(out), "runs": runs}, failed_runs(runs))
    print_frame(runs.drop(columns="failure"))


def failed_runs(runs: Any) -> str | None:
    """How many runs failed, and why the first did; nothing if none did."""
    failed = runs[runs["status"] == "failed"]
    if failed.empty:
        return None
    first = failed.iloc[0]
    return f"{len(failed)} of {len(runs)} runs failed; seed {first.seed}: {first.failure}"
