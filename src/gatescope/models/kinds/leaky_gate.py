"""A model of reference-back whose every weight has a name that a psychologist knows."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gatescope.errors import GatescopeError
from gatescope.models.built_in import DRIVE, Driven
from gatescope.models.population import logit_for
from gatescope.models.subject import Architecture, Changes, Route, Trace, Weights
from gatescope.tasks import Gate, ReferenceBack, Task

SHARE, LOG_ODDS, LOG_TIME = "share", "log odds", "log time"
# Each weight's unit and meaning. At 0, it plays no part.
PARAMETERS = {
    "miss": (SHARE, "of the old symbol stays through a reference trial"),
    "leak": (SHARE, "of a comparison trial's symbol gets into memory"),
    "confidence": (LOG_ODDS, "for the answer that a sure memory gives"),
    "bias": (LOG_ODDS, "for `same`"),
    "symbol_pull": (LOG_ODDS, "for `same` if the symbol repeats, and against it if not"),
    "answer_pull": (LOG_ODDS, "for the last answer"),
    "type_pull": (LOG_ODDS, "for the last answer if the trial type repeats, and against it if not"),
    "opening": (LOG_TIME, "to open the gate"),
    "closing": (LOG_TIME, "to close the gate"),
    "updating": (LOG_TIME, "for a trial with the gate open"),
    "substitution": (LOG_TIME, "to replace the symbol in memory with another"),
    "different": (LOG_TIME, "to say `different`"),
    "doubt": (LOG_TIME, "for a memory that favours neither answer"),
    "new_symbol": (LOG_TIME, "for another symbol than the last"),
    "new_answer": (LOG_TIME, "for another answer than the last"),
    "partial_repeat": (LOG_TIME, "if just one of the trial type and the answer repeats"),
}
_NO_ANSWER = -30.0  # the logit of the other tokens


@dataclass(frozen=True)
class LeakyGate(Architecture):
    """A memory behind one gate that leaks, with a time for each of its moves, and priming."""

    kind: ClassVar[str] = "leaky-gate"
    training_defaults: ClassVar[Mapping[str, float]] = {"sequences": 20_000}

    def check_fits(self, task: Task) -> None:
        if not isinstance(task, ReferenceBack) or task.width != ReferenceBack().width:
            raise GatescopeError(
                f"{self.kind} is a model of reference-back: for {task.name}, choose a network, "
                "such as lstm"
            )

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        """The gate begins half open on every trial."""
        return {
            name: torch.tensor([0.5 if unit == SHARE else rng.normal(0, 0.01)])
            for name, (unit, _) in PARAMETERS.items()
        }

    def build(self, task: Task, weights: Weights) -> LeakyGateModel:
        return LeakyGateModel(self, task, weights)


@dataclass(frozen=True, eq=False, repr=False)
class LeakyGateModel(Driven):
    """`drive` is sent from a trial's query: whether to store, and which register to use."""

    def _widths(self) -> dict[str, int]:
        registers = cast(ReferenceBack, self.task).registers
        return {"input_gate": 1 + registers, "output_gate": registers}

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        write, read = (Route((DRIVE,), (name,)) for name in self._widths())
        return {"gate": {"write": write, "read": read}}

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        task, length = self.task, tokens.shape[1]
        whole = one_hot(pad(tokens, (0, -length % task.width)), len(task.vocabulary))
        trials = whole.to(self.weights["leak"].dtype).unflatten(1, (-1, task.width))
        instruction, register, symbol = (
            trials[:, :, place, task.ids(own).tolist()]
            for place, own in enumerate(list(task.fields.values())[:-1])
        )
        stores = instruction[..., :1]
        drive, gates = torch.cat([stores, register, register], -1), []
        for name, part in self.columns().items():
            change = self._of_trials(changes[name])[..., part] if name in changes else 0
            gates.append(drive[..., part] + change)
        odds, log_time = self._respond(stores[..., 0], symbol, *gates)
        logits = torch.full_like(trials[:, :, 0], _NO_ANSWER)
        answers = torch.stack([odds, -odds], -1) / 2 + logit_for(log_time)[..., None]
        logits[..., task.answer_ids.tolist()] = answers
        sent = {DRIVE: self._at_queries(drive, length)} if record else {}
        return Trace(self._at_queries(logits, length), sent)

    def _respond(
        self,
        is_reference: Float[Tensor, "batch trial"],
        symbol: Float[Tensor, "batch trial symbol"],
        write: Float[Tensor, "batch trial 1+register"],
        read: Float[Tensor, "batch trial register"],
    ) -> tuple[Tensor, Tensor]:
        """Each trial's log odds of `same`, and its log time."""
        w, is_open = self.weights, write[..., 0]
        let_in = is_open * (1 - w["miss"]) + (1 - is_open) * w["leak"]
        memory = _held(let_in[..., None] * write[..., 1:], symbol)
        match = torch.einsum("btrs,btr,bts->bt", memory, read, symbol)
        # These four run from -1 to 1: from `different` to `same`, or from a change to a repeat.
        answer, kind = 2 * match - 1, 2 * is_reference - 1
        same_type = kind * _last(kind)
        same_symbol = (2 * (symbol * _last(symbol)).sum(-1) - 1) * same_type.abs()
        terms = {
            "confidence": answer,
            "bias": torch.ones_like(answer),
            "symbol_pull": same_symbol,
            "answer_pull": _last(answer),
            "type_pull": same_type * _last(answer),
        }
        times = {
            "opening": is_open * (1 - _last(is_open)),
            "closing": (1 - is_open) * _last(is_open),
            "updating": is_open,
            "substitution": is_open * (1 / 2 - match),
            "different": 1 - match,
            "doubt": 1 - answer**2,
            "new_symbol": (1 - same_symbol) / 2,
            "new_answer": (1 - answer * _last(answer)) / 2,
            "partial_repeat": (1 - same_type * answer * _last(answer)) / 2,
        }
        odds, log_time = (sum(w[name] * each[name] for name in each) for each in (terms, times))
        return cast(Tensor, odds), cast(Tensor, log_time)

    def _of_trials(self, by_position: Tensor) -> Tensor:
        width = self.task.width
        return pad(by_position, (0, 0, 0, -by_position.shape[1] % width))[:, width - 2 :: width]

    def _at_queries(self, by_trial: Tensor, length: int) -> Tensor:
        return pad(by_trial[:, :, None], (0, 0, self.task.width - 2, 1)).flatten(1, 2)[:, :length]


def _last(values: Tensor) -> Tensor:
    """Each trial's values on the trial before, and 0 on the first."""
    return torch.cat([torch.zeros_like(values[:, :1]), values[:, :-1]], 1)


def _held(
    let_in: Float[Tensor, "batch trial register"], symbol: Float[Tensor, "batch trial symbol"]
) -> Float[Tensor, "batch trial register symbol"]:
    """Each symbol's share of each register, as a trial begins. They start with equal shares.

    A trial replaces the share `let_in` with its symbol. Runs of trials are joined in pairs, so that
    a block of n trials takes log n steps.
    """
    even = 1 / symbol.shape[-1]
    kept, added = 1 - let_in[..., None], let_in[..., None] * (symbol[:, :, None] - even)
    for span in (2**power for power in range((symbol.shape[1] - 1).bit_length())):
        joined = added[:, span:].addcmul(kept[:, span:], added[:, :-span])
        added = torch.cat([added[:, :span], joined], 1)
        kept = torch.cat([kept[:, :span], kept[:, span:] * kept[:, :-span]], 1)
    return _last(added) + even
