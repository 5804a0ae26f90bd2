"""What the built-in subjects make of the names that `run` and `without` are given."""

import numpy as np
import pytest
import torch

import gatescope as gs
from gatescope.models import TransformerModel

TASK = gs.ReferenceBack(trials=4)
TOKENS = torch.tensor(TASK.sample(6).tokens).long()
KINDS = [gs.Transformer(), gs.LSTM(), gs.PBWMLike(), gs.SSM(layers=2)]
KINDS.append(gs.Transformer(layer_norm=True, d_mlp=4, start_token=True))


def built(kind):
    rng = np.random.default_rng(0)
    weights = {n: torch.tensor(rng.normal(0, 0.3, s)).float() for n, s in kind.shapes(TASK).items()}
    return kind.build(TASK, weights)


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.kind)
def test_every_receiver_is_heard_as_its_parts(kind):
    model = built(kind)
    sender = next(iter(model.senders()))
    clean = model.run(TOKENS, record=[sender])
    change = clean.sent[sender].flip(0) - clean.sent[sender]
    for name, site in model.receivers().items():
        logits = model.run(TOKENS, {name: change}).logits
        assert logits.equal(model.run(TOKENS, dict.fromkeys(site.parts, change)).logits)
        assert name.startswith("stripe") or not logits.equal(clean.logits)  # some are never read


def test_changes_to_a_layer_and_to_one_of_its_heads_add_up():
    model, change = built(gs.Transformer()), torch.linspace(-1, 1, 24 * 32).view(1, 24, 32)
    both = model.run(TOKENS, {"L1.k": change, "L1H0.k": change}).logits
    assert both.equal(model.run(TOKENS, {"L1H0.k": 2 * change, "L1H1.k": change}).logits)


def test_a_layer_sends_the_sum_of_its_heads():
    model = built(gs.Transformer())
    heads = model.run(TOKENS, record=["L0H0", "L0H1"]).sent
    assert model.run(TOKENS, record=["L0"]).sent["L0"].equal(heads["L0H0"] + heads["L0H1"])
    assert list(model.run(TOKENS, record="L0H1").sent) == ["L0H1"]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.kind)
def test_other_names_are_refused(kind):
    model = built(kind)
    with pytest.raises(gs.GatescopeError, match=r"unknown receiver 'nonsense'.*a wrapper must"):
        model.run(TOKENS, {"nonsense": torch.zeros(1)})
    with pytest.raises(gs.GatescopeError, match="unknown sender 'nonsense'"):
        model.run(TOKENS, record=["nonsense"])
    with pytest.raises(gs.GatescopeError, match=r"^\S+ is a receiver.*name a sender, such as"):
        model.run(TOKENS, record=list(model.receivers())[:1])
    with pytest.raises(gs.GatescopeError, match="unknown part 'nonsense'"):
        model.without([model.removable()[0], "nonsense"])


def test_a_run_with_no_names_as_in_training_looks_none_up(monkeypatch):
    model = built(gs.Transformer())
    for sites in "senders", "receivers":
        monkeypatch.setattr(TransformerModel, sites, None)
    assert model.run(TOKENS).logits.shape == (6, 24, 9)


def test_the_lstm_keeps_clear_of_cudnn_s_rounding(monkeypatch):
    seen, fused = [], torch.lstm
    monkeypatch.setattr(
        torch, "lstm", lambda *given: seen.append(torch.backends.cudnn.enabled) or fused(*given)
    )
    built(gs.LSTM()).run(TOKENS)
    assert (seen, torch.backends.cudnn.enabled) == ([False], True)
