"""The top of the page: the question, and its answer in one sentence."""

from collections import Counter
from dataclasses import dataclass

from gatescope.paper.verdicts import NOT_REPLICATED, REPLICATED, UNTESTABLE
from gatescope.reports.phrases import count, listing, percent, sentence
from gatescope.reports.view import View, views
from gatescope.studies.measuring import REFUSED
from gatescope.studies.results import Results

_PAPER_QUESTION = (
    "Traylor et al. (2024) report that a tiny Transformer, trained on a working-memory task, "
    "learns to gate: its keys decide what is stored, and its queries what is read out. "
    "Does that hold in freshly trained models?"
)
_OWN_QUESTION = "Do networks trained on {} learn it, and do they hold things in memory by gating?"


@dataclass(frozen=True)
class Summary:
    question: str
    answer: str


def summarise(results: Results) -> Summary:
    settings = views(results)
    tasks = dict.fromkeys(str(each["task"]["name"]) for each in results.settings.values())
    own = _OWN_QUESTION.format(listing(tasks or ["this task"]))
    return Summary(_PAPER_QUESTION if results.claims else own, sentence(_answer(settings)))


def _answer(settings: list[View]) -> str:
    scores = [value for view in settings for value in view.accuracy]
    total = sum(len(view.runs) for view in settings)
    if not scores:
        return f"there is no answer, since no seed of the {total} gave a model"
    perfect = scores.count(1)
    clauses = [f"{perfect} of {count(total, 'seed')} scored 100% on test"]
    if not perfect:
        clauses[0] += f" (the best scored {percent(max(scores))})"
    if audited := [verdict for view in settings for verdict in view.audit_verdicts.values()]:
        clauses.append(f"{audited.count('gates') or 'none'} met the audit's bar for gating")
    if len(scores) < total:
        clauses.append(f"{total - len(scores)} failed")
    seeds = listing(clauses)
    lacks = (view.tables["unmeasured"] for view in settings if "unmeasured" in view.tables)
    if partial := [name for each in lacks for name in each["analysis"][each["outcome"] != REFUSED]]:
        seeds += f" (some results are missing from {listing(dict.fromkeys(partial))})"
    if len(settings) > 1:
        return f"over {len(settings)} settings, {seeds}{_replicated_range(settings)}"
    return f"{_tally(settings[0])}; {seeds}" if settings[0].claims else seeds


def _tally(view: View) -> str:
    found = Counter(claim["verdict"] for claim in view.claims)
    clauses = [f"{found[REPLICATED]} replicated"]
    clauses += [f"{found[NOT_REPLICATED]} did not"] * bool(found[NOT_REPLICATED])
    clauses += [f"{found[UNTESTABLE]} could not be tested"] * bool(found[UNTESTABLE])
    return f"of the paper's {len(view.claims)} claims, {listing(clauses)}"


def _replicated_range(settings: list[View]) -> str:
    judged = [view.claims for view in settings if view.claims]
    if not judged:
        return ""
    held = [sum(claim["verdict"] == REPLICATED for claim in claims) for claims in judged]
    between = str(held[0]) if min(held) == max(held) else f"{min(held)} to {max(held)}"
    return f"; where the paper's {len(judged[0])} claims were judged, {between} replicated"
