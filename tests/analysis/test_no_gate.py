"""What is no gate is not called one: an edit of an item, or a site that carries everything."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from last_digit import LastDigit

import gatescope as gs
from gatescope.analysis.gating.markers import content_markers, dev_markers, marker_pairs
from gatescope.analysis.subspace.variables import variables_of
from gatescope.findings.analyses import ANALYSES

SHORT = gs.ReferenceBack(trials=4)
ITEM = gs.Marker(gs.Edit("stored.symbol"), "write", "stored")


@dataclass(frozen=True)
class TwoBack(gs.Task):
    """Every letter is stored, so there is nothing for a gate to decide."""

    name, length = "two-back", 6
    fields = {"letter": ("b", "d", "g"), "answer": ("match", "no")}  # noqa: RUF012

    def start(self):
        return (None, None), 0

    def step(self, state, trial):
        (older, newer), slot = state
        answer = older and ("match" if trial[0] == older else "no")
        return ((newer, trial[0]), 1 - slot), gs.Outcome(answer, reads=slot, writes=slot)

    def markers(self):
        return {"input_gating": gs.Marker(gs.Edit("stored.letter"), "write", "stored")}


def with_markers(**markers):
    @dataclass(frozen=True)
    class Marked(gs.ReferenceBack):
        def markers(self):
            return markers

    return replace(gs.constructed("gating", SHORT), task=Marked(trials=4))


@pytest.mark.parametrize(
    "task",
    [
        gs.ReferenceBack(),
        gs.ReferenceBack(registers=3, opening="hidden", trials=4),
        gs.ReferenceBack(registers=1, hide_answers=True),
        gs.ReferenceBack(pool=50, opening="shuffled"),
        gs.SIR2(registers=3),
        gs.FlipFlop(trials=16),
    ],
    ids=str,
)
def test_every_flipping_pair_of_a_built_in_marker_tests_a_gate(task):
    trials = task.sample(100)
    for name, pairs in marker_pairs(trials).items():
        assert len(pairs) == len(trials.edit(task.markers()[name].edits).flipping()) > 0


@pytest.mark.parametrize("seed", range(2))
def test_n_back_has_no_gate_to_find_in_any_model(seed):
    task, architecture = TwoBack(), gs.Transformer()
    model = architecture.build(
        task, architecture.initial_weights(task, np.random.default_rng(seed))
    )
    table = gs.audit(model, count=20)
    assert set(table["verdict"]) == {"inconclusive"} and np.isnan(table["value"]["input_gating"])
    assert (
        "no gate to test in input_gating, whose edit changes only an item" in table.attrs["reason"]
    )
    assert not dev_markers(model, 8)[1] and "gate" not in variables_of(task)


@pytest.mark.parametrize("marker", [ITEM, gs.Marker(gs.Edit("target.symbol"), "read", "target")])
def test_a_perfect_model_gets_no_verdict_from_an_edit_of_an_item(marker):
    table = gs.audit(with_markers(input_gating=marker), count=20)
    assert table["value"]["accuracy"] == 1 and set(table["verdict"]) == {"inconclusive"}
    assert table.attrs["reason"].startswith("There is no gate to test in input_gating")


def test_beside_true_markers_it_is_left_out_of_the_verdict():
    model = with_markers(item=ITEM, **SHORT.markers())
    table = gs.audit(model, count=20)
    assert content_markers(model.task) == ["item"] and set(table["verdict"]) == {"gates"}
    assert "no gate to test in item" in table["conclusion"].iloc[0]


def test_of_an_edit_that_may_change_either_only_the_pairs_that_change_the_gate_count():
    @dataclass(frozen=True)
    class AnyEdit(LastDigit):
        def markers(self):
            return {"input_gating": gs.Marker(gs.Edit("stored.stimulus"), "write", "stored")}

    pairs = marker_pairs(AnyEdit().sample(100))["input_gating"]
    edited = pairs.corrupt.tokens[pairs.corrupt.sequence, pairs.clean.positions("stored")[:, 0]]
    assert set(AnyEdit().words(edited)) == {"-", "?"} and pairs.dropped["only an item changes"]


def test_the_residual_stream_does_not_pass_for_a_gate():
    ours = gs.constructed("gating", SHORT)
    bridge, queries = gs.to_lens(ours), "blocks.1.attn.hook_q"
    stream = gs.audit(gs.wrap(bridge, SHORT, "blocks.1.hook_in", queries), count=12)
    assert (stream["whole"].iloc[1:] == 1).all() and set(stream["verdict"]) == {"inconclusive"}
    assert "the gate of input_gating, role_addressing, so any edit" in stream.attrs["reason"]
    keys = gs.audit(gs.wrap(bridge, SHORT, "blocks.1.attn.hook_k", queries), count=12)
    assert set(keys["verdict"]) == {"gates"}


def test_a_cue_that_picks_among_one_trials_items_tests_a_gate():
    @dataclass(frozen=True)
    class RetroCue(gs.Task):
        name, length = "retro-cue", 3
        fields = {"left": ("a", "b"), "right": ("c", "d"), "cue": ("L", "R")}  # noqa: RUF012
        fields["answer"] = tuple("ABCD")

        def start(self):
            return None

        def step(self, state, trial):
            if state is None:
                return trial[:2], gs.Outcome(writes=0)
            return state, gs.Outcome(state[trial[2] == "R"].upper(), reads=0)

        def markers(self):
            return {"output_gating": gs.Marker(gs.Edit("target.cue"), "read", "target")}

    assert len(marker_pairs(RetroCue().sample(50))["output_gating"]) == 100


class GatelessModel(gs.Subject):
    senders = receivers = gates = dict

    def run(self, tokens, changes=None, record=()):
        return gs.Trace(self.weights["logits"][tokens])


@dataclass(frozen=True)
class Gateless(gs.Architecture):
    kind = "gateless"

    def initial_weights(self, task, rng):
        return {"logits": torch.tensor(rng.normal(size=[len(task.vocabulary)] * 2)).float()}

    def build(self, task, weights):
        return GatelessModel(self, task, weights)


def test_a_model_that_names_no_gates_has_an_accuracy_and_no_markers():
    trained = gs.train(SHORT, model=Gateless(), epochs=1, sequences=64, progress=False)
    assert "dev_accuracy" in trained.curves and not SHORT.markers().keys() & set(trained.curves)
    table = gs.audit(trained.model, count=20)
    assert table["value"].notna().tolist() == [True, False, False, False]
    assert set(table["verdict"]) == {"inconclusive"} and "names no gates" in table.attrs["reason"]
    with pytest.raises(gs.GatescopeError, match="names no gates"):
        gs.generalise(trained.model, count=20)
    with pytest.raises(gs.GatescopeError, match="no sender before a receiver"):
        gs.circuit(trained.model, count=20)
    for name in "generalise", "circuit", "subspace":
        assert "names no" in ANALYSES[name].refuses(trained.model)
