"""Which of two exact routes a sequence takes through the layers. Its shapes decide, not timings."""

from .lanes import slot

# The products of `by_patterns` are smaller and read more memory, so they are slower for the same
# arithmetic.
_HANDICAP = 1.75
_USUAL_BATCH = 128
_MOST_CARRIED = 2**22  # numbers in the table; many heads would make it huge


def multiply_adds(
    by_patterns: bool, reaches: list[int], heads: int, head: int, logits: int
) -> float:
    """What a route adds to one sequence's forward pass.

    A reach is how many positions a scored one sees.
    """
    width, keys = heads * head, sum(reaches)
    late = 2 * width + logits + heads * min(head, logits)
    if by_patterns:
        return heads * keys * late + heads**2 * sum(reach * (reach + 1) for reach in reaches)
    return width * (reaches[-1] * (reaches[-1] + 1) / 2 + len(reaches) * late + 2 * heads * keys)


def patterns_pay(positions: int, vocabulary: int, heads: int, d_head: int) -> bool:
    """Supposing that every fourth position is scored."""
    head, logits = slot(d_head), slot(vocabulary - 1)
    shape = list(range(min(3, positions), positions + 1, 4)), heads, head, logits
    features, width = positions + vocabulary, heads * head
    late = 2 * width + logits + heads * min(head, logits)
    cost = _HANDICAP * multiply_adds(True, *shape) + features * width * late / _USUAL_BATCH
    fits = features * heads * late <= _MOST_CARRIED
    return fits and cost < multiply_adds(False, *shape)
