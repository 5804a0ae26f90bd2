"""Each sitting's own parameters under a fitted model, and the group that they make."""

import numpy as np
import pandas as pd
import torch

from gatescope.models import Weights
from gatescope.models.population import Population, slowness
from gatescope.people.fitting.lessons import DEVIATIONS, Lessons
from gatescope.people.fitting.likelihood import FACTORS, log_priors
from gatescope.people.trends import SITTING


def individuals(
    lessons: Lessons, weights: Weights, people: pd.Index
) -> tuple[pd.DataFrame, Population]:
    """A row for every sitting, with its factors' posterior means; and these `people` as a group."""
    priors, own, slow = log_priors(weights[DEVIATIONS]), [], []
    for batch in lessons.steady(pd.Index(lessons.owners)):
        logits = lessons.logits(weights, batch)
        odds = (batch.responses.by_factor(logits) + priors[:, None]).softmax(2)
        spread = (odds[0] * batch.responses.variances(logits)).sum(1).sqrt()
        own.append(torch.stack([spread, *(odds @ FACTORS)], 1))
        slow.append(slowness(logits)[batch.responses.timed > 0])
    trials = lessons.trials.assign(log_time=np.log(lessons.trials["rt"].astype(float)))
    right = trials[["rt", "log_time"]].where(trials["reason"] == "", axis=0)
    sittings = right.groupby([trials[name] for name in SITTING], sort=False)
    table = pd.DataFrame({"trials": sittings.size(), "ms": sittings["rt"].mean()}).reset_index()
    table[["spread", "time_factor", "odds_factor"]] = torch.cat(own).numpy()
    table["fitted"] = table["participant"].isin(people)
    later = trials["log_time"] - sittings["log_time"].transform("mean")
    later = later[(trials["reason"] == "error") & trials["participant"].isin(people)]
    group = table[table["fitted"]]
    time_factor_sd, odds_factor_sd = (priors.exp() @ (FACTORS - 1) ** 2).sqrt().tolist()
    return table, Population(
        people=len(people),
        trials=int(group["trials"].sum()),
        ms=float(group["ms"].mean()),
        usual_slowness=torch.cat(slow).exp().mean().log().item(),
        spread=float(group["spread"].mean()),
        error_shift=float(np.nan_to_num(later.mean())),
        speed_sd=float(np.nan_to_num(np.log(group["ms"]).std())),
        time_factor_sd=time_factor_sd,
        odds_factor_sd=odds_factor_sd,
    )
