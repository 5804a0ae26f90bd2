"""A whole run of a language model, with the task's words as its positions.

It is what `check_subject` runs, and what the fast patches are tested against.
"""

import math
from collections.abc import Collection, Mapping

import torch
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.language.decoder import Decoder
from gatescope.language.fewshot import FewShot
from gatescope.language.pieces import PADDING
from gatescope.models import Trace

MOST_NUMBERS = 2**29


def trace(
    decoder: Decoder,
    script: FewShot,
    tokens: Tensor,
    changes: Mapping[str, Tensor],
    record: Collection[str],
) -> Trace:
    shape, task, device = decoder.shape, script.task, decoder.device
    words = tokens.cpu().numpy()
    filled = torch.tensor(script.slots(words) != PADDING, device=device)
    _check_size(decoder, filled, len(record))
    ids, owners = (torch.tensor(each, device=device) for each in script.spell(words))
    owned = owners[:, :, None] == torch.arange(tokens.shape[1], device=device)
    rows, last = torch.arange(len(ids), device=device)[:, None], filled.sum(2).cumsum(1) - 1

    def by_piece(by_word: Tensor) -> Tensor:
        spread = by_word.new_zeros((*ids.shape, shape.d_model))
        spread[owners != PADDING] = by_word.unflatten(2, (filled.shape[2], -1))[filled]
        return spread

    def by_word(by_piece: Tensor) -> Tensor:
        gathered = by_piece.new_zeros((*filled.shape, shape.d_model))
        gathered[filled] = by_piece[owners != PADDING]
        return gathered.flatten(2)

    changes = {name: by_piece(change) for name, change in changes.items()}
    run = decoder.run(ids, changes, attention="attention" in record)
    output = run.residual[shape.layers][rows, last]
    logits = output.new_full((*tokens.shape, len(task.vocabulary)), -math.inf)
    answers = torch.tensor(script.answer_pieces, device=device)
    logits[..., task.answer_ids.tolist()] = decoder.logits(output, answers)
    attention = {
        head: pattern[rows, last, index] @ owned.to(pattern.dtype)
        for layer, pattern in run.patterns.items()
        for index, head in enumerate(shape.layer_heads(layer))
    }
    sent = {name: by_word(decoder.sent(run, [name])) for name in record if name != "attention"}
    return Trace(logits, sent, attention)


def _check_size(decoder: Decoder, filled: Tensor, recorded: int) -> None:
    shape = decoder.shape
    scores = shape.heads * (3 * decoder.offset + shape.layers * filled[0].numel())
    numbers = filled.numel() * ((5 * shape.layers + recorded) * shape.d_model + scores)
    if numbers > MOST_NUMBERS:
        raise GatescopeError(
            f"a whole run of {len(filled):,} sequences through {shape.name} would hold "
            f"{numbers:,} numbers, and the limit is {MOST_NUMBERS:,}: use fewer, or use audit, "
            "predict or patch, which work in batches"
        )
