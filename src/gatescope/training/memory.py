"""How much of a batch is taken at once, so that a step's memory does not grow with the batch."""

from gatescope.models import Transformer
from gatescope.models.kinds.lstm import LSTM
from gatescope.models.kinds.ssm import SSM
from gatescope.models.subject import Structure
from gatescope.tasks import Task

# Constants rather than the free memory, so that the same command always sums in the same order.
_CPU_BYTES, _GPU_BYTES = 2**29, 2**32
MOST_SEQUENCE_BYTES = 2**32


def budget(device: str) -> int:
    return _CPU_BYTES if device == "cpu" else _GPU_BYTES


def sequence_bytes(model: Structure, task: Task) -> int:
    """Roughly what the backward pass keeps and makes; 0 for a model that we know nothing of."""
    if isinstance(model, Transformer):
        per_layer = model.heads * (task.context + 6 * model.d_head) + 4 * model.d_model
        per_layer += 3 * model.d_mlp + 3 * model.d_model * model.layer_norm
        inside = (model.layers + 2) * per_layer
    elif isinstance(model, LSTM):
        inside = 20 * model.d_model
    elif isinstance(model, SSM):
        inside = model.layers * (model.channels * (16 + 3 * model.d_state) + 4 * model.d_model)
    else:
        return 0
    return 4 * task.context * (inside + 4 * len(task.vocabulary))


def sequences_at_once(model: Structure, task: Task, device: str) -> int:
    return max(budget(device) // max(sequence_bytes(model, task), 1), 1)
