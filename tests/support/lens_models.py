"""TransformerLens's own models and files, and whether one of ours agrees with them."""

import json

import numpy as np
import safetensors.torch
import torch
from transformer_lens.model_bridge import TransformerBridge

NATIVE = {"n_layers": 2, "n_heads": 4, "d_model": 12, "d_head": 5, "n_ctx": 48, "d_vocab": 9}
NATIVE |= {"attn_only": True, "normalization_type": None, "seed": 0}


def native(**settings):
    """A model that TransformerLens made, with every weight and bias random."""
    bridge = TransformerBridge.boot_native(NATIVE | settings, device="cpu")
    generator = torch.Generator().manual_seed(0)
    for tensor in bridge.state_dict().values():
        tensor.normal_(0, 0.4, generator=generator)
    return bridge


def write(folder, config, state):
    (folder / "config.json").write_text(json.dumps(config, default=str))
    safetensors.torch.save_file(state, folder / "model.safetensors")
    return folder


def assert_agree(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
