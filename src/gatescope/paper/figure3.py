"""The six rows of the paper's Fig. 3."""

import numpy as np
import pandas as pd

from gatescope.analysis.gating.markers import best_receiver
from gatescope.models import Subject
from gatescope.patching import Job, Path, run_jobs
from gatescope.tasks import Pairs, ReferenceBack

_CLEAN = "store Reg0 {5} diff store Reg1 {3} diff store Reg1 {4} diff ignore Reg1 {4}"
# Per row: the edits by token index, the positions whose keys and queries are patched, and what
# the paper's model answers.
_ROWS: dict[str, tuple[dict[int, str], range, range, str]] = {
    "a": ({}, range(0), range(0), "same"),
    "b": ({8: "ignore"}, range(8, 12), range(0), "diff"),
    "c": ({9: "Reg0"}, range(8, 12), range(0), "diff"),
    "d": ({5: "Reg0"}, range(4, 8), range(0), "same"),
    "e": ({13: "Reg0"}, range(0), range(14, 15), "diff"),
    "f": ({13: "Reg0", 2: "{4}"}, range(4), range(14, 15), "same"),
}


def figure3(model: Subject, *, with_embed: bool = False) -> pd.DataFrame:
    """A row per row of the figure and token. Empty if the task can't hold the paper's sequence.

    The patches go to the gates that the audit tests. `attention` is that of their heads, if any.
    """
    if not isinstance(task := model.task, ReferenceBack) or task.separate_symbols:
        return pd.DataFrame()
    if task.registers < 2 or task.symbols < 3 or task.length < 4:
        return pd.DataFrame()
    layer = best_receiver(model)
    routes = [model.gates()[layer][gate] for gate in ("write", "read")]
    heads = [index for index, head in enumerate(model.heads()) if head.startswith(f"{layer}H")]
    written, read = ("keys", "queries") if heads else ("write gate", "read gate")
    symbols = task.fields["symbol"]
    names = symbols if len(symbols) >= 6 else ("",) * 3 + symbols[:3]
    clean = _CLEAN.format(*names).replace("diff", task.fields["answer"][-1]).split()
    table = []
    for row, (edits, keys, queries, expected) in _ROWS.items():
        corrupt = [edits.get(index, token).format(*names) for index, token in enumerate(clean)]
        pairs = Pairs(task.parse(" ".join(clean)), task.parse(" ".join(corrupt)))
        paths = [
            Path(("embed",) * with_embed + route.senders, route.receivers, at)
            for route, at in zip(routes, (keys, queries), strict=True)
        ]
        readout = run_jobs(model, [Job.patching(model, pairs, *paths)], attention=bool(heads))[0]
        attention = readout.attention[0, heads].mean(0) if heads else np.full(len(clean), np.nan)
        table += [
            {
                "row": row,
                "position": index,
                "clean": clean[index],
                "corrupt": corrupt[index],
                "patched": written if index in keys else read if index in queries else "",
                "attention": float(attention[index]),
                "prediction": task.words(readout.prediction)[0],
                "logit_diff": float(readout.logit_diff[0]),
                "paper": expected,
            }
            for index in range(len(clean))
        ]
    return pd.DataFrame(table)
