"""Where things lie in the folder that `train` or `study` writes to, and whose folder it is."""

from pathlib import Path

from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json
from gatescope.store import results
from gatescope.store.run_folder import is_run_folder

FORMAT = "gatescope-study/1"
MANIFEST = "study.json"


def run_folder_of(folder: Path, label: str) -> Path:
    """A study has a run folder for each setting, and the folder of `train` is one itself."""
    runs = folder / "runs" / label
    return runs if runs.is_dir() else folder


def study_of(folder: Path) -> Path | None:
    """The study's folder, if this lies where a setting's run folder would."""
    runs = folder.resolve().parent
    return runs.parent if runs.name == "runs" and (runs.parent / MANIFEST).exists() else None


def seed_folder(folder: Path, label: str, seed: int) -> Path:
    return run_folder_of(folder, label) / f"seed-{seed}"


def trained_settings(folder: Path) -> list[str]:
    """The labels of the settings that a study has begun."""
    return [path.name for path in sorted(folder.glob("runs/*")) if is_run_folder(path)]


def check_writable(folder: Path, *, by_study: bool) -> None:
    """Refuse the other command's folder, a newer version's, and one with files of the user's."""
    if is_run_folder(folder) and by_study:
        raise GatescopeError(f"{folder} is a folder of `train`, not of a study: use another")
    if (folder / MANIFEST).exists():
        if not by_study:
            raise GatescopeError(f"{folder} is a study's folder: use another")
        check_format(read_json(folder / MANIFEST), FORMAT, folder / MANIFEST)
    elif not is_run_folder(folder):
        for name in results.MANIFEST, "claims.json", "report.html", "tables", "figures":
            if (folder / name).exists():
                raise GatescopeError(
                    f"{folder} already holds {name}, which would be overwritten: use another folder"
                )
    results.check_not_newer(folder)
