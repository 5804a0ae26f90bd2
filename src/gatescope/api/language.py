"""Pretrained language models, and heads in order."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from gatescope.language import LanguageModel, open_language_model, ranking
from gatescope.language.fewshot import Wording
from gatescope.store.opening import Model, load
from gatescope.tasks import Pairs, Task, make_task


def language_model(
    model: Any,
    tokenizer: Any = None,
    *,
    task: Task | Mapping[str, Any] | None = None,
    shots: int = Wording.shots,
    instruction: str | None = None,
    words: Mapping[str, str] | None = None,
    start_token: bool = True,
    progress: bool = True,
) -> LanguageModel:
    """A Hugging Face model, from its name or folder, or live with its tokenizer.

    Each sequence of `task` follows `instruction` and `shots` solved sequences. `words` respells
    the task's tokens. A live model is read where it is, and never hooked or changed.
    """
    wording = Wording(shots, instruction, dict(words or {}), start_token)
    return open_language_model(model, tokenizer, make_task(task), wording, progress)


def rank_heads(
    model: Model,
    pairs: Pairs | None = None,
    *,
    count: int = LanguageModel.audited_sequences,
    device: str | None = None,
) -> pd.DataFrame:
    """A row per head, by its attention to the stored trial: ranked on `dev`, estimated on test.

    With `pairs`, heads are ranked instead by their direct effect: the logit difference that is
    lost in `gs.patch(model, pairs, head, "logits")`, signed toward the clean answer.
    """
    return ranking.rank_heads(load(model, device=device), pairs, count)
