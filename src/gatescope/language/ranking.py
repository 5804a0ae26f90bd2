"""A model's heads in order. A language model's direct effects need no patched run for each."""

import numpy as np
import pandas as pd
import torch

from gatescope.analysis.gating import heads
from gatescope.errors import GatescopeError
from gatescope.language.model import LanguageModel
from gatescope.models import Subject
from gatescope.models.devices import exact_products
from gatescope.tasks import Pairs
from gatescope.waiting import quiet


def rank_heads(model: Subject, pairs: Pairs | None, count: int) -> pd.DataFrame:
    """Heads by their direct effect on the pairs, or else by their attention to the stored trial."""
    if not model.heads():
        raise GatescopeError(
            f"a model of the kind {model.architecture.kind!r} has no heads to rank"
        )
    if pairs is not None:
        measure = _direct_margins if isinstance(model, LanguageModel) else heads.patched_margins
        return heads.by_direct_effect(model, pairs, measure)
    test = model.split("test", count)
    return heads.by_attention(model, heads.observe(model, attention=True, trials=test))


@torch.no_grad()
@exact_products()
def _direct_margins(model: LanguageModel, pairs: Pairs) -> np.ndarray:
    """What `heads.patched_margins` gives, without a patched run for each head."""
    runner, names = model.runner(model.script(pairs.clean)), model.heads()
    with quiet(not model.progress):
        batches = runner.batches(np.arange(len(pairs)))
        return np.hstack([runner.direct_margins(pairs.select(each), names) for each in batches])
