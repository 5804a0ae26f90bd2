"""The study's answer, in three plain sentences."""

from collections import Counter

import pandas as pd

from gatescope.findings.results import Results
from gatescope.paper import wording
from gatescope.paper.verdicts import NOT_REPLICATED, REPLICATED, UNTESTABLE
from gatescope.reports.measures import accuracy_chance
from gatescope.reports.phrases import count, listing, percent, sentence, span
from gatescope.reports.view import View, views
from gatescope.studies.measuring import REFUSED

_GATES = "output-gating", "input-gating"
_MOST_NAMED = 2  # settings that the answer tells apart
_AUDITED = {
    "gates": ("gates", "gate"),
    "partly gates": ("gates in part", "gate in part"),
    "does not gate": ("does not gate", "do not gate"),
    "inconclusive": ("can't be judged", "can't be judged"),
}


def summarise(results: Results) -> list[str]:
    """The first sentence is the headline. With no model at all, it is the only one."""
    settings = views(results)
    scores = pd.Series([value for view in settings for value in view.accuracy], dtype=float)
    total = sum(len(view.runs) for view in settings)
    if scores.empty:
        return [f"There is no answer, since no training run of the {total} gave a model."]
    trained = f"we trained {count(total, 'model')} ({'seeds' if total > 1 else 'a seed'})"
    if len(settings) > 1:
        trained += f" in {len(settings)} settings"
    elif total > 1:
        trained += " that differ only in their random start"
    failed = f"; {total - len(scores)} failed to train" * (len(scores) < total)
    perfect, lacking = int((scores == 1).sum()), _lacking(settings)
    if judged := [view for view in settings if view.claims]:
        how = f"{perfect} got every held-out trial right" if perfect else _best(scores)
        clauses = [_paper(judged), f"{trained}, and {how}{failed}", _claimed_gates(judged)]
    else:
        level = accuracy_chance(results.tables)
        chance = f", where chance is {percent(level, 0)}" * bool(pd.notna(level))
        scored = f"{trained}, and test accuracy is {span(scores, percent)}{chance}{failed}"
        solved = f"{perfect} of {count(total, 'model')}" if perfect else "no model"
        clauses = [f"{solved} solved the task perfectly", scored, _audited(settings)]
    return [sentence(each) for each in (*clauses[:2], clauses[2] + lacking)]


def _best(scores: pd.Series) -> str:
    return f"the best got {percent(scores.max())} of held-out trials right"


def _paper(judged: list[View]) -> str:
    found = [Counter(claim["verdict"] for claim in view.claims) for view in judged]
    held, claims = pd.Series([each[REPLICATED] for each in found]), len(judged[0].claims)
    tally = f"{span(held, str)} of its {claims} claims replicated"
    if len(judged) > _MOST_NAMED:
        tally += f" in each of {len(judged)} settings"
    elif len(judged) > 1:
        tally = f"of its {claims} claims, {held[0]} replicated in “{judged[0].label}”"
        tally += f" and {held[1]} in “{judged[1].label}”"
    else:
        rest = {NOT_REPLICATED: "did not", UNTESTABLE: "could not be tested"}
        tally = listing([tally, *(f"{found[0][k]} {v}" for k, v in rest.items() if found[0][k])])
    if not any(view.perfect for view in judged):
        return f"this is no fair test of the paper, whose model makes no error: {tally}"
    gates = [_claim(view, id) for view in judged for id in _GATES]
    if all(claim["verdict"] == UNTESTABLE for claim in gates):
        return f"too few seeds are perfect to judge the paper's gates: {tally}"
    if not any(claim["perfect_seeds"]["holds"] for claim in gates):
        return f"the paper's gates did not appear: {tally}"
    if not any(each[NOT_REPLICATED] for each in found):
        return f"the paper holds{' as far as tested' * bool(held.min() < claims)}: {tally}"
    return f"the paper holds in part: {tally}"


def _claim(view: View, id: str) -> wording.Entry:
    return next(claim for claim in view.claims if claim["id"] == id)


def _claimed_gates(judged: list[View]) -> str:
    if not any(view.perfect for view in judged):
        return "more seeds or longer training may give a model that the claims are about"
    perfect, output, input = _passes(judged[:1] if len(judged) == _MOST_NAMED else judged)
    text = f"of the {perfect}, {output} passed our test for the paper's output gate, and {input}"
    if len(judged) != _MOST_NAMED:
        return f"{text} for its input gate"
    perfect, output, input = _passes(judged[1:])
    return (
        f"in “{judged[0].label}”, {text} for its input gate; in “{judged[1].label}”, of the "
        f"{perfect}, {output} and {input} did"
    )


def _passes(judged: list[View]) -> list[str]:
    """How many seeds are perfect, and how many of those meet the claim on each gate."""
    held = (sum(_claim(view, id)["perfect_seeds"]["holds"] for view in judged) for id in _GATES)
    perfect = count(sum(view.perfect for view in judged), "perfect seed")
    return [perfect, *(str(each or "none") for each in held)]


def _audited(settings: list[View]) -> str:
    found = Counter(verdict for view in settings for verdict in view.audit_verdicts.values())
    if not found:
        return "whether they gate was not tested, since that needs the analysis “audit”"
    clauses = [f"{found[k]} {says[found[k] != 1]}" for k, says in _AUDITED.items() if found[k]]
    narrow = any("whole" not in view.tables["audit"] for view in settings if view.audit_verdicts)
    tested = f"tested for gates{' (at a few tokens only)' * narrow}"
    return f"of the {count(found.total(), 'model')} {tested}, {listing(clauses)}"


def _lacking(settings: list[View]) -> str:
    lacks = (view.tables["unmeasured"] for view in settings if "unmeasured" in view.tables)
    names = [name for each in lacks for name in each["analysis"][each["outcome"] != REFUSED]]
    return f" (some results are missing from {listing(dict.fromkeys(names))})" if names else ""
