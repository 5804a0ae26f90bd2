"""How long the plateau lasts in each setting, as after a head start."""

from functools import partial

from gatescope.analysis.dynamics.plateau import median_ends
from gatescope.findings.results import Results
from gatescope.reports.blocks import Plot, Row, Section, Table
from gatescope.reports.figures.plateaus import plateau_ends
from gatescope.reports.phrases import estimate, fixed, listing

_KEY = (
    "The plateau ends when the training loss first falls below a fifth of that of knowing only "
    "the answers' base rates. A run that stopped before then counts as the latest."
)


def section(results: Results) -> Section | None:
    if (table := results.tables.get("plateau")) is None:
        return None
    medians = median_ends(table)
    ranked = [
        f"{fixed(r.value)} ({r.setting})"
        for r in medians.dropna(subset="value").sort_values("value").itertuples()
    ]
    finding = "In every setting, half of the runs or more never left the plateau."
    if ranked:
        extremes = " to ".join(dict.fromkeys([ranked[0], ranked[-1]]))
        finding = f"The plateau's median end, in epochs, is {extremes}."
        if never := list(medians.loc[medians["value"].isna(), "setting"]):
            finding += f" Half of the runs or more never left it in {listing(never)}."
    rows = [
        Row([r.setting, estimate(r, fixed), f"{r.censored} of {r.n}"]) for r in medians.itertuples()
    ]
    blocks = (
        Plot.of("plateaus", partial(plateau_ends, table), table, finding, _KEY),
        Table(["Setting", "Median end, in epochs", "Seeds that never left it"], rows),
    )
    return Section("plateaus", "The length of the plateau", blocks)
