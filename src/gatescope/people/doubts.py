"""Columns that hold no role, yet show that the trials are not one run of the task."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.rows import Rows
from gatescope.people.times import number
from gatescope.people.words import ABSENT, bare, folded, printable, quoted

_PARTS = r"mode|block|phase|(sub)?trials?|list|loop|proc(edure)?|run|round|session|sequence|flag"
_PRACTICE = re.compile(
    rf"(is|in)?prac(ti[cs]e)?({_PARTS}){{0,4}}(this\w+|cycle|sample|(loglevel)?\d*)"
)
_NO = ABSENT | {"0", "false", "no", "n", "f", "off"}
_SITTING = re.compile(r"sess|sitting|visit|^(ses|day|date|wave)(nr|no|num|number|id)?$")
_CLOCK = re.compile(r"time|onset|clock|start|index|^(row|order|nr|id)$")
_MOST_WATCHED = 32
_FEWEST_IN_A_SITTING = 8


def watched(header: Sequence[str]) -> list[int]:
    """The columns to keep for these checks."""
    kinds = _PRACTICE.fullmatch, _SITTING.search, _CLOCK.search
    found = ([index for index, name in enumerate(header) if kind(bare(name))] for kind in kinds)
    return [index for indices in found for index in indices[:_MOST_WATCHED]]


def practice_labels(cells: list[str], joined: str) -> dict[int, str]:
    if not ("prac" in (joined := joined.lower()) or "training" in joined or "warm" in joined):
        return {}
    return {index: text for index, text in enumerate(cells) if len(text) < 50 and _label(text)}


@lru_cache(4096)
def _label(text: str) -> str:
    """`PracTrialList` is surely practice, `block2_practice` likely, and `training` perhaps."""
    if _PRACTICE.fullmatch(bare(text)):
        return "sure"
    words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)}
    if len(words) > 3 or words & {"no", "non", "not", "post", "after", "end", "over", "done"}:
        return ""
    if words & {"prac", "pract", "practice", "practise"}:
        return "likely"
    return "perhaps" * ("training" in words or "warmup" in bare(text))


def check_practice(trials: Rows, labels: dict[int, dict[int, str]], asked: list[int]) -> None:
    """Rows that call themselves practice are scored only if `--only` asks for them."""
    lines = trials.cells.index
    said = pd.DataFrame([labels.get(line, {}) for line in lines] if labels else None, lines)
    found: list[tuple[int, np.ndarray, str, bool]] = []  # column, rows, their value, and if sure
    for index, texts in said.items():
        for text in texts.dropna().unique()[:_MOST_WATCHED]:
            marked = (texts == text).to_numpy()
            # What is on all of a person's trials may name their group, or the experiment.
            people = trials.text("participant")
            if _label(text) == "sure" or set(people[marked]) & set(people[texts.isna()]):
                found.append((index, marked, text, _label(text) != "perhaps"))
    for index in _kept(trials, _PRACTICE.fullmatch):
        marked = trials.read(index, lambda text: folded(text) not in _NO, bool)
        values = set(trials.text(index)[marked])
        if values and (not marked.all() or {*map(folded, values)} <= {"yes", "true"}):
            counts = "this" in bare(trials.header[index]) or len(values) > 1
            found.append((index, marked, "*" if counts else values.pop(), not marked.all()))
    wanted = np.any([np.zeros(len(lines), bool), *(m for i, m, *_ in found if i in asked)], axis=0)
    unwanted = [each for each in found if (each[1] & ~wanted).any()]
    if unwanted:
        index, marked, value, sure = max(unwanted, key=lambda each: each[3])
        name = trials.name(index)
        message = (
            f"{trials.source}, line {lines[marked & ~wanted][0]} looks like practice: leave such "
            f"rows out with --skip {quoted(f'{name}={value.strip()}')}, or name the values of "
            f"{printable(name)} to score with --only"
        )
        if sure:
            raise GatescopeError(message)
        warn(message)


def check_one_sitting(trials: Rows) -> None:
    """A day or a visit that changes within a block means two blocks with one label."""
    for index in _kept(trials, _SITTING.search):
        values = pd.Series(trials.read(index, folded, object)).where(~trials.absent(index))
        blocks = values.groupby(trials.blocks())
        changed = (values.notna() & (values != blocks.transform("first"))).to_numpy()
        # A time since the session began changes on every row.
        lasting = blocks.transform("size") >= _FEWEST_IN_A_SITTING * blocks.transform("nunique")
        trials.refuse(
            changed & lasting.to_numpy(),
            index,
            "it changes within a block. If it tells sittings apart, say so with --column "
            f"{quoted('session=' + trials.name(index))}, and otherwise with --column session=",
        )


def clock(trials: Rows) -> str:
    """Where a block has a trial's number twice, the name of a column that rises all through."""
    blocks = trials.blocks()
    numbered = [*blocks, trials.text("trial")]
    if "trial" in trials.roles and pd.MultiIndex.from_arrays(numbered).has_duplicates:
        for index in _kept(trials, _CLOCK.search):
            times = pd.Series(trials.read(index, number, float))
            if times.notna().all() and not (times.groupby(blocks).diff() <= 0).any():
                return trials.name(index)
    return ""


def _kept(trials: Rows, called: Callable[[str], object]) -> list[int]:
    return [index for index in trials.cells if called(bare(trials.header[index]))]
