"""A run folder: the seeds of one setting, under a manifest that records what makes them."""

from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError, naming
from gatescope.files import check_format, read_json, write_json
from gatescope.models.registry import ARCHITECTURES, OwnModel
from gatescope.own_code import is_own
from gatescope.store.fingerprint import dev_digest, untrained_loss
from gatescope.store.older import run_folders as older
from gatescope.store.older.pasts import with_past
from gatescope.store.record import Difference, Record
from gatescope.store.setting import PARENT, Setting
from gatescope.tasks.past import PAST
from gatescope.tasks.registry import GivenTask, is_built_in
from gatescope.versions import versions

FORMAT = "gatescope-run/1"
MANIFEST = "run.json"
_LOSS = "the model's loss"
_OPTIONAL: dict[str, Any] = {"start": {}, "after": {}, "fork": {}, "mix": {}}
_REMEDIES = {
    "start": "use another folder, or to resume, begin as it did: from the same model, or from none",
    "after": "keep its earlier stage as it was, or move this and all later stages' folders away",
}


def is_run_folder(folder: Path) -> bool:
    return (folder / MANIFEST).exists()


def seeds_in(folder: Path) -> list[int]:
    return sorted(int(p.name[5:]) for p in folder.glob("seed-*") if p.name[5:].isdecimal())


def begin(folder: Path, setting: Setting, engine: str) -> None:
    """Write the folder's manifest, unless it has one. The caller holds its lock."""
    if is_run_folder(folder):
        return
    if any(folder.glob("seed-*")):
        raise GatescopeError(f"{folder} holds seeds but no {MANIFEST}: use another folder")
    task, architecture, data_seed = setting.task, setting.architecture, setting.training.data_seed
    manifest: dict[str, Any] = {
        "format": FORMAT,
        **setting.describe(),
        "engine": engine,
        "versions": versions(),
    }
    manifest |= {"rules": dev_digest(task, data_seed) if is_own(task) else None, "samples": {}}
    if is_own(architecture):
        manifest["samples"] = {_LOSS: f"{untrained_loss(architecture, task, data_seed):.7g}"}
    write_json(folder / MANIFEST, manifest | {older.TRACKS_EMBEDDING: True})


def add_to_manifest(folder: Path, entries: dict[str, Any]) -> None:
    if entries:
        write_json(folder / MANIFEST, read_manifest(folder) | entries)


def read_manifest(folder: Path) -> dict[str, Any]:
    manifest = read_json(folder / MANIFEST)
    check_format(manifest, FORMAT, folder / MANIFEST)
    optional: dict[str, Any] = _OPTIONAL | {PAST: {}, "samples": {}}
    sections = dict.fromkeys(("task", "model", "training", "tracking", "versions", *optional), dict)
    for key, kind in {**sections, "engine": str}.items():
        if not isinstance((optional | manifest).get(key), kind):
            raise GatescopeError(f"{folder / MANIFEST} is damaged: it lacks {key!r}")
    return dict(manifest)


def folder_record(folder: Path) -> Record:
    """The record that the folder's manifest holds."""
    manifest = read_manifest(folder)
    loss, built_in = manifest.get("samples", {}).get(_LOSS), set()
    with naming(f"{folder / MANIFEST} is damaged", ValueError, TypeError):
        loss = None if loss is None else float(loss)
    if not manifest.get("rules") and is_built_in(manifest["task"]):
        built_in.add("task")
    if manifest.get("samples") is not None and loss is None:
        built_in |= {"model"} if str(manifest["model"].get("kind")) in ARCHITECTURES else set()
    return Record(
        _OPTIONAL | manifest | {"data_seed": manifest["training"].get("data_seed", 0)},
        frozenset(built_in),
        dev_digest=manifest.get("rules"),
        untrained_loss=loss,
    )


def saved_setting(folder: Path, task: GivenTask, model: OwnModel) -> Setting:
    """The setting that the manifest describes. A user's task and model must be given again."""

    def stage(label: str) -> dict[str, Any] | None:
        return read_manifest(other) if is_run_folder(other := folder.parent / label) else None

    described = with_past(read_manifest(folder), stage)
    with naming(folder):
        return Setting.saved(described, task, model)


def check_made_with(folder: Path, setting: Setting, engine: str = "auto") -> None:
    """Refuse a folder that was made with other settings or code, or by another engine."""
    # How a run begins comes first, since other settings follow from that.
    asked = _OPTIONAL | setting.parts() | ({} if engine == "auto" else {"engine": engine})
    record = folder_record(folder)
    found = record.difference(asked, setting.untrained())
    while not found and setting.fork:
        record, setting = Record(_OPTIONAL | record.settings[PARENT]), setting.fork.parent
        if found := record.difference(_OPTIONAL | setting.parts()):
            found = Difference(f"a parent that had {found.made_with}")
    if found:
        usual = "ask for the same, or use another folder"
        remedy = _REMEDIES.get(found.setting.partition(".")[0], usual)
        raise GatescopeError(f"{folder}: {found.sentence(remedy)}")


def as_begun(folder: Path, setting: Setting, engine: str) -> Setting:
    """The setting with which this folder goes on. One that was made otherwise is refused."""
    if is_run_folder(folder):
        setting = older.at_its_rate(read_manifest(folder), setting)
        check_made_with(folder, setting, engine)
    return setting


def bring_up_to_date(folder: Path, setting: Setting, training_on: bool) -> None:
    """Add what an older folder's manifest lacks, or refuse one whose curves can't go on."""
    manifest = read_manifest(folder)
    if training_on and older.tracked_otherwise(manifest, setting):
        raise GatescopeError(
            f"{folder} tracked its markers without the embedding as a sender, which can understate "
            "gating, so its curves can't go on: train into another folder"
        )
    add_to_manifest(folder, older.lacking_past(manifest, setting))
