"""Reading users' text, and writing files that are either whole or absent."""

import codecs
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gatescope.errors import GatescopeError

MOST_TEXT_BYTES = 256 * 2**20


def decode(data: bytes, source: str) -> str:
    """UTF-8, or UTF-16 where a byte-order mark says so."""
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise GatescopeError(f"{source}, line {line}: not UTF-8 text; save it as UTF-8") from None


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_TEXT_BYTES:
            raise GatescopeError(f"{path} is over {MOST_TEXT_BYTES >> 20} MB: split it")
        return decode(path.read_bytes(), str(path))
    except OSError as error:
        raise GatescopeError(f"cannot read {path}: {error.strerror}") from None


def write_atomically(path: Path, data: bytes | str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data.encode() if isinstance(data, str) else data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise GatescopeError(f"cannot write {path}: {error.strerror}") from None


def remove(*paths: Path) -> None:
    for path in paths:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise GatescopeError(f"cannot remove the outdated {path}: {error.strerror}") from None


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise GatescopeError(f"{path} is damaged ({error}): restore it from a copy") from None


def check_format(document: object, expected: str, source: object) -> None:
    """Refuse another kind of file, and a newer version of this kind, by name."""
    found = document.get("format") if isinstance(document, Mapping) else None
    if found == expected:
        return
    if isinstance(found, str) and found.startswith(expected.split("/")[0] + "/"):
        raise GatescopeError(
            f"{source} has format {found!r}, and this gatescope reads {expected!r}: upgrade it"
        )
    raise GatescopeError(f"{source} is not a {expected} file: its format is {found!r}")
