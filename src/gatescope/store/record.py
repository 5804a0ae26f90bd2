"""The record of what made a file, and the one comparison with what is now asked of that file.

Model files, checkpoints, run folders and results each hold one. Settings are compared as they
stand. A user's code is never stored, so it is known by what it does: a task by a digest of its
sequences and answers, and a model by its logits, or in a folder by its loss before training.
"""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from typing import Any, NamedTuple, cast

import numpy as np

from gatescope.models import Architecture, Subject
from gatescope.models.registry import ARCHITECTURES, OwnModel, saved_architecture
from gatescope.own_code import is_own, names_file
from gatescope.settings import defaults, describe
from gatescope.store.fingerprint import dev_digest, has_logits, untrained_loss
from gatescope.tasks import Task
from gatescope.tasks.identity import RULES, is_reordered, other_rules, rules_digest, with_settings
from gatescope.tasks.registry import GivenTask, is_built_in, saved_task

# Keys that other tools and people add, and that can't change what a model computes.
REMARK = re.compile(
    r"note.*|comments?|description|title|authors?|(made|created)_by|licen[cs]e|date|source|url",
    re.IGNORECASE,
)


class Difference(NamedTuple):
    """What a file was `made_with`. The remedy for a `setting` that differs is the caller's."""

    made_with: str
    remedy: str = ""
    setting: str = ""

    def sentence(self, usual_remedy: str = "") -> str:
        return f"it was made with {self.made_with}: {self.remedy or usual_remedy}"


@dataclass(frozen=True)
class Record:
    """`settings` has sections, such as "task" and "training", and single values, such as "seed".

    `built_in` names those of "task" and "model" that are known not to have been a user's.
    Whatever a file does not say is left out or None, and is not compared.
    """

    settings: Mapping[str, Any]
    built_in: frozenset[str] = frozenset()
    vocabulary: Sequence[Any] = ()
    past: Sequence[Mapping[str, Any]] | None = None
    logits: Sequence[float] | None = None
    dev_digest: str | None = None
    untrained_loss: float | None = None
    population: Mapping[str, Any] | None = None

    def difference(
        self, asked: Mapping[str, Any], model: Subject | None = None
    ) -> Difference | None:
        """The first way in which what made the file is not what is `asked`, if there is one.

        `asked` has the shape of `settings`, with the task and the architecture themselves.
        The model's code is compared only given a `model`: the file's, or a folder's untrained one.
        """
        for name, part in asked.items():
            if name in self.settings and (found := _in_settings(name, self.settings[name], part)):
                return found
        if self._has_other_rules(task := asked["task"]):
            return Difference(*other_rules(task, self.vocabulary))
        if model is not None and (
            self._has_other_loss(model) or not has_logits(model, self.logits)
        ):
            return _other_code(model)
        return None

    def own_task(self, given: GivenTask) -> Task | None:
        """The user's task that made the file: the class that is `given`, with the file's settings.

        None if the file's task is gatescope's, or if no class of a user's is given.
        """
        saved = self.settings["task"]
        if is_built_in(saved) and not self.dev_digest:
            return None
        if isinstance(given, Mapping) and names_file(given.get("name")):
            unchecked = {key: value for key, value in saved.items() if key != RULES}
            return saved_task(unchecked, {"name": given["name"]})
        if not (isinstance(given, Task) and is_own(given) and given.name == saved.get("name")):
            return None
        with suppress(TypeError):  # its `__init__` takes other things than its settings
            return with_settings(given, saved)
        return given

    def own_model(self, given: OwnModel) -> OwnModel:
        """The user's model that is `given`, unless the file's is of another kind."""
        kind = str(self.settings["model"].get("kind"))
        if isinstance(given, Architecture):
            return given if is_own(given) and given.kind == kind else None
        return None if kind in ARCHITECTURES else given

    def _has_other_rules(self, task: Task) -> bool:
        saved = self.settings["task"]
        if "task" in self.built_in and is_own(task):
            return rules_digest(task) != rules_digest(saved_task(saved, {}))
        if RULES in saved:
            return rules_digest(task) != saved[RULES]
        # A task with its tokens in another order draws other sequences, whatever its rules.
        if self.dev_digest is None or is_reordered(task, self.vocabulary):
            return False
        return dev_digest(task, self.settings["data_seed"]) != self.dev_digest

    def _has_other_loss(self, model: Subject) -> bool:
        was, data = self.untrained_loss, (model.task, model.data_seed)
        if "model" in self.built_in and is_own(model.architecture):
            was = untrained_loss(saved_architecture(self.settings["model"]), *data)
        if was is None:
            return False
        now = untrained_loss(cast(Architecture, model.architecture), *data)
        return not np.isclose(now, was, rtol=1e-4, atol=1e-6, equal_nan=True)


def unknown_key(key: str) -> Difference:
    return Difference(
        f"the key {key}, which gatescope does not know, and which may change what the model "
        "computes",
        "open it with the version or the class that made it. If the key is only a remark, begin "
        "its name with `note`",
    )


def _in_settings(name: str, saved: Any, part: Any) -> Difference | None:
    """The first difference in one section, or in a single value."""
    if isinstance(saved, dict) and is_dataclass(part):
        wanted, usual = describe(part), defaults(part)
        wanted = _as_saved(wanted | {k: usual[k] for k in saved if k in usual and k not in wanted})
        for key, value in wanted.items():  # a setting that a file lacks had its default
            was = saved[key] if key in saved else _as_saved(usual.get(key, value))
            if was != value:
                return _other_value(f"{name}.{key}", was, value)
        unread = [k for k in saved if k not in wanted and k != RULES and not REMARK.fullmatch(k)]
        return unknown_key(f"{name}.{unread[0]}") if unread else None
    if isinstance(saved, dict | None) and isinstance(part, dict | None):
        saved, wanted = saved or {}, _as_saved(part or {})
        for key in wanted | saved:
            if saved.get(key) != wanted.get(key):
                return _other_value(f"{name}.{key}", saved.get(key), wanted.get(key))
        return None
    return None if saved == part else _other_value(name, saved, part)


def _as_saved(value: Any) -> Any:
    """JSON has no tuples."""
    return json.loads(json.dumps(value))


def _other_value(setting: str, was: Any, wanted: Any) -> Difference:
    return Difference(f"{setting} = {was!r}, not {wanted!r}", setting=setting)


def _other_code(model: Subject) -> Difference:
    kind = model.architecture.kind
    if is_own(model.architecture):
        return Difference(
            f"other code for the model {kind}, which gave other logits",
            "restore the code, or train again in another folder",
        )
    return Difference(
        f"other code, a model of your own, which is called {kind} but gives other logits",
        "give its architecture again, in Python as model=",
    )
