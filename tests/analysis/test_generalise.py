import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from plain import interpret, random_model

import gatescope as gs
from gatescope.analysis.generalisation import counterexamples
from gatescope.analysis.generalisation.predictors import predictors
from gatescope.statistics.seeds import holm
from gatescope.tasks import split


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(counterexamples, "_MOST_ENUMERATED", 6000)


@dataclass(frozen=True, eq=False)
class Forgetful(gs.Subject):
    """Always right, unless the stored trial is more than `span` trials back."""

    span: int = 1

    def senders(self):
        return {"input": gs.Site(0, ())}

    def receivers(self):
        return {"gate": gs.Site(1, ())}

    def gates(self):
        return {"none": dict.fromkeys(["write", "read"], gs.Route(("input",), ("gate",)))}

    def run(self, tokens, changes=None, record=()):
        logits = torch.zeros(*tokens.shape, len(self.task.vocabulary))
        for row, ids in zip(logits, tokens.numpy(), strict=True):
            for trial, (answer, stored) in enumerate(interpret(" ".join(self.task.words(ids)))):
                if answer:
                    row[
                        4 * trial + 2,
                        -2 if (answer == "same") == (trial - stored <= self.span) else -1,
                    ] = 1
        return gs.Trace(logits)


def forgetful(span, **task):
    return Forgetful(None, gs.ReferenceBack(**task), {"none": torch.zeros(1)}, span=span)


def accuracies(found, group):
    rows = found.conditions.query("group == @group and measure == 'accuracy'")
    return rows.set_index("level")


def test_a_known_weakness_shows_by_distance_and_in_the_shortest_errors():
    found = gs.generalise(forgetful(2, trials=4), count=60)
    assert accuracies(found, "distance")["value"].to_dict() == {
        "1": 1,
        "2": 1,
        "3": 0,
        "4": 0,
        "5": 0,
    }
    assert accuracies(found, "position")["value"]["2"] == 1
    assert (accuracies(found, "ignore run")["value"].drop(["0", "1"]) == 0).all()
    by_condition = accuracies(found, "condition")["value"]
    assert by_condition["sparse stores"] < by_condition["dense stores"]
    assert (found.searched_trials, set(found.shortest_errors["trials"])) == (4, {4})
    for error in found.shortest_errors.itertuples():
        assert interpret(error.sequence)[-1] == (error.answer, 0)
        assert error.prediction != error.answer


def test_errors_beyond_the_exhaustive_search_are_shortened():
    found = gs.generalise(forgetful(5), count=30)
    assert (found.searched_trials, found.shortest_errors["trials"][0]) == (4, 7)
    assert gs.generalise(forgetful(99, trials=2), count=10).shortest_errors.empty


def test_lures_and_held_out_symbols_are_counted_as_defined():
    task = gs.ReferenceBack(symbols=4, trials=5, held_out_symbols=1)
    counts = dict.fromkeys(["lure: just ignored", "lure: overwritten", "lure: other register"], 0)
    for text in split(task, "test", 50).text():
        words = text.split()
        trials = [words[at : at + 4] for at in range(0, len(words), 4)]
        for index, (_, register, symbol, answer) in list(enumerate(trials))[2:]:
            stores = [trial for trial in trials[:index] if trial[0] == "store"]
            own, other = ([t[2] for t in stores if (t[1] == register) == s] for s in (True, False))
            if answer == "diff":
                counts["lure: just ignored"] += trials[index - 1][::2] == ["ignore", symbol]
                counts["lure: overwritten"] += own[-2:-1] == [symbol]
                counts["lure: other register"] += other[-1] == symbol
    counts["held-out symbols"] = sum(
        "Sym3" in (text.split()[4 * index + 2], text.split()[4 * stored + 2])
        for text in split(gs.ReferenceBack(symbols=4, trials=5), "test", 50).text()
        for index, (answer, stored) in enumerate(interpret(text))
        if answer
    )
    found = accuracies(gs.generalise(random_model(task), count=50), "condition")["n"]
    assert found[list(counts)].to_dict() == counts


@pytest.mark.parametrize("task", [gs.SIR2(trials=30), gs.FlipFlop(trials=40)], ids=str)
def test_other_tasks_agree_with_their_audit(task):
    model = random_model(task)
    table = gs.generalise(model, count=40).conditions
    whole = table[table["group"] == "test"]
    assert whole["value"].tolist() == gs.audit(model, count=40)["value"].tolist()
    by_position = table.query("group == 'position' and measure == 'accuracy'")
    assert by_position["n"].sum() == whole["n"].iloc[0]
    assert {"sparse stores", "lure: just ignored"} <= set(table["level"])


def test_the_command(command):
    found = json.loads(command("generalise", "reference", "--count", 30, "--json").out)
    assert list(found) == ["conditions", "shortest_errors", "searched_trials", "other_task"]
    assert "lure: overwritten" in command("generalise", "reference", "--count", 30).out


def test_markers_are_correlated_with_generalisation_among_perfect_seeds_alone():
    rows = []
    for seed in range(9):
        values = {
            ("test", "all", "accuracy"): 1 if seed else 0.99,
            ("test", "all", "telling"): seed / 10,
            ("test", "all", "contrary"): -seed / 10,
            ("test", "all", "constant"): 1,
            ("condition", "sparse", "accuracy"): seed**2 / 100 if seed else 1,
            ("condition", "easy", "accuracy"): 1,
        }
        rows += [(seed, *key, value) for key, value in values.items()]
    table = predictors(pd.DataFrame(rows, columns=["seed", "group", "level", "measure", "value"]))
    assert table[["condition", "marker", "value", "n"]].values.tolist() == [
        ["sparse", "telling", 1, 8],
        ["sparse", "contrary", -1, 8],
    ]
    assert (table["p_holm"] < 0.001).all()
    assert holm(np.array([0.04, 0.01, 0.03, 0.6])) == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_errors_on_held_out_symbols_are_among_the_shortest(monkeypatch):
    model = gs.constructed("gating", gs.ReferenceBack(trials=4, held_out_symbols=1))
    model.weights["embed.W_E"][model.task.vocabulary.index("Sym2")] = 0
    monkeypatch.setattr("gatescope.analysis.generalisation.counterexamples._MOST_ENUMERATED", 200)
    errors = gs.generalise(model, count=40).shortest_errors
    assert len(errors) and errors["sequence"].str.endswith("Sym2").all()
