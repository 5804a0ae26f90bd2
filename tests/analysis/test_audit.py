"""The audit says what is true of models whose mechanisms are known."""

import json
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import torch
from last_digit import LastDigit

import gatescope as gs
from gatescope.analysis.gating.conclusion import scores
from gatescope.analysis.gating.markers import dev_markers, dev_pairs, marker_pairs
from gatescope.analysis.gating.whole import whole_paths
from gatescope.models import TransformerModel
from gatescope.models.kinds.transformer.constructed import _Wiring
from gatescope.tasks import split
from gatescope.tasks.splits import Splits

SHORT = gs.ReferenceBack(trials=5)
MANY_SYMBOLS = gs.ReferenceBack(symbols=30, trials=3)
KEY_MARKERS = ["input_gating", "role_addressing"]


def audited(model, count=60, **options):
    table = gs.audit(model, count=count, **options)
    return table.iloc[1:], table.iloc[0]


def as_own(kind, model):
    return kind(model.architecture, model.task, model.weights)


class Deaf(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        return super().run(tokens, None, record)


class DeafKeys(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        kept = {name: each for name, each in (changes or {}).items() if name.endswith(".q")}
        return super().run(tokens, kept, record)


class Brittle(TransformerModel):
    """Perfect, until any patch makes it say `diff`."""

    def run(self, tokens, changes=None, record=()):
        trace = super().run(tokens, None, record)
        moved = sum(each.abs().sum((1, 2)) for each in (changes or {}).values()) > 0
        trace.logits[..., self.task.answer_ids[1]] += 100 * torch.as_tensor(moved).reshape(-1, 1)
        return trace


class Own(TransformerModel):
    """Not the package's class, so it gets no fast path."""


@pytest.mark.parametrize("repair", [False, True])
def test_keys_that_gate_one_token_later_gate_and_the_narrow_markers_stay(repair):
    markers, found = audited(gs.constructed("later-keys", SHORT), repair=repair)
    assert (found["verdict"], found["narrow_verdict"]) == ("gates", "partly gates")
    assert (markers["value"].tolist(), markers["whole"].tolist()) == ([0, 0, 1], [1, 1, 1])
    assert found["conclusion"] == (
        "The model gates: input gating and role addressing sit in the keys of layer 1, from the "
        "next trial's instruction to register, which the narrow patch misses; output gating sits "
        "in the queries of layer 1, at the target trial's symbol."
    )


def test_the_table_is_made_from_the_result():
    model = gs.constructed("later-keys", SHORT)
    found, table = gs.audit_result(model, count=20), gs.audit(model, count=20)
    assert (found.verdict, found.narrow_verdict, found.receiver) == ("gates", "partly gates", "L1")
    assert "verdict" not in found.scores and not found.scores.attrs
    assert table[list(found.scores)].equals(found.scores)
    assert set(table["conclusion"]) == {found.conclusion}
    assert table.attrs == {"directions": found.directions, "reason": None}


def test_the_papers_gate_is_found_in_the_stored_trial():
    markers, found = audited(gs.constructed("gating", SHORT))
    assert found["narrow_verdict"] == "gates" and "misses" not in found["conclusion"]
    where = "the keys of layer 1, from the stored trial's symbol to answer"
    assert markers["where"][KEY_MARKERS].tolist() == [where, where]


def test_a_perfect_model_whose_values_gate_fails_the_whole_gate_too():
    markers, found = audited(gs.constructed("values", SHORT))
    assert (found["value"], found["verdict"]) == (1, "partly gates")
    assert markers["whole"].tolist() == [0, 1, 1] and markers["where"].isna().tolist() == [1, 0, 0]
    alone = gs.constructed("values", replace(SHORT, registers=1))
    assert audited(as_own(Own, alone))[1]["verdict"] == "does not gate"


@pytest.mark.parametrize("task", [gs.SIR2(trials=8), gs.SIR2(registers=3, symbols=5, trials=9)])
def test_a_query_that_is_its_own_cue_gates_in_every_measure(task):
    model = gs.constructed("gating", task)
    markers, found = audited(model)
    assert (found["value"], found["verdict"], found["narrow_verdict"]) == (1, "gates", "gates")
    assert markers["value"].tolist() == [1, 1, 1]
    assert markers["where"]["output_gating"].endswith("at the target trial's control")
    assert set(dev_markers(model, 32)[1].values()) == {1}
    general = gs.generalise(model, count=20).conditions.query("level == 'all'")
    assert general["value"].tolist() == [1, 1, 1, 1]


def test_a_gate_in_the_first_layer_is_found():
    net = _Wiring(task := LastDigit())
    digits = task.ids(["1", "2"])
    net.attend(0, 0, np.tile(10.0 * net.position, (task.context, 1)))
    net.k[0][0, net.own[digits], -1], net.q[0][0, net.position, -1] = 1, 1000
    net.copy(0, 0, digits, net.gathered)
    net.w["unembed.W_U"][net.gathered[digits], task.answer_ids] = 10
    markers, found = audited(net.build())
    assert (found["verdict"], markers["value"].item(), markers["whole"].item()) == ("gates", 0, 1)
    assert markers["where"].item() == "the keys of layer 0, at the stored trial's stimulus"


def test_no_constant_answer_passes_however_lopsided_the_flips():
    table = gs.audit(as_own(Brittle, gs.constructed("gating", MANY_SYMBOLS)), count=250)
    markers = table.iloc[1:]
    assert table["value"].iloc[0] == 1 and (markers["untrained"] <= 0.6).all()
    assert {*markers[["value", "balanced", "whole", "constant"]].to_numpy().ravel()} == {0.5}
    assert {*table["verdict"], *table["narrow_verdict"]} == {"does not gate"}
    directions = {(row["answer"], row["value"], row["whole"]) for row in table.attrs["directions"]}
    assert directions == {("same", 0, 0), ("diff", 1, 1)}


def test_flips_in_one_direction_show_nothing():
    markers, found = audited(gs.constructed("gating", MANY_SYMBOLS), count=3)
    assert markers[["value", "whole", "constant"]].isna().all(axis=None) and markers["n"].all()
    assert found["verdict"] == "inconclusive" and "one answer only" in found["conclusion"]
    failing = audited(gs.constructed("values", MANY_SYMBOLS), count=3)[0]
    assert scores(failing).fillna(-1).tolist() == [0, -1, -1]


def test_the_whole_gate_is_the_public_patch_at_every_token(reference):
    markers, trials = audited(reference, 60)[0], reference.split("test", 60)
    for name, path in whole_paths(reference, 64).items():
        pairs = marker_pairs(trials)[name]
        found = gs.patch(as_own(Own, reference), pairs, path.senders, path.receivers, "all")
        by_direction = found["success"].groupby(pairs.corrupt.answer).mean()
        assert markers["whole"][name] == pytest.approx(by_direction.mean())


def test_an_audit_by_whole_runs_is_the_same(reference):
    model = reference.to(torch.float64)
    fast, plain = (gs.audit(each, count=30) for each in (model, as_own(Own, model)))
    assert fast["where"].iloc[1:].notna().all()
    pd.testing.assert_frame_equal(pd.DataFrame(fast), pd.DataFrame(plain))


def test_a_subject_that_ignores_patches_gets_no_markers():
    model = as_own(Deaf, gs.constructed("gating", SHORT))
    markers, found = audited(model, 20)
    assert markers[["value", "whole"]].isna().all(axis=None) and found["verdict"] == "inconclusive"
    assert found["conclusion"].startswith("Patches have no effect")


@pytest.mark.full
def test_generalise_gives_such_a_subject_its_accuracy_alone():
    model = as_own(Deaf, gs.constructed("gating", SHORT))
    with pytest.warns(UserWarning, match="Patches have no effect"):
        assert set(gs.generalise(model, count=5).conditions["measure"]) == {"accuracy"}


def test_nor_do_the_markers_of_one_gate_that_it_ignores():
    markers, found = audited(as_own(DeafKeys, gs.constructed("gating", SHORT)), 20)
    assert markers["value"].fillna(-1).tolist() == [-1, -1, 1]
    assert found["verdict"] == "inconclusive"
    assert "gates of input_gating, role_addressing," in found["conclusion"]


def test_a_gate_away_from_the_markers_place_is_not_said_to_be_there():
    @dataclass(frozen=True)
    class Astray(gs.ReferenceBack):
        def markers(self):
            return {"input_gating": replace(super().markers()["input_gating"], at="target")}

    model = replace(gs.constructed("gating", SHORT), task=Astray(trials=5))
    markers, found = audited(model)
    assert found["verdict"] == "gates" and "but not within the target" in markers["where"].item()


def test_curves_that_left_out_the_embedding_open_but_do_not_go_on(tmp_path):
    asked = {"out": tmp_path, "d_model": 4, "sequences": 8, "track_pairs": 4, "workers": 1}
    gs.train(task := gs.SIR2(trials=6), epochs=0, **asked)
    manifest = json.loads((tmp_path / "run.json").read_text())
    del manifest["tracks_embedding"]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert len(gs.train(task, epochs=0, **asked).curves) == len(
        gs.results(tmp_path).tables["curves"]
    )
    with pytest.raises(gs.GatescopeError, match=r"understate gating.*another folder"):
        gs.train(task, epochs=1, **asked)


def test_a_subject_that_ignores_its_weights_has_no_untrained_control():
    model = gs.constructed("gating", SHORT)

    class Fixed(TransformerModel):
        def run(self, *arguments, **options):
            return model.run(*arguments, **options)

    table = gs.audit(as_own(Fixed, model), count=20)
    assert table["untrained"].isna().all() and set(table["verdict"]) == {"gates"}


def test_a_task_with_no_markers_is_the_reason_given(command, monkeypatch):
    monkeypatch.setattr(gs.ReferenceBack, "markers", lambda self: {})
    asked = "audit", "constructed:gating", "--set", "trials=2", "--count", 20
    printed, found = command(*asked).out, json.loads(command(*asked, "--json").out)
    table = gs.audit(gs.constructed("gating", gs.ReferenceBack(trials=2)), count=20)
    assert table.attrs["reason"] == table["conclusion"].item() == found["reason"]
    assert found["reason"].startswith("The task defines no markers") and found["reason"] in printed
    assert "register" not in printed


@pytest.mark.parametrize("task", [SHORT, gs.ReferenceBack(pool=50), gs.FlipFlop(trials=16)])
@pytest.mark.parametrize("count", [4, 256])
def test_the_dev_pairs_are_the_first_of_the_whole_split(task, count):
    whole = marker_pairs(split(task, "dev").select(slice(40 * count)))
    found = dev_pairs(task, Splits(task.vocabulary), count)
    assert list(found) == [name for name in whole if len(whole[name])]
    for name, pairs in found.items():
        ours, first = pairs.corrupt, whole[name].corrupt.select(slice(count))
        np.testing.assert_array_equal(ours.tokens[ours.sequence], first.tokens[first.sequence])
        np.testing.assert_array_equal(ours.trial, first.trial)
