"""Runs a study from its checked file to its saved results."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import check_format, read_json, write_json
from gatescope.studies import run_folder
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.coordinator import train_runs
from gatescope.studies.plan import Ending
from gatescope.studies.progress import Bars
from gatescope.studies.results import Results, check_not_newer, check_unused, last_results
from gatescope.studies.run import Run
from gatescope.studies.study_file import FORMAT, Study
from gatescope.studies.tabulate import tabulate
from gatescope.studies.workers import Workers
from gatescope.training import choose_engine

MANIFEST = "study.json"


def run_study(study: Study, folder: Path, workers: Workers, device: str, bars: Bars) -> Results:
    def train(labels: Iterable[str], seeds: list[int], ending: Ending) -> dict[str, list[Run]]:
        runs = {
            label: run_folder.open_runs(
                folder / "runs" / label,
                study.settings[label],
                seeds,
                ending,
                study.engine,
                device,
                study.checkpoint_every,
            )
            for label in labels
        }
        train_runs([run for group in runs.values() for run in group], workers, bars)
        return runs

    check_study(study, folder, device)
    with run_folder.locked(folder):
        write_json(folder / MANIFEST, study.document)
        labels, searched = list(study.settings), {}
        if study.search:
            search = search_table(train(labels, study.search.seeds, study.search.ending))
            labels = [choose_setting(search, study.search.like)]
            searched = {"search": search.assign(chosen=search["setting"] == labels[0])}
            bars.say(f"The search chose {labels[0]}")
        runs = train(labels, study.seeds, study.ending)
        warn_of_collapse([run for group in runs.values() for run in group])
        results = tabulate(study.name, runs, study.analyses, workers, bars, last_results(folder))
        results.tables |= searched
        results.study = study.document
        results.settings = {label: each.describe() for label, each in study.settings.items()}
        results.save(folder)
    return results


def check_study(study: Study, folder: Path | None, device: str) -> None:
    """Refuse, before anything is written, a run that can't train or a folder of another study."""
    for setting in study.settings.values():
        choose_engine(setting.spec(0), study.engine, device)
    if folder is None:
        return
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
        run_folder.saved_engine(path, study.settings[path.name], study.engine)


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
