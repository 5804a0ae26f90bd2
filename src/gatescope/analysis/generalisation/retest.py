"""A perfect model, on many more sequences."""

from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.scores import accuracy
from gatescope.models import Subject
from gatescope.tasks import Task, Trials
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

RETEST_SEQUENCES = 100_000


class Retest(Detailed):
    name, tables = "retest", ("retest",)

    def refuses(self, model: Subject) -> str | None:
        perfect = accuracy(model, model.split("test")).value == 1
        return None if perfect else "only a seed that scores 100% on test is tested again"

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        found = accuracy(run.model, _fresh(run.model.task, run.model.splits, RETEST_SEQUENCES))
        return pd.DataFrame([found._asdict() | {"errors": round((1 - found.value) * found.n)}])


@lru_cache(maxsize=1)
def _fresh(task: Task, splits: Splits, count: int) -> Trials:
    """The test split's next sequences: none was trained on, or used to call a seed perfect."""
    total = HELD_OUT_SEQUENCES + count
    return splits.draw(task, "test", total).of_sequences(np.arange(HELD_OUT_SEQUENCES, total))
