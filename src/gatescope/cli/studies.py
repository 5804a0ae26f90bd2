"""Commands about many runs."""

import json
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_frame, print_json
from gatescope.cli.training import exit_if_any_failed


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
    as_json: options.Json = False,
) -> None:
    """Train the paper's models and judge each of its claims."""
    results = gs.replicate(
        out, preset, seeds=seeds, epochs=epochs, task=task, workers=workers, device=device
    )
    _print_results(results, out, as_json)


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
    as_json: options.Json = False,
) -> None:
    """Run a grid of settings and seeds, with its analyses."""
    unused: dict[str, object] = {"--scheduler": scheduler} if dry_run or job_script else {}
    if job_script:
        unused |= {"--out": out, "--workers": workers, "--dry-run": dry_run or None}
        unused |= {"--seeds": seeds, "--epochs": epochs}
    for flag in options.given(**unused):
        warnings.warn(
            f"{flag} has no effect with {'--job-script' if job_script else '--dry-run'}",
            gs.GatescopeWarning,
            stacklevel=2,
        )
    if job_script:
        script = gs.job_script(file, device=device)
        print(json.dumps({"job_script": script}) if as_json else script)
        return
    asked = options.given(seeds=seeds, epochs=epochs, workers=workers, device=device)
    if not dry_run:
        if out is None:
            raise gs.GatescopeError("--out is missing: name a folder, or give --dry-run")
        results = gs.study(file, out, **asked, scheduler=scheduler)
        _print_results(results, out, as_json)
        return
    table = gs.estimate(file, out, **asked)
    total = {key: table[key].sum() for key in ("runs", "epochs", "seconds", "megabytes")}
    if as_json:
        print_json(total | {"settings": table.to_dict("records")})
    else:
        print_frame(table.round().astype({"seconds": int, "megabytes": int}))
        print(
            f"\nTraining needs up to {total['seconds'] / 60:,.1f} minutes and "
            f"{total['megabytes']:,.0f} MB. The analyses come on top."
        )


def report(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="Where runs or results were saved.")
    ],
    workers: options.Workers = None,
    own_model: options.OwnModel = None,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Draw DIR/report.html from what was saved there."""
    path = gs.report(folder, task=task, model=own_model, workers=workers)
    if as_json:
        print_json({"report": str(path)})
    else:
        print(path)


def _print_claims(results: "gs.Results", setting: str) -> None:
    seeds, table = results.claims_in_words(setting)
    print(f"\nThe paper's claims in {setting}. {seeds}")
    print_frame(table)
    tally = Counter(claim["verdict"] for claim in results.claims if claim["setting"] == setting)
    print(", ".join(f"{count} {said}" for said, count in tally.most_common()))


def _print_results(results: "gs.Results", out: Path, as_json: bool) -> None:
    runs, page, advice = results.tables["runs"], out / "report.html", results.advice(out)
    table = results.tables.get("unmeasured")
    lacks = [] if table is None else table.to_dict("records")
    if as_json:
        found = {"analysed": results.analysed, "claims": results.claims, "unmeasured": lacks}
        rows = {"runs": runs.to_dict("records"), "advice": [each._asdict() for each in advice]}
        print_json({"report": str(page), **found, **rows})
    else:
        print_frame(runs[["setting", "seed", "status", "epochs", "dev_accuracy", "accuracy"]])
        for setting in dict.fromkeys(claim["setting"] for claim in results.claims):
            _print_claims(results, setting)
        for each in advice:
            print(f"\n{each.text}\n  {each.command}")
        print(f"\nReport: {page}")
    exit_if_any_failed(runs)
    if failed := [each for each in lacks if each["outcome"] == "failed"]:
        print(
            "error: the analysis {analysis} failed: {reason}".format(**failed[0]), file=sys.stderr
        )
        raise typer.Exit(1)
