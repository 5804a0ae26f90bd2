"""The analyses that a study can name: the package's, and a user's own."""

import re
from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from gatescope.analysis.base import Analysis, Detailed
from gatescope.analysis.circuits.account import Circuit, no_paths, saved_circuit
from gatescope.analysis.dynamics.learning import learning
from gatescope.analysis.dynamics.plateau import plateau
from gatescope.analysis.dynamics.transitions import summarise_transitions, transitions_of
from gatescope.analysis.gating.attention import attention_by_role
from gatescope.analysis.gating.audit import audit
from gatescope.analysis.generalisation.conditions import generalisation
from gatescope.analysis.generalisation.predictors import predictors
from gatescope.analysis.generalisation.retest import imperfect, retest
from gatescope.analysis.generalisation.transfer import transfer
from gatescope.analysis.mechanism.account import Mechanism, calibrated, mechanism, unreadable
from gatescope.analysis.mechanism.mistakes import lure_errors, no_lures
from gatescope.analysis.representations.decoding import decode_at_queries
from gatescope.analysis.representations.lesions import lesions, usual_lesions
from gatescope.analysis.representations.traffic import usual_traffic
from gatescope.analysis.scores import baseline_estimates, final_scores
from gatescope.analysis.subspace.account import Subspace
from gatescope.errors import GatescopeError, unknown
from gatescope.own_code import names_file, own_object
from gatescope.paper.analyses import OF_THE_PAPER
from gatescope.settings import check_choice
from gatescope.statistics import as_table

# Every study makes this one, so none names it.
SCORES = Detailed(
    "scores",
    final_scores,
    tables=("scores", "baselines"),
    controls=lambda model: {"baselines": as_table(baseline_estimates(model.split("test")))},
)
_BUILT_IN = (
    Detailed("audit", lambda run: audit(run.model, run.test).table().reset_index(), compared=True),
    Detailed(
        "attention",
        lambda run: attention_by_role(run.model, run.test),
        refuses=lambda model: None if model.heads() else "the model has no attention heads",
    ),
    Detailed(
        "transitions",
        transitions_of,
        tables=("transitions", "lags"),
        summarise=lambda tables: {"lags": summarise_transitions(tables["transitions"])},
    ),
    *OF_THE_PAPER,
    Detailed("retest", lambda run: retest(run.model), refuses=imperfect),
    Detailed(
        "generalise",
        lambda run: generalisation(run.model),
        tables=("generalisation", "predictors"),
        refuses=lambda model: None if model.gates() else "the model names no gates",
        summarise=lambda tables: {"predictors": predictors(tables["generalisation"])},
    ),
    Detailed("transfer", lambda run: transfer(run.model)),
    Detailed(
        "circuit",
        lambda run: saved_circuit(run.model),
        tables=tuple(f"circuit_{name}" for name in Circuit._fields),
        refuses=no_paths,
    ),
    Detailed(
        "mechanism",
        lambda run: mechanism(run.model),
        tables=(*(f"mechanism_{name}" for name in Mechanism._fields), "calibration"),
        refuses=unreadable,
        controls=calibrated,
    ),
    Detailed("plateau", plateau),
    Detailed("learning", lambda run: learning(run.curve, run.model.split("dev"))),
    Detailed("lures", lambda run: lure_errors(run.model), refuses=no_lures, compared=True),
    Detailed("decode", decode_at_queries),
    Detailed("traffic", lambda run: usual_traffic(run.model)),
    Detailed(
        "lesion", lambda run: lesions(run.model, run.test, usual_lesions(run.model)), ("lesions",)
    ),
    Subspace(),
)
ANALYSES: dict[str, Analysis] = {each.name: each for each in _BUILT_IN}
OF_TRAIN = "audit", "attention", "claims"  # for the report of a folder of `train`
DETAILED = [each for each in (SCORES, *_BUILT_IN) if isinstance(each, Detailed)]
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
