"""Which of a setting's saved models go into the page. Two seeds are followed through training."""

import re
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from gatescope.analysis.dynamics.transitions import SLOPE_EPOCHS
from gatescope.errors import GatescopeError
from gatescope.reports.explorer.packing import Frame, Seed
from gatescope.reports.explorer.snapshots import checkpoint, snapshots, transition_epochs
from gatescope.reports.figures.curves import tracked_markers
from gatescope.reports.measures import by_gating
from gatescope.reports.phrases import percent, words
from gatescope.reports.view import Shelf, View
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
    featured, finals = _featured(view), dict[_Run, Frame]()
    for seed in dict.fromkeys([*featured, *view.accuracy.index]):
        if len(finals) >= min(room, MOST_SEEDS):
            break
        run = _Run(view, shelf, setting, seed)
        if final := run.final():
            finals[run] = final
    followed = [run for run in finals if run.folder.is_dir()][:2]
    seeds = []
    for run, final in finals.items():
        earlier = run.earlier((room - len(finals)) // len(followed)) if run in followed else []
        reason = f" ({featured[run.seed]})" if run.seed in featured else ""
        facts = filter(None, [percent(view.accuracy[run.seed]), view.audit_verdicts.get(run.seed)])
        label = f"{run.seed}{reason}: {', '.join(facts)}"
        curves = _curves(view, run.seed) if earlier else []
        seeds.append(Seed(str(run.seed), label, [*earlier, final], curves))
    return seeds


def _featured(view: View) -> dict[int, str]:
    """The seed that the report features, and the one that gates most; or least, if they are one."""
    featured = {} if view.featured is None else {view.featured: view.featured_as}
    gating = by_gating(view.tables)
    if gating.nunique() > 1:
        most, least = int(gating.index[0]), int(gating.index[-1])
        featured |= {least: "gates least"} if most == view.featured else {most: "gates most"}
    return featured


class _Run:
    """What was saved of one seed's training."""

    def __init__(self, view: View, shelf: Shelf, setting: Setting, seed: int) -> None:
        self.view, self.shelf, self.setting, self.seed = view, shelf, setting, seed
        row = view.runs.set_index("seed").loc[seed]
        self.epochs, self.engine = int(row["epochs"]), row["engine"]
        self.folder = seed_folder(shelf.folder, view.label, seed)
        self.origin = Origin.of(setting, seed, self.engine)
        # What a download is called. Settings may share their seeds' numbers.
        name = f"seed-{seed}" if view.label == "main" else f"seed-{seed}-{view.label}"
        self.stem = re.sub(r"[^\w.,=+-]", "_", name)

    def final(self) -> Frame | None:
        """The model that the tables are about: a run may have been trained further since."""
        name, epochs = f"{self.stem}.safetensors", self.epochs
        if path := final_file(self.folder, self.origin, epochs):
            with suppress(GatescopeError):  # its checkpoint may still be whole
                weights = load(path, self.setting.task, self.setting.architecture).weights
                return Frame(weights, name, path.relative_to(self.shelf.folder).as_posix(), epochs)
        state = checkpoint(self.folder, epochs, self.origin)
        return Frame(state.weights, name, epoch=epochs) if state else None

    def earlier(self, most: int) -> list[Frame]:
        """Up to `most` models from before the final one, densest where the loss drops."""
        spec, fine = self.origin.spec, []
        if "transitions" in self.view.tables:
            table = self.view.tables["transitions"].dropna(subset="steepest")
            # A loss that falls with no jump still has its steepest part.
            table = table.fillna({"epoch": table["steepest"], "width": SLOPE_EPOCHS})
            for drop in table[table["seed"] == self.seed].head(1).itertuples():
                fine = [e for e in transition_epochs(drop.epoch, drop.width) if e < self.epochs]
        # An epoch of any other engine takes too long to train again for a picture.
        replays = self.shelf.replays and self.engine == "tables"
        engine = choose_engine(spec, "tables") if replays else None
        return [
            Frame(
                state.weights,
                f"{self.stem}-step-{state.step}.safetensors",
                epoch=round(state.step / spec.training.steps_per_epoch, 4),
                step=state.step,
            )
            for state in snapshots(self.folder, self.origin, self.epochs, fine, engine, most)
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
