"""Results in a folder: a manifest, and each table as Parquet and CSV."""

import io
import re
from contextlib import nullcontext, suppress
from dataclasses import fields
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from gatescope.errors import GatescopeError
from gatescope.files import (
    check_format,
    copy_into,
    read_json,
    read_whole,
    remove,
    write_atomically,
    write_json,
)
from gatescope.findings.results import Results
from gatescope.store.older import results as older

FORMAT = "gatescope-results/1"
MANIFEST = "results.json"


def write_results(results: Results, folder: Path, *, csv: bool = True) -> None:
    """Save them. What the last results had and these lack is set aside, not deleted."""
    owned = _saved_tables(folder)
    for name in {*results.reduced, *(owned - {"unmeasured", *results.tables})}:
        _set_aside(folder, *_files(folder, name))
    remove(*(path for name in owned - set(results.tables) for path in _files(folder, name)))
    # `runs` comes last, since it vouches for the rows that the next results may carry over.
    for name in sorted(results.tables, key="runs".__eq__):
        table, parquet = _uniform(results.tables[name]), io.BytesIO()
        table.attrs = {"settings": results.settings, "versions": results.versions}
        table.to_parquet(parquet, index=False, compression="zstd")
        contents = [parquet.getvalue(), *([_as_csv(table).encode()] if csv else [])]
        for path, data in zip(_files(folder, name), contents, strict=False):
            if name not in owned and path.is_file() and read_whole(path) != data:
                _set_aside(folder, path)  # the user's own, of the same name
            write_atomically(path, data)
    if results.claims:
        write_json(folder / "claims.json", results.claims)
    else:
        _set_aside(folder, folder / "claims.json")
        remove(folder / "claims.json")
    own = {each.name: getattr(results, each.name) for each in fields(Results)}
    del own["reduced"]
    write_json(folder / MANIFEST, {"format": FORMAT, **own, "tables": list(results.tables)})


def read_results(folder: Path, *, whole: bool = True) -> Results:
    """Open them. Unless they must be `whole`, a table that can't be read is passed over."""
    manifest = read_json(folder / MANIFEST)
    check_format(manifest, FORMAT, folder / MANIFEST)
    try:
        results = Results(
            *(manifest[key] for key in ("name", "settings", "analysed", "claims", "versions"))
        )
        results.study, results.made_by = manifest.get("study"), manifest.get("made_by")
        results.labels = manifest.get("labels", {})
        for name in manifest["tables"]:
            with nullcontext() if whole else suppress(OSError, ValueError):
                results.tables[name] = pd.read_parquet(folder / "tables" / f"{name}.parquet")
                results.tables[name].attrs = {}
        older.complete(results)
        if whole:
            older.summarise_again(results)
    except (KeyError, TypeError, OSError, ValueError) as error:
        raise GatescopeError(
            f"the results in {folder} are damaged ({error}): run the study again"
        ) from None
    return results


def last_results(folder: Path) -> Results | None:
    """As much as can be read of what the folder holds, before it gets new results."""
    try:
        return read_results(folder, whole=False)
    except GatescopeError:
        return None


def check_not_newer(folder: Path) -> None:
    """Refuse results of another format. Those that are missing or damaged can be made again."""
    try:
        manifest = read_json(folder / MANIFEST)
    except GatescopeError:
        return
    check_format(manifest, FORMAT, folder / MANIFEST)


def _saved_tables(folder: Path) -> set[str]:
    """The tables that the last results owned. Any other file there is the user's."""
    try:
        manifest = read_json(folder / MANIFEST)
        names = {name for name in manifest["tables"] if re.fullmatch(r"[\w-]+", name)}
        return names - {"seeds"} if older.has_own_seeds(manifest.get("made_by") or {}) else names
    except (GatescopeError, AttributeError, KeyError, TypeError):
        return set()


def _files(folder: Path, table: str) -> list[Path]:
    return [folder / "tables" / f"{table}.{kind}" for kind in ("parquet", "csv")]


def _set_aside(folder: Path, *paths: Path) -> None:
    for path in filter(Path.is_file, paths):
        copy_into(folder / "tables" / "earlier", path)


def _uniform(table: pd.DataFrame) -> pd.DataFrame:
    """A copy. Parquet has one type for a column, so one that mixes text with numbers is text."""
    table = table.copy()
    for name in table.columns[table.dtypes == object]:  # noqa: E721
        try:
            pa.array(table[name], from_pandas=True)
        except pa.ArrowException:
            table[name] = table[name].map(str, na_action="ignore")
    return table


def _as_csv(table: pd.DataFrame) -> str:
    """The table as text. An apostrophe keeps a spreadsheet from running a cell as a formula."""
    guard = partial(re.sub, r"^(?=[=+\-@\t\r])", "'")
    table = table.rename(columns=guard)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        table[name] = table[name].map(lambda x: guard(x) if isinstance(x, str) else x)
    return table.to_csv(index=False)
