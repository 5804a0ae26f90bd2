"""The runs that several sections measure: the default one, and those with a pool of symbols."""

from dataclasses import replace

from benchmarks.timing import Size
from gatescope.models import Transformer
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec

POOL = 50
_WIDE = 128


def default_run(size: Size) -> RunSpec:
    return RunSpec(ReferenceBack(), Transformer(), size.training, seed=0)


def run_of(size: Size, pool: int, width: int) -> RunSpec:
    """With a pool, the widest model has the batch and the rate of the preset `pool`."""
    training = size.training
    if pool and width == _WIDE:
        training = replace(training, batch_size=128, lr=0.001)
    return RunSpec(ReferenceBack(pool=pool), Transformer(d_model=width), training, seed=0)


def pool_runs(size: Size) -> dict[str, RunSpec]:
    """A run for each width, from the narrowest, under its name in the tables."""
    return {f"a pool of {POOL} at d_model {w}": run_of(size, POOL, w) for w in size.widths}
