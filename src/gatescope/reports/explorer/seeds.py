"""Which of a setting's saved models go into the page."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gatescope.analysis.dynamics.transitions import SLOPE_EPOCHS
from gatescope.errors import GatescopeError
from gatescope.reports.explorer.packing import Frame, Seed
from gatescope.reports.explorer.snapshots import checkpoint, snapshots, transition_epochs
from gatescope.reports.figures.curves import tracked_markers
from gatescope.reports.phrases import percent, words
from gatescope.reports.view import Shelf, View, by_gating
from gatescope.store.opening import load
from gatescope.store.origin import Origin
from gatescope.store.seed_folder import final_file
from gatescope.store.setting import Setting
from gatescope.store.study_folder import seed_folder
from gatescope.training import choose_engine

MOST_SEEDS = 100
MOST_POINTS = 1000  # of a curve


def chosen_seeds(view: View, shelf: Shelf, setting: Setting, room: int) -> list[Seed]:
    """At most `room` models. The featured seed comes first, and then the one to set beside it."""
    featured, finals = _featured(view), dict[int, Frame]()
    for seed in dict.fromkeys([*featured, *view.accuracy.index]):
        if len(finals) < min(room, MOST_SEEDS) and (frame := _final(view, shelf, setting, seed)):
            finals[seed] = frame
    followed = [seed for seed in finals if _folder(view, shelf, seed).is_dir()][:2]
    seeds = []
    for seed, final in finals.items():
        earlier = []
        if seed in followed:
            earlier = _earlier(view, shelf, setting, seed, (room - len(finals)) // len(followed))
        label = _label(view, seed, featured.get(seed))
        curves = _curves(view, seed) if earlier else []
        seeds.append(Seed(str(seed), label, [*earlier, final], curves))
    return seeds


def _featured(view: View) -> dict[int, str]:
    """The seed that the report features, and the one that gates most; or least, if they are one."""
    featured = {} if view.featured is None else {view.featured: view.featured_as}
    gating = by_gating(view.tables)
    if gating.nunique() > 1:
        most, least = int(gating.index[0]), int(gating.index[-1])
        featured |= {least: "gates least"} if most == view.featured else {most: "gates most"}
    return featured


def _label(view: View, seed: int, reason: str | None) -> str:
    facts = [percent(view.accuracy[seed]), view.audit_verdicts.get(seed)]
    return f"{seed}{f' ({reason})' if reason else ''}: {', '.join(filter(None, facts))}"


def _folder(view: View, shelf: Shelf, seed: int) -> Path:
    return seed_folder(shelf.folder, view.label, seed)


def _stem(view: View, seed: int) -> str:
    """What a download is called. Settings may share their seeds' numbers."""
    return re.sub(r"[^\w.,=+-]", "_", f"seed-{seed}" + f"-{view.label}" * (view.label != "main"))


def _run(view: View, seed: int) -> Any:
    return view.runs.set_index("seed").loc[seed]


def _final(view: View, shelf: Shelf, setting: Setting, seed: int) -> Frame | None:
    """The model that the tables are about: a run may have been trained further since."""
    folder, epochs = _folder(view, shelf, seed), int(_run(view, seed)["epochs"])
    name = f"{_stem(view, seed)}.safetensors"
    origin = Origin.of(setting, seed, _run(view, seed)["engine"])
    if path := final_file(folder, origin, epochs):
        with suppress(GatescopeError):  # its checkpoint may still be whole
            weights = load(path, setting.task, setting.architecture).weights
            return Frame(weights, name, path.relative_to(shelf.folder).as_posix(), epochs)
    state = checkpoint(folder, epochs, origin)
    return Frame(state.weights, name, epoch=epochs) if state else None


def _earlier(view: View, shelf: Shelf, setting: Setting, seed: int, most: int) -> list[Frame]:
    run, spec, fine = _run(view, seed), setting.spec(seed), []
    if "transitions" in view.tables:
        table = view.tables["transitions"].dropna(subset="steepest")
        # A loss that falls with no jump still has its steepest part.
        table = table.fillna({"epoch": table["steepest"], "width": SLOPE_EPOCHS})
        for drop in table[table["seed"] == seed].head(1).itertuples():
            fine = transition_epochs(drop.epoch, drop.width)
    # An epoch of any other engine takes too long to train again for a picture.
    engine = choose_engine(spec, "tables") if shelf.replays and run["engine"] == "tables" else None
    fine = [epoch for epoch in fine if epoch < run["epochs"]]
    origin = Origin.of(setting, seed, run["engine"])
    states = snapshots(_folder(view, shelf, seed), origin, int(run["epochs"]), fine, engine, most)
    return [
        Frame(
            state.weights,
            f"{_stem(view, seed)}-step-{state.step}.safetensors",
            epoch=round(state.step / spec.training.steps_per_epoch, 4),
            step=state.step,
        )
        for state in states
    ]


def _curves(view: View, seed: int) -> list[dict[str, Any]]:
    table = view.tables.get("curves", pd.DataFrame(columns=["seed"]))
    table = table[table["seed"] == seed]
    markers = tracked_markers(table)
    curves = []
    for name in ["loss", *(markers[:3] or ["dev_accuracy"])]:
        if name in table and len(seen := table.dropna(subset=name)):
            kept = np.linspace(0, len(seen) - 1, min(len(seen), MOST_POINTS)).round().astype(int)
            seen = seen.iloc[kept].round({"epoch": 4, name: 4})
            points = {"epochs": seen["epoch"].tolist(), "values": seen[name].tolist()}
            curves.append({"name": words(name), **points})
    return curves
