"""Only one command at a time writes to a folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from gatescope.errors import GatescopeError, naming
from gatescope.files import remove
from gatescope.store.study_folder import study_of

_NO_LOCKS = errno.ENOLCK, errno.EOPNOTSUPP
_LOCK, _MARK = ".lock", ".in-use"


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """Hold the folder's lock, or its study's, or refuse if another command has it."""
    if folder is None:
        yield
        return
    with naming(f"cannot write to the folder {folder}", OSError):
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquired(_owner(folder))
    try:
        remove(*folder.rglob(".*.[0-9]*.draft"))  # of a command that was killed as it wrote
        yield
    finally:
        lock.release()


def _owner(folder: Path) -> Path:
    """Whose lock counts. A folder that was never locked may only hold a copy of a study file."""
    study = study_of(folder)
    return study if study and any((study / name).exists() for name in (_LOCK, _MARK)) else folder


def _acquired(folder: Path) -> filelock.BaseFileLock:
    """The system's lock, which dies with its process; on a disk with none, a file that marks it."""
    busy = f"another command is writing to {folder}: let it end first"
    try:
        return _taken(filelock.FileLock(folder / _LOCK), busy)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    mark = folder / _MARK
    return _taken(filelock.SoftFileLock(mark), f"{busy}, or if none is running, delete {mark}")


def _taken(lock: filelock.BaseFileLock, busy: str) -> filelock.BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise GatescopeError(busy) from None
    return lock
