"""The paper's Fig. 3 of any model, and its Fig. 4 of any runs, in the paper's own layout."""

from pathlib import Path
from typing import cast

import pandas as pd

from gatescope.analysis.gating.markers import best_receiver
from gatescope.errors import GatescopeError, unknown
from gatescope.models import Subject
from gatescope.paper.figure3 import figure3
from gatescope.reports.figures.curves import figure4_as_printed, five_of_each, tracked_markers
from gatescope.reports.figures.export import Drawn
from gatescope.reports.figures.patches import figure3_as_printed
from gatescope.reports.view import View, views
from gatescope.settings import SHIPPED, check_flag
from gatescope.store.opening import Model, is_shipped, load, names_runs
from gatescope.store.run_folder import is_run_folder
from gatescope.studies.saved_results import SavedResults
from gatescope.tasks import ReferenceBack
from gatescope.tasks.registry import GivenTask


def numbered(
    number: int, source: Model, setting: str | None, with_embed: bool, task: GivenTask
) -> Drawn:
    """Fig. 3 or Fig. 4 of a folder of runs, or Fig. 3 of a model."""
    if number not in (3, 4):
        raise GatescopeError(f"the figures that can be drawn are 3 and 4, not {number!r}")
    check_flag("with_embed", with_embed)
    if number == 4 and with_embed:
        raise GatescopeError("with_embed is for Fig. 3: Fig. 4 shows what training tracked")
    if names_runs(source):
        folder = Path(str(source))
        if task and number == 4 and not is_run_folder(folder):
            raise GatescopeError("Fig. 4 of a study is drawn from its tables, and takes no task")
        found = SavedResults.open(folder, task)
        view = chosen_view(found, setting, folder)
        if number == 4:
            return training(view)
        caption = f"Seed {view.analysed}, which did best on dev."
        return patches(found.model(setting=view.label), with_embed, caption)
    if number == 4 or setting is not None:
        needs = "Fig. 4" if number == 4 else "a setting"
        raise GatescopeError(
            f"{needs} needs a folder of train, study or replicate, and {source} is not one"
        )
    caption = f"The model {source}. {SHIPPED[str(source)]}" if is_shipped(source) else ""
    return patches(load(source, task, pretrained=False), with_embed, caption)


def chosen_view(results: SavedResults, setting: str | None, folder: Path) -> View:
    """The setting that is named, or else the only one. It has a seed that did not fail."""
    found = {view.label: view for view in views(results)}
    if setting is None and len(found) > 1:
        raise GatescopeError(f"{folder} has several settings: name one of {'; '.join(found)}")
    if setting is not None and setting not in found:
        raise unknown("setting", setting, found)
    if (view := found[setting or next(iter(found))]).analysed is None:
        raise GatescopeError(f"every seed failed in {folder}, so there is nothing to draw")
    return view


def patches(model: Subject, with_embed: bool, caption: str) -> Drawn:
    """Fig. 3. Its caption goes on to say where this model's figure departs from the paper's."""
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
    if with_embed:
        caption += " The embedding sends each patch too."
    if getattr(model.architecture, "start_token", False):
        caption += " The rest of the attention goes to the start token."
    task = cast(ReferenceBack, model.task)  # the figure's sequence fills just two of its registers
    if task.registers > 2 or task.held_out_symbols or task.held_out_pairs or task.symbol_groups > 1:
        caption += " Its training may have had no sequence like this."
    return Drawn(table, figure3_as_printed(table, caption.strip()))


def training(view: View) -> Drawn:
    """Fig. 4, of up to five perfect seeds and five others."""
    curves = view.tables.get("curves", pd.DataFrame())
    if "loss" not in curves or not tracked_markers(curves):
        raise GatescopeError(
            "Fig. 4 shows patches during training, and these runs have none: train for an epoch "
            "or more, tracking some pairs"
        )
    table = five_of_each(curves, view.runs)
    return Drawn(table, figure4_as_printed(table, view.accuracy, view.marker_chance))
