"""The analyses that a study can name: the package's, and a user's own."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from gatescope.analysis.base import Analysis, Detailed
from gatescope.analysis.scores import Scores
from gatescope.errors import GatescopeError, unknown
from gatescope.own_code import names_file, own_object
from gatescope.settings import check_choice

_CLASSES = (
    "analysis.gating.audit:Audit",
    "analysis.gating.attention:Attention",
    "analysis.dynamics.transitions:Transitions",
    "paper.analyses:Claims",
    "paper.analyses:Robustness",
    "paper.analyses:Alternatives",
    "paper.analyses:Solution",
    "paper.analyses:DevClaims",
    "analysis.generalisation.retest:Retest",
    "analysis.generalisation.conditions:Generalise",
    "analysis.generalisation.transfer:Transfer",
    "analysis.circuits.account:Circuits",
    "analysis.mechanism.account:Mechanisms",
    "analysis.dynamics.plateau:Plateau",
    "analysis.dynamics.learning:Learning",
    "analysis.mechanism.mistakes:Lures",
    "analysis.representations.decoding:Decode",
    "analysis.representations.traffic:WritesAndReads",
    "analysis.representations.lesions:Lesion",
    "analysis.subspace.account:Subspace",
)
ANALYSES: dict[str, Analysis] = {
    cls.name: cls() for cls in (resolve_name(f"gatescope.{name}") for name in _CLASSES)
}
OF_TRAIN = "audit", "attention", "claims"  # for the report of a folder of `train`
DETAILED = [each for each in (Scores(), *ANALYSES.values()) if isinstance(each, Detailed)]
# Any other table is averaged over seeds, compared between settings, and gets a plain section.
DRAWN = {"settings", "runs", "curves", "search", "comparisons", "unmeasured"}.union(
    *(each.tables for each in DETAILED)
)


def choose_analyses(given: Iterable[Any], folder: Path = Path()) -> tuple[Analysis, ...]:
    """Each one, and then those that it needs. FILE.py:CLASS is found in `folder`."""
    named: dict[str, Analysis] = {}
    for each in given:
        analysis = _analysis(each, folder)
        if named.setdefault(analysis.name.casefold(), analysis) is not analysis:
            raise GatescopeError(f"two analyses are named {analysis.name!r}: rename one")
    known, chosen = ANALYSES | {each.name: each for each in named.values()}, dict[str, Analysis]()

    def take(analysis: Analysis) -> None:
        chosen[analysis.name] = analysis
        for name in analysis.needs:
            if name not in known:
                raise unknown(f"analysis that {analysis.name} needs,", name, known)
            if name not in chosen:
                take(known[name])

    for analysis in named.values():
        take(analysis)
    needs_first(list(chosen.values()))  # it refuses a circle
    return tuple(chosen.values())


def needs_first(analyses: Sequence[Analysis]) -> list[Analysis]:
    by_name = {each.name: each for each in analyses}
    try:
        order = list(TopologicalSorter({each.name: each.needs for each in analyses}).static_order())
    except CycleError as error:
        raise GatescopeError(
            f"these analyses need each other: {', '.join(error.args[1])}"
        ) from None
    return [by_name[name] for name in order]


def is_name(name: object) -> bool:
    """Whether it can name a file anywhere."""
    return isinstance(name, str) and bool(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name))


def _analysis(given: Any, folder: Path) -> Analysis:
    if isinstance(given, str) and not names_file(given):
        check_choice("analysis", given, ANALYSES)
        return ANALYSES[given]
    own: Analysis = own_object(given, Analysis, "analysis", folder)
    name, cls = getattr(own, "name", None), type(own).__name__
    if not is_name(name):
        raise GatescopeError(
            f'{cls} needs a name of letters, digits, - and _, as in name = "norms", '
            f"and has {name!r}"
        )
    if str(name).lower() in {*ANALYSES, *DRAWN}:
        raise GatescopeError(f"{cls} is named {name!r}, as something of gatescope's is: rename it")
    for key in "needs", "label_columns":
        if isinstance(names := getattr(own, key), str):
            raise GatescopeError(f"{cls}.{key} must be a tuple: write ({names!r},)")
    return own
