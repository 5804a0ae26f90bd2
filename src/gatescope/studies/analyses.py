"""The analyses that a study can name. Each turns one finished run into rows of some tables."""

from collections.abc import Callable, Iterable
from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.analysis.alternatives import alternatives
from gatescope.analysis.attention import attention_by_role
from gatescope.analysis.audit import audit
from gatescope.analysis.circuit_map import EVERYWHERE
from gatescope.analysis.decoding import decode
from gatescope.analysis.evidence import evidence, outside_paper
from gatescope.analysis.figure3 import figure3
from gatescope.analysis.generalisation import generalisation
from gatescope.analysis.learning import learning
from gatescope.analysis.lesions import lesions, usual_lesions
from gatescope.analysis.lures import lure_errors
from gatescope.analysis.markers import best_receiver
from gatescope.analysis.mechanism import circuit, mechanism
from gatescope.analysis.plateau import plateau_end
from gatescope.analysis.readings import DEFAULT, READINGS
from gatescope.analysis.recording import record
from gatescope.analysis.scores import accuracy, base_rate_loss, learnt_accuracy, scores
from gatescope.analysis.solution import solution
from gatescope.analysis.traffic import beside_task, shown_sequence
from gatescope.analysis.transitions import transitions
from gatescope.models import Subject, TransformerModel
from gatescope.tasks import Task, Trials, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

Rows = list[tuple[str, pd.DataFrame]]
Analysis = Callable[[Subject, pd.DataFrame], Rows]

RETEST_SEQUENCES = 100_000
_LEAST_SAVED = 0.005


def analyse(model: Subject, curve: pd.DataFrame, names: Iterable[str], device: str) -> Rows:
    model, test = model.to(device), model.split("test")
    measured = scores(model, test)
    row = measured | {"learnt": measured["accuracy"] >= learnt_accuracy(test)}
    rows = [("scores", pd.DataFrame([row]).rename(columns={"loss": "test_loss"}))]
    return rows + [table for name in names for table in ANALYSES[name](model, curve)]


def _audit(model: Subject, _: pd.DataFrame) -> Rows:
    return [("audit", audit(model, model.split("test")).reset_index())]


def _attention(model: Subject, _: pd.DataFrame) -> Rows:
    return [("attention", attention_by_role(model, model.split("test")))]


def _transitions(model: Subject, curve: pd.DataFrame) -> Rows:
    base_loss = base_rate_loss(model.split("dev"))
    return [("transitions", transitions(curve, model.task.markers(), base_loss))]


def _claims(model: Subject, _: pd.DataFrame) -> Rows:
    if outside_paper(model):
        return []
    return [*_evidence(model, [DEFAULT]), ("figure3", figure3(model))]


def _robustness(model: Subject, _: pd.DataFrame) -> Rows:
    return [] if outside_paper(model) else _evidence(model, list(READINGS)[1:])


def _alternatives(model: Subject, _: pd.DataFrame) -> Rows:
    return (
        [] if outside_paper(model) else [("alternatives", alternatives(model, model.split("test")))]
    )


def _solution(model: Subject, _: pd.DataFrame) -> Rows:
    return [] if outside_paper(model) else [("solution", solution(model, model.split("test")))]


def _dev_claims(model: Subject, _: pd.DataFrame) -> Rows:
    if outside_paper(model):
        return []
    return [("dev_evidence", evidence(model, model.split("dev"), READINGS[DEFAULT]))]


def _evidence(model: Subject, readings: list[str]) -> Rows:
    return [
        ("evidence", evidence(model, model.split("test"), READINGS[name]).assign(reading=name))
        for name in readings
    ]


def _generalise(model: Subject, _: pd.DataFrame) -> Rows:
    gates = model.gates()[best_receiver(model)]
    return [("generalisation", generalisation(model, gates, HELD_OUT_SEQUENCES))]


def _circuit(model: Subject, _: pd.DataFrame) -> Rows:
    found = circuit(model)
    # Most of a map's thousands of rows are zero.
    kept = {
        name: table[(table["value"].abs() >= _LEAST_SAVED) | (table["at"] == EVERYWHERE)]
        for name, table in (("paths", found.paths), ("activations", found.activations))
    }
    return [(f"circuit_{name}", table) for name, table in (found._asdict() | kept).items()]


def _mechanism(model: Subject, _: pd.DataFrame) -> Rows:
    if not isinstance(model, TransformerModel):
        return []
    return [(f"mechanism_{name}", table) for name, table in mechanism(model)._asdict().items()]


def _plateau(model: Subject, curve: pd.DataFrame) -> Rows:
    end = plateau_end(curve, base_rate_loss(model.split("dev")))
    return [("plateau", pd.DataFrame([{"end": end, "epochs": curve["epoch"].max()}]))]


def _retest(model: Subject, _: pd.DataFrame) -> Rows:
    if accuracy(model, model.split("test")).value < 1:
        return []
    found = accuracy(model, _fresh(model.task, model.data_seed, RETEST_SEQUENCES))
    errors = round((1 - found.value) * found.n)
    return [("retest", pd.DataFrame([found._asdict() | {"errors": errors}]))]


def _learning(model: Subject, curve: pd.DataFrame) -> Rows:
    return [("learning", learning(curve, model.split("dev")))]


def _lures(model: Subject, _: pd.DataFrame) -> Rows:
    return [("lures", lure_errors(model))]


def _decode(model: Subject, _: pd.DataFrame) -> Rows:
    recording = record(model, model.split("test"), "target.query")
    return [("decode", decode(recording, pools=model.task.symbol_pools()))]


def _traffic(model: Subject, _: pd.DataFrame) -> Rows:
    return [("traffic", beside_task({model.architecture.kind: model}, shown_sequence(model)))]


def _lesion(model: Subject, _: pd.DataFrame) -> Rows:
    return [("lesions", lesions(model, model.split("test"), usual_lesions(model)))]


@lru_cache(maxsize=1)
def _fresh(task: Task, data_seed: int, count: int) -> Trials:
    """The test split's next sequences: none was trained on, or used to call a seed perfect."""
    total = HELD_OUT_SEQUENCES + count
    return split(task, "test", total, data_seed).of_sequences(np.arange(HELD_OUT_SEQUENCES, total))


ANALYSES: dict[str, Analysis] = {
    "audit": _audit,
    "attention": _attention,
    "transitions": _transitions,
    "claims": _claims,
    "robustness": _robustness,
    "alternatives": _alternatives,
    "solution": _solution,
    "dev_claims": _dev_claims,
    "retest": _retest,
    "generalise": _generalise,
    "circuit": _circuit,
    "mechanism": _mechanism,
    "plateau": _plateau,
    "learning": _learning,
    "lures": _lures,
    "decode": _decode,
    "traffic": _traffic,
    "lesion": _lesion,
}
NEEDS = {"claims": ("transitions",), "robustness": ("claims", "transitions")}
