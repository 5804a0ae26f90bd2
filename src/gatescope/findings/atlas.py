"""A study whose settings were drawn at random: a row for each seed, and each choice's effect."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from gatescope.findings.comparisons import measures_by_setting, with_holm
from gatescope.findings.results import Results
from gatescope.statistics import NO_ESTIMATE
from gatescope.statistics.seeds import difference, seed_mean

_COLUMNS = ["choice", "level", "versus", "table", "measure", "mean", "mean_low", "mean_high", "n"]
_COLUMNS += ["mean_versus", "n_versus", "value", "low", "high", "p"]


def atlas_tables(results: Results, draws: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """`draws` has each seed's `setting`, and a categorical column for each choice."""
    runs = results.tables["runs"][["seed", "status", "epochs", "accuracy"]]
    atlas = draws.merge(runs.assign(perfect=runs["accuracy"] == 1))
    if "solution_kind" in results.tables:
        atlas = atlas.merge(results.tables["solution_kind"][["seed", "kind"]], "left")
    choices = draws.drop(columns="setting").set_index("seed")
    effects = pd.DataFrame(_effects(results, choices), columns=_COLUMNS)
    return {"atlas": atlas, "atlas_effects": with_holm(effects)}


def _effects(results: Results, choices: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Each level's mean, and its difference from the first level's.

    Choices are drawn independently, so a plain difference is an effect, averaged over the others.
    """
    pooled = {name: table.assign(setting="all") for name, table in results.tables.items()}
    for measure, values in measures_by_setting(replace(results, tables=pooled)).items():
        for choice, levels in choices.items():
            (versus, first), *_ = groups = list(values["all"].groupby(levels, observed=True))
            for level, own in groups:
                names, mean = (choice, str(level), str(versus), *measure), seed_mean(own.to_numpy())
                gap, p = NO_ESTIMATE, math.nan
                if level != versus:
                    gap, p = difference(own.to_numpy(), first.to_numpy())
                yield *names, *mean, first.mean(), len(first), gap.value, gap.low, gap.high, p
