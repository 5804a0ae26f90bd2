"""The audit and the paper's experiments, against one pair at a time through the plain model."""

import numpy as np
import pandas as pd
import pytest
from plain import forward, interpret, marker_score, patched, random_model

import gatescope as gs
from gatescope.analysis.gating.conclusion import verdict
from gatescope.analysis.gating.markers import marker_paths, patch_markers
from gatescope.analysis.scores import classification
from gatescope.paper.alternatives import alternatives
from gatescope.paper.evidence import evidence
from gatescope.paper.figure3 import figure3
from gatescope.paper.readings import READINGS

FLIPPED = {"store": "ignore", "ignore": "store", "Reg0": "Reg1", "Reg1": "Reg0"}
FLIPPED |= {"Sym0": "Sym1", "Sym1": "Sym0"}


def moves_off(before, after):
    return before >= 0.01 and after <= before / 2


def score(values):
    """A plain mean; or, of (wanted answer, success), the mean of each answer's share."""
    if not isinstance(values[0], tuple):
        return np.mean(values)
    wanted, successes = zip(*values, strict=True)
    return marker_score(successes, wanted)


class Target:
    """One scored trial, and the paper's measurements on it."""

    def __init__(self, model, text, trial, reading):
        self.model, self.trial, self.reading = model, trial, reading
        self.words = text.split()[: 4 * trial + 3]
        self.answer, self.stored = interpret(text)[trial]
        self.moved = self.edited({4 * trial + 1: None})
        self.other = interpret(" ".join(self.moved))[trial][1]
        self.past_opening = min(self.stored, self.other) >= 2

    def edited(self, changes):
        words = list(self.words)
        for index, token in changes.items():
            words[index] = token or FLIPPED[words[index]]
        if self.reading.rewrite:
            for trial, (answer, _) in enumerate(interpret(" ".join(words))[:-1]):
                words[4 * trial + 3] = answer or words[4 * trial + 3]
        return words

    def run(self, corrupt=None, keys=None, query=False):
        """The prediction, each head's share by trial, and layer 1's patterns."""
        ids, senders = self.model.task.ids, self.reading.senders
        offsets = [2] if self.reading.symbols_only else range(4)
        paths = [(senders, ["L1.q"], [len(self.words) - 1])] * query
        if keys is not None:
            paths.append((senders, ["L1.k"], [4 * keys + offset for offset in offsets]))
        logits, _, patterns = patched(
            self.model, ids(self.words), ids(corrupt or self.words), *paths
        )
        last = np.array([np.append(pattern[-1], 0) for pattern in patterns.values()])
        shares = last.reshape(4, -1, 4)[:, :, offsets].sum(2)
        return "same" if logits[-1, -2] > logits[-1, -1] else "diff", shares, last[2:]

    def measures(self):
        said, shares, pattern = self.run()
        before, trial, stored = shares[2:].mean(0), self.trial, self.stored
        always = self.reading.opening == "always"
        stores = [t for t in range(trial) if self.words[4 * t] == "store"]
        ignores = [t for t in range(trial) if t not in stores]
        mine = [t for t in range(trial) if self.words[4 * t + 1] == self.words[-2]]
        yield "accuracy", said == self.answer
        yield "layer0_own", shares[:2, trial].mean()
        yield "layer1_stored", before[stored]
        yield "store_share", before[stores].sum()
        yield "ignore_share", before[ignores].sum()
        if self.past_opening or always:
            counted = range(0 if always else 2, trial)
            yield "matching_share", sum(before[t] for t in counted if t in mine)
            yield "other_share", sum(before[t] for t in counted if t not in mine)

        for name, offset in ("input_gating", 0), ("role_addressing", 1):
            corrupt = self.edited({4 * stored + offset: None})
            wanted = interpret(" ".join(corrupt))[trial][0]
            if wanted not in (None, self.answer):
                now, after, _ = self.run(corrupt, keys=stored)
                yield name, (wanted, now == wanted)
                moves = moves_off(before[stored], after[2:, stored].mean())
                yield f"{name}_both", (wanted, now == wanted and moves)

        if (wanted := interpret(" ".join(self.moved))[trial][0]) != self.answer:
            now, after, _ = self.run(self.moved, query=True)
            after = after[2:].mean(0)
            yield "output_gating", (wanted, now == wanted)
            arrives = after[self.other] > max(before[self.other], after[stored])
            if self.past_opening or always:
                moves = arrives and moves_off(before[stored], after[stored])
                yield "output_gating_both", (wanted, now == wanted and moves)
            if wanted == "diff":
                refilled = self.edited({4 * trial + 1: None, 4 * self.other + 2: self.words[-1]})
                row_f = self.run(refilled, keys=self.other, query=True)[0]
                yield "new_content", (now, row_f) == ("diff", "same")

        older = [t for t in stores if t in mine and t < stored]
        if older and (older[-1] >= 2 or always):
            now, after, _ = self.run(self.edited({4 * older[-1] + 1: None}), keys=older[-1])
            moves = moves_off(before[stored], after[2:, stored].mean())
            yield "earlier_edit", now == said and not moves

        for offset, field in enumerate(["instruction", "register", "symbol"]):
            _, after, moved = self.run(self.edited({4 * trial + offset: None}), query=True)
            yield f"{field}_variation", np.abs(moved - pattern).sum(1).mean() / 2
            yield f"{field}_rise", after[2:, ignores].mean(0).sum() - before[ignores].sum()


@pytest.mark.parametrize("name", READINGS)
def test_the_papers_experiments_under_each_reading(name):
    # With two symbols an edit of the symbol has one outcome, which the plain side can repeat.
    model, reading = random_model(gs.ReferenceBack(symbols=2, trials=6), seed=3), READINGS[name]
    trials, collected = model.task.sample(24 if reading.last_trial_only else 8, seed=1), {}
    for text in trials.text():
        for trial in [7] if reading.last_trial_only else range(2, 8):
            target = Target(model, text, trial, reading)
            if target.past_opening or reading.opening != "never":
                for measure, value in target.measures():
                    collected.setdefault(measure, []).append(value)
    rises = [np.mean(collected.pop(key)) for key in list(collected) if key.endswith("_rise")]
    del collected["register_variation"]
    found = evidence(model, trials, reading).set_index("measure")
    assert len(collected) == 17
    assert found["value"]["ignore_rise"] == pytest.approx(max(rises))
    for measure, values in collected.items():
        expected = pytest.approx((score(values), len(values)), nan_ok=True)
        assert tuple(found.loc[measure, ["value", "n"]]) == expected, measure


def test_the_follow_up_experiments():
    model = random_model(gs.ReferenceBack(symbols=2, trials=6), seed=3)
    trials, reading = model.task.sample(8, seed=1), READINGS["default"]
    found = pd.concat([evidence(model, trials, reading), alternatives(model, trials)])
    found = found.set_index("measure")["value"]
    parts = "stored", "own", "opening", "next", "rest"
    assert sum(found[f"layer1_{part}"] for part in parts) == pytest.approx(1)
    ignores = found["ignore_after_store"] + found["ignore_elsewhere"]
    assert ignores == pytest.approx(found["ignore_share"])

    targets = [Target(model, text, t, reading) for text in trials.text() for t in range(2, 8)]
    own = [t.run()[1][2:, t.trial].mean() for t in targets if t.words[-3] == "store"]
    assert found["own_when_store"] == pytest.approx(np.mean(own))
    wrong = [t.trial == 7 for t in targets if t.run()[0] != t.answer]
    assert found["errors_on_last_trial"] == pytest.approx(np.mean(wrong))
    pairs = trials.edit("stored.instruction", to="ignore").flipping()
    patches = gs.patch(model, pairs, "L0", "L1.k")
    assert found["input_gating_all_keys"] == marker_score(patches["success"], pairs.corrupt.answer)


def test_the_markers_on_the_trained_model(reference):
    trials, collected = reference.task.sample(6, seed=2), {}
    for text in trials.text():
        for trial in range(2, 12):
            target = Target(reference, text, trial, READINGS["default"])
            for measure, value in target.measures():
                collected.setdefault(measure, []).append(value)
                if measure.endswith("_variation"):
                    break
    paths = marker_paths(reference.task, reference.gates()["L1"])
    [found] = patch_markers(trials, [(reference, paths)])
    for marker, flips in found.items():
        ours = flips.score()
        assert (ours.value, ours.n) == (score(collected[marker]), len(collected[marker]))
        assert flips.before.mean() < min(0, flips.after.mean())
    assert found["output_gating"].after.mean() > 0


def test_an_untrained_model_and_a_constant_answer_score_chance(reference):
    markers = gs.audit(reference).drop("accuracy")
    assert set(markers["constant"]) == {0.5}
    assert markers["untrained"].between(0.4, 0.6).all()
    assert gs.audit(random_model(), count=100)["verdict"].iloc[0] == "inconclusive"


def test_both_directions_of_the_markers(reference):
    broken, repaired = (gs.audit(reference, count=100, repair=r) for r in (False, True))
    pairs = gs.tasks.split(reference.task, "test", 100).edit("stored.register").flipping()
    rows = gs.patch(reference, pairs, "L0", "L1.k", "stored", repair=True)
    assert repaired["value"]["role_addressing"] == marker_score(rows["success"], pairs.clean.answer)
    assert not np.allclose(broken["patched_logit_diff"][1:], repaired["patched_logit_diff"][1:])


def test_a_deeper_model_has_its_receiving_layer_found_on_dev(reference):
    """The trained layers become layers 0 and 2, or 0 and 1, beside a layer that does nothing."""
    for idle in 1, 2:
        weights = {
            n.replace("blocks.1", f"blocks.{3 - idle}"): w for n, w in reference.weights.items()
        }
        for side in "QKVO":
            weights[f"blocks.{idle}.attn.W_{side}"] = 0 * weights[f"blocks.0.attn.W_{side}"]
        deeper = gs.Transformer(layers=3, d_model=reference.architecture.d_model)
        table = gs.audit(deeper.build(reference.task, weights), count=50)
        assert table["receiver"].iloc[0] == f"L{3 - idle}"
        assert table["value"].tolist() == gs.audit(reference, count=50)["value"].tolist()


@pytest.mark.parametrize(
    ("learnt", "markers", "expected"),
    [
        (False, [1, 1, 1], "inconclusive"),
        (True, [], "inconclusive"),
        (True, [0.9, 0.9, 1], "gates"),
        (True, [0.899, 1, 1], "partly gates"),
        (True, [0.75, 0, 0], "partly gates"),
        (True, [1, np.nan], "inconclusive"),
        (True, [0, np.nan], "inconclusive"),
        (True, [1, 0, np.nan], "partly gates"),
        (True, [0.749, 0.5, 0], "does not gate"),
    ],
)
def test_the_audits_verdict(learnt, markers, expected):
    assert verdict(learnt, markers) == expected


def test_precision_and_recall_are_macro_averages():
    task = gs.ReferenceBack()
    trials = task.sample(30)
    same, diff = (np.flatnonzero(trials.answer == each) for each in task.answer_ids)
    trials = trials.select(np.concatenate([same[:2], diff[:4]]))
    found = classification(trials, task.ids(["same", "diff", "same", "same", "diff", "diff"]))
    assert found == pytest.approx({"accuracy": 3 / 6, "precision": 1 / 2, "recall": 1 / 2})
    found = classification(trials, task.ids(["diff"] * 6))
    assert found == pytest.approx({"accuracy": 2 / 3, "precision": 1 / 3, "recall": 1 / 2})


@pytest.mark.parametrize("symbols", [3, 6])
def test_figure3_against_the_plain_model(symbols):
    model = random_model(gs.ReferenceBack(symbols=symbols))
    table = figure3(model)
    assert list(table["row"].unique()) == list("abcdef")
    assert ("Sym5" in set(table["clean"])) == (symbols == 6)
    for _, row in table.groupby("row"):
        clean, corrupt = (model.task.ids(list(row[side])) for side in ("clean", "corrupt"))
        paths = [
            (["L0"], [f"L1.{kind[0]}"], row["position"][row["patched"] == kind])
            for kind in ("keys", "queries")
        ]
        patterns = patched(model, clean, corrupt, *paths)[2]
        np.testing.assert_allclose(row["attention"], (patterns["L1H0"] + patterns["L1H1"])[-1] / 2)
        assert interpret(" ".join(row["corrupt"]))[-1][0] == row["paper"].iloc[0]
    logits = forward(model, clean)[0][-1]
    assert table["logit_diff"][0] == pytest.approx(logits[-2] - logits[-1])
