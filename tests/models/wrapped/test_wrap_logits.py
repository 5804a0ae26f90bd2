"""The logits are found in whatever a module returns, or the adapter in the message finds them."""

import re

import numpy as np
import pytest
import torch
from options import shaken
from torch import nn
from torch.testing import assert_close
from wrappable import CLEAN, CORRUPT, HERE, TASK, Net, T, V, at_query, gated, patched, recurrent

import gatescope as gs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def adapters(net, cause, task=TASK, **names):
    """Each `forward=` of the refusal, as a function."""
    with pytest.raises(gs.GatescopeError, match=cause) as refusal:
        gs.wrap(net, task, **names)
    shown = re.findall(r"forward=(lambda.*?)(?= or |\. If |$)", str(refusal.value))
    return [eval(each) for each in shown]


class Returning(Net):
    def __init__(self, returns, width=16, logits=V):
        super().__init__(returns, width, logits, rnn=nn.GRU(width, width, batch_first=True))

    def both(self, tokens):
        return (hidden := self.rnn(self.embed(tokens))[0]), self.out(hidden)

    def forward(self, tokens):
        return self.body(*self.both(tokens))


class Headless(Returning):
    def forward(self, tokens):
        return self.body(self.rnn(self.embed(tokens))[0])


@pytest.mark.parametrize(
    ("returns", "sizes"),
    [
        (lambda hidden, logits: (hidden, logits), {}),
        (lambda hidden, logits: (logits, hidden), {}),
        (lambda hidden, logits: [logits.mean(), hidden[:, -1][None], logits], {"width": V}),
        (lambda hidden, logits: (logits.softmax(-1), logits), {}),
        (lambda hidden, logits: {"state": hidden, "out": logits}, {}),
        (lambda hidden, logits: {"state": hidden, "logits": logits}, {"logits": 16}),
    ],
)
def test_the_logits_are_told_from_what_is_beside_them(returns, sizes):
    net = Returning(returns, **sizes)
    assert_close(gs.wrap(net, TASK).run(CLEAN).logits, net.both(CLEAN)[1][..., :V])


@pytest.mark.parametrize(
    ("cause", "returns", "sizes", "option"),
    [
        ("any may be a hidden state", lambda hidden, logits: (hidden, logits), {"width": V}, 1),
        ("any may be a hidden state", lambda hidden, logits: (hidden, logits), {"logits": 12}, 1),
        ("cut them out", lambda hidden, logits: logits.mT, {"logits": 16}, 1),
        ("probabilities", lambda hidden, logits: logits.sigmoid(), {}, 0),
    ],
)
def test_in_doubt_the_adapter_that_is_shown_gives_the_logits(cause, returns, sizes, option):
    net = Returning(returns, **sizes)
    model = gs.wrap(net, TASK, forward=adapters(net, cause)[option])
    assert_close(model.run(CLEAN).logits, net.both(CLEAN)[1][..., :V])


@pytest.mark.parametrize("width", [16, V])
@pytest.mark.parametrize("returns", [lambda hidden: hidden, lambda hidden: (hidden, None)])
def test_a_hidden_state_alone_is_refused_with_the_readout_to_add(returns, width):
    net = Headless(returns, width)
    model = gs.wrap(net, TASK, forward=adapters(net, "add the readout")[0])
    assert_close(model.run(CLEAN).logits, net.both(CLEAN)[1])


def test_the_adapter_for_a_softmax_gives_the_same_logit_differences():
    net = Returning(lambda hidden, logits: (hidden, logits.softmax(-1)))
    model = gs.wrap(net, TASK, forward=adapters(net, "probabilities, not logits")[0])
    assert_close(model.run(CLEAN).logits.diff(), net.both(CLEAN)[1].diff())


def test_a_hidden_state_does_not_stand_in_for_too_few_logits():
    with pytest.raises(gs.GatescopeError, match="If that is a hidden state"):
        gs.wrap(Returning(lambda hidden, logits: (hidden, logits), logits=2), TASK)


class Gain(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(8))

    def forward(self, x):
        return nn.functional.layer_norm(x, [8], self.weight)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.c_attn, self.c_proj = Gain(), nn.Linear(8, 24), nn.Linear(8, 8)

    def forward(self, x):
        sides = self.c_attn(self.norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        rate = 0.2 * self.training
        mixed = nn.functional.scaled_dot_product_attention(*sides, dropout_p=rate, is_causal=True)
        return x + self.c_proj(mixed.transpose(1, 2).flatten(2))


class SmallGPT(nn.Module):
    """It is called as nanoGPT is, and has its tied, padded vocabulary and fused flash attention."""

    def __init__(self):
        super().__init__()
        self.wte, self.wpe, self.head = (
            nn.Embedding(64, 8),
            nn.Embedding(T, 8),
            nn.Linear(8, 64, False),
        )
        self.h, self.wte.weight = nn.Sequential(Block(), Block()), self.head.weight

    def forward(self, ids, targets=None):
        stream = self.h(self.wte(ids) + self.wpe.weight[: ids.shape[1]])
        if targets is None:
            return self.head(stream[:, [-1]]), None
        logits = self.head(stream)
        return logits, nn.functional.cross_entropy(logits.flatten(0, 1), targets.view(-1))


def test_a_gpt_is_wrapped_with_the_names_that_the_message_shows():
    with pytest.raises(gs.GatescopeError, match="queries, keys and values") as refusal:
        gs.wrap(net := SmallGPT(), TASK)
    names = eval(f"dict({str(refusal.value).partition(' give ')[2]})")
    assert names["write"] == ["h.0.c_attn[8:16]", "h.1.c_attn[8:16]"]
    model = gs.wrap(net, TASK, **names)
    assert_close(model.run(CLEAN).logits, net.eval()(CLEAN, CLEAN)[0][..., :V])
    assert (
        "nothing draws h.0.norm.weight and 1 more" in gs.audit(model, count=3)["conclusion"].iloc[0]
    )

    saved, found = [], patched(model, ["h.1.c_attn[0:8]"])

    def swap_queries(module, given, output):
        saved.append(output)
        return saved[0].where(HERE & (torch.arange(24) < 8), output)

    net.h[1].c_attn.register_forward_hook(swap_queries)
    net(CORRUPT)
    assert_close(found, at_query(net(CLEAN, CLEAN)[0])[:, :V])


def test_a_gpt_whose_vocabulary_is_as_wide_as_a_layer_keeps_its_targets_in_the_adapter():
    (net := SmallGPT()).h.append(nn.Sequential(nn.Linear(8, 64), nn.Linear(64, 8)))
    names = {"write": "h.1.c_attn[8:16]", "read": "h.1.c_attn[:8]"}
    model = gs.wrap(net, TASK, **names, forward=adapters(net, "cut them out", **names)[1])
    assert_close(model.run(CLEAN).logits, net.eval()(CLEAN, CLEAN)[0][..., :V])


def test_a_second_argument_that_changes_the_logits_is_not_taken_for_targets():
    class Scaled(Returning):
        def forward(self, tokens, scale=None, last_only=True):
            logits = self.both(tokens)[1]
            if scale is not None:
                return logits * scale[..., None]
            return logits[:, -1] if last_only else logits

    net = Scaled(None)
    model = gs.wrap(net, TASK, forward=adapters(net, "the last position only")[0])
    assert_close(model.run(CLEAN).logits, net.both(CLEAN)[1])


def after_start(net, tokens):
    return net(nn.functional.pad(tokens, (1, 0), value=3))


class Starting(nn.Module):
    def __init__(self, net, use):
        super().__init__()
        self.net, self.use = net, use

    def forward(self, tokens):
        return self.use(self.net, tokens)


@pytest.mark.parametrize("first", [0, 1], ids=["its logits kept", "its logits cut"])
@pytest.mark.parametrize("fixed", [False, True], ids=["any length", "one length"])
@pytest.mark.parametrize("stepwise", [False, True], ids=["at once", "stepwise"])
def test_a_start_token_of_its_own_is_neither_patched_nor_recorded(first, fixed, stepwise):
    def body(net, x):
        x = x + torch.zeros(T + 1, 1) if fixed else x
        gates = torch.stack([net.a(each) for each in x.unbind(1)], 1) if stepwise else net.a(x)
        return net.b((gates.sigmoid() * x).cumsum(1))

    net = gated(body)
    started = Starting(net, lambda net, tokens: after_start(net, tokens)[:, first:])
    model = gs.wrap(started, TASK, "net.a", "net.b")
    assert_close(model.activity(CLEAN)["net.a"], net.a(net.embed(CLEAN)))
    gates = net.a(net.embed(CORRUPT.where(HERE[:, 0], CLEAN))).sigmoid()
    start = net.a(net.embed.weight[3]).sigmoid() * net.embed.weight[3]
    expected = net.out(net.b(start + (gates * net.embed(CLEAN)).cumsum(1)))
    assert_close(patched(model, ["net.a"]), at_query(expected))


def test_logits_that_come_a_position_late_are_refused_with_their_adapter():
    late = Starting(net := recurrent(), lambda net, tokens: after_start(net, tokens[:, :-1]))
    model = gs.wrap(late, TASK, forward=adapters(late, "one position late")[0])
    assert_close(model.run(CLEAN).logits, after_start(net, CLEAN)[:, 1:])


def test_logits_after_a_start_tokens_column_are_refused_with_their_adapter():
    def knows_the_answers(net, tokens):
        whole = nn.functional.pad(tokens, (0, T - tokens.shape[1]), value=V - 1).numpy()
        whole = np.where(TASK.allowed[range(T), whole], whole, TASK.allowed.argmax(1))
        labels = torch.tensor(gs.Trials.of(TASK, whole).labels()[:, : tokens.shape[1]]).long()
        return net(tokens) + 9 * nn.functional.one_hot(labels + 1, V + 1)

    shifted = Starting(Returning(lambda hidden, logits: logits, logits=V + 1), knows_the_answers)
    model = gs.wrap(shifted, TASK, forward=adapters(shifted, "begin at 1")[0])
    table = gs.predict(model, TASK.sample(10))
    assert table["prediction"].equals(table["answer"])


def test_an_export_with_a_start_token_is_given_it():
    ours = shaken(TASK, start_token=True)
    with pytest.warns(gs.GatescopeWarning, match="start token"):
        bridge = gs.to_lens(ours)
    model = gs.wrap(bridge, TASK, "blocks.1.attn.hook_k", "blocks.1.attn.hook_q")
    assert_close(model.run(CLEAN).logits, ours.run(CLEAN).logits, atol=1e-4, rtol=1e-4)


def test_an_output_of_an_odd_width_is_not_taken_for_padded_logits():
    net = Returning(lambda hidden, logits: (logits, hidden[..., :12]), logits=16)
    assert len(adapters(net, "any may be a hidden state")) == 2


def test_a_config_that_answers_to_any_name_is_left_alone():
    net = Returning(lambda hidden, logits: logits)
    net.cfg = type("Config", (dict,), {"__getattr__": dict.__getitem__})()
    assert_close(gs.wrap(net, TASK).run(CLEAN).logits, net.both(CLEAN)[1])
