"""What a lab's codes for a task's fields and for correctness mean."""

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.people.options import MISS, Options, spellings
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, option, quoted

_MOST_SILENT_WHEN_RIGHT = 0.02
_FEWEST_WITHHELD = 0.1  # of the trials: with more answers that have no time, the task is go/no-go


def decoded(rows: Sheet, role: str, needed: np.ndarray) -> np.ndarray:
    """Each row's meaning, or "" where it has none. A `needed` row must have a known code."""
    codes = codes_of(role, rows.name(role), rows.options)
    meanings = rows.read(role, lambda text: codes.get(folded(text)), object)
    unknown = pd.isna(meanings)
    flags = (f"--code {name}=VALUE" for name in rows.options.roles[role].codes if name != "miss")
    skip = option("skip", rows.name(role), rows.text(role)[(unknown & needed).argmax()])
    rows.stop(
        unknown & needed,
        f"these codes are unknown: say what they mean with {' '.join(flags)}, name another column "
        f"with --column {'correct' if role == 'response' else role}=NAME, or leave out rows that "
        f"are not trials with {skip}",
        [role],
    )
    return np.where(unknown, "", meanings)


def correctness(rows: Sheet, answer: np.ndarray, answered: np.ndarray) -> dict[str, np.ndarray]:
    """The `outcome` and the `response`. Each is "" where the file doesn't say."""
    if "correct" in rows.roles:
        codes = codes_of("response", "", rows.options)
        given = rows.read("response", lambda text: codes.get(folded(text), ""), object)
        found = decoded(rows, "correct", answered)
        found = np.where(_timed_out(rows, found), "miss", found)
    else:
        given = decoded(rows, "response", answered)
        judged = np.where(given == answer, "correct", "error")
        found = np.where(
            (given == "miss") | (given == ""), "miss", np.where(answer == "", "", judged)
        )
    withheld = ~answered & ((found == "correct") | ((given != "") & (given != "miss")))
    can_withhold = any(role.may_be_withheld for role in rows.options.task.values())
    is_go_no_go = can_withhold and withheld.mean() > _FEWEST_WITHHELD
    found = np.where(answered | is_go_no_go, found, "miss").astype(object)
    return {"outcome": found, "response": np.where(found == "miss", "", given)}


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
