"""The subject that a wrapped module is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, NamedTuple

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn
from torch.nn.functional import pad

from gatescope.errors import GatescopeError
from gatescope.models.built_in import DRIVE, Driven
from gatescope.models.checker import every_token_changed
from gatescope.models.devices import as_ids, widened
from gatescope.models.moving import check_known, checked, retasked
from gatescope.models.subject import Changes, Route, Site, Structure, Subject, Trace, sample_tokens
from gatescope.models.wrapped import stock
from gatescope.models.wrapped.borrowing import Network
from gatescope.models.wrapped.layout import Layout, Probe
from gatescope.models.wrapped.parts import Part, install
from gatescope.own_code import explain
from gatescope.tasks import Gate, Task

NAMED = ".logits", "['logits']"
Forward = Callable[[Any, Tensor], Any]


@dataclass(frozen=True)
class Wrapped(Structure):
    module: str

    kind: ClassVar[str] = "wrapped module"


class Edit(NamedTuple):
    """A part takes `value` where it is `held`, and elsewhere has `added` to its live value."""

    held: Bool[Tensor, "batch position 1"]
    value: Float[Tensor, "batch position width"]
    added: Float[Tensor, "batch position width"]


def with_tokens(module: nn.Module, tokens: Tensor) -> Any:
    return module(tokens)


def with_targets(module: nn.Module, tokens: Tensor) -> Any:
    return module(tokens, tokens)


def _tensors(output: Any) -> dict[str, Tensor]:
    """The floats that a module returns, by the Python that picks each. `logits` stand alone."""
    found: dict[str, Any] = {"": output}
    if hasattr(output, "logits"):
        found = {".logits": output.logits}
    elif isinstance(output, Mapping):
        found = {f"[{key!r}]": output[key] for key in output.keys() & {"logits"} or output}
    elif isinstance(output, tuple | list):
        found = {f"[{index}]": each for index, each in enumerate(output)}
    floats = {k: x for k, x in found.items() if isinstance(x, Tensor) and x.is_floating_point()}
    if not floats:
        raise GatescopeError(
            f"it returns {getattr(output, 'dtype', type(output).__name__)}: it must return logits, "
            "a tuple or dict that holds them, or an object that has `logits`"
        )
    return {key: widened(each) for key, each in floats.items()}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class WrappedModel(Driven):
    """A user's module, whose named `parts` are tapped in each run."""

    network: Network
    forward: Forward
    output: str = ""
    logits_layout: Layout = field(default=Layout(0, 1, 0))
    fixed_length: bool = False
    parts: Mapping[str, Part] = field(default_factory=dict)
    layouts: Mapping[str, Layout] = field(default_factory=dict)
    candidates: Mapping[str, Mapping[Gate, Route]] = field(default_factory=dict)

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        sending = list(self.receivers()) if DRIVE in record else []
        logits, clean = self._tapped(tokens, {}, sending or changes)
        edits = {}
        for name, given in changes.items():
            change = self._own(name, given).expand_as(clean[name])
            # Where it is zero, adding it changes nothing but lets its gradient through.
            edits[name] = Edit(change.ne(0).any(-1, True), clean[name] + change, change)
        sent = {DRIVE: torch.cat([clean[name] for name in sending], -1)} if sending else {}
        return Trace(self._tapped(tokens, edits, ())[0] if edits else logits, sent)

    def run_holding(
        self, tokens: Tensor, source: Tensor, held: Mapping[str, Bool[Tensor, "batch position"]]
    ) -> Trace:
        """Run `tokens`, with each receiver part as it is in the run of `source` where `held`.

        A change can't say that: where two runs agree it is zero, though the live value has moved.
        """
        _, values = self._tapped(source, {}, held)
        edits = {n: Edit(held[n][..., None], v, torch.zeros_like(v)) for n, v in values.items()}
        return Trace(self._tapped(tokens, edits, ())[0])

    def outputs(
        self, tokens: Tensor, parts: Mapping[str, Part] = {}, tap: stock.Tap = lambda _, x: x
    ) -> dict[str, Tensor]:
        """What the module returns, as it lays it out. `tap` may also see a part's neighbours."""
        with self.network.borrowed(self.weights):
            install(parts, tap)
            return _tensors(self.forward(self.network.module, tokens.long().contiguous().clone()))

    def probes(self, parts: Mapping[str, Part]) -> dict[str, list[Probe]]:
        """The parts' values, or with no parts the outputs, in the runs that `find_layout` needs."""
        tokens = sample_tokens(self, 3)
        edited = torch.cat([tokens[:, :-1], every_token_changed(self.task, tokens)[:, -1:]], 1)
        found, calls = defaultdict[str, list[Probe]](list), defaultdict[str, list[Tensor]](list)

        def tap(name: str, value: Tensor) -> Tensor:
            calls[name].append(value.clone())
            return value

        for batch in tokens, edited, tokens[:2], *([] if self.fixed_length else [tokens[:, :-1]]):
            outputs = self.outputs(batch, parts, tap)
            for name in parts or outputs:
                values = calls.pop(name, []) if parts else [outputs[name]]
                found[name].append(Probe(len(batch), batch.shape[1], values))
        return found

    def _own(self, name: str, change: Tensor) -> Tensor:
        columns = self.columns()
        own, whole = self.layouts[name].width, max(each.stop for each in columns.values())
        if change.shape[-1] not in (own, whole):
            raise GatescopeError(
                f"the change to {name} is {change.shape[-1]} wide: it must be {own} wide, or "
                f"{whole} as {DRIVE} is"
            )
        return change if change.shape[-1] == own else change[..., columns[name]]

    def _tapped(
        self, tokens: Tensor, edits: Mapping[str, Edit], record: Collection[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits of a run with these edits, and the values of the recorded parts."""
        batch, length = tokens.shape
        # A module may need the task's whole length, or `squeeze` a lone sequence's axis away.
        own = self.first_task
        after, lone = max(own.context - length, 0) * self.fixed_length, batch == 1
        ids = as_ids(own.ids(self.task.vocabulary), tokens.device) if self.trained_on else None
        tokens = pad(tokens if ids is None else ids[tokens.long()], (0, after, 0, lone))
        parts = {name: self.parts[name] for name in [*edits, *record]}
        starts = {name: self.layouts[name].start for name in parts}
        edits = {
            name: Edit(*(pad(x, (0, 0, starts[name], after, 0, lone)) for x in each))
            for name, each in edits.items()
        }
        done, seen = Counter[str](), {name: list[Tensor]() for name in record}

        def tap(name: str, value: Tensor) -> Tensor:
            if name not in parts:
                return value
            layout = self.layouts[name]
            rows = widened(layout.rows(value))
            span = slice(done[name], done[name] + rows.shape[1])
            done[name] = span.stop
            if name in edits and span.stop <= layout.start + tokens.shape[1]:
                held, given, added = (each[:, span] for each in edits[name])
                value = layout.like(value, rows := torch.where(held, given, rows + added))
            if name in seen:
                seen[name].append(rows.clone())  # the module may go on to change it in place
            return value

        logits = self.logits_layout.rows(self.outputs(tokens, parts, tap)[self.output])
        if uneven := [name for name in parts if done[name] != starts[name] + tokens.shape[1]]:
            raise GatescopeError(
                f"{uneven[0]} gave values for {done[uneven[0]]} positions of {tokens.shape[1]}: "
                "name a submodule that is called alike whatever the tokens"
            )
        values = {n: torch.cat(x, 1)[:batch, starts[n] :][:, :length] for n, x in seen.items()}
        columns = slice(len(self.task.vocabulary)) if ids is None else ids
        return logits[:batch, self.logits_layout.start :][:, :length, columns], values

    def _on(self, task: Task) -> Subject:
        """The module on another task, with its own token ids. Only a run can show its limits."""
        own = self.first_task
        check_known("token", own.vocabulary, task.vocabulary, "train the module on this one")
        return checked(self, retasked(self, task, self.weights))

    def _widths(self) -> dict[str, int]:
        return {name: self.layouts[name].width for name in self.receivers()}

    def receivers(self) -> Mapping[str, Site]:
        layers = list(dict.fromkeys(part.layer for part in self.parts.values()))
        return {
            name: Site(1 + layers.index(part.layer), (name,))
            for name, part in self.parts.items()
            if part.role != stock.STATE
        }

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        return self.candidates

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        _, values = self._tapped(tokens, {}, self.parts)
        return {name: stock.squashed(self.parts[name].inner, v) for name, v in values.items()}

    def untrained(self) -> Subject | None:
        return control if isinstance(control := self.control(), Subject) else None

    @torch.enable_grad()
    def control(self) -> Subject | str:
        """The model with fresh weights, or why there is none."""
        try:
            fresh = self.network.fresh_weights(self.weights)
        except Exception as error:
            return f"a reset_parameters of the module failed, with {explain(error)}"
        undrawn = [n for n in self.network.parameters if n not in fresh or fresh[n].isnan().any()]
        if self.network.parameters and not undrawn:
            control = replace(self, weights=fresh).to(self.device)
            logits = control.run(sample_tokens(self, 2)).logits
            # A gradient could only lead to a trained tensor outside the module, which was kept.
            if logits.isfinite().all() and not logits.requires_grad:
                return control
            undrawn = [name for name, each in fresh.items() if each.isnan().any()]
        if not undrawn:
            return "the module keeps its weights outside itself, so make each an nn.Parameter of it"
        names = undrawn[0] + f" and {len(undrawn) - 1} more" * (len(undrawn) > 1)
        return f"nothing draws {names} afresh, so give the module a reset_parameters that does"
