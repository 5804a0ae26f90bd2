"""A compiled CPU training step for two-layer attention-only transformers.

Few (position, token) pairs can occur in a task, so whatever depends only on those pairs is put in
tables once per step. Layer 1 is computed at the scored positions only, and the backward pass is
written by hand. Nothing is approximated.

Start with `layout.py` for the names and `step.py` for the order of the stages. A sequence takes one
of two routes, `by_outputs.py` or `by_patterns.py`, which share everything else.
"""

from .kernel import Kernel, prepare, scratch_bytes

__all__ = ["Kernel", "prepare", "scratch_bytes"]
