"""What to run next, after a preset of `replicate`."""

import itertools
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gatescope.findings.results import Results
from gatescope.paper.verdicts import FEWEST_SEEDS
from gatescope.settings import parse_seeds, seeds_text
from gatescope.studies.study_file import preset_names, preset_path, read_study

_REPLACEABLE = "seeds", "epochs", "task"


class Advice(NamedTuple):
    text: str
    command: str


def advise(results: Results, folder: Path) -> list[Advice]:
    """More seeds, if a preset made the results and too few are perfect to judge its claims."""
    if not (results.claims and (study := results.study)):
        return []
    perfect = int(results.tables["seeds"].groupby("setting")["perfect"].sum().min())
    for name in preset_names() if perfect < FEWEST_SEEDS else ():
        preset = read_study(preset_path(name)).document or {}
        if _fixed(preset) == _fixed(study):
            seeds = seeds_text(_twice_the_seeds(study))
            options = "--preset", name, "--seeds", seeds, *_replaced(study, preset)
            text = (
                f"A verdict on one model needs {FEWEST_SEEDS} seeds that score 100% on test, and "
                f"a setting here has {perfect}. This command adds as many seeds again:"
            )
            return [
                Advice(text, shlex.join(["gatescope", "replicate", *options, "--out", str(folder)]))
            ]
    return []


def _fixed(study: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in study.items() if key not in _REPLACEABLE}


def _twice_the_seeds(study: Mapping[str, Any]) -> list[int]:
    seeds = parse_seeds(study["seeds"])
    taken = {*seeds, *(parse_seeds(study["search"]["seeds"]) if "search" in study else ())}
    fresh = (seed for seed in itertools.count(min(seeds)) if seed not in taken)
    return [*seeds, *itertools.islice(fresh, len(seeds))]


def _replaced(study: Mapping[str, Any], preset: Mapping[str, Any]) -> Iterator[str]:
    """The options that were given in place of the preset's values."""
    if study["epochs"] != preset["epochs"]:
        yield from ("--epochs", str(study["epochs"]))
    for key, value in study.get("task", {}).items():
        if value != preset.get("task", {}).get(key):
            yield from ("--set", f"{key}={value}")
