"""Studies, the replication, and their reports."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.api.display import DrawnResults
from gatescope.errors import GatescopeError, warn
from gatescope.files import Location, read_json
from gatescope.models import Architecture
from gatescope.reports import write_report
from gatescope.settings import parse_seeds
from gatescope.studies import estimate as estimating
from gatescope.studies import results, run_folder, runner
from gatescope.studies.cluster import ClusterWorkers
from gatescope.studies.progress import Bars
from gatescope.studies.results import Results
from gatescope.studies.study_file import Study, preset_path, read_study
from gatescope.studies.tabulate import tabulate
from gatescope.studies.workers import Workers, worker_count
from gatescope.tasks import Task
from gatescope.tasks.registry import TASKS, names_file, saved_task


def study(
    file: Location,
    out: Location,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Results:
    """Run a study file, or what is left of it, and write its tables and report in `out`.

    It runs on local `workers`, or on a Dask `scheduler`'s, or else as its `[cluster]` table says.
    """
    if workers is not None and scheduler is not None:
        raise GatescopeError("give workers or a scheduler, not both")
    return _run(read_study(Path(file)), Path(out), workers, device, progress, scheduler)


def job_script(file: Location) -> str:
    """The script that a study's `[cluster]` table submits to SLURM for each job."""
    if (cluster := read_study(Path(file)).cluster) is None:
        raise GatescopeError(f"{file} has no [cluster] table: add one, with jobs = 1")
    return cluster.job_script()


def estimate(
    file: Location, out: Location | None = None, *, workers: int | None = None, device: str = "cpu"
) -> pd.DataFrame:
    """Check a study file, and estimate the time and disk that its training still needs."""
    planned = read_study(Path(file))
    if workers is None and planned.cluster:
        workers = planned.cluster.jobs * planned.cluster.processes
    count = worker_count(workers, planned.most_runs, device)
    return estimating.estimate(planned, None if out is None else Path(out), count, device)


def replicate(
    out: Location,
    preset: str = "quick",
    *,
    seeds: int | str | Iterable[int] | None = None,
    epochs: int | None = None,
    task: Mapping[str, Any] | None = None,
    workers: int | None = None,
    device: str = "cpu",
    progress: bool = True,
) -> Results:
    """The paper end to end. `seeds`, `epochs` and the settings in `task` replace the preset's."""
    overrides = {
        "seeds": None if seeds is None else parse_seeds(seeds),
        "epochs": epochs,
        "task": dict(task) if task else None,
    }
    given = {key: value for key, value in overrides.items() if value is not None}
    return _run(read_study(preset_path(preset), given), Path(out), workers, device, progress)


def report(
    folder: Location,
    *,
    task: Task | Mapping[str, Any] | None = None,
    model: Architecture | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> Path:
    """Draw `report.html` from what `train`, `study` or `replicate` saved, and give its path.

    Give `task` or `model` again if it was one of your own.
    """
    folder = Path(folder)
    if (folder / run_folder.MANIFEST).exists():
        with run_folder.locked(folder):
            results.check_not_newer(folder)
            analyses = "audit", "attention", "claims"
            tabulated_runs(folder, task, model, analyses, workers, progress).save(folder)
    saved = saved_results(folder)
    return write_report(saved, folder, _own_tasks(saved, task))


def tabulated_runs(
    folder: Path,
    task: Task | Mapping[str, Any] | None,
    model: Architecture | None = None,
    analyses: Iterable[str] = (),
    workers: int | None = 1,
    progress: bool = False,
) -> Results:
    """The results of a folder of `train`. Nothing is saved."""
    runs = run_folder.saved_runs(folder, task, model)
    if not runs:
        raise GatescopeError(f"{folder} holds no checkpoint, and results are made from those")
    with Workers(worker_count(workers, len(runs), "cpu")) as pool:
        return tabulate(folder.resolve().name, {"main": runs}, analyses, pool, Bars(progress))


def saved_results(folder: Path) -> Results:
    asked = folder / runner.MANIFEST
    if not (folder / results.MANIFEST).exists():
        if asked.exists():
            raise GatescopeError(f"the study in {folder} has not finished: run it again")
        raise GatescopeError(f"{folder} holds nothing that train, study or replicate saved")
    saved = Results.load(folder)
    if asked.exists() and read_json(asked) != saved.study:
        warn(f"the last study in {folder} has not finished: these results are of the one before")
    return saved


def _own_tasks(saved: Results, task: Task | Mapping[str, Any] | None) -> dict[str, Task]:
    """A user's task, for each setting that is of it."""
    described = {label: setting["task"] for label, setting in saved.settings.items()}
    if isinstance(task, Task):
        return {label: task for label in described if task.is_described_by(described[label])}
    if not task or not names_file(task.get("name")):
        return {}
    own = {label: each for label, each in described.items() if each["name"] not in TASKS}
    made = {label: saved_task(each, task) for label, each in own.items()}
    return {label: each for label, each in made.items() if each.is_described_by(own[label])}


def _run(
    planned: Study,
    folder: Path,
    workers: int | None,
    device: str,
    progress: bool,
    scheduler: str | None = None,
) -> Results:
    pool = Workers(worker_count(workers, planned.most_runs, device))
    cluster = planned.cluster if scheduler is None else scheduler
    if workers is None and cluster is not None:
        pool = ClusterWorkers(cluster, Bars(progress).say)
    with pool:
        found = runner.run_study(planned, folder, pool, device, Bars(progress))
    write_report(found, folder, {label: each.task for label, each in planned.settings.items()})
    return DrawnResults(**vars(found))
