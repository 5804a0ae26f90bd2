"""Whose trial a row is, in which session and block, and what it showed."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError, warn
from gatescope.people.options import Options
from gatescope.people.reading.columns import ask
from gatescope.people.reading.sheet import GROUPS, Sheet
from gatescope.people.words import ABSENT, bare, folded, listed, option, printable

MOST_PEOPLE = 100_000
# Scoring without these would run, and pool people or join blocks.
_SUSPECTS = {
    "participant": re.compile(r"subj|particip|person|prolific|worker|^(id|pid|pp|ppn|sub|vp)$"),
    "block": re.compile(r"block|^run(nr|no|num|number)?$"),
}
_SITTING = re.compile(r"session|sitting|visit|^(sess?|day|date|wave)(nr|no|num|number|id)?$")
_PART_OF_A_PERSON = re.compile(r"(?<![a-z])(run|block|ses|sess|session|day|visit)[-_ ]?(\d+)", re.I)
_SHORTEST_BLOCK = 8
_WITHOUT = {
    "participant": "each is taken as one person, named after it",
    "block": "a person's trials in each are taken as one block",
}


def read(rows: Sheet, name: str) -> dict[str, np.ndarray]:
    """Each trial's person, session and block. The file's `name` stands in for a person."""
    roles = rows.options.roles
    for role in (r for r in rows.roles if r != "response" and not roles[r].is_free_text):
        stray = rows.read(role, lambda text: text[:1] == '"' and text.count('"') % 2, bool)
        rows.stop(stray, "a quote is never closed: mend or remove it", [role])
    found = {role: of(rows, role) for role in ("session", "block")}
    found["participant"] = _people(rows, name)
    for role in sorted(_SUSPECTS.keys() & rows.roles.keys()):
        remedy = f"if such rows are not trials, add {option('skip', rows.name(role), '')}"
        rows.stop(found[role] == "", f"a trial needs its {role}: fill it in, or {remedy}", [role])
    return found


def of(rows: Sheet, role: str) -> np.ndarray:
    """A role's labels, each spelt one way. In free text, a dash or a dot is a label too."""
    absent = ABSENT - {"-", "."} if rows.options.roles[role].is_free_text else ABSENT
    return rows.read(role, lambda t: "" if folded(t) in absent else printable(folded(t)), object)


def _people(rows: Sheet, name: str) -> np.ndarray:
    if "participant" in rows.roles:
        return rows.read("participant", lambda text: printable(text.strip(" \t\xa0")), object)
    if rows.options.name_pattern:
        found = re.search(rows.options.name_pattern, name)
        name = found[found.lastindex or 0] if found else ""
        if not name:
            raise GatescopeError(f"--name-pattern finds no name in {rows.source}")
    return np.full(len(rows), printable(name), dtype=object)


def _stated(options: Options) -> set[str]:
    """The roles that the user has settled, with a column or without one."""
    return {*options.columns, "participant"} if options.name_pattern else set(options.columns)


def check_groups(trials: Sheet, has_exports: bool) -> None:
    """Stops if a column with no role seems to tell people, sittings or blocks apart."""
    names = {place: bare(trials.header[place]) for place in trials.spare()}
    stepping, stated = _stepping(trials), {*trials.roles, *_stated(trials.options)}
    for role in (role for role in _SUSPECTS if role not in stated):
        similar = [place for place, name in names.items() if _SUSPECTS[role].search(name)]
        similar = [place for place in similar if not trials.absent(place).all()]
        similar = similar or ([] if "block" in stated else stepping)
        if similar or (role == "participant" and has_exports):
            ask(trials, role, f"no column is known to hold {role}", similar or list(names))
    sittings = [place for place in stepping if _SITTING.search(names[place])]
    if sittings and "session" not in trials.options.columns:
        ask(trials, "session", "what changes within a block may tell sittings apart", sittings)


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


def check_unlabelled(sheets: list[tuple[str, Mapping[str, int]]], options: Options) -> None:
    """Says what is assumed of sheets, given as names and roles, that lack a person or a block."""
    for role in (role for role in _WITHOUT if role not in _stated(options)):
        sources = [source for source, roles in sheets if role not in roles]
        problem = f"no {role} column in {listed(sources, 3)}"
        parts = {found[2] for found in map(_PART_OF_A_PERSON.search, sources) if found}
        if role == "participant" and len(parts) > 1:
            raise GatescopeError(
                f"{problem}, which are named like runs or sessions: find the person in each path "
                "with --name-pattern REGEX, such as 'sub-(\\d+)', or say that each file is a "
                "person with --column participant="
            )
        if sources:
            warn(f"{problem}: {_WITHOUT[role]}. Say so with --column {role}=")


def one_spelling(people: pd.Series, options: Options) -> pd.Series:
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
        options.stop(f"these people may be one: {listed(apart)}. If so, spell them alike", "names")
    return people.map(spelt)
