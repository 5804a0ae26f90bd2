"""Looking inside any kind of subject: its activity, what that holds, its traffic, and lesions."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure
from torch.nn import Module

from gatescope.analysis.representations import decoding, lesions, recording
from gatescope.analysis.representations.dissimilarity import Dissimilarities, by_condition
from gatescope.analysis.representations.recording import Recording
from gatescope.analysis.representations.sites import choose
from gatescope.analysis.representations.traffic import (
    MOST_TRIALS,
    TASK,
    beside_task,
    shown_sequence,
)
from gatescope.api.inspection import listed
from gatescope.api.recordings import check_folder, save_dissimilarities, save_recording
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.reports.figures import decoding as decoding_figure
from gatescope.reports.figures import traffic as traffic_figure
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.settings import LARGEST_SEED, check_choice, check_count
from gatescope.store.model_file import save
from gatescope.store.opening import Model, load
from gatescope.tasks.splits import HELD_OUT_SEQUENCES

_MOST_COMPARED = 12


class Comparison(NamedTuple):
    """`table` has a row per subject, trial and place."""

    table: pd.DataFrame
    figure: Figure


def activations(
    model: Model,
    at: str = "target",
    sites: str | Iterable[str] | None = None,
    *,
    count: int = HELD_OUT_SEQUENCES,
    every_trial: bool = False,
    out: Location | None = None,
    device: str | None = None,
) -> Recording:
    """Activity at a role, in `count` test sequences. With `out`, save it there.

    `sites` replace the model's usual ones, and may be senders or such as L1H0.k or L1.attention.
    With `every_trial`, unscored trials are targets too.
    """
    model, at = load(model, device=device, pretrained=False), at.strip()
    if out is not None:
        check_folder(Path(out))
    model.task.check_sample_size("count", count)
    tokens = model.task.sample(1).positions(at).shape[1]
    chosen = None if sites is None else choose(model, listed(sites))
    recording.check_size(model, count * model.task.length, tokens, chosen)
    trials = model.split("test", count)
    trials = recording.every_trial(trials) if every_trial else trials
    found = recording.record(model, trials, at, chosen)
    if out is not None:
        about = {"task": model.task.describe(), "model": model.architecture.describe()}
        names = [at.partition(".")[2]] if "." in at else list(model.task.fields)
        about_data = {"data_seed": int(model.data_seed), "role": at, "tokens": names}
        save_recording(found, Path(out), about | about_data)
    return found


def dissimilarities(
    recorded: Recording,
    by: str | Iterable[str],
    *,
    method: str = "euclidean",
    out: Location | None = None,
    replace: bool = False,
) -> Dissimilarities:
    """A matrix for each site that `activations` recorded, between the conditions' mean patterns.

    `by` names the columns of its events whose combinations are the conditions. `method` is
    rsatoolbox's euclidean (squared, per unit) or correlation. `out` is a .pkl for its `load_rdm`.
    Only with `replace` is another file of that name overwritten.
    """
    if not isinstance(recorded, Recording):
        raise GatescopeError(
            f"expected a recording, not {type(recorded).__name__}: pass what "
            "gs.activations(model, at, sites) gives"
        )
    found = by_condition(recorded, listed(by), method)
    if out is not None:
        save_dissimilarities(found, Path(out), replace)
    return found


def decode(
    model: Model,
    at: str = "target.query",
    *,
    count: int = HELD_OUT_SEQUENCES,
    every_trial: bool = False,
    seed: int = 0,
    plot: Location | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Cross-validated accuracy for each site and variable, beside a shuffled control.

    `seed` fixes the shuffle, and `plot` names a figure to draw.
    """
    model = load(model, device=device, pretrained=False)
    check_count("seed", seed, 0, LARGEST_SEED)
    if plot is not None:
        check_picture(Path(plot))
    recorded = activations(model, at, count=count, every_trial=every_trial)
    table = decoding.decode(recorded, seed, model.task.symbol_pools())
    if plot is not None:
        save_picture(decoding_figure.decoding(table.assign(setting=at)), Path(plot))
    return table


def compare(
    models: Model | Iterable[Model] | Mapping[str, Model],
    sequence: str | None = None,
    *,
    plot: Location | None = None,
    device: str | None = None,
) -> Comparison:
    """What each model writes and reads on each trial of one sequence: by default, a test one.

    A mapping gives the models' labels. `plot` names a file for the figure.
    """
    if plot is not None:
        check_picture(Path(plot))
    subjects = _labelled(models, device)
    first = min(subjects.values(), key=lambda model: model.task.context)
    for model in subjects.values():
        if (model.task.name, model.task.fields) != (first.task.name, first.task.fields):
            raise GatescopeError(
                f"one model knows {first.task} and another {model.task}: compare models of one task"
            )
    shown = shown_sequence(first, sequence)
    if (trials := shown.outcomes.answers.shape[1]) > MOST_TRIALS:
        raise GatescopeError(f"the sequence has {trials} trials: the figure holds {MOST_TRIALS}")
    table = beside_task(subjects, shown)
    if silent := [label for label in subjects if label not in set(table["subject"])]:
        raise GatescopeError(
            f"{silent[0]} does not say what it writes and reads: record its gates with "
            "`activations`, or in a subject of your own define `traffic`"
        )
    figure = traffic_figure.traffic(table)
    if plot is not None:
        save_picture(figure, Path(plot))
    return Comparison(table, figure)


def lesion(
    model: Model,
    parts: str | Iterable[str] | None = None,
    *,
    count: int = HELD_OUT_SEQUENCES,
    out: Location | None = None,
    device: str | None = None,
) -> pd.DataFrame:
    """Test accuracy by register, intact and without `parts`: stripes, cells or heads.

    With no `parts`, each register's stripes go together, and then each part alone.
    `out` names a new model file for the model without `parts`.
    """
    model = load(model, device=device, pretrained=False)
    if not model.removable():
        raise GatescopeError("this model has nothing to lesion: define `removable` and `without`")
    if out is not None and (parts is None or Path(out).exists()):
        cause = "name the parts to lesion" if parts is None else "it exists, so choose another name"
        raise GatescopeError(f"cannot save the lesioned model as {out}: {cause}")
    names = None if parts is None else _part_names(model, parts)
    trials = model.split("test", count)
    chosen = {"chosen": names} if names else lesions.usual_lesions(model)
    table = lesions.lesions(model, trials, chosen)
    if out is not None and names:
        save(model.without(names), Path(out))
    return table


def _part_names(model: Subject, parts: str | Iterable[str]) -> list[str]:
    spellings = {name.casefold(): name for name in model.removable()}
    given = parts.split(",") if isinstance(parts, str) else list(parts) or [""]
    names = [spellings.get(str(name).strip().casefold(), name) for name in given]
    for name in names:
        check_choice("part", name, model.removable())
    return list(dict.fromkeys(names))


def _labelled(
    models: Model | Iterable[Model] | Mapping[str, Model], device: str | None
) -> dict[str, Subject]:
    if isinstance(models, Mapping):
        subjects = {
            str(label): load(model, device=device, pretrained=False)
            for label, model in models.items()
        }
    else:
        given = [models] if isinstance(models, Subject | str | PathLike | Module) else list(models)
        opened = [load(model, device=device, pretrained=False) for model in given]
        kinds = [model.architecture.kind for model in opened]
        subjects = {
            kind if kinds.count(kind) == 1 else f"{kind} {kinds[: index + 1].count(kind)}": model
            for index, (kind, model) in enumerate(zip(kinds, opened, strict=True))
        }
    check_count("the number of models", len(subjects), 1, _MOST_COMPARED)
    if TASK in subjects:
        raise GatescopeError(f"the label {TASK!r} is the task's own: give the model another")
    return subjects
