"""Published costs of people, to set beside a lab's or a model's."""

import numpy as np
import pandas as pd

from gatescope.people.costs.contrasts import MAIN_COSTS, MAIN_WEIGHTS

SOURCE = (
    "cell means of 35 people with one register, from Trutti et al. 2025, Investigating working "
    "memory updating processes of the human subcortex using 7T MRI, eLife 97874"
)
# Cell means with one register, in the order of `MAIN_CELLS`. The costs are contrasts of these, and
# differ a little from the 60, 8, 35 and 125 ms of the article's text.
MILLISECONDS = 751, 957, 807, 1012, 776, 861, 760, 896
PERCENT_CORRECT = 97.205, 95.298, 94.560, 91.001, 93.085, 93.693, 96.196, 96.357

SECOND_SOURCE = (
    "Niek Stevenson and colleagues, data/data_RB.RData in "
    "github.com/niekstevenson/JointModelPMWG, commit e9d717f"
)
FIRST, SECOND, OWN = "Trutti et al. 2025", "Stevenson et al.", "your people"
# What `behaviour` gives for that file: each cost, its 95% interval, and the people who have it.
_SECOND_COSTS = {
    ("rt", "opening"): (36.53, 23.04, 50.03, 125),
    ("rt", "closing"): (64.58, 52.85, 76.30, 125),
    ("rt", "updating"): (77.60, 63.99, 91.21, 126),
    ("rt", "substitution"): (136.98, 112.47, 161.49, 126),
    ("errors", "opening"): (0.016117, 0.006582, 0.025651, 126),
    ("errors", "closing"): (-0.001362, -0.012513, 0.009790, 126),
    ("errors", "updating"): (0.001091, -0.010349, 0.012531, 126),
    ("errors", "substitution"): (0.044479, 0.024988, 0.063970, 126),
}


def samples(own: pd.DataFrame | None = None) -> pd.DataFrame:
    """The costs by sample, measure and cost. `own` is the `costs` of a lab's people."""
    first = human_costs().unstack().to_frame("value").assign(low=np.nan, high=np.nan, n=35)
    second = pd.DataFrame(
        _SECOND_COSTS.values(), pd.MultiIndex.from_tuples(_SECOND_COSTS), first.columns
    )
    tables = {FIRST: first, SECOND: second} | ({} if own is None else {OWN: own})
    return pd.concat(tables).rename_axis(["sample", "measure", "cost"])


def human_costs() -> pd.DataFrame:
    """Costs by measures. Being from published means, they are unadjusted and have no interval."""
    cells = {"rt": np.array(MILLISECONDS), "errors": 1 - np.array(PERCENT_CORRECT) / 100}
    costs = {measure: MAIN_WEIGHTS @ means for measure, means in cells.items()}
    return pd.DataFrame(costs, pd.Index(MAIN_COSTS, name="cost"))
