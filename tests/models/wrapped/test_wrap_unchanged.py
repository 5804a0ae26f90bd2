"""A module and its subject stay as they were, whatever their tensors and whatever is done."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from options import shaken
from torch import nn
from torch.nn.utils import prune
from torch.testing import assert_close
from wrappable import CLEAN, PAIRS, TASK, Net, encoder, patched, recurrent

import gatescope as gs


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def state_of(net):
    tensors = [*net.parameters(), *net.buffers(), net.embed.weight.grad, torch.get_rng_state()]
    hooks = [(len(m._forward_hooks), len(m._forward_pre_hooks)) for m in net.modules()]
    attributes = [{name: id(value) for name, value in vars(m).items()} for m in net.modules()]
    values = [each.tolist() for each in tensors], list(map(id, net.parameters()))
    return values, hooks, attributes, torch.backends.mha.get_fastpath_enabled()


def test_her_module_is_left_as_it_was_even_by_an_exception():
    fail = []

    def body(net, x):
        net.last = torch.rand(())
        x = inner(net, net.norm(net.rnn(x)[0].mT).mT)
        return fail[1] if fail else x

    net = encoder()
    inner, net.body = net.body, body
    net.norm, net.rnn = nn.BatchNorm1d(8), nn.GRU(8, 8, batch_first=True)
    net(CLEAN).sum().backward()
    net.out.eval()
    before = state_of(net)
    model = gs.wrap(net, TASK)
    assert model.untrained() and len(patched(model, model.receivers()))
    fail.append(True)
    with pytest.raises(IndexError):
        patched(model, model.receivers())
    with pytest.raises(
        gs.GatescopeError, match=r"body raised IndexError.*test_wrap_unchanged.py, line"
    ):
        gs.wrap(net, TASK)
    assert state_of(net) == before


def test_the_weights_are_a_copy_in_float32():
    model = gs.wrap(net := recurrent().bfloat16(), TASK)
    expected = net.float()(CLEAN)
    nn.init.zeros_(net.rnn.weight_hh_l0)
    assert_close(model.run(CLEAN).logits, expected)


def test_the_control_keeps_nothing_of_the_training_and_stays_tied():
    controls = []
    for _ in range(2):
        net = recurrent()
        net.out.weight, net.hidden_away = net.embed.weight, [nn.Linear(8, 8)]
        net.body = lambda net, x: net.hidden_away[0](net.rnn(x)[0])
        model = gs.wrap(net, TASK)
        assert_close(model.run(CLEAN).logits, net(CLEAN))
        assert "out.weight" not in model.weights
        controls.append(model.untrained().run(CLEAN).logits)
    assert controls[0].equal(controls[1]) and controls[0].std(0).max() > 0.1


@pytest.mark.parametrize("kind", [nn.Parameter, torch.Tensor.requires_grad_])
def test_an_empty_control_says_why_and_the_advice_fills_it(kind):
    class Drawing(Net):
        def reset_parameters(self):
            nn.init.normal_(self.gain)

    net = recurrent()
    net.gain, net.body = kind(torch.ones(8)), lambda net, x: net.rnn(x * net.gain)[0]
    table = gs.audit(gs.wrap(net, TASK), count=4)
    assert table["untrained"].isna().all()
    said = "is empty: nothing draws gain afresh, so give the module a reset_parameters"
    assert said in table["conclusion"].iloc[0]
    net.__class__ = Drawing
    assert not torch.isclose(gs.wrap(net, TASK).untrained().weights["gain"], net.gain).any()


def test_a_weight_outside_the_module_leaves_no_control():
    net, gain = recurrent(), nn.Parameter(torch.randn(8))
    net.body = lambda net, x: net.rnn(x * gain)[0]
    assert "outside itself" in gs.wrap(net, TASK).control()


class Restless(Net):
    pass


class Notes:
    def __init__(self):
        self.lengths = []


def restless():
    """It has tensors of every kind in every kind of place, and its forward writes to them."""

    def body(net, x):
        net.calls.add_(1)
        net.mix.weight.data.real.clamp_(-0.2, 0.2)
        net.kept["states"].append(x)
        net.notes.lengths.append(x.shape[1])
        net.counts += 1
        net.scales[0].mul_(2)
        x = net.mix((x * net.scales[0] * net.mask).to(net.mix.weight.dtype)).real
        return net.rnn(x + net.steps[0] + torch.zeros(8, device=net.device))[0]

    net = Restless(
        body, rnn=nn.GRU(8, 8, batch_first=True), mix=nn.Linear(8, 8, dtype=torch.cfloat)
    )
    net.embed.max_norm, net.device = 1.0, "cpu"
    net.register_buffer("calls", torch.zeros((), dtype=torch.long))
    net.kept, net.notes, net.counts = {"states": []}, Notes(), np.zeros(2)
    net.scales, net.mask, net.steps = (torch.rand(8),), torch.rand(8) > 0.2, torch.rand(2).half()
    prune.l1_unstructured(net.out, "weight", 0.3)
    return net


def contents(net, model):
    tensors = *net.state_dict().values(), *net.scales, net.out.weight, *model.weights.values()
    others = net.kept["states"], net.notes.lengths, net.counts
    return [each.tolist() for each in tensors], [list(each) for each in others]


USES = {
    "audit": lambda model: gs.audit(model, count=3),
    "predict": lambda model: gs.predict(model, PAIRS.clean, task={"trials": 5}),
    "patch": lambda model: gs.patch(model, PAIRS, "drive", "rnn.update_gate"),
    "steer": lambda model: gs.steer(model, PAIRS, np.ones(8), "rnn.update_gate"),
    "activations": lambda model: gs.activations(model, count=3),
    "check_subject": gs.check_subject,
    "decode": lambda model: gs.decode(model, count=24),
    "generalise": lambda model: gs.generalise(model, count=3),
    "subspace": lambda model: gs.subspace(model, count=12, dimensions=1, steps=1),
    "circuit": lambda model: gs.circuit(model, count=12),
    "costs": lambda model: gs.costs(model, count=12),
}


@pytest.mark.parametrize(
    "names",
    [list(USES)[:6], *(pytest.param([name], marks=pytest.mark.full) for name in list(USES)[6:])],
    ids=" ".join,
)
def test_no_use_changes_the_module_or_the_subject(names):
    net = restless()
    untouched = contents(net, SimpleNamespace(weights={}))
    model = gs.wrap(net, TASK)
    assert contents(net, SimpleNamespace(weights={})) == untouched
    before = contents(net, model)
    for name in names:
        USES[name](model)
        assert contents(net, model) == before, name
    assert_close(model.run(CLEAN).logits, net(CLEAN))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_nor_does_any_change_a_built_in_subject(dtype, tmp_path):
    model = shaken(TASK).to(dtype)
    before = {name: each.clone() for name, each in model.weights.items()}
    gs.audit(model, count=3)
    gs.lesion(model, count=3)
    gs.save(model, tmp_path / "model")
    gs.to_lens(model, tmp_path / "lens")
    gs.train(start=model, epochs=1, sequences=8, engine="autograd", workers=1, progress=False)
    assert_close(model.weights, before, rtol=0, atol=0)


def test_complex_weights_are_drawn_afresh_for_the_control():
    model = gs.wrap(net := restless(), TASK)
    fresh = model.untrained().weights["mix.weight"]
    assert fresh.imag.all() and not torch.isclose(fresh, net.mix.weight).any()


def test_every_tensor_moves_to_another_device():
    def body(net, x):
        made = torch.zeros(8, device=net.device) + torch.arange(8)
        return net.rnn(x * net.scales[0] * net.tables["mask"] + net.shift + made)[0]

    net = recurrent()
    net.body, net.device, net.shift = body, torch.device("cpu"), torch.rand(8)
    net.scales, net.tables = (torch.rand(8),), {"mask": torch.rand(8) > 0.2}
    model = gs.wrap(net, TASK)
    trace = model.to("meta").run(CLEAN.to("meta"), record=["drive"])
    assert trace.logits.is_meta and trace.sent["drive"].shape == (*CLEAN.shape, 24)
    assert_close(model.run(CLEAN).logits, net(CLEAN))


def test_a_module_on_a_device_without_float64_is_copied_to_the_cpu():
    class OnMps(torch.Tensor):
        """It says that it is on Apple's GPU until it is moved."""

        device = torch.device("mps")

        def to(self, device, **options):
            moved = super().to("cpu", **options)
            return moved.as_subclass(torch.Tensor) if device.type == "cpu" else moved

    net = recurrent()
    expected = net(CLEAN)
    net.embed.weight = nn.Parameter(net.embed.weight.detach().as_subclass(OnMps))
    assert net.embed.weight.device.type == "mps"
    model = gs.wrap(net, TASK)
    assert model.device.type == "cpu"
    assert_close(model.run(CLEAN).logits, expected)
