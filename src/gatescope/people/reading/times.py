"""Reaction times in milliseconds, from seconds or milliseconds with either decimal mark."""

import math
import re

import numpy as np
import pandas as pd

from gatescope.people.options import MISS, UNITS, spellings
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, option

# The medians that leave no doubt: from a tenth of a second to 20 seconds.
_MEDIANS = {"s": (0.1, 20), "ms": (100, 20_000)}
_LARGEST = 1e12
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(_[0-9]{3})+(\.[0-9]*)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]?[.,][0-9]{3}")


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
    _stop(rows, np.isnan(times), "this is not a reaction time", may_be_code=True)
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
        problem = f"these seem not to be in {unit}. Leave out --rt-unit, and each person's is found"
        rows.stop(timed & (units != unit) & (units != ""), problem, ["rt"], "times")
        units = np.full(len(times), unit)
    else:
        stated = re.fullmatch(r"(?:rt|re\w+time)(ms|s)(?:ec)?", bare(rows.name("rt")))
        doubts = {
            "fit neither seconds nor milliseconds": units == "",
            "are all small whole numbers": (units == "s") & (per_person(times % 1, "max") == 0),
            "do not fit the unit in the column's name": units != (stated[1] if stated else units),
        }
        for doubt, marked in doubts.items():
            _stop(rows, marked & timed, f"this person's times {doubt}")
        # A pause or a slip of the finger can look like the other unit, but not one time in twenty.
        other = np.where(units == "s", times >= 100, times < 20)
        problem = "this person's times mix seconds and milliseconds, so write them in one unit"
        _stop(rows, other & (per_person(other, "mean") > 0.05), problem, may_be_code=True)
    # Rounding keeps 1.001 s from falling just under a limit of 1001 ms.
    return (times * np.where(units == "s", UNITS["s"], UNITS["ms"])).round(9)


def _stop(rows: Sheet, marked: np.ndarray, problem: str, may_be_code: bool = False) -> None:
    """Stops at times that cannot be read for sure, with each option that could settle them."""
    remedy = "give the decimal mark with --decimal . or --decimal , or the unit with --rt-unit s "
    remedy += "or --rt-unit ms, or name another column with --column rt=NAME"
    if may_be_code:
        code = option("code", "no_rt", rows.text("rt")[marked.argmax()][:60])
        remedy = f"if it means no response, say so with {code}. Otherwise {remedy}"
    rows.stop(marked, f"{problem}: {remedy}", ["rt"])
