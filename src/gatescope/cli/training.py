"""The command that trains."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_frame, print_json


def train(
    out: Annotated[Path, typer.Option(help="The run folder.")],
    seeds: Annotated[str, typer.Option(help="3 (that seed alone), 0-19 or 1,5.")] = "0",
    epochs: Annotated[int, options.whole("Passes over the training split.")] = 60,
    stop_at: Annotated[
        float | None, options.decimal("Stop after two epochs at this dev accuracy.")
    ] = None,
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
    model: Annotated[
        str | None,
        typer.Option(help="transformer (default), lstm, ssm, pbwm-like or FILE.py:CLASS."),
    ] = None,
    model_set: Annotated[
        list[str] | None, typer.Option(metavar="KEY=VALUE", help="Any model setting. Repeatable.")
    ] = None,
    d_model: Annotated[int | None, options.whole("The model's width (default 32).")] = None,
    layers: Annotated[int | None, options.whole("Layers (default 2; ssm 1).")] = None,
    heads: Annotated[int | None, options.whole("Heads in a layer (default 2).")] = None,
    d_head: Annotated[int | None, options.whole("Default: d_model // heads.")] = None,
    positions: Annotated[
        str | None, typer.Option(help="learned (default), sinusoidal, rotary or none.")
    ] = None,
    stripes: Annotated[int | None, options.whole("A pbwm-like model's stripes (4).")] = None,
    dopamine: Annotated[
        float | None, options.decimal("Scales a pbwm-like model's dopamine (1); 0 is a lesion.")
    ] = None,
    critic_rate: Annotated[
        float | None, options.decimal("A pbwm-like model's critic's rate (0.05); 0 is a lesion.")
    ] = None,
    lr: Annotated[
        float | None, options.decimal("The first learning rate (0.01; with --start, 0.001).")
    ] = None,
    halving_epochs: Annotated[
        float | None, options.decimal("When the rate has halved (20); 0 keeps it constant.")
    ] = None,
    weight_decay: Annotated[float | None, options.decimal("AdamW's (default 0.01).")] = None,
    batch_size: Annotated[int | None, options.whole("Sequences in a step (256).")] = None,
    sequences: Annotated[
        int | None,
        options.whole("Training sequences (100,000; lstm, ssm 20,000; pbwm-like 1,000)."),
    ] = None,
    data_seed: Annotated[int | None, options.whole("Fixes the splits (default 0).")] = None,
    track_pairs: Annotated[
        int | None, options.whole("Dev pairs for each tracked marker (256; pbwm-like 0).")
    ] = None,
    checkpoint_every: Annotated[
        int, options.whole("Keep every Nth epoch's checkpoint, and the last.")
    ] = 1,
    engine: Annotated[
        str, typer.Option(help="auto, tables, autograd, stacked or reward.")
    ] = "auto",
    device: options.Device = "cpu",
    workers: options.Workers = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Train seeds into a run folder. Run again, it resumes."""
    flags = options.given(
        d_model=d_model,
        layers=layers,
        heads=heads,
        d_head=d_head,
        positions=positions,
        stripes=stripes,
        dopamine=dopamine,
        critic_rate=critic_rate,
    )
    others = options.assigned("--model-set", model_set)
    if twice := others.keys() & {"kind", *flags}:
        raise gs.GatescopeError(
            f"--model-set gives {min(twice)}, which an option gives too: drop one"
        )
    runs = gs.train(
        task,
        model=options.given(kind=model) | flags | others,
        start=start,
        mix=[options.assigned("--mix", each.split(",")) for each in mix or ()],
        seeds=seeds,
        epochs=epochs,
        stop_at=stop_at,
        out=out,
        engine=engine,
        device=device,
        workers=workers,
        track_pairs=track_pairs,
        checkpoint_every=checkpoint_every,
        **options.given(
            lr=lr,
            halving_epochs=halving_epochs,
            weight_decay=weight_decay,
            batch_size=batch_size,
            sequences=sequences,
            data_seed=data_seed,
        ),
    ).runs
    runs["model"] = [
        None if run.failure else str(out / f"seed-{run.seed}" / "model.safetensors")
        for run in runs.itertuples()
    ]
    if as_json:
        print_json({"out": str(out), "runs": runs.to_dict("records")})
    else:
        print_frame(runs.drop(columns="failure"))
    exit_if_any_failed(runs)


def exit_if_any_failed(runs: Any) -> None:
    failed = runs[runs["status"] == "failed"]
    if len(failed):
        first = failed.iloc[0]
        print(
            f"error: {len(failed)} of {len(runs)} runs failed; seed {first.seed}: {first.failure}",
            file=sys.stderr,
        )
        raise typer.Exit(1)
