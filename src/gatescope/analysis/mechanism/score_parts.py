"""A layer's attention scores, split exactly by what the query and the key are made of.

Given the earlier layers' patterns, the residual stream is linear in the embeddings. So it is a sum
of one part for each field of the task, and one for position. A token's part is its embedding less
its field's mean, which goes to position with the biases: position alone decides the field.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float
from torch import Tensor

from gatescope.errors import GatescopeError
from gatescope.models import TransformerModel
from gatescope.models.devices import as_ids, exact_products
from gatescope.patching.cuts import batches
from gatescope.patching.jobs import check_fit
from gatescope.settings import check_count
from gatescope.tasks import Task, Trials
from gatescope.waiting import Steps

POSITION = "position"


class Split(NamedTuple):
    """Of each target's query. Scores of later positions are there, but get no attention."""

    parts: Float[np.ndarray, "target head position query_part key_part"]
    attention: Float[np.ndarray, "target head position"]


def part_names(task: Task) -> list[str]:
    return [*task.fields, POSITION + "_in_sequence" * (POSITION in task.fields)]


@torch.no_grad()
@exact_products()
def split_scores(model: TransformerModel, scoring: int, trials: Trials) -> Split:
    used, row = np.unique(trials.sequence, return_inverse=True)
    tokens = as_ids(trials.tokens[used], model.device)
    patterns = model.run(tokens, record={"attention"}).attention
    stream = _embedded(model, tokens)
    for layer in range(scoring):
        pattern = torch.stack([patterns[head] for head in model.layer_heads(layer)], 1)
        mixed = torch.einsum("bhpj,bhjce->bhpce", pattern, _project(model, layer, "V", stream))
        stream = stream + torch.einsum("bhpce,hed->bpcd", mixed, model.weight(layer, "W_O"))
        stream[:, :, -1] += model.bias(layer, "O")
    q, k = (_project(model, scoring, side, stream) for side in "QK")
    query = trials.query
    parts = torch.einsum("thae,thjbe->thjab", q[row, :, query], k[row])
    attention = torch.stack([patterns[head][row, query] for head in model.layer_heads(scoring)], 1)
    return Split(
        parts.cpu().numpy() / math.sqrt(model.architecture.d_head), attention.cpu().numpy()
    )


def score_table(model: TransformerModel, layer: int | None, trials: Trials) -> pd.DataFrame:
    """A row per target, head and token up to the query, with a column `QUERY*KEY` for each part."""
    check_fit(model, trials)
    if not len(trials):
        raise GatescopeError("there is no sequence to split the scores of")
    last = model.architecture.layers - 1
    layer = last if layer is None else layer
    check_count("layer", layer, 0, last)
    names, tables = part_names(model.task), []
    for rows in Steps(list(batches(model, trials)), "Splitting scores"):
        some = trials.select(rows)
        parts, attention = split_scores(model, layer, some)
        seen = np.arange(attention.shape[2]) <= some.query[:, None, None]
        target, head, position = np.nonzero(np.broadcast_to(seen, attention.shape))
        flat = parts[target, head, position].reshape(len(target), -1)
        columns = {
            "sequence": some.sequence[target],
            "trial": some.trial[target],
            "head": np.array(model.layer_heads(layer))[head],
            "position": position,
            "token": model.task.words(some.tokens[some.sequence[target], position]),
            "attention": attention[target, head, position],
            "score": flat.sum(1),
        }
        labels = [f"{query}*{key}" for query in names for key in names]
        tables.append(pd.DataFrame(columns | dict(zip(labels, flat.T, strict=True))))
    return pd.concat(tables, ignore_index=True)


def _embedded(model: TransformerModel, tokens: Tensor) -> Float[Tensor, "batch position part d"]:
    task, embeddings = model.task, model.weights["embed.W_E"]
    position = torch.arange(tokens.shape[1], device=tokens.device)
    field = position % task.width
    means = torch.stack(
        [embeddings[task.ids(each).tolist()].mean(0) for each in task.fields.values()]
    )
    stream = embeddings.new_zeros(*tokens.shape, task.width + 1, embeddings.shape[1])
    stream[:, position, field] = embeddings[tokens] - means[field]
    stream[:, :, -1] = model.weights["pos_embed.W_pos"][position] + means[field]
    return stream


def _project(
    model: TransformerModel, layer: int, side: str, stream: Tensor
) -> Float[Tensor, "batch head position part d_head"]:
    projected = torch.einsum("bpcd,hde->bhpce", stream, model.weight(layer, f"W_{side}"))
    projected[:, :, :, -1] += model.bias(layer, side)[:, None]
    return projected
