"""Which axes of a part's values are sequences and positions, found by varying each."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from jaxtyping import Float
from torch import Tensor

from gatescope.errors import GatescopeError


class Probe(NamedTuple):
    """The value of each call of a part, in a run of so many sequences and positions."""

    batch: int
    length: int
    calls: Sequence[Tensor]


class Layout(NamedTuple):
    """With no `position` axis, the part is called once for each position.

    `start` counts the positions that the module puts before the tokens, such as a start token.
    """

    batch: int
    position: int | None
    width: int
    start: int = 0

    def rows(self, value: Tensor) -> Float[Tensor, "batch position width"]:
        view = self._view(value)
        return view.reshape(*view.shape[:2], self.width)

    def like(self, value: Tensor, rows: Float[Tensor, "batch position width"]) -> Tensor:
        """Back in the shape and the strides of `value`, on which a later `view` may rely."""
        view = self._view(result := value.clone())
        view.copy_(rows.reshape(view.shape))
        return result

    def _view(self, value: Tensor) -> Tensor:
        if self.position is None:
            return value.movedim(self.batch, 0)[:, None]
        return value.movedim((self.batch, self.position), (0, 1))


def find_layout(name: str, probes: Sequence[Probe]) -> Layout:
    """The first two probes differ in their last token alone, and the others in size."""
    first = probes[0]
    run = f"{first.batch} sequences of {first.length} tokens"
    spare = {len(each.calls) - each.length for each in probes}
    stepwise = spare == {0} or (
        len(spare) == 1 and min(spare) > 0 and _only_last_call_moves(probes)
    )
    if not (stepwise or all(len(each.calls) == 1 for each in probes)):
        raise GatescopeError(
            f"{name} is called {len(first.calls)} times in a run of {run}: name a submodule that "
            "is called once, or once for each position"
        )
    shapes = [(each, call.shape) for each in probes for call in each.calls]
    shape = first.calls[0].shape
    axes = range(len(shape)) if all(len(s) == len(shape) for _, s in shapes) else range(0)
    batch = [a for a in axes if all(s[a] == each.batch for each, s in shapes)]
    position = [] if stepwise else _position_axes(probes, axes)
    varying = {a for a in axes if any(s[a] != shape[a] for _, s in shapes)}
    if len(batch) != 1 or len(position) != (not stepwise) or varying - {*batch, *position}:
        raise GatescopeError(
            f"cannot tell the axes of {name}, whose shape is {list(shape)} for {run}: it needs "
            f"one axis for sequences, {'and' if stepwise else 'one for positions, and'} others "
            "of a fixed size"
        )
    size = shape.numel() // first.batch
    if stepwise:
        return Layout(batch[0], None, size, len(first.calls) - first.length)
    positions = shape[position[0]]
    return Layout(batch[0], position[0], size // positions, positions - first.length)


def _position_axes(probes: Sequence[Probe], axes: range) -> list[int]:
    """The axes that grow with the tokens. Of several, that whose end alone has the last token."""
    value, length = probes[0].calls[0], probes[0].length
    spare = ({each.calls[0].shape[a] - each.length for each in probes} for a in axes)
    growing = [a for a, sizes in enumerate(spare) if len(sizes) == 1 and min(sizes) >= 0]
    if growing:
        moved = ~torch.isclose(value, probes[1].calls[0], atol=1e-5)
        causal = [a for a in growing if not moved.narrow(a, 0, value.shape[a] - 1).any()]
        if len(causal) == 1:
            return causal
    return [a for a in growing if value.shape[a] == length]


def _only_last_call_moves(probes: Sequence[Probe]) -> bool:
    pairs = zip(probes[0].calls[:-1], probes[1].calls, strict=False)
    return all(torch.allclose(one, other, atol=1e-5) for one, other in pairs)
