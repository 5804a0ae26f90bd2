"""The docs' tests of predictions, on seeds whose outcome is known."""

import numpy as np
import pandas as pd
import pytest

from doctools import cause_predictions as causes
from doctools import predictions, transfer_predictions
from doctools.topics import survival


def flags(yes, of):
    return pd.Series(np.arange(of) < yes)


def test_a_difference_holds_only_if_it_is_significant_and_as_predicted():
    # Of the 252 ways to deal five successes to ten seeds, two are this uneven.
    found = predictions.difference("more", flags(5, 5), flags(0, 5), 1)
    assert found == ("more", "5 of 5 against 0 of 5", pytest.approx(2 / 252), True)
    assert not predictions.difference("fewer", flags(5, 5), flags(0, 5), -1).held
    assert not predictions.difference("more", flags(4, 5), flags(1, 5), 1).held


def test_a_trend_holds_only_if_it_is_significant_and_as_predicted():
    x = pd.Series(np.arange(12.0))
    rising = x.where(x != 3)
    found = predictions.trend("rises", x, rising, 1)
    assert found.held and found.found == "rank correlation 1.00 [0.95, 1.00] over 11 seeds"
    assert not predictions.trend("falls", x, rising, -1).held
    assert not predictions.trend("rises", x, x % 2, 1).held
    assert not predictions.trend("rises", x, x * 0, 1).held


@pytest.mark.parametrize("as_predicted", [True, False])
def test_the_dose_is_judged_on_its_perfect_seeds(as_predicted):
    pool = np.repeat([3, 12, 50], 20)
    size = np.repeat([0, 1, 2] if as_predicted else [2, 1, 0], 20)
    perfect = np.tile(np.arange(20), 3) < 20 - 7 * size
    falling = np.where(perfect, -size, 100 * size)
    seeds = pd.DataFrame({"pool": pool, "perfect": perfect, "passes": perfect & (size > 0)})
    seeds = seeds.assign(spill=falling, symbol_split=falling, symbol_copied=falling)
    assert [test.held for test in predictions.of_the_dose(seeds)] == [as_predicted] * 6


def test_hidden_answers_are_compared_among_the_seeds_that_learn_at_the_same_pools():
    hidden = pd.DataFrame({"pool": 50, "learnt": flags(5, 8), "symbol_searched": [0] * 5 + [1] * 3})
    dose = pd.DataFrame({"pool": [50] * 5 + [3] * 4, "learnt": True})
    dose["symbol_searched"] = [0.25] * 5 + [0] * 4
    (found,) = predictions.of_hidden_answers(hidden, dose)
    assert found.held and found.found == "0 of 5 against 5 of 5"


def test_no_perfect_seed_is_no_support():
    seeds = pd.DataFrame({"pool": [3, 50], "perfect": False, "passes": False, "learnt": True})
    measures = "spill", "symbol_split", "symbol_copied", "symbol_searched", "accuracy"
    seeds = seeds.assign(**dict.fromkeys([*measures, "accuracy_without_answers"], 0.9))
    tests = [*predictions.of_the_dose(seeds), *predictions.of_creeping(seeds)]
    assert len(tests) == 9 and not any(test.held for test in tests)


def test_gating_survives_only_above_a_constant_answer_and_in_enough_seeds():
    gating = {
        "paper": [0.80, 0.81, 0.82, 0.83, 0.84],
        "layer-norm": [0.99, 0.98],
        "mlp": [0.1, 0.2, 0.3, 0.4, 0.5],
        "rotary": [0.3, 0.9, 1.0],
        "ssm": [0.70, 0.71, 0.72, 0.73, 0.74],
    }
    seeds = pd.DataFrame(
        [(row, x) for row, each in gating.items() for x in each], columns=["setting", "gating"]
    )
    held = [test.held for test in survival.predictions(seeds)]
    assert held == [True, False, False, False, True, True, False]


@pytest.mark.parametrize(
    ("first", "sign", "verdict", "if_absent"),
    [
        ([0.9, 0.91, 0.92], 1, "supported", "contradicted"),
        ([0.9, 0.91, 0.92], -1, "contradicted", "not contradicted"),
        ([0.1, 0.11, 0.12], -1, "supported", "contradicted"),
        ([0.3, 0.6, 0.9], 1, "undecided", "not contradicted"),
        ([0.9, 0.91, None], 1, "untested", "untested"),
    ],
)
def test_a_verdict_needs_the_whole_interval_on_one_side(first, sign, verdict, if_absent):
    found = transfer_predictions.gap(pd.Series(first), pd.Series([0.5, 0.51, 0.52]), sign)
    assert (found.verdict, found._replace(absent=True).verdict) == (verdict, if_absent)


def test_pretrained_seeds_are_split_by_what_they_did_with_two_registers():
    two = {"verdict": ["gates", "partly gates", "inconclusive"], "learnt": [True, True, False]}
    later = {
        f"pretrained,registers={n}": pd.DataFrame({"accuracy": [n, 10 + n, 20], "verdict": "gates"})
        for n in (3, 4, 6)
    }
    seeds = pd.concat({"two": pd.DataFrame(two), **later}).astype({"learnt": bool})
    gated, practised = transfer_predictions.pretrained_groups(seeds)
    assert (gated.values.tolist(), practised.values.tolist()) == ([[3, 4, 6]], [[13, 14, 16]])


def test_forks_agree_within_a_seed_and_by_chance_between_seeds():
    ends = np.array([list("aab"), list("bbb"), list("aaa")], object)
    assert causes.agreement(ends) == pytest.approx((1 / 3 + 1 + 1) / 3)
    assert causes.chance(ends) == pytest.approx((3 + 6 + 0) / 27)


@pytest.mark.parametrize("decided", [True, False])
def test_only_a_kind_that_is_decided_shows_as_agreement_above_chance(decided):
    ends = np.random.default_rng(0).integers(3, size=(60, 3))
    ends = ends[:, [0, 0, 0]] if decided else ends
    found = causes.over_seeds(causes.excess, ends)
    assert (found.low > 0.5) if decided else (found.low < 0 < found.high)


def test_a_plateau_is_compared_within_each_unit():
    control = 100 * 2.0 ** np.arange(8)
    steps = {"free": control, "half": control / 2, "tenth": control / 10}
    runs = pd.concat(
        pd.DataFrame({"part": n, "unit": range(8), "step": x}) for n, x in steps.items()
    )
    runs = runs.reset_index(drop=True)
    assert causes.length_ratio(runs, "half", "free")[0].value == pytest.approx(0.5)
    assert causes.shortens("", runs, "half", "free").held
    assert not causes.shortens("", runs, "free", "half").held
    assert [causes.removes("", runs, n, "free").held for n in ("half", "tenth")] == [False, True]


def test_a_guess_about_positions_that_we_did_not_expect_counts_against_us():
    met = {"sinusoidal": 19, "learned": 5, "fixed-random": 19, "waves-learnt": 19}
    met |= {"shuffled": 5, "trials-shuffled": 19}
    seeds = pd.concat(
        pd.DataFrame(
            {"setting": name, "kind": "paper", **dict.fromkeys(causes.GATES, flags(n, 20))}
        )
        for name, n in met.items()
    )
    held = [test.held for test in causes.of_positions(seeds.reset_index())]
    assert held == [True, False, True, True, True, True]
