"""Made-up people, drawn from a fitted model and its population."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from gatescope.analysis.scores import portions, read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.population import Population, slowness
from gatescope.people.costs.contrasts import TERMS
from gatescope.people.costs.trial_lists import as_list, check_listable
from gatescope.people.fitting.likelihood import FACTORS
from gatescope.people.table import MOST_ROWS
from gatescope.settings import LARGEST_SEED, check_count
from gatescope.tasks import ReferenceBack, Trials
from gatescope.tasks.symmetry import as_seen


def population_of(model: Subject) -> Population:
    if model.population is None:
        raise GatescopeError("this model was not fitted to people, so it has no times: use `fit`")
    return model.population


def answer_logits(model: Subject, trials: Trials) -> np.ndarray:
    """Targets by the task's answers, with the sequences shown as people see them."""
    parts = [read(model, as_seen(part)).logits for part in portions(trials)]
    return np.concatenate(parts)[:, model.task.answer_ids].astype(float)


def simulated(model: Subject, people: int, blocks: int, seed: int) -> pd.DataFrame:
    """A row for each trial, as a lab would log it. A trial with no right answer has no response."""
    group, task = population_of(model), model.task
    check_listable(task, blocks)
    check_count("people", people, 1, (MOST_ROWS - 1) // task.length // blocks)
    check_count("seed", seed, 0, LARGEST_SEED)
    drawn, rng = task.sample(people * blocks, seed), np.random.default_rng([seed, 1])
    asked = drawn.select(drawn.decided)
    logits, person = answer_logits(model, asked), asked.sequence // blocks
    deviations = group.speed_sd, group.time_factor_sd, group.odds_factor_sd
    speed, *factors = rng.normal((0, 1, 1), deviations, (people, 3))[person].T
    time_factor, odds_factor = np.clip(factors, *FACTORS[[0, -1]].tolist())
    odds = softmax(odds_factor[:, None] * logits, 1)
    given = task.answer_ids[rng.multinomial(1, odds).argmax(1)]
    slower = time_factor * (slowness(logits) - group.usual_slowness)
    log_time = speed + np.where(given == asked.answer, slower, group.error_shift)
    log_time += rng.normal(0, group.spread, len(asked))
    # So that `ms` is the mean, and not the median.
    log_time -= (group.speed_sd**2 + group.spread**2) / 2
    responses = pd.Series(task.words(given)).replace(
        TERMS if isinstance(task, ReferenceBack) else {}
    )
    did = {"response": responses, "correct": pd.array(given == asked.answer, "Int64")}
    table = pd.DataFrame(did).assign(rt=(group.ms * np.exp(log_time)).round(1))
    table = (
        as_list(drawn)
        .drop(columns="tokens")
        .join(table.set_axis(asked.sequence * task.length + asked.trial))
    )
    person, block = divmod(table["block"] - 1, blocks)
    table.insert(0, "participant", (person + 1).map("p{:03}".format))
    return table.assign(block=block + 1)
