"""The runs that several sections measure: the default one, and those with a pool of symbols."""

from dataclasses import replace

from benchmarks.timing import Size
from gatescope.models import Transformer
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec

_WIDE, _BATCH_WHEN_WIDE = 128, 128  # the paper's probable setting


def default_run(size: Size) -> RunSpec:
    return RunSpec(ReferenceBack(), Transformer(), size.training, seed=0)


def pool_runs(size: Size) -> dict[str, RunSpec]:
    """A run for each width, from the narrowest, under its name in the tables."""
    runs = {}
    for width in size.widths:
        batch = _BATCH_WHEN_WIDE if width == _WIDE else size.training.batch_size
        training = replace(size.training, batch_size=batch)
        spec = RunSpec(ReferenceBack(pool=50), Transformer(d_model=width), training, seed=0)
        runs[f"a pool of 50 at d_model {width}"] = spec
    return runs
