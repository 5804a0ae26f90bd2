"""The paper's Fig. 3 of any model, and its Fig. 4 of any runs, in the paper's own layout."""

from pathlib import Path
from typing import NamedTuple, cast

import pandas as pd
from matplotlib.figure import Figure

from gatescope.analysis.gating.markers import best_receiver
from gatescope.errors import GatescopeError, unknown
from gatescope.findings.results import Results
from gatescope.models import Subject
from gatescope.paper.figure3 import figure3
from gatescope.reports.figures.curves import figure4_as_printed, five_of_each, tracked_markers
from gatescope.reports.figures.patches import figure3_as_printed
from gatescope.reports.view import View, views
from gatescope.tasks import ReferenceBack


class Drawn(NamedTuple):
    table: pd.DataFrame
    figure: Figure


def chosen_view(results: Results, setting: str | None, folder: Path) -> View:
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
