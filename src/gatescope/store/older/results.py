"""Results of earlier versions, given what today's have."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from gatescope.analysis.base import Detailed
from gatescope.findings.analyses import ANALYSES, OF_TRAIN, choose_analyses
from gatescope.findings.comparisons import comparisons, usual_pairs
from gatescope.findings.results import Results
from gatescope.paper.verdicts import verdicts
from gatescope.store.older.pasts import with_past

OWN_SEEDS = "own_seeds"


def complete(results: Results) -> None:
    """Add what an earlier version did not record. Some tables may be missing."""
    for label, described in results.settings.items():
        results.settings[label] = with_past(described, results.settings.get)
    if results.made_by is None:  # version 0.1 had only the package's own analyses
        named = results.study.get("analyses", ["audit"]) if results.study else OF_TRAIN
        results.made_by = {
            each.name: [name for name in each.tables if name in results.tables]
            for each in choose_analyses(name for name in named if name in ANALYSES)
            if isinstance(each, Detailed)
        }
    if "runs" in results.tables and "stop_at" not in results.tables["runs"]:
        _add_criteria(results.tables["runs"], results.study or {})
    if has_own_seeds(results.made_by) and "seeds" in results.tables:
        results.tables[OWN_SEEDS] = results.tables.pop("seeds")
        for made in results.made_by.values():
            made[:] = [OWN_SEEDS if name == "seeds" else name for name in made]


def _add_criteria(runs: pd.DataFrame, study: Mapping[str, Any]) -> None:
    """When each run was to stop, by the study file. A label begins with its [[setting]]'s name."""
    usual, named = {"stop_at": math.nan, "patience": 2, **study}, dict[str, Mapping[str, Any]]()
    for each in study.get("setting", []):
        named[each["name"]] = {**(named[each["after"]] if each.get("fork") else usual), **each}
    rules = []
    for label in runs["setting"]:
        names = [name for name in named if f"{label},".startswith(f"{name},")]
        rules.append(named[max(names, key=len)] if names else usual)
    runs["stop_at"] = pd.Series([rule["stop_at"] for rule in rules], runs.index, float)
    runs["patience"] = [rule["patience"] for rule in rules]


def has_own_seeds(made_by: dict[str, list[str]]) -> bool:
    """Before the name was ours, a user's analysis may have given a table `seeds`."""
    return any("seeds" in made for name, made in made_by.items() if name != "claims")


def summarise_again(results: Results) -> None:
    """Claims were once judged by one seed, and stages compared as if they were independent."""
    tables = results.tables
    if results.claims and "seeds" not in tables:
        _judge_by_all_seeds(results)
    if "comparisons" not in tables or "paired" in (compared := tables["comparisons"]):
        return
    if any("after" in each for each in results.settings.values()):
        tables["comparisons"] = comparisons(results, usual_pairs(list(results.analysed)))
    else:
        compared.insert(compared.columns.get_loc("p"), "paired", False)


def _judge_by_all_seeds(results: Results) -> None:
    judged = {label: own for label, own in results.by_setting().items() if "verdicts" in own}
    results.claims = [
        entry | {"setting": label} for label, own in judged.items() for entry in verdicts(own)
    ]
    made_again = {label: ANALYSES["claims"].summarise(own) for label, own in judged.items()}
    for name in "verdicts", "seeds":
        joined = pd.concat({k: own[name] for k, own in made_again.items()}, names=["setting", None])
        results.tables[name] = joined.reset_index(0).reset_index(drop=True)
