"""Study files: text in, a checked `Study` out. Nothing is trained until all of it is valid."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from gatescope.analysis.gating.tracking import Measure, Tracking
from gatescope.errors import GatescopeError, unknown
from gatescope.files import check_format, read_text
from gatescope.findings.analyses import choose_analyses
from gatescope.own_code import own_object
from gatescope.settings import (
    check_choice,
    flatten,
    from_mapping,
    parse_seeds,
    say_if_one_seed,
)
from gatescope.store.setting import Ending
from gatescope.store.study_folder import FORMAT
from gatescope.studies.grid import SECTIONS, Grid
from gatescope.studies.study import Search, Study
from gatescope.workers.slurm import Slurm

_PRESETS = resources.files("gatescope.studies") / "presets"


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Sections(_Table):
    task: dict[str, Any] = {}
    model: dict[str, Any] = {}
    training: dict[str, Any] = {}
    start: dict[str, Any] = {}
    mix: list[dict[str, Any]] | None = None

    def flat(self) -> dict[str, Any]:
        return flatten({name: getattr(self, name, {}) for name in SECTIONS})


class _Named(_Sections):
    name: str
    after: str | None = None
    fork: dict[str, Any] = {}
    epochs: int | None = None
    stop_at: float | None = None
    patience: int | None = None


class _Runs(_Table):
    seeds: Any
    epochs: int
    stop_at: float | None = None
    patience: int = 2

    def ending(self) -> Ending:
        return Ending(self.epochs, self.stop_at, self.patience)


class _Like(_Table):
    mean: float = Field(ge=0, le=1)
    deviation: float = Field(ge=0, le=1)


class _Search(_Runs):
    like: _Like | None = None


class _File(_Sections, _Runs):
    format: str
    name: str
    engine: str = "auto"
    analyses: list[str] = ["audit"]
    checkpoint_every: int = 1
    tracking: dict[str, Any] = {}
    setting: list[_Named] = []
    draw: bool = False
    search: _Search | None = None
    cluster: dict[str, Any] | None = None


_TABLES: dict[str, type[_Table]] = {"": _File, "setting": _Named, "search": _Search, "like": _Like}


def preset_names() -> list[str]:
    return sorted(path.stem for path in Path(str(_PRESETS)).glob("*.toml"))


def preset_path(name: str) -> Path:
    check_choice("preset", name, preset_names())
    return Path(str(_PRESETS / f"{name}.toml"))


def overrides(seeds: Any, epochs: int | None, task: Any = None) -> dict[str, Any]:
    """The keys of a study file that a command gives in its place."""
    say_if_one_seed(seeds)
    given = {
        "seeds": None if seeds is None else parse_seeds(seeds),
        "epochs": epochs,
        "task": dict(task) if task else None,
    }
    return {key: value for key, value in given.items() if value is not None}


def read_study(path: Path, overrides: Mapping[str, Any] | None = None) -> Study:
    """Read and check a study. `overrides` has the file's shape, and stands in for its values."""
    as_json = path.suffix == ".json"  # as a folder keeps its study, without the files that it names
    # A task file lies beside the study that names it, but an override is typed where one stands.
    text, folder = (
        read_text(path),
        Path() if as_json or "task" in (overrides or {}) else path.parent,
    )
    # Text pasted from a web page has no-break spaces, which TOML doesn't know.
    lines = re.split(r"\r\n?|\n", text.replace("\u00a0", " "))
    parse: Any = json.loads if as_json else tomllib.loads
    try:
        document = {"format": FORMAT, "name": path.stem, **_table(parse("\n".join(lines) + "\n"))}
        check_format(document, FORMAT, "it")
        for key, value in (overrides or {}).items():
            document[key] = document.get(key, {}) | value if isinstance(value, dict) else value
        return _study(_File.model_validate(document), document, folder)
    except ValidationError as error:
        raise GatescopeError(f"{path}: {_explain(error)}") from None
    except GatescopeError as error:
        raise GatescopeError(f"{path}: {error}") from None
    except (ValueError, RecursionError) as error:
        if as_json:
            raise GatescopeError(f"{path} is not a study in valid JSON: {error}") from None
        raise GatescopeError(f"{path} is not valid TOML: {error}{_hint(error, lines)}") from None


def _table(parsed: Any) -> dict[str, Any]:
    if not isinstance(parsed, dict):
        raise GatescopeError("it holds no keys and values")
    return parsed


def _hint(error: Exception, lines: list[str]) -> str:
    if not (found := re.search(r"at line (\d+)", str(error))):
        return ""
    line = lines[int(found[1]) - 1].strip()[:80]
    return f": {line!r}. Write key = value, with text in straight quotes, or # before a comment"


def _explain(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the misspelling is the cause.
    problem = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    if problem["type"] == "extra_forbidden":
        return str(unknown("key", keys[-1], _TABLES[["", *keys][-2]].model_fields))
    if problem["type"] == "missing":
        return f"the key {'.'.join(keys)!r} is missing"
    return f"{'.'.join(keys)} is {str(problem['input'])[:60]!r}: {problem['msg'].lower()}"


def _study(file: _File, document: Mapping[str, Any], folder: Path) -> Study:
    analyses = choose_analyses(dict.fromkeys(file.analyses), folder)
    seeds, search = parse_seeds(file.seeds), None
    grid = Grid(file.flat(), file.mix or [], *_tracking(file.tracking, folder), folder, file.engine)
    if file.draw and (file.setting or file.search):
        raise GatescopeError("draw gives each seed one setting: drop [[setting]] and [search]")
    if file.draw and any(each.name == "claims" for each in analyses):
        raise GatescopeError(
            'claims needs many seeds of one setting: with draw, use "solution_kind"'
        )
    draws = grid.draw(seeds, file.ending()) if file.draw else None
    if draws is None:
        _add_settings(grid, file)
    say_if_one_seed(file.seeds)
    if file.search:
        like = (file.search.like.mean, file.search.like.deviation) if file.search.like else None
        search = Search(parse_seeds(file.search.seeds), file.search.ending(), like)
        if shared := set(seeds) & set(search.seeds):
            raise GatescopeError(f"seed {min(shared)} is in the search too: give it fresh seeds")
    cluster = None if file.cluster is None else from_mapping(Slurm, file.cluster, "cluster")
    return Study(
        file.name,
        grid.settings,
        seeds,
        grid.endings,
        analyses,
        file.engine,
        file.checkpoint_every,
        search,
        document,
        cluster,
        draws,
    )


def _add_settings(grid: Grid, file: _File) -> None:
    """Each [[setting]], or the file itself if it has none."""
    endings: dict[str | None, Ending] = {}
    for named in file.setting or [_Named(name="")]:
        if named.after is not None and file.search:
            raise GatescopeError("a search trains each setting alone: drop [search], or `after`")
        own = named.model_dump(include={"epochs", "stop_at", "patience"}, exclude_none=True)
        usual = endings.get(named.after if named.fork else None, file.ending())
        endings[named.name] = replace(usual, **own)
        grid.add(named.name, named.flat(), named.mix, endings[named.name], named.after)


def _tracking(given: Mapping[str, Any], folder: Path) -> tuple[Tracking, tuple[Measure, ...]]:
    tracked = dict(given)
    named = tracked.pop("measures", [])
    if not (isinstance(named, list) and all(isinstance(name, str) for name in named)):
        raise GatescopeError('tracking.measures must be a list, as in ["mine.py:Norm"]')
    measures = tuple(own_object(name, Measure, "measure", folder) for name in named)
    return from_mapping(Tracking, tracked, "tracking"), measures
