"""Draws the README's picture: the shipped model `replica`, with each gate tampered with in turn.

python examples/gates.py gates.svg
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import gatescope as gs

TRIALS = "store Reg0 Sym5 diff", "store Reg1 Sym3 diff", "store Reg1 Sym4 diff", "ignore Reg1 Sym4"
# A row's label, the trial that is edited, its new text, and the receiver and place that get it.
PATCHES = (
    ('Input gate: trial 3\'s keys get "ignore"', 2, "ignore Reg1 Sym4 diff", "L1.k", "stored"),
    ('Output gate: the query gets "Reg0"', 3, "ignore Reg0 Sym4", "L1.q", "target.symbol"),
)


def outcomes() -> dict[str, tuple[np.ndarray, str]]:
    """For each row, layer 1's share of attention on each trial, and the model's answer."""
    model, rows = gs.load("replica"), {}
    for label, trial, edited, receiver, at in PATCHES:
        corrupt = [*TRIALS[:trial], edited, *TRIALS[trial + 1 :]]
        pair = model.task.pair(" ".join(TRIALS), " ".join(corrupt))
        found = gs.patch(model, pair, "L0", receiver, at, attention=True).iloc[0]
        for name, run in ("The model as it is", "clean"), (label, "patched"):
            heads = found[f"{run}_attention"]
            by_token = (heads["L1H0"] + heads["L1H1"]) / 2
            rows[name] = np.add.reduceat(by_token, [0, 4, 8, 12]), found[f"{run}_prediction"]
    return rows


def picture() -> Figure:
    rows = outcomes()
    shares = np.array([attention for attention, _ in rows.values()])
    figure = Figure(figsize=(9, 1.25), layout="constrained")
    axes = figure.subplots()
    axes.pcolor(shares, cmap="Purples", vmin=0, vmax=1, edgecolor="white", lw=3)
    centred = {"ha": "center", "va": "center", "size": 10}
    for (row, trial), share in np.ndenumerate(shares):
        colour = "white" if share > 0.7 else "black"
        axes.text(trial + 0.5, row + 0.5, f"{share:.0%}", color=colour, **centred)
    for row, (_, answer) in enumerate(rows.values()):
        axes.text(4.3, row + 0.5, answer, weight="bold", **centred)
    shown = [f"attention on trial {n}\n{' '.join(t.split()[:3])}" for n, t in enumerate(TRIALS, 1)]
    axes.set_xticks([0.5, 1.5, 2.5, 3.5, 4.3], [*shown, "its answer\nto trial 4"], size=9)
    axes.set_yticks(np.arange(len(rows)) + 0.5, list(rows), size=10)
    axes.set(xlim=(0, 4.6), ylim=(len(rows), 0), frame_on=False)
    axes.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


if __name__ == "__main__":
    picture().savefig(sys.argv[1] if sys.argv[1:] else "gates.svg")
