"""Compile the training step once per machine, for all shapes, and keep it on disk.

Numba's own cache watches only the file that defines a function, and writes beside it. This one is
keyed by every source file of the package, the compiler and the processor.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from gatescope.errors import GatescopeError
from gatescope.files import write_atomically

from .processor import TARGET
from .stages import LIBRARIES, signature_of
from .step import take_step

_CONFIG: Any = numba.config
_DIGEST_BYTES = hashlib.sha256().digest_size

# Saving and loading use Numba's private methods. Should a version change them, compile each time.
_OTHER_NUMBA = AttributeError, TypeError


def fingerprint(package: Path = Path(__file__).parent) -> str:
    """A hash of everything that the machine code depends on."""
    sources = [(path.name, path.read_bytes()) for path in sorted(package.glob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [_CONFIG.OPT, _CONFIG.BOUNDSCHECK, _CONFIG.DEBUGINFO_DEFAULT]
    described = repr((__package__, sources, versions, TARGET, settings))
    return hashlib.sha256(described.encode()).hexdigest()[:32]


# Taken on import, so that it describes the code in memory even if the files change later.
_FILE_NAME = f"kernel-{fingerprint()}.bin"


def _folders() -> Iterator[Path]:
    """Where the cache may be, best first."""
    yield Path(os.environ.get("GATESCOPE_CACHE") or platformdirs.user_cache_dir("gatescope"))
    user = os.getuid() if hasattr(os, "getuid") else None
    try:
        folder = Path(tempfile.gettempdir()) / f"gatescope-{'cache' if user is None else user}"
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
    except OSError:
        return
    # The cache holds code, so in a shared place it must be a folder that only we can write to.
    if user is None or (status.st_uid == user and not status.st_mode & 0o022):
        yield folder


def _read() -> bytes | None:
    for folder in _folders():
        with contextlib.suppress(OSError):
            content = (folder / _FILE_NAME).read_bytes()
            digest, payload = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
            if digest == hashlib.sha256(payload).digest():
                return payload
    return None


def _write(payload: bytes) -> None:
    """Save it in the first folder that allows it. No other process can see half of the file."""
    for folder in _folders():
        with contextlib.suppress(GatescopeError):
            write_atomically(folder / _FILE_NAME, hashlib.sha256(payload).digest() + payload)
            return


def _compile() -> Any:
    if _CONFIG.DISABLE_JIT:
        raise RuntimeError("The training kernel must be compiled: unset NUMBA_DISABLE_JIT.")
    message = "Compiling the training kernel, once per machine. It takes 10 to 20 seconds..."
    print(message, file=sys.stderr, flush=True)
    signature = signature_of(take_step)
    options: dict[str, Any] = {"error_model": "numpy", "nogil": True, "no_cfunc_wrapper": True}
    dispatcher: Any = numba.njit(take_step, **options)
    dispatcher.compile(signature)
    return dispatcher.overloads[signature.args]


def _loaded(payload: bytes) -> Any:
    context, (stages, entry) = cpu_target.target_context, pickle.loads(payload)
    context.refresh()
    LIBRARIES.extend(map(context.codegen().unserialize_library, stages))
    return CompileResult._rebuild(context, *entry)


@functools.cache
def compiled() -> Any:
    """`step.take_step` as machine code. Its `entry_point` does not check its arguments' types."""
    with global_compiler_lock:
        if (payload := _read()) is not None:
            with contextlib.suppress(*_OTHER_NUMBA):
                return _loaded(payload)
        result = _compile()
        with contextlib.suppress(*_OTHER_NUMBA):
            entry = result._reduce()
            stages = [library.serialize_using_object_code() for library in LIBRARIES]
            _write(serialize.dumps((stages, entry)))
        return result
