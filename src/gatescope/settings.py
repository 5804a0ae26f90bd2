"""Checks shared by every frozen group of settings."""

import dataclasses
import itertools
import math
import re
import sys
from collections.abc import Iterable, Mapping
from functools import cache
from numbers import Integral, Real
from typing import Annotated, Any, NamedTuple, TypeVar, cast, get_args, get_origin, get_type_hints

from gatescope.errors import GatescopeError, unknown, warn

T = TypeVar("T")
_type_hints = cache(get_type_hints)

MOST_SEEDS = 10_000
LARGEST_SEED = 2**32 - 1

# The models are small: threads cost more than they give, and would change sums' last digits.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

# What a model's name starts with, if it is not a file's.
PRETRAINED_PREFIX, CONSTRUCTED_PREFIX = "hf:", "constructed:"

# The models that the package ships, and how each was picked.
SHIPPED = {
    "reference": "Of 20 training runs with fixed symbols, it did best on validation data.",
    "replica": "It is an illustration: of 50 seeds with sinusoidal positions, it was picked as "
    "the most like the paper's model.",
}


class Within(NamedTuple):
    """A setting's limits, as in `trials: Annotated[int, Within(2, 2048)] = 256`."""

    least: Any
    most: Any = math.inf
    above: bool = False


class Checked:
    """A dataclass that checks its flags, and each setting `Annotated` with `Within` or its choices.

    The limits are those that gatescope declares, so they hold if a subclass gives a new default.
    """

    def __post_init__(self) -> None:
        ours = next(cls for cls in type(self).__mro__ if cls.__module__.startswith("gatescope."))
        for name, hint in _type_hints(ours, include_extras=True).items():
            if hint is bool:
                check_flag(name, getattr(self, name))
            elif get_origin(hint) is Annotated:
                _check_limits(name, getattr(self, name), *get_args(hint))


def _check_limits(name: str, value: object, kind: Any, limits: Within | Iterable[str]) -> None:
    if value is None and isinstance(None, kind):  # an optional setting that is left out
        return
    if not isinstance(limits, Within):
        check_choice(name, value, limits)
    elif issubclass(int, kind):
        check_count(name, value, limits.least, limits.most)
    else:
        check_number(name, value, limits.least, limits.most, above=limits.above)


def check_count(name: str, value: Any, least: int, most: int) -> None:
    whole = isinstance(value, Integral) and not isinstance(value, bool)
    if not whole or not least <= value <= most:
        raise GatescopeError(
            f"{name} must be a whole number from {least:,} to {most:,}, not {value!r}"
        )


def check_number(
    name: str, value: object, least: float, most: float = math.inf, *, above: bool = False
) -> None:
    """Refuse all but a finite number within the limits. `above` leaves `least` itself out."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = cast(float, value)
        finite = abs(number) <= sys.float_info.max  # a whole number may be beyond any float
        if finite and least <= number <= most and not (above and number == least):
            return
    lower = f"above {least:g}" if above else f"at least {least:g}"
    upper = "" if most == math.inf else f" and at most {most:g}"
    raise GatescopeError(f"{name} must be a number {lower}{upper}, not {value!r}")


def check_flag(name: str, value: object) -> None:
    if not isinstance(value, bool):
        raise GatescopeError(f"{name} must be true or false, not {value!r}")


def check_choice(name: str, value: object, options: Iterable[str]) -> None:
    options = list(options)
    if value not in options:
        raise unknown(name, value, options)


def from_mapping(cls: type[T], values: Mapping[str, Any], kind: str) -> T:
    """Build a dataclass of settings from a file's keys, refusing unknown and missing ones."""
    fields = {field.name: field for field in dataclasses.fields(cast(Any, cls))}
    for key in values:
        check_choice(f"{kind} setting", key, fields)
    for name, field in fields.items():
        has_default = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
        if name not in values and not has_default:
            raise GatescopeError(f"the {kind} setting {name!r} is missing")
    return cls(**values)


def as_mapping(settings: Any) -> dict[str, Any]:
    """A dataclass's settings as JSON can hold them."""
    plain = dataclasses.asdict(settings)
    return {key: value.item() if hasattr(value, "item") else value for key, value in plain.items()}


def describe(settings: Any) -> dict[str, Any]:
    """A dataclass's settings for a file, with the name of a task or the kind of a model."""
    return settings.describe() if hasattr(settings, "describe") else as_mapping(settings)


def flatten(sections: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    """Settings by names such as "task.trials". A past, and a fork's parent, are left out."""
    flat = {name: section for name, section in sections.items() if name not in ("past", "parent")}
    return {f"{name}.{key}": value for name, s in flat.items() for key, value in s.items()}


def sections_of(flat: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The settings of each section, from keys such as "1.registers"."""
    sections: dict[str, dict[str, Any]] = {}
    for key, value in flat.items():
        section, _, name = key.partition(".")
        sections.setdefault(section, {})[name] = value
    return list(sections.values())


def defaults(settings: Any) -> dict[str, Any]:
    """What a file means by leaving a setting out, as one from an older version may."""
    fields = dataclasses.fields(settings)
    return {each.name: each.default for each in fields if each.default is not dataclasses.MISSING}


def parse_numbers(text: str, kind: str, most: int) -> list[int]:
    """Read `3`, `0-19`, `1,5` or a mix of them, dropping repeats."""
    numbers: list[int] = []
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,12})\s*(?:[-\u2013]\s*([0-9]{1,12})\s*)?", part)
        if not match:
            raise GatescopeError(f"cannot read {kind} {text!r}: write them as 3, 0-19 or 1,5")
        first, last = int(match[1]), int(match[2] or match[1])
        if last < first:
            raise GatescopeError(f"the {kind} {part.strip()!r} run backwards: write {last}-{first}")
        if len(numbers) + last - first >= most:
            raise GatescopeError(f"{text!r} names more than {most:,} {kind}")
        numbers += range(first, last + 1)
    return list(dict.fromkeys(numbers))


def parse_seeds(seeds: int | str | Iterable[int]) -> list[int]:
    if isinstance(seeds, str):
        listed: list[Any] = parse_numbers(seeds, "seeds", MOST_SEEDS)
    else:
        listed = list(seeds) if isinstance(seeds, Iterable) else [seeds]
    check_count("the number of seeds", len(listed), 1, MOST_SEEDS)
    for seed in listed:
        check_count("a seed", seed, 0, LARGEST_SEED)
    return list(dict.fromkeys(map(int, listed)))


def say_if_one_seed(seeds: object) -> None:
    """Warn of `seeds=20`, which reads like a count and names one seed."""
    if re.fullmatch(r"\d+", text := str(seeds).strip()) and (seed := int(text)) > 1:
        warn(f'seeds {seed} is that one seed. For {seed} seeds, write "0-{seed - 1}"')


def seeds_text(seeds: Iterable[int]) -> str:
    """Write seeds as `parse_seeds` reads them: 0-3,7."""
    groups = itertools.groupby(enumerate(sorted(seeds)), lambda each: each[1] - each[0])
    runs = ([seed for _, seed in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
