"""What a lab's codes for trial type, match and correctness mean."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.options import CODES, Layout, spellings
from gatescope.people.reading.columns import candidates
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, listed, option, quoted

_MEANINGS = {
    "trial_type": ("reference", "comparison"),
    "match": ("same", "different"),
    "response": ("same", "different", "miss"),
    "correct": ("correct", "error", "miss"),
}
# Under these names, true is the first meaning. 1 and 0 could be either way round, but for `is_`.
_QUESTIONS = {"trial_type": ("reference",), "match": ("same", "match")}
_MOST_SILENT_WHEN_RIGHT = 0.02


def decoded(rows: Sheet, role: str, layout: Layout, needed: np.ndarray | bool = True) -> np.ndarray:
    """Each row's meaning, or "" where it has none. A `needed` row must have a known code."""
    codes = _codes(role, bare(rows.name(role)), layout)
    meanings = rows.read(role, lambda text: codes.get(folded(text), "?"), object)
    strange = (meanings == "?") & needed
    if strange.any():
        first, second = _MEANINGS[role][:2]
        text, name = rows.text(role)[strange.argmax()].strip(), rows.name(role)
        instead = "correct" if role == "response" else role
        rows.refuse(
            strange,
            role,
            f"is that {first} or {second}? Say what its values "
            f"({listed(rows.text(role)[strange])}) mean with --code {first}=VALUE "
            f"--code {second}=VALUE, name another column with --column {instead}=NAME, or "
            f"leave out rows that are not trials with {option('skip', name, text)}",
        )
    return np.where(meanings == "?", "", meanings)


def correctness(rows: Sheet, match: np.ndarray, answered: np.ndarray, layout: Layout) -> np.ndarray:
    """`correct`, `error`, `miss`, or "" where the file doesn't say."""
    if "correct" in rows.roles:
        found = decoded(rows, "correct", layout, answered)
        found = np.where(_timed_out(rows, found, layout), "miss", found)
    else:
        given = decoded(rows, "response", layout, answered)
        judged = np.where(given == match, "correct", "error")
        found = np.where(
            (given == "miss") | (given == ""), "miss", np.where(match == "", "", judged)
        )
    return np.where(answered, found, "miss").astype(object)


def _timed_out(rows: Sheet, found: np.ndarray, layout: Layout) -> np.ndarray:
    """OpenSesame logs a timeout as an error at the deadline, and only its empty response tells."""
    keys = {".", "-"}.union(*(spellings(each) for each in layout.codes.values()))
    nothing = (ABSENT - keys) | spellings(layout.codes.get("miss", CODES["miss"].split()))
    answers = rows.read("response", folded, object)
    # What is on a person's right answers too is an answer, as in go/no-go, or about something else.
    on_right = pd.Series(found == "correct")
    people = rows.text("participant")
    with_value = on_right.groupby([people, answers]).transform("sum")
    telling = with_value < _MOST_SILENT_WHEN_RIGHT * on_right.groupby(people).transform("sum")
    return (pd.Series(answers).isin(nothing) & telling & ~on_right).to_numpy()


def row_test(header: list[str], layout: Layout) -> Callable[[list[str]], bool]:
    """Tells a row from a line of text: its type or match is a code, or is empty."""
    found = candidates(header, layout)
    known = {i: _codes(r, bare(header[i]), layout) for r in _QUESTIONS for i in found.get(r, [])}

    def is_row(cells: list[str]) -> bool:
        shift = len(cells) - len(header)  # at most, by separators within its texts
        near = ((cell, known[i]) for i in known for cell in cells[i : i + shift + 1])
        return any(folded(cell.strip('"')) in codes for cell, codes in near)

    return is_row


def _codes(role: str, name: str, layout: Layout) -> dict[str, str]:
    """A user's codes for a meaning replace the usual ones, which could contradict them."""
    meanings = _MEANINGS[role]
    usual = {meaning: CODES[meaning].split() for meaning in meanings}
    if name.removeprefix("is") in _QUESTIONS.get(role, ()):
        usual[meanings[0]] += ["true", "yes", *["1"] * name.startswith("is")]
        usual[meanings[1]] += ["false", "no", *["0"] * name.startswith("is")]
    codes = dict.fromkeys(ABSENT, "") | {meaning: meaning for meaning in meanings}
    for meaning in usual.keys() - layout.codes.keys():
        codes |= dict.fromkeys(usual[meaning], meaning)
    given: dict[str, str] = {}
    for meaning in meanings:
        for code in spellings(layout.codes.get(meaning, ())):
            if given.setdefault(code, meaning) != meaning:
                raise GatescopeError(
                    f"the code {quoted(code)} is given for both {given[code]} and {meaning}"
                )
    return codes | given
