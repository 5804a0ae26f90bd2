"""Several settings, side by side."""

from gatescope.reports import figures
from gatescope.reports.blocks import Block, Plot, Row, Section, Table
from gatescope.reports.measures import gating_table
from gatescope.reports.phrases import percent, span
from gatescope.reports.sections import gating
from gatescope.reports.view import View, views
from gatescope.studies.results import Results
from gatescope.studies.verdicts import REPLICATED
from gatescope.studies.wording import number


def section(results: Results) -> Section | None:
    settings = views(results)
    if len(settings) < 2:
        return None
    found = [_measures(view) for view in settings]
    columns = [name for name in found[0] if any(each[name] for each in found)]
    blocks: list[Block] = [
        Table(columns, [Row([each[name] or "n/a" for name in columns]) for each in found])
    ]
    runs = results.tables["runs"]
    if means := {view.label: view.accuracy.mean() for view in settings if len(view.accuracy)}:
        figure = figures.accuracy_by_setting(runs)
        blocks.append(Plot("settings", figure, runs, _finding(means), "Each point is a seed."))
    if len(table := gating_table(results.tables)):
        figure = figures.accuracy_against_gating(results.tables)
        key = "Each point is a seed, measured on test; the finding pools the settings."
        blocks.append(Plot("gating", figure, table, gating.finding(table), key))
    return Section("comparison", "The settings compared", blocks)


def _measures(view: View) -> dict[str, str]:
    """An empty text stands for what was not measured."""
    scored, gates = not view.accuracy.empty, gating_table(view.tables)["gating"]
    verdicts = list(view.audit_verdicts.values())
    held = sum(claim["verdict"] == REPLICATED for claim in view.claims)
    return {
        "Setting": view.label,
        "Seeds": str(len(view.runs)),
        "Failed": str(len(view.runs) - len(view.accuracy)),
        "100% on test": str(view.perfect),
        "Mean accuracy": percent(view.accuracy.mean()) if scored else "",
        "Range": span(view.accuracy, percent) if scored else "",
        "Mean gating": number(gates.mean()) if len(gates) else "",
        "Seeds that gate": str(verdicts.count("gates")) if verdicts else "",
        "Claims replicated": f"{held} of {len(view.claims)}" if view.claims else "",
    }


def _finding(means: dict[str, float]) -> str:
    lowest, *_, highest = sorted(means, key=means.__getitem__) * 2
    if means[lowest] == means[highest]:
        return f"Mean test accuracy is {percent(means[lowest])} in every setting that was scored."
    return (
        f"Mean test accuracy runs from {percent(means[lowest])} ({lowest}) "
        f"to {percent(means[highest])} ({highest})."
    )
