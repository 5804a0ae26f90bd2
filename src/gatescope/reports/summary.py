"""The report's first screen: the task, the study's answer in three sentences, and one picture."""

import math
from collections import Counter
from functools import partial

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, headline_scores
from gatescope.findings.results import Results
from gatescope.paper.claims import GATES, NEARLY_ALWAYS
from gatescope.paper.readings import DEFAULT
from gatescope.paper.verdicts import NOT_REPLICATED, REPLICATED, UNTESTABLE
from gatescope.reports.blocks import NARROW, Plot, Shown
from gatescope.reports.examples import rule, strip
from gatescope.reports.figures.scores import gates_by_seed
from gatescope.reports.measures import accuracy_chance
from gatescope.reports.phrases import count, listing, percent, sentence, span, words
from gatescope.reports.sections import comparison
from gatescope.reports.sections.task import unknown
from gatescope.reports.view import View, views
from gatescope.studies.measuring import REFUSED

_GATE_CLAIMS = "output-gating", "input-gating"
_MOST_NAMED = 2  # settings that the answer tells apart
_AUDITED = {
    "gates": ("gates", "gate"),
    "partly gates": ("gates in part", "gate in part"),
    "does not gate": ("does not gate", "do not gate"),
    "inconclusive": ("can't be judged", "can't be judged"),
}


def task_in_brief(settings: list[View]) -> tuple[str, list[Shown]]:
    """The first setting's task in words, and an example of it."""
    if not settings:
        return "No setting was run in full.", []
    if (first := settings[0]).task is None:
        return unknown(first), []
    text = rule(first.task)
    if any(view.described["task"] != first.described["task"] for view in settings):
        text += " This is the first setting's version."
    return text, strip(first.story, first.task)


def summarise(results: Results) -> list[str]:
    """The answer, whose first sentence is the headline. With no model, that is the only one."""
    settings = views(results)
    accuracy = pd.Series([value for view in settings for value in view.accuracy], dtype=float)
    total, perfect = sum(len(view.runs) for view in settings), int((accuracy == 1).sum())
    if accuracy.empty:
        return [f"There is no answer, since no training run of the {total} gave a model."]
    trained = f"we trained {count(total, 'model')} ({'seeds' if total > 1 else 'a seed'})"
    if len(settings) > 1:
        trained += f" in {len(settings)} settings"
    elif total > 1:
        trained += " that differ only in their random start"
    if judged := [view for view in settings if view.claims]:
        headline, gates = _paper(judged), _claimed_gates(judged)
        best = f"the best got {percent(accuracy.max())} of held-out trials right"
        scored = f"{perfect} got every held-out trial right" if perfect else best
    else:
        solved = f"{perfect} of {count(total, 'model')}" if perfect else "no model"
        headline, gates = f"{solved} solved the task perfectly", _audited(settings)
        scored = f"test accuracy is {span(accuracy, percent)}"
        if pd.notna(level := accuracy_chance(results.tables)):
            scored += f", where chance is {percent(level, 0)}"
    if len(accuracy) < total:
        scored += f"; {total - len(accuracy)} failed to train"
    return list(map(sentence, (headline, f"{trained}, and {scored}", gates + _lacking(settings))))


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
    gates = [claim for view in judged for claim in view.claims if claim["id"] in _GATE_CLAIMS]
    if all(claim["verdict"] == UNTESTABLE for claim in gates):
        return f"too few seeds are perfect to judge the paper's gates: {tally}"
    if not any(claim["perfect_seeds"]["holds"] for claim in gates):
        return f"the paper's gates did not appear: {tally}"
    if not any(each[NOT_REPLICATED] for each in found):
        return f"the paper holds{' as far as tested' if held.min() < claims else ''}: {tally}"
    return f"the paper holds in part: {tally}"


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
    found = [count(sum(view.perfect for view in judged), "perfect seed")]
    for id in _GATE_CLAIMS:
        claims = [claim for view in judged for claim in view.claims if claim["id"] == id]
        found.append(str(sum(claim["perfect_seeds"]["holds"] for claim in claims) or "none"))
    return found


def _audited(settings: list[View]) -> str:
    found = Counter(verdict for view in settings for verdict in view.audit_verdicts.values())
    kinds = [x for view in settings for x in view.tables.get("solution_kind", {}).get("kind", ())]
    if kinds and not found:
        learnt = len(kinds) - kinds.count("unlearnt")
        return f"of the {learnt} that learnt it, {kinds.count('paper')} did so in the paper's way"
    if not found:
        return "whether they gate was not tested, since that needs the analysis “audit”"
    clauses = [f"{found[k]} {says[found[k] != 1]}" for k, says in _AUDITED.items() if found[k]]
    narrow = any("whole" not in view.tables["audit"] for view in settings if view.audit_verdicts)
    tested = f"tested for gates{' (at a few tokens only)' if narrow else ''}"
    return f"of the {count(found.total(), 'model')} {tested}, {listing(clauses)}"


def _lacking(settings: list[View]) -> str:
    lacks = (view.tables["unmeasured"] for view in settings if "unmeasured" in view.tables)
    names = [name for each in lacks for name in each["analysis"][each["outcome"] != REFUSED]]
    return f" (some results are missing from {listing(dict.fromkeys(names))})" if names else ""


def picture(results: Results, settings: list[View]) -> Plot | None:
    """The scores that the answer counts, of one setting or of two with claims. Else accuracy."""
    named = len(settings) == 1 or (len(settings) == 2 and all(view.claims for view in settings))
    if named and (gates := _gates(settings)):
        return gates
    return comparison.accuracy(results, NARROW, pooled=len(settings) > comparison.MOST_AT_A_GLANCE)


def _gates(settings: list[View]) -> Plot | None:
    if settings[0].claims:
        bar, works = NEARLY_ALWAYS, "both where the model looks and its answer"
    elif "audit" in settings[0].tables:
        bar, works = GATES_FROM, "the answer"
    else:
        return None
    table = pd.concat(_gate_scores(view, named=len(settings) > 1) for view in settings)
    if (table := table.dropna(subset="value")).empty:
        return None
    key = f"An edit works if it changes {works} as predicted. The pass mark is {percent(bar, 0)}."
    if "role addressing" in set(table["gate"]):
        key += " Role addressing is the choice of slot to store in."
    seeds = count(len(table.drop_duplicates(["setting", "seed"])), "seed")
    finding = f"The gates of {seeds}, a point for each."
    return Plot("gates", partial(gates_by_seed, bar=bar), table, finding, key, NARROW)


def _gate_scores(view: View, *, named: bool) -> pd.DataFrame:
    """A row per seed and gate: the claims' scores, or else the audit's."""
    if view.claims:
        rows = view.tables["evidence"]
        both = rows["measure"].isin([f"{gate}_both" for gate in GATES])
        rows = rows[both & (rows["reading"] == DEFAULT)]
        # No chance level applies, since attention must move too.
        gates, values, chance = rows["measure"].str.removesuffix("_both"), rows["value"], math.nan
    else:
        rows = view.tables["audit"].query("measure != 'accuracy'")
        values = headline_scores(rows)["value"]
        gates, chance = rows["measure"], rows["constant"]
    gates = gates.map(words) + (f", {view.label}" if named else "")
    perfect = rows["seed"].map(view.accuracy) == 1
    rows = rows[["setting", "seed"]].assign(gate=gates, value=values)
    return rows.astype({"value": float}).assign(perfect=perfect, chance=chance)
