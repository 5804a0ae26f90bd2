"""Whatever repeats the Transformer's forward pass either matches `run`, or stands aside."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
import torch
from plain import random_model

import gatescope as gs
from gatescope.analysis.mechanism.score_parts import split_scores
from gatescope.exchange.config import exportable
from gatescope.models import TransformerModel
from gatescope.patching import Job, Path, jobs, run_jobs
from gatescope.patching.cuts import CutRun, cut_run, edges, outputs
from gatescope.training import RunSpec, Training
from gatescope.training.autograd import loss_of
from gatescope.training.choice import ENGINES

TASK = gs.ReferenceBack(trials=3)
TRIALS = TASK.sample(6)
OPTIONS = {
    "layers": 3,
    "heads": 1,
    "d_model": 7,
    "d_head": 3,
    "positions": "sinusoidal",
    "init_scale": 1.0,
}


@dataclass(frozen=True, eq=False, repr=False)
class Backwards(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        turned = self.weights | {"pos_embed.W_pos": self.weights["pos_embed.W_pos"].flip(0)}
        return TransformerModel(self.architecture, self.task, turned).run(tokens, changes, record)


@dataclass(frozen=True)
class BuildsBackwards(gs.Transformer):
    def build(self, task, weights):
        return Backwards(self, task, weights)


@pytest.fixture(params=[*OPTIONS, "a later option", "a subclass"])
def model(request, monkeypatch):
    if request.param in OPTIONS:
        return random_model(TASK, **{request.param: OPTIONS[request.param]})
    plain = random_model(TASK)
    if request.param == "a subclass":
        return BuildsBackwards(d_model=10).build(TASK, plain.weights)
    # As if `run` had learnt of it, and no other path had.
    object.__setattr__(plain.architecture, "positions", "backwards")
    run = TransformerModel.run

    def backwards(self, *given, **named):
        turned = self.weights | {"pos_embed.W_pos": self.weights["pos_embed.W_pos"].flip(0)}
        return run(replace(self, weights=turned), *given, **named)

    monkeypatch.setattr(TransformerModel, "run", backwards)
    return plain


def test_every_setting_is_tried_here():
    assert set(OPTIONS) == {each.name for each in fields(gs.Transformer)}


@pytest.mark.parametrize("name", ["tables", "stacked", "autograd"])
def test_the_engines(model, name):
    engine = ENGINES[name]()
    if reason := engine.refuses(RunSpec(TASK, model.architecture, Training(), 0)):
        assert name != "autograd" and (model.unlike_plain() or "has 3") in reason
        return
    tokens, labels = map(torch.tensor, TRIALS.arrays())
    loss, _ = engine.gradients(model.to(torch.float32), TRIALS.tokens, TRIALS.labels())
    assert loss == pytest.approx(loss_of(model, tokens, labels).item(), rel=1e-4)


def test_patches_and_cuts(model, monkeypatch):
    pairs = TRIALS.edit("stored.symbol")
    job = Job.patching(model, pairs, Path(("L0",), ("L1.k",), "stored"))
    (fast,) = run_jobs(model, [job])
    monkeypatch.setattr(jobs, "shortcut_fits", lambda *_: False)
    np.testing.assert_allclose(fast.logits, run_jobs(model, [job])[0].logits, atol=1e-9)
    source = outputs(model, pairs.corrupt.tokens[pairs.corrupt.sequence])
    cuts = dict.fromkeys(edges(model)[::3], torch.ones(len(pairs), TASK.context, dtype=torch.bool))
    found, plain = (each(model, pairs.clean).logits(cuts, source) for each in (cut_run, CutRun))
    np.testing.assert_allclose(found, plain, atol=1e-9)


def test_score_parts_the_export_and_the_explorer(model, tmp_path):
    """The last two are held against `run` in their own tests."""
    if reason := model.unlike_plain():
        page = tmp_path / "page.html"
        for call in (
            gs.mechanism,
            exportable,
            lambda m: gs.explore(m, page),
            lambda m: gs.score_parts(m, TRIALS),
        ):
            with pytest.raises(gs.GatescopeError, match=reason):
                call(model)
        return
    parts, attention = split_scores(model, 1, TRIALS)
    seen = np.arange(TASK.context) <= TRIALS.query[:, None, None]
    scores = torch.tensor(np.where(seen, parts.sum((3, 4)), -np.inf))
    np.testing.assert_allclose(scores.softmax(-1), attention, atol=1e-9)


def test_a_subject_that_ignores_its_weights_has_no_untrained_control(reference):
    class Wrapped(TransformerModel):
        def run(self, *given, **named):
            return reference.run(*given, **named)

    table = gs.audit(Wrapped(reference.architecture, reference.task, reference.weights), count=20)
    assert table["untrained"].isna().all() and table["value"]["accuracy"] == 1
    assert gs.audit(reference, count=20)["untrained"]["accuracy"] < 0.8


@pytest.mark.parametrize("kind", ["transformer", "lstm", "pbwm-like"])
def test_every_kind_of_the_package_has_one_even_before_training(kind):
    model = gs.train(TASK, model=kind, epochs=0, progress=False).model
    assert gs.audit(model, count=20)["untrained"].notna().all()
