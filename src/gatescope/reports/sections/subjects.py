"""Kinds of subject side by side: how they learn, what they write and read, and what they hold."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from gatescope.analysis.dynamics.learning import CRITERION, RISE
from gatescope.analysis.dynamics.side_by_side import side_by_side
from gatescope.analysis.representations.traffic import TASK
from gatescope.findings.results import Results
from gatescope.reports.blocks import Block, Cell, Plot, Row, Section, Table, Text
from gatescope.reports.figures.decoding import decoding
from gatescope.reports.figures.traffic import traffic
from gatescope.reports.phrases import estimate, listing, percent, proportion, words
from gatescope.statistics.seeds import UNIT, seed_mean

_MOST_DRAWN = 6
_MOST_ABREAST = 4  # settings in a table that fits the page
_NOTE = (
    f"Intervals are over seeds. Trials to {CRITERION:.0%} is a median in which a seed that never "
    "got there counts as last; n/a falls among such seeds. The "
    f"rise is the time to close from {RISE[0]:.0%} to {RISE[1]:.0%} of the gap between the best "
    "baseline and 100%, as a share of the time until it was over: lower is sharper."
)
_LURES = "Lures: how often each setting's models err on them."
_LESIONS = "Lesions: how well each setting's models do with one part switched off."
# A run's status also speaks of a criterion, but of another: the one at which training stops.
_PLAIN_TITLES = {
    "reached_criterion": f"Share of seeds that ever scored {CRITERION:.0%} on dev",
    "trials_to_criterion": f"Trials to {CRITERION:.0%} on dev",
}


def section(results: Results) -> Section | None:
    tables, drawn = results.tables, list(results.analysed)[:_MOST_DRAWN]
    blocks: list[Block] = [*_tables(side_by_side(tables))] if "learning" in tables else []
    if "lures" in tables and "learning" not in tables:
        blocks += Text(_LURES), _means(tables["lures"], "measure", "Mean error rate")
    if "traffic" in tables and len(rows := analysed_traffic(results)):
        shown = rows["subject"].nunique() - 1
        key = "One test sequence, with the task at the top, and then each setting's analysed model."
        key += f" Only {shown} of the settings are drawn." * (shown < len(results.analysed))
        blocks.append(Plot.of("traffic", partial(traffic, rows), rows, _writing(rows), key))
    if "decode" in tables and len(rows := tables["decode"].query("setting in @drawn")):
        key = (
            "What a linear decoder reads from each site, at the token of the answer's query. "
            f"Means over seeds, for {len(drawn)} of {len(results.analysed)} settings."
        )
        blocks.append(Plot.of("decoding", partial(decoding, rows), rows, _best_sites(rows), key))
    if "lesions" in tables:
        lesions = tables["lesions"].query("register == 'all'")
        blocks += Text(_LESIONS), _means(lesions, "lesion", "Mean accuracy after a lesion")
    return Section("subjects", "Side by side", blocks) if blocks else None


def _means(table: pd.DataFrame, by: str, heading: str) -> Table:
    rows = [
        Row([setting, name, estimate(seed_mean(own["value"].dropna().to_numpy(), UNIT), percent)])
        for (setting, name), own in table.groupby(["setting", by], sort=False)
    ]
    return Table(["Setting", by.capitalize(), heading], rows, "Intervals are over seeds.")


def _writing(rows: pd.DataFrame) -> str:
    most = rows.groupby(["subject", "trial"], sort=False)["written"].max()
    counts = (most > 0.5).groupby("subject", sort=False).sum()
    clauses = [f"{name} writes on {n}" for name, n in counts.drop(TASK).items()]
    return (
        f"The task writes to memory on {counts[TASK]} of these {rows['trial'].nunique()} trials. "
        f"Of the models, {listing(clauses)}."
    )


def _best_sites(rows: pd.DataFrame) -> str:
    means = (
        rows[rows["variable"] == "contents"]
        .groupby(["setting", "site"], sort=False)["value"]
        .mean()
        .dropna()
    )
    best = means.groupby("setting", sort=False).idxmax()
    clauses = [f"{site} in {name} ({percent(means[name, site], 0)})" for name, site in best]
    return f"The contents are read best from {listing(clauses or ['no site'])}."


def analysed_traffic(results: Results) -> pd.DataFrame:
    """The analysed seeds of the first settings that saw the same sequence as the very first."""
    table = results.tables["traffic"]
    table = table[table["seed"] == table["setting"].map(results.analysed)]
    groups = [rows for _, rows in table.groupby("setting", sort=False)]
    if not groups:
        return table
    texts = [rows.groupby("trial")["text"].first() for rows in groups]
    alike = [rows for rows, text in zip(groups, texts, strict=True) if text.equals(texts[0])]
    own = [rows[rows["subject"] != TASK] for rows in alike]
    own = [rows.assign(subject=rows["setting"].replace(TASK, f"setting {TASK}")) for rows in own]
    return pd.concat([alike[0][alike[0]["subject"] == TASK], *own[:_MOST_DRAWN]])


def title(measure: str) -> str:
    if measure.startswith("lure"):
        return f"Errors on a {measure}"
    return "Rise (lower is sharper)" if measure == "rise" else words(measure).capitalize()


def formatter(measure: str) -> Callable[[float], str]:
    if measure == "trials_to_criterion":
        return lambda trials: "n/a" if pd.isna(trials) else f"{float(f'{trials:.3g}'):,.0f}"
    return percent if measure == "accuracy" or measure.startswith("lure") else proportion


def _tables(found: pd.DataFrame) -> list[Table]:
    groups = found.groupby(pd.factorize(found["setting"])[0] // _MOST_ABREAST)
    return [_table(rows, _NOTE * int(index == groups.ngroups - 1)) for index, rows in groups]


def _table(found: pd.DataFrame, note: str) -> Table:
    labels, rows = list(found["setting"].unique()), []
    for measure, each in found.groupby("measure", sort=False):
        cells = {row.setting: estimate(row, formatter(measure)) for row in each.itertuples()}
        name = _PLAIN_TITLES.get(measure) or title(measure)
        rows.append(Row([name, *(cells.get(label, Cell("n/a")) for label in labels)]))
    return Table(["Measure", *labels], rows, note)
