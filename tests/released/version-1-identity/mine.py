"""The user's classes that the files beside it were made with."""

from dataclasses import dataclass

import torch

import gatescope as gs


@dataclass(frozen=True)
class Inverted(gs.ReferenceBack):
    def step(self, state, trial):
        after, outcome = super().step(state, trial)
        answer = {"same": "diff", "diff": "same"}.get(outcome.answer)
        return after, outcome._replace(answer=answer)


@dataclass(frozen=True)
class Bigram(gs.Architecture):
    kind = "bigram"

    def initial_weights(self, task, rng):
        return {"next": torch.tensor(rng.normal(size=[len(task.vocabulary)] * 2)).float()}

    def build(self, task, weights):
        return BigramModel(self, task, weights)


class BigramModel(gs.Subject):
    def senders(self):
        return {}

    def receivers(self):
        return {}

    def gates(self):
        return {}

    def run(self, tokens, changes=None, record=()):
        return gs.Trace(self.weights["next"][tokens])
