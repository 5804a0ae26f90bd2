"""Studies, the replication, and their reports."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.api.results import (
    Results,
    opened,
    own_tasks,
    saved_results,
    tabulated_runs,
)
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models.registry import OwnModel
from gatescope.reports import write_report
from gatescope.settings import parse_seeds, say_if_one_seed
from gatescope.store import results, run_folder
from gatescope.store.locking import locked
from gatescope.studies import estimate as estimating
from gatescope.studies import runner
from gatescope.studies.carried_tables import OF_TRAIN
from gatescope.studies.progress import Bars
from gatescope.studies.study_file import Study, preset_path, read_study
from gatescope.tasks import Task
from gatescope.workers.dask import ClusterWorkers
from gatescope.workers.local import Workers, worker_count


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
    if workers is not None and scheduler is not None:
        raise GatescopeError("give workers or a scheduler, not both")
    planned = read_study(Path(file), _overrides(seeds, epochs))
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
    planned = read_study(Path(file), _overrides(seeds, epochs))
    if workers is None and planned.cluster:
        count = min(planned.cluster.jobs * planned.cluster.on(device).processes, planned.most_runs)
    else:
        count = worker_count(workers, planned.most_runs, device)
    return estimating.estimate(planned, None if out is None else Path(out), count, device)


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
    planned = read_study(preset_path(preset), _overrides(seeds, epochs, task))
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
    folder = Path(folder)
    if run_folder.is_run_folder(folder):
        with locked(folder):
            results.check_not_newer(folder)
            tabulated_runs(folder, task, model, OF_TRAIN, workers, progress).save(folder)
    saved = saved_results(folder)
    return write_report(saved, folder, own_tasks(saved, task, folder))


def _overrides(seeds: Any, epochs: int | None, task: Any = None) -> dict[str, Any]:
    """The keys of a study file that were given in its place."""
    say_if_one_seed(seeds)
    given = {
        "seeds": None if seeds is None else parse_seeds(seeds),
        "epochs": epochs,
        "task": dict(task) if task else None,
    }
    return {key: value for key, value in given.items() if value is not None}


def _run(
    planned: Study,
    folder: Path,
    workers: int | None,
    device: str,
    progress: bool,
    scheduler: str | None = None,
) -> Results:
    pool = Workers(worker_count(workers, planned.most_runs, device))
    if scheduler is not None:
        pool = ClusterWorkers(scheduler, Bars(progress).say)
    elif workers is None and planned.cluster:
        pool = ClusterWorkers(planned.cluster.on(device), Bars(progress).say)
    with pool:
        found = runner.run_study(planned, folder, pool, device, Bars(progress))
    tasks = {label: each.task for label, each in planned.settings.items()}
    write_report(found, folder, tasks)
    return opened(found, folder, tasks, {n: s.architecture for n, s in planned.settings.items()})
