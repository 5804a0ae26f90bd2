"""A model's subspaces. They are fitted on train, chosen on dev, and reported on test."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.base import Analysis, FinishedRun
from gatescope.analysis.subspace.geometry import Found, angles, coordinates
from gatescope.analysis.subspace.interchange import Basis, batches, successes
from gatescope.analysis.subspace.places import Place, choose_places
from gatescope.analysis.subspace.search import learn_bases
from gatescope.analysis.subspace.variables import (
    JOINED,
    JOINT,
    VARIABLES,
    Interchanges,
    interchanges,
    variables_of,
    why_absent,
)
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import exact_products
from gatescope.settings import LARGEST_SEED, check_count, parse_numbers
from gatescope.statistics import Tables, share
from gatescope.waiting import Steps

DIMENSIONS = 1, 2, 3, 4, 8, 16, 32
PAIRS = 320
STEPS = 64
FEWEST_PAIRS, MOST_PAIRS = 12, 10_000
MOST_STEPS = 100_000
LARGEST_DIMENSION = 4096
WORKS_FROM = 0.75  # the share of dev answers that the whole space must move
ENOUGH = 0.9  # of the whole space's dev scores, both for moving and for staying

_TRAIN_PAIRS, _DEV_PAIRS = 768, 256
_SCORES = "value", "low", "high", "n", "moved", "stayed"
_SUMMARY = "variable", "senders", "receivers", "dimension", *_SCORES, "ceiling", "random"


class Subspaces(NamedTuple):
    """`bases` has orthonormal columns, senders' width by dimension, for each subspace found."""

    summary: pd.DataFrame
    dimensions: pd.DataFrame
    angles: pd.DataFrame
    coordinates: pd.DataFrame
    bases: dict[str, np.ndarray]


class _Splits(NamedTuple):
    train: Interchanges
    dev: Interchanges
    test: Interchanges


@exact_products()
def subspaces(
    model: Subject,
    dimensions: int | str | Iterable[int] = DIMENSIONS,
    count: int = PAIRS,
    steps: int = STEPS,
    seed: int = 0,
) -> Subspaces:
    """Search for each variable's smallest subspace, and score it on `count` test pairs."""
    if isinstance(dimensions, str):
        dimensions = parse_numbers(dimensions, "dimensions", LARGEST_DIMENSION)
    dimensions = list(dimensions) if isinstance(dimensions, Iterable) else [dimensions]
    if not dimensions:
        raise GatescopeError("give at least one dimension to try")
    for dimension in dimensions:
        check_count("a dimension", dimension, 1, LARGEST_DIMENSION)
    check_count("count", count, FEWEST_PAIRS, MOST_PAIRS)
    check_count("steps", steps, 0, MOST_STEPS)
    check_count("seed", seed, 0, LARGEST_SEED)
    if reason := Subspace().refuses(model):
        raise GatescopeError(reason)
    variables, pairs = variables_of(model.task), _draw_pairs(model, count, seed)
    notes = {
        name: why_absent(model.task, name) for name in VARIABLES if name not in (*variables, JOINT)
    }
    for name, each in pairs.items():
        if min(len(split.moves) for split in each) < FEWEST_PAIRS:
            notes[name] = "too few of its edits change the answer both ways"
    sides = {n: variables[JOINED[0] if n == JOINT else n].side for n in pairs if n not in notes}
    dev = {name: each.dev for name, each in pairs.items()}
    places, untrained = choose_places(model, sides, dev), model.untrained()

    found, rows, summary = dict[str, Found](), list[dict[str, Any]](), []
    for index, name in enumerate(Steps(VARIABLES, "Learning subspaces")):
        if name == JOINT and (name not in places or all(each in found for each in JOINED)):
            continue
        if name not in places:
            summary.append({"variable": name, "note": notes[name]})
            continue
        possible = sorted({min(each, len(places[name].units)) for each in dimensions})
        search = _Search(model, places[name], pairs[name], possible, steps, (seed, index))
        basis, note, scores = search.run(untrained)
        rows += [{"variable": name} | each for each in scores]
        summary.append(_summary(name, places[name], basis, scores) | {"note": note})
        if basis is not None:
            found[name] = Found(sides[name], places[name], basis)
    counts = {"dimension": "Int64", "n": "Int64"}
    table = pd.DataFrame(summary, columns=[*_SUMMARY, "untrained", "note"]).astype(counts)
    return Subspaces(
        table,
        pd.DataFrame(rows, columns=["variable", "subspace", "dimension", *_SCORES]),
        angles(found, np.random.default_rng(seed)),
        coordinates(model, found, dev),
        {name: each.basis.cpu().numpy() for name, each in found.items()},
    )


def _draw_pairs(model: Subject, count: int, seed: int) -> dict[str, _Splits]:
    """The splits have streams of their own, so `count` changes nothing that is learned."""
    sizes, variables = (_TRAIN_PAIRS, _DEV_PAIRS, count), variables_of(model.task)
    drawn = [
        interchanges(model.split(name, size), variables, size, np.random.default_rng([seed, index]))
        for index, (name, size) in enumerate(zip(_Splits._fields, sizes, strict=True))
    ]
    return {name: _Splits(*(each[name] for each in drawn)) for name in drawn[0]}


class _Search(NamedTuple):
    """The search for one variable's subspace, with its controls."""

    model: Subject
    place: Place
    pairs: _Splits
    dimensions: Sequence[int]
    steps: int
    seed: tuple[int, int]

    def run(self, untrained: Subject | None) -> tuple[Basis | None, str, list[dict[str, Any]]]:
        """The smallest basis that is enough, or why there is none; and the test scores."""
        senders, receivers = self.place.route.senders, self.place.route.receivers
        alone = batches(self.model, senders, self.pairs.test, alone=True)
        rows = [self._row("ceiling", self.place.width, successes(alone, receivers))]
        if self.place.moved < WORKS_FROM:
            moved = f"{self.place.moved:.0%} of the wanted answers on dev"
            return None, f"even the whole space gives only {moved}", rows
        if not len(self.place.units):
            return None, "the model gives no gradient there, so nothing can be learned", rows
        basis, smallest = self._choose(self._learn(self.model))
        test = batches(self.model, senders, self.pairs.test)
        rng = np.random.default_rng(self.seed)
        for k in self.dimensions:
            drawn = (self.place.random_basis(k, rng).to(basis.dtype) for _ in test)
            for name, bases in ("learned", repeat(basis[:, :k])), ("random", drawn):
                rows.append(self._row(name, k, successes(test, receivers, bases)))
        if untrained is not None:
            its, test = self._learn(untrained)[0], batches(untrained, senders, self.pairs.test)
            for k in self.dimensions:
                right = successes(test, receivers, repeat(its[:, :k]))
                rows.append(self._row("untrained", k, right))
        if smallest is None:
            largest = self.dimensions[-1]
            return None, f"none found that carries it alone, up to dimension {largest}", rows
        return basis[:, :smallest], "", rows

    def _learn(self, model: Subject) -> list[Basis]:
        (train, dev, _), rng = self.pairs, np.random.default_rng(self.seed)
        return learn_bases(model, self.place, train, dev, self.dimensions, self.steps, rng)

    def _choose(self, bases: list[Basis]) -> tuple[Basis, int | None]:
        """The smallest dimension that is enough on dev, with the basis that does best at it."""
        senders, receivers = self.place.route.senders, self.place.route.receivers
        dev, moves = batches(self.model, senders, self.pairs.dev), self.pairs.dev.moves
        alone = batches(self.model, senders, self.pairs.dev, alone=True)
        ceiling = successes(alone, receivers)
        for k in self.dimensions:
            scored = [(each, successes(dev, receivers, repeat(each[:, :k]))) for each in bases]
            for basis, right in sorted(scored, key=lambda each: -each[1].sum()):
                if all(right[x].sum() >= ENOUGH * ceiling[x].sum() for x in (moves, ~moves)):
                    return basis, k
        return bases[0], None

    def _row(self, subspace: str, dimension: int, right: np.ndarray) -> dict[str, Any]:
        test = self.pairs.test
        return {
            "subspace": subspace,
            "dimension": dimension,
            **share(right, test.sequence)._asdict(),
            "moved": right[test.moves].mean(),
            "stayed": np.nan if test.moves.all() else right[~test.moves].mean(),
        }


def _summary(
    name: str, place: Place, basis: Basis | None, scores: Iterable[Mapping[str, Any]]
) -> dict[str, Any]:
    route = place.route
    row = {"variable": name, "senders": ",".join(route.senders)}
    row["receivers"] = ",".join(route.receivers)
    for each in scores:
        if each["subspace"] == "ceiling" or (
            basis is not None and each["dimension"] == basis.shape[1]
        ):
            row |= each if each["subspace"] == "learned" else {each["subspace"]: each["value"]}
    return row


class Subspace(Analysis):
    name = "subspace"

    def refuses(self, model: Subject) -> str | None:
        if not model.gates():
            return "the model names no gates, so there is nowhere to interchange"
        if not variables_of(model.task):
            return "the task stores no token and has no gating marker, so it has no variable"
        return None

    def measure(self, run: FinishedRun) -> Tables:
        found = subspaces(run.model)
        summary = found.summary.assign(found=found.summary["note"] == "")
        # Alone in the table, the ceilings would be averaged as a found `dimension` and `value`.
        searched = found.dimensions.query("subspace != 'ceiling'")
        return {"subspace": summary, "subspace_dimensions": searched}
