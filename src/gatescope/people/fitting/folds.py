"""Who a fit learns from, and who is left out of it together."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gatescope.errors import GatescopeError, warn
from gatescope.people.shared_lists import is_shared
from gatescope.people.words import listed

_FEWEST_PEOPLE = 4  # each of two folds needs one to learn from, and one to stop by
_MUCH_SHARED = 0.1  # of the trials


def above_chance(trials: pd.DataFrame, answers: int, folds: int) -> pd.Index:
    """The people who are right at least as often as by guessing. Only they are learnt from."""
    right = trials["outcome"].eq("correct").groupby(trials["participant"]).mean()
    people, needed = right.index[right >= 1 / answers], max(folds, _FEWEST_PEOPLE)
    if len(people) < needed:
        raise GatescopeError(
            f"a fit in {folds} folds takes {needed} people who do at least as well as by "
            f"guessing, and there are {len(people)}"
        )
    if len(others := right.index.difference(people)):
        warn(f"{listed(others)} did worse than by guessing, and are scored but not learnt from")
    return people


def dealt(trials: pd.DataFrame, people: pd.Index, folds: int) -> pd.Series:
    """Everybody's fold, by name. The `people` who are learnt from are spread evenly.

    Those who share a list stay together if they can, so that a fit meets new sequences too.
    """
    person, names = pd.factorize(trials["participant"], sort=True)
    saw = coo_array((np.ones(len(person)), (person, trials["item"]))).tocsr()
    circle = connected_components(saw @ saw.T, directed=False)[1]
    counts = names.isin(people)
    if np.bincount(circle, counts).max() > max(len(people) / (2 * folds), 1):
        circle = np.arange(len(names))
        if is_shared(trials).mean() > _MUCH_SHARED:
            warn("many people share their lists, so the fit may do worse on a new list")
    sizes, filled = np.bincount(circle, counts), np.zeros(folds)
    fold = np.zeros(len(sizes), int)
    for each in np.argsort(-sizes, kind="stable"):
        fold[each] = filled.argmin()
        filled[fold[each]] += sizes[each]
    return pd.Series(fold[circle], names)
