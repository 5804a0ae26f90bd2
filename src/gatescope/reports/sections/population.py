"""How the seeds differ in the claims that they meet, and which of them is shown up close."""

from functools import partial

from gatescope.paper import wording
from gatescope.paper.seeds import KINDS
from gatescope.reports import figures
from gatescope.reports.blocks import Plot, Section, Text
from gatescope.reports.view import View


def section(view: View) -> Section | None:
    if (seeds := view.tables.get("seeds")) is None or len(seeds) < 2:
        return None
    kinds = [f"“{kind}”: {says}." for kind, says in KINDS.items() if kind in set(seeds["kind"])]
    key = " ".join(["Each column is a seed, and a coloured cell is true of it.", *kinds])
    draw = partial(figures.population, seeds)
    plot = Plot.of("population", draw, seeds, wording.population(seeds), key)
    return Section("population", "Claims, seed by seed", [plot])


def featured(view: View) -> Section | None:
    return Section("featured", "Which seed", [Text(view.why_featured)]) if view.claims else None
