"""The paper's figures, for any model or study."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from gatescope.analysis.gating.markers import best_receiver
from gatescope.errors import GatescopeError, unknown
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.models.registry import refuse_bare_module
from gatescope.paper.figure3 import figure3
from gatescope.reports.figures import as_printed
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.reports.measures import tracked_markers
from gatescope.reports.view import View, views
from gatescope.settings import SHIPPED, check_flag
from gatescope.store import results
from gatescope.store.opening import Model, is_shipped, load
from gatescope.store.run_folder import is_run_folder
from gatescope.store.seed_folder import MODEL
from gatescope.studies.saved_results import SavedResults
from gatescope.tasks import ReferenceBack, Task
from gatescope.tasks.registry import GivenTask as TaskGiven


class Drawn(NamedTuple):
    table: pd.DataFrame
    figure: Figure


def figure(
    number: int,
    source: Model,
    *,
    plot: Location | None = None,
    setting: str | None = None,
    with_embed: bool = False,
    task: TaskGiven = None,
) -> Drawn:
    """The paper's Fig. 3 of a model, or its Fig. 4 of a folder of runs, with the rows drawn.

    Fig. 3 of a folder shows its analysed model. `with_embed` makes the embedding send each of its
    patches too. `setting` names one of a study's, and `plot` a file for the figure.
    """
    if number not in (3, 4):
        raise GatescopeError(f"the figures that can be drawn are 3 and 4, not {number!r}")
    check_flag("with_embed", with_embed)
    if plot is not None:
        check_picture(Path(plot))
    if number == 4 and with_embed:
        raise GatescopeError("with_embed is for Fig. 3: Fig. 4 shows what training tracked")
    if folder := _folder(source):
        if task and number == 4 and not is_run_folder(folder):
            raise GatescopeError("Fig. 4 of a study is drawn from its tables, and takes no task")
        view = _view(folder, setting, task)
        drawn = _training(view) if number == 4 else _of_analysed(folder, view, with_embed, task)
    elif number == 4 or setting is not None:
        needs = "Fig. 4" if number == 4 else "a setting"
        raise GatescopeError(
            f"{needs} needs a folder of train, study or replicate, and {source} is not one"
        )
    else:
        model = load(source, task, pretrained=False)
        caption = f"The model {source}. {SHIPPED[str(source)]}" if is_shipped(source) else ""
        drawn = _patches(model, with_embed, caption)
    if plot is not None:
        save_picture(drawn.figure, Path(plot))
    return drawn


def _folder(source: Model) -> Path | None:
    """A folder called `replica` or `reference` is meant only if it holds runs or results."""
    refuse_bare_module(source)
    if isinstance(source, Subject) or not (folder := Path(source)).is_dir():
        return None
    if (folder / MODEL).exists():
        raise GatescopeError(
            f"{folder} is one seed's folder: name the folder above it, or for Fig. 3 its {MODEL}"
        )
    saved = is_run_folder(folder) or (folder / results.MANIFEST).exists()
    return folder if saved or not is_shipped(source) else None


def _view(folder: Path, setting: str | None, task: TaskGiven) -> View:
    found = {view.label: view for view in views(SavedResults.open(folder, task))}
    if setting is None and len(found) > 1:
        raise GatescopeError(f"{folder} has several settings: name one of {'; '.join(found)}")
    if setting is not None and setting not in found:
        raise unknown("setting", setting, found)
    if (view := found[setting or next(iter(found))]).analysed is None:
        raise GatescopeError(f"every seed failed in {folder}, so there is nothing to draw")
    return view


def _of_analysed(folder: Path, view: View, with_embed: bool, task: TaskGiven) -> Drawn:
    seed = int(view.analysed or 0)
    model = SavedResults.open(folder, task).model(seed, setting=view.label)
    return _patches(model, with_embed, f"Seed {seed}, which did best on dev.")


def _patches(model: Subject, with_embed: bool, caption: str) -> Drawn:
    if with_embed and not any(head.startswith("L1H") for head in model.heads()):
        raise GatescopeError("with_embed needs a Transformer of two or more layers")
    table = figure3(model, with_embed=with_embed)
    if table.empty:
        raise GatescopeError(
            "Fig. 3's sequence needs reference-back with 4 or more trials, and 3 or more symbols "
            f"that 2 or more registers share. This model knows {model.task}"
        )
    if len(model.gates()) > 1:
        caption += f" The patches go to {best_receiver(model)}, as the audit's do."
    caption += " The embedding sends each patch too." * with_embed
    if getattr(model.architecture, "start_token", False):
        caption += " The rest of the attention goes to the start token."
    caption += " Its training may have had no sequence like this." * _is_foreign(model.task)
    return Drawn(table, as_printed.figure3(table, caption.strip()))


def _is_foreign(task: Task) -> bool:
    """The figure's sequence fills two registers, with symbols that may be held out."""
    assert isinstance(task, ReferenceBack)
    held_out = task.held_out_symbols or task.held_out_pairs or task.symbol_groups > 1
    return bool(task.registers > 2 or held_out)


def _training(view: View) -> Drawn:
    curves = view.tables.get("curves", pd.DataFrame())
    if "loss" not in curves or not tracked_markers(curves):
        raise GatescopeError(
            "Fig. 4 shows patches during training, and these runs have none: train for an epoch "
            "or more, tracking some pairs"
        )
    table = as_printed.five_of_each(curves, view.runs)
    return Drawn(table, as_printed.figure4(table, view.accuracy, view.marker_chance))
