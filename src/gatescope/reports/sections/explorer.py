"""The live explorer, with as many of the setting's models as fit."""

import math

from gatescope.reports.blocks import Section, Text
from gatescope.reports.explorer import explorer, packed_size
from gatescope.reports.explorer.rules import BYTES_PER_CELL, MOST_CELLS
from gatescope.reports.explorer.seeds import MOST_SEEDS, chosen_seeds
from gatescope.reports.phrases import count, listing
from gatescope.reports.view import View
from gatescope.store.setting import Setting

_TITLE = "Try it live"
_LEAD = (
    "Each seed's model, an attention-only Transformer with {layers} of {heads}, runs in this page. "
    "Change a token and watch attention move, or patch one path from a corrupt copy and see "
    "whether the answer follows."
)
_ALONE = "“gatescope explore MODEL” writes a page for any one model."


def section(view: View) -> Section | None:
    if not (view.is_transformer and view.task and view.shelf and len(view.accuracy)):
        return None
    setting, task = Setting.saved(view.described, view.task), view.task
    if reason := setting.architecture.unlike_plain():
        text = f"The explorer runs only the paper's kind of Transformer, and {reason}."
        return Section("explorer", _TITLE, [Text(text)])
    size = packed_size(sum(map(math.prod, setting.architecture.shapes(task).values())))
    cells = min(MOST_CELLS, view.shelf.room // 5 // BYTES_PER_CELL)
    room = (view.shelf.room - cells * BYTES_PER_CELL) // size
    if not room:
        text = f"A model takes {size / 1e6:.1f} MB, which is too much for this report. {_ALONE}"
        return Section("explorer", _TITLE, [Text(text)])
    seeds = chosen_seeds(view, view.shelf, setting, room)
    if not seeds:
        return None
    notes = []
    if len(seeds) < len(view.accuracy):
        capped = len(seeds) >= min(room, MOST_SEEDS)
        why = f"don't fit in one page. {_ALONE}" if capped else "were not kept."
        held = f"{len(seeds)} of {count(len(view.accuracy), 'seed')}"
        notes.append(f"The explorer holds {held}: the others' models {why}")
    if failed := [str(seed) for seed in view.runs.query("status == 'failed'")["seed"]]:
        which = f"{'seed' if len(failed) == 1 else 'seeds'} {listing(failed)}"
        notes.append(f"Training failed in {which}, which the explorer leaves out.")
    model = setting.spec(0).model(seeds[0].frames[-1].weights)
    block = explorer(model, seeds, view.shelf.folder, "in this report's folder", notes, cells)
    shape = block.data["model"]
    lead = _LEAD.format(layers=count(shape["layers"], "layer"), heads=count(shape["heads"], "head"))
    lead += f" {view.why_featured}" * (seeds[0].id == str(view.typical))
    return Section("explorer", _TITLE, [block], lead)
