"""The clamps and position codes that the committed studies use do what they say."""

import pytest
import torch
from places import ROOT
from plain import interpret, random_model

import gatescope as gs
from gatescope.own_code import own_class

TASK = gs.ReferenceBack(trials=6)
SEES = {
    "OwnTrial": lambda asks, seen, trials, stored: seen == asks,
    "InputGate": lambda asks, seen, trials, stored: seen < asks and trials[seen][0] == "store",
    "OutputGate": lambda asks, seen, trials, stored: (
        seen < asks and trials[seen][1] == trials[asks][1]
    ),
    "BothGates": lambda asks, seen, trials, stored: (
        seen < asks and trials[seen][:2] == ["store", trials[asks][1]]
    ),
    "StoredTrial": lambda asks, seen, trials, stored: seen == stored,
}


@pytest.mark.parametrize("name", SEES)
def test_a_clamp_confines_its_layer_and_no_other(name):
    clamp = own_class(f"clamps.py:{name}", gs.Intervention, "clamp", ROOT / "studies")()
    model, tokens = random_model(TASK, init_scale=0.5), torch.tensor(TASK.sample(8).tokens).long()
    patterns = clamp.run(model, tokens, 0).attention
    for row, sequence in enumerate(tokens):
        words = [TASK.vocabulary[token] for token in sequence]
        trials = [words[first : first + 4] for first in range(0, len(words), 4)]
        for asks, (_, stored) in list(enumerate(interpret(" ".join(words))))[2:]:
            for head, pattern in patterns.items():
                attended = pattern[row, 4 * asks + 2].view(-1, 4).sum(1) > 1e-6
                free = not head.startswith(clamp.layer)
                assert attended.tolist() == [
                    seen <= asks if free else SEES[name](asks, seen, trials, stored)
                    for seen in range(len(trials))
                ]


def test_the_position_codes_are_sinusoids_in_the_order_that_they_name():
    waves = own_class("position_codes.py:Waves", gs.Architecture, "model", ROOT / "studies")
    first = {"epochs": 0, "sequences": 8, "track_pairs": 0, "progress": False}
    plain = gs.train(TASK, positions="sinusoidal", **first).model.weights
    orders = {}
    for shuffle in "", "trials", "positions":
        run = gs.train(TASK, model=waves(shuffle=shuffle), **first)
        assert list(run.runs["engine"]) == ["tables"]
        weights = dict(run.model.weights)
        same = weights.pop("pos_embed.W_pos")[:, None] == plain["pos_embed.W_pos"]
        orders[shuffle] = same.all(2).nonzero()[:, 1]
        assert sorted(orders[shuffle]) == list(range(TASK.context))
        assert all(torch.equal(each, plain[name]) for name, each in weights.items())
    whole_trials = {n: (x.view(-1, 4) % 4 == torch.arange(4)).all() for n, x in orders.items()}
    assert whole_trials == {"": True, "trials": True, "positions": False}
    assert (orders[""].diff() == 1).all() and (orders["trials"].diff() < 0).any()
    assert (orders["trials"].view(-1, 4).diff() == 1).all()
