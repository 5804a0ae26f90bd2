"""How many people a study needs, to find each of reference-back's four costs in their times."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import stdtrit
from scipy.stats import nct

from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.people.costs.contrasts import MAIN_COSTS
from gatescope.people.costs.scoring import Behaviour, read_people, score
from gatescope.people.costs.trial_lists import as_reference_back
from gatescope.people.fitting.simulation import population_of, simulated
from gatescope.people.reasons import RATED
from gatescope.settings import check_count, check_number
from gatescope.statistics.bootstrap import TAIL

_SIMULATED_PEOPLE, _SIMULATED_TRIALS = 400, 400
_MOST_PEOPLE, _FEWEST_IN_A_PILOT = 10_000, 3
_SURE = 0.8  # how likely it is that a cost is no smaller than the cautious one
_COLUMNS = ["cost", "ms", "between_people", "trials", "people", "cautious_people"]


def needed(source: Behaviour | Subject, trials: Sequence[int], power: float) -> pd.DataFrame:
    """A row for each cost and number of `trials` that each person does, from a pilot or a fit."""
    check_number("power", power, 0.5, 0.999)
    for each in trials:
        check_count("a number of trials", each, 20, 10**6)
    if isinstance(source, Behaviour):
        return pd.DataFrame(_rows(source, None, trials, power), columns=_COLUMNS)
    group, task = population_of(source), as_reference_back(source.task)
    made = simulated(source, _SIMULATED_PEOPLE, -(-_SIMULATED_TRIALS // task.trials), 0)
    doubts = {"accept": ["times", "errors", "lists"], "max_rt": made["rt"].max() + 20}
    real = group.people, group.trials / group.people
    rows = _rows(score(*read_people(made, doubts)), real, trials, power)
    return pd.DataFrame(rows, columns=_COLUMNS)


def _rows(
    pilot: Behaviour, real: tuple[int, float] | None, trials: Sequence[int], power: float
) -> Iterator[tuple]:
    """A person's cost varies by who they are, and by noise that falls with their trials.

    Simulated people know a cost no better than the `real` people and trials that were fitted.
    """
    done = pilot.trials["participant"][pilot.trials["reason"].isin(RATED)].value_counts()
    for cost in MAIN_COSTS:
        own = pilot.participants.xs(("rt", cost), level=["measure", "cost"]).dropna()
        if len(own) < _FEWEST_IN_A_PILOT:
            raise GatescopeError(f"a pilot takes {_FEWEST_IN_A_PILOT} people with a cost of {cost}")
        noise = ((own["high"] - own["value"]) / stdtrit(own["n"] - 1, 1 - TAIL)) ** 2
        between = max(own["value"].var() - noise.mean(), 0)
        per_trial, mean = (noise * done[own.index]).mean(), own["value"].mean()
        people, each = real or (len(own), 1 / (1 / done[own.index]).mean())
        doubt = stdtrit(people - 1, _SURE) * np.sqrt((between + per_trial / each) / people)
        for count in trials:
            sizes = np.array([abs(mean), abs(mean) - doubt]) / np.sqrt(between + per_trial / count)
            yield cost, mean, np.sqrt(between), count, *(people_for(size, power) for size in sizes)


def people_for(effect_size: float, power: float) -> float:
    """The fewest for a two-sided t test at 5%, or NaN if that is over 10,000."""
    people = np.arange(2, _MOST_PEOPLE + 1)
    limit = stdtrit(people - 1, 1 - TAIL)
    enough = nct.sf(limit, people - 1, np.clip(effect_size * np.sqrt(people), 0, 30)) >= power
    return float(people[enough][0]) if enough.any() else np.nan
