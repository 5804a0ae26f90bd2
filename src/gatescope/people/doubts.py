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
_PRACTICE_WORD = re.compile(r"\bprac(t|ti[cs](e|ing))?\b")
_NOT_PRACTICE = re.compile(r"\b(no[nt]?|post|after|end|end of) prac|\bprac\w* (end|over|done)\b")
_NO = ABSENT | {"0", "false", "no", "n", "f", "off"}
_SITTING = re.compile(r"(ses|sess|session|sitting|visit|day|date|wave)(nr|no|num|number|id)?")
_TIME_OF_DAY = re.compile(r"\d\d?[:h]\d\d.*")
_CLOCK = re.compile(r"time|onset|clock|start|index|^(row|order|nr|id)$")
_MOST_WATCHED = 32
_FEWEST_IN_A_SITTING = 8


def watched(header: Sequence[str]) -> list[int]:
    """The columns to keep for these checks."""
    kinds = _of_practice, _of_sitting, _of_clock
    found = ([index for index, name in enumerate(header) if kind(name)] for kind in kinds)
    # Plain names come first, as PsychoPy has many columns for each practice routine.
    plain = [index for index, name in enumerate(header) if _PRACTICE.fullmatch(bare(name))]
    return [index for indices in (plain, *found) for index in indices[:_MOST_WATCHED]]


def _words(text: str) -> list[str]:
    return [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)]


def _of_practice(name: str) -> bool:
    words = " ".join(_words(name))
    mentioned = _PRACTICE_WORD.search(words) and not _NOT_PRACTICE.search(words)
    return bool(mentioned or _PRACTICE.fullmatch(bare(name)))


def _of_sitting(name: str) -> bool:
    mentioned = {"sess", "session", "sitting", "visit"}.intersection(_words(name))
    return bool(mentioned or _SITTING.fullmatch(bare(name)))


def _of_clock(name: str) -> bool:
    return bool(_CLOCK.search(bare(name)))


def practice_labels(cells: list[str], joined: str) -> dict[int, str]:
    if not ("prac" in (joined := joined.lower()) or "training" in joined or "warm" in joined):
        return {}
    return {index: text for index, text in enumerate(cells) if len(text) < 260 and _label(text)}


@lru_cache(4096)
def _label(text: str) -> str:
    """`PracTrialList` is surely practice, `block2_practice` likely, and `training` perhaps."""
    if _PRACTICE.fullmatch(bare(text)):
        return "sure"
    words = _words(text)
    denied = {"no", "non", "not", "post", "after", "end", "over", "done"}.intersection(words)
    if len(words) > 3 or len(text) >= 50 or denied:
        # A list's name or path may be long. A sentence is only something on the screen.
        return "perhaps" * (len(text.split()) == 1 and _of_practice(text))
    if _of_practice(text):
        return "likely"
    return "perhaps" * ("training" in words or "warmup" in bare(text))


def check_practice(trials: Rows, labels: dict[int, dict[int, str]], asked: list[int]) -> None:
    """Rows that call themselves practice are scored only if `--only` asks for them."""
    lines, people = trials.cells.index, trials.text("participant")
    said = pd.DataFrame([labels.get(line, {}) for line in lines] if labels else None, lines)
    found: list[tuple[int, np.ndarray, str, bool]] = []  # column, rows, their value, and if sure
    for index, texts in said.items():
        for text in texts.dropna().unique()[:_MOST_WATCHED]:
            marked = (texts == text).to_numpy()
            # What is on all of a person's trials may name their group, or the experiment.
            if _label(text) == "sure" or set(people[marked]) & set(people[texts.isna()]):
                found.append((index, marked, text, _label(text) != "perhaps"))
    for index in _kept(trials, _of_practice):
        name, cells = bare(trials.header[index]), pd.Series(trials.read(index, folded, object))
        marked, plain = ~cells.isin(_NO).to_numpy(), bool(_PRACTICE.fullmatch(name))
        sure = plain and not marked.all()
        if not (sure or (plain and set(cells) <= {"yes", "true"})):
            if marked.all() and marked.any():  # of ja and nein, practice is the rarer
                marked = (cells != cells.mode()[0]).to_numpy()
            # PsychoPy logs a screen between the loops on one row of the next.
            own = pd.Series(marked).groupby(people)
            if not ((own.sum() > 1) & ~own.all()).any():
                continue
        if values := list(dict.fromkeys(trials.text(index)[marked])):
            counts = ("this" in name or len(values) > 1) and trials.absent(index).any()
            found.append((index, marked, "*" if counts else ",".join(values[:8]), sure))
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
    keys = trials.blocks()
    for index in _kept(trials, _of_sitting):
        values = pd.Series(trials.read(index, folded, object)).where(~trials.absent(index))
        blocks = values.groupby(keys)
        # A time since the session began changes on every row.
        lasting = blocks.transform("size") >= _FEWEST_IN_A_SITTING * blocks.transform("nunique")
        changed = values.notna() & (values != blocks.transform("first")) & lasting
        if not changed.any():
            continue
        # A count that runs on, or a change in the time of day alone, speaks for one sitting.
        recounted = pd.Series(pd.MultiIndex.from_arrays([*keys, trials.text("count")]).duplicated())
        days = values.str.replace(_TIME_OF_DAY, "", regex=True)
        sure = changed & recounted & (days != days.groupby(keys).transform("first"))
        name, remedy = trials.name(index), _sitting_remedy(trials, index)
        if _SITTING.fullmatch(bare(name)):
            trials.refuse(sure.to_numpy(), index, f"it changes within a block. {remedy}")
        warn(
            f"{trials.source}, line {trials.cells.index[changed.argmax()]}: {quoted(name)} changes "
            f"within a block, which is scored as one. {remedy}"
        )


def _sitting_remedy(trials: Rows, index: int) -> str:
    """Neither option may join sittings that the file's own session column tells apart."""
    present = trials.name("session") if "session" in trials.roles else ""
    sessions = pd.Series(trials.text("session"))
    option = f"--column {quoted('session=' + trials.name(index))}"
    if sessions.groupby([trials.text("participant"), trials.text(index)]).nunique().max() > 1:
        option = f"--column session=NAME, for a column that joins it with {quoted(present)}"
    return (
        f"If it tells sittings apart, say so with {option}, and otherwise with "
        f"--column {quoted('session=' + present)}"
    )


def clock(trials: Rows) -> str:
    """Where a block has a trial's number twice, the name of a column that rises all through."""
    blocks = trials.blocks()
    numbered = [*blocks, trials.text("trial")]
    if "trial" in trials.roles and pd.MultiIndex.from_arrays(numbered).has_duplicates:
        for index in _kept(trials, _of_clock):
            times = pd.Series(trials.read(index, number, float))
            if times.notna().all() and not (times.groupby(blocks).diff() <= 0).any():
                return trials.name(index)
    return ""


def _kept(trials: Rows, called: Callable[[str], bool]) -> list[int]:
    return [index for index in trials.cells if called(trials.header[index])]
