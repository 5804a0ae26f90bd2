"""What a study found: tidy tables, and the settings and versions that made them."""

import io
import re
from collections.abc import Collection, Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from gatescope.errors import GatescopeError
from gatescope.files import (
    check_format,
    read_json,
    remove,
    write_atomically,
    write_json,
)
from gatescope.paper.verdicts import verdicts
from gatescope.studies.analyses import ANALYSES, DRAWN
from gatescope.studies.comparisons import comparisons, usual_pairs
from gatescope.studies.setting import with_past

FORMAT = "gatescope-results/1"
MANIFEST = "results.json"
SUMMARY = "_summary"
OWN_SEEDS = "own_seeds"


@dataclass(eq=False, repr=False)
class Results:
    """`settings` describes each setting by its label, and `analysed` gives its analysed seed.

    `study` holds the keys of the study file, if there was one. `made_by` names the tables
    of each analysis, and `reduced` those that have lost rows which can't be made again.
    `labels` has the label columns that were declared for a table.
    """

    name: str
    settings: dict[str, dict[str, Any]]
    analysed: dict[str, int]
    claims: list[dict[str, Any]]
    versions: dict[str, str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    study: Mapping[str, Any] | None = None
    made_by: dict[str, list[str]] | None = None
    reduced: Collection[str] = ()
    labels: dict[str, list[str]] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Results of {self.name!r}: tables {', '.join(self.tables)}>"

    def of_setting(self, label: str) -> dict[str, pd.DataFrame]:
        return self.by_setting().get(label, {})

    def by_setting(self) -> dict[str, dict[str, pd.DataFrame]]:
        """Each setting's rows, of the tables in which it has any."""
        found: dict[str, dict[str, pd.DataFrame]] = {label: {} for label in self.settings}
        for name, table in self.tables.items():
            for label, rows in table.groupby("setting", sort=False):
                found.setdefault(label, {})[name] = rows
        return found

    def save(self, folder: Path, *, csv: bool = True) -> None:
        """What the last results had and these lack is set aside, not deleted."""
        owned = _saved_tables(folder)
        for name in {*self.reduced, *(owned - {"unmeasured", *self.tables})}:
            _set_aside(folder, *_files(folder, name))
        remove(*(path for name in owned - set(self.tables) for path in _files(folder, name)))
        # `runs` comes last, since it vouches for the rows that the next results may carry over.
        for name in sorted(self.tables, key="runs".__eq__):
            table, parquet = _uniform(self.tables[name]), io.BytesIO()
            table.attrs = {"settings": self.settings, "versions": self.versions}
            table.to_parquet(parquet, index=False, compression="zstd")
            contents = [parquet.getvalue(), *([_as_csv(name, table).encode()] if csv else [])]
            for path, data in zip(_files(folder, name), contents, strict=False):
                if name not in owned and path.is_file() and read_whole(path) != data:
                    _set_aside(folder, path)  # the user's own, of the same name
                write_atomically(path, data)
        if self.claims:
            write_json(folder / "claims.json", self.claims)
        else:
            _set_aside(folder, folder / "claims.json")
            remove(folder / "claims.json")
        own = {each.name: getattr(self, each.name) for each in fields(Results)}
        del own["reduced"]
        write_json(folder / MANIFEST, {"format": FORMAT, **own, "tables": list(self.tables)})

    @staticmethod
    def load(folder: Path, *, whole: bool = True) -> "Results":
        """Unless they must be `whole`, a table that can't be read is passed over."""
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
            _upgrade(results, whole)
            _upgrade_stages(results, whole)
        except (KeyError, TypeError, OSError, ValueError) as error:
            raise GatescopeError(
                f"the results in {folder} are damaged ({error}): run the study again"
            ) from None
        return results


def _upgrade(results: Results, whole: bool) -> None:
    """Before the table `seeds`, one seed decided the claims: they are judged again by all."""
    tables = results.tables
    if "seeds" in tables and "claims_met" not in tables["seeds"]:  # a user's, of the same name
        tables[OWN_SEEDS] = tables.pop("seeds")
        for made in (results.made_by or {}).values():
            made[:] = [OWN_SEEDS if name == "seeds" else name for name in made]
    if not (whole and results.claims) or "seeds" in tables:
        return
    judged = {label: own for label, own in results.by_setting().items() if "verdicts" in own}
    results.claims = [
        entry | {"setting": label} for label, own in judged.items() for entry in verdicts(own)
    ]
    made_again = {label: ANALYSES["claims"].summarise(own) for label, own in judged.items()}
    for name in "verdicts", "seeds":
        joined = pd.concat({k: own[name] for k, own in made_again.items()}, names=["setting", None])
        tables[name] = joined.reset_index(0).reset_index(drop=True)


def _upgrade_stages(results: Results, whole: bool) -> None:
    """Older stages did not record their past, and were compared as if they were independent."""
    for label, described in results.settings.items():
        results.settings[label] = with_past(described, results.settings.get)
    compared = results.tables.get("comparisons")
    if not whole or compared is None or "paired" in compared:
        return
    if any("after" in each for each in results.settings.values()):
        results.tables["comparisons"] = comparisons(results, usual_pairs(list(results.analysed)))
    else:
        compared.insert(compared.columns.get_loc("p"), "paired", False)


def last_results(folder: Path) -> Results | None:
    """As much as can be read of what the folder holds, before it gets new results."""
    try:
        return Results.load(folder, whole=False)
    except GatescopeError:
        return None


def check_unused(folder: Path) -> None:
    """Before a folder is begun. From then on, these names in it are gatescope's to write."""
    for name in MANIFEST, "claims.json", "report.html", "tables", "figures":
        if (folder / name).exists():
            raise GatescopeError(
                f"{folder} already holds {name}, which would be overwritten: use another folder"
            )


def check_not_newer(folder: Path) -> None:
    """Results that are missing or damaged can be made again. Those of another format can't."""
    try:
        manifest = read_json(folder / MANIFEST)
    except GatescopeError:
        return
    check_format(manifest, FORMAT, folder / MANIFEST)


def _saved_tables(folder: Path) -> set[str]:
    """Those that the last results owned. Any other file there is the user's."""
    try:
        manifest = read_json(folder / MANIFEST)
        names = {name for name in manifest["tables"] if re.fullmatch(r"[\w-]+", name)}
        # Before the name was ours, a user's analysis may have given a table `seeds`.
        makers = {name for name, made in (manifest.get("made_by") or {}).items() if "seeds" in made}
        return names - {"seeds"} if makers - {"claims"} else names
    except (GatescopeError, AttributeError, KeyError, TypeError):
        return set()


def _files(folder: Path, table: str) -> list[Path]:
    return [folder / "tables" / f"{table}.{kind}" for kind in ("parquet", "csv")]


def _set_aside(folder: Path, *paths: Path) -> None:
    """A copy under a name that is free: audit.csv, then audit.2.csv."""
    for path in filter(Path.is_file, paths):
        data, shelf = read_whole(path), folder / "tables" / "earlier"
        places = (shelf / f"{path.stem}{f'.{n}' * (n > 1)}{path.suffix}" for n in count(1))
        write_atomically(next(p for p in places if not p.exists() or read_whole(p) == data), data)


def read_whole(path: Path) -> bytes:
    """A table or a model may be larger than any text that a user gives."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise GatescopeError(f"cannot read {path}: {error.strerror}") from None


def _uniform(table: pd.DataFrame) -> pd.DataFrame:
    """A copy. Parquet has one type for a column, so one that mixes text with numbers is text."""
    table = table.copy()
    for name in table.columns[table.dtypes == object]:  # noqa: E721
        try:
            pa.array(table[name], from_pandas=True)
        except pa.ArrowException:
            table[name] = table[name].map(str, na_action="ignore")
    return table


def _as_csv(name: str, table: pd.DataFrame) -> str:
    """An apostrophe keeps a spreadsheet from running a user's text as a formula."""
    if name not in DRAWN or name in ("comparisons", "unmeasured"):
        guard = partial(re.sub, r"^(?=[=+\-@\t\r])", "'")
        table = table.map(lambda x: guard(x) if isinstance(x, str) else x).rename(columns=guard)
    return table.to_csv(index=False)
