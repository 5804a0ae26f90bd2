"""Kinds of subject side by side: how they learn, what they write and read, and what they hold."""

from collections.abc import Callable, Iterator

import pandas as pd

from gatescope.analysis.dynamics.learning import CRITERION, RISE, side_by_side
from gatescope.analysis.representations.traffic import TASK
from gatescope.findings.results import Results
from gatescope.reports.blocks import Block, Plot, Row, Table, Text, crossed, section
from gatescope.reports.figures.grids import decoding
from gatescope.reports.figures.traffic import traffic
from gatescope.reports.phrases import estimate, heading, listing, mean, percent, proportion

_MOST_DRAWN = 6
_MOST_ABREAST = 4  # settings in a table that fits the page
_NOTE = (
    f"Intervals are over seeds. Trials to {CRITERION:.0%} is a median in which a seed that never "
    "got there counts as last; n/a falls among such seeds. The "
    f"rise is the time to close from {RISE[0]:.0%} to {RISE[1]:.0%} of the gap between the best "
    "baseline and 100%, as a share of the time until it was over: lower is sharper. A lure is a "
    "trial whose symbol suggests a wrong answer. Markers are patched at their own tokens alone."
)
# A run's status also speaks of a criterion, but of another: the one at which training stops.
_PLAIN_TITLES = {
    "reached_criterion": f"Share of seeds that ever scored {CRITERION:.0%} on dev",
    "trials_to_criterion": f"Trials to {CRITERION:.0%} on dev",
}


@section("subjects", "Side by side")
def subjects(results: Results) -> Iterator[Block]:
    tables, drawn = results.tables, list(results.analysed)[:_MOST_DRAWN]
    if "learning" in tables:
        yield from _learning(side_by_side(tables))
    elif "lures" in tables:
        yield Text("How often each setting's models err on lures, which suggest a wrong answer.")
        yield _means(tables["lures"], "measure", "Mean error rate")
    if "traffic" in tables and len(rows := analysed_traffic(results)):
        key = "One test sequence, with the task at the top, and then each setting's best on dev."
        if (shown := rows["subject"].nunique() - 1) < len(results.analysed):
            key += f" Only {shown} of the settings are drawn."
        yield Plot("traffic", traffic, rows, _writing(rows), key)
    if "decode" in tables and len(rows := tables["decode"].query("setting in @drawn")):
        key = (
            "What a linear decoder reads from each site, at the token of the answer's query. "
            f"Means over seeds, for {len(drawn)} of {len(results.analysed)} settings."
        )
        yield Plot("decoding", decoding, rows, _best_sites(rows), key)
    if "lesions" in tables:
        lesions = tables["lesions"].query("register == 'all'")
        yield Text("Lesions: how well each setting's models do with one part switched off.")
        yield _means(lesions, "lesion", "Mean accuracy after a lesion")


def _learning(found: pd.DataFrame) -> Iterator[Table]:
    groups = found.groupby(pd.factorize(found["setting"])[0] // _MOST_ABREAST)
    for index, rows in groups:
        cells = [estimate(row, formatter(row.measure)) for row in rows.itertuples()]
        titles = [_PLAIN_TITLES.get(name, title(name)) for name in rows["measure"]]
        note = _NOTE if index == groups.ngroups - 1 else ""
        yield Table.of(*crossed("Measure", titles, rows["setting"], cells), note=note)


def _means(table: pd.DataFrame, by: str, title: str) -> Table:
    groups = table.groupby(["setting", by], sort=False)["value"]
    rows = [Row([setting, name, mean(values, percent)]) for (setting, name), values in groups]
    return Table(["Setting", by.capitalize(), title], rows, "Intervals are over seeds.")


def _writing(rows: pd.DataFrame) -> str:
    most = rows.groupby(["subject", "trial"], sort=False)["written"].max()
    counts = (most > 0.5).groupby("subject", sort=False).sum()
    clauses = [f"{name} writes on {n}" for name, n in counts.drop(TASK).items()]
    return (
        f"The task writes to memory on {counts[TASK]} of these {rows['trial'].nunique()} trials. "
        f"Of the models, {listing(clauses)}."
    )


def _best_sites(rows: pd.DataFrame) -> str:
    contents = rows[rows["variable"] == "contents"]
    means = contents.groupby(["setting", "site"], sort=False)["value"].mean().dropna()
    best = means.groupby("setting", sort=False).idxmax()
    clauses = [f"{site} in {name} ({percent(means[name, site], 0)})" for name, site in best]
    return f"The contents are read best from {listing(clauses or ['no site'])}."


def analysed_traffic(results: Results) -> pd.DataFrame:
    """The analysed seeds of the first settings that saw the same sequence as the very first."""
    table = results.tables["traffic"]
    table = table[table["seed"] == table["setting"].map(results.analysed)]
    # A model that defines no traffic has the task's rows alone.
    groups = [rows for _, rows in table.groupby("setting", sort=False)]
    groups = [rows for rows in groups if (rows["subject"] != TASK).any()]
    if not groups:
        return table[:0]
    texts = [rows.groupby("trial")["text"].first() for rows in groups]
    alike = [rows for rows, text in zip(groups, texts, strict=True) if text.equals(texts[0])]
    own = [rows[rows["subject"] != TASK] for rows in alike]
    own = [rows.assign(subject=rows["setting"].replace(TASK, f"setting {TASK}")) for rows in own]
    return pd.concat([alike[0][alike[0]["subject"] == TASK], *own[:_MOST_DRAWN]])


def title(measure: str) -> str:
    if measure.startswith("lure"):
        return f"Errors on a {measure}"
    return "Rise (lower is sharper)" if measure == "rise" else heading(measure)


def formatter(measure: str) -> Callable[[float], str]:
    if measure == "trials_to_criterion":
        return lambda trials: "n/a" if pd.isna(trials) else f"{float(f'{trials:.3g}'):,.0f}"
    return percent if measure == "accuracy" or measure.startswith("lure") else proportion
