"""What a study found: tidy tables, and the settings and versions that made them."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json, remove, write_atomically, write_json

FORMAT = "gatescope-results/1"
MANIFEST = "results.json"


@dataclass(eq=False, repr=False)
class Results:
    """`settings` describes each setting by its label, and `analysed` gives its analysed seed.

    `study` holds the keys of the study file, if there was one.
    """

    name: str
    settings: dict[str, dict[str, Any]]
    analysed: dict[str, int]
    claims: list[dict[str, Any]]
    versions: dict[str, str]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    study: Mapping[str, Any] | None = None

    def __repr__(self) -> str:
        return f"<Results of {self.name!r}: tables {', '.join(self.tables)}>"

    def of_setting(self, label: str) -> dict[str, pd.DataFrame]:
        tables = {name: table[table["setting"] == label] for name, table in self.tables.items()}
        return {name: table for name, table in tables.items() if len(table)}

    def save(self, folder: Path, *, csv: bool = True) -> None:
        for name, table in self.tables.items():
            table, parquet = table.copy(), io.BytesIO()
            table.attrs = {"settings": self.settings, "versions": self.versions}
            table.to_parquet(parquet, index=False, compression="zstd")
            write_atomically(folder / "tables" / f"{name}.parquet", parquet.getvalue())
            if csv:
                write_atomically(folder / "tables" / f"{name}.csv", table.to_csv(index=False))
        if self.claims:
            write_json(folder / "claims.json", self.claims)
        else:
            remove(folder / "claims.json")
        for name in _saved_tables(folder) - set(self.tables):
            remove(*(folder / "tables" / f"{name}.{kind}" for kind in ("parquet", "csv")))
        write_json(folder / MANIFEST, {"format": FORMAT, **vars(self), "tables": list(self.tables)})

    @classmethod
    def load(cls, folder: Path) -> "Results":
        manifest = read_json(folder / MANIFEST)
        check_format(manifest, FORMAT, folder / MANIFEST)
        try:
            results = cls(
                *(manifest[key] for key in ("name", "settings", "analysed", "claims", "versions"))
            )
            results.study = manifest.get("study")
            for name in manifest["tables"]:
                results.tables[name] = pd.read_parquet(folder / "tables" / f"{name}.parquet")
                results.tables[name].attrs = {}
        except (KeyError, TypeError, OSError, ValueError) as error:
            raise GatescopeError(
                f"the results in {folder} are damaged ({error}): run the study again"
            ) from None
        return results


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
        return {name for name in read_json(folder / MANIFEST)["tables"] if name.isidentifier()}
    except (GatescopeError, AttributeError, KeyError, TypeError):
        return set()
