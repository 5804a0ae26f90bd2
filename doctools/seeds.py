"""A study's seeds as one table, and the seeds that are kept as files."""

from dataclasses import replace

import pandas as pd

from gatescope.analysis.gating.conclusion import scores
from gatescope.findings.results import Results
from gatescope.paper.claims import OF_ONE_MODEL
from gatescope.paper.seeds import MARKERS
from gatescope.paper.solution import SEARCHES_FROM
from gatescope.paper.verdicts import as_measures, holds
from gatescope.reports.measures import by_gating

CITED, CONTROL = "sinusoidal", "learned"  # the settings of `full` and `short`
GATES = ["input-gating", "role-addressing", "output-gating"]  # the claims about them
_KEY = ["setting", "seed"]


def apart(results: Results) -> dict[str, Results]:
    """Each setting of a study, as if it had been a study of its own."""
    return {
        label: replace(
            results,
            settings={label: results.settings[label]},
            analysed={label: results.analysed[label]},
            claims=[claim for claim in results.claims if claim["setting"] == label],
            tables=tables,
        )
        for label, tables in results.by_setting().items()
    }


def by_seed(results: Results) -> pd.DataFrame:
    """A row per run: its scores, audit and `solution`."""
    tables = results.tables
    rows = pd.concat([tables[name] for name in ("audit", "solution") if name in tables])
    wide = rows.pivot(index=_KEY, columns="measure", values="value").drop(columns="accuracy")
    seeds = tables["runs"].join(wide, on=_KEY)
    seeds = seeds.join(_verdicts(tables["audit"]), on=_KEY)
    perfect, passes = seeds["accuracy"] == 1, seeds["narrow_verdict"] == "gates"
    return seeds.assign(
        perfect=perfect,
        passes=passes,
        pool=[results.settings[label]["task"].get("pool", 0) for label in seeds["setting"]],
    )


def _verdicts(audit: pd.DataFrame) -> pd.DataFrame:
    """The predictions are about the narrow patches. An audit with no whole gates has only those."""
    first = audit.groupby(_KEY).first()
    if "whole" not in audit:
        return first[["verdict"]].set_axis(["narrow_verdict"], axis=1)
    return first[["verdict", "narrow_verdict"]]


def gating_by_seed(results: Results) -> pd.DataFrame:
    """A row per run, with each marker's score and its narrow patch's, and the weakest score."""
    audit = results.tables["audit"]
    markers = audit[audit["measure"].isin(MARKERS)]
    wide = markers.assign(score=scores(markers)).set_index([*_KEY, "measure"])
    best, narrow = (wide[each].unstack() for each in ("score", "balanced"))
    found = best.join(narrow.add_prefix("narrow_")).assign(gating=best.min(axis=1, skipna=False))
    found = found.join(markers.groupby(_KEY)["verdict"].first())
    return results.tables["runs"].astype({"learnt": bool}).join(found, on=_KEY)


def searches(seeds: pd.DataFrame) -> pd.Series:
    """For each seed that has learnt, whether it searches for the symbol."""
    return seeds.loc[seeds["learnt"], "symbol_searched"] >= SEARCHES_FROM


def claims_met_on_dev(results: Results) -> pd.Series:
    """For each perfect seed, how many of the claims about one model hold. The best comes first."""
    perfect = by_seed(results).query("perfect").sort_values("dev_loss")["seed"]
    met = {}
    for seed in perfect:
        measures = as_measures(results.tables["dev_evidence"].query(f"seed == {seed}"))
        met[seed] = sum(holds(claim, measures) for claim in OF_ONE_MODEL)
    return pd.Series(met, dtype=int).sort_values(ascending=False, kind="stable")


def shipped_seeds(name: str, results: Results) -> dict[str, tuple[str, int]]:
    """The package's models that come from this study, each with its setting and seed."""
    if name == "paper":
        return {"reference": next(iter(results.analysed.items()))}
    if name == "full" and len(met := claims_met_on_dev(apart(results)[CITED])):
        return {"replica": (CITED, int(met.index[0]))}
    return {}


def instructive_seeds(results: Results) -> set[int]:
    """The best on dev; and by test, the perfect seeds that gate most and least, the imperfect one
    that gates most, and the least accurate."""
    audit = results.tables["audit"].pivot(index="seed", columns="measure", values="value")
    perfect, ranked = audit["accuracy"] == 1, by_gating(results.tables).index
    best, others = ([seed for seed in ranked if perfect[seed] == kind] for kind in (True, False))
    worst = list(audit["accuracy"][~perfect].sort_values(kind="stable").index)
    return {*results.analysed.values(), *map(int, best[:1] + best[-1:] + others[:1] + worst[:1])}
