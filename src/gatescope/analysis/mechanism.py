"""The three whole accounts: a model's circuit, its mechanism, and the audit's calibration.

What is chosen is chosen on dev, and what is reported is measured on test.
"""

from typing import NamedTuple

import pandas as pd

from gatescope.analysis import circuit_map, strategies
from gatescope.analysis.audit import audit
from gatescope.analysis.circuit_search import THRESHOLD, find_circuit, survival
from gatescope.analysis.contests import carriers, contests
from gatescope.analysis.markers import best_receiver
from gatescope.analysis.mistakes import mistakes
from gatescope.analysis.places import edited_pairs
from gatescope.analysis.routes import instead, routes
from gatescope.analysis.scores import accuracy, learnt_accuracy
from gatescope.models import Subject, TransformerModel
from gatescope.models.constructed import CONSTRUCTED, constructed
from gatescope.tasks import Task, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

SEQUENCES = 256


class Circuit(NamedTuple):
    paths: pd.DataFrame
    activations: pd.DataFrame
    ablations: pd.DataFrame
    edges: pd.DataFrame
    survival: pd.DataFrame


class Mechanism(NamedTuple):
    strategy: pd.DataFrame
    heads: pd.DataFrame
    routes: pd.DataFrame
    instead: pd.DataFrame
    leads: pd.DataFrame
    recency: pd.DataFrame
    mistakes: pd.DataFrame


def circuit(model: Subject, count: int = SEQUENCES, threshold: float = THRESHOLD) -> Circuit:
    dev, test = (model.split(name, count) for name in ("dev", "test"))
    edited, edges = edited_pairs(test), find_circuit(model, dev, threshold)
    whole_test = model.split("test", max(count, HELD_OUT_SEQUENCES))
    return Circuit(
        circuit_map.path_effects(model, edited),
        circuit_map.activation_effects(model, edited),
        circuit_map.ablations(model, test, dev),
        edges,
        survival(model, edges, whole_test),
    )


def mechanism(model: TransformerModel, count: int = HELD_OUT_SEQUENCES) -> Mechanism:
    dev = model.split("dev", min(count, SEQUENCES))
    test = model.split("test", count)
    layer = int(best_receiver(model)[1:])
    edited, carried = edited_pairs(test), carriers(model, layer, dev)
    heads, by_route = strategies.heads(model, test, edited, carried), routes(model, layer, edited)
    learnt = accuracy(model, test).value >= learnt_accuracy(test)
    return Mechanism(
        pd.DataFrame([{"learnt": learnt} | strategies.strategy(model, layer, heads, by_route)]),
        heads,
        by_route,
        instead(model, layer, edited),
        *contests(model, layer, test, carried),
        mistakes(model, test),
    )


def calibration(task: Task, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of every constructed model."""
    test = split(task, "test", count)
    audits = {name: audit(constructed(name, task), test) for name in CONSTRUCTED}
    return pd.concat(audits, names=["model"]).reset_index()
