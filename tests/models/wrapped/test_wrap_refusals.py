"""Each mistake in a module, or in the names of its gates, is refused by its cause."""

import pytest
import torch
from torch import nn
from wrappable import AB, TASK, Net, T, encoder, gated, recurrent

import gatescope as gs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


class OwnGRU(nn.GRU):
    def forward(self, x):
        return super().forward(x)


def short(net, x):
    return net.rnn(x + torch.zeros(T - 1, 8)[: x.shape[1]])[0]


def packed(net, x):
    sequences = nn.utils.rnn.pack_padded_sequence(x, [x.shape[1]] * len(x), True)
    return nn.utils.rnn.pad_packed_sequence(net.rnn(sequences)[0], True)[0]


REFUSED = [
    ("sees the future", lambda: encoder(causal=False), {}),
    ("sees the future", lambda: recurrent(width=4, bidirectional=True), {}),
    ("batch_first=True", lambda: Net(lambda n, x: n.rnn(x)[0], rnn=nn.GRU(8, 8)), {}),
    ("training=self.training", lambda: gated(lambda n, x: nn.functional.dropout(x)), AB),
    ("drive sees the future", lambda: gated(lambda n, x: n.b(n.a(x.flip(1)).flip(1))), AB),
    ("axes of a", lambda: gated(lambda n, x: n.b(n.a(x.flatten(0, 1)).view_as(x))), AB),
    ("a is called 2 times", lambda: gated(lambda n, x: n.b(n.a(n.a(x)))), AB),
    ("never calls b, and at most uses its weights", lambda: gated(lambda n, x: n.a(x)), AB),
    ("ignores a patch to b", lambda: gated(lambda n, x: (n.a(x), n.b(x))[0]), AB),
    ("a gives torch.bool", lambda: gated(lambda n, x: n.b(n.a(x > 0) * x), a=nn.Identity()), AB),
    ("gives 2 logits at a position", lambda: gated(logits=2), AB),
    ("logits at every position", lambda: gated(lambda n, x: x[:, -1]), AB),
    (f"sequences of {T} token ids", lambda: Net(short, rnn=nn.GRU(8, 8, batch_first=True)), {}),
    ("packed", lambda: Net(packed, rnn=nn.GRU(8, 8)), {}),
    ('with write="NAME"', gated, {}),
    ('with read="NAME"', gated, {"write": "a"}),
    ("nearest names: rnn.update_gate, ", recurrent, {"write": "rnn.update"}),
    ("rnn.hidden is a state", recurrent, {"write": "rnn.hidden"}),
    ('name "rnn.output"', lambda: recurrent(OwnGRU), {"write": "rnn"}),
    ("`write` takes a submodule's name", gated, {"write": nn.Identity()}),
    ("a range within 0:8", gated, {"write": "a[4:9]", "read": "b"}),
    ("nor a range such as", gated, {"write": "a[4]"}),
    ("a is both the write and the read gate", gated, {"write": "a", "read": "a"}),
    ("`forward` takes a function", gated, {"forward": 1}),
    ("`read` takes a submodule's name", gated, {"read": []}),
    ("takes a torch.nn.Module, not str", lambda: "reference", {}),
]


@pytest.mark.parametrize(("message", "make", "names"), REFUSED, ids=[each[0] for each in REFUSED])
def test_a_mistake_is_refused_by_name(message, make, names):
    with pytest.raises(gs.GatescopeError, match=message):
        gs.wrap(make(), TASK, **names)


@pytest.mark.parametrize(
    "name", ["audit", "generalise", "decode", "activations", "check_subject", "to_lens", "compare"]
)
def test_a_bare_module_is_pointed_to_wrap(name):
    with pytest.raises(gs.GatescopeError, match=r"gs\.wrap\(module, task\)"):
        getattr(gs, name)(recurrent())


def test_so_is_one_that_is_to_be_saved_trained_or_drawn(tmp_path):
    for use in (
        lambda module: gs.save(module, tmp_path / "model"),
        lambda module: gs.train(model=module),
        lambda module: gs.figure(3, module),
    ):
        with pytest.raises(gs.GatescopeError, match=r"gs\.wrap\(module, task\)"):
            use(recurrent())
