"""What to run next, after a study that could not judge the paper's claims."""

import itertools
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gatescope.findings.results import Results
from gatescope.paper.verdicts import FEWEST_SEEDS
from gatescope.settings import parse_seeds, seeds_text
from gatescope.store.study_folder import MANIFEST


class Advice(NamedTuple):
    text: str
    command: str


def advise(results: Results, folder: Path) -> list[Advice]:
    """More seeds, if too few are perfect to judge the claims about one model."""
    if not (results.claims and results.study):
        return []
    perfect = int(results.tables["seeds"].groupby("setting")["perfect"].sum().min())
    if perfect >= FEWEST_SEEDS:
        return []
    text = (
        f"A verdict on one model needs {FEWEST_SEEDS} seeds that score 100% on test, and a "
        f"setting here has {perfect}. This command adds as many seeds again:"
    )
    options = "--seeds", seeds_text(_twice_the_seeds(results.study)), "--out", str(folder)
    return [Advice(text, shlex.join(["gatescope", "study", str(folder / MANIFEST), *options]))]


def _twice_the_seeds(study: Mapping[str, Any]) -> list[int]:
    seeds = parse_seeds(study["seeds"])
    taken = {*seeds, *(parse_seeds(study["search"]["seeds"]) if "search" in study else ())}
    fresh = (seed for seed in itertools.count(min(seeds)) if seed not in taken)
    return [*seeds, *itertools.islice(fresh, len(seeds))]
