"""gs.wrap: its patches against plain hooks, and a wrapped module in the analyses."""

import copy
from collections import namedtuple
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close
from wrappable import (
    AB,
    CLEAN,
    CORRUPT,
    HERE,
    PAIRS,
    TASK,
    Net,
    T,
    V,
    at_query,
    by_hooks,
    encoder,
    gated,
    patched,
    recurrent,
)

import gatescope as gs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_chained_sites_are_held_even_where_the_two_runs_agree():
    """`b` is of a difference that the edit leaves at zero, until only `a` is patched."""
    net = gated(lambda net, x: net.b((net.a(x) - net.twin(x)).cumsum(1)) + net.c(x).cumsum(1))
    net.twin, net.c = copy.deepcopy(net.a), nn.Linear(8, 8)
    model = gs.wrap(net, TASK, write=["a", "b"], read="c")
    everywhere = patched(model, ["a", "b"], "all")
    assert_close(everywhere, at_query(net(CLEAN)))
    assert not torch.allclose(everywhere, patched(model, ["a"], "all"), atol=1e-2)
    assert_close(patched(model, ["a", "b", "c"]), by_hooks(net, ["a", "b", "c"]))


def stepwise(net, x):
    state, states = torch.zeros_like(x[:, 0]), []
    for token in x.unbind(1):
        state = state.lerp(token, net.a(token + state).sigmoid())
        states.append(net.b(state + token) * state)
    return torch.stack(states, 1)


def heads(net, x):
    split = net.a(net.b(x).unflatten(-1, (2, -1)))
    return split.view(*x.shape).tanh().cumsum(1)


def heads_first(net, x):
    split = net.a(net.b(x).unflatten(-1, (2, -1)).transpose(1, 2))
    return split.tanh().cumsum(2).transpose(1, 2).flatten(2)


def time_first(net, x):
    return net.b(net.a(x.transpose(0, 1)).tanh().cumsum(0)).transpose(0, 1)


def fixed_length(net, x):
    return net.b(net.a((x + torch.arange(T)[:, None] / T).mT).tanh().cumsum(2).mT)


SHAPES = {
    "plain": (gated, 1),
    "a call for each step": (lambda: gated(stepwise), None),
    "heads": (lambda: gated(heads, a=nn.Identity()), 1),
    "heads first": (lambda: gated(heads_first, a=nn.Identity()), 2),
    "time first": (lambda: gated(time_first), 0),
    "as wide as long": (lambda: gated(time_first, width=T), 0),
    "one length, and as wide": (lambda: gated(fixed_length, width=T, a=nn.Identity()), 2),
    "in place": (lambda: gated(lambda n, x: n.b(n.a(x).mul_(3).relu_().cumsum(1))), 1),
    "one sequence squeezed": (lambda: gated(lambda n, x: n.b(n.a(x).cumsum(1)).squeeze()), 1),
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_patch_is_that_of_plain_hooks(name):
    make, axis = SHAPES[name]
    model = gs.wrap(net := make(), TASK, write="a", read="b")
    assert_close(patched(model, ["a"]), by_hooks(net, ["a"], axis))
    assert_close(model.run(CLEAN[:1, :7]).logits, net(CLEAN)[:1, :7])


def test_ranges_of_a_fused_projection_are_patched_as_separate_ones_are():
    def attend(*sides):
        return nn.functional.scaled_dot_product_attention(*sides, is_causal=True)

    sides = {side: nn.Linear(8, 8, bias=False) for side in "qkv"}
    apart = Net(lambda n, x: attend(n.q(x), n.k(x), n.v(x)), **sides)
    fused = Net(lambda n, x: attend(*n.qkv(x).chunk(3, -1)), qkv=nn.Linear(8, 24, bias=False))
    fused.embed, fused.out = apart.embed, apart.out
    fused.qkv.weight.data = torch.cat([each.weight.data for each in sides.values()])
    model = gs.wrap(fused, TASK, write=(keys := "qkv[8:16]"), read="qkv[0:8]", sites="qkv[16:24]")
    assert_close(patched(model, [keys]), by_hooks(apart, ["k"]))
    assert_close(patched(model, [keys, "qkv[16:24]"]), by_hooks(apart, ["k", "v"]))
    assert_close(model.activity(CLEAN)[keys], apart.k(apart.embed(CLEAN)))
    change = torch.zeros(*CLEAN.shape, 8, requires_grad=True)
    model.run(CLEAN, {keys: change}).logits.square().sum().backward()
    assert change.grad.any()
    for spelt in "qkv[16:]", "qkv[-8:]":
        open_ended = gs.wrap(fused, TASK, write=spelt, read="qkv[:8]")
        assert_close(patched(open_ended, [spelt]), by_hooks(apart, ["v"]))
    with pytest.raises(gs.GatescopeError, match=r"give write=\['qkv\[8:16\]'\], read=\['qkv\[0:8"):
        gs.wrap(fused, TASK, write="qkv", read="qkv")


def test_names_that_differ_in_case_alone_are_kept_apart():
    net = gated(lambda n, x: n.a(n.A(x).tanh().cumsum(1)), A=nn.Linear(8, 8))
    model = gs.wrap(net, TASK, write="A", read="a")
    assert_close(patched(model, ["A"]), by_hooks(net, ["A"]))


@pytest.mark.parametrize(
    "alter",
    [
        lambda net: prune.l1_unstructured(net.a, "weight", 0.5),
        lambda net: net.a.register_forward_hook(lambda module, given, output: 0 * output),
        lambda net: setattr(net, "out", nn.Linear(8, V)),
    ],
)
def test_a_later_lesion_is_in_a_later_subject_alone(alter):
    before, intact = gs.wrap(net := gated(), TASK, **AB), net(CLEAN)
    alter(net)
    assert_close(before.run(CLEAN).logits, intact)
    assert_close(gs.wrap(net, TASK, **AB).run(CLEAN).logits, net(CLEAN))
    assert not torch.allclose(net(CLEAN), intact, atol=1e-3)


def test_a_change_is_not_counted_twice_in_a_loop():
    model = gs.wrap(net := gated(stepwise), TASK, write="a", read="b")
    clean, corrupt = (model.run(x, record=["drive"]).sent["drive"] for x in (CLEAN, CORRUPT))
    change, own = (corrupt - clean) * HERE, model.columns()["b"]
    logits = model.run(CLEAN, {"a": change, "b": change[..., own]}).logits
    assert_close(at_query(logits), by_hooks(net, ["a", "b"], None))
    # A circuit's cuts go one depth at a time, and take each from what the last run sent.
    assert model.run(CLEAN, {"a": change}, ["drive"]).sent["drive"].equal(clean)
    with pytest.raises(gs.GatescopeError, match="3 wide: it must be 8 wide, or 16"):
        model.run(CLEAN, {"a": change[..., :3]})


@pytest.mark.parametrize("kind", [tuple, list, namedtuple("Pair", "gate more")._make])
def test_of_a_tuple_the_first_is_patched(kind):
    class Both(nn.Sequential):
        def forward(self, x):
            return kind([self[0](x), x])

    body = lambda net, x: net.b(torch.mul(*net.a.forward(x)).cumsum(1))  # noqa: E731
    net = gated(body, a=Both(nn.Linear(8, 8)))
    assert_close(patched(gs.wrap(net, TASK, "a", "b"), ["a"]), by_hooks(net, ["a.0"]))


@pytest.mark.parametrize(
    "dress",
    [
        lambda x: SimpleNamespace(logits=x),
        lambda x: {"loss": None, "logits": x},
        lambda x: (x, None),
        lambda x: x.mT,
        lambda x: x.transpose(0, 1),
    ],
)
def test_logits_are_found_and_cut_to_the_vocabulary(dress):
    net = gated(logits=T)
    expected = net(CLEAN)[..., :V]
    net.register_forward_hook(lambda module, given, output: dress(output))
    assert_close(gs.wrap(net, TASK, "a", "b").run(CLEAN).logits, expected)


@pytest.mark.parametrize("make", [encoder, pytest.param(recurrent, marks=pytest.mark.full)])
def test_it_goes_through_the_analyses(make, tmp_path):
    model = gs.wrap(make(), TASK, data_seed=3)
    gs.check_subject(model)
    table = gs.audit(model, count=12)
    assert table[["value", "untrained"]].notna().all(axis=None) and model.data_seed == 3
    assert table["receiver"].iloc[0] in model.gates()
    receiver = next(iter(model.receivers()))
    assert len(gs.patch(model, PAIRS, "drive", receiver, "stored")) == len(PAIRS)
    assert receiver in gs.activations(model, count=4, out=tmp_path / "out").sites
    assert set(gs.decode(model, count=24)["site"]) == set(model.activity(CLEAN))
    with pytest.raises(gs.GatescopeError, match="a wrapped module, but not train or save it"):
        gs.save(model, tmp_path / "model.safetensors")


@pytest.mark.parametrize("make", [recurrent, pytest.param(encoder, marks=pytest.mark.full)])
def test_it_is_tested_for_generalisation(make):
    found = gs.generalise(gs.wrap(make(), TASK), count=8)
    assert set(found.conditions["measure"]) == {"accuracy", *TASK.markers()}
    assert len(found.shortest_errors)


@pytest.mark.parametrize("make", [encoder, recurrent])
def test_gradients_reach_the_changes(make):
    model = gs.wrap(net := make(), TASK).to(torch.float64)
    name, tokens = list(model.receivers())[1], CLEAN[:2, :5]
    change = torch.randn(2, 5, 8, dtype=torch.float64, requires_grad=True)
    run = lambda change: model.run(tokens, {name: change}).logits  # noqa: E731
    assert torch.autograd.gradcheck(run, change, fast_mode=True)
    run(zero := torch.zeros_like(change, requires_grad=True)).sum().backward()
    assert zero.grad.abs().sum() > 0 and all(each.grad is None for each in net.parameters())
