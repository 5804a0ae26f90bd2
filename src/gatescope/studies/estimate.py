"""What a study would cost, from timing a few steps. It writes nothing."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.studies import timing
from gatescope.studies.run import Run
from gatescope.studies.runner import checked_study
from gatescope.studies.setting import Ending, Setting
from gatescope.studies.study_file import Study
from gatescope.training import Engine, choose_engine
from gatescope.waiting import Steps

_BYTES_PER_WEIGHT = 3 * 4  # with its two moments
_BYTES_OF_LOG = 4000


def estimate(study: Study, folder: Path | None, workers: int, device: str) -> pd.DataFrame:
    """A row per stage and setting: the most training that is left. Analyses are not counted.

    After a search, the costliest setting stands for the one that it will choose.
    """
    study = checked_study(study, folder, device)
    search_rows, main_rows = [], []
    for label, setting in Steps(study.settings.items(), "Timing each setting"):
        engine = choose_engine(setting.spec(0), study.engine, device)
        cost = partial(
            _cost,
            setting,
            engine,
            timing.epoch_seconds(setting, engine),
            study.checkpoint_every,
            folder and folder / "runs" / label,
        )
        ending = study.endings[label]
        main_rows.append({"stage": "main", "setting": label} | cost(study.seeds, ending))
        if search := study.search:
            search_rows.append(
                {"stage": "search", "setting": label} | cost(search.seeds, search.ending)
            )
    if study.search:
        begun = min(row["epochs"] for row in main_rows)
        main_rows = [max(main_rows, key=lambda row: (row["epochs"] == begun, row["seconds"]))]
    table = pd.DataFrame(search_rows + main_rows)
    return table.assign(seconds=table["seconds"] / min(workers, table["runs"].sum()))


def _cost(
    setting: Setting,
    engine: Engine,
    epoch_seconds: float,
    checkpoint_every: int,
    folder: Path | None,
    seeds: list[int],
    ending: Ending,
) -> dict[str, Any]:
    epochs = kept = 0
    for seed in seeds:
        run = Run(setting, seed, ending, engine, folder and folder / f"seed-{seed}")
        run.resume()
        left = 0 if run.status else ending.epochs - run.epochs
        epochs, kept = epochs + left, kept + math.ceil(left / checkpoint_every)
    weights = sum(each.numel() for each in setting.spec(0).initial_state().weights.values())
    return {
        "engine": engine.name,
        "runs": len(seeds),
        "epochs": epochs,
        "seconds": epochs * epoch_seconds,
        "megabytes": kept * (weights * _BYTES_PER_WEIGHT + _BYTES_OF_LOG) / 1e6,
    }
