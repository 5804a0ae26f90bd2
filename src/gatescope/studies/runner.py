"""Runs a study from its checked file to its saved results."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json, write_json
from gatescope.store import run_folder
from gatescope.store.locking import locked
from gatescope.store.results import Results, check_not_newer, check_unused, last_results
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.coordinator import train_runs
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.setting import Ending, Setting
from gatescope.studies.study_file import FORMAT, Study
from gatescope.studies.tabulate import tabulate
from gatescope.studies.tracked_measures import check_tracked_alike
from gatescope.training import choose_engine
from gatescope.workers.local import Workers

MANIFEST = "study.json"


def run_study(study: Study, folder: Path, workers: Workers, device: str, bars: Bars) -> Results:
    def train(seeds: list[int], endings: Mapping[str, Ending]) -> dict[str, list[Run]]:
        runs: dict[str, list[Run]] = {}
        for stage in _stages({label: study.settings[label] for label in endings}):
            for label, setting in stage.items():
                runs[label] = run_folder.open_runs(
                    folder / "runs" / label,
                    setting,
                    seeds,
                    endings[label],
                    study.engine,
                    device,
                    study.checkpoint_every,
                )
                if setting.after:
                    _follow(runs[label], runs[setting.after.setting], setting.after.setting)
                check_tracked_alike(runs[label])
                run_folder.record_past(folder / "runs" / label, setting)
            ready = [run for label in stage for run in runs[label] if not run.failure]
            train_runs(ready, workers, bars)
        return {label: runs[label] for label in endings}

    study = checked_study(study, folder, device)
    with locked(folder):
        write_json(folder / MANIFEST, study.document)
        labels, searched = list(study.settings), {}
        if study.search:
            endings = dict.fromkeys(labels, study.search.ending)
            search = search_table(train(study.search.seeds, endings))
            labels = [choose_setting(search, study.search.like)]
            searched = {"search": search.assign(chosen=search["setting"] == labels[0])}
            bars.say(f"The search chose {labels[0]}")
        runs = train(study.seeds, {label: study.endings[label] for label in labels})
        warn_of_collapse([run for group in runs.values() for run in group])
        results = tabulate(study.name, runs, study.analyses, workers, bars, last_results(folder))
        results.tables |= searched
        results.study = study.document
        results.settings = {label: each.describe() for label, each in study.settings.items()}
        results.save(folder)
    return results


def _stages(settings: Mapping[str, Setting]) -> Iterator[dict[str, Setting]]:
    """Those that start from scratch, then those that go on from them, and so on."""
    before: Collection[str | None] = [None]
    while stage := {n: s for n, s in settings.items() if (s.after and s.after.setting) in before}:
        yield stage
        before = stage.keys()


def _follow(runs: Sequence[Run], earlier: Sequence[Run], label: str) -> None:
    for run, before in zip(runs, earlier, strict=True):
        if before.failure:
            run.failure = f"it goes on from {label}, where this seed failed"
        else:
            run.earlier = before


def checked_study(study: Study, folder: Path | None, device: str) -> Study:
    """The study as its folder began it. It refuses a run that can't train, or another's folder."""
    for setting in study.settings.values():
        choose_engine(setting.spec(0), study.engine, device)
    if folder is None:
        return study
    begun = {n: run_folder.as_begun(folder / "runs" / n, s) for n, s in study.settings.items()}
    study = replace(study, settings=begun)
    if run_folder.is_run_folder(folder):
        raise GatescopeError(f"{folder} is a folder of `train`, not of a study: use another")
    if (folder / MANIFEST).exists():
        check_format(read_json(folder / MANIFEST), FORMAT, folder / MANIFEST)
        check_not_newer(folder)
    else:
        check_unused(folder)
    trained = [path.parent for path in sorted(folder.glob(f"runs/*/{run_folder.MANIFEST}"))]
    for path in trained:
        if path.name not in study.settings:
            raise GatescopeError(
                f"{folder} holds the setting {path.name!r}, which this study lacks (it has "
                f"{next(iter(study.settings))!r}): keep that setting, or use another folder"
            )
        if (
            after := study.settings[path.name].after
        ) and path.parent / after.setting not in trained:
            raise GatescopeError(
                f"{path} went on from {after.setting}, whose folder is gone: restore that, or move "
                "this and all later stages' folders away"
            )
        run_folder.saved_engine(path, study.settings[path.name], study.engine)
    return study


def search_table(runs: Mapping[str, Sequence[Run]]) -> pd.DataFrame:
    """Dev results alone: a search never sees test data or markers."""
    return pd.DataFrame(
        {"setting": label} | run.summary() for label, group in runs.items() for run in group
    )


def choose_setting(search: pd.DataFrame, like: tuple[float, float] | None) -> str:
    """The best mean dev accuracy, then loss; or the mean and deviation nearest to `like`."""
    whole = search.groupby("setting", sort=False).filter(lambda runs: (runs["failure"] == "").all())
    if whole.empty:
        raise GatescopeError(f"every setting of the search failed: {search['failure'].max()}")
    groups = whole.groupby("setting", sort=False)
    mean, deviation = groups["dev_accuracy"].mean(), groups["dev_accuracy"].std().fillna(0)
    distance = np.hypot(mean - like[0], deviation - like[1]) if like else 1 - mean
    ranks = pd.DataFrame({"distance": distance, "loss": groups["dev_loss"].mean()})
    return str(ranks.sort_values(["distance", "loss"], kind="stable").index[0])
