"""Trials in the order in which they were run, each knowing whether the one before it is there."""

import shlex

import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.words import printable, quoted

_PERSON = ["file", "participant", "session"]
_FEWEST_TO_TELL_A_COPY = 8


def in_order(trials: pd.DataFrame) -> pd.DataFrame:
    """Adds `first` (of its block) and `follows` (directly on the row above)."""
    trials = trials.assign(run=trials.groupby([*_PERSON, "block"], sort=False).ngroup())
    again = trials.duplicated(["run", "trial"]).groupby(trials["run"]).transform("any")
    timed = trials["trial"].isna() | (again & trials["order"].notna())
    trials = trials.assign(place=trials["trial"].mask(timed, trials["order"]))
    _check_unbroken(trials[trials["place"].isna()])
    early = trials[trials.groupby("run")["place"].diff() < 0]
    trials = trials.sort_values(["run", "place", "line"])
    first = trials["run"].diff() != 0
    _check_distinct(trials, ~first & (trials["place"].diff() == 0))
    _check_copies(trials)
    first |= trials["trial"].diff() <= 0
    _warn_of_restarts(trials)
    for row in early.head(1).itertuples():
        role = "trial" if row.place == row.trial else "order"
        warn(
            f"{row.file}, line {row.line}: the rows are out of order, and are sorted by {role}. "
            f"If the trials were run in the order of the rows, say so with --column {role}="
        )
    for row in trials[~trials["run"].duplicated(keep=False)].head(1).itertuples():
        warn(f"{row.file}, line {row.line} is alone in its block: is it labelled rightly?")
    joined = ~first & (trials["export"].diff() > 0) & trials["trial"].isna()
    for row in trials[joined].head(1).itertuples():
        warn(
            f"{row.file}, line {row.line} is below another header, yet is taken to follow the "
            "trial above. If it begins another block, sitting or person, give it a file of its own"
        )
    follows = ~first & ~(trials["trial"].diff() > 1) & (trials["trial_type"].shift() != "")
    return trials.assign(first=first, follows=follows).drop(columns=["run", "place"])


def _warn_of_restarts(trials: pd.DataFrame) -> None:
    """A count that falls back may be an inner loop's, so only the user can cut the block there."""
    steps = trials["count"].where(trials["trial"].isna()).groupby(trials["run"]).diff()
    counting = (steps == 1).groupby(trials["run"]).transform("mean") > 0.5
    for row in trials[(steps <= 0) & counting].head(1).itertuples():
        warn(
            f"{row.file}, line {row.line}: {quoted(row.counter)} falls back, yet the block is "
            f"taken to run on. If it began anew there, add {_option('trial', row.counter)}, and "
            "otherwise --column trial="
        )


def _option(role: str, name: str) -> str:
    return "--column " + shlex.quote(f"{role}={printable(name) or 'NAME'}")


def _check_unbroken(unnumbered: pd.DataFrame) -> None:
    """With only the rows' order to go by, a block that comes back means that it was lost."""
    before = unnumbered.groupby(_PERSON, sort=False)["run"].shift()
    resumed = unnumbered[(before != unnumbered["run"]) & unnumbered["run"].duplicated()]
    for row in resumed.head(1).itertuples():
        raise GatescopeError(
            f"{row.file}, line {row.line}: block {quoted(row.block)} of {quoted(row.participant)} "
            "comes back after another. If the rows are out of order, name the trials' numbers with "
            "--column trial=NAME; if it is another sitting or person, use --column session=NAME "
            "or --column participant=NAME; if it is a copy, remove it"
        )


def _check_distinct(trials: pd.DataFrame, repeated: pd.Series) -> None:
    if repeated.any():
        at = int(repeated.to_numpy().argmax())
        earlier, row = trials.iloc[at - 1], trials.iloc[at]
        options = f"{_option('order', row['clock'])} {_option('trial', row['counter'])}"
        raise GatescopeError(
            f"{row['file']}, lines {earlier['line']} and {row['line']} are both trial "
            f"{row['place']:g} of one block of {quoted(row['participant'])}. If the block was "
            f"restarted, sort by a time with {options}. Otherwise tell them apart with "
            "--column block=NAME, session=NAME or participant=NAME, leave out rows that are not "
            "trials with --only COLUMN=VALUE, or remove the copy"
        )


def _check_copies(trials: pd.DataFrame) -> None:
    """Nobody gives the same reaction times twice: a merged file was given beside its parts."""
    timed = trials[trials["rt"].notna()]
    prints = pd.util.hash_pandas_object(
        timed[["block", "trial_type", "match"]].assign(
            rt=timed["rt"].round(), count=timed.groupby("run").cumcount()
        ),
        index=False,
    )
    blocks = timed.assign(print=prints // 2**24).groupby("run")
    found = blocks.agg({"file": "first", "participant": "first", "print": "sum"})
    found = found[blocks.size() >= _FEWEST_TO_TELL_A_COPY]
    for keys in ["print", "participant"], ["print"]:
        original = found.groupby(keys)["file"].transform("first")
        for run, row in found[original != found["file"]].head(1).iterrows():
            copy = f"{row['file']} repeats a block of {original[run]}, time for time"
            if "participant" in keys:
                raise GatescopeError(f"{copy}, for {quoted(row['participant'])}: give only one")
            warn(f"{copy}, under another name: if it is a copy, give only one")
