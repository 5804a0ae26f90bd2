"""The findings on capacity, held-out symbols, flip-flop, and whether markers predict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, ROOT
from doctools.markdown import interval
from gatescope.analysis.generalisation.predictors import predictors
from gatescope.analysis.scores import baselines
from gatescope.statistics import Estimate, Tables
from gatescope.statistics.seeds import POSITIVE, UNIT, censored_median, holm, seed_mean
from gatescope.studies.results import Results
from gatescope.tasks import make_task, split

PAGE = ROOT / "docs/generalisation.md"
_MARKERS = "input_gating", "role_addressing", "output_gating"


def drawn() -> dict[Path, str]:
    capacity, held_out, flip_flop, paper = (
        Results.load(RESULTS / name) for name in ("capacity", "held-out", "flip-flop", "paper")
    )
    by_registers = {
        str(described["task"]["registers"]): capacity.of_setting(label)
        for label, described in capacity.settings.items()
        if label.startswith("shared")
    }
    novel = {f"held-out {kind}": held_out.of_setting(kind) for kind in held_out.settings}
    pools = {"shared": by_registers["2"], "separate": capacity.of_setting("separate")}
    texts = {
        "capacity": _learning("registers", by_registers),
        "pools": _learning("symbols", pools),
        "held_out": markdown.table(
            [
                "held out",
                "perfect on test",
                "accuracy on them",
                "worst to best seed",
                "always `diff`",
            ],
            (
                [
                    name[9:],
                    _perfect(t),
                    *_spread(_accuracy(t, name)),
                    _majority(held_out.settings[name[9:]]["task"], name),
                ]
                for name, t in novel.items()
            ),
        ),
        "flip_flop": _flip_flop(flip_flop.tables),
        "predictors": _predictors(novel | {"flip-flop": flip_flop.tables, "paper": paper.tables}),
    }
    return {PAGE: markdown.fill(PAGE.read_text("utf-8"), texts.__getitem__)}


def _accuracy(tables: Tables, level: str) -> pd.Series:
    rows = tables["generalisation"].query("measure == 'accuracy' and level == @level")
    return rows.set_index("seed")["value"]


def _majority(task: Mapping[str, Any], name: str) -> str:
    condition = make_task(task).conditions()[name]
    assert condition.keep
    trials = split(condition.task, "test")
    return f"{baselines(trials.select(condition.keep(trials)))['accuracy']['majority']:.3f}"


def _perfect(tables: Tables) -> str:
    return f"{(tables['runs']['accuracy'] == 1).sum()} of {len(tables['runs'])}"


def _spread(values: pd.Series, digits: int = 3) -> list[str]:
    extremes = f"{values.min():.{digits}f} to {values.max():.{digits}f}"
    return [interval(seed_mean(values.to_numpy(), POSITIVE), digits), extremes]


def _learning(heading: str, settings: Mapping[str, Tables]) -> str:
    def row(tables: Tables) -> list[str]:
        runs, audit = tables["runs"], tables["audit"]
        simple = tables["baselines"].set_index("measure")["value"]
        reached = runs["status"] == "reached criterion"
        markers = (audit.loc[audit["measure"] == name, "value"].to_numpy() for name in _MARKERS)
        return [
            f"{reached.sum()} of {len(runs)}",
            interval(censored_median(np.where(reached, runs["epochs"], np.nan)), 0, "cap"),
            interval(seed_mean(runs["accuracy"].to_numpy(), UNIT), 3),
            f"{simple['store-heuristic_accuracy']:.3f}",
            *(interval(seed_mean(values, UNIT), 2) for values in markers),
        ]

    header = [heading, "reach criterion", "median epochs", "test accuracy", "store heuristic"]
    header += [name.replace("_", " ") for name in _MARKERS]
    return markdown.table(header, ([name, *row(tables)] for name, tables in settings.items()))


def _flip_flop(tables: Tables) -> str:
    tests = {
        "training's, 0.8": "all",
        "sparse, 0.98": "sparse stores",
        "dense, 0.1": "dense stores",
    }
    errors = {name: 100 - 100 * _accuracy(tables, level) for name, level in tests.items()}
    return markdown.table(
        ["share of ignores", "errors, %", "best to worst seed", "seeds with no error"],
        ([n, *_spread(e, 2), f"{(e == 0).sum()} of {len(e)}"] for n, e in errors.items()),
    )


def _predictors(studies: Mapping[str, Tables]) -> str:
    """The test that each study was made for; for the paper's seeds, both rates of stores."""
    found = pd.concat(
        {n: predictors(t["generalisation"]) for n, t in studies.items()}, names=["study"]
    )
    found = found.reset_index()
    asked = found["study"].where(found["study"].str.startswith("held-out"))
    found = found[
        (found["condition"] == asked) | asked.isna() & found["condition"].str.endswith("stores")
    ]
    return markdown.table(
        [
            "study",
            "accuracy under",
            "marker",
            "perfect seeds",
            "rank correlation",
            "p",
            "corrected",
        ],
        (
            [
                row.study.removesuffix(" pairs").removesuffix(" symbols"),
                row.condition,
                row.marker.replace("_", " "),
                row.n,
                interval(Estimate(row.value, row.low, row.high, row.n), 2),
                f"{row.p:.3f}",
                f"{corrected:.3f}",
            ]
            for row, corrected in zip(found.itertuples(), holm(found["p"].to_numpy()), strict=True)
        ),
    )
