"""Two settings against each other, on every measure that is one number for a seed."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import pandas as pd

from gatescope.analysis.gating.tracking import OWN
from gatescope.findings.analyses import DETAILED, DRAWN
from gatescope.findings.results import Results
from gatescope.paper.seeds import KINDS
from gatescope.statistics.seeds import difference, holm, paired_difference
from gatescope.statistics.tidy import COLLAPSED, by_run, finite

MOST_ALL_PAIRS = 4  # settings; with more, each is set against the first
MOST_MEASURES = 50  # of a table
_COLUMNS = ["setting", "versus", "table", "measure", "mean", "mean_versus"]
_COLUMNS += ["value", "low", "high", "n", "n_versus", "paired", "p"]


def usual_pairs(labels: Sequence[str]) -> list[tuple[str, str]]:
    if len(labels) > MOST_ALL_PAIRS:
        return [(label, labels[0]) for label in labels[1:]]
    return [(later, earlier) for earlier, later in combinations(labels, 2)]


def comparisons(results: Results, pairs: Iterable[tuple[str, str]]) -> pd.DataFrame:
    """A row per pair and measure.

    Stages that come from the same models are `paired`: each seed is set against itself.
    """
    measured, rows = measures_by_setting(results), []
    for pair in pairs:
        paired = len({_first_stage(results, label) for label in pair}) == 1
        for (table, measure), values in measured.items():
            if not all(label in values for label in pair):
                continue
            first, second = (values[label] for label in pair)
            if paired:
                first, second = (
                    each[first.index.intersection(second.index)] for each in (first, second)
                )
            test = paired_difference if paired else difference
            estimate, p = test(first.to_numpy(), second.to_numpy())
            means = first.mean(), second.mean()
            rows.append((*pair, table, measure, *means, *estimate, len(second), paired, p))
    return with_holm(pd.DataFrame(rows, columns=_COLUMNS))


def with_holm(table: pd.DataFrame) -> pd.DataFrame:
    """The table with `p_holm`, which corrects its `p` for the number of rows that have one."""
    tested = table["p"].dropna()
    return table.assign(p_holm=pd.Series(holm(tested.to_numpy(float)), tested.index, float))


def _first_stage(results: Results, label: str) -> str:
    described = results.settings.get(label, {})
    earlier = described.get("after", described.get("fork", {})).get("setting")
    return _first_stage(results, earlier) if earlier else label


def measures_by_setting(results: Results) -> dict[tuple[str, str], dict[str, pd.Series]]:
    """Each setting's finite values by seed, for each table and measure."""
    tables, run = results.tables, ["setting", "seed"]
    scored = tables["runs"].dropna(subset="accuracy")
    chosen = {"runs": scored[[*run, "accuracy"]].assign(perfect=scored["accuracy"] == 1)}
    if COLLAPSED in scored:
        chosen["runs"]["collapsed"] = scored[COLLAPSED]
    if "solution_kind" in tables:  # whose kinds are shares of the seeds that learnt
        chosen["runs"]["learnt"] = scored["learnt"].astype(bool)
    if own := [name for name in tables.get("curves", ()) if name.startswith(OWN)]:
        last = tables["curves"].drop_duplicates(run, keep="last")
        chosen["curves"] = scored[run].merge(last[[*run, *own]])
    compared = {each.tables[0] for each in DETAILED if each.compared}
    for name, table in tables.items():
        if name in compared:
            chosen[name] = table.loc[table["measure"] != "accuracy", [*run, "measure", "value"]]
        elif name == "transfer":  # its accuracy on test is that of `runs`
            chosen[name] = table.loc[table["condition"] != "test", [*run, "condition", "value"]]
        elif name == "solution_kind":
            learnt = table[table["kind"] != "unlearnt"]
            kinds = {kind: learnt["kind"] == kind for kind in KINDS if kind != "unlearnt"}
            chosen[name] = learnt[[*run, "claims_met"]].assign(**kinds)
        elif name not in DRAWN and "seed" in table:
            chosen[name] = table
    found: dict[tuple[str, str], dict[str, pd.Series]] = {}
    for name, table in chosen.items():
        # All settings together, so that a column has one role in them all.
        wide = by_run(table.infer_objects(), results.labels.get(name, ()))
        for label, rows in wide.groupby("setting", sort=False) if len(wide) else ():
            rows = rows.droplevel("setting").dropna(axis=1, how="all")
            for measure in rows if len(rows.columns) <= MOST_MEASURES else ():
                if len(values := finite(rows[measure])):
                    found.setdefault((name, measure), {})[label] = values
    return found
