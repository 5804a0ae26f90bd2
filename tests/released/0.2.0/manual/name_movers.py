"""Finds the heads that move the indirect object's name to GPT-2's output.

The experiment is that of Wang et al. 2022 (arXiv:2211.00593), with sentences of our own: each
corrupt prompt has three new names, and one head's direct path to the logits is patched.

    python examples/name_movers.py [PAIRS] > name-movers.csv
"""

import random
import sys
from typing import Any

import pandas as pd

import gatescope as gs

NAMES = "Mary John Tom James Alice Paul Sarah David Anna Mark Laura Peter Kate Daniel Emily Robert"
SENTENCES = (
    "When {} and {} got to the station, {} handed a ticket to",
    "After {} and {} left the garden, {} gave a basket to",
    "While {} and {} were waiting at the school, {} passed a note to",
    "Later, {} and {} sat down in the kitchen. {} offered an apple to",
)


def indirect_objects(model: Any, count: int) -> Any:
    """Every sentence comes with the indirect object first, and with it second."""
    rng, clean, corrupt, answers = random.Random(0), [], [], []
    for index in range(count):
        indirect, subject, *others = rng.sample(NAMES.split(), 5)
        sentence = SENTENCES[index // 2 % len(SENTENCES)]
        opening = (indirect, subject) if index % 2 else (subject, indirect)
        clean.append(sentence.format(*opening, subject))
        corrupt.append(sentence.format(*others))
        answers.append((f" {indirect}", f" {subject}"))
    return model.pairs(clean, corrupt, answers)


def name_movers(model: Any, count: int) -> pd.DataFrame:
    """Every head's direct effect; for the three at the top and two at the bottom, `gs.patch`'s."""
    pairs = indirect_objects(model, count)
    table = gs.rank_heads(model, pairs)
    for head in [*table.index[:3], *table.index[-2:]]:
        patched = gs.patch(model, pairs, sender=head, receiver="logits", at="end")
        table.loc[head, "patched_logit_diff"] = patched["patched_logit_diff"].mean()
    return table


if __name__ == "__main__":
    gpt2 = gs.language_model("openai-community/gpt2")
    print(name_movers(gpt2, int(sys.argv[1]) if sys.argv[1:] else 96).round(4).to_csv(), end="")
