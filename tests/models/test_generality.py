"""A new task and a new kind of subject, through training and the audit, by public names alone."""

from dataclasses import dataclass

import numpy as np
import pytest
from gated_cell import GatedCell
from plain import assert_same_tensors

import gatescope as gs

QUICK = {"sequences": 2000, "batch_size": 32, "lr": 0.02, "progress": False, "workers": 1}


@dataclass(frozen=True)
class Recall(gs.Task):
    """Keep, skip or recall an item. Only recalls are scored, so scored positions vary."""

    length: int = 5
    name = "recall"

    @property
    def fields(self):
        return {"cue": ("keep", "skip", "recall"), "item": ("x", "y", "z")}

    def start(self):
        return None

    def odds(self, state, index, field, drawn):
        return {"keep": 1} if index == 0 and field == "cue" else None

    def step(self, held, trial):
        cue, item = trial
        if cue == "keep":
            return item, gs.Outcome(writes="memory")
        return held, gs.Outcome(held, reads="memory") if cue == "recall" else gs.Outcome()

    def markers(self):
        return {"input_gating": gs.Marker((gs.Edit("stored.cue", to="skip"),), "write", "stored")}


def test_the_scored_positions_do_vary():
    labels = Recall().sample(50).labels()
    assert len({tuple(row) for row in labels >= 0}) > 8
    assert not (labels >= 0).any(1).all()


def test_a_transformer_learns_the_new_task_on_the_fast_engine():
    trained = gs.train(Recall(), epochs=15, **QUICK | {"lr": 0.005})
    assert trained.runs["engine"][0] == "tables"
    table = gs.audit(trained.model)
    assert list(table.index) == ["accuracy", "input_gating"]
    assert table["value"]["accuracy"] > 0.95
    assert table["n"]["input_gating"] > 100
    assert table["verdict"].iloc[0] != "inconclusive"


def test_both_engines_agree_on_the_new_task():
    fast, plain = (
        gs.train(Recall(), epochs=1, engine=engine, **QUICK | {"sequences": 256}).curves["loss"]
        for engine in ("tables", "autograd")
    )
    np.testing.assert_allclose(fast, plain, rtol=1e-4)


def test_a_recurrent_subject_learns_gates_and_is_saved(tmp_path):
    model = gs.train(Recall(), model=GatedCell(), epochs=4, out=tmp_path, **QUICK).model
    table = gs.audit(model)
    assert table["verdict"].iloc[0] in ("gates", "partly gates")
    assert table["untrained"]["input_gating"] < 0.6
    pairs = Recall().sample(200).edit("stored.cue", to="skip").flipping()
    assert gs.patch(model, pairs, "embed", "content", "stored")["success"].mean() < 0.1

    path = tmp_path / "seed-0/model.safetensors"
    assert_same_tensors(gs.load(path, Recall(), GatedCell()), model)
    with pytest.raises(gs.GatescopeError, match="'recall'"):
        gs.load(path)
    page = gs.report(tmp_path, task=Recall(), model=GatedCell(), progress=False).read_text()
    assert table["verdict"].iloc[0] in page


@pytest.mark.full  # test_own_task.py ships a task to workers too
def test_a_users_classes_reach_worker_processes():
    @dataclass(frozen=True)
    class Local(gs.ReferenceBack):
        name = "local"

    settings = QUICK | {"sequences": 64, "workers": 2}
    runs = gs.train(Local(trials=2), seeds="0-1", epochs=1, **settings).runs
    assert runs["status"].tolist() == ["finished", "finished"]
