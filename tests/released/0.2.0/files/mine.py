"""The user's classes that the files beside it were made with."""

from dataclasses import dataclass

import pandas as pd
import torch

import gatescope as gs


@dataclass(frozen=True)
class LastLetter(gs.Task):
    """At each `?`, say whether the last letter was an A."""

    trials: int = 6

    name = "last-letter"
    fields = {"stimulus": ("A", "B", "-", "?"), "answer": ("yes", "no")}  # noqa: RUF012

    @property
    def length(self):
        return self.trials

    def start(self):
        return None

    def odds(self, state, index, field, drawn):
        if field == "answer":
            return {"no": 1}
        if index == 0:
            return {"A": 1, "B": 1}
        return {"?": 1} if index == self.trials - 1 else None

    def step(self, state, trial):
        if trial[0] in "AB":
            return trial[0], gs.Outcome(writes="letter")
        if trial[0] == "?" and state:
            return state, gs.Outcome("yes" if state == "A" else "no", reads="letter")
        return state, gs.Outcome()


@dataclass(frozen=True)
class Sum(gs.Architecture):
    width: int = 2
    kind = "sum"

    def initial_weights(self, task, rng):
        tokens = len(task.vocabulary)
        shapes = {"embed": (tokens, self.width), "out": (self.width, tokens)}
        return {name: torch.tensor(rng.normal(size=s)).float() for name, s in shapes.items()}

    def build(self, task, weights):
        return SumModel(self, task, weights)


class SumModel(gs.Subject):
    def senders(self):
        return {}

    def receivers(self):
        return {}

    def gates(self):
        return {}

    def run(self, tokens, changes=None, record=()):
        return gs.Trace(self.weights["embed"][tokens].cumsum(1) @ self.weights["out"])


class Norms(gs.Analysis):
    name = "norms"

    def measure(self, run):
        weights = run.model.weights
        norms = [weight.norm().item() for weight in weights.values()]
        return pd.DataFrame({"weight": list(weights), "norm": norms})


class EmbeddingSize(gs.Measure):
    def measure(self, model):
        return {"embedding": model.weights["embed.W_E"].norm().item()}
