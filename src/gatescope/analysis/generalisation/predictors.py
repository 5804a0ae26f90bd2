"""Among seeds that are all perfect on test, do the gating markers say which generalise?"""

import pandas as pd

from gatescope.statistics.bootstrap import FEWEST_GROUPS
from gatescope.statistics.seeds import holm, rank_correlation


def predictors(generalisation: pd.DataFrame) -> pd.DataFrame:
    """A row per marker and condition: the rank correlation of the one with accuracy in the other.

    `generalisation` holds one setting's seeds. Pairs in which either is constant are left out, and
    `p_holm` corrects for the number of the others.
    """
    wide = generalisation.pivot(index="seed", columns=["group", "measure", "level"], values="value")
    test = wide["test"].droplevel("level", axis=1)
    perfect, rows = test["accuracy"] == 1, []
    if perfect.sum() >= FEWEST_GROUPS and "condition" in wide:
        for condition, accuracy in wide.loc[perfect, "condition"]["accuracy"].items():
            for marker, score in test[perfect].drop(columns="accuracy").items():
                estimate, p = rank_correlation(score.to_numpy(), accuracy.to_numpy())
                if estimate.n:
                    rows.append((condition, marker, *estimate, p, accuracy.min(), accuracy.max()))
    columns = ["condition", "marker", "value", "low", "high", "n", "p", "worst", "best"]
    table = pd.DataFrame(rows, columns=columns)
    return table.assign(p_holm=holm(table["p"].to_numpy(dtype=float)))
