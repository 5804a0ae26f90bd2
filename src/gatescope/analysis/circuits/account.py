"""A model's circuit. What is chosen is chosen on dev, and what is reported is measured on test."""

from typing import NamedTuple

import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.circuits import effects
from gatescope.analysis.circuits.experiments import edited_pairs
from gatescope.analysis.circuits.search import THRESHOLD, find_circuit, survival
from gatescope.models import Subject
from gatescope.statistics import Tables
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

SEQUENCES = 256
_LEAST_SAVED = 0.005  # most of a map's thousands of rows are zero


class Circuit(NamedTuple):
    paths: pd.DataFrame
    activations: pd.DataFrame
    ablations: pd.DataFrame
    edges: pd.DataFrame
    survival: pd.DataFrame


def circuit(model: Subject, count: int = SEQUENCES, threshold: float = THRESHOLD) -> Circuit:
    dev, test = (model.split(name, count) for name in ("dev", "test"))
    edited, edges = edited_pairs(test), find_circuit(model, dev, threshold)
    whole_test = model.split("test", max(count, HELD_OUT_SEQUENCES))
    return Circuit(
        effects.path_effects(model, edited),
        effects.activation_effects(model, edited),
        effects.ablations(model, test, dev),
        edges,
        survival(model, edges, whole_test),
    )


class Circuits(Detailed):
    name, tables = "circuit", tuple(f"circuit_{name}" for name in Circuit._fields)

    def measure(self, run: FinishedRun) -> Tables:
        found = dict(zip(self.tables, circuit(run.model), strict=True))
        for name in "circuit_paths", "circuit_activations":
            large = found[name]["value"].abs() >= _LEAST_SAVED
            found[name] = found[name][large | (found[name]["at"] == effects.EVERYWHERE)]
        return found
