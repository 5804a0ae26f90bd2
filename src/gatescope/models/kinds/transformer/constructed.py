"""Transformers whose weights are written down, so their circuits are known.

In reference-back two *carrier* tokens speak for each trial. L0H0 gives both its instruction and
register, and the first its symbol too. L0H1 gives the query its own register. L1H0 goes to the
carriers of the latest store to that register: to the first, which says `same`, if the symbols
match, and else to the second, which says `diff`. L1H1 does nothing.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from gatescope.errors import GatescopeError
from gatescope.models.kinds.transformer.architecture import Transformer
from gatescope.models.subject import Subject
from gatescope.settings import check_choice
from gatescope.tasks import SIR2, ReferenceBack, Task

_CERTAIN = 20.0  # a lead in score, or in logits, that leaves the runner-up nothing


def constructed(name: str, task: Task | None = None) -> Subject:
    """A model whose mechanism is known, to test an analysis on."""
    task = task or ReferenceBack()
    check_choice("constructed model", name, known := constructible(task))
    return replace(known[name](task), past=())


def can_construct(task: Task) -> bool:
    return type(task) is SIR2 or (type(task) is ReferenceBack and task.opening != "hidden")


def constructible(task: Task) -> Mapping[str, Callable[[Task], Subject]]:
    """What builds each constructed model of this task, by its name."""
    if not can_construct(task):
        raise GatescopeError(
            "models are constructed for reference-back with a visible opening, and for sir-2"
        )
    controls = {"untrained": _untrained, "constant": _constant}
    if type(task) is SIR2:
        return {"gating": _sir2, **controls}
    return {
        "gating": partial(_by_keys, first_carrier=2, latest_wins=True),
        "later-keys": partial(_by_keys, first_carrier=4, latest_wins=True),
        "values": _by_values,
        "store-heuristic": partial(_by_keys, first_carrier=2, latest_wins=False),
        **controls,
    }


class _Wiring:
    """The residual stream has one-hot `position` and `own` token, two more blocks of tokens for
    layer 0's heads to write, and one unit to spare. `q`, `k`, `v` and `o` are lists by layer.
    """

    def __init__(self, task: Task) -> None:
        context, tokens = task.context, len(task.vocabulary)
        self.task, self.position = task, np.arange(context)
        self.architecture = Transformer(
            d_model=context + 3 * tokens + 1, d_head=context + tokens + 1
        )
        self.architecture.check_fits(task)
        shapes = self.architecture.shapes(task)
        self.w = w = {name: np.zeros(shape) for name, shape in shapes.items()}
        self.own, self.gathered, self.addressed = context + np.arange(3 * tokens).reshape(3, -1)
        w["pos_embed.W_pos"][self.position, self.position] = 1
        w["embed.W_E"][np.arange(tokens), self.own] = 1
        self.q, self.k, self.v, self.o = (
            [w[f"blocks.{layer}.attn.W_{side}"] for layer in (0, 1)] for side in "QKVO"
        )

    def attend(self, layer: int, head: int, scores: np.ndarray) -> None:
        """The part of a head's scores that positions set, queries by keys."""
        self.q[layer][head, : len(scores), : len(scores)] = scores
        self.k[layer][head, self.position, self.position] = 1

    def copy(self, layer: int, head: int, ids: np.ndarray, to: np.ndarray, gain: float = 1) -> None:
        """The head brings these tokens from where it attends, into a block."""
        self.v[layer][head, self.own[ids], ids] = gain
        self.o[layer][head, ids, to[ids]] = 1

    def seek(self, source: np.ndarray, among: np.ndarray, ids: np.ndarray, lead: float) -> None:
        """Queries of L1H0 with `source` units on prefer the keys that hold `ids` in a block."""
        self.k[1][0, among[ids], self.task.context + ids] = 1
        self.q[1][0, source, self.task.context + ids] = lead

    def build(self) -> Subject:
        for queries in self.q:
            queries *= math.sqrt(self.architecture.d_head)
        weights = {name: torch.tensor(each, dtype=torch.float32) for name, each in self.w.items()}
        return self.architecture.build(self.task, weights)


def _reference_back(task: Task, first_carrier: int, recency: float, match: float) -> _Wiring:
    """All but the input gate. `first_carrier` counts tokens from the start of its trial.

    `recency` is a trial's lead over the one before, and `match` that of a carrier of the symbol.
    """
    net = _Wiring(task)
    register, symbol = (task.ids(task.fields[field]) for field in ("register", "symbol"))
    gathers, addresses, reads, says = _by_position(task, first_carrier, recency, match)
    for layer, head, scores in (0, 0, gathers), (0, 1, addresses), (1, 0, reads):
        net.attend(layer, head, scores)
    net.copy(0, 0, np.concatenate([task.ids(["store"]), register, symbol]), net.gathered, 3)
    net.copy(0, 1, register, net.addressed)
    net.seek(net.addressed[register], net.gathered, register, _gate(task))
    net.seek(net.own[symbol], net.gathered, symbol, match)
    net.v[1][0, net.position, 0], net.o[1][0, 0, -1] = says, 1
    net.w["unembed.W_U"][-1, task.answer_ids] = _CERTAIN / 4, -_CERTAIN / 4
    net.w["unembed.b_U"][task.answer_ids] = _CERTAIN
    return net


def _by_keys(task: Task, *, first_carrier: int, latest_wins: bool) -> Subject:
    net = _reference_back(task, first_carrier, 2 * _CERTAIN * latest_wins, _CERTAIN)
    net.seek(net.position, net.gathered, task.ids(["store"]), _gate(task))
    return net.build()


def _by_values(task: Task) -> Subject:
    """It attends to the register's ignored trials as to its stores, but their values are zero.

    Attention falls by e^2 a trial, so the latest store outweighs the others, however faintly.
    Beyond about 40 trials back it underflows.
    """
    net, store = _reference_back(task, task.width, recency=2, match=2), task.ids(["store"])
    first = np.arange(task.width, task.context, task.width)
    # L0H1 tells the second carrier alone of a store, which turns its value round.
    net.q[0][1, first, first - task.width + 1] = _CERTAIN
    net.q[0][1, first + 1, first - task.width] = _CERTAIN
    net.copy(0, 1, store, net.addressed)
    net.v[1][0, net.position, 0] = 0
    net.v[1][0, net.gathered[store], 0], net.v[1][0, net.addressed[store], 0] = 1, -2
    # So faint an answer must meet exact zeros: no leak of attention, and no bias.
    net.q[0] *= 6
    net.w["unembed.b_U"] -= _CERTAIN
    return net.build()


def _sir2(task: Task) -> Subject:
    """L0H0 labels each symbol with its control. L1H0 goes from a recall, known by its own
    embedding, to the latest symbol that is labelled as a store to its slot.
    """
    net, (controls, symbols) = _Wiring(task), map(task.ids, task.fields.values())
    stores, _, recalls = np.split(controls, [len(controls) // 2, len(controls) // 2 + 1])
    at_symbol = net.position % 2
    net.attend(0, 0, _CERTAIN * np.eye(task.context, k=-1) * at_symbol[:, None])
    latest_symbol = _CERTAIN * net.position // 2 + _gate(task) * at_symbol
    net.attend(1, 0, np.tile(latest_symbol, (task.context, 1)))
    net.copy(0, 0, stores, net.gathered)
    net.seek(net.own[recalls], net.gathered, stores, _gate(task))
    net.copy(1, 0, symbols, net.addressed)
    net.w["unembed.W_U"][net.addressed[symbols], symbols] = _CERTAIN
    return net.build()


def _gate(task: Task) -> float:
    """A lead that no recency makes up for."""
    return 2 * _CERTAIN * (task.length + 1)


def _by_position(
    task: Task, first_carrier: int, recency: float, match: float
) -> tuple[np.ndarray, ...]:
    """The three heads' scores, queries by keys, as far as position sets them; and each value."""
    gathers, addresses, reads = np.zeros((3, task.context, task.context))
    says = np.zeros(task.context)
    for trial in range(task.length):
        start = trial * task.width
        addresses[start + 2, start + 1] = _CERTAIN
        first, later_queries = start + first_carrier, slice(start + task.width, None)
        if first < task.context:
            gathers[first, start + np.array([0, 1, 2])] = _CERTAIN
            gathers[first + 1, start + np.array([0, 1, 3])] = _CERTAIN
            lead = 3 * _gate(task) + recency * trial
            reads[later_queries, first : first + 2] = lead, lead + match / 2
            says[first : first + 2] = 1, -1
    return gathers, addresses, reads, says


def _untrained(task: Task) -> Subject:
    return Transformer().build(task, Transformer().initial_weights(task, np.random.default_rng(0)))


def _constant(task: Task) -> Subject:
    weights = {name: torch.zeros(shape) for name, shape in Transformer().shapes(task).items()}
    weights["unembed.b_U"][task.answer_ids[-1]] = _CERTAIN
    return Transformer().build(task, weights)
