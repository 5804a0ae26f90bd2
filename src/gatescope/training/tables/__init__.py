"""A compiled CPU training step for two-layer attention-only transformers.

What a sequence holds at a position is a position's row plus a token's, so every linear reading of
the two is put in small tables once per step. Layer 1 is computed at the scored positions only, and
the backward pass is written by hand. Nothing is approximated.

AVX2, AVX-512 and NEON give the same bits: see `lanes.py` and `processor.py`. So nothing that
reaches the weights may call the system's maths library, or sum in an order that depends on a tile.

Start with `layout.py` for the names, and `step.py` and `sequence.py` for the order of the stages. A
sequence takes one of two routes, `by_outputs.py` or `by_patterns.py`, which share everything else.
"""

from .kernel import Kernel, prepare
from .layout import Sizes
from .memory import scratch_bytes
