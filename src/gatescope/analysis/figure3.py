"""The six rows of the paper's Fig. 3."""

import pandas as pd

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


def figure3(model: Subject) -> pd.DataFrame:
    """A row per row of the figure and token. Empty if the task can't hold the paper's sequence."""
    task = model.task
    if not isinstance(task, ReferenceBack) or task.symbols < 3 or task.length < 4:
        return pd.DataFrame()
    symbols = task.fields["symbol"]
    names = symbols if len(symbols) >= 6 else ("",) * 3 + symbols[:3]
    clean = _CLEAN.format(*names).replace("diff", task.fields["answer"][-1]).split()
    table = []
    for row, (edits, keys, queries, expected) in _ROWS.items():
        corrupt = [edits.get(index, token).format(*names) for index, token in enumerate(clean)]
        pairs = Pairs(task.parse(" ".join(clean)), task.parse(" ".join(corrupt)))
        paths = Path(("L0",), ("L1.k",), keys), Path(("L0",), ("L1.q",), queries)
        readout = run_jobs(model, [Job.patching(model, pairs, *paths)], attention=True)[0]
        layer1 = readout.attention[0, len(model.heads()) // 2 :].mean(0)
        table += [
            {
                "row": row,
                "position": index,
                "clean": clean[index],
                "corrupt": corrupt[index],
                "patched": "keys" if index in keys else "queries" if index in queries else "",
                "attention": float(layer1[index]),
                "prediction": task.words(readout.prediction)[0],
                "logit_diff": float(readout.logit_diff[0]),
                "paper": expected,
            }
            for index in range(len(clean))
        ]
    return pd.DataFrame(table)
