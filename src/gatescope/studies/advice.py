"""What to run next, after a preset of `replicate`."""

import itertools
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gatescope.settings import parse_seeds, seeds_text
from gatescope.studies.results import Results
from gatescope.studies.study_file import preset_names, preset_path, read_study

_REPLACEABLE = "seeds", "epochs", "task"


class Advice(NamedTuple):
    text: str
    command: str


def advise(results: Results, folder: Path) -> list[Advice]:
    """Nothing, unless a preset made the results and the paper's claims were judged."""
    if not (results.claims and results.study):
        return []
    for name in preset_names():
        preset = read_study(preset_path(name)).document
        if _fixed(preset) == _fixed(results.study):
            return list(_advice(results, results.study, name, preset, folder))
    return []


def _fixed(study: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in study.items() if key not in _REPLACEABLE}


def _advice(
    results: Results, study: Mapping[str, Any], name: str, preset: Mapping[str, Any], folder: Path
) -> Iterator[Advice]:
    if not (results.tables["runs"]["accuracy"] == 1).any():
        seeds = seeds_text(_twice_the_seeds(study))
        options = "--preset", name, "--seeds", seeds, *_replaced(study, preset)
        yield Advice(
            "No seed scored 100% on test, and the paper's claims are about a model that does. "
            "This command keeps these seeds, and adds as many again:",
            shlex.join(["gatescope", "replicate", *options, "--out", str(folder)]),
        )
    if not any(setting["task"].get("pool") for setting in results.settings.values()):
        yield Advice(
            "Here every sequence uses the same symbols. The paper's authors probably drew each "
            "sequence's symbols from a pool of 50. This command tests the claims on that reading:",
            "gatescope replicate --preset pool-quick --out runs/pool-quick",
        )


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
