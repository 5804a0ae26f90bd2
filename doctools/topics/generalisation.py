"""Whether gating buys capacity and generalisation."""

from collections.abc import Iterator, Mapping

import pandas as pd

from doctools import markdown
from doctools import transfer_predictions as predicted
from doctools.collect import RESULTS
from doctools.fixed_generalisation import accuracy_under, majority, predictors_table
from doctools.markdown import interval, percent, percents
from doctools.predictions import counted
from doctools.topics import Drawn
from doctools.transfer_predictions import HELD_OUT, LOADS, Prediction, seeds_of
from gatescope.findings.results import Results
from gatescope.statistics.seeds import POSITIVE, UNIT, seed_mean
from gatescope.store.results import read_results

_CLAIMS = {
    "demand": (
        "1. Gates emerge when the task demands them",
        "how much more address gating there is when registers share their symbols",
    ),
    "generalise": (
        "2. Models that gate generalise better",
        "gating against accuracy on what was held out, by rank",
    ),
    "lead": ("", "the lead in that accuracy of the seeds that gate over those that don't"),
    "hard": ("3a. Three registers are hard", "the change in accuracy from 2 registers to 3"),
    "capacity": (
        "3b. Gating raises capacity",
        "the lead, with 3 to 6 registers, of seeds that had gated with 2 over those that had not",
    ),
    "pretraining": (
        "4. Pretraining helps",
        "the gain in accuracy with 3 registers from training on 2 first",
    ),
}
_OTHERS = {
    "generalise": "Claim 2, in the first study",
    "hard": "Claim 3a, in the first study",
    "capacity": "Claim 3b, in the first study",
    "pretraining": "Claim 4, in the first study",
    "hard above": "A third register costs under 5 points",
    "pretraining below": "Pretraining gains under 5 points with 3 registers",
    "lead below": "Seeds that gate lead by under 2 points on what was held out",
    "lead above": "They trail by under 2 points",
    "pretraining 4": "Pretraining helps with 4 registers",
    "pretraining 6": "Pretraining helps with 6 registers",
    "practice": "Pretraining without gating does no better than training from scratch",
    "input": "Input gating is no different with shared and separate symbols",
    "pairs beat a constant": "Held-out pairs score more than always `diff`",
    "pairs": "Held-out pairs score over 95%",
    "combinations": "Held-out combinations score over 95%",
    "symbols": "Held-out symbols score under 95%",
    "lstm": "At 10 times the length, the LSTM scores over 95%",
    "ssm": "So does the state-space model",
    "rotary": "Rotary positions score under 95% there",
    "none": "So does a Transformer with no positions",
    "length": "With rotary positions, gating correlates with accuracy at twice the length",
}
_BOUNDS = (
    ("hard", "above", 1, -0.05),
    ("pretraining", "below", -1, 0.05),
    ("lead", "below", -1, 0.02),
    ("lead", "above", 1, -0.02),
)
_CORRELATIONS = "generalise", "length"
_LONGER = {
    "lstm": "LSTM",
    "ssm": "state-space model",
    "rotary": "Transformer, rotary positions",
    "none": "Transformer, no positions",
}


def drawn() -> Drawn:
    def load(name: str) -> Results:
        return read_results(RESULTS / name)

    curricula, pooled, fixed = load("curriculum"), load("held-out-pool"), load("held-out")
    lengths = [load("lengths"), load("lengths-no-positions")]
    staged, longer = seeds_of(curricula), pd.concat(map(seeds_of, lengths))
    constant = pooled.tables["transfer"].groupby("condition")["majority"].mean()
    found = predicted.of_curricula(staged) | predicted.of_lengths(longer)
    found |= predicted.of_held_out(seeds_of(pooled), constant["held-out pairs"])
    again = predicted.of_capacity(seeds_of(load("capacity-again")))
    again |= predicted.of_generalising(seeds_of(load("held-out-again")))
    found |= {
        f"{name} {side}": again[name]._replace(sign=sign, limit=limit)
        for name, side, sign, limit in _BOUNDS
    }
    flip_flop = load("flip-flop")
    studies = {f"held-out {kind}": fixed.of_setting(kind) for kind in fixed.settings}
    return {
        "claims": markdown.table(
            ["claim", "our test", "found", "seeds", "verdict"],
            ([*words, *_judged(name, (found | again)[name])] for name, words in _CLAIMS.items()),
        ),
        "capacity": _capacity(staged, curricula),
        "held_out": markdown.table(
            ["held out", "symbols", "seeds", "accuracy", "worst to best seed", "always `diff`"],
            _held_out(seeds_of(pooled), constant, fixed),
        ),
        "lengths": _lengths(longer, lengths[0]),
        "flip_flop": markdown.table(
            ["model", "writes", "errors", "best to worst seed", "seeds with no error"],
            _flip_flop(load("flip-flop-lstm"), flip_flop),
        ),
        "predictors": predictors_table(studies | {"flip-flop": flip_flop.tables}),
        "predictions": markdown.table(
            ["prediction", "found", "seeds", "verdict"],
            ([words, *_judged(name, found[name])] for name, words in _OTHERS.items()),
        ),
    }


def _judged(name: str, each: Prediction) -> list[str]:
    if name in _CORRELATIONS:
        found = f"a correlation of {interval(each.found, 2)}"
    else:
        found = percents(each.found, 1, " points" if len(each.seeds) == 2 else "%")
    return [found, " and ".join(map(str, each.seeds)), f"**{each.verdict}**"]


def _mean(values: pd.Series, digits: int = 1) -> str:
    return percents(seed_mean(values.dropna().to_numpy(), UNIT), digits)


def _spread(values: pd.Series, digits: int = 1) -> list[str]:
    extremes = f"{percent(values.min(), digits)} to {percent(values.max(), digits)}"
    return [percents(seed_mean(values.to_numpy(), POSITIVE), digits), extremes]


def _capacity(seeds: pd.DataFrame, results: Results) -> str:
    def cell(label: str) -> str:
        rows = seeds.loc[label]
        return f"{_mean(rows['accuracy'])}<br>{counted(rows['verdict'] == 'gates')} gate"

    simple = results.tables["baselines"].query("measure == 'store-heuristic_accuracy'")
    heuristic = simple.set_index("setting")["value"].map("{:.1%}".format)
    rows = [[2, heuristic["two"], cell("two"), "", ""]]
    for load in LOADS:
        labels = [f"{name},registers={load}" for name in ("scratch", "continued", "pretrained")]
        rows.append([load, heuristic[labels[0]], *map(cell, labels)])
    header = ["registers", "store heuristic", "4 epochs from scratch", "7 epochs from scratch"]
    return markdown.table([*header, "3 epochs, after 4 on two registers"], rows)


def _held_out(
    seeds: pd.DataFrame, constant: Mapping[str, float], fixed: Results
) -> Iterator[list[object]]:
    scored = seeds[seeds["reached"]]
    for name in HELD_OUT:
        kind = name.removeprefix("held-out ")
        yield [kind, "a pool of 50", len(scored), *_spread(scored[name]), f"{constant[name]:.1%}"]
        if kind in fixed.settings:
            values = accuracy_under(fixed.of_setting(kind), name)
            always = majority(fixed.settings[kind]["task"], name)
            yield ["", "a fixed 4", len(values), *_spread(values), f"{always:.1%}"]


def _lengths(seeds: pd.DataFrame, results: Results) -> str:
    conditions = ["test", "length x2", "length x4", "length x10"]
    rows = [
        [name, counted(seeds.loc[label, "reached"])]
        + [_mean(seeds.loc[label].query("reached")[each]) for each in conditions]
        for label, name in _LONGER.items()
    ]
    constant = results.of_setting("rotary")["transfer"].groupby("condition")["majority"].mean()
    rows.append(["always `diff`", "", *(f"{constant[each]:.1%}" for each in conditions)])
    return markdown.table(
        ["", "seeds that reach 99%", *(f"{10 * times} trials" for times in (1, 2, 4, 10))], rows
    )


def _flip_flop(lstm: Results, transformer: Results) -> Iterator[list[object]]:
    tests = {"as in training": "test", "sparse": "sparse stores", "dense": "dense stores"}
    by_condition = lstm.tables["transfer"].set_index("condition")["value"]
    for model, accuracy in {
        "LSTM, 512 tokens": lambda name: by_condition[name],
        "Transformer, 128 tokens": lambda name: accuracy_under(
            transformer.tables, name.replace("test", "all")
        ),
    }.items():
        for index, (writes, name) in enumerate(tests.items()):
            errors = 1 - accuracy(name)
            yield [model * (not index), writes, *_spread(errors, 2), counted(errors == 0)]
