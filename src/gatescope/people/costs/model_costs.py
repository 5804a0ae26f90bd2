"""A model as a participant: people's contrasts, on its errors and its decision margin."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from gatescope.analysis.scores import portions, read
from gatescope.models import Subject
from gatescope.people.costs import estimates, published
from gatescope.people.costs.contrasts import ADJUSTED, COSTS, MAIN_COSTS, UNADJUSTED
from gatescope.people.costs.estimates import Sums
from gatescope.people.costs.scoring import Behaviour, people_or_none
from gatescope.people.costs.trial_lists import as_reference_back, check_listable, conditions_of
from gatescope.people.fitting.gate_costs import through_gate
from gatescope.people.fitting.simulation import answer_logits
from gatescope.people.reading import People
from gatescope.tasks import Trials


@dataclass(frozen=True, eq=False, repr=False)
class Costs(estimates.CostTables):
    """A model's costs. The measures are `margin`, in logits, and `errors`, as shares.

    A fitted model has `rt`, in ms, in place of the margin, and may have costs `through_gate`.
    `people` has every sample of people, with `rt` in ms, and `human` the first alone.
    """

    people: pd.DataFrame
    human: pd.DataFrame
    source: str = published.SOURCE
    second_source: str = published.SECOND_SOURCE
    note: str = (
        "A margin is not a reaction time. It is the right answer's logit minus the wrong one's, so "
        "a harder trial has a smaller one, and a cost like people's is negative. Compare "
        "directions, not sizes."
    )
    through_gate: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"{self.costs}\n\n{self.people}\n\n{self.note}"


def model_costs(
    model: Subject, count: int, people: People | Behaviour | None, options: Mapping[str, Any]
) -> Costs:
    """Scores a model on its test sequences, beside published people and any of a lab's own."""
    task = as_reference_back(model.task)
    check_listable(task, count)
    people, trials = people_or_none(people, options), model.split("test", count)
    parts = [_sums(model, part) for part in portions(trials)]
    margins, errors = (Sums(*each) for each in np.concatenate(parts, axis=2))
    counted = not model.population  # odds have no binomial noise
    adjusted, unadjusted = (
        [
            estimates.over_sequences(margins, design),
            estimates.over_sequences(errors, design, counted),
        ]
        for design in (ADJUSTED, UNADJUSTED)
    )
    costs = list(COSTS) if len(task.fields["register"]) > 1 else MAIN_COSTS
    measures = ["rt" if model.population else "margin", "errors"]
    tables = estimates.cost_tables(measures, adjusted, unadjusted, costs)
    caption = f"A model on {count:,} sequences, with 95% intervals."
    samples = published.samples(None if people is None else people.costs), published.human_costs()
    if model.population:
        gate = through_gate(model, trials) if model.gates() else None
        note = "The model was fitted to people: these are its mean times, and its odds of an error."
        return Costs(*tables, caption, *samples, note=note, through_gate=gate)
    caption += " A margin is not a reaction time: harder trials have smaller ones."
    return Costs(*tables, caption, *samples)


def _sums(model: Subject, trials: Trials) -> tuple[Sums, Sums]:
    """Each sequence's sums of margins or times, and of errors."""
    asked = trials.select(trials.decided)
    rows = conditions_of(trials).iloc[asked.sequence * trials.task.length + asked.trial]
    if model.population:
        logits, due = answer_logits(model, asked), model.task.answer_ids == asked.answer[:, None]
        measure, wrong = model.population.milliseconds(logits), 1 - softmax(logits, 1)[due]
    else:
        readout = read(model, asked)
        measure, wrong = readout.margin(asked.answer), readout.prediction != asked.answer
    sequence, count = rows["block"] - 1, len(trials.tokens)
    return Sums.of(rows, measure, sequence, count), Sums.of(rows, wrong, sequence, count)
