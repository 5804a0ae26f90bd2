"""Pretrained language models as subjects: few-shot tasks, plain prompts and exact patches."""

from gatescope.language.loading import open_language_model
from gatescope.language.model import LanguageModel
