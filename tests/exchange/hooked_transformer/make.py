"""Writes the two folders beside it. It needs transformer-lens 2.16.1: version 4 lacks this class.

Each has an untrained model with every option, and its logits for ids that begin with start token 0.
"""

import json
from pathlib import Path

import torch
from safetensors.torch import save_file
from transformer_lens import HookedTransformer

SIZES = {"n_layers": 2, "n_heads": 2, "d_model": 6, "d_head": 4, "d_mlp": 5, "d_vocab": 10}
SHARED = SIZES | {"n_ctx": 21, "positional_embedding_type": "rotary", "seed": 0}
MODELS = {
    "halves": {"act_fn": "gelu", "normalization_type": "LN"},
    "adjacent": {"act_fn": "relu", "normalization_type": "LNPre", "rotary_adjacent_pairs": True},
}

torch.set_grad_enabled(False)
for name, settings in MODELS.items():
    model, folder = HookedTransformer(SHARED | settings), Path(__file__).parent / name
    for weight in model.parameters():
        weight.normal_(0, 0.6)
    ids = torch.nn.functional.pad(torch.randint(1, 10, (2, 20)), (1, 0))
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(model.cfg.to_dict(), default=str) + "\n")
    save_file(model.state_dict(), folder / "model.safetensors")
    save_file({"ids": ids, "logits": model(ids)}, folder / "run.safetensors")
