"""The fast CPU engine: the compiled kernel behind the Engine interface."""

from functools import lru_cache
from typing import cast

import numpy as np

from gatescope.models import Transformer
from gatescope.tasks import Task
from gatescope.training.engine import Engine
from gatescope.training.spec import BETAS, EPSILON, RunSpec, State
from gatescope.training.tables import Kernel, Sizes, prepare, scratch_bytes

MOST_SCRATCH_BYTES = 2**30


class TablesEngine(Engine):
    name = "tables"

    def refuses(self, spec: RunSpec) -> str | None:
        model = cast(Transformer, spec.architecture)
        if self.device != "cpu":
            return "it runs on the CPU only"
        if reason := model.unlike_plain() or (
            model.layers != 2 and f"the model has {model.layers}"
        ):
            return f"it trains plain two-layer Transformers only, and {reason}"
        needed = scratch_bytes(sizes_of(spec.task, model))
        if needed > MOST_SCRATCH_BYTES:
            return f"its tables would take {needed >> 20:,} MB"
        return None

    def prepare(self) -> None:
        prepare()

    def _train(self, spec: RunSpec, state: State, steps: range) -> np.ndarray:
        settings = [
            (rate, *BETAS, EPSILON, spec.training.weight_decay, step + 1)
            for step, rate in zip(steps, spec.training.rates(steps), strict=True)
        ]
        kernel, batches = _kernel(spec.task, spec.architecture), spec.batches(steps)
        frozen = {name: mask.numpy() for name, mask in spec.frozen().items()}
        return kernel.train(state.arrays(), spec.data(), batches, settings, frozen)


def sizes_of(task: Task, model: Transformer) -> Sizes:
    """The kernel's sizes for this model. NumPy's small integers would overflow in them."""
    shape = task.context, len(task.vocabulary), model.heads, model.d_model, model.d_head
    return Sizes(*map(int, shape))


@lru_cache(maxsize=1)
def _kernel(task: Task, model: Transformer) -> Kernel:
    return Kernel(sizes_of(task, model))
