"""A Transformer beside an LSTM and the PBWM-like model, from the committed results."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from doctools import markdown
from doctools.collect import RESULTS
from doctools.seeds import MARKERS
from doctools.topics import Drawn
from gatescope.analysis.dynamics.learning import side_by_side
from gatescope.findings.results import Results
from gatescope.reports.figures.traffic import traffic
from gatescope.reports.phrases import percent, span
from gatescope.reports.sections.subjects import analysed_traffic, formatter, title
from gatescope.statistics.seeds import UNIT, seed_mean
from gatescope.store.results import read_results

_LOADED = {
    "Transformer": "Transformer",
    "LSTM": "LSTM",
    "PBWM-like": "PBWM-like,registers=3,stripes=4",
}


def drawn() -> Drawn:
    names = "brain", "brain-capacity", "brain-lesions"
    main, capacity, lesions = (read_results(RESULTS / name) for name in names)
    return {
        "comparison": _comparison(main, capacity),
        "stripes": _stripes(capacity),
        "learning_lesions": _learning_lesions(lesions),
        "stripe_lesions": _stripe_lesions(main),
        "brain-traffic": traffic(analysed_traffic(main)),
    }


def _interval(found: Any, show: Callable[[float], str]) -> str:
    value, low, high = (
        "past the cap" if pd.isna(x) else show(x) for x in (found.value, found.low, found.high)
    )
    return value if pd.isna(found.low) else f"{value} [{low}, {high}]"


def _cell(row: Any) -> str:
    if row.measure == "reached_criterion":
        return f"{round(row.value * row.n)} of {row.n}"
    if row.measure in ("trials_to_criterion", "rise"):
        return _interval(row, formatter(row.measure))
    return markdown.percents(row, 0 if row.measure in MARKERS else 2)


def _column(results: Results, label: str) -> dict[str, str]:
    """One setting's cells, by the titles of their rows."""
    tables, cells = results.of_setting(label), {}
    for row in side_by_side(tables).itertuples():
        cells[title(row.measure)] = _cell(row)
    assert results.study
    sequences = results.study["epochs"] * results.settings[label]["training"]["sequences"]
    cells["Cap, in trials"] = f"{sequences * tables['learning']['trials_per_sequence'].max():,.0f}"
    if "audit" in tables:
        for name, rows in tables["audit"].dropna(subset="whole").groupby("measure", sort=False):
            whole = seed_mean(rows["whole"].to_numpy(), UNIT)
            cells[f"{title(name)}, whole gate"] = markdown.percents(whole)
        verdicts = tables["audit"].groupby("seed")["verdict"].first()
        cells["Seeds that gate"] = f"{(verdicts == 'gates').sum()} of {len(verdicts)}"
    return cells


def _comparison(main: Results, capacity: Results) -> str:
    columns = []
    for label, loaded in _LOADED.items():
        heavier = _column(capacity, loaded)
        names = "Accuracy", "Reached criterion", "Cap, in trials"
        columns.append(
            _column(main, label) | {f"3 registers: {n.lower()}": heavier[n] for n in names}
        )
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    return markdown.table(["", *_LOADED], rows)


def _stripes(capacity: Results) -> str:
    cells: dict[int, dict[int, str]] = {}
    for label, setting in capacity.settings.items():
        if stripes := setting["model"].get("stripes"):
            found = _column(capacity, label)
            text = f"{found['Reached criterion']}; {found['Accuracy']}"
            cells.setdefault(stripes, {})[setting["task"]["registers"]] = text
    header = ["stripes", *(f"{n} registers" for n in next(iter(cells.values())))]
    return markdown.table(header, ([stripes, *row.values()] for stripes, row in cells.items()))


def _learning_lesions(lesions: Results) -> str:
    cells: dict[str, dict[str, str]] = {}
    for label, runs in lesions.tables["runs"].groupby("setting", sort=False):
        reached = f"{(runs['status'] == 'reached criterion').sum()} of {len(runs)}"
        row = cells.setdefault(label.partition(",")[0].replace("-", " "), {})
        row[lesions.settings[label]["task"]["name"]] = (
            f"{reached}; {span(runs['accuracy'], percent)}"
        )
    return markdown.table(
        ["lesion before learning", *cells["intact"]],
        ([name, *row.values()] for name, row in cells.items()),
    )


def _stripe_lesions(main: Results) -> str:
    table = main.of_setting("PBWM-like")["lesions"]
    table = table[~table["lesion"].str.startswith("stripe") & (table["register"] != "all")]
    rows = [
        [
            lesion if lesion == "none" else f"the stripes {lesion}",
            found["seed"].nunique(),
            *(
                markdown.percents(seed_mean(x.to_numpy(), UNIT), 1)
                for _, x in found.groupby("register")["value"]
            ),
        ]
        for lesion, found in table.groupby("lesion", sort=False)
    ]
    return markdown.table(
        ["lesion", "seeds", *(f"accuracy on {r}" for r in table["register"].unique())], rows
    )
