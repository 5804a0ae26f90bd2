"""The directions in a model that carry its gate, its address and its content."""

from collections.abc import Iterable
from pathlib import Path

from gatescope.analysis.subspace.account import (
    DIMENSIONS,
    FEWEST_PAIRS,
    PAIRS,
    STEPS,
    Subspaces,
    subspaces,
)
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.reports.figures.subspace import subspace_figure
from gatescope.settings import LARGEST_SEED, check_count, parse_numbers
from gatescope.store.opening import Model, load

MOST_PAIRS = 10_000
MOST_STEPS = 100_000
LARGEST_DIMENSION = 4096


def subspace(
    model: Model,
    *,
    dimensions: int | str | Iterable[int] = DIMENSIONS,
    count: int = PAIRS,
    steps: int = STEPS,
    seed: int = 0,
    plot: Location | None = None,
    device: str | None = None,
) -> Subspaces:
    """The smallest of `dimensions` in which each variable can be interchanged alone.

    `count` is the number of test pairs for each variable, and `steps` that of gradient steps.
    `plot` is an SVG, PDF or PNG file to draw the result in.
    """
    if isinstance(dimensions, str):
        dimensions = parse_numbers(dimensions, "dimensions", LARGEST_DIMENSION)
    tried = list(dimensions) if isinstance(dimensions, Iterable) else [dimensions]
    if not tried:
        raise GatescopeError("give at least one dimension to try")
    for each in tried:
        check_count("a dimension", each, 1, LARGEST_DIMENSION)
    check_count("count", count, FEWEST_PAIRS, MOST_PAIRS)
    check_count("steps", steps, 0, MOST_STEPS)
    check_count("seed", seed, 0, LARGEST_SEED)
    if plot is not None:
        check_picture(Path(plot))
    found = subspaces(load(model, device=device, pretrained=False), tried, count, steps, seed)
    if plot is not None:
        save_picture(
            subspace_figure(found.summary, found.dimensions, found.coordinates), Path(plot)
        )
    return found
