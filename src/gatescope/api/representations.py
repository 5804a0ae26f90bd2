"""What a model holds, and where: from `activations` to `decode`, `subspace` and `lesion`."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

import pandas as pd
from torch.nn import Module

from gatescope.analysis.representations import decoding, export, lesions, recording, traffic
from gatescope.analysis.representations.dissimilarity import Dissimilarities, by_condition
from gatescope.analysis.representations.recording import Recording
from gatescope.analysis.subspace.account import DIMENSIONS, PAIRS, STEPS, Subspaces, subspaces
from gatescope.api.plots import plotter
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.patching.paths import Names, listed
from gatescope.reports.figures import grids as decoding_figure
from gatescope.reports.figures import traffic as traffic_figure
from gatescope.reports.figures.export import Drawn
from gatescope.reports.figures.subspace import subspace_figure
from gatescope.settings import LARGEST_SEED, check_count
from gatescope.store.model_file import save
from gatescope.store.opening import Model, load
from gatescope.tasks.splits import HELD_OUT_SEQUENCES


def activations(
    model: Model,
    at: str = "target",
    sites: Names | None = None,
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
        export.check_folder(Path(out))
    found = recording.record_test(model, at, sites, count, every_trial)
    if out is not None:
        export.save_recording(found, Path(out), model, at)
    return found


def dissimilarities(
    recorded: Recording,
    by: Names,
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
        export.save_dissimilarities(found, Path(out), replace)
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
    model, draw = load(model, device=device, pretrained=False), plotter(plot)
    check_count("seed", seed, 0, LARGEST_SEED)
    recorded = activations(model, at, count=count, every_trial=every_trial)
    table = decoding.decode(recorded, seed, model.task.symbol_pools())
    draw(decoding_figure.decoding, table.assign(setting=at))
    return table


def subspace(
    model: Model,
    *,
    dimensions: int | str | Iterable[int] = DIMENSIONS,
    count: int = PAIRS,
    steps: int = STEPS,
    seed: int = 0,
    plot: Location | None = None,
    device: str | None = None,
) -> Subspaces:
    """The smallest of `dimensions` in which each variable can be interchanged alone.

    `count` is the number of test pairs for each variable, and `steps` that of gradient steps.
    `plot` is an SVG, PDF or PNG file to draw the result in.
    """
    model, draw = load(model, device=device, pretrained=False), plotter(plot)
    found = subspaces(model, dimensions, count, steps, seed)
    draw(subspace_figure, found.summary, found.dimensions, found.coordinates)
    return found


def compare(
    models: Model | Iterable[Model] | Mapping[str, Model],
    sequence: str | None = None,
    *,
    plot: Location | None = None,
    device: str | None = None,
) -> Drawn:
    """What each model writes and reads on each trial of one sequence: by default, a test one.

    A mapping gives the models' labels. `plot` names a file for the figure.
    The result's `table` has a row per subject, trial and place.
    """
    draw = plotter(plot)
    if isinstance(models, Subject | str | PathLike | Module):
        models = [models]
    given = models.values() if isinstance(models, Mapping) else models
    opened = [load(model, device=device, pretrained=False) for model in given]
    labels = listed(models) if isinstance(models, Mapping) else traffic.labels_by_kind(opened)
    table = traffic.compared(dict(zip(labels, opened, strict=True)), sequence)
    figure = traffic_figure.traffic(table)
    draw(lambda: figure)
    return Drawn(table, figure)


def lesion(
    model: Model,
    parts: Names | None = None,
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
    if out is not None and (parts is None or Path(out).exists()):
        cause = "name the parts to lesion" if parts is None else "it exists, so choose another name"
        raise GatescopeError(f"cannot save the lesioned model as {out}: {cause}")
    chosen = lesions.choose(model, parts)
    table = lesions.lesions(model, model.split("test", count), chosen)
    if out is not None:
        save(model.without(chosen[lesions.CHOSEN]), Path(out))
    return table
