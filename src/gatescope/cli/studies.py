"""Commands about many runs."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import Json, Output, print_frame, warn
from gatescope.cli.training import failed_runs


def replicate(
    out: Annotated[Path, typer.Option(help="The folder for runs, tables and the report.")],
    preset: Annotated[
        str,
        typer.Option(
            help="short takes minutes, and full hours: both set the paper's sinusoidal positions "
            "against learned ones. quick, pool-quick, paper, pool and contrast have learned ones."
        ),
    ] = "short",
    seeds: Annotated[str | None, typer.Option(help="Other seeds than the preset's.")] = None,
    epochs: Annotated[int | None, options.whole("Other epochs than the preset's.")] = None,
    workers: options.Workers = None,
    device: options.Device = "cpu",
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Train the paper's models and judge each of its claims."""
    results = gs.replicate(
        out, preset, seeds=seeds, epochs=epochs, task=task, workers=workers, device=device
    )
    yield from _output(results, out)


def study(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.toml", help="The study file, or a folder's study.json.")
    ],
    out: Annotated[Path | None, typer.Option(help="The folder for runs and results.")] = None,
    seeds: Annotated[str | None, typer.Option(help="Other seeds than the file's.")] = None,
    epochs: Annotated[int | None, options.whole("Other epochs than the file's.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Check the file, and estimate time and disk.")
    ] = False,
    job_script: Annotated[
        bool, typer.Option("--job-script", help="Print the SLURM script of its [cluster] table.")
    ] = False,
    workers: options.Workers = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    device: options.Device = "cpu",
) -> Output:
    """Run a grid of settings and seeds, with its analyses."""
    asked = options.given(seeds=seeds, epochs=epochs, workers=workers)
    if job_script:
        unused = options.given(**asked, out=out, scheduler=scheduler, dry_run=dry_run or None)
        for name in unused:
            warn(f"--{name.replace('_', '-')} has no effect with --job-script")
        script = gs.job_script(file, device=device)
        yield Json({"job_script": script})
        print(script)
    elif dry_run:
        if scheduler is not None:
            warn("--scheduler has no effect with --dry-run")
        table = gs.estimate(file, out, **asked, device=device)
        total = {key: table[key].sum() for key in ("runs", "epochs", "seconds", "megabytes")}
        yield Json(total | {"settings": table})
        print_frame(table.round().astype({"seconds": int, "megabytes": int}))
        print(
            f"\nTraining needs up to {total['seconds'] / 60:,.1f} minutes and "
            f"{total['megabytes']:,.0f} MB. The analyses come on top."
        )
    elif out is None:
        raise gs.GatescopeError("--out is missing: name a folder, or give --dry-run")
    else:
        yield from _output(gs.study(file, out, **asked, scheduler=scheduler, device=device), out)


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where runs or results were saved.")
    ],
    workers: options.Workers = None,
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Draw DIR/report.html from what was saved there."""
    path = gs.report(folder, task=task, model=own_model, workers=workers)
    yield Json({"report": str(path)})
    print(path)


def _output(results: "gs.Results", out: Path) -> Output:
    """A finished study's runs, its verdicts on the paper's claims, and what to run next."""
    runs, page, advice = results.tables["runs"], out / "report.html", results.advice(out)
    table = results.tables.get("unmeasured")
    lacks = [] if table is None else table.to_dict("records")
    failure, failed = failed_runs(runs), [each for each in lacks if each["outcome"] == "failed"]
    if failed and not failure:
        failure = "the analysis {analysis} failed: {reason}".format(**failed[0])
    found = {"analysed": results.analysed, "claims": results.claims, "unmeasured": lacks}
    yield Json({"report": str(page), **found, "runs": runs, "advice": advice}, failure)
    if results.is_drawn:
        effects = results.tables["atlas_effects"].query("table == 'runs' and measure == 'perfect'")
        print("The share of seeds that are perfect, and its difference from the first level's:")
        print_frame(effects[["choice", "level", "n", "mean", "value", "low", "high"]])
    else:
        print_frame(runs[["setting", "seed", "status", "epochs", "dev_accuracy", "accuracy"]])
    for setting in dict.fromkeys(claim["setting"] for claim in results.claims):
        seeds, table = results.claims_in_words(setting)
        print(f"\nThe paper's claims in {setting}. {seeds}")
        print_frame(table)
        tally = Counter(claim["verdict"] for claim in results.claims if claim["setting"] == setting)
        print(", ".join(f"{count} {said}" for said, count in tally.most_common()))
    for each in advice:
        print(f"\n{each.text}\n  {each.command}")
    print(f"\nReport: {page}")
