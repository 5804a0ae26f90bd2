"""How many float32 numbers the kernel handles at once, on every processor.

A sum across lanes depends on how many there are, so one width is what makes every processor round
alike. LLVM splits a vector that a register can't hold.
"""

LANES = 16
NARROW = LANES // 2


def padded(size: int) -> int:
    """Round up to one or more whole vectors, which is also whole blocks for transposing."""
    return (max(size, 1) + LANES - 1) & -LANES


def slot(size: int) -> int:
    """The columns that a head gets. Two narrow ones share a vector."""
    return NARROW if size <= NARROW else padded(size)
