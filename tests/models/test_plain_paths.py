"""Whatever repeats the Transformer's forward pass either matches `run`, or stands aside."""

from dataclasses import dataclass, fields, replace

import numpy as np
import pytest
import torch
from gradients import gradients_by
from options import OPTIONS, TASK, shaken
from unplain import PLAIN, SETTINGS, model_with, reason_for

import gatescope as gs
from gatescope.analysis.mechanism.score_parts import split_scores
from gatescope.exchange.exporting import exportable
from gatescope.models import TransformerModel
from gatescope.patching import Job, Path, jobs, run_jobs
from gatescope.patching.cuts import CutRun, cut_run, edges, outputs
from gatescope.studies.study_file import read_study
from gatescope.training import RunSpec, Training
from gatescope.training.autograd import loss_of
from gatescope.training.choice import ENGINES

TRIALS = TASK.sample(6)


@dataclass(frozen=True, eq=False, repr=False)
class Backwards(TransformerModel):
    def run(self, tokens, changes=None, record=()):
        turned = self.weights | {"pos_embed.W_pos": self.weights["pos_embed.W_pos"].flip(0)}
        return TransformerModel(self.architecture, self.task, turned).run(tokens, changes, record)


@dataclass(frozen=True)
class BuildsBackwards(gs.Transformer):
    def build(self, task, weights):
        return Backwards(self, task, weights)


@pytest.fixture(params=[*SETTINGS, "ssm", "a later option", "a subclass"])
def model(request, monkeypatch):
    if request.param in (*SETTINGS, "ssm"):
        return model_with(request.param)
    plain = model_with("init_scale")
    if request.param == "a subclass":
        return BuildsBackwards(d_model=10, d_head=6).build(TASK, plain.weights)
    # As if the model had learnt of it, and no other path had.
    object.__setattr__(plain.architecture, "positions", "backwards")
    embedded = TransformerModel.embedded

    def backwards(self, tokens):
        turned = self.weights | {"pos_embed.W_pos": self.weights["pos_embed.W_pos"].flip(0)}
        return embedded(replace(self, weights=turned), tokens)

    monkeypatch.setattr(TransformerModel, "embedded", backwards)
    return plain.architecture.build(TASK, plain.weights)


def test_every_setting_is_tried_here():
    tried = {name for settings in SETTINGS.values() for name in settings}
    assert tried == {each.name for each in fields(gs.Transformer)}


@pytest.mark.parametrize("option", [*SETTINGS, "ssm"])
def test_the_reason_names_the_option(option):
    reason = model_with(option).unlike_plain()
    assert reason is None if option in PLAIN else reason.endswith(reason_for(option))


@pytest.mark.parametrize("name", ["tables", "stacked", "autograd"])
def test_the_engines(model, name):
    engine = ENGINES[name]()
    if reason := engine.refuses(RunSpec(TASK, model.architecture, Training(), 0)):
        assert name != "autograd" and (model.unlike_plain() or "has 3") in reason
        return
    tokens, labels = map(torch.tensor, TRIALS.arrays())
    loss, _ = gradients_by(name, model.to(torch.float32), TRIALS.tokens, TRIALS.labels())
    assert loss == pytest.approx(loss_of(model, tokens, labels).item(), rel=1e-4)


def test_patches_and_cuts(model, monkeypatch):
    pairs, route = TRIALS.edit("stored.symbol"), next(iter(model.gates().values()))["write"]
    job = Job.patching(model, pairs, Path(route.senders, route.receivers, "stored"))
    (fast,) = run_jobs(model, [job])
    monkeypatch.setattr(jobs, "shortcut_fits", lambda *_: False)
    np.testing.assert_allclose(fast.logits, run_jobs(model, [job])[0].logits, atol=1e-9)
    source = outputs(model, pairs.corrupt.tokens[pairs.corrupt.sequence])
    cuts = dict.fromkeys(edges(model)[::3], torch.ones(len(pairs), TASK.context, dtype=torch.bool))
    found, plain = (each(model, pairs.clean).logits(cuts, source) for each in (cut_run, CutRun))
    np.testing.assert_allclose(found, plain, atol=1e-9)


def test_score_parts_the_mechanism_and_the_explorer(model, tmp_path):
    """The last two are held against `run` in their own tests."""
    if reason := model.unlike_plain():
        page = tmp_path / "page.html"
        for call in (
            gs.mechanism,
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


@pytest.mark.parametrize(
    ("model", "message"),
    [("ssm", "kind 'ssm'"), ("a later option", "'backwards'"), ("a subclass", "of its own")],
    indirect=["model"],
)
def test_the_export_refuses_what_it_does_not_know(model, message):
    with pytest.raises(gs.GatescopeError, match=message):
        exportable(model)


@pytest.mark.parametrize("option", OPTIONS)
def test_a_head_start_copies_all_of_a_like_model_and_refuses_another(option, tmp_path, monkeypatch):
    gs.save(donor := shaken(**OPTIONS[option]), tmp_path / "donor")
    (file := tmp_path / "study.toml").write_text(
        'seeds = 0\nepochs = 0\nstart = {model = "donor", layers = "L0+L1"}'
    )
    task = {key: value for key, value in TASK.describe().items() if value is not None}

    def start(architecture):
        monkeypatch.chdir(tmp_path)
        study = read_study(file, {"task": task, "model": architecture.describe()})
        return study.settings["main"].start

    copied = start(donor.architecture).weights
    assert copied.keys() == donor.weights.keys()
    assert all(weight.equal(copied[name]) for name, weight in donor.weights.items())
    with pytest.raises(gs.GatescopeError, match=f"model.{reason_for(option).split()[0]} = "):
        start(shaken().architecture)
    with pytest.raises(gs.GatescopeError, match="not 'ssm'"):
        start(gs.SSM())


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
