"""Tables as CSV files that a spreadsheet opens as they are."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import read_bytes, write_atomically
from gatescope.people.scoring import Behaviour

OF_BEHAVIOUR = "costs", "participants", "cells", "unadjusted-costs", "scored-trials", "hssm"
_USERS_TEXT = (
    "file participant participant_id session block register symbol model setting source picked "
    "runner_up"
)
_TELLING_COLUMNS = 7  # later ones differ with the models, and between releases


def table_paths(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / f"{name}.csv" for name in names]


def check_not_input(outputs: Iterable[Path], inputs: Sequence[Path]) -> None:
    for output in filter(Path.exists, outputs):
        if any(each.exists() and output.samefile(each) for each in inputs):
            raise GatescopeError(f"{output} is one of the files to score: write somewhere else")


def write_behaviour(found: Behaviour, folder: Path) -> None:
    estimates = found.costs, found.participants, found.cells, found.unadjusted
    tables = *(table.reset_index() for table in estimates), found.trials, found.hssm
    write_tables(dict(zip(OF_BEHAVIOUR, tables, strict=True)), folder)


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    """A lab's own file of the same name, such as its participants.csv, is never replaced."""
    files = dict(zip(table_paths(folder, tables), map(_as_csv, tables.values()), strict=True))
    for path, data in files.items():
        columns = data[: data.index(b"\n")].split(b",")[:_TELLING_COLUMNS]
        if path.is_file() and not read_bytes(path).startswith(b",".join(columns)):
            raise GatescopeError(f"{path} holds something else: choose another --out")
    for path, data in files.items():
        write_atomically(path, data)


def write_list(table: pd.DataFrame, path: Path) -> None:
    """The list that is there may have had responses added, so it is never replaced."""
    data = table.to_csv(index=False, lineterminator="\n").encode()
    if path.suffix.lower() != ".csv":
        raise GatescopeError(f"a trial list is a CSV file: end {path} with .csv")
    if path.is_file() and read_bytes(path) != data:
        raise GatescopeError(f"{path} holds something else: remove it, or choose another --out")
    write_atomically(path, data)


def _as_csv(table: pd.DataFrame) -> bytes:
    """An apostrophe keeps a name from being run as a formula; the mark tells Excel the encoding."""
    names = table.columns.intersection(_USERS_TEXT.split())
    safe = {name: table[name].replace(r"^([=+\-@])", r"'\1", regex=True) for name in names}
    return table.assign(**safe).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")
