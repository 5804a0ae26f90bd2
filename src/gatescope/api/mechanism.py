"""How a model does it: its circuit, its mechanism, its scores' parts; and the audit's controls."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from gatescope.analysis import mechanism as accounts
from gatescope.analysis.circuit_search import THRESHOLD
from gatescope.analysis.mechanism import SEQUENCES, Circuit, Mechanism
from gatescope.analysis.score_parts import score_table
from gatescope.analysis.statistics import FEWEST_GROUPS
from gatescope.api.opening import Model, open_small_model, open_trials
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import TransformerModel
from gatescope.patching.jobs import check_fit
from gatescope.reports.figures.circuit import circuit_figure
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.settings import check_count, check_number
from gatescope.tasks import ReferenceBack, Task, Trials
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

MOST_SEQUENCES = 10_000


def circuit(
    model: Model,
    *,
    count: int = SEQUENCES,
    threshold: float = THRESHOLD,
    plot: Location | None = None,
    device: str | None = None,
) -> Circuit:
    """Every path's effect by role, on one pair from each of `count` sequences, and a small circuit.

    `plot` is an SVG, PDF or PNG file to draw them in.
    """
    check_count("count", count, FEWEST_GROUPS, MOST_SEQUENCES)
    check_number("threshold", threshold, 0, 1, above=True)
    if plot is not None:
        check_picture(Path(plot))
    found = accounts.circuit(open_small_model(model, device), count, threshold)
    if plot is not None:
        save_picture(circuit_figure(found.paths, found.edges), Path(plot))
    return found


def mechanism(
    model: Model, *, count: int = HELD_OUT_SEQUENCES, device: str | None = None
) -> Mechanism:
    """What a Transformer's heads do, how the stored trial wins, and which trials go wrong."""
    check_count("count", count, FEWEST_GROUPS, MOST_SEQUENCES)
    return accounts.mechanism(_transformer(model, device), count)


def score_parts(
    model: Model,
    sequences: str | Iterable[str] | Trials,
    *,
    layer: int | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """A layer's scores (by default the last's) from each query, with parts that sum to them."""
    subject = _transformer(model, device)
    sequences = open_trials(subject.task, sequences)
    check_fit(subject, sequences)
    if not len(sequences):
        raise GatescopeError("there is no sequence to split the scores of")
    last = subject.architecture.layers - 1
    layer = last if layer is None else layer
    check_count("layer", layer, 0, last)
    return score_table(subject, layer, sequences)


def calibrate(task: Task | None = None, *, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of five models whose mechanisms are known. A row per model and measure."""
    return accounts.calibration(task or ReferenceBack(), count)


def _transformer(model: Model, device: str | None) -> TransformerModel:
    subject = open_small_model(model, device)
    if not isinstance(subject, TransformerModel):
        raise GatescopeError(
            f"this reads an attention-only Transformer's weights, and the model is of kind "
            f"{subject.architecture.kind!r}: use `audit` or `circuit`"
        )
    return subject
