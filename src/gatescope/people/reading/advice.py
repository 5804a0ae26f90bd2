"""Finds the option that leaves out certain rows, by trying each column on the rows themselves."""

import re

import numpy as np

from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import folded, option

_MOST_LABELS = 8
# What a person did may tell the rows apart by chance, and would take the misses with it.
_MEASURED = re.compile(r"\.(rt|keys|resp|corr|acc|duration)\b|^(response|correct|rt$)")
_COUNTS_TRIALS = re.compile(r"^trials?\.thisn$|^count_")
_NAMES_A_PART = re.compile(r"\.this|loop|phase|block|list|proc|running|display|trial")


def leaving_out(sheet: Sheet, out: np.ndarray, kept: np.ndarray, own: int | None = None) -> str:
    """How to leave out every row of `out` and none of `kept`. The column `own` marked them."""
    names = [folded(name) for name in sheet.header]

    def rank(place: int) -> tuple[bool, ...]:
        is_label = place == own and not sheet.absent(place).any()
        counts, part = _COUNTS_TRIALS.search(names[place]), _NAMES_A_PART.search(names[place])
        return not is_label, not counts, place != own, not part

    for place in sorted(range(len(names)), key=rank):
        most = _MOST_LABELS if place == own else 1
        if not _MEASURED.search(names[place]) and (found := _filter(sheet, place, out, kept, most)):
            return f"leave them out with {found}"
    return "remove them from the file, or mark them in a column of their own for --skip"


def _filter(sheet: Sheet, place: int, out: np.ndarray, kept: np.ndarray, most: int) -> str:
    """The option for this column, with at most `most` values, or "" if it has none."""
    name, absent, cells = sheet.name(place), sheet.absent(place), sheet.read(place, folded, object)
    values = list(dict.fromkeys(text.strip() for text in sheet.text(place)[out]))
    if set(cells[out]) & set(cells[kept]) or (absent[out].any() and not kept.any()):
        return ""
    if absent[out].all() and not absent[kept].any():
        is_spelt = len(values) == 1 and values[0]
        return option("skip", name, values[0]) if is_spelt else option("only", name, "*")
    if absent[out].any():
        return ""
    is_count = len(values) > 1 and values[0][:1].isdigit()
    if absent[kept].all() and (kept.any() or is_count):
        return option("skip", name, "*")
    return option("skip", name, ",".join(values)) if len(values) <= most else ""
