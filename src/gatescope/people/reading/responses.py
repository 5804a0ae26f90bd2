"""What was asked and answered, from a lab's codes, and how many milliseconds that took."""

import math
import re

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.options import MISS, UNITS, Options, spellings
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, option, quoted

_MOST_SILENT_WHEN_RIGHT = 0.02
# The medians that leave no doubt: from a tenth of a second to 20 seconds.
_MEDIANS = {"s": (0.1, 20), "ms": (100, 20_000)}
_LARGEST = 1e12
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(_[0-9]{3})+(\.[0-9]*)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]?[.,][0-9]{3}")


def decoded(rows: Sheet, role: str, needed: np.ndarray) -> np.ndarray:
    """Each row's meaning, or "" where it has none. A `needed` row must have a known code."""
    codes = codes_of(role, rows.name(role), rows.options)
    meanings = rows.read(role, lambda text: codes.get(folded(text)), object)
    unknown = pd.isna(meanings)
    flags = (f"--code {name}=VALUE" for name in rows.options.roles[role].codes if name != "miss")
    skip = option("skip", rows.name(role), rows.text(role)[(unknown & needed).argmax()])
    rows.stop(
        unknown & needed,
        f"say what these values mean with {' '.join(flags)}, name another column with --column "
        f"{'correct' if role == 'response' else role}=NAME, or leave out rows that are not trials "
        f"with {skip}",
        [role],
    )
    return np.where(unknown, "", meanings)


def correctness(rows: Sheet, answer: np.ndarray, answered: np.ndarray) -> np.ndarray:
    """`correct`, `error`, `miss`, or "" where the file doesn't say."""
    if "correct" in rows.roles:
        found = decoded(rows, "correct", answered)
        found = np.where(_timed_out(rows, found), "miss", found)
    else:
        given = decoded(rows, "response", answered)
        judged = np.where(given == answer, "correct", "error")
        found = np.where(
            (given == "miss") | (given == ""), "miss", np.where(answer == "", "", judged)
        )
    return np.where(answered, found, "miss").astype(object)


def _timed_out(rows: Sheet, found: np.ndarray) -> np.ndarray:
    """The errors with no response, which is how OpenSesame logs a timeout."""
    codes = rows.options.codes
    keys = {".", "-"}.union(*(spellings(each) for each in codes.values()))
    nothing = (ABSENT - keys) | spellings(codes.get("miss", MISS.split()))
    answers = rows.read("response", folded, object)
    # What is on a person's right answers too is an answer, as in go/no-go, or about something else.
    on_right = pd.Series(found == "correct")
    people = rows.text("participant")
    with_value = on_right.groupby([people, answers]).transform("sum")
    telling = with_value < _MOST_SILENT_WHEN_RIGHT * on_right.groupby(people).transform("sum")
    return (pd.Series(answers).isin(nothing) & telling & ~on_right).to_numpy()


def codes_of(role: str, header: str, options: Options) -> dict[str, str]:
    """What the table holds for each code. A user's codes for a meaning replace the usual ones."""
    usual = {meaning: words.split() for meaning, words in options.roles[role].codes.items()}
    first, second, *_ = usual
    # A column that is named for the first meaning asks a question. 1 and 0 answer only `is_`.
    name = bare(header)
    if options.usual_roles.get(name) == role and name.removeprefix("is") in (first, *usual[first]):
        usual[first] += ["true", "yes", "1"] if name.startswith("is") else ["true", "yes"]
        usual[second] += ["false", "no", "0"] if name.startswith("is") else ["false", "no"]
    codes, given = dict.fromkeys(ABSENT, ""), dict[str, str]()
    for meaning, words in usual.items():
        codes |= dict.fromkeys(
            [meaning] if meaning in options.codes else [meaning, *words], words[0]
        )
        for code in spellings(options.codes.get(meaning, ())):
            if given.setdefault(code, meaning) != meaning:
                raise GatescopeError(
                    f"{quoted(code)} is given for both {given[code]} and {meaning}"
                )
    return codes | {code: usual[meaning][0] for code, meaning in given.items()}


def number(text: str, decimal: str | None = None) -> float:
    """The number in a text, or NaN. Without `decimal`, its last mark is the decimal one."""
    text = folded(text) if decimal is None else text.strip().lower()
    if len(text) > 40 or "_" in text:
        return math.nan
    if text[:1] + text[-1:] == "[]":  # PsychoPy's list of one key press
        text = text[1:-1]
    decimal = decimal or max(".,", key=text.rfind)
    text = re.sub(rf"[^\w+\-{decimal}]", lambda m: "_" if m[0] in "., '" else "?", text)
    text = text.replace(decimal, ".")
    known = _PLAIN.fullmatch(text) or _GROUPED.fullmatch(text)
    return float(text) if known and abs(float(text)) < _LARGEST else math.nan


def milliseconds(rows: Sheet, people: np.ndarray) -> np.ndarray:
    """Each row's time. It is NaN for no response, which programs also write as 0 or less."""
    decimal, unit = rows.options.decimal, rows.options.rt_unit
    none = ABSENT | spellings(rows.options.codes.get("no_rt", MISS.split()))
    times = rows.read(
        "rt", lambda text: 0 if folded(text) in none else number(text, decimal), float
    )
    _stop(rows, np.isnan(times), "this is not a reaction time")
    times[times <= 0] = np.nan
    timed = ~np.isnan(times)

    def per_person(values: np.ndarray, summary: str) -> np.ndarray:
        counted = pd.Series(values, dtype=float).where(timed)
        return counted.groupby(people).transform(summary).to_numpy()

    least, median, most = (per_person(times, each) for each in ("min", "median", "max"))
    if decimal is None and unit != "s":
        # 1,012 is the same time whether it is seconds or ms, unless 751 stands beside it.
        among_ms = ((least >= 1) & (most >= 100)) | (median >= 100) | (unit == "ms")
        either_way = rows.read("rt", lambda text: _EITHER_WAY.fullmatch(text.strip()), bool)
        _stop(rows, either_way & among_ms, "among milliseconds, this mark may set off thousands")
    # The unit is found for each person, since merged files can hold both.
    fits = [(low <= median) & (median <= high) for low, high in _MEDIANS.values()]
    units = np.select(fits, list(_MEDIANS), "")
    if unit:
        problem = f"these do not look like {unit}. Leave out --rt-unit, and each person's is found"
        rows.stop(timed & (units != unit) & (units != ""), problem, ["rt"], "times")
        units = np.full(len(times), unit)
    else:
        stated = re.fullmatch(r"(?:rt|re\w+time)(ms|s)(?:ec)?", bare(rows.name("rt")))
        # A pause or a slip of the finger can look like the other unit, but not one time in twenty.
        other = np.where(units == "s", times >= 100, times < 20)
        doubts = {
            "fit neither seconds nor milliseconds": units == "",
            "are all small whole numbers": (units == "s") & (per_person(times % 1, "max") == 0),
            "do not fit the unit in the column's name": units != (stated[1] if stated else units),
            "mix seconds and milliseconds, so write them in one unit": (
                other & (per_person(other, "mean") > 0.05)
            ),
        }
        for doubt, marked in doubts.items():
            _stop(rows, marked & timed, f"this person's times {doubt}")
    # Rounding keeps 1.001 s from falling just under a limit of 1001 ms.
    return (times * np.where(units == "s", UNITS["s"], UNITS["ms"])).round(9)


def _stop(rows: Sheet, marked: np.ndarray, problem: str) -> None:
    """Stops at times that cannot be read for sure, with each option that could settle them."""
    code = option("code", "no_rt", rows.text("rt")[marked.argmax()][:60])
    rows.stop(
        marked,
        f"{problem}. If it means no response, say so with {code}. Otherwise give the decimal mark "
        "with --decimal . or --decimal , or the unit with --rt-unit s or --rt-unit ms, or name "
        "another column with --column rt=NAME",
        ["rt"],
    )
