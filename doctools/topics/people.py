"""The models against people: the tables, and the tests that their study files wrote down."""

from collections.abc import Iterator

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS, likeness_tables
from doctools.predictions import LEVEL, Test, counted, tabled
from doctools.topics import Drawn
from gatescope.analysis.gating.conclusion import scores
from gatescope.people.costs.contrasts import MAIN_COSTS
from gatescope.people.likeness.candidates import BASELINE, MODEL, UNTRAINED, baseline_label
from gatescope.people.likeness.controls import NOISE
from gatescope.people.likeness.sample import is_like
from gatescope.reports.phrases import count
from gatescope.statistics.seeds import difference, rank_correlation
from gatescope.store.results import read_results

Tables = dict[str, pd.DataFrame]
_MEASURES = {
    "rt": "likeness to times",
    "rt_added": "added",
    "errors": "likeness to errors",
    "errors_added": "added",
}
_MOST_ADDED, _SOLVED_FROM = 0.02, 0.99


def drawn() -> Drawn:
    tables, more = likeness_tables("people"), likeness_tables("people-gating")
    return {
        "likeness": _likeness(tables, more),
        "predictions": tabled([*_predictions(tables), _gating(more)]),
        "controls": _controls(tables["controls"]),
    }


def points(tables: Tables, measure: str) -> pd.DataFrame:
    """A row for each kind of network at each epoch."""
    rows = tables["likeness"][tables["likeness"]["measure"] == measure]
    return rows.merge(tables["models"][["model", "setting", "epoch", "accuracy"]])


def _shown(tables: Tables) -> pd.DataFrame:
    """Each kind untrained, where it adds most for times and for errors, and at its end."""
    found = points(tables, "rt_added")
    found["errors"] = points(tables, "errors_added")["value"]
    trained = found[found["kind"] == MODEL].groupby("setting")
    chosen = trained[["value", "errors", "epoch"]].idxmax().to_numpy().ravel()
    return found[(found["kind"] == UNTRAINED) | found.index.isin(chosen)]


def _likeness(tables: Tables, more: Tables) -> str:
    label = f"{len(more['seeds'])} more Transformers, epoch 32"
    table = pd.concat(
        [tables["likeness"], more["likeness"].query("kind == @MODEL").assign(model=label)]
    )
    cells = {(row.model, row.measure): markdown.interval(row, 2) for row in table.itertuples()}
    ceilings = table.groupby("measure")["ceiling"].first()
    names = {row.model: markdown.percent(row.accuracy) for row in _shown(tables).itertuples()}
    names[label] = markdown.percent(more["seeds"]["accuracy"].mean())
    names |= dict.fromkeys(table.loc[table["kind"] == BASELINE, "model"], "")
    rows = [
        [name, right, *(cells.get((name, m), "") for m in _MEASURES)]
        for name, right in names.items()
    ]
    rows.append(["noise ceiling", "", *(f"{ceilings[m]:.2f}" for m in _MEASURES)])
    return markdown.table(["model", "accuracy", *_MEASURES.values()], rows)


def _best(found: pd.DataFrame, digits: int = 2) -> str:
    best = found.loc[found["value"].idxmax()]
    return f"{best['model']}: {markdown.interval(best, digits)}"


def _predictions(tables: Tables) -> Iterator[Test]:
    times, added = points(tables, "rt"), points(tables, "rt_added")
    alike = is_like(times.loc[times["kind"] == MODEL, "widened_low"])
    predicted = f"some trained point is above 0, corrected for {len(times)} comparisons"
    yield Test(predicted, f"{counted(alike)} are", None, alike.any())
    values = tables["likeness"].set_index(["model", "measure"])["value"]
    cells = values[baseline_label("eight cells"), "rt"]
    yield Test(
        "none does as well as the eight cells",
        f"the best is {_best(times)}",
        None,
        times["value"].max() < cells,
    )
    peaks = times.loc[times.groupby("setting", sort=False)["value"].idxmax()]
    yield Test(
        "likeness peaks before training ends",
        "at epoch " + ", ".join(f"{row.epoch:g} ({row.setting})" for row in peaks.itertuples()),
        None,
        (peaks["epoch"] < times["epoch"].max()).sum() >= 3,
    )
    best = times.loc[times["value"].idxmax()]
    yield Test("the LSTM has the best point", best["model"], None, best["setting"] == "LSTM")
    yield Test(
        f"none adds {_MOST_ADDED} to the baselines",
        f"the most is {_best(added, 3)}",
        None,
        added["value"].max() < _MOST_ADDED,
    )
    costs = tables["margin-costs"]
    signs = (costs["high"] < 0).groupby(costs["model"]).sum()
    yield Test(
        "none shows all four costs",
        f"the most is {count(signs.max(), 'cost')}",
        None,
        signs.max() < len(MAIN_COSTS),
    )


def _gating(more: Tables) -> Test:
    tables = read_results(RESULTS / "people-gating").tables
    audit = tables["audit"].query("measure == 'input_gating'")
    seeds = (
        more["seeds"]
        .merge(tables["runs"][["seed", "dev_accuracy"]])
        .merge(audit[["seed", "verdict"]].assign(score=scores(audit)))
        .query(f"dev_accuracy >= {_SOLVED_FROM}")
    )
    gates, times = seeds["verdict"].isin(["gates", "partly gates"]), seeds["rt"].to_numpy()
    gap, p = difference(times[gates], times[~gates])
    rho, _ = rank_correlation(seeds["score"].to_numpy(), times)
    found = (
        f"the {gates.sum()} that gate or partly gate, less the other {(~gates).sum()}: "
        f"{markdown.interval(gap, 2)}; rank correlation with gating {markdown.interval(rho, 2)}"
    )
    return Test("a Transformer with an input gate is no more like people", found, p, p >= LEVEL)


def _controls(controls: pd.DataFrame) -> str:
    def tally(sets: pd.DataFrame, wanted: str = "right") -> tuple[str, int]:
        return counted(sets["outcome"] == wanted), sum(sets["outcome"] == "wrong")

    noise, one = controls["source"] == NOISE, controls["seed"].notna()
    picked = controls["best_model"][one]
    own_kind = picked == controls["source"][one]
    other_kind = picked.notna() & ~own_kind
    rows = [
        ["one network", "that network", *tally(controls[one])],
        ["one network", "its kind, as a mean over seeds", counted(own_kind), other_kind.sum()],
        ["one kind, a seed for each person", "that kind", *tally(controls[~one & ~noise])],
        [NOISE, "none", *tally(controls[noise], "none")],
    ]
    header = ["people made from", "should pick", "sets that do", "that pick a wrong one"]
    return markdown.table(header, rows)
