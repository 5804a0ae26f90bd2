"""A run folder: the seeds of one setting, under a manifest."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gatescope.analysis.scores import scores
from gatescope.errors import GatescopeError, warn
from gatescope.files import check_format, read_json, write_json
from gatescope.models.registry import ARCHITECTURES, OwnModel
from gatescope.own_code import is_own
from gatescope.settings import defaults, from_mapping
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.model_file import saved_architecture
from gatescope.store.results import check_unused
from gatescope.store.seed_folder import MANIFEST, MODEL, STATUS, epoch_of
from gatescope.studies.run import Run
from gatescope.studies.setting import (
    MOST_EPOCHS,
    OPTIONAL_SECTIONS,
    PAST,
    Ending,
    Setting,
    versions,
    with_past,
)
from gatescope.tasks import Task, split
from gatescope.tasks.identity import RULES, check_unchanged, other_rules, trials_digest
from gatescope.tasks.registry import TASKS, saved_task
from gatescope.training import Training, choose_engine

FORMAT = "gatescope-run/1"
EMBED = "tracks_embedding"
_ADDED_LATER = {"added_later": True}
_LOSS = "the model's loss"
_REMEDIES = {
    "start": "use another folder, or to resume, begin as it did: from the same model, or from none",
    "after": "keep its earlier stage as it was, or move this and all later stages' folders away",
}


def is_run_folder(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def open_runs(
    folder: Path | None,
    setting: Setting,
    seeds: list[int],
    ending: Ending,
    engine: str,
    device: str,
    checkpoint_every: int = 1,
) -> list[Run]:
    """A setting's runs. The caller holds the folder's lock; with no folder, nothing is saved."""
    check_unchanged(setting.task)
    if folder is not None and is_run_folder(folder):
        chosen = choose_engine(setting.spec(0), saved_engine(folder, setting, engine), device)
    else:
        chosen = choose_engine(setting.spec(0), engine, device)
        if folder is not None:
            if any(folder.glob("seed-*")):
                raise GatescopeError(f"{folder} holds seeds but no {MANIFEST}: use another folder")
            check_unused(folder)
            described = {**setting.describe(), "engine": chosen.name, "versions": versions()}
            rules = _rules(setting) if is_own(setting.task) else None
            samples = _samples(setting) if is_own(setting.architecture) else {}
            own = {"rules": rules, "samples": samples}
            write_json(folder / MANIFEST, {"format": FORMAT, **described, **own, EMBED: True})
    begun = read_manifest(folder)["versions"] if folder else versions()
    return [
        Run(setting, s, ending, chosen, folder and folder / f"seed-{s}", begun, checkpoint_every)
        for s in seeds
    ]


def as_begun(folder: Path | None, setting: Setting) -> Setting:
    """A folder that went on from a model before the rate was eased keeps the rate that it had."""
    if not (setting.eased and folder and is_run_folder(folder)):
        return setting
    if not read_manifest(folder).get(PAST, _ADDED_LATER).keys() & _ADDED_LATER:
        return setting
    usual = Training.of(setting.architecture, {}).lr
    return replace(setting, training=replace(setting.training, lr=usual))


def record_past(folder: Path | None, setting: Setting) -> None:
    """Add the past to the manifest of a folder that began without one. The caller has its lock."""
    if folder and setting.goes_on and PAST not in (manifest := read_manifest(folder)):
        write_json(folder / MANIFEST, manifest | {PAST: setting.describe()[PAST] | _ADDED_LATER})


def saved_runs(
    folder: Path,
    task: Task | Mapping[str, Any] | None = None,
    architecture: OwnModel = None,
) -> list[Run]:
    """Every seed in a run folder, as its last command left it, or as far as it has come."""

    def stage(label: str) -> dict[str, Any] | None:
        return read_manifest(other) if is_run_folder(other := folder.parent / label) else None

    manifest = with_past(read_manifest(folder), stage)
    try:
        setting = Setting.saved(manifest, task, architecture)
    except GatescopeError as error:
        raise GatescopeError(f"{folder}: {error}") from None
    seeds = sorted(int(p.name[5:]) for p in folder.glob("seed-*") if p.name[5:].isdecimal())
    runs = open_runs(folder, setting, seeds, Ending(MOST_EPOCHS), "auto", "cpu")
    for run in runs:
        ended = folder / f"seed-{run.seed}" / STATUS
        status = read_json(ended) if ended.exists() else {}
        if not (isinstance(status, dict) and isinstance(status.get("ending", {}), dict)):
            raise GatescopeError(f"{ended} is damaged: run `train` again")
        run.ending = from_mapping(Ending, status.get("ending", {"epochs": MOST_EPOCHS}), "ending")
        lacking = _resume(run, status.get("epochs"))
        run.failure = status.get("failure") or lacking
        if run.failure and run.failure == lacking:
            warn(f"{run.folder} is left out, since {lacking}")
    return [run for run in runs if run.begun or run.failure]


def _resume(run: Run, ended_at: Any) -> str | None:
    """Gives the reason, if it can't be brought as far as its files show that it came."""
    assert run.folder is not None
    final = epoch_of(run.folder / MODEL)  # before resuming, since another command may be training
    shown = [e for e in (*kept_epochs(run.folder), final, ended_at) if isinstance(e, int)]
    run.resume()
    if run.status:
        if final in (None, run.epochs):
            return None
        cause = f"its {STATUS} ends it at epoch {run.epochs}, and its model is of epoch {final}"
    else:
        if run.begun and max(shown, default=0) <= run.epochs:
            return None
        if not (shown or (run.folder / MODEL).exists()):
            return None
        cause = "some of its checkpoints are missing or damaged"
        cause += f", and the rest do not lead to epoch {max(shown)}" if shown else ""
    return f"{cause}: restore its files, or run `train` again"


def flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Settings by names such as "task.trials". A past is no setting: it follows from them."""
    flat = {name: section for name, section in sections.items() if name != PAST}
    return {f"{name}.{key}": value for name, s in flat.items() for key, value in s.items()}


def saved_engine(folder: Path, setting: Setting, engine: str) -> str:
    """The folder's engine, once it is sure that the folder was made with what is asked for."""
    manifest = read_manifest(folder)
    described = json.loads(json.dumps(setting.describe()))
    sections = {name: defaults(part) | manifest[name] for name, part in setting.parts().items()}
    sections |= {name: manifest.get(name, {}) for name in OPTIONAL_SECTIONS}
    saved = flatten(sections) | {"engine": manifest["engine"]}
    asked = flatten(described) | {"engine": manifest["engine"] if engine == "auto" else engine}
    # How a run begins comes first, since other settings follow from that.
    for key in sorted(saved | asked, key=lambda key: key.partition(".")[0] not in _REMEDIES):
        if saved.get(key) != asked.get(key) and key != f"task.{RULES}":
            raise GatescopeError(
                f"{folder} was made with {key} = {saved.get(key)!r}, not {asked.get(key)!r}: "
                + _REMEDIES.get(key.partition(".")[0], "ask for the same, or use another folder")
            )
    _check_rules(folder, manifest, setting)
    _check_samples(folder, manifest, setting)
    return str(manifest["engine"])


def _check_rules(folder: Path, manifest: Mapping[str, Any], setting: Setting) -> None:
    was = manifest.get("rules")
    if not was and is_own(setting.task) and setting.task.name in TASKS:  # it was gatescope's
        was = _rules(replace(setting, task=saved_task(manifest["task"], {})))
    if was and was != _rules(setting):
        raise GatescopeError(f"{folder} was made with {other_rules(setting.task)}")


def _check_samples(folder: Path, manifest: Mapping[str, Any], setting: Setting) -> None:
    saved, model = manifest.get("samples", {}), setting.architecture
    if (
        "samples" in manifest
        and _LOSS not in saved
        and is_own(model)
        and model.kind in ARCHITECTURES
    ):
        ours = replace(setting, architecture=saved_architecture(manifest["model"]))
        saved = _samples(ours)
    if _LOSS not in saved:
        return
    was, value = saved[_LOSS], _samples(setting)[_LOSS]
    if not np.isclose(float(value), float(was), rtol=1e-4, atol=1e-6, equal_nan=True):
        raise GatescopeError(
            f"{folder} was made with other code: before any training, {_LOSS} was {was}, and "
            f"is now {value}. Restore the code, or use another folder"
        )


def _samples(setting: Setting) -> dict[str, str]:
    """What a model gives untrained, since a user's file may be edited."""
    model = setting.untrained()
    dev = split(setting.task, "dev", data_seed=setting.training.data_seed)
    return {_LOSS: f"{scores(model, dev)['loss']:.7g}"}


def _rules(setting: Setting) -> str:
    """Unlike a model file's digest, a folder's is of the dev split."""
    return trials_digest(split(setting.task, "dev", data_seed=setting.training.data_seed))


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST)
    check_format(manifest, FORMAT, folder / MANIFEST)
    optional: dict[str, Any] = {name: {} for name in (*OPTIONAL_SECTIONS, PAST, "samples")}
    sections = dict.fromkeys(("task", "model", "training", "tracking", "versions", *optional), dict)
    for key, kind in {**sections, "engine": str}.items():
        if not isinstance((optional | manifest).get(key), kind):
            raise GatescopeError(f"{folder / MANIFEST} is damaged: it lacks {key!r}")
    return dict(manifest)
