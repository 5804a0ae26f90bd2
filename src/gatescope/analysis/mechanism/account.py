"""A Transformer's mechanism: its heads, routes and leads, and its mistakes."""

from typing import NamedTuple, cast

import pandas as pd

from gatescope.analysis.circuits.account import SEQUENCES
from gatescope.analysis.circuits.experiments import edited_pairs
from gatescope.analysis.gating.audit import calibration
from gatescope.analysis.gating.markers import best_receiver
from gatescope.analysis.mechanism.leads import carriers, contests
from gatescope.analysis.mechanism.mistakes import mistakes
from gatescope.analysis.mechanism.strategies import heads, instead, routes, strategy
from gatescope.analysis.scores import baselines, learnt_accuracy, read
from gatescope.errors import GatescopeError
from gatescope.models import Subject, TransformerModel
from gatescope.models.kinds.transformer.constructed import can_construct
from gatescope.statistics import Tables
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.waiting import stages


class Mechanism(NamedTuple):
    strategy: pd.DataFrame
    heads: pd.DataFrame
    routes: pd.DataFrame
    instead: pd.DataFrame
    leads: pd.DataFrame
    recency: pd.DataFrame
    mistakes: pd.DataFrame


def unreadable(model: Subject) -> str | None:
    """Why the model's weights can't be read as the paper's Transformer's, if they can't."""
    reason = model.unlike_plain()
    return reason and f"it reads an attention-only Transformer's weights, and {reason}"


def attention_only(model: Subject) -> TransformerModel:
    """The model, if its weights can be read as the paper's Transformer's."""
    if reason := unreadable(model):
        raise GatescopeError(f"this does not apply, since {reason}: use `audit` or `circuit`")
    return cast(TransformerModel, model)


def mechanism(subject: Subject, count: int = HELD_OUT_SEQUENCES) -> Mechanism:
    model = attention_only(subject)
    dev = model.split("dev", min(count, SEQUENCES))
    test = model.split("test", count)
    layer = int(best_receiver(model)[1:])
    edited, carried = edited_pairs(test), carriers(model, layer, dev)
    right = read(model, test).prediction == test.answer
    learnt = bool(right.mean() >= learnt_accuracy(baselines(test)["accuracy"]))
    with stages("Explaining the model", len(model.heads()), 4, 2, 6) as stage:
        by_head = stage(heads, model, test, edited, carried)
        by_route, widened = (stage(each, model, layer, edited) for each in (routes, instead))
        leads, recency = stage(contests, model, layer, test, carried, right)
    return Mechanism(
        pd.DataFrame([{"learnt": learnt} | strategy(model, layer, by_head, by_route)]),
        by_head,
        by_route,
        widened,
        leads,
        recency,
        mistakes(test, ~right),
    )


def calibrated(model: Subject) -> Tables:
    """The audits of the models that are constructed for its task, if any are."""
    return {"calibration": calibration(model.task)} if can_construct(model.task) else {}
