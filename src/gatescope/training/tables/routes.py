"""Which of two exact routes a sequence takes through the layers.

Its shapes decide, and never timings or the processor, since the routes round differently.
"""

from .lanes import slot

# The products of `by_patterns` are smaller and read more memory, so they are slower for the same
# arithmetic. There are also more of them, for each pair of heads.
_HANDICAP = 1.85
_PAIR_OF_HEADS = 2000  # multiply-adds
_USUAL_BATCH = 128
_MOST_CARRIED = 2**22  # numbers in the table; many heads would make it huge


def _late_columns(heads: int, head: int, logits: int) -> int:
    """Layer 1's keys, queries and values, and the direct logits."""
    return heads * (2 * head + min(head, logits)) + logits


def multiply_adds(
    by_patterns: bool, reaches: list[int], heads: int, head: int, logits: int
) -> float:
    """What a route adds to one sequence's forward pass.

    A reach is how many positions a scored one sees.
    """
    width, keys, late = heads * head, sum(reaches), _late_columns(heads, head, logits)
    if by_patterns:
        return heads * keys * late + heads**2 * sum(reach * (reach + 1) for reach in reaches)
    return width * (reaches[-1] * (reaches[-1] + 1) / 2 + len(reaches) * late + 2 * heads * keys)


def patterns_pay(positions: int, vocabulary: int, heads: int, d_head: int) -> bool:
    """Supposing that every fourth position is scored."""
    head, logits = slot(d_head), slot(vocabulary - 1)
    shape = list(range(min(3, positions), positions + 1, 4)), heads, head, logits
    carried = (positions + vocabulary) * heads * _late_columns(heads, head, logits)
    extra = _PAIR_OF_HEADS * heads**2 + carried * head / _USUAL_BATCH
    cost = _HANDICAP * multiply_adds(True, *shape) + extra
    return carried <= _MOST_CARRIED and cost < multiply_adds(False, *shape)
