"""Each option of an ordinary Transformer alone, and all together, with no trivial weight."""

import numpy as np
import torch

import gatescope as gs

TASK = gs.ReferenceBack(trials=3)
ALONE = {
    "layer_norm": {"layer_norm": True},
    "d_mlp": {"d_mlp": 7},
    "attention_bias": {"attention_bias": True},
    "start_token": {"start_token": True},
    "rotary": {"positions": "rotary"},
    "none": {"positions": "none"},
}
ALL = {key: value for each in ALONE.values() for key, value in each.items()}
OPTIONS = ALONE | {"all": ALL | {"positions": "rotary", "activation": "gelu_new"}}


def shaken(task=TASK, **settings):
    """A new model's biases are 0 and its norms' gains 1, which would hide mistakes."""
    architecture = gs.Transformer(**{"d_model": 10, "d_head": 6, **settings})
    rng = np.random.default_rng(0)
    weights = {
        name: torch.tensor(rng.normal(name.endswith(".w"), 0.4, shape), dtype=torch.float32)
        for name, shape in architecture.shapes(task).items()
    }
    return architecture.build(task, weights)
