"""The kernel as Python sees it: checks, and copies in and out of the workspace."""

import bisect
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .layout import Array, Sizes, measure
from .memory import Memory, required_bytes

Tensors = Mapping[str, Array]
Integers = NDArray[np.integer[Any]]

_NO_SETTINGS = (0.0,) * 6

# Small batches are fetched and checked together, as NumPy costs more by the call than by the token.
_FETCHED_SEQUENCES = 1024


def _compiled_step() -> Any:
    from .compiler import compiled  # importing Numba is slow, and many callers never train

    return compiled().entry_point


def prepare() -> None:
    """Compile the kernel, or load it from the cache. Otherwise the first step does so."""
    _compiled_step()


class Shape(NamedTuple):
    positions: int
    vocabulary: int
    heads: int
    d_model: int
    d_head: int


def scratch_bytes(shape: Shape) -> int:
    """About how much memory a `Kernel` of this shape holds. Compiles and allocates nothing."""
    return required_bytes(_checked_sizes(shape))


def _checked_sizes(shape: Shape) -> Sizes:
    for name, size in shape._asdict().items():
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")
    return measure(*map(int, shape))


def _copy_in(what: str, given: Tensors, flat: Array, places: Mapping[str, Integers]) -> None:
    if unknown := sorted(given.keys() - places.keys()):
        raise ValueError(f"{what} has tensors that the kernel does not train: {unknown}")
    for name, place in places.items():
        if name not in given:
            raise ValueError(f"{what} has no {name}")
        tensor = given[name]
        if tensor.shape != place.shape or tensor.dtype != np.float32:
            raise ValueError(
                f"{name} in {what} must be float32 {place.shape}, not {tensor.dtype} {tensor.shape}"
            )
        flat[place] = tensor


def _checked_batch(batch: Integers, number: int) -> Integers:
    batch = np.asarray(batch)
    if batch.ndim != 1 or batch.dtype.kind not in "iu":
        raise ValueError(
            f"batch {number} must be a list of integers, not {batch.dtype} {batch.shape}"
        )
    return batch


def _select(data: Integers, batch: Integers) -> Integers:
    """`take` is the quicker, but would first copy the whole of a scattered array."""
    return (
        data.take(batch, axis=0) if data.flags.c_contiguous else np.ascontiguousarray(data[batch])
    )


class Kernel:
    """Trains two-layer attention-only transformers of one shape, on one thread.

    Weights are float32 arrays with a model file's names. Tokens and labels are int16
    `[sequences, positions]`, and `labels[n, p]` is the token to predict from position `p`, or -1.
    The loss is the mean cross-entropy over a batch's scored positions, or 0 if it has none.

    Nothing carries over from one call to the next, but two threads must not share a kernel.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._memory = Memory(_checked_sizes(shape))
        self._flat, self._places = self._memory.flat, self._memory.places

    def __reduce__(self) -> tuple[Any, ...]:
        """A workspace is full of addresses, so a copy must build its own."""
        return Kernel, (self._shape,)

    def gradients(
        self, weights: Tensors, tokens: Integers, labels: Integers
    ) -> tuple[float, dict[str, Array]]:
        """The loss of one batch, and its gradient for every tensor."""
        self._check_data(tokens, labels)
        self._memory.reset([])
        _copy_in("weights", weights, self._flat["parameters"], self._places)
        [batch] = self._fetch(tokens, labels, [np.arange(len(tokens))], 0)
        loss = self._step(*batch, None)
        return loss, {name: self._flat["d_parameters"][at] for name, at in self._places.items()}

    def train(
        self,
        weights: Tensors,
        first_moments: Tensors,
        second_moments: Tensors,
        *,
        step: int,
        tokens: Integers,
        labels: Integers,
        batches: Sequence[Integers],
        rates: NDArray[np.floating[Any]],
        betas: tuple[float, float],
        eps: float,
        weight_decay: float,
        frozen: frozenset[str],
    ) -> NDArray[np.float64]:
        """Take one AdamW step for each batch of sequence numbers, and return the steps' losses.

        `step` is how many steps came before. The weights and moments are updated in place, but for
        those named in `frozen`, and only once every step has succeeded.
        """
        self._check_data(tokens, labels)
        if step < 0:
            raise ValueError(f"step must not be negative, but is {step}")
        if np.shape(rates) != (len(batches),):
            raise ValueError(f"rates has shape {np.shape(rates)} for {len(batches)} batches")
        if unknown := sorted(frozen - self._places.keys()):
            raise ValueError(f"frozen names tensors that do not exist: {unknown}")
        state = (
            ("weights", weights, self._flat["parameters"]),
            ("first_moments", first_moments, self._flat["first_moments"]),
            ("second_moments", second_moments, self._flat["second_moments"]),
        )
        trained = [name for name in self._places if name not in frozen]
        self._memory.reset(trained)
        for what, given, flat in state:
            _copy_in(what, given, flat, self._places)
            if locked := [name for name in trained if not given[name].flags.writeable]:
                raise ValueError(f"{locked[0]} in {what} is read-only")

        losses = np.empty(len(batches))
        beta1, beta2 = betas
        batches = [_checked_batch(batch, i) for i, batch in enumerate(batches)]
        together = 1 + _FETCHED_SEQUENCES // max([1, *map(len, batches)])
        for first in range(0, len(batches), together):
            fetched = self._fetch(tokens, labels, batches[first : first + together], first)
            for i, batch in enumerate(fetched, first):
                settings = rates[i], beta1, beta2, eps, weight_decay, step + i + 1
                losses[i] = self._step(*batch, tuple(map(float, settings)))

        for _, given, flat in state:
            for name in trained:
                given[name][...] = flat[self._places[name]]
        return losses

    def _check_data(self, tokens: Integers, labels: Integers) -> None:
        shape = (*tokens.shape[:1], self._shape.positions)
        for name, array in (("tokens", tokens), ("labels", labels)):
            if array.dtype != np.int16 or array.shape != shape:
                raise ValueError(f"{name} must be int16 {shape}, not {array.dtype} {array.shape}")

    def _fetch(
        self, tokens: Integers, labels: Integers, batches: Sequence[Integers], first: int
    ) -> list[tuple[Integers, Integers]]:
        """The tokens and labels of each batch, checked. The batches are numbered from `first`."""
        numbers = np.concatenate(batches, dtype=np.int64)
        ends = list(itertools.accumulate(map(len, batches)))
        if (outside := np.flatnonzero((numbers < 0) | (numbers >= len(tokens)))).size:
            raise ValueError(
                f"batch {first + bisect.bisect(ends, outside[0])} has index {numbers[outside[0]]}, "
                f"but there are {len(tokens)} sequences"
            )
        tokens, labels = _select(tokens, numbers), _select(labels, numbers)
        vocabulary = self._shape.vocabulary
        for name, array, least in ("token", tokens, 0), ("label", labels, -1):
            if array.min(initial=0) < least or array.max(initial=0) >= vocabulary:
                n, p = np.argwhere((array < least) | (array >= vocabulary))[0]
                raise ValueError(
                    f"{name} {array[n, p]} at position {p} (sequence {numbers[n]}) "
                    f"is not from {least} to {vocabulary - 1}"
                )
        return [(tokens[a:b], labels[a:b]) for a, b in itertools.pairwise([0, *ends])]

    def _step(
        self, tokens: Integers, labels: Integers, settings: tuple[float, ...] | None
    ) -> float:
        share, update = 1 / max(int(np.count_nonzero(labels >= 0)), 1), settings is not None
        arguments = tokens, labels, share, update, settings or _NO_SETTINGS
        return float(_compiled_step()(self._memory.address, *arguments))
