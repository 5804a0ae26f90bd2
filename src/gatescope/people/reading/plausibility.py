"""Stops at trials that were read as the file has them, yet are unlikely to be meant."""

import math

import numpy as np
import pandas as pd

from gatescope.errors import warn
from gatescope.people.options import Options
from gatescope.people.shared_lists import out_of_step
from gatescope.people.words import listed, option

_SLOWEST = 10  # times a person's median
_FRAME = 20  # ms by which a program may overrun its deadline
_FEW_TIMES = 32  # among so few distinct times, as in made-up data, any may be common
_FEWEST_TO_TELL_A_COPY = 8


def check_plausible(trials: pd.DataFrame, options: Options) -> None:
    """Checks the table's trials. Only times and answers that could be scored are looked at."""
    asked = [options.task[role].field for role in options.needed]
    _check_copies(trials, asked, options)
    # Unseen gaps would turn switches into repeats, and hide that people shared a list.
    problem = (
        "blocks that began with the same trials differ from here on, so rows seem to have been "
        "deleted. Use the whole file, or name the trials' original numbers with --column trial=NAME"
    )
    _stop(trials[out_of_step(trials, asked)], problem, options, "lists")
    timed = trials[trials["follows"] & ~trials["excluded"] & (trials["answer"] != "")]
    timed = timed[timed["outcome"].isin(["correct", "error"])]
    accuracy = timed["outcome"].eq("correct").groupby(timed["participant"]).transform("mean")
    timed = timed[accuracy >= (options.min_accuracy or 0)]
    if len(timed):
        _check_codes(timed, options)
        _check_deadlines(timed, options)
        _check_pauses(timed, options)
        _check_errors(timed, options)


def _stop(trials: pd.DataFrame, problem: str, options: Options, accept: str = "") -> None:
    """Stops at the first of these trials, if there are any."""
    for row in trials[:1].itertuples():
        options.stop(f"{row.file}, line {row.line}: {problem}", accept)


def _check_copies(trials: pd.DataFrame, asked: list[str], options: Options) -> None:
    """Stops at a block with another file's very times, as when a merged file is given too."""
    timed = trials.assign(run=trials["first"].cumsum())[trials["rt"].notna()]
    told = timed[["block", *asked]].assign(rt=timed["rt"].round())
    told["place"] = timed.groupby("run").cumcount()
    prints = pd.util.hash_pandas_object(told, index=False) // 2**24
    blocks = timed.assign(print=prints).groupby("run")
    found = blocks.agg({"file": "first", "participant": "first", "print": "sum"})
    found = found[blocks.size() >= _FEWEST_TO_TELL_A_COPY]
    # Only a copy under another name can be accepted.
    for keys, accept in (["print", "participant"], ""), (["print"], "copies"):
        original = found.groupby(keys)["file"].transform("first")
        for run, file in found["file"][original != found["file"]].head(1).items():
            options.stop(f"{file} repeats a block of {original[run]}: give only one", accept)


def _check_codes(timed: pd.DataFrame, options: Options) -> None:
    """Stops at what may mean no response: many nines, or a round time that stands out."""
    counts = timed["rt"].value_counts()
    stands_out = (counts.index == counts.index.max()) & (counts > 1)
    stands_out |= counts > 2 * counts.iloc[1:].max() + 2
    digits = counts.index.map("{:.15g}".format).str
    is_code = digits.fullmatch("9{4,}0*") | (stands_out & digits.fullmatch("999+0*|[1-9][05]00+"))
    is_scored = counts.index <= (options.max_rt or np.inf)
    for rt in counts.index[is_code & is_scored & (len(counts) > _FEW_TIMES)]:
        coded = timed[timed["rt"] == rt]
        flags = " ".join(option("code", "no_rt", text) for text in coded["rt_as_written"].unique())
        problem = f"{rt:,.0f} ms looks like a code for no response. If it is, say so with {flags}"
        _stop(coded, problem, options, "times")


def _check_deadlines(timed: pd.DataFrame, options: Options) -> None:
    """Stops at errors that pile up at the longest time, as timeouts do."""
    rt, person = timed["rt"], timed["participant"]
    varied = rt.groupby(person).transform("nunique") > _FEW_TIMES
    for group, fewest in (np.zeros(len(rt)), 3), (person, 5):  # one deadline, or one each
        slowest_right = rt.where(timed["outcome"] == "correct").groupby(group).transform("max")
        late = (rt > slowest_right) & (rt > rt.groupby(group).transform("max") - _FRAME)
        late &= (late.groupby(group).transform("sum") >= fewest) & varied
        late &= rt <= (options.max_rt or np.inf)
        problem = (
            f"several errors take about {rt[late].min():,.0f} ms, and no right answer as long. If "
            f"they are timeouts, leave them out with --max-rt {np.ceil(rt[late].min()) - 1:.0f}, "
            "or name the keys' column with --column response=NAME --column correct=NAME"
        )
        _stop(timed[late], problem, options, "times")


def _check_pauses(timed: pd.DataFrame, options: Options) -> None:
    # The limit that is advised holds for everybody, so one who only taps a key must not set it.
    medians = timed.groupby("participant")["rt"].transform("median")
    limits = _SLOWEST * medians.clip(lower=timed["rt"].median())
    if options.max_rt is None and len(slow := timed[timed["rt"] > limits]):
        problem = (
            f"{slow['rt'].iloc[0]:,.0f} ms is over ten times this person's median ({len(slow):,} "
            f"such). Leave out pauses with --max-rt {math.floor(limits[slow.index].min())}, or "
            f"score them with --max-rt {math.ceil(timed['rt'].max())}. If it means no response, "
            f"say so with {option('code', 'no_rt', slow['rt_as_written'].iloc[0])}"
        )
        _stop(slow, problem, options)


def _check_errors(timed: pd.DataFrame, options: Options) -> None:
    """Warns of people who are mostly wrong, and stops if so many are that the codes may be."""
    wrong = timed["outcome"].eq("error").groupby(timed["participant"], sort=False)
    problem = f"most answers are errors for {listed(wrong.mean().index[wrong.mean() > 0.5])}"
    beyond_chance = wrong.mean() > 0.5 + 1 / np.sqrt(wrong.size())  # by two standard errors
    if beyond_chance.mean() > 0.25:
        options.stop(
            f"{problem}. If the codes are the other way round, give --code correct=VALUE --code "
            "error=VALUE, or same and different for a response. If the keys differ between "
            "people, name a column of correctness with --column correct=NAME",
            "errors",
        )
    elif (wrong.mean() > 0.5).any():
        warn(f"{problem}: leave such people out with --min-accuracy")
