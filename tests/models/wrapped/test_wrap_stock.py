"""The gates inside PyTorch's own modules, against plain loops and hooks."""

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from wrappable import (
    AT,
    CLEAN,
    CORRUPT,
    HERE,
    TASK,
    Net,
    T,
    at_query,
    by_hooks,
    encoder,
    patched,
    recurrent,
)

import gatescope as gs
from gatescope.patching import Job, Path, run_jobs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def plain_rnn(net, tokens, given):
    """Two layers by PyTorch's documented formulas. It gives the logits and the gates' values."""
    rnn, x, gates = net.rnn, net.embed(tokens), {}

    def gate(name, drive):
        gates[name, layer, at] = given[name, layer, at] if given(name, at) else drive.sigmoid()
        return gates[name, layer, at]

    for layer in range(2):
        w_ih, w_hh, b_ih, b_hh = rnn.all_weights[layer]
        h = c = torch.zeros(len(tokens), 8)
        states = []
        for at in range(T):
            now, past = (x[:, at] @ w_ih.T + b_ih).split(8, 1), (h @ w_hh.T + b_hh).split(8, 1)
            if isinstance(rnn, nn.GRU):
                r, z = gate("read", now[0] + past[0]), gate("write", now[1] + past[1])
                h = (1 - z) * (now[2] + r * past[2]).tanh() + z * h
            else:
                i, f = gate("write", now[0] + past[0]), gate("write too", now[1] + past[1])
                c = f * c + i * (now[2] + past[2]).tanh()
                h = gate("read", now[3] + past[3]) * c.tanh()
            states.append(h)
        x = torch.stack(states, 1)
    return net.out(x), gates


class Given(dict):
    side = "none"

    def __call__(self, name, at):
        return name.startswith(self.side) and at in AT


@pytest.mark.parametrize(("kind", "batch_first"), [(nn.GRU, False), (nn.LSTM, True)])
def test_recurrent_gates_are_patched_as_in_a_plain_loop(kind, batch_first):
    net = recurrent(kind, batch_first=batch_first, num_layers=2, dropout=0.5)
    model = gs.wrap(net, TASK)
    given = Given(plain_rnn(net, CORRUPT, Given())[1])
    for side, route in model.gates()["all layers"].items():
        given.side = side
        assert_close(patched(model, route.receivers), at_query(plain_rnn(net, CLEAN, given)[0]))
    activity = model.activity(CORRUPT)
    assert_close(net.out(activity["rnn.L1.hidden"]), net.eval()(CORRUPT))
    read = "rnn.L0.reset_gate" if kind is nn.GRU else "rnn.L0.output_gate"
    assert_close(activity[read][:, 3], given["read", 0, 3])
    assert list(model.gates()) == ["rnn.L0", "rnn.L1", "all layers"]


def looped(net, x):
    state, states = None, []
    for token in x.split(1, 1):
        if isinstance(net.rnn, nn.RNNBase):
            output, state = net.rnn(token, state)
        else:
            state = net.rnn(token[:, 0], state)
            output = (state[0] if isinstance(state, tuple) else state)[:, None]
        states.append(output)
    return torch.cat(states, 1)


@pytest.mark.parametrize(("kind", "cell"), [(nn.GRU, nn.GRUCell), (nn.LSTM, nn.LSTMCell)])
def test_a_loop_over_a_cell_or_a_layer_is_patched_as_the_layer_is(kind, cell):
    net = recurrent(kind, bias=False)
    model = gs.wrap(net, TASK, write="rnn", read="rnn")
    receivers = model.gates()["gates"]["write"].receivers
    expected, layer = patched(model, receivers), net.rnn
    net.body = looped
    assert_close(patched(gs.wrap(net, TASK), receivers), expected)
    net.rnn = cell(8, 8, bias=False)
    net.rnn.weight_ih, net.rnn.weight_hh = layer.all_weights[0]
    assert_close(patched(gs.wrap(net, TASK), receivers), expected)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_an_lstm_may_project():
    net = recurrent(nn.LSTM, 12, proj_size=8)
    assert_close(gs.wrap(net, TASK).run(CLEAN, record=["drive"]).logits, net(CLEAN))


@pytest.mark.parametrize("options", [{}, {"batch_first": False, "norm_first": True, "bias": False}])
@pytest.mark.parametrize("side", range(3))
def test_attention_is_patched_as_by_swapping_one_of_its_inputs(side, options):
    net, saved = encoder(**options), []
    model = gs.wrap(net, TASK, write="encoder.layers.1", read="encoder.layers.1.self_attn")
    name = "encoder.layers.1.self_attn"
    assert [r.receivers for r in model.gates()["gates"].values()] == [
        (f"{name}.{x}",) for x in "kq"
    ]
    found = patched(model, [f"{name}.{'qkv'[side]}"])

    def swap(module, given):
        saved.append(given[side])
        here = HERE if module.batch_first else HERE[:, None]
        return *given[:side], saved[0].where(here, given[side]), *given[side + 1 :]

    net.eval().get_submodule(name).register_forward_pre_hook(swap)
    net(CORRUPT)
    assert_close(found, at_query(net(CLEAN)))


def test_the_layers_of_an_encoder_are_found_and_its_submodules_reached():
    model = gs.wrap(net := encoder().eval(), TASK, sites="encoder.layers.0.linear1")
    layers = [f"encoder.layers.{layer}.self_attn" for layer in range(2)]
    assert list(model.gates()) == [*layers, "all layers"]
    name = ["encoder.layers.0.linear1"]
    assert_close(patched(model, name), by_hooks(net, name))
    attention = net.encoder.layers[0].self_attn
    keys = net.embed(CLEAN) @ attention.in_proj_weight[8:16].T + attention.in_proj_bias[8:16]
    assert_close(model.activity(CLEAN)[f"{layers[0]}.k"], keys)
    whole = gs.wrap(net, TASK, "encoder.layers.0.output", f"{layers[1]}.v").gates()["gates"]
    assert [r.receivers for r in whole.values()] == [
        ("encoder.layers.0.output",),
        (f"{layers[1]}.v",),
    ]


def test_attention_may_have_other_widths_and_added_keys():
    def body(net, x):
        mask = torch.ones(x.shape[1], x.shape[1], dtype=torch.bool).triu(1)
        return net.attn(query=x, key=x[..., :3], value=x[..., 3:], attn_mask=mask)[0]

    attn = nn.MultiheadAttention(8, 2, 0, True, True, True, kdim=3, vdim=5, batch_first=True)
    net = Net(body, attn=attn)
    assert_close(gs.wrap(net, TASK).run(CLEAN, record=["drive"]).logits, net(CLEAN))


def test_a_transformer_lens_model_is_patched_as_ours_is(reference):
    names = {side: f"blocks.1.attn.hook_{side}" for side in "kq"}
    model = gs.wrap(bridge := gs.to_lens(reference), reference.task, names["k"], names["q"])
    for side, edit, at in ("k", "stored.register", "stored"), ("q", "target.register", "target"):
        pairs = reference.task.sample(5).edit(edit).flipping()
        ours = Job.patching(reference, pairs, Path(("embed", "L0"), (f"L1.{side}",), at))
        before, after = (
            torch.tensor(x.logits) for x in run_jobs(reference, [Job(pairs.clean), ours])
        )
        assert_close(patched(model, [names[side]], at, pairs=pairs), after, atol=1e-4, rtol=1e-4)
        assert (after - before).abs().max() > 1
    assert model.untrained() and bridge.original_model.training
    with pytest.raises(gs.GatescopeError, match=f"nearest names: {names['k']}, "):
        gs.wrap(bridge, reference.task, "blocks.1.attn.hook_key")
    with pytest.raises(gs.GatescopeError, match=r"cannot tell the axes of blocks.1.attn.hook_pat"):
        gs.wrap(bridge, reference.task, "blocks.1.attn.hook_pattern", names["q"])


@pytest.mark.parametrize("name", ["in_proj_weight", "in_proj_bias"])
def test_pruned_attention_is_patched_with_the_weights_that_it_has_now(name):
    """Pruning computes a weight before each call, so after a change the attribute is stale."""
    attention = (net := encoder().eval()).encoder.layers[1].self_attn
    nn.init.normal_(attention.in_proj_bias)
    prune.l1_unstructured(attention, name, 0.3)
    nn.init.normal_(getattr(attention, f"{name}_orig"))
    model = gs.wrap(net, TASK)
    prune.remove(attention, name)
    keys = ["encoder.layers.1.self_attn.k"]
    assert_close(model.run(CLEAN).logits, net(CLEAN))
    assert_close(patched(model, keys), patched(gs.wrap(net, TASK), keys))


@pytest.mark.parametrize("name", ["rnn.weight_hh_l0", "out.weight"])
def test_a_pruned_modules_control_is_drawn_afresh_under_the_same_mask(name):
    net, (path, _, key) = recurrent(), name.rpartition(".")
    fresh = gs.wrap(net, TASK).untrained().weights
    prune.l1_unstructured(net.get_submodule(path), key, 0.5)
    control = gs.wrap(net, TASK).untrained()
    assert control.weights[f"{name}_mask"].mean() == 0.5
    assert control.weights[f"{name}_orig"].std() / fresh[name].std() > 0.8
    assert not torch.isclose(
        control.weights[f"{name}_orig"], net.state_dict()[f"{name}_orig"]
    ).any()


@pytest.mark.parametrize("make", [encoder, recurrent])
def test_autocast_is_turned_off(make):
    plain = gs.wrap(net := make(), TASK)
    net.body = torch.autocast("cpu", torch.bfloat16)(net.body)
    assert not torch.allclose(net.eval()(CLEAN), plain.run(CLEAN).logits, atol=1e-4)
    assert patched(gs.wrap(net, TASK), plain.receivers()).equal(patched(plain, plain.receivers()))
    with torch.autocast("cpu"):
        assert net(CLEAN).dtype == torch.bfloat16


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_changes_no_gradient(reentrant):
    def gradient():
        change = torch.ones(*CLEAN.shape, 8, requires_grad=True)
        logits = gs.wrap(net, TASK).run(CLEAN, {"rnn.update_gate": change}).logits
        return torch.autograd.grad(logits.square().sum(), change)[0]

    net = recurrent()
    expected, body = gradient(), net.body
    net.body = lambda net, x: checkpoint(body, net, x, use_reentrant=reentrant)
    assert gradient().equal(expected) and expected.any()
