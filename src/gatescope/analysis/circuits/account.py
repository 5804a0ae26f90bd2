"""A model's circuit. What is chosen is chosen on dev, and what is reported is measured on test."""

from typing import NamedTuple

import pandas as pd

from gatescope.analysis.circuits import effects
from gatescope.analysis.circuits.experiments import edited_pairs
from gatescope.analysis.circuits.search import THRESHOLD, find_circuit, survival
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.patching import cuts
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.waiting import stages

SEQUENCES = 256
_LEAST_SAVED = 0.005  # most of a map's thousands of rows are zero


class Circuit(NamedTuple):
    paths: pd.DataFrame
    activations: pd.DataFrame
    ablations: pd.DataFrame
    edges: pd.DataFrame
    survival: pd.DataFrame

    @property
    def notable_paths(self) -> pd.DataFrame:
        """The paths that carry 5% or more of an edit's effect."""
        return effects.notable(self.paths)


def no_paths(model: Subject) -> str | None:
    return None if cuts.edges(model) else "the model names no sender before a receiver"


def circuit(model: Subject, count: int = SEQUENCES, threshold: float = THRESHOLD) -> Circuit:
    if reason := no_paths(model):
        raise GatescopeError(f"{reason}, so it has no path: define its senders() and receivers()")
    dev, test = (model.split(name, count) for name in ("dev", "test"))
    edited, whole = edited_pairs(test), model.split("test", max(count, HELD_OUT_SEQUENCES))
    paths, senders = len(cuts.edges(model)), len(cuts.indivisible(model.senders()))
    # Rough costs, in units of one edge's paths for one edit.
    edits, surviving = len(edited), 8 * len(whole.tokens) / count
    costs = edits * paths, 3 * edits * senders, 10 * senders, 4 * paths, surviving
    with stages("Finding the circuit", *costs) as stage:
        by_path = stage(effects.path_effects, model, edited)
        by_sender = stage(effects.activation_effects, model, edited)
        ablations = stage(effects.ablations, model, test, dev)
        edges = stage(find_circuit, model, dev, threshold)
        return Circuit(by_path, by_sender, ablations, edges, stage(survival, model, edges, whole))


def saved_circuit(model: Subject) -> Circuit:
    """The circuit as a study keeps it: without the effects at single places that are near zero."""

    def thinned(table: pd.DataFrame) -> pd.DataFrame:
        return table[(table["value"].abs() >= _LEAST_SAVED) | (table["at"] == effects.EVERYWHERE)]

    found = circuit(model)
    return found._replace(paths=thinned(found.paths), activations=thinned(found.activations))
