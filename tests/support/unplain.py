"""Transformers that differ from the paper's in one way, and the reason that each should give."""

import numpy as np
import torch
from options import OPTIONS, TASK, shaken

import gatescope as gs

PLAIN = {
    "layers": 3,
    "heads": 1,
    "d_model": 7,
    "d_head": 3,
    "positions": "sinusoidal",
    "init_scale": 1.0,
}
SETTINGS = {name: {name: value} for name, value in PLAIN.items()} | OPTIONS


def model_with(option, task=TASK):
    if option != "ssm":
        return shaken(task, **SETTINGS[option]).to(torch.float64)
    ssm = gs.SSM(layers=2, d_model=6)
    return ssm.build(task, ssm.initial_weights(task, np.random.default_rng(0))).to(torch.float64)


def reason_for(option):
    """A refusal names the first option that is set."""
    if option == "ssm":
        return "kind 'ssm'"
    name, value = next(iter(OPTIONS["rotary" if option == "all" else option].items()))
    return f"{name} = {value!r}"
