"""Every head's direct effect on a language model's logits, without a patched run for each."""

import numpy as np
import torch

from gatescope.language.decoder import Window
from gatescope.language.model import LanguageModel
from gatescope.language.patch import aligned
from gatescope.models.devices import exact_products
from gatescope.tasks import Pairs


@torch.no_grad()
@exact_products()
def direct_margins(model: LanguageModel, pairs: Pairs) -> np.ndarray:
    """The clean run's margins, and then each head's. Two runs of a pair serve every head."""
    runner, parts = model.runner(pairs.clean), []
    decoder, script = runner.decoder, runner.script
    for targets in runner.batches(np.arange(len(pairs))):
        clean, corrupt = pairs.clean.select(targets), pairs.corrupt.select(targets)
        pieces, base = runner.whole(clean.tokens[clean.sequence, : clean.query.max() + 1])
        source = decoder.run(runner.tensor(aligned(script, corrupt, pieces)))
        rows = np.arange(len(clean))
        query = pieces.last_of(rows, clean.query)
        at = Window(base, runner.tensor(rows)[:, None], runner.tensor(query)[:, None])
        gains = [
            decoder.sent(source, [head], at.of) - decoder.sent(base, [head], at.of)
            for head in model.heads()
        ]
        output, answers = at.of(base.residual[decoder.shape.layers]), script.answers(clean)
        margins = []
        for gain in [torch.zeros_like(output), *gains]:
            logits = decoder.logits((output + gain)[:, 0], runner.tensor(answers)).cpu().numpy()
            margins.append(script.readout(clean, logits, np.empty(0)).margin(clean.answer))
        parts.append(margins)
    return np.hstack(parts)
