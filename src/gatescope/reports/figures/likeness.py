"""People against each model, history by history, and likeness through training."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from gatescope.people.likeness.candidates import MODEL, baseline_label
from gatescope.people.likeness.sample import ADDED, TOGETHER
from gatescope.reports.figures import style
from gatescope.reports.figures.style import INK, MUTED, WIDTH, styled

# What the people's axis shows, and what likeness is to.
_MEASURES = {
    "rt": ("people: % slower\nthan their mean", "reaction times"),
    "errors": ("people: errors, points\nabove their mean", "errors"),
}
_TRIALS = {
    "R same": ("reference, same", style.BLUE, "o"),
    "R different": ("reference, different", style.VERMILION, "o"),
    "C same": ("comparison, same", style.BLUE, "^"),
    "C different": ("comparison, different", style.VERMILION, "^"),
}
_OTHER_TRIALS = [(colour, marker) for marker in "o^sD" for colour in (style.BLUE, style.VERMILION)]
_LINES = (style.GREEN, "o"), (style.ORANGE, "s"), (style.PINK, "D"), (INK, "^"), (MUTED, "v")
_ACROSS, _MOST_MODELS = 5, 19


@styled()
def against_people(table: pd.DataFrame, models: pd.DataFrame, histories: pd.DataFrame) -> Figure:
    """A setting that has several epochs is drawn at the one where it adds most to the baselines."""
    measures = list(histories["measure"].unique())
    scores = table.merge(models[["model", "setting", "epoch"]], how="left")
    labels = _drawn(scores[scores["measure"] == measures[0] + ADDED])
    kinds = _kinds(histories["history"])
    across = min(len(labels), _ACROSS)
    down = -(-len(labels) // across) * len(measures)
    trains = scores.groupby("setting")["epoch"].nunique().max() > 1
    heights = [0.45 + 1.95 * down, *[2.7] * int(trains)]
    figure = Figure(
        figsize=(max(WIDTH * across / _ACROSS, 6.5), sum(heights)), layout="constrained"
    )
    top, *bottom = figure.subfigures(len(heights), height_ratios=heights, squeeze=False)[:, 0]
    grid = top.subplots(down, across, squeeze=False, sharey="row")
    values = scores.set_index(["model", "measure"])["value"]
    seeds = dict(zip(models["model"], models["seeds"], strict=True))
    for index, label in enumerate(labels):
        column = grid[index // across * len(measures) :, index % across]
        column[0].set_title(
            _title(label) + f"\nmean of {seeds.get(label)} seeds" * (seeds.get(label, 1) > 1)
        )
        for axes, measure in zip(column, measures, strict=False):
            rows = histories[(histories["model"] == label) & (histories["measure"] == measure)]
            _by_history(axes, rows, measure, values[label, measure], kinds)
            axes.set_ylabel(_MEASURES[measure][0] * (index % across == 0))
    for axes in grid.flat:
        axes.set_visible(axes.has_data())
    looks = dict.fromkeys(kinds.values())
    dots = [Line2D([], [], label=n, ls="", color=c, marker=m) for n, c, m in looks]
    place: style.Look = {"loc": "outside upper center", "handletextpad": 0, "columnspacing": 1}
    top.legend(handles=dots, ncols=4, title="A dot is a history, larger if it is common", **place)
    for part in bottom:
        _through_training(part, scores, measures)
    return figure


def fit_against_people(table: pd.DataFrame, histories: pd.DataFrame) -> Figure:
    """One fitted model, beside the baselines."""
    label = table["model"].iloc[:1]
    models = pd.DataFrame({"model": label, "setting": label, "epoch": np.nan, "seeds": 1})
    return against_people(table, models, histories)


def _kinds(histories: pd.Series) -> dict[str, tuple[str, str, str]]:
    """A name, a colour and a marker for each kind of present trial. Of very many, one for all."""
    kinds = sorted(set(histories.str.rpartition("> ")[2]))
    if set(kinds) <= _TRIALS.keys():
        return _TRIALS
    if len(kinds) > len(_OTHER_TRIALS):
        return dict.fromkeys(kinds, ("any trial", *_OTHER_TRIALS[0]))
    return {kind: (kind, *look) for kind, look in zip(kinds, _OTHER_TRIALS, strict=False)}


def _drawn(scores: pd.DataFrame) -> list[str]:
    """In the table's order, with the baselines last. Of very many, the best are drawn."""
    trained = scores[scores["kind"] == MODEL].sort_values("value", ascending=False, kind="stable")
    best = trained.drop_duplicates("setting").head(_MOST_MODELS).sort_index()
    return [*best["model"], baseline_label(TOGETHER)]


def _title(label: str) -> str:
    """A path breaks at its slashes."""
    return textwrap.fill(label.replace("/", "/ "), 22, max_lines=5).replace("/ ", "/")


def _by_history(
    axes: Axes,
    rows: pd.DataFrame,
    measure: str,
    value: float,
    kinds: dict[str, tuple[str, str, str]],
) -> None:
    scaled = (lambda x: 100 * np.expm1(x)) if measure == "rt" else (lambda x: 100 * x)
    has_margin = rows["margin"].notna().all()
    x, y = rows["margin"] if has_margin else scaled(rows["predicted"]), scaled(rows["people"])
    size = 3 + 22 * rows["n"] / rows["n"].max()
    for trial, (_, colour, marker) in kinds.items():
        of = rows["history"].str.endswith(f"> {trial}")
        axes.scatter(x[of], y[of], size[of], colour, marker=marker, alpha=0.6, linewidths=0)
    axes.margins(x=0.08, y=0.14)
    axes.set_xlabel("margin (SD), harder \N{RIGHTWARDS ARROW}" if has_margin else "predicted")
    axes.xaxis.set_inverted(has_margin)
    axes.text(0.04, 0.99, f"likeness {value:z.2f}", transform=axes.transAxes, va="top", fontsize=8)


def _through_training(part: SubFigure, scores: pd.DataFrame, measures: list[str]) -> None:
    epochs = sorted(scores["epoch"].dropna().unique())
    row = part.subplots(1, len(measures), squeeze=False)[0]
    for axes, measure in zip(row, measures, strict=True):
        rows = scores[scores["measure"] == measure]
        settings = rows.dropna(subset="epoch").groupby("setting", sort=False)
        for index, (name, points) in enumerate(settings):
            colour, marker = _LINES[index % len(_LINES)]
            x = np.searchsorted(epochs, points["epoch"]) + 0.3 * (index / len(settings) - 0.4)
            line = ("-", "--", ":")[index // len(_LINES) % 3]
            look: style.Look = {"color": colour, "linewidth": 1}
            axes.plot(x, points["value"], ls=line, marker=marker, ms=4, label=name, **look)
            axes.vlines(x, points["low"], points["high"], **look)
        together = rows.loc[rows["model"] == baseline_label(TOGETHER), "value"].item()
        axes.axhline(rows["ceiling"].iloc[0], color=MUTED, lw=1, ls=":", label="noise ceiling")
        axes.axhline(together, color=MUTED, lw=1, ls="--", label="all three baselines")
        axes.axhline(0, color=MUTED, lw=0.6)
        axes.set_xticks(range(len(epochs)), [f"{epoch:g}" for epoch in epochs])
        axes.set(xlabel="epochs of training", ylabel=f"likeness to {_MEASURES[measure][1]}")
    lines = row[0].get_lines()
    named = [line for line in lines if line is not lines[-1]]
    part.legend(named, [line.get_label() for line in named], loc="outside right center")
