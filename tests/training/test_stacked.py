"""The stacked engine against autograd, and which engine `auto` picks. All of it runs on a CPU."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from gradients import gradients_by

import gatescope as gs
from gatescope.models import Transformer, TransformerModel
from gatescope.training import (
    RunSpec,
    Training,
    autograd,
    choose_engine,
    memory,
    stacked,
    train_epoch,
)
from gatescope.training.autograd import AutogradEngine
from gatescope.training.stacked import Stack, StackedEngine

TASK = gs.ReferenceBack(trials=4)
# Three batches an epoch, the last of them smaller.
TRAINING = Training(batch_size=16, sequences=40, halving_epochs=1, weight_decay=0.1)
MODELS = {
    "default": Transformer(d_model=16),
    "three layers": Transformer(layers=3, heads=3, d_model=12, d_head=5),
    "sinusoidal": Transformer(d_model=16, positions="sinusoidal"),
}


@dataclass(frozen=True)
class Custom(Transformer):
    def build(self, task, weights):
        return super().build(task, weights).without(["L0H0"])


@pytest.fixture(autouse=True)
def no_stack_is_kept():
    yield
    stacked._stack.cache_clear()


def runs(model=MODELS["default"], training=TRAINING):
    specs = [RunSpec(TASK, model, training, seed) for seed in (0, 5, 9)]
    return specs, [spec.initial_state() for spec in specs]


def assert_close(found, wanted, tolerance=1e-4):
    assert list(found) == list(wanted)
    for name in wanted:
        assert (found[name] - wanted[name]).norm() <= tolerance * wanted[name].norm(), name


def assert_same_runs(found, wanted):
    for (state, losses), (right, right_losses) in zip(found, wanted, strict=True):
        assert state.step == right.step
        np.testing.assert_allclose(losses, right_losses, rtol=1e-5)
        for group in "weights", "first_moments", "second_moments":
            assert_close(getattr(state, group), getattr(right, group))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_gradients_match_autograd(model):
    (spec, *_), (state, *_) = runs(model)
    subject = spec.model(state.weights)
    loss, gradients = gradients_by("stacked", subject, *spec.data())
    right_loss, right = AutogradEngine().gradients(subject.to(torch.float64), *spec.data())
    assert loss == pytest.approx(right_loss, rel=1e-6)
    assert_close(gradients, right, 1e-5)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_steps_match_autograd_from_the_middle_of_an_epoch(model):
    specs, states = runs(model)
    states = [state for state, _ in AutogradEngine().advance(specs, states, 2)]
    kept = [state.copy(state.step) for state in states]
    found = StackedEngine().advance(specs, states, 6)
    assert_same_runs(found, AutogradEngine().advance(specs, kept, 6))
    for state, copy, (after, _) in zip(states, kept, found, strict=True):
        assert_close(state.weights, copy.weights, 0)
        assert all(torch.equal(after.weights[n], state.weights[n]) for n in model.frozen())


def test_a_batch_may_exceed_the_data():
    specs, states = runs(training=replace(TRAINING, batch_size=64))
    assert_same_runs(*(e.advance(specs, states, 2) for e in (StackedEngine(), AutogradEngine())))


def test_seeds_that_do_not_fit_at_once_take_turns(monkeypatch):
    specs, states = runs()
    together = StackedEngine().advance(specs, states, 3)
    monkeypatch.setattr(memory, "_CPU_BYTES", 2 * stacked._bytes_per_seed(specs[0], 3))
    assert_same_runs(StackedEngine().advance(specs, states, 3), together)


@pytest.mark.parametrize("engine", [StackedEngine, AutogradEngine])
def test_a_batch_that_does_not_fit_at_once_goes_in_parts(engine, monkeypatch):
    specs, states = runs()
    whole, sizes, run = engine().advance(specs, states, 3), [], TransformerModel.run

    def counted(self, tokens):
        sizes.append(len(tokens))
        return run(self, tokens)

    monkeypatch.setattr(TransformerModel, "run", counted)
    stacked._stack.cache_clear()
    monkeypatch.setattr(autograd, "fused_fits", lambda model: False)
    monkeypatch.setattr(memory, "_CPU_BYTES", 7 * memory.sequence_bytes(MODELS["default"], TASK))
    assert_same_runs(engine().advance(specs, states, 3), whole)
    assert sizes[:3] == [7, 7, 2]


def test_the_memory_of_a_sequence_is_not_underrated_and_has_a_limit():
    task, model = gs.FlipFlop(), Transformer(layers=4, heads=8)
    patterns = 4 * 4 * 8 * 512**2
    assert patterns < memory.sequence_bytes(model, task) < 2 * patterns
    assert memory.sequences_at_once(model, task, "cpu") == 9
    spec = RunSpec(gs.FlipFlop(2048), replace(model, layers=8), Training(batch_size=1), 0)
    with pytest.raises(gs.GatescopeError, match=r"one sequence would take .* limit is 4,096 MB"):
        choose_engine(spec)


def test_a_step_is_set_up_for_its_graph_once_for_all_calls(monkeypatch):
    """With the CPU standing in for a GPU. Each `_Replayed` captures one graph."""
    made = []
    monkeypatch.setattr(stacked, "_Replayed", lambda step, device: made.append(device) or step)
    specs, states = runs(MODELS["sinusoidal"])
    for seeds in slice(2), slice(1, 3), slice(2):
        found = StackedEngine("cpu:0").advance(specs[seeds], states[seeds], 2)
        assert_same_runs(found, AutogradEngine().advance(specs[seeds], states[seeds], 2))
        states[seeds] = [state for state, _ in found]
        states = [replace(state, step=2) for state in states]
    assert made == ["cpu:0"]


def test_a_diverging_seed_leaves_the_others_alone():
    specs, states = runs()
    healthy = train_epoch(specs, states, StackedEngine(), [])
    states[1].weights["embed.W_E"].mul_(1e30)
    found = train_epoch(specs, states, StackedEngine(), [])
    assert [bool(run.failure) for run in found] == [False, True, False]
    for index in 0, 2:
        assert_close(found[index].state.weights, healthy[index].state.weights, 0)


def test_train_resumes_exactly_and_agrees_with_autograd(tmp_path):
    def train(engine, epochs, out=None):
        settings = {"d_model": 16, "batch_size": 16, "sequences": 40, "track_pairs": 8}
        options = {"engine": engine, "epochs": epochs, "out": out, "workers": 1, "progress": False}
        return gs.train(TASK, seeds="0-1", **settings, **options)

    train("stacked", 1, tmp_path)
    resumed, whole, plain = train("auto", 2, tmp_path), train("stacked", 2), train("autograd", 2)
    assert set(resumed.runs["engine"]) == {"stacked"}
    for seed in 0, 1:
        assert_close(resumed.models[seed].weights, whole.models[seed].weights, 0)
        assert_close(resumed.models[seed].weights, plain.models[seed].weights)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_step_stays_on_its_device_and_reads_nothing_back(model):
    """Tensors on `meta` hold no values, so whatever a CUDA graph forbids fails there too."""
    specs, states = runs(model)
    stack = Stack(specs[0], len(states), "meta")
    stack.load(states)
    stack.step()
    assert stack.losses.is_meta


def test_each_call_of_a_replayed_step_takes_one_step(monkeypatch):
    """With stand-ins for CUDA, this checks the bookkeeping around the capture and no more."""
    events = []

    class Fake:
        def wait_stream(self, other):
            pass

        def replay(self):
            events.append("replay")

    @contextlib.contextmanager
    def capturing(graph, stream):
        yield
        events[-1] = "capture"

    monkeypatch.setattr(stacked, "_side_stream", lambda device: Fake())
    fakes = {"current_stream": Fake, "CUDAGraph": Fake, "graph": capturing}
    for name, fake in (fakes | dict.fromkeys(["device", "stream"], contextlib.nullcontext)).items():
        monkeypatch.setattr(torch.cuda, name, fake)
    step = stacked._Replayed(lambda: events.append("step"), "cuda")
    for _ in range(5):
        step()
    assert events == ["step"] * 3 + ["capture", "replay", "replay"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu_steps_match_the_cpu():
    specs, states = runs()
    found = StackedEngine("cuda").advance(specs, states, 8)
    assert_same_runs(found, AutogradEngine().advance(specs, states, 8))


def test_another_architecture_is_refused():
    with pytest.raises(gs.GatescopeError, match="Transformers only"):
        choose_engine(RunSpec(TASK, Custom(), TRAINING, 0), "stacked")


def test_auto_stacks_on_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for model, name in (MODELS["three layers"], "stacked"), (Custom(), "autograd"):
        engine = choose_engine(RunSpec(TASK, model, TRAINING, 0), "auto", "cuda")
        assert (engine.name, engine.device) == (name, "cuda")


@pytest.mark.parametrize(
    ("task", "model", "batch_size", "name"),
    [
        ({}, {}, 256, "tables"),
        ({}, {}, 1, "tables"),
        ({"symbols": 30}, {}, 256, "tables"),
        ({"trials": 100}, {}, 256, "tables"),
        ({}, {"d_model": 256}, 256, "tables"),
        ({"symbols": 100}, {}, 4, "tables"),
        ({"symbols": 300}, {}, 256, "tables"),
        ({"trials": 4}, {"heads": 4, "d_head": 512}, 256, "tables"),
        ({"pool": 1000}, {"d_model": 256}, 1, "autograd"),
        ({}, {"d_model": 1024}, 4, "autograd"),
        ({}, {"layers": 3}, 256, "autograd"),
    ],
)
def test_auto_on_a_cpu_weighs_the_tables_against_the_batch(task, model, batch_size, name):
    training = Training(batch_size=batch_size)
    spec = RunSpec(gs.ReferenceBack(**task), Transformer(**model), training, 0)
    assert choose_engine(spec).name == name
