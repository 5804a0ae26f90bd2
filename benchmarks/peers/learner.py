"""The training loop that all the peers share: a run's own batches and rates, and fused AdamW."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from gatescope.tasks import ReferenceBack, Task
from gatescope.training import RunSpec
from gatescope.training.spec import BETAS, EPSILON


def scored_positions(task: Task) -> slice:
    """The peers may rely on these being the same in every sequence."""
    assert isinstance(task, ReferenceBack)
    return slice((task.registers + 1) * task.width - 2, None, task.width)


class Learner:
    """Trains a module that maps tokens to logits at the scored positions."""

    def __init__(self, spec: RunSpec, module: nn.Module, *, compiled: bool = False) -> None:
        self._spec, self._step = spec, 0
        tokens, labels = spec.data()
        # Nothing is predicted from the last token, so the peers are spared it.
        self._tokens = torch.as_tensor(tokens[:, :-1])
        self._labels = torch.as_tensor(labels[:, scored_positions(spec.task)])
        self._optimiser = torch.optim.AdamW(
            [each for each in module.parameters() if each.requires_grad],
            betas=BETAS,
            eps=EPSILON,
            weight_decay=spec.training.weight_decay,
            fused=True,
        )

        def loss(tokens: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
            return cross_entropy(module(tokens).flatten(0, 1), labels.flatten())

        self._loss = torch.compile(loss, dynamic=False, fullgraph=True) if compiled else loss

    def advance(self, count: int) -> np.ndarray:
        """Take some steps, and return their losses."""
        steps, losses = range(self._step, self._step + count), []
        for rows, rate in zip(
            self._spec.batches(steps), self._spec.training.rates(steps), strict=True
        ):
            self._optimiser.param_groups[0]["lr"] = float(rate)
            self._optimiser.zero_grad()
            loss = self._loss(self._tokens[rows].long(), self._labels[rows].long())
            loss.backward()
            self._optimiser.step()
            losses.append(loss.item())
        self._step = steps.stop
        return np.array(losses)
