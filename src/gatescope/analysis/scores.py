"""How well a model, or a baseline, answers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from gatescope.analysis.statistics import Estimate, share_of_counts
from gatescope.models import Subject
from gatescope.patching import Job, Readout, run_jobs
from gatescope.tasks import Trials

_TOKENS_AT_ONCE = 48_000


def portions(trials: Trials) -> Iterator[Trials]:
    """Runs of whole sequences, so that an analysis needs the same memory for any number."""
    size = max(_TOKENS_AT_ONCE // trials.tokens.shape[1] * 12 // max(trials.task.length, 12), 1)
    return (portion for _, portion in trials.batches(size))


def read(model: Subject, trials: Trials, *, attention: bool = False) -> Readout:
    return run_jobs(model, [Job(trials)], attention=attention)[0]


def classification(trials: Trials, prediction: np.ndarray) -> dict[str, float]:
    """Precision and recall are macro averages over the answers that occur or are given."""
    answer, right = trials.answer, prediction == trials.answer
    classes = np.union1d(answer, prediction)
    precision = [right[prediction == c].mean() if (prediction == c).any() else 0 for c in classes]
    recall = [right[answer == c].mean() if (answer == c).any() else 0 for c in classes]
    return {
        "accuracy": float(right.mean()),
        "precision": float(np.mean(precision)),
        "recall": float(np.mean(recall)),
    }


def baselines(trials: Trials) -> pd.DataFrame:
    strategies = trials.task.baselines()
    rows = [classification(trials, strategy(trials)) for strategy in strategies.values()]
    return pd.DataFrame(rows, index=pd.Index(list(strategies), name="baseline"))


def learnt_accuracy(trials: Trials) -> float:
    """The accuracy that closes half the gap between the best baseline and 100%."""
    return (1 + float(baselines(trials)["accuracy"].max())) / 2


def scores(model: Subject, trials: Trials) -> dict[str, float]:
    """`logit_diff` is signed toward the right answer, and `loss` is over the whole vocabulary."""
    readout = read(model, trials)
    logits = readout.logits.astype(np.float64)
    logits -= logits.max(1, keepdims=True)
    losses = np.log(np.exp(logits).sum(1)) - logits[np.arange(len(trials)), trials.answer]
    return classification(trials, readout.prediction) | {
        "logit_diff": float(readout.margin(trials.answer).mean()),
        "loss": float(losses.mean()),
    }


def accuracy(model: Subject, trials: Trials) -> Estimate:
    right, asked = [], []
    for part in portions(trials):
        right.append(np.bincount(part.sequence, read(model, part).prediction == part.answer))
        asked.append(np.bincount(part.sequence))
    return share_of_counts(np.concatenate(right), np.concatenate(asked))
