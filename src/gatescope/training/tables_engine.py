"""The fast CPU engine: the compiled kernel behind the Engine interface."""

from functools import lru_cache
from typing import TYPE_CHECKING, cast

import numpy as np

from gatescope.models import Transformer, Weights
from gatescope.tasks import Task
from gatescope.training.engine import SerialEngine
from gatescope.training.spec import BETAS, EPSILON, RunSpec, State

if TYPE_CHECKING:
    from gatescope.training.tables import Kernel, Shape

MOST_SCRATCH_BYTES = 2**30


class TablesEngine(SerialEngine):
    """The compiler is imported on first use, since commands that don't train never need it."""

    name = "tables"

    def refuses(self, spec: RunSpec) -> str | None:
        model = cast(Transformer, spec.architecture)
        if self.device != "cpu":
            return "it runs on the CPU only"
        if reason := model.unlike_plain() or (
            model.layers != 2 and f"the model has {model.layers}"
        ):
            return f"it trains plain two-layer Transformers only, and {reason}"
        needed = scratch_bytes(spec.task, model)
        if needed > MOST_SCRATCH_BYTES:
            return f"its tables would take {needed >> 20:,} MB"
        return None

    def prepare(self) -> None:
        from gatescope.training.tables import prepare

        prepare()

    def _advance(self, spec: RunSpec, state: State, count: int) -> tuple[State, np.ndarray]:
        steps = range(state.step, state.step + count)
        after = state.copy(steps.stop)
        tokens, labels = spec.data()
        losses = _kernel(spec.task, spec.architecture).train(
            _arrays(after.weights),
            _arrays(after.first_moments),
            _arrays(after.second_moments),
            step=state.step,
            tokens=tokens,
            labels=labels,
            batches=spec.batches(steps),
            rates=spec.training.rates(steps),
            betas=BETAS,
            eps=EPSILON,
            weight_decay=spec.training.weight_decay,
            frozen=spec.frozen(),
        )
        return after, losses


def scratch_bytes(task: Task, model: Transformer) -> int:
    from gatescope.training.tables import scratch_bytes

    return scratch_bytes(_shape(task, model))


def _shape(task: Task, model: Transformer) -> "Shape":
    from gatescope.training.tables import Shape

    return Shape(task.context, len(task.vocabulary), model.heads, model.d_model, model.d_head)


@lru_cache(maxsize=1)
def _kernel(task: Task, model: Transformer) -> "Kernel":
    from gatescope.training.tables import Kernel

    return Kernel(_shape(task, model))


def _arrays(tensors: Weights) -> dict[str, np.ndarray]:
    return {name: tensor.numpy() for name, tensor in tensors.items()}
