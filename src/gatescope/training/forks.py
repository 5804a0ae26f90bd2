"""Advancing a run that may be a fork, whose first steps are its parent's."""

from collections.abc import Sequence

import numpy as np

from gatescope.training.choice import choose_engine
from gatescope.training.engine import Engine
from gatescope.training.spec import RunSpec, State


def advance(
    engine: Engine, specs: Sequence[RunSpec], states: Sequence[State], count: int
) -> list[tuple[State, np.ndarray]]:
    """As `Engine.advance`. Steps before a fork are taken with its parent's settings and engine."""
    fork = specs[0].fork
    if fork is None or (shared := min(fork.step - states[0].step, count)) < 0:
        return engine.advance(specs, states, count)
    before = [(state, np.empty(0)) for state in states]
    if shared:
        parents = [spec.fork.parent for spec in specs if spec.fork]
        theirs = choose_engine(fork.parent, fork.engine, engine.device)
        before = advance(theirs, parents, states, shared)
    if shared == count:
        return before
    begun = [spec.operated_on(state) for spec, (state, _) in zip(specs, before, strict=True)]
    after = engine.advance(specs, begun, count - shared)
    return [
        (state, np.append(early, late))
        for (_, early), (state, late) in zip(before, after, strict=True)
    ]
