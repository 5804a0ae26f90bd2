"""A run folder: the seeds of one setting, under a manifest and a lock."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import filelock

from gatescope.analysis.tracking import Tracking
from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json, remove, write_json
from gatescope.models import Architecture, make_architecture
from gatescope.settings import defaults, from_mapping
from gatescope.studies.plan import MOST_EPOCHS, Ending, Setting, versions
from gatescope.studies.results import check_unused
from gatescope.studies.run import STATUS, Run
from gatescope.tasks import Task, split
from gatescope.tasks.registry import TASKS, saved_task
from gatescope.training import Training, choose_engine
from gatescope.training.head_start import HeadStart

FORMAT = "gatescope-run/1"
MANIFEST = "run.json"


def open_runs(
    folder: Path | None,
    setting: Setting,
    seeds: list[int],
    ending: Ending,
    engine: str,
    device: str,
) -> list[Run]:
    """A setting's runs. The caller holds the folder's lock; with no folder, nothing is saved."""
    if folder is not None and (folder / MANIFEST).exists():
        chosen = choose_engine(setting.spec(0), saved_engine(folder, setting, engine), device)
    else:
        chosen = choose_engine(setting.spec(0), engine, device)
        if folder is not None:
            if any(folder.glob("seed-*")):
                raise GatescopeError(f"{folder} holds seeds but no {MANIFEST}: use another folder")
            check_unused(folder)
            described = {**setting.describe(), "engine": chosen.name, "versions": versions()}
            write_json(folder / MANIFEST, {"format": FORMAT, **described, "rules": _rules(setting)})
    begun = _read_manifest(folder)["versions"] if folder else versions()
    return [Run(setting, s, ending, chosen, folder and folder / f"seed-{s}", begun) for s in seeds]


def saved_runs(
    folder: Path,
    task: Task | Mapping[str, Any] | None = None,
    architecture: Architecture | None = None,
) -> list[Run]:
    """Every seed in a run folder, as its last command left it, or as far as it has come."""
    manifest = _read_manifest(folder)
    setting = Setting(
        task if isinstance(task, Task) else saved_task(manifest["task"], task or {}),
        architecture or make_architecture(manifest["model"]),
        from_mapping(Training, manifest["training"], "training"),
        from_mapping(Tracking, manifest["tracking"], "tracking"),
        from_mapping(HeadStart, manifest["start"], "start") if "start" in manifest else None,
    )
    seeds = sorted(int(p.name[5:]) for p in folder.glob("seed-*") if p.name[5:].isdecimal())
    runs = open_runs(folder, setting, seeds, Ending(MOST_EPOCHS), "auto", "cpu")
    for run in runs:
        ended = folder / f"seed-{run.seed}" / STATUS
        status = read_json(ended) if ended.exists() else {}
        if not (isinstance(status, dict) and isinstance(status.get("ending", {}), dict)):
            raise GatescopeError(f"{ended} is damaged: run `train` again")
        run.ending = from_mapping(Ending, status.get("ending", {"epochs": MOST_EPOCHS}), "ending")
        run.resume()
        run.failure = status.get("failure")
    return [run for run in runs if run.history]


def flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": value for name, s in sections.items() for key, value in s.items()}


def saved_engine(folder: Path, setting: Setting, engine: str) -> str:
    """The folder's engine, once it is sure that the folder was made with what is asked for."""
    manifest = _read_manifest(folder)
    described = json.loads(json.dumps(setting.describe()))
    sections = {name: defaults(part) | manifest[name] for name, part in setting.parts().items()}
    saved = flatten(sections | {"start": manifest.get("start", {})}) | {
        "engine": manifest["engine"]
    }
    asked = flatten(described) | {"engine": manifest["engine"] if engine == "auto" else engine}
    for key in saved | asked:
        if saved.get(key) != asked.get(key):
            raise GatescopeError(
                f"{folder} was made with {key} = {saved.get(key)!r}, not {asked.get(key)!r}: "
                "ask for the same, or use another folder"
            )
    if manifest.get("rules") not in (None, _rules(setting)):
        raise GatescopeError(
            f"{folder} was made with other rules for the task {setting.task.name}, which now "
            "gives other sequences or answers: restore them, or use another folder"
        )
    return str(manifest["engine"])


def _rules(setting: Setting) -> str | None:
    """A digest of what a user's task draws, since its file may be edited between commands."""
    if type(setting.task) in TASKS.values():
        return None
    dev = split(setting.task, "dev", data_seed=setting.training.data_seed)
    return hashlib.sha256(dev.tokens.tobytes() + dev.labels().tobytes()).hexdigest()[:16]


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """Only one command at a time writes to a folder. The lock dies with its process."""
    if folder is None:
        yield
        return
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise GatescopeError(f"another command is writing to {folder}: let it end first") from None
    except OSError as error:
        raise GatescopeError(f"cannot write to the folder {folder}: {error.strerror}") from None
    try:
        remove(*folder.rglob(".*.[0-9]*.draft"))  # of a command that was killed as it wrote
        yield
    finally:
        lock.release()


def _read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST)
    check_format(manifest, FORMAT, folder / MANIFEST)
    sections = dict.fromkeys(("task", "model", "training", "tracking", "start", "versions"), dict)
    for key, kind in {**sections, "engine": str}.items():
        if not isinstance(({"start": {}} | manifest).get(key), kind):
            raise GatescopeError(f"{folder / MANIFEST} is damaged: it lacks {key!r}")
    return dict(manifest)
