"""What a worker does with a finished run: each analysis, apart from the others."""

import io
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import pandas as pd
import pyarrow as pa

from gatescope.analysis.base import Analysis, Detailed, FinishedRun, copied
from gatescope.errors import GatescopeError
from gatescope.findings.analyses import DRAWN, is_name
from gatescope.models import Subject
from gatescope.own_code import explain
from gatescope.settings import check_choice

FAILED, REFUSED = "failed", "does not apply"
_AT_ONCE = 100


@dataclass(frozen=True)
class Measured:
    """One analysis of one run: its tables, or else an `outcome` and the `reason` for it.

    The tables are Arrow streams: thousands of small ones would take far more memory opened.
    """

    tables: Mapping[str, bytes] = field(default_factory=dict)
    outcome: str = ""
    reason: str = ""


class _WantsCheckpoints(BaseException):
    """Workers touch no folder, and few analyses read checkpoints, so they are sent on demand."""


def measure_run(
    analyses: Sequence[Analysis],
    model: Subject,
    curve: pd.DataFrame,
    seed: int,
    device: str,
    checkpoints: Mapping[int, Subject] | None = None,
) -> dict[str, Measured | None]:
    """None stands for an analysis that must be made again, with the checkpoints."""

    def kept() -> Mapping[int, Subject]:
        if checkpoints is None:
            raise _WantsCheckpoints
        return {epoch: copied(each).to(device) for epoch, each in checkpoints.items()}

    found: dict[str, Measured | None] = {}
    for analysis in analyses:
        run = FinishedRun(copied(model).to(device), curve.copy(), seed, cache(kept))
        try:
            found[analysis.name] = _measure(analysis, run)
        except _WantsCheckpoints:
            found[analysis.name] = None
        except (Exception, SystemExit) as error:
            found[analysis.name] = Measured({}, FAILED, explain(error))
    return found


def _measure(analysis: Analysis, run: FinishedRun) -> Measured:
    if reason := analysis.refuses(run.model):
        return Measured({}, REFUSED, str(reason))
    tables, found = {}, as_tables(analysis, analysis.measure(run))
    columns = [column for table in found.values() for column in table]
    for label in analysis.label_columns if found else ():
        check_choice("label column", label, columns)
    for name, table in found.items():
        if "seed" in table and (table.pop("seed") != run.seed).any():
            raise GatescopeError(f"the column seed of {name} is gatescope's to fill: rename it")
        table.insert(0, "seed", run.seed)
        tables[name] = _packed(table)
    return Measured(tables) if tables else Measured({}, REFUSED, "it found nothing to measure")


def _packed(table: pd.DataFrame) -> bytes:
    arrow = pa.Table.from_pandas(table, preserve_index=False, nthreads=1).replace_schema_metadata()
    with pa.ipc.new_stream(stream := io.BytesIO(), arrow.schema) as writer:
        writer.write_table(arrow)
    return stream.getvalue()


def unpacked(streams: Sequence[bytes]) -> pd.DataFrame:
    """Several runs' rows as one table."""
    parts: list[pa.Table] = []
    for first in range(0, len(streams), _AT_ONCE):
        parts += [pa.ipc.open_stream(each).read_all() for each in streams[first : first + _AT_ONCE]]
        # A column may be text in one seed, and numbers or gaps in another. pandas joins those.
        with suppress(pa.ArrowException):
            parts = [pa.concat_tables(parts, promote_options="permissive").combine_chunks()]
    return pd.concat([each.to_pandas(use_threads=False) for each in parts], ignore_index=True)


def as_tables(analysis: Analysis, given: Any) -> dict[str, pd.DataFrame]:
    """What `measure` or `summarise` gave, as tables that have rows and can be saved."""
    if isinstance(given, pd.DataFrame):
        given = {analysis.tables[0] if isinstance(analysis, Detailed) else analysis.name: given}
    if not isinstance(given, Mapping):
        raise GatescopeError(
            f"it gave {type(given).__name__}: return a DataFrame, or a dict of them or of numbers"
        )
    if not any(isinstance(each, pd.DataFrame) for each in given.values()):
        numbers = {
            "measure": list(map(str, given)),
            "value": [_number(*each) for each in given.items()],
        }
        given = {analysis.name: pd.DataFrame(numbers)}
    for name, table in given.items():
        if not isinstance(table, pd.DataFrame):
            raise GatescopeError(f"it gave {name!r} beside tables, and that is no DataFrame")
        if not is_name(name):
            raise GatescopeError(f"{name!r} can't name a table: use letters, digits, - and _")
        if name.lower() in DRAWN and not isinstance(analysis, Detailed):
            raise GatescopeError(f"{name} is a table of gatescope's: give yours another name")
    return {name: _tidy(name, table) for name, table in given.items() if len(table)}


def _number(name: str, value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError, RuntimeError):
        raise GatescopeError(
            f"it gave {name!r}, which is not one number: put text and arrays in a DataFrame"
        ) from None


def _tidy(name: str, table: pd.DataFrame) -> pd.DataFrame:
    unnamed = table.index.names == [None] and table.index.dtype.kind == "i"
    table = table.reset_index(drop=unnamed)
    table.columns = [
        "_".join(map(str, c)).strip("_") if isinstance(c, tuple) else str(c) for c in table
    ]
    if "setting" in table or not table.columns.is_unique:
        raise GatescopeError(f"{name} has a column called setting, or two of one name: rename it")
    for column in table:
        if table[column].dtype == object:  # a tensor or an array with no axis is a number
            table[column] = [
                x.item() if getattr(x, "shape", None) == () else x for x in table[column]
            ]
        if not _is_savable(table[column]):
            raise GatescopeError(
                f"the column {column} of {name} must hold plain numbers or text, and not both"
            )
    table.attrs = {}
    return table


def _is_savable(column: pd.Series) -> bool:
    try:
        return not pa.types.is_nested(pa.array(column, from_pandas=True).type)
    except (pa.ArrowException, OverflowError):
        return False
