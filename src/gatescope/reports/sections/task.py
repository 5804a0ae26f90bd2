"""The task, as in the paper's Fig. 2, and how a patch tests it, as in Fig. 1."""

from collections.abc import Iterator

import pandas as pd

from gatescope.reports.blocks import Block, Plot, Text, section
from gatescope.reports.examples import marker_examples, outline, strip
from gatescope.reports.figures.diagrams import figure1, figure2
from gatescope.reports.measures import marker_scores
from gatescope.reports.phrases import listing, percent, words
from gatescope.reports.view import View

_MOST_SENDERS = 4
_STRATEGIES = {
    "majority": "chance (the commonest answer)",
    "store heuristic": "the store heuristic (same, if the register ever held the symbol)",
}


@section("task", "The task", in_paper="Fig. 2")
def task(view: View) -> Iterator[Block]:
    if view.task is None:
        yield Text(unknown(view))
        return
    yield Text(outline(view.task))
    key = (
        "The model gets only the tokens before an answer. Under them is the task's hidden memory "
        "as each trial begins. The slot that it reads decides the answer; a write (an arrow) comes "
        "after."
    )
    yield Plot("task", figure2, view.story, _scores(view), key, strip=strip(view.story, view.task))


def unknown(view: View) -> str:
    return (
        f"The task, {view.described['task']['name']}, is not one of gatescope's. To draw it "
        "and to explore its models, run “gatescope report” with --task FILE.py:CLASS."
    )


def _scores(view: View) -> str:
    """What the simple strategies score, and the best seed."""
    scores = {}
    if (table := view.tables.get("baselines")) is not None:
        for row in table[table["measure"].str.endswith("_accuracy")].itertuples():
            name = row.measure.removesuffix("_accuracy").replace("-", " ")
            scores[_STRATEGIES.get(name, f"the {name}")] = percent(row.value)
    if len(view.accuracy):
        scores["the best seed"] = percent(view.accuracy.max())
    if not scores:
        return "No seed was scored on this task."
    (first, score), *others = scores.items()
    return f"On test, {listing([f'{first} scores {score}', *map(' '.join, others)])}."


@section("patching", "How a patch works", in_paper="Fig. 1")
def patching(view: View) -> Iterator[Block]:
    """Fig. 1, with the task's first marker as its example."""
    scores = marker_scores(view.tables).droplevel("setting")
    if view.task is None or view.featured not in scores.index:
        return
    scored, examples = scores.loc[view.featured].dropna(), marker_examples(view.task)
    name = next((name for name in examples if name in scored), None)
    if name is None:
        return
    example, marker, width = examples[name], view.task.markers()[name], view.task.width
    edited = next(i for i, token in enumerate(example.clean) if token != example.corrupt[i])
    trial = slice(edited - edited % width, edited - edited % width + width)
    senders, receiver = _sites(view, marker.gate)
    table = pd.DataFrame(
        {
            "run": ["clean", "corrupt", "patched"],
            "trial": [" ".join(s[trial]) for s in (example.clean, example.corrupt, example.clean)],
            "answer": [example.clean_answer, example.corrupt_answer, example.corrupt_answer],
            "share": [None, None, scored[name]],
            "senders": "; ".join(senders),
            "receiver": receiver,
            "seed": view.featured,
        }
    )
    finding = (
        f"With this patch, which tests {words(name)}, seed {view.featured} gives the corrupt "
        f"sequence's answer {percent(scored[name], 0)} of the time on test."
    )
    key = (
        "The tokens and answers are one pair's. Only the thick arrows bring anything from "
        f"the corrupt run, and only at the positions of the role “{marker.at}”. All that comes "
        "after them is computed again. Changes to each answer count equally."
    )
    yield Text(
        "To test whether one path carries a decision, run the model on a clean sequence and on a "
        "corrupt copy whose right answer differs. Then run the clean one again, with that path "
        "alone taken from the corrupt run. If the answer follows the copy, the path is a gate."
    )
    yield Plot("patching", figure1, table, finding, key)


def _sites(view: View, gate: str) -> tuple[list[str], str]:
    audit = view.of_featured("audit")
    receiver = "L1" if audit.empty else audit["receiver"].iloc[0]
    if not view.is_transformer:
        return ["its input"], f"{gate} gate"
    layer, heads = int(receiver[1:]), view.described["model"]["heads"]
    senders = [f"L{earlier}H{head}" for earlier in range(layer) for head in range(heads)]
    mlps = [f"MLP{earlier}" for earlier in range(layer) if view.described["model"].get("d_mlp")]
    if len(senders := senders + mlps) > _MOST_SENDERS:
        senders = [f"all heads{' and MLPs' if mlps else ''} before layer {layer}"]
    return senders or ["embedding"], f"layer {layer}'s {'keys' if gate == 'write' else 'queries'}"
