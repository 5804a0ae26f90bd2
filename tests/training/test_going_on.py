"""Going on from a trained model: `start`, on the same task or a larger one."""

import json
from dataclasses import dataclass, replace

import pytest
import torch
from places import ROOT
from plain import assert_same_tensors

import gatescope as gs
from gatescope.models.kinds.lstm import LSTMModel
from gatescope.studies.study_file import read_study

OLD = gs.ReferenceBack(trials=3)
NEW = gs.ReferenceBack(registers=3, symbols=4, trials=4)
SEARCHING = ROOT / "results/pool/models/seed-45.safetensors"
QUIET = {"sequences": 64, "track_pairs": 0, "workers": 1, "progress": False}
KINDS = {
    "learned": gs.Transformer(d_model=8),
    "sinusoidal": gs.Transformer(d_model=8, positions="sinusoidal"),
    "ordinary": gs.Transformer(d_model=8, positions="rotary", layer_norm=True, start_token=True),
    "lstm": gs.LSTM(d_model=8),
    "ssm": gs.SSM(d_model=8),
    "pbwm-like": gs.PBWMLike(),
}


def trained(task=OLD, epochs=1, **more):
    return gs.train(task, epochs=epochs, **QUIET | more).model


def answer_logits(model, words):
    tokens = torch.tensor(model.task.ids(words.ravel().tolist())).view(words.shape).long()
    return model.run(tokens).logits[:, 2::4, model.task.ids(["same", "diff"]).tolist()]


@pytest.mark.parametrize("kind", KINDS)
def test_before_any_training_it_answers_the_old_task_as_it_did(kind):
    donor = trained(model=KINDS[kind], seed=5)
    before = {name: weight.clone() for name, weight in donor.weights.items()}
    begun, words = trained(NEW, 0, start=donor), OLD.words(OLD.sample(20).tokens)
    assert begun.task == NEW and begun.architecture == donor.architecture
    assert OLD.ids(["Sym0"]) != NEW.ids(["Sym0"])
    torch.testing.assert_close(answer_logits(begun, words), answer_logits(donor, words))
    ended = trained(NEW, start=donor)
    assert any(not ended.weights[name].equal(begun.weights[name]) for name in before)
    assert all(donor.weights[name].equal(weight) for name, weight in before.items())


def test_what_is_new_starts_as_from_scratch_and_what_is_gone_is_dropped():
    donor = trained(d_model=8, seed=5)
    begun, fresh = (trained(NEW, 0, seed=2, d_model=8, start=s).weights for s in (donor, None))
    for new, token in enumerate(NEW.vocabulary):
        known = token in OLD.vocabulary
        source, old = (donor.weights, OLD.vocabulary.index(token)) if known else (fresh, new)
        assert begun["embed.W_E"][new].equal(source["embed.W_E"][old])
        assert begun["unembed.W_U"][:, new].equal(source["unembed.W_U"][:, old])
        assert begun["unembed.b_U"][new].equal(source["unembed.b_U"][old])
    places = donor.weights["pos_embed.W_pos"], fresh["pos_embed.W_pos"][OLD.context :]
    assert begun["pos_embed.W_pos"].equal(torch.cat(places))
    assert_same_tensors(trained(OLD, 0, start=trained(NEW, 0, start=donor)), donor)


def test_the_fast_engine_goes_on_as_the_plain_one(reference):
    task = gs.ReferenceBack(registers=3)
    fast, plain = (
        gs.train(task, start=reference, epochs=1, engine=engine, lr=1e-3, **QUIET)
        for engine in ("auto", "autograd")
    )
    assert fast.runs["engine"].tolist() == ["tables"]
    for column in "loss", "dev_loss":
        assert list(fast.curves[column]) == pytest.approx(
            list(plain.curves[column]), 1e-3, nan_ok=True
        )


def test_it_resumes_exactly_and_only_from_the_same_model(tmp_path):
    donor, out = trained(d_model=8, data_seed=7), tmp_path / "run"
    gs.save(donor, tmp_path / "donor.safetensors")
    trained(NEW, 1, start=tmp_path / "donor.safetensors", out=out)
    resumed = trained(NEW, 2, start=donor, out=out)
    assert_same_tensors(resumed, trained(NEW, 2, start=donor))
    assert resumed.data_seed == 7 and gs.load(out / "seed-0/model.safetensors").task == NEW
    assert_same_tensors(gs.results(out).model(epoch=0), trained(NEW, 0, start=donor))
    for other in trained(d_model=8, data_seed=7, seed=1), None:
        with pytest.raises(gs.GatescopeError, match="from the same model, or from none"):
            trained(NEW, 3, start=other, out=out, d_model=8, data_seed=7)


def test_equal_weights_for_other_tokens_are_another_start(tmp_path):
    one = trained(gs.ReferenceBack(registers=3, trials=2), 0, d_model=8)
    other = replace(one, task=gs.ReferenceBack(symbols=4, trials=3))
    trained(NEW, 0, start=one, out=tmp_path)
    with pytest.raises(gs.GatescopeError, match=r"start\.donor"):
        trained(NEW, 0, start=other, out=tmp_path)


def test_the_commands_options_change_the_models_own_task(command, tmp_path):
    gs.save(trained(replace(OLD, pool=6), model="lstm", d_model=8), donor := tmp_path / "donor")
    line = "train", "--start", donor, "--epochs", 0, "--sequences", 64, "--track-pairs", 0
    done = command(*line, "--registers", 3, "--out", tmp_path / "run", "--json")
    assert done.code == 0, done.err
    begun = gs.load(json.loads(done.out)["runs"][0]["model"])
    assert (begun.task, begun.architecture) == (replace(OLD, pool=6, registers=3), gs.LSTM(8))
    for flags, cause in {
        ("--model", "transformer"): "has kind 'lstm', not 'transformer'",
        ("--d-model", 16): "has d_model 8, not 16",
        ("--heads", 2): "'heads'",
        ("--model-set", "lr=1"): "'lr'",
        ("--set", "poool=3"): "'poool'",
    }.items():
        done = command(*line, *flags, "--out", tmp_path / "refused")
        assert done.code == 2 and cause in done.err
    assert not (tmp_path / "refused").exists()


class Bare(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = torch.nn.Embedding(9, 9)

    def forward(self, tokens):
        return self.embed(tokens)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (Bare, "bare torch.nn.Module"),
        (lambda: gs.wrap(Bare(), OLD, write="embed[:4]", read="embed[4:]"), "but not train it"),
        (lambda: "hf:gpt2", "not for a language model"),
        (lambda: "nowhere.safetensors", "is missing"),
        (lambda: gs.train(OLD, epochs=0, **QUIET), "a model or its file, not a Trained"),
    ],
)
def test_what_cannot_be_trained_is_refused(start, cause):
    with pytest.raises(gs.GatescopeError, match=cause):
        trained(start=start())


@dataclass(frozen=True)
class Lazy(gs.ReferenceBack):
    def odds(self, state, index, field, drawn):
        if field == "instruction" and index >= self.registers:
            return {"store": 1, "ignore": 3}
        return super().odds(state, index, field, drawn)


def test_a_file_goes_on_with_a_users_task(tmp_path):
    gs.save(trained(Lazy(trials=3), d_model=8), own := tmp_path / "own")
    gs.save(trained(d_model=8), ours := tmp_path / "ours")
    for file, task in (own, Lazy(trials=3)), (ours, OLD):
        larger = Lazy(registers=3, trials=3)
        begun = trained(larger, 0, start=file)
        assert_same_tensors(begun, trained(larger, 0, start=gs.load(file, task)))


@dataclass(frozen=True)
class Unlabelled(gs.LSTM):
    kind = "unlabelled"

    def axes(self, task):
        return {}


def test_an_architecture_with_no_axes_goes_on_only_with_the_same_tokens():
    donor = trained(model=Unlabelled(8))
    assert_same_tensors(trained(replace(OLD, trials=6), 0, start=donor), donor)
    with pytest.raises(gs.GatescopeError, match=r"tokens differ.*`axes`"):
        trained(gs.ReferenceBack(registers=1, symbols=4), 0, start=donor)


@pytest.mark.parametrize("layers", ["all", "L0"])
def test_a_studys_start_may_be_of_another_task(layers, reference, tmp_path):
    start = f"start = {{model = 'reference', layers = '{layers}'}}"
    (file := tmp_path / "s.toml").write_text(f"seeds = 0\nepochs = 0\ntask.registers = 3\n{start}")
    (setting,) = read_study(file).settings.values()
    begun = setting.spec(0).initial_state().weights
    copied = {n for n, w in reference.weights.items() if n.startswith("b") and w.equal(begun[n])}
    assert {name.split(".")[1] for name in copied} == ({"0", "1"} if layers == "all" else {"0"})
    same = setting.task.vocabulary.index("same"), reference.task.vocabulary.index("same")
    assert begun["embed.W_E"][same[0]].equal(reference.weights["embed.W_E"][same[1]])


def test_a_studys_whole_start_keeps_its_data_seed_through_the_stages(tmp_path):
    gs.save(trained(d_model=32, data_seed=7), tmp_path / "donor")
    text = "seeds = 0\nepochs = 0\ntask.trials = 3\nstart = {model = 'donor', layers = 'all'}\n"
    (file := tmp_path / "s.toml").write_text(
        text + "setting = [{name = 'a'}, {name = 'b', after = 'a'}]"
    )
    assert [each.training.data_seed for each in read_study(file).settings.values()] == [7, 7]
    file.write_text(text.replace("'all'", "'L0'"))
    assert read_study(file).settings["main"].training.data_seed == 0


def test_the_rate_is_eased_unless_it_is_given(tmp_path):
    def rate(donor, **more):
        return trained(epochs=0, start=donor, **more).past[-1].lr

    usual, slow = trained(d_model=32), trained(d_model=8, lr=1e-4)
    assert (rate(usual), rate(slow), rate(usual, lr=0.02)) == (0.001, 1e-4, 0.02)
    gs.save(usual, tmp_path / "donor")
    text = """seeds = 0\nepochs = 0\ntask.trials = 3\nsetting = [
        {name = 'whole', start = {model = 'donor', layers = 'all'}},
        {name = 'layer', start = {model = 'donor', layers = 'L0'}},
        {name = 'stage', after = 'layer'},
        {name = 'given', after = 'stage', training.lr = 0.02},
        {name = 'kept', after = 'given'}]"""
    (file := tmp_path / "s.toml").write_text(text)
    rates = [each.training.lr for each in read_study(file).settings.values()]
    assert rates == [0.001, 0.01, 0.001, 0.02, 0.02]
    file.write_text(text.replace(", layers = 'L0'", ""))
    with pytest.raises(gs.GatescopeError, match="say what to copy"):
        read_study(file)


@pytest.mark.full
@pytest.mark.parametrize("start", ["replica", "reference", SEARCHING])
def test_going_on_with_the_defaults_keeps_what_the_model_knew(start):
    run = gs.train({"registers": 3}, start=start, epochs=2, track_pairs=0, progress=False)
    accuracy = run.curves["dev_accuracy"].dropna()
    assert accuracy.min() == accuracy.iloc[0] and accuracy.iloc[-1] > 0.97


@pytest.mark.parametrize(
    ("kind", "engine"),
    [*((kind, "auto") for kind in KINDS), ("learned", "stacked"), ("learned", "autograd")],
)
def test_a_lesion_outlasts_training(kind, engine):
    whole = trained(model=KINDS[kind])
    parts = whole.removable()[1:3]
    tokens = torch.tensor(NEW.sample(20).tokens).long()
    for donor, stays in (whole.without(parts), True), (whole, False):
        rate = {} if kind == "pbwm-like" else {"lr": 0.02, "batch_size": 16}
        ended = trained(NEW, 2, start=donor, engine=engine, **rate)
        assert ended.run(tokens).logits.equal(ended.without(parts).run(tokens).logits) == stays


def test_an_older_lesion_which_cut_only_what_a_head_writes_lasts_too():
    model, name = trained(d_model=8), "blocks.0.attn.W_O"
    older = replace(model, weights=model.weights | {name: model.without(["L0H1"]).weights[name]})
    ended = trained(start=older).weights[name]
    assert ended[0].all() and not ended[1].any()


def test_a_lesion_that_training_could_undo_is_refused():
    class Own(LSTMModel):
        pass

    model = trained(model=gs.LSTM(8))
    own = Own(model.architecture, OLD, model.weights)
    with pytest.raises(gs.GatescopeError, match="training would bring back"):
        trained(start=own.without(own.removable()[:1]))


def test_a_subject_with_an_init_of_its_own_is_copied_and_moved():
    class Own(LSTMModel):
        def __init__(self, architecture, task, weights, **more):
            super().__init__(architecture, task, weights, **more)

    model = trained(NEW, model=gs.LSTM(8))
    moved = Own(model.architecture, NEW, model.weights).on(OLD).to(torch.float64)
    assert (type(moved), moved.task, moved.trained_on) == (Own, OLD, NEW)
    with pytest.raises(gs.GatescopeError, match="on another task already"):
        moved.on(NEW)
