"""A study's settings: each point of a grid, and each stage that goes on from one."""

import hashlib
import itertools
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gatescope.analysis.gating.tracking import Measure, Tracking
from gatescope.errors import GatescopeError
from gatescope.models import Subject, make_architecture
from gatescope.models.parts import part_names
from gatescope.settings import as_mapping, check_choice
from gatescope.store.opening import load, locate, own_code
from gatescope.store.setting import After, Ending, ForkFrom, Setting
from gatescope.studies.forking import check_trains, forked, grafted
from gatescope.tasks import ReferenceBack, make_task
from gatescope.training import Training
from gatescope.training.graft import WHOLE, Graft
from gatescope.training.mixing import mix_of

MOST_SETTINGS = 1000
SECTIONS = "task", "model", "training", "start", "fork"
_OF_PARTS = "training.freeze", "training.lesion", "start.graft"
Values = Mapping[str, Any]


class _Point(NamedTuple):
    """`parts` are those of its label, by the key of their axis. The file itself has no label.

    `own` has the keys that its [[setting]] gives, and "mix" if that gives one.
    """

    label: str | None
    parts: Mapping[str, str]
    values: Values
    mix: Sequence[Values]
    own: Collection[str] = ()

    def sections(self, keys: Collection[str]) -> dict[str, dict[str, Any]]:
        """The values of these keys, by their section."""
        sections: dict[str, dict[str, Any]] = {name: {} for name in SECTIONS}
        for key in filter(keys.__contains__, self.values):
            section, _, name = key.partition(".")
            sections[section][name] = self.values[key]
        return sections

    @property
    def task_name(self) -> object:
        return self.values.get("task.name", ReferenceBack.name)


@dataclass
class Grid:
    """`values` and `mix` are the file's. Values are flat, as in "task.registers"."""

    values: Values
    mix: Sequence[Values]
    tracking: Tracking
    measures: tuple[Measure, ...]
    folder: Path
    engine: str
    settings: dict[str, Setting] = field(default_factory=dict)
    endings: dict[str, Ending] = field(default_factory=dict)
    _points: dict[str, list[_Point]] = field(default_factory=dict)

    def add(
        self,
        name: str,
        own: Values,
        mix: Sequence[Values] | None,
        ending: Ending,
        after: str | None,
    ) -> None:
        """A stage keeps the values of each point that it goes `after`, unless it has its own."""
        bases = [_Point(None, {}, self.values, self.mix)]
        for base in bases if after is None else self._earlier(name, own, after):
            if after is not None and own.get("task.name", base.task_name) != base.task_name:
                kept = {key: x for key, x in base.values.items() if not key.startswith("task.")}
                base = base._replace(values=kept, mix=())
            base = base._replace(
                parts=_inherited(base.parts, own),
                values={**base.values, **own},
                mix=base.mix if mix is None else mix,
                own=[*own, *["mix"] * (mix is not None)],
            )
            axes = _axes(base.values)
            if len(self.settings) + math.prod(map(len, axes.values())) > MOST_SETTINGS:
                raise GatescopeError(f"the grid has more than {MOST_SETTINGS:,} settings")
            for chosen in itertools.product(*axes.values()):
                self._add_point(name, base, dict(zip(axes, chosen, strict=True)), ending)

    def draw(self, seeds: Sequence[int], ending: Ending) -> pd.DataFrame:
        """Add the point that each seed draws, and give a row with its `setting` and its choices."""
        if not (axes := _axes(self.values)):
            raise GatescopeError("there is nothing to draw: give a list, as in d_model = [16, 32]")
        picks = [tuple(_pick(seed, key, len(axes[key])) for key in axes) for seed in seeds]
        base, labels = _Point(None, {}, self.values, self.mix), {}
        for point in sorted(set(picks)):  # those of one task together, which share their data
            chosen = {key: axes[key][index] for key, index in zip(axes, point, strict=True)}
            labels[point] = self._add_point("", base, chosen, ending)
        draws = pd.DataFrame({"setting": map(labels.get, picks), "seed": seeds})
        for (key, options), codes in zip(axes.items(), zip(*picks, strict=True), strict=True):
            levels = [_text(key, x) if isinstance(x, str | list) else x for x in options]
            if not pd.Index(levels).is_unique:
                raise GatescopeError(f"{key} has two values of one name, among {levels}")
            draws[key] = pd.Categorical.from_codes(codes, pd.Index(levels))
        return draws

    def _add_point(self, name: str, base: _Point, chosen: Values, ending: Ending) -> str:
        named = {key: f"{key.partition('.')[2]}={_text(key, x)}" for key, x in chosen.items()}
        label = self._label(name, parts := {**base.parts, **named})
        point = _Point(label, parts, {**base.values, **chosen}, base.mix, base.own)
        if any(key.startswith("fork.") for key in point.own):
            self.settings[label] = self._fork(point, base.label)
            check_trains(self.settings[label], ending)
        else:
            self.settings[label] = self._setting(point, base.label)
        self.endings[label] = ending
        self._points.setdefault(name, []).append(point)
        return label

    def _earlier(self, name: str, own: Values, after: str) -> list[_Point]:
        if after not in self._points:
            raise GatescopeError(
                f"{name} goes on after {after!r}, but no [[setting]] above it has that name"
                + f": name one of {', '.join(self._points)}" * bool(self._points)
            )
        if any(key.startswith("start.") for key in own) and "fork.step" not in own:
            raise GatescopeError(f"{name} has both `after` and `start`: drop one")
        return list(self._points[after])

    def _label(self, name: str, parts: Mapping[str, str]) -> str:
        label = ",".join(filter(None, [name, *parts.values()])) or "main"
        if not re.fullmatch(r"\w[\w.,=+-]{0,199}", label):
            raise GatescopeError(
                f"{label!r} can't name a setting's folder: use letters, digits, - and _"
            )
        if label.casefold() in map(str.casefold, self.settings):
            raise GatescopeError(f"the setting {label!r} occurs twice")
        return label

    def _setting(self, point: _Point, earlier: str | None) -> Setting:
        sections = point.sections(point.values)
        task = make_task(sections["task"], self.folder)
        architecture = make_architecture(sections["model"], self.folder)
        training = Training.of(architecture, sections["training"], self.folder)
        try:
            mix = mix_of(task, point.mix)
        except GatescopeError as error:
            kept = " (a stage keeps the mix of the one before, unless it has mix = [])"
            raise GatescopeError(f"in {point.label}{kept * bool(earlier)}, {error}") from None
        setting = Setting(task, architecture, training, self.tracking, None, self.measures, mix)
        if earlier:
            return self._stage(setting, point, earlier, sections["training"])
        if not sections["start"]:
            return setting
        donor, start = self._start(setting, sections["start"])
        return replace(setting, start=start).going_on_from(donor, sections["training"])

    def _start(self, setting: Setting, given: Values) -> tuple[Subject, Graft]:
        """The model that a [start] table names, and what is copied from it."""
        for key in given:
            check_choice("start setting", key, ("model", "graft", "layers", "freeze"))
        if not isinstance(given.get("model"), str):
            raise GatescopeError('[start] needs the name of a model, as in model = "reference"')
        asked = Graft(**{key: value for key, value in given.items() if key != "model"})
        file = locate(given["model"], self.folder)
        donor = load(file, own_code(file, setting.task, None)[0], setting.architecture)
        return donor, asked.taken_from(donor, setting.task)

    def _fork(self, point: _Point, earlier: str | None) -> Setting:
        own = point.sections(point.own)
        if not earlier:
            raise GatescopeError(f"{point.label} is a fork: name its parent's setting in `after`")
        for key in own["fork"]:
            check_choice("fork setting", key, ["step"])
        fork = ForkFrom(self.settings[earlier], own["fork"]["step"], self.engine, earlier)
        mix = point.mix if "mix" in point.own else None
        setting = forked(fork, own["training"] | own["model"], self.folder, own["task"], mix)
        return grafted(setting, *self._start(setting, own["start"])) if own["start"] else setting

    def _stage(self, setting: Setting, point: _Point, earlier: str, given: Values) -> Setting:
        before = self.settings[earlier].untrained()
        if setting.architecture != self.settings[earlier].architecture:
            raise GatescopeError(
                f"{point.label} goes on from {earlier}, so it has the same model: "
                "leave out its model settings"
            )
        WHOLE.taken_from(before, setting.task)  # it refuses what can't move
        after = After(earlier, **as_mapping(self.endings[earlier]))
        return replace(setting, after=after).going_on_from(before, given)


def _inherited(parts: Mapping[str, str], own: Values) -> dict[str, str]:
    """An earlier stage's axis still tells this stage's points apart, if its value has changed."""
    return {
        f"{key} before {len(parts)}" if key in own else key: "from_" * (key in own) + part
        for key, part in parts.items()
    }


def _axes(values: Values) -> dict[str, list[Any]]:
    """The keys that have a list of values. A list of parts is one value."""
    axes = {
        key: options
        for key, options in values.items()
        if isinstance(options, list)
        and (key not in _OF_PARTS or any(isinstance(each, list) for each in options))
    }
    if empty := [key for key, options in axes.items() if not options]:
        raise GatescopeError(f"{empty[0]} is an empty list: give it a value")
    return axes


def _pick(seed: int, key: str, count: int) -> int:
    """The option that a seed draws. It depends on no other seed or axis, nor on its weights."""
    return int.from_bytes(hashlib.sha256(f"{seed} {key}".encode()).digest()) % count


def _text(key: str, value: Any) -> str:
    """A value as a setting's name shows it."""
    if key in _OF_PARTS:
        return "+".join(part_names(key, value)) or "none"
    text = str(value).rpartition(":")[2] or "none"
    if key == "start.model":  # `train` calls every file model.safetensors
        text = Path(text.removesuffix("model.safetensors") or text).stem
    return text
