"""The parts of a model that training can freeze, lesion or graft, and the weights of each."""

import re
from collections.abc import Collection, Iterator
from types import EllipsisType

import torch

from gatescope.errors import GatescopeError
from gatescope.models.kinds.transformer.architecture import Transformer
from gatescope.models.subject import Architecture, Weights
from gatescope.settings import check_choice
from gatescope.tasks import Task

_EMBEDDINGS = {"embed.W_E": ["embed", "tokens"], "pos_embed.W_pos": ["embed", "positions"]}


def part_names(key: str, given: object) -> tuple[str, ...]:
    """Names in a fixed order, from a list of them or from text such as "L0H1+embed"."""
    names = [given] if isinstance(given, str) else given
    if not (isinstance(names, list | tuple | set) and all(isinstance(n, str) for n in names)):
        raise GatescopeError(f'{key} takes names of parts, as in ["L0H1", "embed"], not {given!r}')
    return tuple(sorted(set(re.findall(r"[^+,\s]+", "+".join(names)))))


def masks(architecture: Architecture, task: Task, names: Collection[str]) -> Weights:
    """Which entries these parts have, in each weight in which they have any."""
    if not names:
        return {}
    shapes, found = architecture.shapes(task), Weights()
    owners = [(part, weight, at) for weight in shapes for part, at in _owners(architecture, weight)]
    known = sorted({part for part, _, _ in owners}, key=_shortest_first)
    for name in names:
        check_choice("part", name, known)
    for part, weight, at in owners:
        if part in names:
            found.setdefault(weight, torch.zeros(shapes[weight], dtype=torch.bool))[at] = True
    return found


def _owners(architecture: Architecture, weight: str) -> Iterator[tuple[str, int | EllipsisType]]:
    """Each part that has this weight, or one head's index of it."""
    yield weight, ...
    if not (block := re.fullmatch(r"blocks\.(\d+)\.(.+)", weight)):
        yield from ((name, ...) for name in _EMBEDDINGS.get(weight, [weight.partition(".")[0]]))
        return
    layer, rest = block.groups()
    yield f"L{layer}", ...
    if rest.startswith(("mlp.", "ln2.")):
        yield f"MLP{layer}", ...
    if isinstance(architecture, Transformer) and rest.startswith("attn."):
        side = rest[-1].lower()
        yield f"L{layer}.{side}", ...
        for head in range(0 if rest == "attn.b_O" else architecture.heads):  # the heads share it
            yield from ((f"L{layer}H{head}{suffix}", head) for suffix in ("", f".{side}"))


def _shortest_first(name: str) -> tuple[int, str]:
    return name.count("."), name
