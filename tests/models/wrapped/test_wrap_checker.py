"""gs.check_subject passes every built-in subject, and finds each mistake that is planted."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from language_models import tiny

import gatescope as gs
from gatescope.models.kinds.transformer.constructed import constructible

TASK = gs.ReferenceBack(trials=2)


def built(architecture, task=TASK):
    return architecture.build(task, architecture.initial_weights(task, np.random.default_rng(0)))


@pytest.mark.parametrize("task", [TASK, gs.SIR2(trials=5), gs.FlipFlop(trials=6)], ids=type)
def test_every_architecture_passes(task):
    ordinary = gs.Transformer(layer_norm=True, d_mlp=8, positions="rotary", start_token=True)
    for architecture in gs.Transformer(), ordinary, gs.LSTM(), gs.SSM(), gs.PBWMLike():
        gs.check_subject(built(architecture, task))


def test_shipped_constructed_and_lesioned_models_pass(reference):
    stripes = built(gs.PBWMLike())
    stripes.weights["response.W"].normal_(generator=torch.Generator().manual_seed(0))
    lesioned = reference.without(["L1H0", "L1H1"]), stripes.without(["stripe0"])
    constructed = [gs.constructed(name, TASK) for name in constructible(TASK)]
    for model in "replica", stripes, *lesioned, *constructed:
        gs.check_subject(model)


@pytest.mark.full
def test_a_language_model_passes():
    gs.check_subject(tiny())


class Sound(gs.Subject):
    def senders(self):
        return {"embed": gs.Site(0, ("embed",))}

    def receivers(self):
        return {name: gs.Site(1, (name,)) for name in ("in", "out", "spare")}

    def gates(self):
        write, read = gs.Route(("embed",), ("in",)), gs.Route(("embed",), ("out",))
        return {"cell": {"write": write, "read": read}}

    def run(self, tokens, changes=None, record=()):
        changes, embedded = self.changes(changes or {}), self.weights["embed"][tokens]
        memory = (embedded + changes.get("in", 0)).tanh().cumsum(1)
        logits = memory * (embedded + changes.get("out", 0)) + changes.get("spare", 0)
        return gs.Trace(self.logits(logits), self.sent(embedded))

    def changes(self, changes):
        return changes

    def logits(self, logits):
        return logits

    def sent(self, embedded):
        return {"embed": embedded}


def planted(task=TASK, **methods):
    size, rng = len(task.vocabulary), torch.Generator().manual_seed(0)
    kind = type("Mine", (Sound,), {name: staticmethod(each) for name, each in methods.items()})
    return kind(gs.LSTM(), task, {"embed": torch.randn(size, size, generator=rng)})


def only_at(position):
    return lambda x: x + x.roll(-1, 1) * (torch.arange(x.shape[1]) == position)[:, None]


def without(name):
    return lambda changes: {key: value for key, value in changes.items() if key != name}


def route(senders, receivers):
    return lambda: {"cell": dict.fromkeys(["write", "read"], gs.Route(senders, receivers))}


MISTAKES = [
    ("sees the future: its logits at position 0", {"logits": lambda x: x + x.mean(1, True)}),
    ("sees the future: its logits at position 6", {"logits": only_at(6)}),
    ("number of later tokens", {"logits": lambda x: x * x.shape[1]}),
    ("the sender embed sees the future", {"sent": lambda x: {"embed": x.flip(1)}}),
    ("ignores a patch to in", {"changes": without("in")}),
    ("ignores a patch to spare", {"changes": without("spare")}),
    ("a patch of zero to in", {"changes": lambda c: {n: v + 1 for n, v in c.items()}}),
    ("reaches the past", {"changes": lambda c: {n: v.roll(-1, 1) for n, v in c.items()}}),
    ("two runs of the same tokens", {"logits": lambda x: torch.dropout(x, 0.1, True)}),
    ("others in its batch", {"logits": lambda x: x - x.mean(0)}),
    ("others in its batch", {"logits": lambda x: x.cumsum(0)}),
    ("others in its batch", {"logits": lambda x: x * torch.arange(len(x))[:, None, None]}),
    (r"the logits is \[4, 16, 2\].*must be \[4, 16, 9\]", {"logits": lambda x: x[..., :2]}),
    (r"the logits is \[16, 9\]", {"logits": torch.squeeze}),
    (r"sender embed is \[16, 4, 9\]", {"sent": lambda x: {"embed": x.transpose(0, 1)}}),
    ("no tensor for the sender embed", {"sent": lambda x: {}}),
    ("the logits is finite", {"logits": torch.log}),
    ("must return a gs.Trace, not Tensor", {"run": lambda tokens: tokens}),
    ("unknown receiver 'inn': did you mean 'in'", {"gates": route(("embed",), ("inn",))}),
    ("unknown sender 'L0'", {"gates": route(("L0",), ("in",))}),
    ("needs a tuple of senders", {"gates": route("embed", ("in",))}),
    ("no route for 'read'", {"gates": lambda: {"cell": {}}}),
    ("no candidate", {"gates": dict}),
    ("greater depth", {"senders": lambda: {"embed": gs.Site(1, ("embed",))}}),
    ("the site embed must be like", {"senders": lambda: {"embed": gs.Site(0, "embed")}}),
    ("no tensor for the attention of H0", {"heads": lambda: ["H0"]}),
    (r"raised ZeroDivisionError.*test_wrap_checker.py, line", {"logits": lambda x: 1 / 0}),
]


@pytest.mark.parametrize(("message", "methods"), MISTAKES, ids=[each[0] for each in MISTAKES])
def test_a_planted_mistake_is_named(message, methods):
    with pytest.raises(gs.GatescopeError, match=f"the subject Mine: .*{message}"):
        gs.check_subject(planted(**methods))


def test_the_subject_without_a_mistake_passes_and_leaves_the_generator_alone():
    before = torch.get_rng_state()
    assert gs.check_subject(planted()) is None
    assert torch.get_rng_state().equal(before)
    with pytest.raises(gs.GatescopeError, match="no `weights`"):
        gs.check_subject(replace(planted(), weights={}))


def test_a_glimpse_of_the_last_answer_is_found_in_a_long_task():
    with pytest.raises(gs.GatescopeError, match="future: its logits at position 510"):
        gs.check_subject(planted(gs.FlipFlop(), logits=only_at(510)))


def test_complex_and_whole_weights_keep_their_kind_and_set_no_precision():
    real, pairs = planted(), TASK.sample(4).edit("stored.register")
    phases = torch.tensor([1j, 2 + 1j])
    mixed = replace(real, weights={"order": torch.arange(2), "phases": phases} | real.weights)
    wide = mixed.to(torch.float64).weights
    assert [each.dtype for each in wide.values()] == [torch.int64, torch.complex128, torch.float64]
    assert wide["phases"].tolist() == phases.tolist()
    ours, theirs = (gs.steer(each, pairs, np.full(9, 0.5), "in") for each in (mixed, real))
    assert ours.equals(theirs)
