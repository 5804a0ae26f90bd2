"""Which column of the affinity table each row has when it is the key.

Looking up a pattern one number at a time is slow. So the first allowed tokens of eight neighbouring
positions stand side by side in the table, as do the second, and so on. One masked load, a *pick*,
then fetches all of a sequence's keys among those eight that have the same rank, and eight keys of
the default task take two or three picks. Where a few positions allow many tokens, the higher ranks
slide into one another's gaps, so that the table stays small.
"""

import numpy as np
from numpy.typing import NDArray

_LANES = 8

# Adding into overlapping vectors stalls the processor, so the first few ranks do not slide.
_ALIGNED_RANKS = 6


def assign_columns(allowed: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each row: its column, and the last column of its group of eight positions."""
    columns: list[int] = []
    reaches: list[int] = []
    start = 0
    for first in range(0, len(allowed), _LANES):
        counts = allowed[first : first + _LANES].sum(axis=1).tolist()
        offsets, taken, offset = [], 0, 0  # `taken` and `lanes` are sets of bits
        for rank in range(max(counts)):
            lanes = sum(1 << lane for lane, count in enumerate(counts) if count > rank)
            while lanes << offset & taken or (offset % _LANES and rank < _ALIGNED_RANKS):
                offset += 1
            taken |= lanes << offset
            offsets.append(start + offset)
        columns += [at + lane for lane, count in enumerate(counts) for at in offsets[:count]]
        start += -(-taken.bit_length() // _LANES) * _LANES
        reaches += [start - 1] * sum(counts)
    return np.array(columns, np.int64), np.array(reaches, np.int64)
