"""The examples of docs/guides/own-model.md, as they are printed."""

import re

import numpy as np
import pytest
import torch
from places import ROOT
from wrappable import CLEAN, TASK, Net, V

import gatescope as gs

PAGE = (ROOT / "docs/guides/own-model.md").read_text("utf-8")
GRU, ENCODER, LENS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("block", [GRU, ENCODER], ids=["gru", "encoder"])
def test_an_audit_takes_under_15_lines(block, capsys):
    lines = block.splitlines()
    assert len(lines) < 15 and max(map(len, lines)) <= 100
    exec(re.sub(r"\d+_000", "64", block).replace("count=300", "count=8"), {})
    assert capsys.readouterr().out.startswith("The model cannot do the task")


@pytest.mark.full
@pytest.mark.parametrize(
    ("block", "said"),
    [
        (GRU, "partly gates: input gating.* in gru.update_gate.*output gating scores only"),
        (ENCODER, "model gates: input gating.* in the keys.*output gating sits in the queries"),
    ],
    ids=["gru", "encoder"],
)
def test_at_full_size_they_learn_and_gate_as_the_page_says(block, said, capsys):
    torch.manual_seed(0)
    exec(block, {})
    assert re.search(said, capsys.readouterr().out)


def test_the_transformer_lens_example_flips_the_answers(capsys):
    exec(LENS.replace("100", "10"), {})
    assert float(capsys.readouterr().out) > 0.9


def test_the_pages_adapters_give_the_logits():
    started, from_one, time_first, headless = (
        eval(f"lambda net, tokens: {each}", {"nn": torch.nn})
        for each in re.findall(r"\| `(net[(.].*)` \|", PAGE)
    )
    net = Net(lambda n, x: n.rnn(x)[0], 16, V + 1, rnn=torch.nn.GRU(16, 16, batch_first=True))
    net.embed = torch.nn.Embedding(V + 1, 16)

    def assert_gives(forward, expected):
        logits = gs.wrap(net, TASK, forward=forward).run(CLEAN).logits
        torch.testing.assert_close(logits, expected[..., :V])

    assert_gives(started, net(torch.cat([torch.full_like(CLEAN[:, :1], V), CLEAN], 1))[:, 1:])
    assert_gives(from_one, net(CLEAN + 1)[..., 1:])
    expected, net.rnn.batch_first = net(CLEAN), False
    assert_gives(time_first, expected)
    net.rnn.batch_first, net.forward = True, lambda tokens: net.rnn(net.embed(tokens))[0]
    assert_gives(headless, expected)


def test_the_subject_in_own_analysis_passes_the_check():
    page = (ROOT / "docs/guides/own-analysis.md").read_text("utf-8")
    (block,) = (b for b in re.findall(r"```python\n(.*?)```", page, re.DOTALL) if "class Cell" in b)
    exec(block, names := {"gs": gs})
    cell, task = names["Cell"](), gs.ReferenceBack(trials=2)
    gs.check_subject(cell.build(task, cell.initial_weights(task, np.random.default_rng(0))))
