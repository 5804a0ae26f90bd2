import numpy as np
import pandas as pd
import pytest
from populations import population
from scipy.special import expit

from gatescope.analysis.dynamics.transitions import summarise_transitions, transitions

EPOCHS = np.arange(0, 40.01, 1 / 8)
BASE_LOSS = 0.637
MIDDLES = EPOCHS - 1 / 16


def step(epochs, centre, width):
    return expit((epochs - centre) * 2 * np.log(9) / width)


def detect(plateau_loss, marker, seed=0):
    """Adds the first drop, which is no transition, and noise of the size that training shows."""
    rng = np.random.default_rng(seed)
    loss = plateau_loss * rng.normal(1, 0.01, len(EPOCHS)) + 1.7 * np.exp(-6 * EPOCHS)
    curve = {"epoch": EPOCHS, "loss": loss, "gate": marker + rng.normal(0, 0.02, len(EPOCHS))}
    return transitions(pd.DataFrame(curve), ["gate"], BASE_LOSS).set_index("curve")


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("centre", "width"), [(6, 0.4), (17.3, 1.5), (30, 4)])
def test_a_known_jump_is_found(centre, width, seed):
    loss = 0.45 - 0.44 * step(MIDDLES, centre, width)
    found = detect(loss, 0.5 + 0.5 * step(EPOCHS, centre + 0.7, width), seed)
    assert found["epoch"].tolist() == pytest.approx([centre, centre + 0.7], abs=0.05 + width / 25)
    assert found["width"].tolist() == pytest.approx([width, width], rel=0.25)
    assert found["height"].tolist() == pytest.approx([0.44, 0.5], abs=0.04)
    assert found["steepest"]["loss"] == pytest.approx(centre, abs=0.15 + width / 5)


SHAPES = {
    "flat": np.zeros_like(EPOCHS),
    "a steady creep": EPOCHS / 40,
    "a slowing creep": 1 - np.exp(-EPOCHS / 14),
    "too small": 0.15 * step(EPOCHS, 20, 1),
    "too slow": step(EPOCHS, 20, 25),
    "a spike that passes": 0.9 * (np.abs(EPOCHS - 20) < 0.1),
    "still rising at the end": step(EPOCHS, 40.5, 3),
}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("shape", SHAPES)
def test_a_curve_with_no_jump_is_censored(shape, seed):
    found = detect(0.45 - 0.44 * SHAPES[shape], 0.5 + 0.5 * SHAPES[shape], seed)
    assert found["censored"].all()
    assert found["epoch"].isna().all()


@pytest.mark.parametrize("seed", range(3))
def test_a_late_stumble_and_its_recovery_do_not_hide_the_jump(seed):
    stumble = 0.4 * (np.abs(EPOCHS - 31) < 0.2)
    rise = step(EPOCHS, 12, 2.5) * (1 - stumble)
    found = detect(0.45 - 0.44 * rise, 0.5 + 0.5 * rise, seed)
    assert found["epoch"].tolist() == pytest.approx([12, 12], abs=0.2)


@pytest.mark.parametrize(
    ("thousandths", "plateau", "jump"),
    [
        # Three real runs, then a made-up one that jumps straight from the base rates.
        ("747 637 619 533 515 491 435 322 156 72 69 4 2 1 8 5 2 7 12", 0.44, 0.95),
        ("749 635 605 539 521 507 498 484 463 440 385 208 72 31 20 8 7 25 7 1", 0.44, 1.4),
        (
            "868 637 629 599 538 521 515 510 503 497 483 471 457 445 435 429 416 417 406 403 394 "
            "382 370 345 315 264 180 67 35 24 18 22 11 6 4 3",
            0.56,
            3.25,
        ),
        ("900" + " 637" * 30 + " 500 200 20", 0.19, 4),
    ],
)
def test_the_plateau_is_found_before_an_early_jump(thousandths, plateau, jump):
    loss = [np.nan, *(int(each) / 1000 for each in thousandths.split())] + [0.001] * 60
    curve = pd.DataFrame({"epoch": EPOCHS[: len(loss)], "loss": loss})
    found = transitions(curve, [], BASE_LOSS).iloc[0]
    assert found["plateau"] == pytest.approx(plateau, abs=0.13)
    assert (found["steepest"], found["epoch"]) == pytest.approx((jump, jump), abs=0.2)


@pytest.mark.parametrize(("lag", "verdict"), [(0.3, "replicated"), (3, "not replicated")])
def test_from_curves_to_the_verdict(lag, verdict):
    tables = []
    for seed, centre in enumerate([2, 5, 9, 14, 20]):
        loss = 0.45 - 0.44 * step(MIDDLES, centre, 0.6)
        found = detect(loss, 0.5 + 0.5 * step(EPOCHS, centre + lag, 0.6), seed)
        both = found.loc[["loss", "gate", "gate"]].reset_index(drop=True)
        tables.append(both.assign(seed=seed, curve=["loss", "input_gating", "output_gating"]))
    claim = population([1.0] * 5, transitions=pd.concat(tables))["phase-transition"]
    assert claim["verdict"] == verdict
    assert claim["measured"]["jumping_share"]["value"] == 1


def test_a_run_too_short_for_a_plateau_is_censored():
    curve = pd.DataFrame({"epoch": [0, 0.5, 1], "loss": [np.nan, 1, 0.5], "gate": 0.5})
    assert transitions(curve, ["gate"], BASE_LOSS)["censored"].all()


def summary(loss, gate):
    rows = [
        {"seed": seed, "curve": name, "epoch": epoch, "width": 1, "halfway": epoch}
        for name, epochs in {"loss": loss, "gate": gate}.items()
        for seed, epoch in enumerate(epochs)
    ]
    return summarise_transitions(pd.DataFrame(rows)).set_index(["measure", "curve"])


def test_censored_seeds_count_as_late_and_are_not_dropped():
    found = summary([4, 6, 8, np.nan, np.nan], [5, 6.5, np.nan, np.nan, np.nan])
    assert found.loc[("epoch", "loss"), ["value", "n", "censored"]].tolist() == [8, 5, 2]
    assert np.isnan(found.loc[("epoch", "gate"), "value"])
    assert found.loc[("lag", "gate - loss"), ["value", "n", "censored"]].tolist() == [0.75, 2, 3]
