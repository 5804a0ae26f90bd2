"""How much arithmetic a training sequence needs, and how fast this machine can do arithmetic."""

from functools import partial

import numpy as np
import torch

from benchmarks.peers.learner import scored_positions
from benchmarks.timing import Size, interleave
from gatescope.models import Transformer
from gatescope.tasks import Task


def multiply_adds(task: Task, model: Transformer) -> int:
    """In the tables kernel's products for one sequence, forward and backward.

    Padding, masked entries, softmaxes and the tables that a whole batch shares are not counted.
    """
    reaches = range(1, task.context)[scored_positions(task)]
    width, vocabulary = model.heads * model.d_head, len(task.vocabulary)
    layer0 = sum(range(1, reaches[-1] + 1)) * width
    per_query = width * (2 * width + (1 + model.heads) * vocabulary)
    per_key = width + model.heads * (2 * width + vocabulary)
    # A product's backward pass is two products of its own size.
    return 3 * (layer0 + len(reaches) * per_query + sum(reaches) * per_key)


def sgemm_rate(size: Size) -> float:
    """The best GFLOP/s of PyTorch and NumPy, since either's BLAS may be set up badly."""
    side = 128 if size.tiny else 1024
    a, b, c = np.random.default_rng(0).random((3, side, side), dtype=np.float32)
    calls = {
        "numpy": partial(np.matmul, a, b, out=c),
        "torch": partial(
            torch.mm, torch.from_numpy(a), torch.from_numpy(b), out=torch.from_numpy(c)
        ),
    }
    return 2 * side**3 / min(map(min, interleave(calls, size.rounds).values())) / 1e9
