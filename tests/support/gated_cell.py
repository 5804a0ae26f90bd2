"""A kind of model of a user's own, written with public names alone."""

from dataclasses import dataclass

import torch

import gatescope as gs


@dataclass(frozen=True)
class GatedCell(gs.Architecture):
    width: int = 8
    kind = "gated-cell"

    def initial_weights(self, task, rng):
        tokens, width = len(task.vocabulary), self.width
        shapes = {"embed": (tokens, width), "gate": (width, 1), "out": (width, tokens)}
        return {name: torch.tensor(rng.normal(0, 0.5, s)).float() for name, s in shapes.items()}

    def build(self, task, weights):
        return GatedCellModel(self, task, weights)


class GatedCellModel(gs.Subject):
    """Each token sets the gate through which the next one enters memory."""

    def senders(self):
        return {"embed": gs.Site(0, ("embed",))}

    def receivers(self):
        return {name: gs.Site(1, (name,)) for name in ("gate", "content")}

    def gates(self):
        return {"cell": {"write": gs.Route(("embed",), ("gate",))}}

    def run(self, tokens, changes=None, record=()):
        changes, embedded = changes or {}, self.weights["embed"][tokens]
        gates = torch.sigmoid((embedded + changes.get("gate", 0)) @ self.weights["gate"])
        content = embedded + changes.get("content", 0)
        memory = [torch.zeros_like(content[:, 0])]
        for position in range(1, tokens.shape[1]):
            memory.append(torch.lerp(memory[-1], content[:, position], gates[:, position - 1]))
        return gs.Trace(torch.stack(memory, 1) @ self.weights["out"], {"embed": embedded})
