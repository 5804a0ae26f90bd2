"""The tests that the studies of curricula and transfer wrote down before they ran."""

from typing import NamedTuple

import pandas as pd

from doctools.seeds import gating_by_seed
from gatescope.findings.results import Results
from gatescope.statistics import Estimate
from gatescope.statistics.estimates import NO_ESTIMATE
from gatescope.statistics.seeds import UNIT, difference, rank_correlation, seed_mean

FEWEST_SEEDS, WHOLE = 3, 0.95
HELD_OUT = "held-out pairs", "held-out combinations", "held-out symbols"
LOADS = 3, 4, 6


class Prediction(NamedTuple):
    """That `found` lies above `limit`, or with `sign` -1 below it. `seeds` counts each group.

    With `absent`, that it is not detectably so; and then a `sign` of 0 stands for either side.
    """

    found: Estimate
    seeds: tuple[int, ...]
    sign: int = 1
    limit: float = 0
    absent: bool = False

    @property
    def verdict(self) -> str:
        if min(self.seeds) < FEWEST_SEEDS or not self.found.n:
            return "untested"
        # Seeds that all agree have no interval, and their value stands for it.
        ends = pd.Series([self.found.low, self.found.high]).fillna(self.found.value)
        if self.absent:
            shown = [
                (each * (ends - self.limit) > 0).all() for each in {self.sign or 1, self.sign or -1}
            ]
            return "contradicted" if any(shown) else "not contradicted"
        sides = self.sign * (ends - self.limit)
        if (sides > 0).all():
            return "supported"
        return "contradicted" if (sides < 0).all() else "undecided"


def seeds_of(results: Results) -> pd.DataFrame:
    """A row per run, by setting and seed. Each condition of `transfer` is a column of accuracy."""
    seeds = gating_by_seed(results) if "audit" in results.tables else results.tables["runs"]
    seeds = seeds.set_index(["setting", "seed"])
    seeds["reached"] = seeds["status"] == "reached criterion"
    if (table := results.tables.get("transfer")) is None:
        return seeds
    return seeds.join(table.pivot(index=["setting", "seed"], columns="condition", values="value"))


def gap(first: pd.Series, second: pd.Series, sign: int = 1) -> Prediction:
    first, second = first.dropna(), second.dropna()
    found = difference(first.to_numpy(), second.to_numpy())[0]
    return Prediction(found, (len(first), len(second)), sign)


def level(values: pd.Series, sign: int, limit: float) -> Prediction:
    return Prediction(seed_mean(values.to_numpy(), UNIT), (len(values),), sign, limit)


def association(x: pd.Series, y: pd.Series) -> Prediction:
    x, y = x[known := x.notna() & y.notna()], y[known]
    found = rank_correlation(x.to_numpy(), y.to_numpy())[0]
    return Prediction(NO_ESTIMATE if pd.isna(found.low) else found, (len(x),))


def at_loads(seeds: pd.DataFrame, name: str) -> pd.DataFrame:
    """Test accuracy, with a row per seed and a column per number of registers."""
    return pd.DataFrame({n: seeds.loc[f"{name},registers={n}", "accuracy"] for n in LOADS})


def pretrained_groups(seeds: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The seeds that had gated with two registers, and those that had learnt without."""
    two, later = seeds.loc["two"], at_loads(seeds, "pretrained")
    gated = two["verdict"] == "gates"
    return later[gated], later[two["learnt"] & ~gated]


def of_capacity(seeds: pd.DataFrame) -> dict[str, Prediction]:
    """The longer version's claims 3 and 4."""
    names = "scratch", "pretrained", "continued"
    scratch, pretrained, continued = (seeds.loc[f"{n},registers=3", "accuracy"] for n in names)
    return {
        "hard": gap(scratch, seeds.loc["two", "accuracy"], -1),
        "capacity": gap(*(each.mean(axis=1) for each in pretrained_groups(seeds))),
        "pretraining": gap(pretrained, continued),
    }


def of_curricula(seeds: pd.DataFrame) -> dict[str, Prediction]:
    shared, separate = (seeds.loc[name].query("learnt") for name in ("two", "separate"))
    address, practised = ["role_addressing", "output_gating"], pretrained_groups(seeds)[1]
    pretrained, continued = at_loads(seeds, "pretrained"), at_loads(seeds, "continued")
    return of_capacity(seeds) | {
        "demand": gap(*(each[address].mean(axis=1, skipna=False) for each in (shared, separate))),
        "input": gap(shared["input_gating"], separate["input_gating"], 0)._replace(absent=True),
        **{f"pretraining {n}": gap(pretrained[n], continued[n]) for n in LOADS[1:]},
        "practice": gap(practised.mean(axis=1), continued.mean(axis=1))._replace(absent=True),
    }


def of_generalising(seeds: pd.DataFrame) -> dict[str, Prediction]:
    """The longer version's claim 2."""
    scored = seeds[seeds["reached"]]
    accuracy, gates = scored[list(HELD_OUT)].mean(axis=1), scored["verdict"] == "gates"
    return {
        "generalise": association(scored["gating"], accuracy),
        "lead": gap(accuracy[gates], accuracy[~gates]),
    }


def of_held_out(seeds: pd.DataFrame, majority: float) -> dict[str, Prediction]:
    """`majority` is the accuracy of a constant answer on held-out pairs."""
    scored = seeds[seeds["reached"]]
    pairs, combinations, symbols = (scored[name] for name in HELD_OUT)
    return of_generalising(seeds) | {
        "pairs beat a constant": level(pairs, 1, majority),
        "pairs": level(pairs, 1, WHOLE),
        "combinations": level(combinations, 1, WHOLE),
        "symbols": level(symbols, -1, WHOLE),
    }


def of_lengths(seeds: pd.DataFrame) -> dict[str, Prediction]:
    signs = {"lstm": 1, "ssm": 1, "rotary": -1, "none": -1}
    scored = {name: seeds.loc[name].query("reached") for name in signs}
    found = {name: level(scored[name]["length x10"], sign, WHOLE) for name, sign in signs.items()}
    return found | {"length": association(*(scored["rotary"][x] for x in ("gating", "length x2")))}
