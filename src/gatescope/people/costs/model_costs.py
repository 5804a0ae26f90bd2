"""A model as a participant: people's contrasts, on its errors and its decision margin."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gatescope.analysis.scores import portions, read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.people.costs import estimates, published
from gatescope.people.costs.contrasts import ADJUSTED, COSTS, MAIN_COSTS, UNADJUSTED
from gatescope.people.costs.estimates import Sums
from gatescope.people.costs.scoring import ROLES, Behaviour, read_people, score
from gatescope.people.costs.trial_lists import as_reference_back, check_listable, conditions_of
from gatescope.people.options import Options
from gatescope.people.reading import People
from gatescope.tasks import Trials


@dataclass(frozen=True, eq=False, repr=False)
class Costs(estimates.CostTables):
    """A model's costs. The measures are `margin`, in logits, and `errors`, as shares.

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

    def __repr__(self) -> str:
        return f"{self.costs}\n\n{self.people}\n\n{self.note}"


def model_costs(
    model: Subject, count: int, people: People | Behaviour | None, options: Mapping[str, Any]
) -> Costs:
    """Scores a model on its test sequences, beside published people and any of a lab's own."""
    task = as_reference_back(model.task)
    check_listable(task, count)
    if people is not None and not isinstance(people, Behaviour):
        people = score(*read_people(people, options))
    elif Options.of(ROLES, options) != Options(ROLES):
        raise GatescopeError("the options of `behaviour` are for files of people: give --people")
    parts = [_sums(model, part) for part in portions(model.split("test", count))]
    margins, errors = (Sums(*each) for each in np.concatenate(parts, axis=2))
    adjusted, unadjusted = (
        [estimates.over_sequences(margins, design), estimates.over_sequences(errors, design, True)]
        for design in (ADJUSTED, UNADJUSTED)
    )
    costs = list(COSTS) if len(task.fields["register"]) > 1 else MAIN_COSTS
    tables = estimates.cost_tables(["margin", "errors"], adjusted, unadjusted, costs)
    caption = f"A model on {count:,} sequences, with 95% intervals. "
    caption += "A margin is not a reaction time: harder trials have smaller ones."
    samples = published.samples(None if people is None else people.costs)
    return Costs(*tables, caption, samples, published.human_costs())


def _sums(model: Subject, trials: Trials) -> tuple[Sums, Sums]:
    """Each sequence's sums of margins, and of errors."""
    asked = trials.select(trials.decided)
    rows = conditions_of(trials).iloc[asked.sequence * trials.task.length + asked.trial]
    readout = read(model, asked)
    margin, wrong = readout.margin(asked.answer), readout.prediction != asked.answer
    sequence, count = rows["block"] - 1, len(trials.tokens)
    return Sums.of(rows, margin, sequence, count), Sums.of(rows, wrong, sequence, count)
