"""Runs a study: trains each setting's seeds, and then analyses them. `train` is one too."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from gatescope.errors import GatescopeError
from gatescope.files import write_json
from gatescope.findings.atlas import atlas_tables
from gatescope.findings.comparisons import comparisons, usual_pairs
from gatescope.findings.results import Results
from gatescope.store import run_folder, study_folder
from gatescope.store.locking import locked
from gatescope.store.results import last_results, write_results
from gatescope.store.setting import Ending, Setting
from gatescope.studies.collapse import warn_of_collapse
from gatescope.studies.coordinator import train_runs
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.saved_runs import saved_runs
from gatescope.studies.search import choose_setting, search_table
from gatescope.studies.study import Study
from gatescope.studies.tabulate import tabulate
from gatescope.studies.tracked_measures import check_tracked_alike
from gatescope.tasks.identity import check_unchanged
from gatescope.training import choose_engine
from gatescope.workers.local import Workers

Runs = dict[str, list[Run]]


def run_study(
    study: Study, folder: Path | None, workers: Workers, device: str, bars: Bars
) -> tuple[Runs, Results | None]:
    """Train and analyse what the folder lacks. With no folder, nothing is saved.

    `train` makes results only if it is given analyses.
    """
    study = checked_study(study, folder, device)
    trainer = _Trainer(study, folder, workers, device, bars)
    with workers, locked(folder):
        if folder and study.document:
            write_json(folder / study_folder.MANIFEST, study.document)
        endings, searched = study.endings, {}
        if study.search:
            every = dict.fromkeys(study.settings, study.search.ending)
            search = search_table(trainer.train(study.search.seeds, every))
            chosen = choose_setting(search, study.search.like)
            endings = {chosen: study.endings[chosen]}
            searched = {"search": search.assign(chosen=search["setting"] == chosen)}
            bars.say(f"The search chose {chosen}")
        runs = trainer.train(study.seeds, endings)
        warn_of_collapse([run for group in runs.values() for run in group])
        if not (study.document or study.analyses):
            return runs, None
        every_run = runs if study.document or not folder else _with_earlier_seeds(runs, folder)
        last = last_results(folder) if folder else None
        results = tabulate(study.name, every_run, study.analyses, workers, bars, last)
        results.tables |= searched
        results.study = study.document
        if study.draws is not None:
            results.tables |= atlas_tables(results, study.draws)
        elif len(compared := comparisons(results, usual_pairs(list(results.analysed)))):
            results.tables["comparisons"] = compared
        results.settings = {label: each.describe() for label, each in study.settings.items()}
        if folder:
            write_results(results, folder)
    return runs, results


def checked_study(study: Study, folder: Path | None, device: str) -> Study:
    """The study as its folder began it. It refuses a run that can't train, or another's folder."""
    for setting in study.settings.values():
        choose_engine(setting.spec(0), study.engine, device)
        check_unchanged(setting.task)
    if folder is None:
        return study
    study_folder.check_writable(folder, by_study=bool(study.document))
    begun = study_folder.trained_settings(folder) if study.document else []
    for label in begun:
        if study.draws is not None:
            _check_drawn_alike(study.draws, study.run_folder(folder, label))
        elif label not in study.settings:
            raise GatescopeError(
                f"{folder} holds the setting {label!r}, which this study lacks (it has "
                f"{next(iter(study.settings))!r}): keep that setting, or use another folder"
            )
        elif (after := study.settings[label].after) and after.setting not in begun:
            raise GatescopeError(
                f"{study.run_folder(folder, label)} went on from {after.setting}, whose folder is "
                "gone: restore that, or move this and all later stages' folders away"
            )
    # A fork repeats its parent's steps with the engine that the study would choose now.
    forks = [each.fork for each in study.settings.values() if each.fork]
    engines = {f.setting: choose_engine(f.parent.spec(0), f.engine, device).name for f in forks}
    settings = {
        label: run_folder.as_begun(
            study.run_folder(folder, label), setting, engines.get(label, study.engine)
        )
        for label, setting in study.settings.items()
    }
    return replace(study, settings=settings)


def _check_drawn_alike(draws: pd.DataFrame, folder: Path) -> None:
    """Refuse a run folder with a seed that now draws another setting."""
    moved = draws["seed"].isin(run_folder.seeds_in(folder)) & (draws["setting"] != folder.name)
    if moved.any():
        raise GatescopeError(
            f"{folder} holds seed {draws['seed'][moved].min()}, which now draws another setting: "
            "keep the study's lists as they were, or use another folder"
        )


@dataclass(frozen=True)
class _Trainer:
    study: Study
    folder: Path | None
    workers: Workers
    device: str
    bars: Bars

    def train(self, seeds: list[int], endings: Mapping[str, Ending]) -> Runs:
        """Bring these seeds to their end, in each setting that has an ending here."""
        runs = Runs()
        for stage in _stages({label: self.study.settings[label] for label in endings}):
            for label in stage:
                runs[label] = self._open_runs(label, seeds, endings[label], runs)
            ready = [run for label in stage for run in runs[label] if not run.failure]
            train_runs(ready, self.workers, self.bars)
        return {label: runs[label] for label in endings}

    def _open_runs(self, label: str, seeds: list[int], ending: Ending, earlier: Runs) -> list[Run]:
        """Begin the setting's folder, and resume each seed from its checkpoints."""
        setting = self.study.settings[label]
        runs = self.study.runs(self.folder, label, seeds, ending, self.device)
        if setting.after:
            _follow(runs, earlier[setting.after.setting], setting.after.setting)
        if self.folder:
            folder = self.study.run_folder(self.folder, label)
            run_folder.begin(folder, setting, runs[0].engine.name)
            for run in runs:
                run.resume()
            check_tracked_alike(folder, runs)
            run_folder.bring_up_to_date(folder, setting, not all(run.status for run in runs))
        if fork := setting.fork:
            parents = fork.folder or self.study.run_folder(self.folder or Path(), fork.setting)
            for run in runs:
                run.inherit(parents)
        return runs


def _stages(settings: Mapping[str, Setting]) -> Iterator[Collection[str]]:
    """The settings that start from scratch, then those that go on from them, and so on."""
    before: Collection[str | None] = [None]
    while stage := [n for n, s in settings.items() if s.follows in before]:
        yield stage
        before = stage


def _follow(runs: Sequence[Run], earlier: Sequence[Run], label: str) -> None:
    for run, before in zip(runs, earlier, strict=True):
        if before.failure:
            run.failure = f"it goes on from {label}, where this seed failed"
        else:
            run.earlier = before


def _with_earlier_seeds(runs: Runs, folder: Path) -> Runs:
    """The results in a folder of `train` are also of the seeds that earlier calls trained."""
    ((label, now),) = runs.items()
    before = saved_runs(folder, now[0].setting.task, now[0].setting.architecture)
    return {label: list({run.seed: run for run in [*before, *now]}.values())}
