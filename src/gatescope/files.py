"""Reading users' text, and writing files that are either whole or absent."""

import json
import os
from collections.abc import Mapping
from itertools import chain, count
from pathlib import Path
from typing import Any, BinaryIO

from gatescope.errors import GatescopeError, naming

Location = str | os.PathLike[str]

MOST_TEXT_BYTES = 256 * 2**20


def decode(data: bytes) -> str:
    """Text in UTF-8, in what its byte-order mark names, or in Windows-1252, which Excel saves."""
    from bs4 import UnicodeDammit  # slow to import, and many commands read no text

    # It would log a complaint about empty bytes, though not about empty text.
    found = UnicodeDammit(data or "", user_encodings=["utf-8", "windows-1252"])  # type: ignore[arg-type]
    return found.unicode_markup or ""


def read_bytes(path: Path) -> bytes:
    """Read a file that a user gives, unless it is too large."""
    with naming(f"cannot read {path}", OSError), path.open("rb") as file:
        return read_stream(file, str(path), path.stat().st_size)


def read_whole(path: Path) -> bytes:
    """Read it with no limit: a table or a model may be larger than any text that a user gives."""
    with naming(f"cannot read {path}", OSError):
        return path.read_bytes()


def read_stream(stream: BinaryIO, source: str, size: int = 0) -> bytes:
    """Read a stream, unless it is too large. A pipe has no `size` until it is read."""
    if size <= MOST_TEXT_BYTES:
        data = stream.read() if size else stream.read(MOST_TEXT_BYTES + 1)
        if len(data) <= MOST_TEXT_BYTES:
            return data
    raise GatescopeError(f"{source} is over {MOST_TEXT_BYTES >> 20} MB: split it")


def read_text(path: Path) -> str:
    return decode(read_bytes(path))


def write_atomically(path: Path, data: bytes | str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}.draft")
    with naming(f"cannot write {path}", OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(data.encode() if isinstance(data, str) else data)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def copy_into(folder: Path, path: Path) -> Path:
    """Keep a copy of a file under a name that is free: audit.csv, then audit.2.csv."""
    data = read_whole(path)
    later = (folder / f"{path.stem}.{number}{path.suffix}" for number in count(2))
    places = chain([folder / path.name], later)
    place = next(each for each in places if not each.exists() or read_whole(each) == data)
    write_atomically(place, data)
    return place


def remove(*paths: Path) -> None:
    for path in paths:
        with naming(f"cannot remove the outdated {path}", OSError):
            path.unlink(missing_ok=True)


def write_json(path: Path, document: Any) -> None:
    write_atomically(path, json.dumps(document, indent=2, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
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
