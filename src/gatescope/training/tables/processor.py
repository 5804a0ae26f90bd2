"""The processor that Numba compiles for: the host, unless `NUMBA_CPU_FEATURES` says otherwise.

It decides how work is cut into tiles, and never the order of a sum.
"""

from numba.core.registry import cpu_target

TARGET = cpu_target.target_context.codegen().magic_tuple()
_TRIPLE, _FEATURES = TARGET[0], TARGET[2].split(",")

X86 = _TRIPLE.startswith("x86_64")
ARM = _TRIPLE.startswith(("aarch64", "arm64"))

# Whether one instruction multiplies and adds with one rounding. Imitating it would be far too slow.
FUSES = ARM or "+fma" in _FEATURES

# The lanes of a register, and the tallest tile whose sums fit in registers beside their factors:
# for a narrow vector, for one whole vector, for two, and so on.
TALLEST: tuple[int, ...]
if "+avx512f" in _FEATURES:  # 32 registers
    REGISTER_LANES, TALLEST = 16, (12, 12, 12, 8, 6)
elif "+avx" in _FEATURES:  # 16
    REGISTER_LANES, TALLEST = 8, (12, 6)
elif ARM:  # 32
    REGISTER_LANES, TALLEST = 4, (12, 6)
else:
    REGISTER_LANES, TALLEST = 4, (4, 2)

WIDEST = len(TALLEST) - 1
