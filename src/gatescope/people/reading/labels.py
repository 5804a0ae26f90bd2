"""Whose trial a row is, in which session and block, and what it showed."""

import re

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.options import Layout
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import ABSENT, bare, folded, listed, option, printable, quoted

GROUPS = "participant", "session", "block"
MOST_PEOPLE = 100_000
# Scoring without these would run, and pool people or join blocks.
_SUSPECTS = {
    "participant": re.compile(r"subj|particip|person|prolific|worker|^(id|pid|pp|ppn|sub|vp)$"),
    "block": re.compile(r"block|^run(nr|no|num|number)?$"),
}
_SITTING = re.compile(r"session|sitting|visit|^(sess?|day|date|wave)(nr|no|num|number|id)?$")
_PART_OF_A_PERSON = re.compile(r"(?<![a-z])(run|block|ses|sess|session|day|visit)[-_ ]?(\d+)", re.I)
_SHORTEST_BLOCK = 8


def read(rows: Sheet, name: str, layout: Layout) -> dict[str, np.ndarray]:
    """The labels of each trial. `name` is the file's, for a sheet that names no participant."""
    for role in sorted(rows.roles.keys() - {"response", "symbol"}):
        stray = rows.read(role, lambda text: text[:1] == '"' and text.count('"') % 2, bool)
        rows.refuse(stray, role, "a quote is never closed: mend or remove it")
    found = {role: rows.read(role, _label, object) for role in ("session", "block", "register")}
    # A dash or a dot may well be what was shown.
    found["symbol"] = rows.read(
        "symbol", lambda text: folded(text) if folded(text) in ("-", ".") else _label(text), object
    )
    found["participant"] = _people(rows, name, layout)
    for role in sorted(_SUSPECTS.keys() & rows.roles.keys()):
        rows.refuse(
            found[role] == "",
            role,
            f"a trial needs its {role}. Fill it in on every row, or if such rows are not trials, "
            f"leave them out with {option('skip', rows.name(role), '')}",
        )
    return found


def _label(text: str) -> str:
    return "" if folded(text) in ABSENT else printable(folded(text))


def _people(rows: Sheet, name: str, layout: Layout) -> np.ndarray:
    if "participant" in rows.roles:
        return rows.read("participant", lambda text: printable(text.strip(" \t\xa0")), object)
    if layout.name_pattern:
        found = re.search(layout.name_pattern, name)
        name = found[found.lastindex or 0] if found else ""
        if not name:
            raise GatescopeError(
                f"--name-pattern {quoted(layout.name_pattern)} finds no name in {rows.source}"
            )
    return np.full(len(rows), printable(name), dtype=object)


def check_groups(trials: Sheet, has_exports: bool, layout: Layout) -> None:
    """Stops if a column with no role seems to tell people, sittings or blocks apart."""
    names = {place: bare(trials.header[place]) for place in trials.spare()}
    stepping = _stepping(trials)
    stated = {*trials.roles, *layout.columns, *["participant"] * bool(layout.name_pattern)}
    for role in (role for role in _SUSPECTS if role not in stated):
        similar = [place for place, name in names.items() if _SUSPECTS[role].search(name)]
        similar = [place for place in similar if not trials.absent(place).all()]
        similar = similar or ([] if "block" in stated else stepping)
        if similar or (role == "participant" and has_exports):
            guess = trials.name(similar[0]) if len(similar) == 1 else "NAME"
            raise trials.ask(
                f"no column is known to hold {role}: name it with {option('column', role, guess)}, "
                f"or say that all rows are one {role}'s with --column {role}=",
                similar or list(names),
            )
    sittings = [place for place in stepping if _SITTING.search(names[place])]
    if sittings and "session" not in layout.columns:
        present = [trials.name("session")] if "session" in trials.roles else []
        both = "+".join([*present, trials.name(sittings[0])])
        raise trials.ask(
            f"{quoted(trials.name(sittings[0]))} changes within a block. If it tells sittings "
            f"apart, say so with {option('column', 'session', both)}, and otherwise with "
            f"{option('column', 'session', ''.join(present))}",
            sittings,
        )


def _stepping(trials: Sheet) -> list[int]:
    """The columns with no role that change within a block, as seldom as a block's label would."""
    blocks = trials.groups(*GROUPS)
    order = np.argsort(blocks, kind="stable")
    cells, within = trials.cells[order], np.diff(blocks[order]) == 0
    changes, found = (cells[1:] != cells[:-1]) & within[:, None], []
    for place in trials.spare():
        at = np.flatnonzero(changes[:, place])
        is_seldom = len(at) and np.diff(at, prepend=-1).min() >= _SHORTEST_BLOCK
        if is_seldom and not trials.absent(place).any():
            found.append(place)
    return found


def check_one_file_each(sources: list[str]) -> None:
    """Stops if files that would each be a person are named like one person's runs."""
    if len({found[2] for found in map(_PART_OF_A_PERSON.search, sources) if found}) > 1:
        raise GatescopeError(
            f"{listed(sources, 3)} have no participant column, and are named like runs or "
            "sessions: find the person in each path with --name-pattern REGEX, such as "
            "'sub-(\\d+)', or say that each file is a person with --column participant="
        )


def one_spelling(people: pd.Series, layout: Layout) -> pd.Series:
    """Spells each person one way: `P01` is `p01`, and `7.0` is `7`. `007` may be somebody else."""
    names = people.dropna().unique()
    if len(names) > MOST_PEOPLE:
        raise GatescopeError(f"over {MOST_PEOPLE:,} participants: check --column participant=NAME")
    first: dict[str, str] = {}
    spelt = {name: first.setdefault(folded(name), name) for name in names}
    if merged := [f"{name} = {other}" for name, other in spelt.items() if name != other]:
        warn(f"these spellings are taken as one participant: {listed(merged)}")
    alike: dict[str, list[str]] = {}
    for name in first.values():
        alike.setdefault(re.sub(r"(?<![0-9])0+", "", bare(name)) or name, []).append(name)
    if apart := [" / ".join(group) for group in alike.values() if len(group) > 1]:
        layout.stop_unless_accepted(
            "names", f"these participants may be one: {listed(apart)}. If so, spell them alike"
        )
    return people.map(spelt)
