"""Real models from the Hugging Face hub, and the figures on their page."""

import json
import re
import runpy

import pandas as pd
import pytest
import torch
import transformers
from places import ROOT

import gatescope as gs

PAGE = (ROOT / "docs/guides/language-models.md").read_text()
RESULTS = ROOT / "results/language"
EXAMPLE = runpy.run_path(ROOT / "examples/name_movers.py")
DISTILGPT2, GPT2 = "distilbert/distilgpt2", "openai-community/gpt2"
AUDITED = [DISTILGPT2, GPT2, "HuggingFaceTB/SmolLM2-135M-Instruct"]
MOVERS, OPPONENTS = {"L9H9", "L9H6", "L10H0"}, {"L10H7", "L11H10"}


def recorded_audit(name):
    return json.loads((RESULTS / f"{name.partition('/')[2]}.json").read_text())


def test_distilgpt2_cannot_do_the_task(command):
    _, *line = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].replace(GPT2, DISTILGPT2).split()
    done = command(*line, "--count", 3, "--shots", 1, "--json")
    found = json.loads(done.out)
    assert (found["verdict"], found["receiver"], found["heads"]) == ("inconclusive", None, [])
    assert found["accuracy"]["n"] == 30
    for marker in "input_gating", "role_addressing", "output_gating":
        assert {"value": None, "low": None, "high": None, "n": 0}.items() <= found[marker].items()
    assert "Scoring" in done.err


def test_the_page_runs_and_its_model_answers_as_transformers_does():
    names = {}
    for block in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(block, names)
    model, text = names["model"], "store Reg0 Sym2 diff store Reg1 Sym0 diff ignore Reg1 Sym0"
    ids = model.tokenizer(f"<|endoftext|>{model.prompt} {text}", return_tensors="pt")["input_ids"]
    with torch.no_grad():
        network = transformers.AutoModelForCausalLM.from_pretrained(DISTILGPT2)
        logits = network(ids, logits_to_keep=1).logits[0, -1]
    same, diff = logits[model.tokenizer.encode(" same diff")].tolist()
    assert gs.predict(model, text)["logit_diff"][0] == pytest.approx(same - diff, abs=1e-3)


def test_gpt2s_name_movers():
    model = gs.load(f"hf:{GPT2}")
    pairs = EXAMPLE["indirect_objects"](model, 16)
    ranked = gs.rank_heads(model, pairs)
    assert set(ranked.index[:3]) == MOVERS
    assert set(ranked.index[-2:]) == OPPONENTS
    for heads, sign in (MOVERS, 1), (OPPONENTS, -1):
        table = gs.patch(model, pairs.select(slice(2)), heads, "logits", "end")
        assert (sign * (table["clean_logit_diff"] - table["patched_logit_diff"]) > 1).all()


def test_the_page_gives_the_recorded_figures():
    for name in AUDITED:
        found = recorded_audit(name)
        cells = "{value:.3f} | {low:.3f}-{high:.3f}".format(**found["accuracy"])
        assert f"| `{name}` | {cells} | {found['verdict']} |" in PAGE
        assert all(f" {value:.3f}" in PAGE for value in found["baselines"].values())
    table = pd.read_csv(RESULTS / "name-movers.csv", index_col="head")
    assert (set(table.index[:3]), set(table.index[-2:])) == (MOVERS, OPPONENTS)
    for head, row in table.dropna().iterrows():
        assert f"| {head} | {row.value:.2f} | {row.low:.2f} to {row.high:.2f} |" in PAGE
        assert f"difference is {row.clean_logit_diff:.2f}." in PAGE
        assert row.clean_logit_diff - row.patched_logit_diff == pytest.approx(row.value, abs=1e-3)


@pytest.mark.full
@pytest.mark.parametrize("name", AUDITED)
def test_the_recorded_audits_repeat(name, command):
    found, recorded = json.loads(command("audit", f"hf:{name}", "--json").out), recorded_audit(name)
    assert found["accuracy"] == pytest.approx(recorded["accuracy"], abs=3e-3)
    assert found["verdict"] == recorded["verdict"]


@pytest.mark.full
def test_the_recorded_name_movers_repeat():
    recorded = pd.read_csv(RESULTS / "name-movers.csv", index_col="head")
    found = EXAMPLE["name_movers"](gs.language_model(GPT2), 96)
    pd.testing.assert_frame_equal(found.loc[recorded.index], recorded, atol=1e-3)


@pytest.mark.full
@pytest.mark.parametrize("layer", range(6))
def test_no_silenced_head_of_pythia_passes_for_the_plain_model(layer):
    name = "EleutherAI/pythia-70m"
    network = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    gs.language_model(network, tokenizer)
    for kept in 1 - torch.eye(8).repeat_interleave(64, 1):
        output = network.gpt_neox.layers[layer].attention.dense
        hook = output.register_forward_pre_hook(lambda _, given, kept=kept: given[0] * kept)
        with hook, pytest.raises(gs.GatescopeError, match="remove its hooks"):
            gs.language_model(network, tokenizer)
