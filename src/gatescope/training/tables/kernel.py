"""The kernel as Python sees it: checks, and copies in and out of the workspace."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .layout import Array, Sizes, measure
from .memory import Memory, required_bytes

Tensors = Mapping[str, Array]
Integers = NDArray[np.integer[Any]]

_NO_SETTINGS = (0.0,) * 6


def _compiled_step() -> Any:
    from .compiler import compiled  # importing Numba is slow, and many callers never train

    return compiled().entry_point


def prepare() -> None:
    """Compile the kernel, or load it from the cache. Otherwise the first step does so."""
    _compiled_step()


def scratch_bytes(allowed: NDArray[np.bool_], heads: int, d_model: int, d_head: int) -> int:
    """About how much memory a `Kernel` of this shape holds. Compiles and allocates nothing."""
    return required_bytes(_checked_sizes(allowed, heads, d_model, d_head))


def _checked_sizes(allowed: NDArray[np.bool_], heads: int, d_model: int, d_head: int) -> Sizes:
    if allowed.dtype != np.bool_ or allowed.ndim != 2 or allowed.size == 0:
        raise ValueError(
            "allowed must be a boolean array [positions, vocabulary], "
            f"not {allowed.dtype} {allowed.shape}"
        )
    for name, size in (("heads", heads), ("d_model", d_model), ("d_head", d_head)):
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(f"{name} must be a positive integer, not {size!r}")
    return measure(allowed, int(heads), int(d_model), int(d_head))


def _copy_in(what: str, given: Tensors, views: Tensors) -> None:
    if unknown := sorted(given.keys() - views.keys()):
        raise ValueError(f"{what} has tensors that the kernel does not train: {unknown}")
    for name, view in views.items():
        if name not in given:
            raise ValueError(f"{what} has no {name}")
        tensor = given[name]
        if tensor.shape != view.shape or tensor.dtype != np.float32:
            raise ValueError(
                f"{name} in {what} must be float32 {view.shape}, not {tensor.dtype} {tensor.shape}"
            )
        view[...] = tensor


def _checked_batch(batch: Integers, number: int, sequences: int) -> Integers:
    batch = np.asarray(batch)
    if batch.ndim != 1 or batch.dtype.kind not in "iu":
        raise ValueError(
            f"batch {number} must be a list of integers, not {batch.dtype} {batch.shape}"
        )
    outside = batch[(batch < 0) | (batch >= sequences)]
    if outside.size:
        raise ValueError(
            f"batch {number} has index {outside[0]}, but there are {sequences} sequences"
        )
    return batch


def _select(data: Integers, batch: Integers) -> Integers:
    """`take` is the quicker, but would first copy the whole of a scattered array."""
    return (
        data.take(batch, axis=0) if data.flags.c_contiguous else np.ascontiguousarray(data[batch])
    )


class Kernel:
    """Trains two-layer attention-only transformers of one shape, on one thread.

    `allowed[p, v]` says whether token `v` can stand at position `p`. Weights are float32 arrays
    with a model file's names. Tokens and labels are int16 `[sequences, positions]`, and
    `labels[n, p]` is the token to predict from position `p`, or -1. The loss is the mean
    cross-entropy over a batch's scored positions, or 0 if it has none.

    Nothing carries over from one call to the next, but two threads must not share a kernel.
    """

    def __init__(self, allowed: NDArray[np.bool_], heads: int, d_model: int, d_head: int) -> None:
        self._allowed = np.array(allowed)
        self._shape = heads, d_model, d_head
        self._memory = Memory(_checked_sizes(self._allowed, *self._shape), self._allowed)
        self._weights = self._memory.tensors("parameters")
        self._gradients = self._memory.tensors("d_parameters")
        self._first_moments = self._memory.tensors("first_moments")
        self._second_moments = self._memory.tensors("second_moments")
        self._trainable = self._memory.tensors("trainable")

    def __reduce__(self) -> tuple[Any, ...]:
        """A workspace is full of addresses, so a copy must build its own."""
        return Kernel, (self._allowed, *self._shape)

    @property
    def fallbacks(self) -> int:
        """How many layer-0 patterns have underflowed in the table and been computed directly."""
        return int(self._memory.record["fallbacks"])

    def gradients(
        self, weights: Tensors, tokens: Integers, labels: Integers
    ) -> tuple[float, dict[str, Array]]:
        """The loss of one batch, and its gradient for every tensor."""
        self._check_data(tokens, labels)
        _copy_in("weights", weights, self._weights)
        loss = self._step(tokens, labels, np.arange(len(tokens)), None)
        return loss, {name: view.copy() for name, view in self._gradients.items()}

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
        if unknown := sorted(frozen - self._weights.keys()):
            raise ValueError(f"frozen names tensors that do not exist: {unknown}")
        state = (
            ("weights", weights, self._weights),
            ("first_moments", first_moments, self._first_moments),
            ("second_moments", second_moments, self._second_moments),
        )
        trained = [name for name in self._weights if name not in frozen]
        for what, given, views in state:
            _copy_in(what, given, views)
            if locked := [name for name in trained if not given[name].flags.writeable]:
                raise ValueError(f"{locked[0]} in {what} is read-only")
        for name, view in self._trainable.items():
            view[...] = name not in frozen

        losses = np.empty(len(batches))
        beta1, beta2 = betas
        for i, batch in enumerate(batches):
            settings = tuple(map(float, (rates[i], beta1, beta2, eps, weight_decay, step + i + 1)))
            losses[i] = self._step(tokens, labels, _checked_batch(batch, i, len(tokens)), settings)

        for _, given, views in state:
            for name in trained:
                given[name][...] = views[name]
        return losses

    def _check_data(self, tokens: Integers, labels: Integers) -> None:
        shape = (*tokens.shape[:1], len(self._allowed))
        for name, array in (("tokens", tokens), ("labels", labels)):
            if array.dtype != np.int16 or array.shape != shape:
                raise ValueError(f"{name} must be int16 {shape}, not {array.dtype} {array.shape}")

    def _step(
        self,
        tokens: Integers,
        labels: Integers,
        batch: Integers,
        settings: tuple[float, ...] | None,
    ) -> float:
        tokens, labels = _select(tokens, batch), _select(labels, batch)
        valid, loss = _compiled_step()(
            self._memory.record, tokens, labels, settings is not None, settings or _NO_SETTINGS
        )
        if not valid:
            raise ValueError(self._first_fault(tokens, labels, batch))
        return float(loss)

    def _first_fault(self, tokens: Integers, labels: Integers, batch: Integers) -> str:
        positions, vocabulary = self._allowed.shape
        known = (tokens >= 0) & (tokens < vocabulary)
        misplaced = ~(known & self._allowed[np.arange(positions), np.where(known, tokens, 0)])
        if misplaced.any():
            n, p = np.argwhere(misplaced)[0]
            return f"token {tokens[n, p]} is not allowed at position {p} (sequence {batch[n]})"
        n, p = np.argwhere((labels < -1) | (labels >= vocabulary))[0]
        return (
            f"label {labels[n, p]} at position {p} (sequence {batch[n]}) "
            f"is neither -1 nor one of the {vocabulary} tokens"
        )
