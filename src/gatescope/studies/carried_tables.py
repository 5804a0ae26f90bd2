"""The tables of analyses that a folder's last study named, and its new one does not."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from gatescope.findings.analyses import DRAWN
from gatescope.findings.results import Results
from gatescope.statistics.tidy import COLLAPSED

LEFT_OUT = "left out"
_ADDED = ["setting", COLLAPSED]
_SAME_RUN = ["seed", "epochs", "dev_loss"]


class CarriedTables:
    """Those tables. A setting keeps its rows while it has all the same runs, and perhaps more.

    Those that stay the same as others train on would be the quick learners, and no fair sample.
    `reduced` gathers the tables that lose rows.
    """

    def __init__(self, last: Results | None, named: Collection[str]) -> None:
        made_by = last.made_by or {} if last and "runs" in last.tables else {}
        self.reduced: set[str] = set()
        self.made_by = {
            name: made
            for name, made in made_by.items()
            # To delete one of its tables is to be rid of an analysis.
            if name not in named and last and made and set(made) <= set(last.tables)
        }
        self._names = list(dict.fromkeys(name for made in self.made_by.values() for name in made))
        self._settings = last.by_setting() if last and self.made_by else {}

    def yield_to(self, taken: Collection[str]) -> None:
        """A named analysis now gives tables of these names, with which no old row may mix."""
        lost = {name for name in self._names if name in taken and name not in DRAWN}
        self.reduced |= lost
        self._names = [name for name in self._names if name not in lost]

    def carry(self, label: str, tables: dict[str, pd.DataFrame], *, drawn: bool) -> None:
        """Adds to one setting's `tables`: the package's own kind, or else all others."""
        last, new = self._settings.get(label, {}), self._new_seeds(label, tables["runs"])
        for name in self._names:
            if name not in last or (name in DRAWN) != drawn:
                continue
            table = last[name].drop(columns=_ADDED, errors="ignore")
            if new is None or (new and "seed" not in table and not drawn):
                self.reduced.add(name)
            elif drawn and ("seed" not in table or name == "seeds"):
                pass  # a summary, which is made again
            elif name not in tables:
                tables[name] = table
            elif "reading" in table:  # `claims` and `robustness` share a table
                others = table[~table["reading"].isin(tables[name]["reading"])]
                tables[name] = pd.concat([tables[name], others], ignore_index=True)

    def unmeasured(self, label: str, runs: pd.DataFrame) -> list[dict[str, Any]]:
        new, said = self._new_seeds(label, runs), self._settings.get(label, {}).get("unmeasured")
        rows = []
        if new is None:
            new = list(runs.dropna(subset="accuracy")["seed"])
        elif said is not None:
            said = said[said["analysis"].isin(self.made_by)].dropna()
            rows = said.drop(columns=_ADDED, errors="ignore").to_dict("records")
        reason = "the study no longer names it, and the runs have changed since it did"
        left_out = {"outcome": LEFT_OUT, "reason": reason}
        return rows + [{"seed": s, "analysis": n} | left_out for n in self.made_by for s in new]

    def lasting(self, tables: Collection[str]) -> dict[str, list[str]]:
        """`made_by`, as far as these tables are left."""
        kept = set(self._names) & set(tables)
        left = {name: [t for t in made if t in kept] for name, made in self.made_by.items()}
        return {name: made for name, made in left.items() if made}

    def _new_seeds(self, label: str, runs: pd.DataFrame) -> list[int] | None:
        """None if a run that was scored has changed or gone."""
        before, now = (
            set(each.dropna(subset="accuracy")[_SAME_RUN].itertuples(index=False))
            for each in (self._settings.get(label, {}).get("runs", runs[:0]), runs)
        )
        return sorted(run.seed for run in now - before) if before <= now else None
