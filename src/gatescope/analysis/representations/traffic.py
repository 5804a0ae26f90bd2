"""What a subject writes and reads on each trial of one sequence, and what the task asks for."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import torch

from gatescope.analysis.answers import right_answers
from gatescope.analysis.representations.recording import every_trial
from gatescope.analysis.scores import read
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.devices import as_ids, exact_products
from gatescope.models.subject import Traffic
from gatescope.settings import check_count
from gatescope.tasks import Trials
from gatescope.tasks.contents import contents
from gatescope.tasks.machine import NOTHING, show_answers
from gatescope.tasks.text import read_tokens

TASK = "task"
_MOST_MODELS, _MOST_TRIALS = 12, 40
_USUAL_TRIALS = 16
_CANDIDATES = 10


def compared(subjects: Mapping[str, Subject], text: str | None) -> pd.DataFrame:
    """The traffic of several models of one task, by label, if it can be drawn in one figure."""
    check_count("the number of models", len(subjects), 1, _MOST_MODELS)
    if TASK in subjects:
        raise GatescopeError(f"the label {TASK!r} is the task's own: give the model another")
    first = min(subjects.values(), key=lambda model: model.task.context)
    for model in subjects.values():
        if (model.task.name, model.task.fields) != (first.task.name, first.task.fields):
            raise GatescopeError(
                f"one model knows {first.task} and another {model.task}: compare models of one task"
            )
    shown = shown_sequence(first, text)
    if (trials := shown.outcomes.answers.shape[1]) > _MOST_TRIALS:
        raise GatescopeError(f"the sequence has {trials} trials: the figure holds {_MOST_TRIALS}")
    table = beside_task(subjects, shown)
    if silent := [label for label in subjects if label not in set(table["subject"])]:
        raise GatescopeError(
            f"{silent[0]} does not say what it writes and reads: record its gates with "
            "`activations`, or in a subject of your own define `traffic`"
        )
    return table


def usual_traffic(model: Subject) -> pd.DataFrame:
    """One model's traffic beside the task's, on the sequence that is shown by default."""
    return beside_task({model.architecture.kind: model}, shown_sequence(model))


def labels_by_kind(models: Sequence[Subject]) -> list[str]:
    """Each model's kind, numbered where several share it."""
    kinds = [model.architecture.kind for model in models]
    return [
        kind if kinds.count(kind) == 1 else f"{kind} {kinds[: index + 1].count(kind)}"
        for index, kind in enumerate(kinds)
    ]


def shown_sequence(model: Subject, text: str | None = None) -> Trials:
    """The text, with its last answer if it lacks one; or a test sequence in which much changes."""
    task = model.task
    if text is None:
        test = model.split("test", _CANDIDATES)
        tokens = test.tokens[:, : _USUAL_TRIALS * task.width]
        changes = sum((np.diff(each) != 0).sum(1) for each in contents(task, tokens)[0].values())
        return Trials.of(task, tokens[[np.argmax(changes)]])
    parsed = task.parse(text)
    if len(read_tokens(task, text)) % task.width:
        show_answers(task, parsed.tokens[:, -1], parsed.answer)
    return parsed


def beside_task(subjects: Mapping[str, Subject], sequence: Trials) -> pd.DataFrame:
    """A row per subject, trial and place: the task's first, and none for a model that can't say."""
    trials = every_trial(sequence)
    tables = [_table(TASK, trials, _asked(trials), trials.answer)]
    for label, model in subjects.items():
        with torch.no_grad(), exact_products():
            found = model.traffic(as_ids(trials.tokens[0], model.device))
        if found is not None:
            tables.append(_table(label, trials, found, read(model, trials).prediction))
    return pd.concat([table for table in tables if len(table)], ignore_index=True)


def _asked(trials: Trials) -> Traffic:
    """The traffic of the task's own registers."""
    task, tokens = trials.task, trials.tokens
    # One more trial shows what the last one left.
    held, used = contents(task, np.hstack([tokens, tokens[:, : task.width]]))
    uses = used[0, :-1, None] == np.array(list(held), dtype=object)
    written, was_read = (
        torch.tensor(uses & (slots[0] != NOTHING)[:, None]).float()
        for slots in (trials.outcomes.writes, trials.outcomes.reads)
    )
    items = np.array([each[0, 1:] for each in held.values()], int).reshape(-1, len(trials))
    meanings = "the register that is stored to", "the register that is asked about"
    return Traffic(meanings, list(held), written, was_read, torch.tensor(items.T))


def _table(label: str, trials: Trials, found: Traffic, response: np.ndarray) -> pd.DataFrame:
    task = trials.task
    trial, place = np.indices(found.written.shape).reshape(2, -1)
    words = task.words(trials.tokens.reshape(-1, task.width))
    held = np.full(len(trial), NOTHING) if found.held is None else found.held.cpu().numpy().ravel()
    columns = {
        "subject": label,
        "write_is": found.meanings[0],
        "read_is": found.meanings[1],
        "trial": trial,
        "text": [" ".join(each) for each in words[trial]],
        "place": np.array(found.places)[place],
        "written": _rounded(found.written),
        "read": _rounded(found.read),
        "held": task.words(held),
        "answer": right_answers(trials)[trial],
        "response": task.words(np.where(trials.decided, response, NOTHING))[trial],
        "dopamine": np.nan if found.dopamine is None else _rounded(found.dopamine)[trial],
    }
    return pd.DataFrame(columns)


def _rounded(values: torch.Tensor) -> np.ndarray:
    return values.cpu().double().numpy().ravel().round(3)
