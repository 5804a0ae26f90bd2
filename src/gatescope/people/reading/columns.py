"""Which column holds which role. Where that is in doubt, the columns and their values are shown."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from functools import lru_cache

import numpy as np

from gatescope.errors import GatescopeError
from gatescope.people.options import COLUMNS, Layout
from gatescope.people.reading.advice import leaving_out
from gatescope.people.reading.sheet import Sheet
from gatescope.people.table import FIELDS
from gatescope.people.words import bare, folded, option, quoted

NEEDED = *FIELDS, "correct", "rt"
NAMES = {role: [bare(name) for name in names.split()] for role, names in COLUMNS.items()}
# PsychoPy and E-Prime put the component's name in front: `key_resp.rt`, `Probe.ACC`.
_ENDINGS = {"rt": (".rt",), "correct": (".corr", ".acc")}
# E-Prime adds the level to a name that is logged at several: `Probe.RT[Trial]`.
_LEVEL = re.compile(r"\[(session|block|trial|subtrial|loglevel\d+)\]$")
# They log these for every object on the screen.
_TIMING = re.compile(r"(onset|offset|start|finish|action|rt)(time|delay)|durationerror|st\w+ed$")


def named(header: Sequence[str], name: str) -> list[int]:
    """The columns that a user may mean by a name, or by `#3` for the third."""
    if re.fullmatch(r"#[0-9]{1,6}", name):
        return [int(name[1:]) - 1] if 0 < int(name[1:]) <= len(header) else []
    for spell in str.strip, folded, bare:
        if found := [i for i, each in enumerate(header) if spell(each) == spell(name) != ""]:
            return found
    return []


def _joined(header: Sequence[str], name: str) -> list[int]:
    """The columns of `a+b`, unless that is one column's name."""
    parts = [named(header, part) for part in name.split("+")]
    is_join = not named(header, name) and all(len(part) == 1 for part in parts)
    return [part[0] for part in parts] if is_join else []


@lru_cache(2**16)
def _usual_role(name: str) -> str:
    """The role that a column of this name usually holds, or ""."""
    name = _LEVEL.sub("", folded(name))
    fits = (r for r in COLUMNS if bare(name) in NAMES[r] or name.endswith(_ENDINGS.get(r, ())))
    return next(fits, "")


def candidates(header: Sequence[str], layout: Layout) -> dict[str, list[int]]:
    """For each role, the columns that may hold it, to go by their names."""
    given = {role: str(name or "") for role, name in layout.columns.items()}
    found = {role: named(header, name) or _joined(header, name) for role, name in given.items()}
    taken = {place for places in found.values() for place in places}
    for place, role in enumerate(map(_usual_role, header)):
        if role and role not in given and place not in taken:
            found.setdefault(role, []).append(place)
    # OpenSesame's `response_time_probe` goes with `correct_probe`; `correct` is the latest item's.
    if item := folded(given.get("rt", "")).partition("response_time_")[2]:
        for role in {"correct", "response"} - given.keys():
            found[role] = named(header, f"{role}_{item}") or found.get(role, [])
    return {role: found[role] for role in COLUMNS if found.get(role)}


def lacking(roles: Iterable[str]) -> list[str]:
    """The needed roles that are not among these. Correctness also follows from a response."""
    present = {*roles, "correct"} if "response" in roles else set(roles)
    return [role for role in NEEDED if role not in present]


def check_present(sheet: Sheet, layout: Layout) -> None:
    found = candidates(sheet.header, layout)
    for role, name in layout.columns.items():
        if name and role not in found:
            raise no_such_column(sheet, str(name), f"--column {role}=")
    if absent := lacking(found):
        raise _unfound(sheet, absent, [found[role][0] for role in found if role != "symbol"])


def no_such_column(sheet: Sheet, name: str, flag: str) -> GatescopeError:
    spellings = [bare(each) for each in sheet.header]
    close = get_close_matches(bare(name)[:80], spellings)
    places = sorted(range(len(spellings)), key=lambda place: spellings[place] not in close)
    return sheet.ask(f"there is no column {quoted(name)}: correct {flag}", places)


def _unfound(sheet: Sheet, roles: list[str], taken: Iterable[int]) -> GatescopeError:
    """Shows the other columns. Those that never change, or that time the screen, come last."""

    def is_unlikely(place: int) -> bool:
        return len(set(sheet.text(place))) < 2 or bool(_TIMING.search(bare(sheet.header[place])))

    options = " ".join(f"--column {role}=NAME" for role in roles)
    others = sorted(sorted(set(range(len(sheet.header))) - set(taken)), key=is_unlikely)
    problem = f"no column holds {', '.join(roles)} for the rows from line {sheet.lines[0]}"
    return sheet.ask(f"{problem}: name yours with {options}", others)


def assign(sheet: Sheet, roles: Iterable[str], rows: np.ndarray, layout: Layout) -> Sheet:
    """Gives each of these roles its column, if there is one, to go by what `rows` hold."""
    found, among = candidates(sheet.header, layout), sheet[rows]
    for role in filter(found.__contains__, roles):
        places = found[role]
        if role in layout.columns:
            is_settled = bool(_joined(sheet.header, str(layout.columns[role])))
        else:
            filled = [place for place in places if not among.absent(place).all()]
            if not filled and role not in (*FIELDS, "rt"):
                continue
            places = filled or places[:1]
            own = [p for p in places if bare(_LEVEL.sub("", folded(sheet.header[p]))) == bare(role)]
            places = own or places
            is_settled = _are_by_kind_of_trial(among, places)
        if is_settled or len(places) == 1:
            sheet = sheet.with_role(role, places)
        elif role != "symbol" or role in layout.columns:  # only `likeness` needs it, and asks
            raise _several(among, role, places)
    return sheet


def _are_by_kind_of_trial(sheet: Sheet, places: list[int]) -> bool:
    """Whether each kind of trial has its own column, as E-Prime's procedures give them."""
    if len(places) < 2 or not set(FIELDS) <= sheet.roles.keys():
        return False
    kinds = sheet.groups(*FIELDS)
    own = [kind for place in places for kind in set(kinds[~sheet.absent(place)])]
    return len(own) == len(set(own))


def _several(sheet: Sheet, role: str, places: list[int]) -> GatescopeError:
    names = [sheet.name(place) for place in places]
    choices = " or ".join(option("column", role, name) for name in names[:8])
    problem = f"several columns could hold {role}: choose with {choices}"
    is_apart = np.sum([~sheet.absent(place) for place in places], axis=0).max() <= 1
    if is_apart or len(places) > 2:
        both = option("column", role, "+".join(names) if is_apart else "A+B")
        problem += f". If each has some of the task's trials, join them with {both}"
    return sheet.ask(problem, places)


def assign_measures(sheet: Sheet, is_trial: np.ndarray, layout: Layout) -> Sheet:
    """Gives their columns to the roles that say what was shown, when, and what a person did."""
    asked = {role for role, name in layout.columns.items() if name}
    sheet = assign(sheet, ("rt", "register", "symbol", "trial"), is_trial, layout)
    _check_other_times(sheet[is_trial], layout)
    if "order" in asked or "trial" not in sheet.roles:
        sheet = assign(sheet, ["order"], is_trial, layout)
    # A response that the user named wins over a correctness that was merely found.
    if "correct" in asked or "response" not in asked:
        sheet = assign(sheet, ["correct"], is_trial, layout)
    sheet = assign(sheet, ["response"], is_trial, layout)
    trials = sheet[is_trial]
    if trials.absent("correct" if "correct" in sheet.roles else "response").all():
        raise _unfound(trials, ["correct"], sheet.roles.values())
    return sheet


def _check_other_times(trials: Sheet, layout: Layout) -> None:
    """Rows whose time is in another column belong to another loop, and are not misses."""
    untimed = trials.absent("rt")
    for place in (place for place, name in enumerate(trials.header) if _usual_role(name) == "rt"):
        other = ~trials.absent(place)
        if other.any() and untimed[other].all():
            both = option("column", "rt", f"{trials.name('rt')}+{trials.name(place)}")
            remedies = [f"If they are trials of the task, give {both} instead"]
            if not _are_by_kind_of_trial(trials, [trials.roles["rt"], place]):
                remedy = leaving_out(trials, other, ~untimed)
                remedies.insert(0, f"If they are practice or another task, {remedy}")
            layout.stop_unless_accepted(
                "misses",
                f"{trials.where(other)}: {other.sum():,} rows have their time in "
                f"{quoted(trials.name(place))}, not in {quoted(trials.name('rt'))}. "
                + ". ".join(remedies),
            )
