"""Which of a sheet's rows are trials. Practice counts only if the user says so."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gatescope.errors import unknown
from gatescope.people.options import spellings
from gatescope.people.reading import columns
from gatescope.people.reading.sheet import GROUPS, Sheet
from gatescope.people.words import ABSENT, bare, folded, printable, quoted

HEADER, SKIPPED = "repeated header", "skipped"
_FEWEST_RUNS = 20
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


def select(sheet: Sheet) -> tuple[Sheet, np.ndarray]:
    """The sheet with columns for the task's fields, and for each row that is no trial, why."""
    options = sheet.options
    others = [~_matching(sheet, name, values) for name, values in options.only.items()]
    skipped = np.any([matching_any(sheet, options.skip), *others], axis=0)
    sheet = columns.assign(sheet, options.needed, ~skipped | skipped.all())

    def repeats(role: str) -> np.ndarray:
        place = columns.candidates(sheet.header, options)[role][0]
        return sheet.read(place, lambda text: bare(text) == bare(sheet.header[place]), bool)

    reasons = {
        HEADER: repeats(options.needed[0]) & repeats("rt"),
        "not a trial": np.all([sheet.absent(role) for role in options.needed], axis=0),
        SKIPPED: skipped,
    }
    return sheet, np.select(list(reasons.values()), list(reasons), "").astype(object)


def _filter_column(sheet: Sheet, name: str) -> int:
    """The column that `--only`, `--skip` or `--exclude` means by its name or its role."""
    header = sheet.header
    found = columns.named(header, name) or columns.candidates(header, sheet.options).get(name)
    if not found:
        raise unknown(f"column of {sheet.source}", name, map(printable, header))
    problem = f"{quoted(name)} may be several columns: choose one, as in '#{found[0] + 1}=VALUE'"
    sheet.stop(len(found) > 1, problem, found)
    return found[0]


def _matching(sheet: Sheet, name: str, values: Any) -> np.ndarray:
    """The rows with one of the values. An empty one stands for an empty cell, and `*` any other."""
    wanted = spellings(values)

    def matches(text: str) -> bool:
        word = folded(text)
        return word in wanted or ("" if word in ABSENT else "*") in wanted

    return sheet.read(_filter_column(sheet, name), matches, bool)


def matching_any(sheet: Sheet, filters: Mapping[str, Any]) -> np.ndarray:
    found = [_matching(sheet, name, values) for name, values in filters.items()]
    return np.any([np.zeros(len(sheet), dtype=bool), *found], axis=0)


def unmatched_values(sheet: Sheet) -> set[tuple[str, str]]:
    """The columns and values of `--only`, `--skip` and `--exclude` that no row here has."""
    options, found = sheet.options, set()
    for name, values in (*options.only.items(), *options.skip.items(), *options.exclude.items()):
        # The command line gives `a,b` both whole and in pieces, and either reading may be meant.
        met = [value for value in spellings(values) if _matching(sheet, name, value).any()]
        pieces = set(",".join(spellings(values)).split(","))
        found |= {(name, piece) for piece in pieces - {"", "*", *",".join(met).split(",")}}
    return found


def check_one_row_each(trials: Sheet) -> None:
    """Stops if hardly a trial stands alone, as when Gorilla or jsPsych write a row per screen."""
    run = np.cumsum(np.diff(trials.groups(*GROUPS, *trials.options.needed), prepend=-1) != 0) - 1
    lengths = np.bincount(run)
    trials.stop(
        len(lengths) >= _FEWEST_RUNS and (lengths == 1).mean() <= 0.05,
        "each trial seems to have several rows, such as one for each screen. Keep the screen that "
        "is answered, with its timeouts, by --only COLUMN=VALUE",
        trials.spare(),
        "screens",
    )


def check_none_skipped(sheet: Sheet, reasons: np.ndarray) -> None:
    """Stops at a trial that is skipped within a block, whose neighbours would seem to be joined."""
    skipped = pd.Series((reasons == SKIPPED) & ~sheet.absent(sheet.options.needed[0]))
    # A count of the trials shows the gap by itself.
    if not skipped.any() or ("trial" in sheet.roles and "order" not in sheet.roles):
        return
    # A row with no label is in the block of the row above.
    cells = (
        pd.Series(sheet.read(role, folded, object), dtype="string").mask(sheet.absent(role))
        for role in GROUPS
    )
    blocks = [each.ffill().fillna("") for each in cells]
    between = skipped.groupby(blocks).cumsum().where(reasons == "").dropna().groupby(blocks).diff()
    # As many as stand between all trials are their other screens.
    sheet.stop(
        skipped.index.isin(between.index[between > between.min()]),
        "rows above this trial are skipped from within its block, so a switch could be taken for "
        "a repeat. If they are trials, give --exclude COLUMN=VALUES in place of skipping them. If "
        "a block ends there, name the blocks with --column block=NAME",
        accept="skips",
    )


def check_practice(trials: Sheet) -> None:
    """Stops at trials that look like practice, unless they are excluded or `--only` names them."""
    trials = trials[~matching_any(trials, trials.options.exclude)]
    asked = {_filter_column(trials, name) for name in trials.options.only}
    # If --skip took one of a flag's two values, the other is not practice, whatever it is called.
    skipped = {_filter_column(trials, name) for name in trials.options.skip}
    marks = _marks(trials) if len(trials) else []
    found = [(place, rows) for place, rows in marks if not (place in skipped and rows.all())]
    wanted = np.any([rows for place, rows in found if place in asked], axis=0)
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
