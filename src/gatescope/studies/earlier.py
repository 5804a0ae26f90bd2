"""The tables of analyses that a folder's last study named, and its new one does not."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from gatescope.analysis.base import Detailed
from gatescope.studies.analyses import ANALYSES, DRAWN, choose_analyses
from gatescope.studies.results import Results

LEFT_OUT = "left out"
OF_TRAIN = "audit", "attention", "claims"
_SAME_RUN = ["seed", "epochs", "dev_loss"]


class Earlier:
    """Their rows stay for as long as the runs that they describe are the same."""

    def __init__(self, last: Results | None, named: Collection[str]) -> None:
        made_by = _made_by(last) if last and "runs" in last.tables else {}
        # To delete one of its tables is to be rid of an analysis.
        whole = {
            name
            for name, made in made_by.items()
            if last and made and set(made) <= set(last.tables)
        }
        self.made_by = {name: made for name, made in made_by.items() if name in whole - set(named)}
        self._settings = last.by_setting() if last and self.made_by else {}

    def lasting(self, tables: Collection[str]) -> dict[str, list[str]]:
        """`made_by`, as far as these tables are left."""
        left = {name: [t for t in made if t in tables] for name, made in self.made_by.items()}
        return {name: made for name, made in left.items() if made}

    def carry(self, label: str, tables: dict[str, pd.DataFrame]) -> list[dict[str, Any]]:
        """Adds to one setting's `tables`, and gives the rows that `unmeasured` needs for that."""
        runs, last = tables["runs"], self._settings.get(label, {})
        before = last.get("runs", runs[:0])
        same = set(runs[_SAME_RUN].dropna().merge(before[_SAME_RUN])["seed"])
        scored = runs.dropna(subset="accuracy")["seed"]
        unchanged = same == set(scored) == set(before.dropna(subset="accuracy")["seed"])
        for name in dict.fromkeys(name for each in self.made_by.values() for name in each):
            if (table := last.get(name)) is None:
                continue
            table = table.drop(columns="setting")
            if "seed" in table:
                table = table[table["seed"].isin(same)]
            elif name in DRAWN or not unchanged:
                continue
            if name not in tables:
                tables |= {name: table} if len(table) else {}
            elif name in DRAWN and "reading" in table:  # `claims` and `robustness` share a table
                others = table[~table["reading"].isin(tables[name]["reading"])]
                tables[name] = pd.concat([tables[name], others], ignore_index=True)
        said = (
            last.get("unmeasured", pd.DataFrame(columns=["setting"]))
            .drop(columns="setting")
            .dropna()
        )
        reason = "the study no longer names it, and this run is new or has changed"
        rows = said.to_dict("records")
        return [row for row in rows if row["seed"] in same and row["analysis"] in self.made_by] + [
            {"seed": seed, "analysis": name, "outcome": LEFT_OUT, "reason": reason}
            for name in self.made_by
            for seed in scored
            if seed not in same
        ]


def _made_by(last: Results) -> dict[str, list[str]]:
    if last.made_by is not None:
        return last.made_by
    # Version 0.1 did not say, and had only the package's own analyses.
    named = last.study.get("analyses", ["audit"]) if last.study else OF_TRAIN
    analyses = choose_analyses(name for name in named if name in ANALYSES)
    detailed = [each for each in analyses if isinstance(each, Detailed)]
    return {each.name: [name for name in each.tables if name in last.tables] for each in detailed}
