"""Stops at times and answers that were read as the file has them, yet are unlikely to be meant."""

import math

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.options import Layout, Trimming
from gatescope.people.shared_lists import out_of_step
from gatescope.people.words import listed, option, quoted

_SLOWEST = 10  # times a person's median
_FRAME = 20  # ms by which a program may overrun its deadline
_FEW_TIMES = 32  # among so few distinct times, as in made-up data, any may be common


def check_plausible(table: pd.DataFrame, layout: Layout, trimming: Trimming) -> None:
    """Of times and answers, it looks only at the trials that could be scored."""
    _check_none_deleted(table[table["reason"] == ""], layout)
    timed = table[table["follows"] & ~table["excluded"] & (table["match"] != "")]
    timed = timed[timed["outcome"].isin(["correct", "error"])]
    accuracy = timed["outcome"].eq("correct").groupby(timed["participant"]).transform("mean")
    timed = timed[accuracy >= (trimming.min_accuracy or 0)]
    if len(timed):
        _check_codes(timed, trimming.max_rt or np.inf, layout)
        _check_deadlines(timed, trimming.max_rt or np.inf, layout)
        if trimming.max_rt is None:
            _check_pauses(timed)
        _check_errors(timed, layout)


def _where(trials: pd.DataFrame) -> str:
    return f"{trials['file'].iloc[0]}, line {trials['line'].iloc[0]}"


def _check_none_deleted(trials: pd.DataFrame, layout: Layout) -> None:
    """Unseen gaps would turn switches into repeats, and hide that people shared a list."""
    if len(trials) and len(apart := trials[out_of_step(trials)]):
        layout.stop_unless_accepted(
            "lists",
            f"{_where(apart)}: blocks that began with the same trials differ from here on, so rows "
            "seem to have been deleted. Use the file with all its trials, or name the trials' "
            "original numbers with --column trial=NAME",
        )


def _check_codes(timed: pd.DataFrame, max_rt: float, layout: Layout) -> None:
    """A code for no response is many nines, or a round time that stands out from the rest."""
    counts = timed["rt"].value_counts()
    stands_out = (counts.index == counts.index.max()) & (counts > 1)
    stands_out |= counts > 2 * counts.iloc[1:].max() + 2
    digits = counts.index.map("{:.15g}".format).str
    is_code = digits.fullmatch("9{4,}0*") | (stands_out & digits.fullmatch("999+0*|[1-9][05]00+"))
    for rt in counts.index[is_code & (counts.index <= max_rt) & (len(counts) > _FEW_TIMES)]:
        coded = timed[timed["rt"] == rt]
        texts = coded["rt_as_written"].unique()
        layout.stop_unless_accepted(
            "times",
            f"{_where(coded)}: the time {quoted(texts[0])} looks like a code for no response "
            f"({len(coded):,} such). If it is, say so with "
            + " ".join(option("code", "no_rt", text) for text in texts),
        )


def _check_deadlines(timed: pd.DataFrame, max_rt: float, layout: Layout) -> None:
    """With no response to go by, timeouts show only as errors that pile up at the longest time."""
    rt, person = timed["rt"], timed["participant"]
    varied = rt.groupby(person).transform("nunique") > _FEW_TIMES
    for group, fewest in (np.zeros(len(rt)), 3), (person, 5):  # one deadline, or one each
        slowest_right = rt.where(timed["outcome"] == "correct").groupby(group).transform("max")
        late = (rt > slowest_right) & (rt > rt.groupby(group).transform("max") - _FRAME)
        late &= (late.groupby(group).transform("sum") >= fewest) & varied & (rt <= max_rt)
        if late.any():
            layout.stop_unless_accepted(
                "times",
                f"{_where(timed[late])}: several errors take about {rt[late].iloc[0]:,.0f} ms, "
                "and no right answer takes as long. If they are timeouts, leave them out with "
                f"--max-rt {math.ceil(rt[late].min()) - 1}, or name the keys' column with "
                "--column response=NAME --column correct=NAME",
            )


def _check_pauses(timed: pd.DataFrame) -> None:
    # The limit that is advised holds for everybody, so one who only taps a key must not set it.
    medians = timed.groupby("participant")["rt"].transform("median")
    limits = _SLOWEST * medians.clip(lower=timed["rt"].median())
    if len(slow := timed[timed["rt"] > limits]):
        raise GatescopeError(
            f"{_where(slow)}: {slow['rt'].iloc[0]:,.0f} ms is over ten times this person's median "
            f"({len(slow):,} such). Leave out pauses with a limit such as --max-rt "
            f"{math.floor(limits[slow.index].min())}, or score them with --max-rt "
            f"{math.ceil(timed['rt'].max())}. If it means no response, say so with "
            + option("code", "no_rt", slow["rt_as_written"].iloc[0])
        )


def _check_errors(timed: pd.DataFrame, layout: Layout) -> None:
    """A few people may have mixed up their keys. If many seem to, the codes are the wrong way."""
    wrong = timed["outcome"].eq("error").groupby(timed["participant"], sort=False)
    problem = f"most answers are errors for {listed(wrong.mean().index[wrong.mean() > 0.5])}"
    beyond_chance = wrong.mean() > 0.5 + 1 / np.sqrt(wrong.size())  # by two standard errors
    if beyond_chance.mean() > 0.25:
        layout.stop_unless_accepted(
            "errors",
            f"{problem}. If the codes are the other way round, give --code correct=VALUE --code "
            "error=VALUE, or same and different for a response. If the keys differ between "
            "people, name a column of correctness with --column correct=NAME",
        )
    elif (wrong.mean() > 0.5).any():
        warn(f"{problem}: leave such people out with --min-accuracy")
