"""A model with biases, which training never gives."""

import numpy as np
import torch

import gatescope as gs


def biased(task, layers, seed=0):
    architecture = gs.Transformer(layers=layers, d_model=8, init_scale=2)
    rng = np.random.default_rng(seed)
    weights = architecture.initial_weights(task, rng)
    for name, shape in architecture.optional_shapes().items():
        weights[name] = torch.tensor(rng.normal(0, 0.5, shape))
    return architecture.build(task, weights).to(torch.float64)
