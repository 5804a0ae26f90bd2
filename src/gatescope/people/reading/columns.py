"""Which column holds which role. Where that is in doubt, the columns and their values are shown."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from gatescope.errors import unknown
from gatescope.people.options import Options
from gatescope.people.reading.sheet import Sheet
from gatescope.people.words import bare, folded, option, printable

# PsychoPy and E-Prime put the component's name in front: `key_resp.rt`, `Probe.ACC`.
# Without its anchor, the search would start again at each character of a long cell.
_COMPONENT = re.compile(r"^.*\.(?=(rt|corr|acc)$)", re.DOTALL)
# E-Prime adds the level to a name that is logged at several: `Probe.RT[Trial]`.
_LEVEL = re.compile(r"\[(session|block|trial|subtrial|loglevel\d+)\]$")
_MOST_OFFERED = 4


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
def _usual_name(name: str) -> str:
    """A header without its component and its level."""
    return bare(_COMPONENT.sub("", _LEVEL.sub("", folded(name))))


def candidates(header: Sequence[str], options: Options) -> dict[str, list[int]]:
    """For each role, the columns that may hold it, to go by their names."""
    given = {role: str(name or "") for role, name in options.columns.items()}
    found = {role: named(header, name) or _joined(header, name) for role, name in given.items()}
    taken = {place for places in found.values() for place in places}
    for place, role in enumerate(map(options.usual_roles.get, map(_usual_name, header))):
        if role and role not in given and place not in taken:
            found.setdefault(role, []).append(place)
    # OpenSesame's `response_time_probe` goes with `correct_probe`; `correct` is the latest item's.
    if item := folded(given.get("rt", "")).partition("response_time_")[2]:
        for role in {"correct", "response"} - given.keys():
            found[role] = named(header, f"{role}_{item}") or found.get(role, [])
    return {role: places for role, places in found.items() if places}


def lacking(header: Sequence[str], options: Options) -> list[str]:
    """The needed roles that no column may hold. Correctness also follows from a response."""
    found = candidates(header, options)
    needed = *options.needed, "response" if "response" in found else "correct", "rt"
    return [role for role in needed if role not in found]


def check_present(sheet: Sheet) -> None:
    """Stops unless the header has each column that the user named, and each needed role."""
    found = candidates(sheet.header, sheet.options)
    for role, name in sheet.options.columns.items():
        if name and role not in found:
            raise unknown(f"column of {sheet.source}", name, map(printable, sheet.header))
    if roles := lacking(sheet.header, sheet.options):
        others = [place for place in sheet.spare() if [place] not in found.values()]
        whose = " of reference-back (`fit` takes other tasks)" * (roles[0] == "trial_type")
        ask(sheet, roles[0], f"no column holds {', '.join(roles)}{whose}", others)


def ask(sheet: Sheet, role: str, problem: str, places: Sequence[int]) -> None:
    """Stops at a role that is in doubt, with the columns that could hold it and their values."""
    present = [sheet.name(role)] if role in sheet.roles else []
    names = [sheet.name(place) for place in places if not sheet.absent(place).all()]
    names = names if 0 < len(names) <= _MOST_OFFERED else ["NAME"]
    choices = " or ".join(option("column", role, "+".join([*present, name])) for name in names)
    problem += f": choose with {choices}"
    if len(candidates(sheet.header, sheet.options).get(role, [])) > 1:
        problem += f". If each of two has some of the trials, join them with --column {role}=A+B"
    if role not in (*sheet.options.needed, "correct", "rt"):
        problem += f". If none tells the {role}, say so with "
        problem += option("column", role, "".join(present))
    sheet.stop(True, problem, places)


def assign(sheet: Sheet, roles: Iterable[str], rows: np.ndarray) -> Sheet:
    """Gives each of these roles its column, if there is one, to go by what `rows` hold."""
    options, among = sheet.options, sheet[rows]
    found = candidates(sheet.header, options)
    for role in filter(found.__contains__, roles):
        places = found[role]
        if role in options.columns:
            is_settled = bool(_joined(sheet.header, str(options.columns[role])))
        else:
            filled = [place for place in places if not among.absent(place).all()]
            if not filled and role not in (*options.needed, "rt"):
                continue
            places = filled or places[:1]
            own = [p for p in places if bare(_LEVEL.sub("", folded(sheet.header[p]))) == bare(role)]
            places = own or places
            is_settled = _are_by_kind_of_trial(among, places)
        if is_settled or len(places) == 1:
            sheet = sheet.with_role(role, places)
        elif role in (*options.columns, *options.needed) or not options.roles[role].is_free_text:
            ask(among, role, f"several columns could hold {role}", places)
    return sheet


def _are_by_kind_of_trial(sheet: Sheet, places: list[int]) -> bool:
    """Whether each kind of trial has its own column, as E-Prime's procedures give them."""
    if len(places) < 2 or not set(sheet.options.needed) <= sheet.roles.keys():
        return False
    kinds = sheet.groups(*sheet.options.needed)
    own = [kind for place in places for kind in set(kinds[~sheet.absent(place)])]
    return len(own) == len(set(own))


def assign_measures(sheet: Sheet, is_trial: np.ndarray) -> Sheet:
    """Gives their columns to the roles that say what was shown, when, and what a person did."""
    asked = {role for role, name in sheet.options.columns.items() if name}
    labels = [role for role in sheet.options.task if role not in sheet.roles]
    sheet = assign(sheet, ("rt", *labels, "trial"), is_trial)
    _check_other_times(sheet[is_trial])
    if "order" in asked or "trial" not in sheet.roles:
        sheet = assign(sheet, ["order"], is_trial)
    # A response that the user named wins over a correctness that was merely found.
    if "correct" in asked or "response" not in asked:
        sheet = assign(sheet, ["correct"], is_trial)
    sheet = assign(sheet, ["response"], is_trial)
    trials = sheet[is_trial]
    if trials.absent("correct" if "correct" in sheet.roles else "response").all():
        ask(trials, "correct", "no column holds correct", trials.spare())
    return sheet


def _check_other_times(trials: Sheet) -> None:
    """Stops at rows whose time is in another column. They are another loop's, and not misses."""
    untimed, usual = trials.absent("rt"), trials.options.usual_roles
    places = [p for p, name in enumerate(trials.header) if usual.get(_usual_name(name)) == "rt"]
    for place in places:
        other = ~trials.absent(place)
        if other.any() and untimed[other].all():
            both = option("column", "rt", f"{trials.name('rt')}+{trials.name(place)}")
            problem = f"{other.sum():,} rows have their time in another column"
            if not _are_by_kind_of_trial(trials, [trials.roles["rt"], place]):
                remedy = trials.leaving_out(other, ~untimed)
                problem += f". If they are practice or another task, leave them out with {remedy}"
            problem += f". If they are trials of the task, give {both} instead"
            trials.stop(other, problem, ["rt", place], "misses")
