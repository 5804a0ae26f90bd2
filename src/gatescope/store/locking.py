"""Only one command at a time writes to a folder."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock

from gatescope.errors import GatescopeError, naming
from gatescope.files import remove
from gatescope.store.study_folder import owner_of

_NO_LOCKS = errno.ENOLCK, errno.EOPNOTSUPP


@contextmanager
def locked(folder: Path | None) -> Iterator[None]:
    """Hold the folder's lock, or its study's, or refuse if another command has it."""
    if folder is None:
        yield
        return
    with naming(f"cannot write to the folder {folder}", OSError):
        folder.mkdir(parents=True, exist_ok=True)
        lock = _acquired(owner_of(folder))
    try:
        remove(*folder.rglob(".*.[0-9]*.draft"))  # of a command that was killed as it wrote
        yield
    finally:
        lock.release()


def _acquired(folder: Path) -> filelock.BaseFileLock:
    """The system's lock, which dies with its process; on a disk with none, a file that marks it."""
    busy = f"another command is writing to {folder}: let it end first"
    try:
        return _taken(filelock.FileLock(folder / ".lock"), busy)
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    mark = folder / ".in-use"
    return _taken(filelock.SoftFileLock(mark), f"{busy}, or if none is running, delete {mark}")


def _taken(lock: filelock.BaseFileLock, busy: str) -> filelock.BaseFileLock:
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise GatescopeError(busy) from None
    return lock
