"""The PBWM-like model's trials with its weights fixed. No gate looks at memory, so none loops."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from gatescope.models.kinds.pbwm.cues import Cues
from gatescope.models.subject import Weights

SIDES = "input_gate", "output_gate"


class Episode:
    """Tensors are sequences by trials. `held` has one more trial: the stripes before the first."""

    def __init__(
        self,
        cues: Cues,
        weights: Weights,
        gain: float,
        tokens: Tensor,
        changes: Mapping[str, Tensor],
    ) -> None:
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
        by_content = (symbol @ weights["response.W"].flatten(1)).unflatten(
            -1, (content.shape[-1], -1)
        )
        self.response = (by_content * content[..., None]).sum(-2)

    @property
    def stimulus(self) -> Tensor:
        cues, width = self._cues, self._cues.task.width
        sent = self._item.new_zeros(*self.cue.shape, width, cues.count + len(cues.items))
        sent[:, :, width - 2, : cues.count] = one_hot(self.cue, cues.count)
        sent[:, :, cues.place, cues.count :] = self._item
        return sent.flatten(1, 2)[:, : self._length]

    def _go_minus_nogo(self, side: str) -> Tensor:
        weight = self._weights[f"{side}.go"] - self._weights[f"{side}.nogo"]
        drive = torch.embedding(weight, self.cue)
        for stripe in range(weight.shape[1]):
            if (name := f"stripe{stripe}.{side}") in self._changes:
                change = self._change(name, self._cues.task.width - 2)[..., : len(weight)]
                drive[..., stripe] += change @ weight[:, stripe]
        return drive

    def _item_for(self, receiver: str) -> Tensor:
        if receiver not in self._changes:
            return self._item
        return self._item + self._change(receiver, self._cues.place)[..., self._cues.count :]

    def _change(self, receiver: str, place: int) -> Tensor:
        change = self._changes[receiver][:, place :: self._cues.task.width]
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
