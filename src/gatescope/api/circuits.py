"""`circuit`, `mechanism` and `score_parts`: how a model does it. `calibrate` audits known ones."""

import pandas as pd

from gatescope.analysis.circuits import account as circuits
from gatescope.analysis.circuits.search import THRESHOLD
from gatescope.analysis.gating.audit import calibration
from gatescope.analysis.mechanism import account as mechanisms
from gatescope.analysis.mechanism.score_parts import score_table
from gatescope.analysis.sequences import Sequences, as_trials
from gatescope.api.plots import plotter
from gatescope.files import Location
from gatescope.reports.explanations import ExplainedCircuit, ExplainedMechanism
from gatescope.reports.figures.circuit import circuit_figure
from gatescope.settings import check_count, check_number
from gatescope.statistics.bootstrap import FEWEST_GROUPS
from gatescope.store.opening import Model, load
from gatescope.tasks.registry import GivenTask, make_task
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

MOST_SEQUENCES = 10_000


def circuit(
    model: Model,
    *,
    count: int = circuits.SEQUENCES,
    threshold: float = THRESHOLD,
    plot: Location | None = None,
    device: str | None = None,
) -> ExplainedCircuit:
    """Every path's effect by role, on one pair from each of `count` sequences, and a small circuit.

    `plot` is an SVG, PDF or PNG file to draw them in.
    """
    check_count("count", count, FEWEST_GROUPS, MOST_SEQUENCES)
    check_number("threshold", threshold, 0, 1, above=True)
    draw = plotter(plot)
    found = circuits.circuit(load(model, device=device, pretrained=False), count, threshold)
    draw(circuit_figure, found.paths, found.edges)
    return ExplainedCircuit(*found)


def mechanism(
    model: Model, *, count: int = HELD_OUT_SEQUENCES, device: str | None = None
) -> ExplainedMechanism:
    """What a Transformer's heads do, how the stored trial wins, and which trials go wrong."""
    check_count("count", count, FEWEST_GROUPS, MOST_SEQUENCES)
    model = load(model, device=device, pretrained=False)
    return ExplainedMechanism(*mechanisms.mechanism(model, count))


def score_parts(
    model: Model, sequences: Sequences, *, layer: int | None = None, device: str | None = None
) -> pd.DataFrame:
    """A layer's scores (by default the last's) from each query, with parts that sum to them."""
    model = mechanisms.attention_only(load(model, device=device, pretrained=False))
    return score_table(model, layer, as_trials(model.task, sequences))


def calibrate(task: GivenTask = None, *, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of models whose mechanisms are known. A row per model and measure."""
    return calibration(make_task(task), count)
