"""Results on standard output, for people or as JSON."""

import json
import math
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import gatescope as gs

_MOST_FOLDED_ROWS = 1000  # rich fits a table to the terminal, and takes a second for so many


class Json(NamedTuple):
    """What --json prints. A `failure` is said last, with or without it, and the status is 1."""

    document: Any
    failure: str | None = None


Output = Iterator[Json]  # A command yields once. With --json, nothing after its `yield` runs.


def warn(message: str) -> None:
    warnings.warn(message, gs.GatescopeWarning, stacklevel=2)


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document), allow_nan=False))


def _plain(value: Any) -> Any:
    """Tables become rows, named tuples objects, arrays lists, and what wasn't measured null."""
    if hasattr(value, "columns"):
        value = value.to_dict("records")
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_table(header: Sequence[str], rows: Iterable[Iterable[Any]], digits: int = 4) -> None:
    from rich import box
    from rich.cells import cell_len, set_cell_size
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    cells = [[cell(value, digits) for value in row] for row in rows]
    long = len(cells) > _MOST_FOLDED_ROWS
    widths = [max(map(cell_len, each)) for each in zip(header, *cells, strict=False)]
    for index, name in enumerate(header):
        table.add_column(Text(name), overflow="fold", width=widths[index] if long else None)
    for row in [] if long else cells:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() and not long else 400).print(table)
    for row in cells if long else []:
        print("   ".join(map(set_cell_size, row, widths)))


def print_frame(table: Any, digits: int = 4) -> None:
    rows = table.to_numpy(dtype=object, na_value=None)
    print_table([name.replace("_", " ") for name in table.columns], rows, digits)


def print_across(
    table: Any, by: list[str], across: str, value: str = "value", digits: int = 4
) -> None:
    """Print a long table wide: a row for each group `by`, and a column for each of `across`."""
    names = table[across].unique()
    groups = table.set_index(across).groupby(by, sort=False)
    rows = ([*key, *own[value].reindex(names)] for key, own in groups)
    print_table([*by, *map(str, names)], rows, digits)


def cell(value: Any, digits: int = 4) -> str:
    value = _plain(value)
    if value is None:
        return ""
    return f"{value:.{digits}f}" if isinstance(value, float) else str(value)
