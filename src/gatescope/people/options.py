"""How a lab's files are laid out, and which of their trials to score."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from gatescope.errors import GatescopeError
from gatescope.people.words import folded
from gatescope.settings import check_choice, check_flag, check_number

# Each role's own name comes first. The others are names that can hardly mean anything else.
COLUMNS = {
    "participant": "participant participantid participantnr participantprivateid "
    "subject subjectid subjectnr subj",
    "session": "session sessionnr sessionno sessionnum sessionnumber",
    "block": "block blocknr blockno blocknum blocknumber blocks.thisn",
    "trial": "trial trialnr trialno trialnum trialnumber trials.thisn",
    "order": "trialindex",
    "trial_type": "trialtype reference isreference",
    "match": "match ismatch same issame",
    "correct": "correct iscorrect ifcorrect accuracy acc corr",
    "response": "response",
    "rt": "rt rtms rtmsec rts rtsec reactiontime reactiontimems reactiontimes responsetime",
    "register": "register",
    "symbol": "symbol letter stimulus",
}
CODES = {
    "reference": "reference ref store",
    "comparison": "comparison comp com ignore",
    "same": "same match",
    "different": "different diff mismatch",
    "correct": "correct 1 true yes",
    "error": "error 0 false no incorrect wrong",
    "miss": "miss missed timeout",
    "no_rt": "miss missed timeout",
}
UNITS = {"s": 1000.0, "ms": 1.0}
# What stops a run because it is usually a mistake, and what `--accept` says in its place.
ACCEPTABLE = {
    "practice": "they are trials to score",
    "screens": "each row is a trial of its own",
    "lists": "the lists really part there",
    "skips": "they are not trials, and those around them follow one another",
    "joins": "it does follow that trial",
    "misses": "they are trials with no response",
    "times": "these are real reaction times",
    "errors": "people really did so badly",
    "names": "they are different people",
    "copies": "they are different people",
    "unmatched": "these files just have no such row",
}

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Layout:
    """`only` and `skip` say which rows are trials at all. An `exclude`d one is still a trial."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    codes: Values = field(default_factory=dict)
    only: Values = field(default_factory=dict)
    skip: Values = field(default_factory=dict)
    exclude: Values = field(default_factory=dict)
    sheets: tuple[str, ...] = ()
    rt_unit: str | None = None
    decimal: str | None = None
    name_pattern: str | None = None
    accept: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for name in "columns", "codes", "only", "skip", "exclude":
            if not isinstance(getattr(self, name), Mapping):
                raise GatescopeError(f"{name} must be a dict, not {getattr(self, name)!r}")
        for role in self.columns:
            check_choice("column role", role, COLUMNS)
        for meaning in self.codes:
            check_choice("code", meaning, CODES)
        for doubt in self.accept:
            check_choice("thing to accept", doubt, ACCEPTABLE)
        if self.rt_unit is not None:
            check_choice("unit of reaction time", self.rt_unit, UNITS)
        if self.decimal not in (None, ".", ","):
            raise GatescopeError(f"the decimal mark must be . or , not {self.decimal!r}")
        try:
            re.compile(self.name_pattern or "")
        except re.error as error:
            raise GatescopeError(
                f"the name pattern {self.name_pattern!r} is not a regular expression: {error}"
            ) from None

    def stop_unless_accepted(self, doubt: str, problem: str) -> None:
        if doubt not in self.accept:
            raise GatescopeError(f"{problem}. If {ACCEPTABLE[doubt]}, add --accept {doubt}")


@dataclass(frozen=True)
class Trimming:
    """Times are in milliseconds. By default nothing is trimmed."""

    min_rt: float | None = None
    max_rt: float | None = None
    trim_sd: float | None = None
    min_accuracy: float | None = None
    drop_after_error: bool = False
    misses_as_errors: bool = False

    def __post_init__(self) -> None:
        for name in "min_rt", "max_rt":
            if (limit := getattr(self, name)) is not None:
                check_number(name, limit, 0)
                if 0 < limit < 20:
                    raise GatescopeError(
                        f"{name} is in milliseconds: for {limit:g} seconds write {1000 * limit:g}"
                    )
        if self.max_rt is not None:
            check_number("max_rt", self.max_rt, self.min_rt or 0, above=True)
        if self.trim_sd is not None:
            check_number("trim_sd", self.trim_sd, 1)
        if self.min_accuracy is not None:
            check_number("min_accuracy", self.min_accuracy, 0, 1)
        check_flag("drop_after_error", self.drop_after_error)
        check_flag("misses_as_errors", self.misses_as_errors)


OPTIONS = [each.name for kind in (Layout, Trimming) for each in fields(kind)]


def split_options(given: Mapping[str, Any]) -> tuple[Layout, Trimming]:
    """From `behaviour`'s keywords, where None stands for the default."""
    for name in given:
        check_choice("option", name, OPTIONS)
    mappings = "columns", "codes", "only", "skip", "exclude"
    chosen = {k: v for k, v in given.items() if (v if k in mappings else v is not None)}
    for name in "sheets", "accept":
        some = chosen.get(name, ())
        chosen[name] = (some,) if isinstance(some, str) else tuple(some)
    of_layout = {each.name: chosen.pop(each.name) for each in fields(Layout) if each.name in chosen}
    return Layout(**of_layout), Trimming(**chosen)


def spellings(values: Any) -> set[str]:
    """An option's value, or each of its values, as a cell would be folded."""
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return {folded("" if each is None else str(each)) for each in (values if several else [values])}
