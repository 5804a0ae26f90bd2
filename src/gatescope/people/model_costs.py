"""A model as a participant: people's contrasts, on its errors and its decision margin."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.scores import portions, read
from gatescope.models import Subject
from gatescope.people import estimates
from gatescope.people.contrasts import ADJUSTED, COSTS, MAIN_COSTS, UNADJUSTED, with_transitions
from gatescope.people.published import PEOPLE, SOURCE, human_costs, samples
from gatescope.people.regression import Sums
from gatescope.people.trial_lists import as_list
from gatescope.tasks import Trials

NOTE = (
    "A margin is not a reaction time. It is the right answer's logit minus the wrong one's, so a "
    "harder trial has a smaller one, and a cost like people's is negative. Compare directions, "
    "not sizes."
)


class Costs(NamedTuple):
    """The measures are `margin`, in logits, and `errors`, as shares. People have `rt` in ms.

    `people` has every sample of people, and `human` the first alone.
    """

    costs: pd.DataFrame
    cells: pd.DataFrame
    unadjusted: pd.DataFrame
    people: pd.DataFrame
    human: pd.DataFrame
    source: str = f"cell means of {PEOPLE} people with one register, from {SOURCE}"
    note: str = NOTE

    def __repr__(self) -> str:
        return f"{self.costs}\n\n{self.people}\n\n{self.note}"


def model_costs(model: Subject, trials: Trials, own: pd.DataFrame | None = None) -> Costs:
    parts = [_sums(model, part) for part in portions(trials)]
    margins, errors = (
        Sums(*map(np.concatenate, zip(*each, strict=True))) for each in zip(*parts, strict=True)
    )
    adjusted, unadjusted = (
        {
            "margin": estimates.over_sequences(margins, design),
            "errors": estimates.over_sequences(errors, design, rates=True),
        }
        for design in (ADJUSTED, UNADJUSTED)
    )
    costs = list(COSTS) if len(model.task.fields["register"]) > 1 else MAIN_COSTS
    return Costs(
        estimates.cost_table(adjusted, costs),
        estimates.cell_table(unadjusted),
        estimates.cost_table(unadjusted, MAIN_COSTS),
        samples(own),
        human_costs(),
    )


def _sums(model: Subject, trials: Trials) -> tuple[Sums, Sums]:
    listed = as_list(trials)
    listed = with_transitions(listed.assign(follows=listed["trial"] > 1))
    asked = trials.select(trials.decided)
    rows = listed.iloc[asked.sequence * trials.task.length + asked.trial]
    readout = read(model, asked)
    margin, wrong = readout.margin(asked.answer), readout.prediction != asked.answer
    sequence, count = rows["block"] - 1, len(trials.tokens)
    return Sums.of(rows, margin, sequence, count), Sums.of(rows, wrong, sequence, count)
