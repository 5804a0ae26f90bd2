"""Reaction times in milliseconds, from seconds or milliseconds with either decimal mark."""

import math
import re

import numpy as np
import pandas as pd

from gatescope.people.options import CODES, UNITS, Layout, spellings
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, option

# The medians that leave no doubt: from a tenth of a second to 20 seconds.
_MEDIANS = {"s": (0.1, 20), "ms": (100, 20_000)}
_LARGEST = 1e12
_PLAIN = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}(_[0-9]{3})+(\.[0-9]*)?")
_EITHER_WAY = re.compile(r"[1-9][0-9]?[.,][0-9]{3}")


def number(text: str, decimal: str | None = None) -> float:
    """NaN if it is none. Unless `decimal` says otherwise, the last mark is the decimal one."""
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


def milliseconds(rows: Sheet, people: np.ndarray, layout: Layout) -> np.ndarray:
    """NaN where there was no response, which programs also write as 0 or less."""
    none = ABSENT | spellings(layout.codes.get("no_rt", CODES["no_rt"].split()))
    times = rows.read("rt", lambda t: 0 if folded(t) in none else number(t, layout.decimal), float)
    marked = f" with the decimal mark {layout.decimal!r}" if layout.decimal else ""
    rows.refuse(
        np.isnan(times),
        "rt",
        f"that is not a reaction time{marked}. Correct it, or {_if_a_code(rows, np.isnan(times))}",
    )
    times[times <= 0] = np.nan
    if layout.decimal is None and layout.rt_unit != "s":
        # 1,012 is the same time whether it is seconds or ms, unless 751 stands beside it.
        span = pd.Series(times).groupby(people).transform
        among_ms = (
            ((span("min") >= 1) & (span("max") >= 100)) | (span("median") >= 100)
        ).to_numpy()
        either_way = rows.read("rt", lambda text: _EITHER_WAY.fullmatch(text.strip()), bool)
        rows.refuse(
            either_way & (among_ms | (layout.rt_unit == "ms")),
            "rt",
            "among milliseconds, its mark may set off thousands. "
            "Give the decimal mark with --decimal . or --decimal ,",
        )
    units = _units(rows, times, people, layout)
    # Rounding keeps 1.001 s from falling just under a limit of 1001 ms.
    return (times * np.where(units == "s", UNITS["s"], UNITS["ms"])).round(9)


def _if_a_code(rows: Sheet, odd: np.ndarray) -> str:
    code = option("code", "no_rt", rows.text("rt")[odd.argmax()][:60])
    return f"if it means no response, say so with {code}"


def _units(rows: Sheet, times: np.ndarray, people: np.ndarray, layout: Layout) -> np.ndarray:
    """Each row's unit. It is found for each person, since merged files can hold both."""

    def per_person(values: np.ndarray, summary: str) -> np.ndarray:
        counted = pd.Series(values, dtype=float).where(timed)
        return counted.groupby(people).transform(summary).to_numpy()

    timed, median = ~np.isnan(times), pd.Series(times).groupby(people).transform("median")
    fits = [median.between(*limits).to_numpy() for limits in _MEDIANS.values()]
    units = np.select(fits, list(_MEDIANS), "")
    if layout.rt_unit:
        if (odd := timed & (units != layout.rt_unit) & (units != "")).any():
            layout.stop_unless_accepted(
                "times",
                f"{rows.where(odd)}: this person's median time would be {median[odd.argmax()]:g} "
                f"{layout.rt_unit}. Leave out --rt-unit, and each person's unit is found",
            )
        return np.full(len(times), layout.rt_unit)
    stated = re.fullmatch(r"(?:rt|re\w+time)(ms|s)(?:ec)?", bare(rows.name("rt")))
    unit = units[timed.argmax()]
    doubts = {
        "this person's times fit neither seconds nor milliseconds": units == "",
        "this person's times are all small whole numbers": (
            (units == "s") & (per_person(times % 1, "max") == 0)
        ),
    }
    for doubt, where in doubts.items():
        remedy = "Name another column with --column rt=NAME, give the decimal mark with --decimal, "
        remedy += "or if they are seconds or milliseconds all the same, say which with --rt-unit"
        rows.refuse(where & timed, "rt", f"{doubt}. {remedy}")
    rows.refuse(
        timed & (units != (stated[1] if stated else units)),
        "rt",
        f"the times do not fit the unit in the column's name. Say so with --rt-unit {unit}",
    )
    # A pause or a slip of the finger can look like the other unit, but not one time in twenty.
    other = np.where(units == "s", times >= 100, times < 20)
    mixed = other & (per_person(other, "mean") > 0.05)
    rows.refuse(
        mixed,
        "rt",
        "many of this person's times look like seconds, and many like milliseconds. Write them in "
        f"one unit; {_if_a_code(rows, mixed)}; or if they are real, add "
        f"--rt-unit {units[mixed.argmax()]}",
    )
    return units
