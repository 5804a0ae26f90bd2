"""The docs' tables about seeds: how they did, what they do instead, and when they changed."""

from collections.abc import Iterable
from itertools import starmap

import numpy as np
import pandas as pd

from doctools.claim_tables import Studies
from doctools.markdown import interval, percent, table
from doctools.predictions import counted
from doctools.seeds import GATES, by_seed
from gatescope.findings.results import Results
from gatescope.paper.seeds import KINDS
from gatescope.reports.phrases import span

_TRANSITIONS = {
    ("epoch", "loss"): "when the loss jumps",
    ("epoch", "input_gating"): "when input gating jumps",
    ("epoch", "output_gating"): "when output gating jumps",
    ("width", "loss"): "how long the loss's jump takes",
    ("lag", "input_gating - loss"): "from the loss's jump to input gating's",
    ("lag", "output_gating - loss"): "from the loss's to output gating's",
    ("lag", "output_gating - input_gating"): "from input gating's to output gating's",
}
_PASSES = {
    "gates": "pass",
    "partly gates": "partly pass",
    "does not gate": "fail",
    "inconclusive": "inconclusive",
}


def overview(studies: Studies) -> str:
    """How each study's seeds did. A row that none of them measured is left out."""

    def column(results: Results) -> dict[str, str]:
        seeds = by_seed(results)
        accuracy, verdicts, perfect = seeds["accuracy"], seeds["narrow_verdict"], seeds["perfect"]
        table_of_seeds = results.tables["seeds"]
        kinds, met = table_of_seeds["kind"], table_of_seeds["claims_met"]
        best = table_of_seeds["seed"].isin(results.analysed.values())
        errors = results.tables.get("retest", pd.DataFrame(columns=["errors"]))["errors"]
        perfect, passes = perfect.to_numpy(), verdicts.map(_PASSES)
        return {
            "perfect seeds": f"{perfect.sum()} of {len(perfect)}",
            "the others' test accuracy: lowest, mean": ", ".join(
                percent(each, 2) for each in accuracy[~perfect].agg(["min", "mean"])
            ),
            "claims about one model that a perfect seed meets, of 13": span(met[perfect], str),
            "that the seed which did best on dev meets": str(met[best].item()),
            "seeds at 99.9% or more that meet all three claims on the gates (chosen afterwards)": (
                counted(table_of_seeds.loc[table_of_seeds["accuracy"] >= 0.999, GATES].all(axis=1))
            ),
            "narrow patches, in the perfect seeds": _counted(passes[perfect], _PASSES.values()),
            "narrow patches, in the others": _counted(passes[~perfect], _PASSES.values()),
            "kind of solution, in the perfect seeds": _counted(kinds[perfect], KINDS),
            "kind of solution, in the others": _counted(kinds[~perfect], KINDS),
            "retest of the perfect seeds, a million answers each": (
                f"{(errors == 0).sum()} of {len(errors)} make no error; "
                f"the worst makes {errors.max():,}"
            )
            * bool(len(errors)),
        }

    columns = [column(results) for results in studies.values()]
    rows = ([name, *(each[name] for each in columns)] for name in columns[0])
    return table(["", *studies], (row for row in rows if any(row[1:])))


def _counted(found: pd.Series, order: Iterable[str]) -> str:
    return ", ".join(f"{word}: {n}" for word in order if (n := (found == word).sum()))


def settings(studies: Studies) -> str:
    """What sets the studies apart."""

    def row(name: str, results: Results) -> list[object]:
        described, runs = results.settings[next(iter(results.analysed))], results.tables["runs"]
        task, model, training = (described[part] for part in ("task", "model", "training"))
        halving, stops = training["halving_epochs"], (runs["status"] != "finished").any()
        return [
            name,
            runs["seed"].nunique(),
            "up to " * bool(stops) + str(runs["epochs"].max()),
            f"{task['symbols']} " + (f"of {task['pool']}" if task.get("pool") else "fixed"),
            model["d_model"],
            model["init_scale"],
            training["batch_size"],
            f"{training['lr']}, " + (f"halved after {halving:g} epochs" if halving else "constant"),
            np.format_float_positional(training["weight_decay"], trim="-"),
        ]

    header = ["study", "seeds", "epochs", "symbols", "width", "`init_scale`", "batch"]
    return table([*header, "learning rate", "weight decay"], starmap(row, studies.items()))


def transitions(studies: Studies) -> str:
    def cell(results: Results, key: tuple[str, str]) -> str:
        row = results.tables["lags"].set_index(["measure", "curve"]).loc[key]
        return f"{interval(row, 2, 'n/a')}<br>{row['censored']:.0f} censored"

    return table(
        ["in epochs", *studies],
        (
            [says, *(cell(each, key) for each in studies.values())]
            for key, says in _TRANSITIONS.items()
        ),
    )
