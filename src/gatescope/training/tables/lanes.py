"""How many float32 numbers the kernel handles at once: 16 with AVX-512, and otherwise 8."""

import os

from llvmlite import binding

from gatescope.errors import unknown

WIDTHS = 8, 16
NARROW = min(WIDTHS)


def _lanes() -> int:
    """Either width runs on any processor, as LLVM splits vectors that its registers can't hold."""
    if not (asked := os.environ.get("GATESCOPE_LANES")):
        return 16 if binding.get_host_cpu_features().get("avx512f") else 8
    if asked not in (known := [str(width) for width in WIDTHS]):
        raise unknown("GATESCOPE_LANES", asked, known)
    return int(asked)


LANES = _lanes()


def padded(size: int) -> int:
    """Round up to one or more whole vectors, which is also whole blocks for transposing."""
    return (max(size, 1) + LANES - 1) & -LANES


def slot(size: int) -> int:
    """The columns that a head gets. Two narrow ones share a vector of 16 lanes."""
    return NARROW if size <= NARROW else padded(size)
