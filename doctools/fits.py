"""The study of fits: its rows as one for each fit, and the tests that it wrote down."""

from collections.abc import Iterator

import pandas as pd

from doctools.markdown import interval
from doctools.predictions import Test, counted, every
from gatescope.people.costs.contrasts import MAIN_COSTS

KINDS = {
    "leaky-gate": "leaky gate",
    "lstm": "LSTM",
    "transformer": "Transformer",
    "ssm": "state-space",
}
OF_CEILING, LIKE_PEOPLE_FROM, NEARLY_ALL = 0.95, 0.85, 0.9
OWN = "ms", "spread", "time_factor", "odds_factor"
DEFAULT, READABLE = "lstm 32 0", "leaky-gate 0 0"


def of_job(rows: pd.DataFrame, job: str) -> pd.DataFrame:
    return rows[rows["job"] == job].set_index("measure")


def by_fit(rows: pd.DataFrame) -> pd.DataFrame:
    """A row for each fit to the real people, and a column for each measure."""
    rows = rows[rows["kind"].isin(list(KINDS))]
    keys = ["kind", "size", "seed"]
    values, lows = (rows.pivot(index=keys, columns="measure", values=v) for v in ("value", "low"))
    fits = values.assign(
        ceiling=rows[rows["measure"] == "rt"].set_index(keys)["ceiling"],
        verdict=(verdicts := rows.dropna(subset="verdict").set_index(keys)["verdict"]),
        gates=verdicts == "gates",
        all_costs=(lows[[f"cost {name}" for name in MAIN_COSTS]] > 0).all(axis=1),
    )
    return fits.reindex(list(KINDS), level="kind").reset_index()


def of_kinds(fits: pd.DataFrame) -> Iterator[Test]:
    sizes = fits.groupby(["kind", "size"], sort=False)[["rt", "ceiling", "weights"]].mean()
    reached = sizes[sizes["rt"] >= OF_CEILING * sizes["ceiling"]]
    least = reached["weights"].groupby("kind").min().sort_values()
    found = ", ".join(f"{KINDS[kind]} {count:,.0f}" for kind, count in least.items())
    said = "the LSTM reaches the ceiling with the fewest weights"
    yield Test(said, found or "none reaches it", None, list(least.index[:1]) == ["lstm"])
    best = f"its best size scores {sizes['rt']['transformer'].max():.2f}"
    yield Test("the Transformer does not reach it", best, None, "transformer" not in least)
    alike = fits[fits["rt"] >= LIKE_PEOPLE_FROM]
    shares = {"fits that behave like people gate": alike["gates"]}
    shares["they show all four costs"] = alike["all_costs"]
    for cost in "closing", "opening":
        under_half = alike[f"{cost} through the gate"] < alike[f"{cost} whole"] / 2
        shares[f"under half of their {cost} cost comes through the gate"] = under_half
    for said, flags in shares.items():
        yield Test(said, counted(flags), None, flags.mean() >= NEARLY_ALL)


def of_sessions(rows: pd.DataFrame) -> Iterator[Test]:
    repeats = of_job(rows, DEFAULT).loc[[f"retest {name}" for name in OWN]].set_axis(list(OWN))
    found = ", ".join(f"`{row.Index}` {interval(row, 2)}" for row in repeats.itertuples())
    held = (repeats["low"] > 0).all() and repeats["value"].idxmax() == "ms"
    yield Test(
        "a person's parameters repeat in their second session, speed best", found, None, held
    )


def of_controls(rows: pd.DataFrame) -> Iterator[Test]:
    covered = rows.loc[rows["measure"] == "covered", "value"]
    found = f"{covered.mean():.0%} of the intervals hold the truth, in {len(covered)} sets"
    yield Test(
        "the leaky gate's parameters are recovered", found, None, covered.mean() >= NEARLY_ALL
    )
    losses = rows[rows["kind"].isin(["from-leaky-gate", "from-lstm"]) & (rows["measure"] == "loss")]
    both = losses.pivot(index=["kind", "seed"], columns="fitted", values="value").dropna()
    own = "from-" + both.idxmin(axis=1) == both.index.get_level_values("kind")
    yield every("people made from the leaky gate or the LSTM are fitted best by that kind", own)
    noise = rows[(rows["kind"] == "from-noise") & (rows["measure"] == "rt")]
    yield every("neither kind's fit to shuffled people is surely above 0", noise["low"] <= 1e-9)
