"""How much arithmetic a training sequence needs, and how fast this machine can do arithmetic."""

from functools import partial

import numpy as np
import torch

from benchmarks.peers.learner import scored_positions
from benchmarks.timing import Size, interleave
from gatescope.models import Transformer
from gatescope.tasks import Task
from gatescope.training.tables import routes


def multiply_adds(task: Task, model: Transformer) -> float:
    """In the tables kernel's products for one sequence, forward and backward.

    Padding, masked entries, softmaxes and the tables that a whole batch shares are not counted.
    """
    reaches = list(range(1, task.context)[scored_positions(task)])
    tokens, heads, head = len(task.vocabulary), model.heads, model.d_head
    route = routes.patterns_pay(task.context, tokens, heads, head)
    values = min(head, tokens - 1)
    shared = sum(reaches) * heads * (head + values)
    if values < tokens - 1:  # the unembedding is not folded into the values
        shared += len(reaches) * heads * head * (tokens - 1)
    # A product's backward pass is two products of its own size.
    return 3 * (shared + routes.multiply_adds(route, reaches, heads, head, tokens - 1))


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
