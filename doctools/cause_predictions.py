"""The measures and tests that the studies of why seeds gate wrote down before they ran."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

from doctools import predictions
from doctools.markdown import interval, percents
from doctools.predictions import LEVEL, Test
from doctools.seeds import GATES
from gatescope.findings.results import Results
from gatescope.statistics import Estimate
from gatescope.statistics.seeds import jackknifed, paired_difference

REMOVED_UNDER = 1 / 3  # of the control's plateau
_OF_THE_ATLAS = {
    "a pool of 50 makes fewer seeds perfect": ("task.pool", "50", "perfect", -1),
    "it makes more search": ("task.pool", "50", "searching", 1),
    "a width of 64 makes more perfect than one of 16": ("model.d_model", "64", "perfect", 1),
    "a rate of 0.01 makes more perfect than one of 0.003": ("training.lr", "0.01", "perfect", 1),
    "it makes fewer search": ("training.lr", "0.01", "searching", -1),
    "sinusoids make more of the paper's kind": ("model.positions", "sinusoidal", "paper", 1),
    "they make fewer search": ("model.positions", "sinusoidal", "searching", -1),
}
# Each guess says that the first code of a pair beats the second. The last value is our prediction.
_OF_POSITIONS = (
    ("sinusoids help", "sinusoidal", "learned", True),
    ("being fixed", "fixed-random", "learned", False),
    ("being fixed", "sinusoidal", "waves-learnt", False),
    ("alike neighbours", "sinusoidal", "shuffled", True),
    ("alike neighbours", "trials-shuffled", "shuffled", True),
    ("recency", "sinusoidal", "trials-shuffled", False),
)


def of_the_atlas(effects: pd.DataFrame) -> Iterator[Test]:
    rows = effects.set_index(["choice", "level", "measure"])
    for said, (choice, level, measure, sign) in _OF_THE_ATLAS.items():
        row = rows.loc[choice, level, measure]
        held = bool(row["value"] * sign > 0 and row["p_holm"] < LEVEL)
        yield Test(said, percents(row, unit=" points"), row["p_holm"], held)
    for measure, noun in ("perfect", "being perfect"), ("paper", "the paper's kind"):
        row = rows.loc["task.opening", "shuffled", measure]
        said = f"a shuffled opening changes {noun} by under 10 points"
        yield Test(said, percents(row, unit=" points"), None, row.low > -0.1 and row.high < 0.1)


def meets_the_gates(seeds: pd.DataFrame) -> pd.Series:
    """Whether each row of `solution_kind` has learnt, and meets the three claims on the gates."""
    return seeds[GATES].all(axis=1) & (seeds["kind"] != "unlearnt")


def of_positions(seeds: pd.DataFrame) -> Iterator[Test]:
    met = dict(list(meets_the_gates(seeds).groupby(seeds["setting"])))
    for guess, first, second, expected in _OF_POSITIONS:
        said = f"`{first}` {'beats' if expected else 'does not beat'} `{second}` ({guess})"
        test = predictions.difference(said, met[first], met[second], 1)
        yield test._replace(held=test.held == expected)


def endings(results: Results, outcome: pd.Series) -> dict[int, np.ndarray]:
    """For each step, the `outcome` of each seed's own run and of its forks: seeds by runs."""
    table = results.tables["solution_kind"].assign(outcome=outcome)
    wide = table.pivot(index="seed", columns="setting", values="outcome")
    labels: dict[int, list[str]] = {}
    for label, described in results.settings.items():
        if fork := described.get("fork"):
            labels.setdefault(fork["step"], [fork["setting"]]).append(label)
    return {step: wide[own].to_numpy() for step, own in labels.items()}


def agreement(ends: np.ndarray) -> float:
    """The share of pairs of one seed's runs that end alike."""
    return float(np.mean([first == second for first, second in combinations(ends.T, 2)]))


def chance(ends: np.ndarray) -> float:
    """The same share, between runs of different seeds."""
    alike = (ends[:, None, :, None] == ends[None, :, None, :]).mean((2, 3))
    return float(alike[~np.eye(len(ends), dtype=bool)].mean())


def excess(ends: np.ndarray) -> float:
    return agreement(ends) - chance(ends)


def over_seeds(measure: Callable[..., float], *ends: np.ndarray) -> Estimate:
    """A measure of some `endings`, with an interval from leaving out each seed in turn."""
    seeds = range(len(ends[0]))
    without = [measure(*(np.delete(each, seed, 0) for each in ends)) for seed in seeds]
    return jackknifed(np.array([measure(*ends)]), np.array([without]))


def agreeing(ends: np.ndarray) -> Estimate:
    """The `agreement`, with its interval cut to what is possible."""
    found = over_seeds(agreement, ends)
    return found._replace(high=min(found.high, 1))


def of_forks(ends: dict[int, np.ndarray]) -> Iterator[Test]:
    for step in 0, 200:
        found = over_seeds(excess, ends[step])
        said = f"forks from step {step} agree no more than by chance"
        yield Test(said, f"{percents(found, unit=' points')} more", None, found.low <= 0)
    rise = over_seeds(lambda late, early: agreement(late) - agreement(early), ends[800], ends[200])
    said = "they agree more from step 800 than from step 200"
    yield Test(said, f"{percents(rise, unit=' points')} more", None, rise.low > 0)
    for step in 800, 1600:
        found = agreeing(ends[step])
        said = f"from step {step} they agree in over 80% of pairs"
        yield Test(said, percents(found), None, found.low > 0.8)


def plateaus(results: Results) -> pd.DataFrame:
    """A row per run: the `part` that it got, and its plateau's last step, or its own if `censored`.

    The `unit` of a test is its donor, or if it has none its seed.
    """
    rows = []
    for run in results.tables["plateau"].itertuples():
        setting = results.settings[run.setting]
        training, start = setting["training"], setting.get("start")
        part = start["graft"] if start else training.get("intervention", "free").split()[0]
        epoch = run.epochs if pd.isna(run.end) else run.end
        step = round(epoch * -(-training["sequences"] // training["batch_size"]))
        rows.append((part, start["donor"] if start else run.seed, step, pd.isna(run.end)))
    return pd.DataFrame(rows, columns=["part", "unit", "step", "censored"])


def length_ratio(runs: pd.DataFrame, part: str, versus: str) -> tuple[Estimate, float]:
    """How many times as long one part's plateau is as another's, and the p of that."""
    logs = np.log(runs["step"]).groupby([runs["part"], runs["unit"]]).mean()
    found, p = paired_difference(logs[part].to_numpy(), logs[versus].to_numpy())
    value, low, high = np.exp(found[:3]).tolist()
    return Estimate(value, low, high, found.n), p


def shortens(said: str, runs: pd.DataFrame, part: str, versus: str) -> Test:
    ratio, p = length_ratio(runs, part, versus)
    return Test(said, f"{interval(ratio, 2)} times as long", p, ratio.value < 1 and p < LEVEL)


def removes(said: str, runs: pd.DataFrame, part: str, versus: str, expected: bool = True) -> Test:
    medians = runs.groupby("part")["step"].median()
    found = f"a median of {medians[part]:.0f} steps against {medians[versus]:.0f}"
    return Test(said, found, None, (medians[part] < REMOVED_UNDER * medians[versus]) == expected)


def of_clamps(runs: pd.DataFrame) -> Iterator[Test]:
    yield removes("`StoredTrial` removes the plateau", runs, "StoredTrial", "free")
    for part in "OwnTrial", "InputGate", "OutputGate":
        yield shortens(f"`{part}` shortens it", runs, part, "free")
        yield removes(f"`{part}` does not remove it", runs, part, "free", expected=False)
    for part in "InputGate", "OutputGate":
        yield shortens(f"`BothGates` shortens it more than `{part}`", runs, "BothGates", part)


def of_grafts(runs: pd.DataFrame) -> Iterator[Test]:
    first, second, looks = "L0+embed", "L1+embed+unembed", "L0.k+L0.q+embed"
    yield removes("layer 0 removes the plateau", runs, first, "embed")
    yield shortens("layer 1 shortens it", runs, second, "embed")
    yield shortens("layer 0 shortens it more", runs, first, second)
    yield shortens("layer 0's queries and keys shorten it", runs, looks, "embed")
    yield removes("they do not remove it", runs, looks, "embed", expected=False)
