"""What a study would cost, from timing a few steps. It writes nothing."""

import math
from pathlib import Path
from typing import Any

import pandas as pd

from gatescope.studies import timing
from gatescope.studies.run import Run
from gatescope.studies.runner import checked_study
from gatescope.studies.study import Study
from gatescope.waiting import Steps
from gatescope.workers.local import worker_count

_BYTES_PER_WEIGHT = 3 * 4  # with its two moments
_BYTES_OF_LOG = 4000


def estimate(study: Study, folder: Path | None, workers: int | None, device: str) -> pd.DataFrame:
    """A row per stage and setting: the most training that is left. Analyses are not counted.

    After a search, the costliest setting stands for the one that it will choose.
    """
    if workers is None and study.cluster:
        workers = study.cluster.jobs * study.cluster.on(device).processes
    else:
        workers = worker_count(workers, study.most_runs, device)
    study = checked_study(study, folder, device)
    searched, main = [], []
    for label, setting in Steps(study.settings.items(), "Timing each setting"):
        runs = study.runs(folder, label, study.seeds, study.endings[label], device)
        seconds = timing.epoch_seconds(setting, runs[0].engine)
        main.append({"stage": "main", "setting": label} | _cost(runs, seconds))
        if study.search:
            runs = study.runs(folder, label, study.search.seeds, study.search.ending, device)
            searched.append({"stage": "search", "setting": label} | _cost(runs, seconds))
    if study.search:
        begun = min(row["epochs"] for row in main)
        main = [max(main, key=lambda row: (row["epochs"] == begun, row["seconds"]))]
    table = pd.DataFrame(searched + main)
    side_by_side = min(workers, study.most_runs, table["runs"].sum())
    return table.assign(seconds=table["seconds"] / side_by_side)


def _cost(runs: list[Run], epoch_seconds: float) -> dict[str, Any]:
    epochs, kept, shared = 0, 0, runs[0].setting.first_contender - 1  # with a fork's parent
    for run in runs:
        run.resume()
        left = 0 if run.status else run.ending.epochs - max(run.epochs, shared)
        epochs, kept = epochs + left, kept + math.ceil(left / run.checkpoint_every)
    weights = sum(each.numel() for each in runs[0].setting.untrained().weights.values())
    return {
        "engine": runs[0].engine.name,
        "runs": len(runs),
        "epochs": epochs,
        "seconds": epochs * epoch_seconds,
        "megabytes": kept * (weights * _BYTES_PER_WEIGHT + _BYTES_OF_LOG) / 1e6,
    }
