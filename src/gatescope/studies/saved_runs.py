"""A setting's runs, with the engine that their folder began with."""

from pathlib import Path
from typing import Any

from gatescope.errors import warn
from gatescope.models.registry import OwnModel
from gatescope.store import run_folder
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.seed_folder import MODEL, STATUS, epoch_of, read_status
from gatescope.store.setting import Ending, Setting
from gatescope.studies.run import Run
from gatescope.tasks.identity import check_unchanged
from gatescope.tasks.registry import GivenTask
from gatescope.training import choose_engine
from gatescope.versions import versions


def open_runs(
    folder: Path | None,
    setting: Setting,
    seeds: list[int],
    ending: Ending,
    engine: str,
    device: str,
    checkpoint_every: int = 1,
) -> list[Run]:
    """A run for each seed, still to be resumed. With no folder, they will save nothing."""
    begun: dict[str, Any] = {"engine": engine, "versions": versions()}
    if folder and run_folder.is_run_folder(folder):
        begun = run_folder.read_manifest(folder)
    chosen, first = choose_engine(setting.spec(0), begun["engine"], device), begun["versions"]
    return [
        Run(setting, s, ending, chosen, folder and folder / f"seed-{s}", first, checkpoint_every)
        for s in seeds
    ]


def saved_runs(folder: Path, task: GivenTask = None, model: OwnModel = None) -> list[Run]:
    """Every seed in a run folder, as its last command left it, or as far as it has come."""
    setting, runs = run_folder.saved_setting(folder, task, model), []
    check_unchanged(setting.task)
    run_folder.check_made_with(folder, setting)
    for run in open_runs(folder, setting, run_folder.seeds_in(folder), Ending(0), "auto", "cpu"):
        assert run.folder is not None
        run.ending, ended_at, failure = read_status(run.folder)
        lacking = _resume(run, run.folder, ended_at)
        run.failure = failure or lacking
        if lacking and not failure:
            warn(f"{run.folder} is left out, since {lacking}")
        if run.begun or run.failure:
            runs.append(run)
    return runs


def _resume(run: Run, folder: Path, ended_at: int | None) -> str | None:
    """Resume the run. If it can't be brought as far as its files show that it came, say why."""
    final = epoch_of(folder / MODEL)  # before resuming, since another command may be training
    shown = [e for e in (*kept_epochs(folder), final, ended_at) if isinstance(e, int)]
    run.resume()
    if run.status:
        if final in (None, run.epochs):
            return None
        cause = f"its {STATUS} ends it at epoch {run.epochs}, and its model is of epoch {final}"
    else:
        if run.begun and max(shown, default=0) <= run.epochs:
            return None
        if not (shown or (folder / MODEL).exists()):
            return None
        cause = "some of its checkpoints are missing or damaged"
        cause += f", and the rest do not lead to epoch {max(shown)}" if shown else ""
    return f"{cause}: restore its files, or run `train` again"
