"""A reduced form of O'Reilly and Frank's (2006) model: stripes, gated by Go and NoGo weights."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Annotated, ClassVar

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gatescope.errors import GatescopeError
from gatescope.models.built_in import BuiltIn, check_weight_count, chosen
from gatescope.models.subject import (
    Architecture,
    Axes,
    Changes,
    Route,
    Site,
    Subject,
    Trace,
    Traffic,
    Weights,
)
from gatescope.settings import Checked, Within
from gatescope.tasks import Gate, Task, Trials
from gatescope.tasks.contents import item_place

SIDES = "input_gate", "output_gate"
_GATE_WEIGHTS = [f"{side}.{path}" for side in SIDES for path in ("go", "nogo")]
MOST_WEIGHTS = 1_000_000
_NEVER = 1e4  # a NoGo weight, or minus a logit, that nothing outweighs


class Cues:
    """A task as a frontostriatal model sees it: each trial is one cue and one item.

    The item is the token at `place`. The cue is the conjunction of the tokens before it.
    """

    def __init__(self, task: Task) -> None:
        place = item_place(task)
        if place is None or place < max(task.width - 2, 1):
            cause = (
                "no trial stores one of its tokens"
                if place is None
                else f"it stores its {list(task.fields)[place]!r} from ({', '.join(task.fields)})"
            )
            raise GatescopeError(
                "a pbwm-like model needs trials of a cue, then an item to store, then at most an "
                f"answer. In {task.name}, {cause}: choose the model lstm or transformer"
            )
        options = list(task.fields.values())[: place + 1]
        self.place, self.width = place, task.width
        *self._fields, self.items = options
        self.count = math.prod(map(len, self._fields))
        # Whether the item comes before the answer. If not, it stands in the answer's place.
        self.item_shown = place < task.width - 1
        self._ranks = np.zeros((place + 1, len(task.vocabulary)), dtype=np.int64)
        for rank, tokens in zip(self._ranks, options, strict=True):
            rank[task.ids(tokens)] = range(len(tokens))

    def names(self) -> list[str]:
        return [" ".join(cue) for cue in product(*self._fields)]

    def read(self, tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The numbers of the cue and the item, sequences by trials. A cut trial is padded."""
        if missing := -tokens.shape[1] % self.width:
            tokens = np.pad(tokens, ((0, 0), (0, missing)))
        *parts, item = (rank[tokens[:, at :: self.width]] for at, rank in enumerate(self._ranks))
        return np.ravel_multi_index(parts, list(map(len, self._fields))), item


cues_of = lru_cache(maxsize=16)(Cues)


@dataclass(frozen=True)
class PBWMLike(Checked, Architecture):
    """It learns from reward, trial by trial. `dopamine` scales the signal: 0 is a lesion."""

    stripes: Annotated[int, Within(1, 256)] = 4
    dopamine: Annotated[float, Within(0, 100)] = 1.0
    gain: Annotated[float, Within(0, 100, above=True)] = 10.0
    input_rate: Annotated[float, Within(0, 1)] = 0.05
    output_rate: Annotated[float, Within(0, 1)] = 0.01
    response_rate: Annotated[float, Within(0, 1)] = 0.2
    critic_rate: Annotated[float, Within(0, 1)] = 0.05
    trace_decay: Annotated[float, Within(0, 1)] = 0.9

    kind: ClassVar[str] = "pbwm-like"
    learns_from_reward: ClassVar[bool] = True
    training_defaults: ClassVar[Mapping[str, float]] = {"sequences": 1000}

    def shapes(self, task: Task) -> dict[str, tuple[int, ...]]:
        """`response.W[0, 0]` is the bias, and the rest of that row and column the main effects."""
        cues, features = cues_of(task).count, 1 + len(cues_of(task).items)
        gates = dict.fromkeys(_GATE_WEIGHTS, (cues, self.stripes))
        return gates | {"critic.V": (cues,), "response.W": (features, features, len(task.answers))}

    def axes(self, task: Task) -> Axes:
        cues, features = cues_of(task).names(), (None, *cues_of(task).items)
        gates = dict.fromkeys(_GATE_WEIGHTS, (cues, None))
        return {**gates, "critic.V": (cues,), "response.W": (features, features, task.answers)}

    def check_fits(self, task: Task) -> None:
        check_weight_count(self.shapes(task), MOST_WEIGHTS, "use fewer symbols")

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        drawn = {name: np.zeros(shape) for name, shape in self.shapes(task).items()}
        for name in _GATE_WEIGHTS:
            drawn[name] = rng.uniform(0.45, 0.55, drawn[name].shape)
        return {name: torch.tensor(array, dtype=torch.float32) for name, array in drawn.items()}

    def build(self, task: Task, weights: Weights) -> PBWMLikeModel:
        return PBWMLikeModel(self, task, weights)


@dataclass(frozen=True, eq=False, repr=False)
class PBWMLikeModel(BuiltIn):
    """`stimulus` is the one-hot cue, sent from each trial's query, beside its one-hot item."""

    architecture: PBWMLike

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        episode, width = Episode(self, tokens, changes), self.task.width
        shape = len(tokens), episode.cue.shape[1] * width, len(self.task.vocabulary)
        logits = episode.response.new_full(shape, -_NEVER)
        logits[:, width - 2 :: width, self.task.answer_ids.tolist()] = episode.response
        sent = {"stimulus": episode.stimulus} if "stimulus" in record else {}
        return Trace(logits[:, : tokens.shape[1]], sent)

    def senders(self) -> Mapping[str, Site]:
        offsets = self.task.width - 2, cues_of(self.task).place
        return {"stimulus": Site(0, ("stimulus",), offsets=offsets)}

    def receivers(self) -> Mapping[str, Site]:
        sites = {}
        for side in SIDES:
            parts, local = [f"{name}.{side}" for name in self.removable()], side == "output_gate"
            sites[side] = Site(1, tuple(parts), local)
            sites |= {part: Site(1, (part,), local) for part in parts}
        return sites | {"stripes": Site(1, ("stripes",)), "response": Site(1, ("response",), True)}

    def gates(self) -> Mapping[str, Mapping[Gate, Route]]:
        write, read = (Route(("stimulus",), (side,)) for side in SIDES)
        return {"gates": {"write": write, "read": read}}

    def activity(self, tokens: Tensor) -> dict[str, Tensor]:
        """Gates are probabilities. Stripes load, and dopamine comes, at a trial's last token."""
        episode, width = Episode(self, tokens, {}), self.task.width

        def spread(values: Tensor, start: int, before: Tensor | None = None) -> Tensor:
            early = torch.zeros_like(values) if before is None else before
            places = [early] * start + [values] * (width - start)
            return torch.stack(places, 2).flatten(1, 2)[:, : tokens.shape[1]]

        stripes = episode.held.flatten(2)
        return {
            "input_gate": spread(episode.opening, width - 2),
            "output_gate": spread(episode.choosing, width - 2),
            "stripes": spread(stripes[:, 1:], width - 1, stripes[:, :-1]),
            "readout": spread(episode.readout, width - 2),
            "dopamine": spread(self._dopamine(tokens, episode)[..., None], width - 1),
        }

    def traffic(self, tokens: Int[Tensor, " position"]) -> Traffic:
        episode, width = Episode(self, tokens[None], {}), self.task.width
        read = one_hot(episode.chosen[0], self.architecture.stripes)
        held, items = episode.held[0, 1:], self.task.ids(cues_of(self.task).items)
        ids = torch.as_tensor(items, device=self.device)[held.argmax(-1)].where(held.any(-1), -1)
        dopamine = self._dopamine(tokens[None, : len(read) * width], episode)[0]
        meanings = "input gates that opened", "the stripe that the output gate chose"
        written = episode.opened[0].float()
        return Traffic(meanings, self.removable(), written, read.float(), ids, dopamine)

    def removable(self) -> list[str]:
        return [f"stripe{index}" for index in range(self.architecture.stripes)]

    def without(self, parts: Collection[str]) -> Subject:
        """A copy in which both gates of these stripes stay shut, so another stripe is read."""
        cut = {f"{side}.nogo": self.weights[f"{side}.nogo"].clone() for side in SIDES}
        parts = chosen("part", parts, self.removable())
        for weight in cut.values():
            weight[:, [self.removable().index(name) for name in parts]] = _NEVER
        return replace(self, weights=self.weights | cut)

    def _dopamine(self, tokens: Tensor, episode: Episode) -> Tensor:
        """The reward for the likeliest response, less the cue's value; 0 on unscored trials."""
        right = Trials.of(self.task, tokens.cpu().numpy()).outcomes.answers
        given = self.task.answer_ids[episode.response.argmax(-1).cpu().numpy()]
        reward, scored = (torch.tensor(x, device=self.device) for x in (given == right, right >= 0))
        error = reward.float() - self.weights["critic.V"][episode.cue]
        return self.architecture.dopamine * error.where(scored, 0)


class Episode:
    """The model's trials with its weights fixed. No gate looks at memory, so none loops.

    Tensors are sequences by trials. `held` has one more trial: the stripes before the first.
    """

    def __init__(self, model: PBWMLikeModel, tokens: Tensor, changes: Changes) -> None:
        cues, weights, gain = cues_of(model.task), model.weights, model.architecture.gain
        self._cues, self._weights, self._changes = cues, weights, changes
        self._length, like = tokens.shape[1], weights["critic.V"]
        cue, item = cues.read(tokens.cpu().numpy())
        stripes = weights["input_gate.go"].shape[1]
        to_write, to_read = (torch.tensor(x, device=like.device) for x in draws(item, stripes))
        self.cue = torch.as_tensor(cue, device=like.device)
        self._item = one_hot(torch.as_tensor(item), len(cues.items)).to(like)

        self.opening = (gain * self._go_minus_nogo("input_gate")).sigmoid()
        self.choosing = (gain * self._go_minus_nogo("output_gate")).softmax(-1)
        self.opened = to_write < self.opening
        self.chosen = (to_read[..., None] >= self.choosing.cumsum(-1)[..., :-1]).sum(-1)

        rows = torch.arange(len(cue), device=like.device)[:, None]
        trials = torch.arange(cue.shape[1], device=like.device)
        loaded_on = pad((self.opened * (trials[:, None] + 1)).cummax(1).values, (0, 0, 1, 0))
        self.held = pad(self._item_for("stripes"), (0, 0, 1, 0))[rows[..., None], loaded_on]
        self.readout = self.held[rows, trials, self.chosen]
        shown = self._item_for("response") * cues.item_shown
        symbol, content = (pad(each, (1, 0), value=1) for each in (shown, self.readout))
        weighed = symbol @ weights["response.W"].flatten(1)
        by_content = weighed.unflatten(-1, (content.shape[-1], -1))
        self.response = (by_content * content[..., None]).sum(-2)

    @property
    def stimulus(self) -> Tensor:
        cues, width = self._cues, self._cues.width
        sent = self._item.new_zeros(*self.cue.shape, width, cues.count + len(cues.items))
        sent[:, :, width - 2, : cues.count] = one_hot(self.cue, cues.count)
        sent[:, :, cues.place, cues.count :] = self._item
        return sent.flatten(1, 2)[:, : self._length]

    def _go_minus_nogo(self, side: str) -> Tensor:
        weight = self._weights[f"{side}.go"] - self._weights[f"{side}.nogo"]
        drive = torch.embedding(weight, self.cue)
        for stripe in range(weight.shape[1]):
            if (name := f"stripe{stripe}.{side}") in self._changes:
                change = self._change(name, self._cues.width - 2)[..., : len(weight)]
                drive[..., stripe] += change @ weight[:, stripe]
        return drive

    def _item_for(self, receiver: str) -> Tensor:
        if receiver not in self._changes:
            return self._item
        return self._item + self._change(receiver, self._cues.place)[..., self._cues.count :]

    def _change(self, receiver: str, place: int) -> Tensor:
        change = self._changes[receiver][:, place :: self._cues.width]
        return pad(change, (0, 0, 0, self.cue.shape[1] - change.shape[1]))


def draws(item: np.ndarray, stripes: int) -> tuple[np.ndarray, np.ndarray]:
    """Uniform numbers for each input gate, and for the output gate: a hash of the items so far.

    So no batch or later token changes them, and an edit of a cue leaves them as they were.
    """
    trials = np.arange(item.shape[1], dtype=np.uint64)
    own = _mix((trials << np.uint64(16)) + item.astype(np.uint64))
    so_far = own.cumsum(1)
    keys = so_far[..., None] + np.arange(1, stripes + 1, dtype=np.uint64), so_far - own + ~trials
    to_write, to_read = ((_mix(key) >> np.uint64(11)) * 2.0**-53 for key in keys)
    return to_write, to_read


def _mix(x: np.ndarray) -> np.ndarray:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    x = (x + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
