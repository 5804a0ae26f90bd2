"""A reduced form of O'Reilly and Frank's (2006) model: stripes, gated by Go and NoGo weights."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from gatescope.models.built_in import BuiltIn, check_weight_count, chosen
from gatescope.models.kinds.pbwm.cues import cues_of
from gatescope.models.kinds.pbwm.stripes import SIDES, Episode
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

MOST_WEIGHTS = 1_000_000
_NEVER = 1e4  # a NoGo weight, or minus a logit, that nothing outweighs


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
        gates = {
            f"{side}.{path}": (cues, self.stripes) for side in SIDES for path in ("go", "nogo")
        }
        return gates | {"critic.V": (cues,), "response.W": (features, features, len(task.answers))}

    def axes(self, task: Task) -> Axes:
        cues, features = cues_of(task).names, (None, *cues_of(task).items)
        gates = {f"{side}.{path}": (cues, None) for side in SIDES for path in ("go", "nogo")}
        return {**gates, "critic.V": (cues,), "response.W": (features, features, task.answers)}

    def check_fits(self, task: Task) -> None:
        check_weight_count(self.shapes(task), MOST_WEIGHTS, "use fewer symbols")

    def initial_weights(self, task: Task, rng: np.random.Generator) -> Weights:
        return {
            name: torch.tensor(rng.uniform(0.45, 0.55, shape), dtype=torch.float32)
            if name.startswith(SIDES)
            else torch.zeros(shape, dtype=torch.float32)
            for name, shape in self.shapes(task).items()
        }

    def build(self, task: Task, weights: Weights) -> PBWMLikeModel:
        return PBWMLikeModel(self, task, weights)


@dataclass(frozen=True, eq=False, repr=False)
class PBWMLikeModel(BuiltIn):
    """`stimulus` is the one-hot cue, sent from each trial's query, beside its one-hot item."""

    architecture: PBWMLike

    def _run(self, tokens: Tensor, changes: Changes, record: Collection[str]) -> Trace:
        episode, width = self._episode(tokens, changes), self.task.width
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
        episode, width = self._episode(tokens), self.task.width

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
        episode, width = self._episode(tokens[None]), self.task.width
        read = torch.nn.functional.one_hot(episode.chosen[0], self.architecture.stripes)
        held, items = episode.held[0, 1:], self.task.ids(cues_of(self.task).items)
        ids = torch.as_tensor(items, device=self.device)[held.argmax(-1)].where(held.any(-1), -1)
        dopamine = self._dopamine(tokens[None, : len(read) * width], episode)[0]
        meanings = "input gates that opened", "the stripe that the output gate chose"
        return Traffic(
            meanings, self.removable(), episode.opened[0].float(), read.float(), ids, dopamine
        )

    def removable(self) -> list[str]:
        return [f"stripe{index}" for index in range(self.architecture.stripes)]

    def without(self, parts: Collection[str]) -> Subject:
        """Both gates of these stripes stay shut, so any other stripe is read in their place."""
        cut = {f"{side}.nogo": self.weights[f"{side}.nogo"].clone() for side in SIDES}
        parts = chosen("part", parts, self.removable())
        for weight in cut.values():
            weight[:, [self.removable().index(name) for name in parts]] = _NEVER
        return replace(self, weights=self.weights | cut)

    def _episode(self, tokens: Tensor, changes: Changes | None = None) -> Episode:
        gain = self.architecture.gain
        return Episode(cues_of(self.task), self.weights, gain, tokens, changes or {})

    def _dopamine(self, tokens: Tensor, episode: Episode) -> Tensor:
        """The reward for the likeliest response, less the cue's value; 0 on unscored trials."""
        right = Trials.of(self.task, tokens.cpu().numpy()).outcomes.answers
        given = self.task.answer_ids[episode.response.argmax(-1).cpu().numpy()]
        reward, scored = (torch.tensor(x, device=self.device) for x in (given == right, right >= 0))
        error = reward.float() - self.weights["critic.V"][episode.cue]
        return self.architecture.dopamine * error.where(scored, 0)
