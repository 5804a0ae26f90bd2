"""How a patch works, as in the paper's Fig. 1, with the task's first marker as the example."""

from functools import partial

import pandas as pd

from gatescope.reports import figures
from gatescope.reports.blocks import Plot, Section
from gatescope.reports.examples import marker_examples
from gatescope.reports.measures import marker_scores
from gatescope.reports.phrases import percent, words
from gatescope.reports.view import View

_LEAD = (
    "To test whether one path carries a decision, run the model on a clean sequence and on a "
    "corrupt copy whose right answer differs. Then run the clean one again, with that path alone "
    "taken from the corrupt run. If the answer follows the copy, the path is a gate."
)
_MOST_SENDERS = 4


def section(view: View) -> Section | None:
    scores = marker_scores(view.tables).droplevel("setting")
    if view.task is None or view.featured not in scores.index:
        return None
    scored, examples = scores.loc[view.featured].dropna(), marker_examples(view.task)
    name = next((name for name in examples if name in scored), None)
    if name is None:
        return None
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
        "after the receiver is computed again. Each direction of flip counts equally."
    )
    plot = Plot.of("patching", partial(figures.figure1, table), table, finding, key)
    return Section("patching", "How a patch works" + " (Fig. 1)" * bool(view.claims), [plot], _LEAD)


def _sites(view: View, gate: str) -> tuple[list[str], str]:
    audit = view.of_featured("audit")
    receiver = "L1" if audit.empty else audit["receiver"].iloc[0]
    if not view.is_transformer:
        return ["the sender"], f"{gate} gate"
    layer, heads = int(receiver[1:]), view.described["model"]["heads"]
    senders = [f"L{earlier}H{head}" for earlier in range(layer) for head in range(heads)]
    mlps = [f"MLP{earlier}" for earlier in range(layer) if view.described["model"].get("d_mlp")]
    if len(senders := senders + mlps) > _MOST_SENDERS:
        senders = [f"all heads{' and MLPs' * bool(mlps)} before layer {layer}"]
    return senders or ["embedding"], f"layer {layer}'s {'keys' if gate == 'write' else 'queries'}"
