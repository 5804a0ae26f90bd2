"""What happens during training: the paper's Fig. 4, a user's measures, plateaus and jumps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import pandas as pd

from gatescope.analysis.dynamics.plateau import median_ends
from gatescope.analysis.dynamics.transitions import HALFWAY
from gatescope.analysis.gating.tracking import OWN
from gatescope.findings.results import Results
from gatescope.paper.claims import GATES
from gatescope.reports.blocks import NARROW, WIDTH, Block, Plot, Table, Text, section
from gatescope.reports.figures.curves import (
    MOST_DRAWN,
    figure4,
    jumps,
    own_measures,
    tracked_markers,
)
from gatescope.reports.figures.scores import plateau_ends
from gatescope.reports.phrases import (
    count,
    estimates,
    fixed,
    heading,
    listing,
    sentence,
    significant,
    span,
    words,
)
from gatescope.reports.view import View
from gatescope.statistics.bootstrap import FEWEST_GROUPS

MOST_PANELS = 12


@section("training", "Training", needs="curves", in_paper="Fig. 4")
def training(view: View, curves: pd.DataFrame) -> Iterator[Block]:
    curves = curves.dropna(axis=1, how="all")
    if "loss" not in curves:
        return
    key = "Blue seeds score 100% on test, and orange ones less; each title gives the accuracy."
    if tracked_markers(curves):
        yield Text(
            "The same patches, repeated during training, show when the gates form in each seed."
        )
        key += " A patch score is the share of dev pairs in which the patch turns the answer."
    if len(view.runs) > MOST_DRAWN:
        key += f" Only the first {MOST_DRAWN} seeds are drawn; the table has them all."
    runs, drops = view.runs.head(MOST_DRAWN), view.tables.get("transitions")
    draw = partial(figure4, runs=runs, transitions=drops, chance=view.marker_chance)
    yield Plot("figure4", draw, curves, _drops(view), key, WIDTH if len(runs) > 2 else NARROW)


def _drops(view: View) -> str:
    if "transitions" not in view.tables:
        last = view.tables["curves"].groupby("seed")["loss"].last()
        return f"The training loss ends at {span(last)}."
    epochs = view.tables["transitions"].query("curve == 'loss'")["epoch"]
    if epochs.isna().all():
        return "No seed shows a sharp drop in its loss after a flat stretch."
    return (
        f"The loss drops sharply in {epochs.count()} of {count(len(epochs), 'seed')}, "
        f"at epoch{'s' if epochs.nunique() > 1 else ''} {span(epochs, partial(fixed, digits=1))}."
    )


@section("tracked", "Your measures", needs="curves")
def tracked(view: View, curves: pd.DataFrame) -> Iterator[Block]:
    names = [name for name in curves if name.startswith(OWN) and curves[name].notna().any()]
    if not names or view.accuracy.empty:
        return
    curves = curves.loc[curves["seed"].isin(view.accuracy.index), ["seed", "step", "epoch", *names]]
    by_seed = curves.groupby("seed")[names[0]]
    first, last = (significant(each.mean()) for each in (by_seed.first(), by_seed.last()))
    finding = (
        f"Over training, the mean of {names[0].removeprefix(OWN)} goes from {first} to {last}."
    )
    drawn, key = view.accuracy.head(MOST_DRAWN), "Each line is a seed."
    if len(drawn) < len(view.accuracy) or len(names) > MOST_PANELS:
        key += f" Up to {MOST_DRAWN} seeds and {MOST_PANELS} measures are drawn; the table has all."
    draw = partial(own_measures, names=names[:MOST_PANELS], accuracy=drawn)
    yield Plot("tracked", draw, curves, finding, key)


@section("plateaus", "The length of the plateau", needs="plateau")
def plateaus(_: Results, table: pd.DataFrame) -> Iterator[Block]:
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
    key = (
        "The plateau is the early stretch in which the loss hardly falls. It ends when the loss is "
        "below a fifth of that of knowing only the answers' base rates. A run that stopped before "
        "then counts as the latest."
    )
    yield Plot("plateaus", plateau_ends, table, finding, key)
    yield Table.of(
        ("Setting", medians["setting"]),
        ("Median end, in epochs", estimates(medians, fixed)),
        ("Seeds that never left it", map("{} of {}".format, medians["censored"], medians["n"])),
    )


@section("transitions", "Transitions", needs="lags")
def transitions(view: View, lags: pd.DataFrame) -> Iterator[Block]:
    table = view.tables["transitions"]
    yield Text("Does learning come as a sudden jump, and does one gate come before the other?")
    if table["epoch"].isna().all():
        yield Text("No curve of any seed has a jump.")
    else:
        key = (
            "A point is the centre of a step fitted to the curve, and its bar the step's 10% to "
            "90% width. A curve whose step is low, wide or unfinished has no jump."
        )
        if table["seed"].nunique() > MOST_DRAWN:
            key += f" Only the first {MOST_DRAWN} seeds are drawn."
        seen = table.groupby("curve", sort=False)["epoch"].count().rename({"loss": "loss jumps"})
        curves = listing(f"{words(name)} in {n}" for name, n in seen.items())
        finding = f"Of {count(table['seed'].nunique(), 'seed')}, the {curves}."
        yield Plot("transitions", jumps, table, finding, key)
        yield _timing(lags)
    between = lags[lags["measure"].isin(["lag", "halfway lag"])]
    if between["n"].any():
        for lag in between[between["measure"] == "lag"].itertuples():
            if set(lag.curve.split(" - ")) == set(GATES):
                yield Text(sentence(_first_gate(lag)))
        yield _lags(between)


def _timing(lags: pd.DataFrame) -> Table:
    epochs, widths = (lags[lags["measure"] == name] for name in ("epoch", "width"))
    return Table.of(
        ("Curve", map(heading, epochs["curve"])),
        ("Median epoch", estimates(epochs, fixed)),
        ("Mean width, in epochs", estimates(widths, fixed)),
        ("Seeds with no jump", map("{} of {}".format, epochs["censored"], epochs["n"])),
        note="A seed with no jump counts as later than all others; n/a means that the median, or "
        "an end of its interval, falls among such seeds.",
    )


def _leader(lag: Any) -> str:
    """The curve that comes first, if the interval of "second - first" leaves out 0."""
    second, first = map(words, lag.curve.split(" - "))
    if lag.n < FEWEST_GROUPS:
        return "too few seeds"
    return first if lag.low > 0 else second if lag.high < 0 else "unresolved"


def _first_gate(lag: Any) -> str:
    both = f"both jump in {lag.n} of {count(lag.n + lag.censored, 'seed')}"
    if lag.n < FEWEST_GROUPS:
        return f"there are too few seeds to say which gate comes first: {both}"
    if (leader := _leader(lag)) != "unresolved":
        return f"{leader} comes first, by {fixed(abs(lag.value))} epochs at the median; {both}"
    return f"neither gate is shown to come first, as the lag's interval includes 0; {both}"


def _lags(lags: pd.DataFrame) -> Table:
    return Table.of(
        ("Lag", map(heading, lags["curve"].str.replace(" - ", " after "))),
        ("Timed by", lags["measure"].map({"lag": "jump", "halfway lag": f"reaching {HALFWAY}"})),
        ("Median, in epochs", estimates(lags, fixed)),
        ("Seeds", lags["n"]),
        ("Seeds left out", lags["censored"]),
        ("First", map(_leader, lags.itertuples())),
        note="A lag uses the seeds in which both curves get there. A curve is named first only if "
        f"the interval leaves out 0, over {FEWEST_GROUPS} seeds or more.",
        fold="The lag between each two curves",
    )
