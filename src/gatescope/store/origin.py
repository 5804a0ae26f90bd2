"""Which run a checkpoint or model file is of. Files get copied, so every reader checks."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from gatescope.errors import GatescopeError
from gatescope.own_code import is_own
from gatescope.settings import as_mapping, defaults
from gatescope.store.fingerprint import check_fingerprint
from gatescope.store.model_file import RUN, saved_logits, with_rules
from gatescope.store.tensor_files import entry
from gatescope.tasks.identity import has_rules, is_reordered
from gatescope.training import RunSpec, State
from gatescope.training.mixing import describe_mix


@dataclass(frozen=True)
class Origin:
    """`more` is what a run's spec leaves out: its engine, what it tracks, its earlier stage."""

    spec: RunSpec
    more: Mapping[str, Any] = field(default_factory=dict)

    def stamp(self, epoch: int) -> dict[str, str]:
        """The metadata that a run's file has beside that of any model."""
        return {RUN: json.dumps(self._run() | {"epoch": epoch})}

    def check(self, path: Path, said: Mapping[str, str], epoch: int | None = None) -> None:
        """`said` is the file's metadata. An older file is held to as much as it says."""
        spec = self.spec
        asked: dict[str, Any] = {
            "task": spec.task.describe(),
            "model": spec.architecture.describe(),
        }
        asked |= self._run() | ({} if epoch is None else {"epoch": epoch})
        unsaid = {"task": defaults(spec.task), "model": defaults(spec.architecture)}
        check_settings(path, said, json.loads(json.dumps(asked)), unsaid)
        if "task" in said and not has_rules(spec.task, with_rules(said, spec.task)):
            reordered = is_reordered(spec.task, entry(said, "vocabulary", list))
            other = "another order of tokens" if reordered else "other rules"
            raise _foreign(path, f"{other} for the task {spec.task.name}")

    def check_state(self, path: Path, said: Mapping[str, str], epoch: int, state: State) -> None:
        self.check(path, said, epoch)
        if RUN not in said:
            self._check_unstamped(path, epoch, state)
        try:
            check_fingerprint(self.spec.model(state.weights), saved_logits(said))
        except GatescopeError as error:
            raise GatescopeError(f"{path} is of another run: {error}") from None

    def _check_unstamped(self, path: Path, epoch: int, state: State) -> None:
        """The tensors of an older checkpoint show some of what it does not say."""
        spec = self.spec
        shapes = {name: tuple(weight.shape) for name, weight in state.weights.items()}
        if shapes != spec.architecture.shapes(spec.task):
            raise _foreign(path, "a model of another size or kind")
        if state.step != epoch * spec.training.steps_per_epoch:
            raise _foreign(path, "another epoch, batch_size or number of sequences")
        if not (epoch or spec.start or is_own(spec.architecture)):
            first = spec.initial_state().weights
            if not all(torch.allclose(w, first[n], atol=1e-6) for n, w in state.weights.items()):
                raise _foreign(path, f"other initial weights than those of seed {spec.seed}")

    def _run(self) -> dict[str, Any]:
        spec = self.spec
        start = spec.start and spec.start.describe()
        said = {"seed": int(spec.seed), "training": as_mapping(spec.training), "start": start}
        return {**said, "mix": describe_mix(spec.task, spec.mix) or None, **self.more}


def check_settings(
    path: Path,
    said: Mapping[str, str],
    asked: Mapping[str, Any],
    unsaid: Mapping[str, Mapping[str, Any]] | None = None,
) -> None:
    """`unsaid` is what an older file means by leaving out a setting of its task or model."""
    try:
        saved = {key: entry(said, key, dict) for key in ("task", "model") if key in said}
        if "data_seed" in said:
            saved["training"] = {"data_seed": entry(said, "data_seed", int)}
        saved |= entry(said, RUN, dict) if RUN in said else {}
    except GatescopeError as error:
        raise GatescopeError(f"{path}: {error}; move it away") from None
    saved |= {key: {**each, **saved[key]} for key, each in (unsaid or {}).items() if key in saved}
    for name, was, wanted in _differences(saved, asked):
        raise _foreign(path, f"{name} = {was!r}, not {wanted!r}")


def _foreign(path: Path, made_with: str) -> GatescopeError:
    return GatescopeError(
        f"{path} is of another run: it was made with {made_with}. Move it out of this folder, "
        "with any file that was copied along with it"
    )


def _differences(
    saved: Mapping[str, Any], asked: Mapping[str, Any]
) -> Iterator[tuple[str, Any, Any]]:
    for key, wanted in asked.items():
        if isinstance(was := saved.get(key, wanted), dict) and isinstance(wanted, dict):
            yield from ((f"{key}.{name}", a, b) for name, a, b in _differences(was, wanted))
        elif was != wanted:
            yield key, was, wanted
