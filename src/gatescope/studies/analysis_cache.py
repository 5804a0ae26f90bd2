"""Each run's tables are kept beside it, so that a study computes only what is new."""

import io
import json
import zipfile
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from gatescope.analysis.base import Analysis
from gatescope.code_digest import code_digest, package_digest
from gatescope.errors import GatescopeError
from gatescope.files import write_atomically
from gatescope.studies.measuring import FAILED, Measured, measure_run
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.versions import versions
from gatescope.workers.local import Workers

FORMAT = "gatescope-analysis/1"

Found = dict[Run, dict[str, Measured]]


def analyse_runs(
    runs: Sequence[Run], analyses: Sequence[Analysis], workers: Workers, bars: Bars, keep: bool
) -> Found:
    """Every analysis of every run. Only with `keep` are new ones saved, and a failure never is."""
    keys, found = _keys(runs, analyses), Found()
    for run in runs:
        read = {a.name: _read(_path(run, a), keys[run, a.name]) for a in analyses if run.folder}
        found[run] = {name: each for name, each in read.items() if each}
    lacking = [run for run in runs if len(found[run]) < len(analyses)]
    if not lacking:
        return found
    waiting, going = iter(lacking), 0

    def submit(run: Run, some: Sequence[Analysis], checkpoints: bool = False) -> None:
        nonlocal going
        try:
            given = run.model, run.curve, run.seed, run.engine.device
            call = partial(measure_run, some, *given, run.checkpoints() if checkpoints else None)
        except GatescopeError as error:
            found[run] |= {each.name: Measured({}, FAILED, str(error)) for each in some}
            return
        workers.submit((run, some), call)
        going += 1

    def top_up() -> None:
        """A few at a time, since each call holds a model."""
        while going < 2 * workers.count and (run := next(waiting, None)):
            submit(run, [each for each in analyses if each.name not in found[run]])

    with bars.counting(f"Analysing {len(lacking)} of {len(runs)} runs", len(lacking)) as advance:
        top_up()
        for (run, some), result in workers.results():
            going -= 1
            for analysis in some:
                if isinstance(result, Exception) and len(some) > 1:
                    submit(run, [analysis])  # alone, to find the one that kills its worker
                elif isinstance(result, Exception):
                    found[run][analysis.name] = Measured({}, FAILED, str(result))
                elif (measured := result[analysis.name]) is None:
                    submit(run, [analysis], checkpoints=True)
                else:
                    found[run][analysis.name] = measured
                    if keep and run.folder and measured.outcome != FAILED:
                        _write(_path(run, analysis), keys[run, analysis.name], measured)
            if len(found[run]) == len(analyses):
                advance()
            top_up()
    return found


def _keys(runs: Sequence[Run], analyses: Sequence[Analysis]) -> dict[tuple[Run, str], str]:
    """A key changes with the run, the analysis, a user's task or model, or the packages."""
    of_analysis = {
        a.name: code_digest(type(a), a.version, vars(a), versions(), package_digest())
        for a in analyses
    }
    of_setting: dict[int, str] = {}
    keys: dict[tuple[Run, str], str] = {}
    for run in runs:
        if run.folder is None:
            keys |= {(run, name): "" for name in of_analysis}
            continue
        if id(setting := run.setting) not in of_setting:
            classes = type(setting.task), type(setting.architecture), type(setting.untrained())
            of_setting[id(setting)] = code_digest(*classes, setting.describe())
        own = f"{run.digest} {of_setting[id(setting)]}"
        keys |= {(run, name): f"{own} {digest}" for name, digest in of_analysis.items()}
    return keys


def _path(run: Run, analysis: Analysis) -> Path:
    assert run.folder is not None
    return run.folder / "analyses" / f"{analysis.name}.zip"


def _write(path: Path, key: str, measured: Measured) -> None:
    about = {"format": FORMAT, "key": key, "outcome": measured.outcome, "reason": measured.reason}
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("about.json", json.dumps(about | {"tables": list(measured.tables)}))
        for name, stream in measured.tables.items():
            archive.writestr(f"{name}.arrows", stream)
    write_atomically(path, data.getvalue())


def _read(path: Path, key: str) -> Measured | None:
    """None if it is missing, damaged or outdated: it can always be made again."""
    try:
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read("about.json"))
            if (about["format"], about["key"]) != (FORMAT, key):
                return None
            tables = {name: archive.read(f"{name}.arrows") for name in about["tables"]}
            return Measured(tables, about["outcome"], about["reason"])
    except (OSError, ValueError, KeyError, RuntimeError, EOFError, zipfile.BadZipFile, zlib.error):
        return None
