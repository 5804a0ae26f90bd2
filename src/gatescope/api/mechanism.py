"""How a model does it: its circuit, its mechanism, its scores' parts; and the audit's controls."""

from collections.abc import Iterable
from pathlib import Path
from typing import cast

import pandas as pd

from gatescope.analysis.circuits import account as circuits
from gatescope.analysis.circuits.account import SEQUENCES, Circuit
from gatescope.analysis.circuits.search import THRESHOLD
from gatescope.analysis.gating.audit import calibration
from gatescope.analysis.mechanism import account
from gatescope.analysis.mechanism.account import Mechanism
from gatescope.analysis.mechanism.score_parts import score_table
from gatescope.api.other_task import open_trials
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import TransformerModel
from gatescope.patching.jobs import check_fit
from gatescope.reports.figures.circuit import circuit_figure
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.settings import check_count, check_number
from gatescope.statistics.bootstrap import FEWEST_GROUPS
from gatescope.store.opening import Model, load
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
    found = circuits.circuit(load(model, device=device, pretrained=False), count, threshold)
    if plot is not None:
        save_picture(circuit_figure(found.paths, found.edges), Path(plot))
    return found


def mechanism(
    model: Model, *, count: int = HELD_OUT_SEQUENCES, device: str | None = None
) -> Mechanism:
    """What a Transformer's heads do, how the stored trial wins, and which trials go wrong."""
    check_count("count", count, FEWEST_GROUPS, MOST_SEQUENCES)
    return account.mechanism(_transformer(model, device), count)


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
    """The audit of models whose mechanisms are known. A row per model and measure."""
    return calibration(task or ReferenceBack(), count)


def _transformer(model: Model, device: str | None) -> TransformerModel:
    subject = load(model, device=device, pretrained=False)
    if reason := subject.unlike_plain():
        raise GatescopeError(
            f"this reads an attention-only Transformer's weights, and {reason}: use `audit` or "
            "`circuit`"
        )
    return cast(TransformerModel, subject)
