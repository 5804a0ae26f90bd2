"""The columns to suggest for a role that was not found, by their names and their first values."""

import re
from collections.abc import Sequence
from difflib import get_close_matches

from gatescope.people.options import CODES
from gatescope.people.words import ABSENT, bare, folded

Sample = Sequence[list[str]]

_MOST = 6
_NAMES = {
    "trial_type": "type|cond|frame|border|colou?r|cue|ref|gate|kind|updat",
    "match": "match|same|diff|cresp|corr.*(ans|r)|answer|expect|target",
    "correct": "acc|corr|err|hit|score|right",
    "rt": "^rt|rt$|time|latency|lag",
}
_VALUES = {
    "trial_type": ("reference", "comparison"),
    "match": ("same", "different"),
    "correct": ("correct", "error"),
}
# E-Prime logs these for every object on the screen.
_TIMING = re.compile("(onset|offset|start|finish|action|rt|session)(time|delay)|durationerror")


def likely(role: str, header: Sequence[str], sample: Sample) -> list[str]:
    """The likeliest first. A column that never changes holds no trial's data."""
    codes = {code for meaning in _VALUES.get(role, ()) for code in CODES[meaning].split()}
    points = {}
    for index, name in enumerate(header):
        values = {folded(cells[index]) for cells in sample if index < len(cells)} - ABSENT
        if not name.strip() or (sample and len(values) < 2) or _TIMING.search(bare(name)):
            continue
        if role == "rt":
            fits = len(values) > len(sample) / 4 and all(v.strip("[")[:1].isdigit() for v in values)
        else:
            fits = len(values) == 2
        called = re.search(_NAMES.get(role, bare(role)), bare(name))
        points[name] = fits + 2 * bool(called) + 3 * (len(values & codes) > 1)
    return sorted(filter(points.get, points), key=lambda name: -points[name])[:_MOST]


def spelt_like(name: str, header: Sequence[str]) -> list[str]:
    spellings = {bare(each): each for each in header}
    return [spellings[each] for each in get_close_matches(bare(name)[:80], spellings, _MOST)]
