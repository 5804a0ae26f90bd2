"""The kernel as Python sees it: checks, and copies in and out of the workspace."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

from .layout import Array, Batch, Settings, Sizes
from .memory import Memory, Places

Tensors = Mapping[str, Array]

# Small batches are fetched and checked together, as NumPy costs more by the call than by the token.
_FETCHED_SEQUENCES = 1024


def prepare() -> Callable[..., float]:
    """Compile `step.take_step`, or load it from the cache. Otherwise the first step does so."""
    from .compiler import compiled  # importing Numba is slow, and many callers never train

    return compiled().entry_point


class Kernel:
    """Trains two-layer attention-only transformers of one shape, on one thread.

    Weights are float32 arrays with a model file's names. Tokens and labels are int16
    `[sequences, positions]`, and `labels[n, p]` is the token to predict from position `p`, or -1.
    The loss is the mean cross-entropy over a batch's scored positions, or 0 if it has none.

    Nothing carries over from one call to the next, but two threads must not share a kernel. Nor may
    it be copied, since its workspace is full of addresses.
    """

    def __init__(self, sizes: Sizes) -> None:
        self._sizes, self._memory = sizes, Memory(sizes)

    def train(
        self,
        state: Sequence[Tensors],
        data: tuple[Batch, Batch],
        batches: Sequence[np.ndarray],
        settings: Iterable[Settings],
        frozen: Mapping[str, np.ndarray],
    ) -> np.ndarray:
        """Take one AdamW step for each batch of sequence numbers, and return the steps' losses.

        `data` is the tokens and their labels, and `state` the weights and both moments. These are
        updated in place, but for the entries that `frozen` marks, and only once every step is done.
        """
        memory, places = self._memory, self._memory.places
        if unknown := sorted(frozen.keys() - places.keys()):
            raise ValueError(f"frozen names tensors that do not exist: {unknown}")
        reached = memory.reset(frozen)
        for given, flat in zip(state, memory.state, strict=True):
            _copy_in(given, flat, places)
        held = [(flat, flat[reached]) for flat in memory.state if len(reached)]

        take_step, losses = prepare(), []
        for (tokens, labels), adamw in zip(self._fetch(data, batches), settings, strict=True):
            share = 1 / max(int(np.count_nonzero(labels >= 0)), 1)
            losses.append(take_step(memory.address, tokens, labels, share, adamw))
            for flat, values in held:
                flat[reached] = values

        for given, flat in zip(state, memory.state, strict=True):
            for name in places:
                given[name][...] = flat[places[name]]
        return np.array(losses)

    def _fetch(
        self, data: tuple[Batch, Batch], batches: Sequence[np.ndarray]
    ) -> Iterator[tuple[Batch, Batch]]:
        """The tokens and labels of each batch, checked."""
        together = 1 + _FETCHED_SEQUENCES // max([1, *map(len, batches)])
        for first in range(0, len(batches), together):
            group = batches[first : first + together]
            numbers = np.concatenate(group)
            tokens = self._select("token", data[0], numbers, least=0)
            labels = self._select("label", data[1], numbers, least=-1)
            for start, end in itertools.pairwise([0, *itertools.accumulate(map(len, group))]):
                yield tokens[start:end], labels[start:end]

    def _select(self, what: str, data: Batch, numbers: np.ndarray, least: int) -> Batch:
        """Copy some rows, and refuse any that would lead compiled code outside its tables."""
        positions, most = self._sizes.positions, self._sizes.vocabulary - 1
        if data.dtype != np.int16 or data.shape[1:] != (positions,):
            raise ValueError(
                f"{what}s must be int16, {positions} to a sequence, not {data.dtype} {data.shape}"
            )
        rows = data.take(numbers, axis=0)
        if rows.min(initial=0) < least or rows.max(initial=0) > most:
            n, p = np.argwhere((rows < least) | (rows > most))[0]
            raise ValueError(
                f"{what} {rows[n, p]} at position {p} (sequence {numbers[n]}) "
                f"is not from {least} to {most}"
            )
        return rows


def _copy_in(given: Tensors, flat: Array, places: Mapping[str, Places]) -> None:
    if odd := sorted(given.keys() ^ places.keys()):
        raise ValueError(
            f"the model and the kernel must have the same tensors, but one lacks {odd}"
        )
    for name, place in places.items():
        tensor = given[name]
        if tensor.shape != place.shape or tensor.dtype != np.float32:
            raise ValueError(
                f"{name} must be float32 {place.shape}, not {tensor.dtype} {tensor.shape}"
            )
        flat[place] = tensor
