"""The tests that the study files on the paper wrote down before they ran."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from scipy.stats import fisher_exact

from doctools.markdown import interval, table
from doctools.seeds import GATES, searches
from gatescope.findings.results import Results
from gatescope.paper.claims import NEARLY_ALWAYS
from gatescope.paper.seeds import MARKERS
from gatescope.paper.solution import SEARCHES_FROM
from gatescope.paper.verdicts import NOT_REPLICATED, REPLICATED, holds_in
from gatescope.statistics.seeds import rank_correlation

LEVEL = 0.05
_PASS = "score 95% in all three patches"


class Test(NamedTuple):
    predicted: str
    found: str
    p: float | None
    held: bool


def trend(predicted: str, x: pd.Series, y: pd.Series, sign: int) -> Test:
    known = y.notna()
    rho, p = rank_correlation(x[known].to_numpy(float), y[known].to_numpy(float))
    found = f"rank correlation {interval(rho, 2)} over {rho.n} seeds"
    return Test(predicted, found, p, bool(rho.value * sign > 0 and p < LEVEL))


def difference(predicted: str, first: pd.Series, second: pd.Series, sign: int) -> Test:
    """Two groups' shares. `sign` is that of the first less the second."""
    p = float(fisher_exact([[each.sum(), (~each).sum()] for each in (first, second)]).pvalue)
    found = " against ".join(map(counted, (first, second)))
    return Test(predicted, found, p, bool((first.mean() - second.mean()) * sign > 0 and p < LEVEL))


def every(predicted: str, flags: pd.Series) -> Test:
    return Test(predicted, counted(flags), None, bool(len(flags) and flags.all()))


def counted(flags: pd.Series) -> str:
    return f"{flags.sum()} of {len(flags)}"


def of_verdicts(said: str, results: Results, verdict: str, *ids: str) -> Iterator[Test]:
    for claim in (each for each in results.claims if each["id"] in ids):
        found = ", holds in ".join(filter(None, [claim["verdict"], holds_in(claim)[0]]))
        yield Test(
            f"{said}, `{claim['id']}` is {verdict}", found, None, claim["verdict"] == verdict
        )


def of_full(cited: Results, control: Results) -> Iterator[Test]:
    held = "perfect-model", "layer0-own-trial", *GATES, "seed-spread", "gating-tracks-accuracy"
    yield from of_verdicts("with sinusoids", cited, REPLICATED, *held)
    failing = "new-content", "query-ignores-instruction", "phase-transition"
    yield from of_verdicts("with sinusoids", cited, NOT_REPLICATED, *failing)
    first, second = map(_flags, (cited, control))
    for name in first.columns.drop("perfect"):
        yield difference(f"of all seeds, more with sinusoids {name}", first[name], second[name], 1)
    ours, theirs = (each.loc[each["perfect"], _PASS] for each in (first, second))
    test = difference(
        f"of the perfect seeds, no more or fewer with sinusoids {_PASS}", ours, theirs, 1
    )
    yield test._replace(held=bool(test.p and test.p >= LEVEL))


def _flags(results: Results) -> pd.DataFrame:
    seeds = results.tables["seeds"].set_index("seed")
    variation = results.tables["evidence"].query(
        "reading == 'default' and measure == 'symbol_variation'"
    )
    return pd.DataFrame(
        {
            "perfect": seeds["perfect"],
            "meet `layer0-own-trial`": seeds["layer0-own-trial"],
            _PASS: (seeds[MARKERS] >= NEARLY_ALWAYS).all(axis=1),
            "have a `symbol_variation` of 0.25 at most": variation.set_index("seed")["value"]
            <= 0.25,
        }
    )


def of_short(cited: Results, control: Results) -> Iterator[Test]:
    yield from of_verdicts("with sinusoids", cited, REPLICATED, *GATES)
    yield from of_verdicts("with learned positions", control, NOT_REPLICATED, "input-gating")
    first, second = (
        each.tables["seeds"].query("perfect")["input-gating"] for each in (cited, control)
    )
    yield difference("`input-gating` holds in more perfect seeds with sinusoids", first, second, 1)


def of_the_pool(pooled: pd.DataFrame, fixed: pd.DataFrame) -> Iterator[Test]:
    yield difference("fewer seeds are perfect", pooled["perfect"], fixed["perfect"], -1)
    first, second = (each.loc[each["perfect"], "passes"] for each in (pooled, fixed))
    yield difference("more of the perfect ones pass the narrow patches", first, second, 1)


def of_the_dose(seeds: pd.DataFrame) -> Iterator[Test]:
    yield trend("fewer seeds become perfect", seeds["pool"], seeds["perfect"], -1)
    perfect = seeds[seeds["perfect"]]
    for predicted, measure, sign in (
        ("more of the perfect ones pass the narrow patches", "passes", 1),
        ("their stores spill less", "spill", -1),
        ("their heads divide the symbols less", "symbol_split", -1),
        ("layer 0 copies the symbol less", "symbol_copied", -1),
    ):
        yield trend(predicted, perfect["pool"], perfect[measure], sign)
    gates = perfect.loc[perfect["pool"] == seeds["pool"].max(), "passes"]
    yield every("at 50, every perfect seed passes the narrow patches", gates)


def of_creeping(seeds: pd.DataFrame) -> Iterator[Test]:
    learnt = seeds[seeds["learnt"]]
    accuracy, lost = learnt["accuracy"], learnt["accuracy"] - learnt["accuracy_without_answers"]
    yield trend("better seeds search less", accuracy, learnt["symbol_searched"], -1)
    yield trend("they lose less to shuffled answers", accuracy, lost, -1)
    searched = seeds.loc[seeds["perfect"], "symbol_searched"]
    yield every("every perfect seed does without searching", searched < SEARCHES_FROM)


def of_hidden_answers(hidden: pd.DataFrame, dose: pd.DataFrame) -> Iterator[Test]:
    shown = dose[dose["pool"].isin(hidden["pool"])]
    yield difference("fewer of the seeds that learn search", searches(hidden), searches(shown), -1)


def of_studies(tests: Mapping[str, Iterable[Test]]) -> str:
    """One table of several studies' tests, each under its study's name."""
    return tabled(
        test._replace(predicted=f"`{name}`: {test.predicted}")
        for name, own in tests.items()
        for test in own
    )


def tabled(tests: Iterable[Test]) -> str:
    def shown(p: float | None) -> str:
        return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"

    rows = ([t.predicted, t.found, shown(t.p), "**yes**" if t.held else "no"] for t in tests)
    return table(["prediction", "found", "p", "held"], rows)
