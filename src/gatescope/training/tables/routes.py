"""Which of two exact routes a sequence takes through the layers. Its shapes decide, not timings."""

# The products of `by_patterns` are smaller, and so slower for the same arithmetic.
_HANDICAP = 1.35
_USUAL_BATCH = 256
_MOST_CARRIED = 2**20  # more numbers would leave the cache, and outweigh a small batch


def multiply_adds(
    by_patterns: bool, reaches: list[int], heads: int, width: int, logits: int
) -> float:
    """In one sequence's forward pass. A reach is how many positions a scored one sees."""
    queries, keys, scores = len(reaches), sum(reaches), reaches[-1] * (reaches[-1] + 1) / 2
    if by_patterns:
        per_key = (1 + 2 * heads) * width + 2 * heads * logits
        mixing = sum(reach * (reach + 1) / 2 for reach in reaches)
        return heads**2 * (scores * logits + mixing) + keys * per_key
    per_query = width * (2 * width + (1 + heads) * logits)
    return scores * width + queries * per_query + keys * (width + heads * (2 * width + logits))


def patterns_pay(positions: int, rows: int, heads: int, width: int, logits: int) -> bool:
    """Supposing that every fourth position is scored."""
    shape = list(range(min(3, positions), positions + 1, 4)), heads, width, logits
    carried = rows * (2 * width + (1 + heads) * logits)
    cost = _HANDICAP * (multiply_adds(True, *shape) + carried * width / _USUAL_BATCH)
    return heads * carried <= _MOST_CARRIED and cost < multiply_adds(False, *shape)
