"""Tables as CSV files that a spreadsheet opens as they are."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, naming
from gatescope.files import Location, read_bytes, write_atomically

# The files' names, by the tables of a result. No two are alike, so commands can share a folder.
OF_BEHAVIOUR = {name: name for name in ("costs", "participants", "cells", "hssm")}
OF_BEHAVIOUR |= {"unadjusted": "unadjusted-costs", "trials": "scored-trials"}
OF_LIKENESS = {name: name for name in ("models", "seeds", "histories", "controls")}
OF_LIKENESS |= {"table": "likeness", "costs": "margin-costs", "hssm": "hssm-margins"}
OF_FIT = {name: f"fit-{name}" for name in ("likeness", "histories", "curves")}
OF_FIT |= {name: f"gate-{name}" for name in ("parameters", "removals")}
OF_FIT |= {"participants": "participant-parameters"}
_USERS_TEXT = (
    "file participant participant_id session block register symbol model setting source "
    "best_model best_network"
)
_TELLING_COLUMNS = 7  # later ones differ with the models, and between releases


def paths(names: Mapping[str, str], folder: Location | None) -> dict[str, Path]:
    """The file for each table. With no folder there are none."""
    return {} if folder is None else {k: Path(folder, f"{name}.csv") for k, name in names.items()}


def write_tables(result: object, outputs: Mapping[str, Path]) -> None:
    """Saves a result's tables, but never over a lab's own file, such as its participants.csv."""
    files = {path: _as_csv(getattr(result, table)) for table, path in outputs.items()}
    for path, data in files.items():
        columns = data[: data.index(b"\n")].split(b",")[:_TELLING_COLUMNS]
        if path.is_file() and not read_bytes(path).startswith(b",".join(columns)):
            raise GatescopeError(f"{path} holds something else: choose another --out")
    for path, data in files.items():
        write_atomically(path, data)


def check_room(model: Path) -> None:
    """Stops before a fit, and not after it, if its file could not be written."""
    if model.exists():
        raise GatescopeError(f"{model} would be lost: remove it, or choose another --out")
    with naming(model.parent, OSError):
        model.parent.mkdir(parents=True, exist_ok=True)


def write_list(table: pd.DataFrame, path: Path) -> None:
    """Saves a trial list, but never over another, which may have had responses added."""
    data = table.to_csv(index=False, lineterminator="\n").encode()
    if path.suffix.lower() != ".csv":
        raise GatescopeError(f"a trial list is a CSV file: end {path} with .csv")
    if path.is_file() and read_bytes(path) != data:
        raise GatescopeError(f"{path} holds something else: remove it, or choose another --out")
    write_atomically(path, data)


def _as_csv(table: pd.DataFrame) -> bytes:
    """The file's bytes. An apostrophe keeps a name from being run as a formula."""
    table = table.reset_index() if any(table.index.names) else table
    names = table.columns.intersection(_USERS_TEXT.split())
    safe = {name: table[name].replace(r"^([=+\-@])", r"'\1", regex=True) for name in names}
    return table.assign(**safe).to_csv(index=False, lineterminator="\n").encode("utf-8-sig")


def for_hssm(trials: pd.DataFrame) -> pd.DataFrame:
    """The timed trials as HSSM reads them: `rt` in seconds, and `response` 1 if right, else -1."""
    timed = trials[trials["reason"].isin(["", "error"]) & trials["rt"].notna()]
    needed = {
        "participant_id": timed["participant"],
        "rt": (timed["rt"] / 1000).round(9),
        "response": np.where(timed["outcome"] == "correct", 1, -1),
    }
    design = ["trial_type", "transition", "match"] if "match" in timed else ["history"]
    return pd.DataFrame(needed).join(timed[[*design, "file", "line"]])
