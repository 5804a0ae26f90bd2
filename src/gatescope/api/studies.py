"""Studies, the replication, and their reports."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.api.results import (
    Results,
)
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models.registry import OwnModel
from gatescope.reports.page import write_report
from gatescope.studies import estimate as estimating
from gatescope.studies.progress import Bars
from gatescope.studies.runner import run_study
from gatescope.studies.study import Study
from gatescope.studies.study_file import overrides, preset_path, read_study
from gatescope.tasks import Task


def study(
    file: Location,
    out: Location,
    *,
    seeds: int | str | Iterable[int] | None = None,
    epochs: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Results:
    """Run a study file, or what is left of it, and write its tables and report in `out`.

    `file` may be a folder's study.json, and `seeds` and `epochs` replace the file's.
    It runs on local `workers`, or on a Dask `scheduler`'s, or else as its `[cluster]` table says.
    """
    planned = read_study(Path(file), overrides(seeds, epochs))
    return _run(planned, Path(out), workers, device, progress, scheduler)


def job_script(file: Location, *, device: str = "cpu") -> str:
    """The script that a study's `[cluster]` table submits to SLURM for each job."""
    if (cluster := read_study(Path(file)).cluster) is None:
        raise GatescopeError(f"{file} has no [cluster] table: add one, with jobs = 1")
    return cluster.on(device).job_script()


def estimate(
    file: Location,
    out: Location | None = None,
    *,
    seeds: int | str | Iterable[int] | None = None,
    epochs: int | None = None,
    workers: int | None = None,
    device: str = "cpu",
) -> pd.DataFrame:
    """Check a study file, and estimate the time and disk that its training still needs."""
    planned = read_study(Path(file), overrides(seeds, epochs))
    return estimating.estimate(planned, None if out is None else Path(out), workers, device)


def replicate(
    out: Location,
    preset: str = "short",
    *,
    seeds: int | str | Iterable[int] | None = None,
    epochs: int | None = None,
    task: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Results:
    """The paper end to end. `seeds`, `epochs` and the settings in `task` replace the preset's."""
    planned = read_study(preset_path(preset), overrides(seeds, epochs, task))
    return _run(planned, Path(out), workers, device, progress)


def report(
    folder: Location,
    *,
    task: Task | Mapping[str, Any] | None = None,
    model: OwnModel = None,
    workers: int | None = None,
    progress: bool = True,
) -> Path:
    """Draw `report.html` from what `train`, `study` or `replicate` saved, and give its path.

    Give `task` or `model` again if it was one of your own.
    """
    found = Results.to_report(Path(folder), task, model, workers, Bars(progress))
    return write_report(found, Path(folder), found.own_tasks)


def _run(
    planned: Study,
    folder: Path,
    workers: int | None,
    device: str,
    progress: bool,
    scheduler: str | None = None,
) -> Results:
    bars = Bars(progress)
    pool = planned.workers(workers, scheduler, device, bars.say)
    _, found = run_study(planned, folder, pool, device, bars)
    assert found is not None
    results = Results.of(found, folder, planned.settings)
    write_report(results, folder, results.own_tasks)
    return results
