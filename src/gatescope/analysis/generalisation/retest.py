"""Whether a model that is perfect on test stays so on many more sequences."""

from functools import lru_cache

import numpy as np
import pandas as pd

from gatescope.analysis.scores import accuracy
from gatescope.models import Subject
from gatescope.tasks import Task, Trials
from gatescope.tasks.splits import HELD_OUT_SEQUENCES, Splits

RETEST_SEQUENCES = 100_000


def retest(model: Subject) -> pd.DataFrame:
    """One row: a perfect model's accuracy, and its number of errors, on many more sequences."""
    found = accuracy(model, _fresh(model.task, model.splits, RETEST_SEQUENCES))
    return pd.DataFrame([found._asdict() | {"errors": round((1 - found.value) * found.n)}])


def imperfect(model: Subject) -> str | None:
    perfect = accuracy(model, model.split("test")).value == 1
    return None if perfect else "only a seed that scores 100% on test is tested again"


@lru_cache(maxsize=1)
def _fresh(task: Task, splits: Splits, count: int) -> Trials:
    """The test split's next sequences: none was trained on, or used to call a seed perfect."""
    total = HELD_OUT_SEQUENCES + count
    return splits.draw(task, "test", total).of_sequences(np.arange(HELD_OUT_SEQUENCES, total))
