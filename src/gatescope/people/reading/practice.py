"""Finds rows that look like practice. They are scored only if the user says so."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatescope.people.reading.selection import filter_column
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded

_PARTS = r"mode|block|phase|(sub)?trials?|list|loop|proc(edure)?|run|round|session|sequence|flag"
_COUNTED = r"(this\w+|cycle|sample|(loglevel)?\d*)"
# Such as `PracTrialList` and `practice_loop.thisN`, which can mean nothing else.
_PLAINLY = re.compile(rf"(is|in)?prac(ti[cs]e)?({_PARTS}){{0,4}}{_COUNTED}")
_TRAINING = re.compile(rf"(is|count)?({_PARTS})?(training|warmup)({_PARTS}){{0,4}}{_COUNTED}")
_MENTION = re.compile(r"\b(prac(t|ti[cs](e|ing))?|(?P<vague>training|warm ?up))\b")
_DENIAL = re.compile(r"\b(no[nt]?|post|after|end|end of) (prac|train|warm)|\b(end|over|done)$")
_ANY = re.compile("prac|training|warm", re.IGNORECASE)
_STAYS = 8  # rows with one value, which no running counter has
_YES, _NO = {"1", "true", "yes", "y", "t"}, {"0", "false", "no", "n", "f", *ABSENT}


def check_practice(trials: Sheet) -> None:
    asked = {filter_column(trials, name) for name in trials.options.only}
    found = [(place, rows) for place, rows in _marks(trials) if rows.any()] if len(trials) else []
    # If --skip took one of a flag's two values, the other is not practice, whatever it is called.
    skipped = {filter_column(trials, name) for name in trials.options.skip}
    found = [(place, rows) for place, rows in found if not (place in skipped and rows.all())]
    wanted = np.any([np.zeros(len(trials), bool), *(r for p, r in found if p in asked)], axis=0)
    if unwanted := [(place, rows & ~wanted) for place, rows in found if (rows & ~wanted).any()]:
        place, rows = max(unwanted, key=lambda each: each[1].sum())
        problem = f"this looks like practice ({rows.sum():,} such rows): leave them out with "
        trials.stop(rows, problem + trials.leaving_out(rows, ~rows, place), [place], "practice")


def _marks(trials: Sheet) -> Iterator[tuple[int, np.ndarray]]:
    """Each column that speaks of practice, in its cells or its name, and the rows that it marks."""
    people = trials.groups("participant")

    def part_of_a_person(rows: np.ndarray, fewest: int) -> np.ndarray:
        """No rows, if they are all of some people's: then they name a group, or the study."""
        own = pd.Series(rows).groupby(people)
        return rows & ((own.sum() >= fewest) & ~own.all()).any()

    for place, name in enumerate(trials.header):
        if _ANY.search("".join(set(trials.text(place)))):
            plain = trials.read(place, lambda text: _PLAINLY.fullmatch(bare(text)), bool)
            yield place, plain | part_of_a_person(trials.read(place, _is_label, bool), 1)
        mention = _mention(name)
        if _PLAINLY.fullmatch(bare(name)):
            yield place, _unlike_the_rest(trials, place)
        elif _TRAINING.fullmatch(bare(name)) or (mention and not mention["vague"]):
            # PsychoPy logs a screen between two loops on one row of the second.
            yield place, part_of_a_person(_unlike_the_rest(trials, place), 2)


def _mention(text: str) -> re.Match[str] | None:
    words = " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", text)).lower()
    return None if _DENIAL.search(words) else _MENTION.search(words)


def _is_label(text: str) -> bool:
    """A list's name or path may be long. A sentence is only something on the screen."""
    return len(text) < 260 and len(text.split()) <= 3 and bool(_mention(text))


def _unlike_the_rest(trials: Sheet, place: int) -> np.ndarray:
    """The rows that a column named for practice marks, as a flag, a label or a counter."""
    cells = pd.Series(trials.read(place, folded, object))
    if set(cells) <= _YES | _NO:
        return cells.isin(_YES).to_numpy()
    sittings, filled = trials.groups("participant", "session"), ~trials.absent(place)
    count = cells.groupby([sittings, cells]).transform("size")
    rarer = count < count.groupby(sittings).transform("max")
    # A counter changes while practice runs. OpenSesame's then stays at that of its last trial.
    counting = pd.Series(filled & (count < _STAYS))
    counting |= counting.groupby(sittings).shift(fill_value=False) & filled
    # So does a column that most rows leave empty, however often its values recur.
    counting |= filled & (pd.Series(filled).groupby(sittings).transform("mean") < 0.5)
    return np.where(cells.groupby(sittings).transform("nunique") > 3, counting, rarer)
