"""How well a model, or a baseline, answers."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import cross_entropy

from gatescope.analysis.base import FinishedRun
from gatescope.models import Subject
from gatescope.models.devices import as_ids
from gatescope.patching import Job, Readout, run_jobs
from gatescope.statistics import Estimate, share
from gatescope.statistics.bootstrap import limits, totals
from gatescope.tasks import Trials
from gatescope.waiting import Steps

_TOKENS_AT_ONCE = 48_000


def portions(trials: Trials) -> Iterable[Trials]:
    """Runs of whole sequences, so that an analysis needs the same memory for any number."""
    size = max(_TOKENS_AT_ONCE // trials.tokens.shape[1] * 12 // max(trials.task.length, 12), 1)
    return Steps(trials.batches(size), "Scoring sequences", -(-len(trials.tokens) // size))


def read(model: Subject, trials: Trials, *, attention: bool = False) -> Readout:
    return run_jobs(model, [Job(trials)], attention=attention)[0]


def classification(trials: Trials, prediction: np.ndarray) -> dict[str, float]:
    """Accuracy, and precision and recall as means over the answers that occur or are given."""
    scored = _from_counts(_counts(trials, prediction).sum(0))
    return {name: float(value) for name, value in scored.items()}


def _counts(trials: Trials, prediction: np.ndarray) -> np.ndarray:
    """Sequences, by (rightly given, given, asked), by answers."""
    answers, sequence = np.union1d(trials.answer, prediction), trials.sequence
    cell, size = sequence * len(answers), (sequence.max() + 1) * len(answers)
    given, asked = (cell + np.searchsorted(answers, each) for each in (prediction, trials.answer))
    counts = [np.bincount(cells, minlength=size) for cells in (given[given == asked], given, asked)]
    return np.stack([each.reshape(-1, len(answers)) for each in counts], 1)


def _from_counts(counts: np.ndarray) -> dict[str, np.ndarray]:
    right, given, asked = np.moveaxis(counts, -2, 0)
    return {
        "accuracy": right.sum(-1) / asked.sum(-1).clip(1),
        "precision": (right / given.clip(1)).mean(-1),
        "recall": (right / asked.clip(1)).mean(-1),
    }


def baselines(trials: Trials) -> pd.DataFrame:
    strategies = trials.task.all_baselines()
    rows = [classification(trials, strategy(trials)) for strategy in strategies.values()]
    return pd.DataFrame(rows, index=pd.Index(list(strategies), name="baseline"))


def baseline_estimates(trials: Trials) -> dict[str, Estimate]:
    """Every baseline's scores, as `NAME_SCORE`, with intervals that resample sequences."""
    found = {}
    for name, strategy in trials.task.all_baselines().items():
        counts = _counts(trials, strategy(trials))
        drawn = _from_counts(totals(counts))
        for score, value in _from_counts(counts.sum(0)).items():
            low, high = limits(drawn[score], len(counts)).clip(0, 1).tolist()
            found[f"{name}_{score}"] = Estimate(float(value), low, high, len(trials))
    return found


def base_rate_loss(trials: Trials) -> float:
    """The loss of knowing how common each answer is, and nothing else."""
    rates = np.unique(trials.answer, return_counts=True)[1] / len(trials)
    return float(-(rates * np.log(rates)).sum())


def learnt_accuracy(accuracies: pd.Series) -> float:
    """The accuracy that closes half the gap between the best of these baselines and 100%."""
    return (1 + float(accuracies.max())) / 2


def scores(model: Subject, trials: Trials) -> dict[str, float]:
    """`classification`, the mean lead of the right answer, and the loss over all tokens."""
    readout = read(model, trials)
    logits = torch.from_numpy(readout.logits).double()
    loss = cross_entropy(logits, as_ids(trials.answer, logits.device))
    return classification(trials, readout.prediction) | {
        "logit_diff": float(readout.margin(trials.answer).mean()),
        "loss": loss.item(),
    }


def is_right(model: Subject, trials: Trials) -> np.ndarray:
    """Whether the model answers each target rightly."""
    given = [read(model, part).prediction for part in portions(trials)]
    return np.concatenate(given) == trials.answer


def accuracy(model: Subject, trials: Trials) -> Estimate:
    return share(is_right(model, trials), trials.sequence)


def analysed_seed(runs: pd.DataFrame) -> int | None:
    """The seed with the best dev accuracy, and then the lowest dev loss. Test data has no say."""
    ranked = runs.dropna(subset="dev_accuracy").sort_values(
        ["dev_accuracy", "dev_loss", "seed"], ascending=[False, True, True]
    )
    return int(ranked["seed"].iloc[0]) if len(ranked) else None


def final_scores(run: FinishedRun) -> pd.DataFrame:
    """A run's scores on test, as the one row that joins the table `runs`."""
    row = scores(run.model, run.test)
    row["test_loss"] = row.pop("loss")
    needed = learnt_accuracy(baselines(run.test)["accuracy"])
    return pd.DataFrame([row | {"learnt": row["accuracy"] >= needed}])
