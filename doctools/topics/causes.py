"""The atlas, and the experiments on position codes, forks, clamps and grafts."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from doctools import cause_predictions as causes
from doctools import markdown, predictions
from doctools.collect import RESULTS
from doctools.markdown import interval, percents
from doctools.predictions import LEVEL, counted
from doctools.seeds import by_seed, searches
from doctools.topics import Drawn
from gatescope.paper.seeds import KINDS
from gatescope.reports.figures.scores import shares_by_choice
from gatescope.reports.figures.style import BAND, BLUE, CHANCE, MUTED, styled
from gatescope.reports.sections.atlas import shown_shares
from gatescope.statistics.seeds import seed_share
from gatescope.store.results import read_results

_CODES = {
    "sinusoidal": "fixed waves",
    "waves-learnt": "waves at first, and then learnt",
    "trials-shuffled": "fixed waves, with the trials in a random order",
    "shuffled": "fixed waves, with the positions in a random order",
    "fixed-random": "fixed random numbers",
    "learned": "random at first, and then learnt",
}
_CLAMPS = {
    "free": "no clamp",
    "OwnTrial": "`OwnTrial`: layer 0 sees only its own trial",
    "InputGate": "`InputGate`: layer 1 sees only stores",
    "OutputGate": "`OutputGate`: layer 1 sees only the target's register",
    "BothGates": "`BothGates`: layer 1 sees only the stores to that register",
    "StoredTrial": "`StoredTrial`: layer 1 sees only the latest of those",
}
_GRAFTS = {
    "embed": "no graft",
    "L0+embed": "layer 0",
    "L0.k+L0.q+embed": "its queries and keys: where it looks",
    "L0.o+L0.v+embed": "its values and output: what it copies",
    "L1+embed+unembed": "layer 1 and the readout",
    "L1.k+L1.q+embed": "its queries and keys",
    "L1.o+L1.v+embed+unembed": "its values and output, and the readout",
}


def drawn() -> Drawn:
    seeds, effects = (pd.read_parquet(RESULTS / f"atlas/{n}.parquet") for n in ("seeds", "effects"))
    names = "positions", "forks", "clamps", "grafts"
    studies = {name: read_results(RESULTS / name) for name in names}
    codes, forks = studies["positions"].tables["solution_kind"], studies["forks"]
    ends = causes.endings(forks, forks.tables["solution_kind"]["kind"])
    clamps, grafts = (causes.plateaus(studies[name]) for name in ("clamps", "grafts"))
    pool, pooled, fixed, dose, hidden = (
        by_seed(read_results(RESULTS / name))
        for name in ("pool", "paper-pool", "paper", "dose", "no-answers")
    )
    tests = {
        "atlas": causes.of_the_atlas(effects),
        "positions": causes.of_positions(codes),
        "forks": causes.of_forks(ends),
        "clamps": causes.of_clamps(clamps),
        "grafts": causes.of_grafts(grafts),
        "pool": predictions.of_creeping(pool),
        "paper-pool": [*predictions.of_the_pool(pooled, fixed), *predictions.of_creeping(pooled)],
        "dose": [*predictions.of_the_dose(dose), *predictions.of_creeping(dose)],
        "no-answers": predictions.of_hidden_answers(hidden, dose),
    }
    drops = causes.plateaus(forks)[forks.tables["plateau"]["setting"] == "parent"]["step"]
    return {
        "dose": _dose(dose[dose["perfect"]]),
        "seeds": _seeds(seeds),
        "effects": _effects(effects),
        "positions": _positions(codes),
        "agreement": _forks(ends),
        "clamps": _plateaus("clamp", clamps, _CLAMPS),
        "grafts": _plateaus("graft", grafts, _GRAFTS),
        "predictions": predictions.of_studies(tests),
        "atlas": shares_by_choice(shown_shares(effects)),
        "forks": _forks_figure(ends, drops),
    }


def _dose(perfect: pd.DataFrame) -> str:
    groups = [*perfect.groupby("pool"), ("all", perfect)]
    return markdown.table(
        ["perfect seeds, by pool", "pass the narrow patches", "gate", "search"],
        (
            [pool, *map(counted, (own["passes"], own["verdict"] == "gates", searches(own)))]
            for pool, own in groups
        ),
    )


def _seeds(seeds: pd.DataFrame) -> str:
    kinds, status = seeds["kind"].value_counts(), seeds["status"].value_counts()
    perfect = (seeds["accuracy"] == 1).sum()
    learnt = ", ".join(f"{kind} {kinds.get(kind, 0)}" for kind in KINDS if kind != "unlearnt")
    return (
        f"Of its {len(seeds):,} seeds, "
        f"{status['reached criterion']} reached the criterion, and {perfect} are perfect. "
        f"{(seeds['kind'] != 'unlearnt').sum()} learnt the task, and their kinds are: {learnt}."
    )


def _effects(effects: pd.DataFrame) -> str:
    rows = shown_shares(effects).dropna(subset="value")
    changes = rows.groupby(["choice", "versus", "level"], sort=False)

    def cell(row: pd.Series) -> str:
        text = percents(row, unit="")
        return f"**{text}**" if row.p_holm < LEVEL else text

    return markdown.table(
        ["choice", "change", *rows["measure"].unique()],
        (
            [f"`{choice.partition('.')[2]}`", f"{versus} to {level}", *map(cell, own.itertuples())]
            for (choice, versus, level), own in changes
        ),
    )


def _positions(seeds: pd.DataFrame) -> str:
    def row(name: str) -> list[object]:
        own = seeds[seeds["setting"] == name]
        flags = causes.meets_the_gates(own), own["layer0-own-trial"], own["perfect"]
        shares = [percents(seed_share(each.to_numpy(bool))) for each in flags]
        return [f"`{name}`: {_CODES[name]}", *shares, *((own["kind"] == k).sum() for k in KINDS)]

    header = ["positions", "meet the three claims", "layer 0 keeps to its trial", "perfect", *KINDS]
    return markdown.table(header, map(row, _CODES))


def _forks(ends: dict[int, np.ndarray]) -> str:
    return markdown.table(
        ["forked at step", "pairs that agree", "by chance", "seeds whose three runs all agree"],
        (
            [
                step,
                percents(causes.agreeing(own)),
                f"{causes.chance(own):.0%}",
                counted(pd.Series((own == own[:, :1]).all(1))),
            ]
            for step, own in ends.items()
        ),
    )


def _plateaus(noun: str, runs: pd.DataFrame, parts: Mapping[str, str]) -> str:
    def row(part: str) -> list[object]:
        own, control = runs[runs["part"] == part], next(iter(parts))
        ratio = "" if part == control else interval(causes.length_ratio(runs, part, control)[0], 2)
        return [parts[part], f"{own['step'].median():.0f}", ratio, counted(own["censored"])]

    header = [noun, "median end, in steps", "length, as a ratio to the first row", "censored"]
    return markdown.table(header, map(row, parts))


@styled()
def _forks_figure(ends: dict[int, np.ndarray], drops: pd.Series) -> Figure:
    steps, found = list(ends), [causes.agreeing(x) for x in ends.values()]
    value, low, high, _ = np.transpose(found)
    figure = Figure(figsize=(6, 3.2), layout="constrained")
    axes = figure.add_subplot(ylim=(0, 1.02), xlabel="the step at which a seed is forked")
    axes.set_xscale("symlog", linthresh=100, linscale=0.3)
    label = "where half of the plateaus end"
    axes.axvspan(*drops.quantile([0.25, 0.75]), color=BAND, ec=MUTED, lw=0.4, label=label)
    axes.vlines(steps, low, high, BLUE, linewidth=1)
    axes.plot(steps, value, "o-", color=BLUE, markersize=5, label="runs of one seed")
    axes.plot(steps, list(map(causes.chance, ends.values())), label="of different seeds", **CHANCE)
    axes.set_xticks(steps, map(str, steps))
    axes.minorticks_off()
    axes.set(xlim=(-20, 1.15 * steps[-1]), ylabel="pairs that end in the same kind")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower left")
    return figure
