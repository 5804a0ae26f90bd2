"""A model's subspaces. They are fitted on train, chosen on dev, and reported on test."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.base import Analysis, FinishedRun
from gatescope.analysis.subspace.geometry import Found, angles, coordinates
from gatescope.analysis.subspace.interchange import Basis
from gatescope.analysis.subspace.places import Place, choose_places
from gatescope.analysis.subspace.search import Search, SplitPairs
from gatescope.analysis.subspace.variables import (
    JOINED,
    JOINT,
    VARIABLES,
    interchanges,
    variables_of,
    why_absent,
)
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import exact_products
from gatescope.settings import LARGEST_SEED, check_count, parse_numbers
from gatescope.statistics import Tables
from gatescope.waiting import Steps

DIMENSIONS = 1, 2, 3, 4, 8, 16, 32
PAIRS = 320
STEPS = 64
FEWEST_PAIRS, MOST_PAIRS = 12, 10_000
MOST_STEPS = 100_000
LARGEST_DIMENSION = 4096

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
        search = Search(model, places[name], pairs[name], possible, steps, (seed, index))
        basis, note, scores = search.run(untrained)
        rows += [{"variable": name} | each for each in scores]
        summary.append({"variable": name, "note": note} | _summary(places[name], basis, scores))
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


def _draw_pairs(model: Subject, count: int, seed: int) -> dict[str, SplitPairs]:
    """Each variable's pairs. A split has its own stream, so `count` changes nothing learned."""
    sizes, variables = (_TRAIN_PAIRS, _DEV_PAIRS, count), variables_of(model.task)
    drawn = [
        interchanges(model.split(name, size), variables, size, np.random.default_rng([seed, index]))
        for index, (name, size) in enumerate(zip(SplitPairs._fields, sizes, strict=True))
    ]
    return {name: SplitPairs(*(each[name] for each in drawn)) for name in drawn[0]}


def _summary(
    place: Place, basis: Basis | None, scores: Iterable[Mapping[str, Any]]
) -> dict[str, Any]:
    """The scores at the basis's dimension, with those of the controls and the ceiling."""
    row = {"senders": ",".join(place.route.senders), "receivers": ",".join(place.route.receivers)}
    for each in scores:
        chosen = basis is not None and each["dimension"] == basis.shape[1]
        if chosen or each["subspace"] == "ceiling":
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
