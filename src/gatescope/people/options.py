"""How a lab's files are laid out, and which of their trials to score."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Annotated, Any

from gatescope.errors import GatescopeError, naming
from gatescope.people.table import Role
from gatescope.people.words import folded
from gatescope.settings import Checked, Within, check_choice, check_number

MISS = "miss missed timeout"
_OUTCOMES = {"correct": "correct 1 true yes", "error": "error 0 false no incorrect wrong"}
_OF_ANY_TASK = {
    "participant": Role(
        "participantid participantnr participantprivateid subject subjectid subjectnr subj"
    ),
    "session": Role("sessionnr sessionno sessionnum sessionnumber"),
    "block": Role("blocknr blockno blocknum blocknumber blocksthisn"),
    "trial": Role("trialnr trialno trialnum trialnumber trialsthisn"),
    "order": Role("trialindex"),
    "correct": Role("iscorrect ifcorrect accuracy acc corr", codes=_OUTCOMES | {"miss": MISS}),
    "rt": Role("rtms rtmsec rts rtsec reactiontime reactiontimems reactiontimes responsetime"),
}
SHARED_ROLES = *_OF_ANY_TASK, "response"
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
_MAPPINGS = "columns", "codes", "only", "skip", "exclude"


@dataclass(frozen=True)
class Options(Checked):
    """The roles of a task's fields, and the keywords of `behaviour`. Times are in milliseconds."""

    task: Mapping[str, Role]
    columns: Mapping[str, str | None] = field(default_factory=dict)
    codes: Mapping[str, Any] = field(default_factory=dict)
    only: Mapping[str, Any] = field(default_factory=dict)
    skip: Mapping[str, Any] = field(default_factory=dict)
    exclude: Mapping[str, Any] = field(default_factory=dict)
    sheets: tuple[str, ...] = ()
    rt_unit: Annotated[str | None, tuple(UNITS)] = None
    decimal: str | None = None
    name_pattern: str | None = None
    accept: tuple[str, ...] = ()
    min_rt: Annotated[float | None, Within(0)] = None
    max_rt: Annotated[float | None, Within(0)] = None
    trim_sd: Annotated[float | None, Within(1)] = None
    min_accuracy: Annotated[float | None, Within(0, 1)] = None
    drop_after_error: bool = False
    misses_as_errors: bool = False

    @classmethod
    def of(cls, task: Mapping[str, Role], given: Mapping[str, Any]) -> "Options":
        """From a user's keywords, where None stands for the default."""
        for name in given:
            check_choice("option", name, [each.name for each in fields(cls)[1:]])
        chosen = {k: v for k, v in given.items() if (v if k in _MAPPINGS else v is not None)}
        for name in "sheets", "accept":
            chosen[name] = _several(chosen.get(name, ()))
        return cls(task, **chosen)

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _MAPPINGS:
            if not isinstance(getattr(self, name), Mapping):
                raise GatescopeError(f"{name} must be a dict, not {getattr(self, name)!r}")
        for role in self.columns:
            check_choice("column role", role, self.roles)
        meanings = [meaning for role in self.roles.values() for meaning in role.codes]
        for meaning in self.codes:
            check_choice("code", meaning, [*meanings, "no_rt"])
        for doubt in self.accept:
            check_choice("thing to accept", doubt, ACCEPTABLE)
        if self.decimal not in (None, ".", ","):
            raise GatescopeError(f"the decimal mark must be . or , not {self.decimal!r}")
        with naming("the name pattern is not a regular expression", re.error, TypeError):
            re.compile(self.name_pattern or "")
        for name in "min_rt", "max_rt":
            if (limit := getattr(self, name)) and limit < 20:
                raise GatescopeError(
                    f"{name} is in milliseconds: for {limit:g} seconds write {1000 * limit:g}"
                )
        if self.max_rt is not None:
            check_number("max_rt", self.max_rt, self.min_rt or 0, above=True)

    @cached_property
    def roles(self) -> dict[str, Role]:
        """Every role. A response has the codes of the right answer."""
        (answer,) = (role for role in self.task.values() if role.field == "answer")
        response = Role("", codes={**answer.codes, "miss": MISS})
        return {**self.task, **_OF_ANY_TASK, "response": response}

    @cached_property
    def needed(self) -> list[str]:
        """The roles that say what a trial asks. Every trial should have the first."""
        return [name for name, role in self.task.items() if role.is_needed]

    @cached_property
    def usual_roles(self) -> dict[str, str]:
        """The role that each known header holds."""
        names = {name: [name.replace("_", ""), *r.names.split()] for name, r in self.roles.items()}
        return {header: name for name, headers in names.items() for header in headers}

    def stop(self, problem: str, accept: str = "", shown: Iterable[str] = ()) -> None:
        """Refuses the files, unless the user gave the word `accept`. `shown` are further lines."""
        if accept not in self.accept:
            way_on = f". If {ACCEPTABLE[accept]}, add --accept {accept}" if accept else ""
            raise GatescopeError("\n".join([problem + way_on, *shown]))


def spellings(values: Any) -> set[str]:
    """An option's value, or each of its values, as a cell would be folded."""
    return {folded("" if each is None else str(each)) for each in _several(values)}


def _several(values: Any) -> tuple[Any, ...]:
    """The values of an option that takes one or a list."""
    is_list = isinstance(values, Iterable) and not isinstance(values, str)
    return tuple(values) if is_list else (values,)
