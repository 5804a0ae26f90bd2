"""Sequences with attention shaded on them, ready for a terminal or a notebook to draw."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gatescope.models import Subject
from gatescope.patching import Job, run_jobs
from gatescope.tasks import Pairs, Trials

# The figures' purples, repeated here since importing matplotlib would slow `predict` down.
_RAMP = np.array([[255, 255, 255], [169, 155, 214], [63, 29, 138]])
_MOST_NAMED = 4


@dataclass(frozen=True)
class Strip:
    """One run. `shares` is empty for a model without attention."""

    title: str
    tokens: Sequence[str]
    shares: Sequence[float]
    said: str
    edited: frozenset[int] = frozenset()
    patched: frozenset[int] = frozenset()


def shade(share: float) -> tuple[str, str]:
    """The colours of a token's text, and of its ground."""
    ground = (round(np.interp(share, [0, 0.5, 1], channel)) for channel in _RAMP.T)
    return "#ffffff" if share > 0.68 else "#1f2430", "#" + bytes(ground).hex()


def share_text(share: float) -> str:
    return "" if share < 0.045 else f"{share:.2f}".removeprefix("0")


def key(model: Subject) -> str:
    if not model.heads():
        return ""
    shown = _shown_heads(model)
    heads = ", ".join(shown) if len(shown) <= _MOST_NAMED else f"{shown[0]} to {shown[-1]}"
    return f"Shades and numbers give attention from the last token, averaged over {heads}."


def predicted(model: Subject, trials: Trials, count: int) -> list[Strip]:
    """A strip for each of the first targets."""
    trials = trials.select(slice(count))
    (readout,) = run_jobs(model, [Job(trials)], attention=True)
    strips = []
    for row, prediction in enumerate(readout.task.words(readout.prediction)):
        tokens, said = _tokens(trials, row), _said(prediction, readout.logit_diff[row])
        attention = dict(zip(model.heads(), readout.attention[row, :, : len(tokens)], strict=True))
        strips.append(Strip(str(row), tokens, _mean(model, attention), said + _right(trials, row)))
    return strips


def patched(
    model: Subject, pairs: Pairs, row: int, found: Mapping[str, Any], at: set[int], repair: bool
) -> list[Strip]:
    """The three runs of one pair. `found` is its row of `patch`'s table, with attention."""
    clean, corrupt = _tokens(pairs.clean, row), _tokens(pairs.corrupt, row)
    edited = frozenset(i for i, token in enumerate(corrupt) if token != clean[i])

    def strip(run: str, tokens: list[str], remark: str, **marks: frozenset[int]) -> Strip:
        said = _said(found[f"{run}_prediction"], found[f"{run}_logit_diff"]) + remark
        return Strip(run, tokens, _mean(model, found[f"{run}_attention"]), said, **marks)

    return [
        strip("clean", clean, _right(pairs.clean, row)),
        strip("corrupt", corrupt, _right(pairs.corrupt, row), edited=edited),
        strip("patched", corrupt if repair else clean, "", patched=frozenset(at)),
    ]


def _shown_heads(model: Subject) -> Sequence[str]:
    """The last layer's, as in the paper's Fig. 3."""
    layer = [head.rpartition("H")[0] for head in model.heads()]
    return [head for head, own in zip(model.heads(), layer, strict=True) if own == layer[-1]]


def _mean(model: Subject, attention: Mapping[str, np.ndarray]) -> list[float]:
    patterns = [attention[head] for head in _shown_heads(model)]
    return np.mean(patterns, axis=0).tolist() if patterns else []


def _tokens(trials: Trials, row: int) -> list[str]:
    return list(trials.task.words(trials.tokens[trials.sequence[row], : trials.query[row] + 1]))


def _said(prediction: str, logit_diff: float) -> str:
    return f"{prediction}, logit diff {logit_diff:+.2f}"


def _right(trials: Trials, row: int) -> str:
    if not trials.decided[row]:
        return " (no right answer)"
    return f" (right answer: {trials.task.vocabulary[trials.answer[row]]})"
