"""A model's heads in order. A language model's direct effects need no patched run for each."""

import numpy as np
import pandas as pd
import torch

from gatescope.analysis.gating import heads
from gatescope.errors import GatescopeError
from gatescope.language.decoder import Window
from gatescope.language.model import LanguageModel
from gatescope.language.patch import aligned
from gatescope.language.running import Runner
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
    """The clean run's margins, and then each head's. Two runs of a pair serve every head."""
    runner = model.runner(model.script(pairs.clean))
    with quiet(not model.progress):
        batches = runner.batches(np.arange(len(pairs)))
        return np.hstack([_margins(runner, model.heads(), pairs.select(each)) for each in batches])


def _margins(runner: Runner, names: list[str], pairs: Pairs) -> list[np.ndarray]:
    decoder, script, clean = runner.decoder, runner.script, pairs.clean
    pieces, base = runner.whole(clean.tokens[clean.sequence, : clean.query.max() + 1])
    source = decoder.run(decoder.tensor(aligned(script, pairs.corrupt, pieces)))
    rows = np.arange(len(clean))
    query = pieces.last_of(rows, clean.query)
    at = Window(base, decoder.tensor(rows[:, None]), decoder.tensor(query[:, None]))
    output, answers = at.of(base.residual[decoder.shape.layers]), script.answers(clean)
    margins = []
    for senders in [], *([name] for name in names):
        gain = decoder.sent(source, senders, at.of) - decoder.sent(base, senders, at.of)
        logits = decoder.logits((output + gain)[:, 0], decoder.tensor(answers)).cpu().numpy()
        margins.append(script.readout(clean, logits, np.empty(0)).margin(clean.answer))
    return margins
