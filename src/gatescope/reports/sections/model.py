"""The featured model up close: its attention, Fig. 3, the explorer, and its audit."""

import math
from collections.abc import Callable, Iterator

import pandas as pd

from gatescope.analysis.gating.conclusion import GATES_FROM, PARTLY_FROM, headline_scores
from gatescope.reports.blocks import Block, Plot, Table, Text, badge, crossed, section
from gatescope.reports.explorer.packing import explorer, packed_size
from gatescope.reports.explorer.rules import BYTES_PER_CELL, MOST_CELLS
from gatescope.reports.explorer.seeds import MOST_SEEDS, chosen_seeds
from gatescope.reports.figures.grids import attention_by_role
from gatescope.reports.figures.patches import figure3
from gatescope.reports.phrases import count, estimates, fixed, heading, listing, marker, percent
from gatescope.reports.view import View
from gatescope.statistics import number
from gatescope.store.setting import Setting

RULES = {
    "gates": f"every marker is {GATES_FROM} or more",
    "partly gates": f"a marker reaches {PARTLY_FROM}, but not all reach {GATES_FROM}",
    "does not gate": f"no marker reaches {PARTLY_FROM}",
    "inconclusive": "it closes less than half the gap between the best baseline and 100%, or a "
    "marker that would decide has no score",
}
NARROW_ONLY = (
    "This audit made the narrow patches alone, which miss a gate that lies in other tokens: "
    "run the study again to add the whole gates."
)
_ROLES = {"target": "the trial being answered", "stored": "the stored trial"}
_ALONE = "“gatescope explore MODEL” writes a page for any one model."
# What each constructed model was built to do, and so the verdict that is right.
_TRUTHS = {
    "gating": ("Built to gate as the paper says", "gates"),
    "later-keys": ("Built to keep a store in the next trial's keys", "gates"),
    "values": ("Built to gate its input by values, and not by keys", "partly gates"),
    "store-heuristic": ("Built to follow the store heuristic", "inconclusive"),
    "untrained": ("Untrained", "inconclusive"),
    "constant": ("A constant answer", "inconclusive"),
}


@section("featured", "Which seed")
def which(view: View) -> Iterator[Block]:
    if view.claims:
        yield Text(view.why_featured)


@section("attention", "Where attention goes", needs="attention", featured=True)
def attention(view: View, table: pd.DataFrame) -> Iterator[Block]:
    if table["value"].isna().all():
        return
    best = table.dropna(subset="value").sort_values("value").groupby("role").last()
    clauses = [
        f"{best.loc[role, 'head']} attends most to {name} ({percent(best.loc[role, 'value'], 0)})"
        for role, name in _ROLES.items()
        if role in best.index
    ]
    finding = f"Of seed {view.featured}'s heads, {listing(clauses or ['these were measured'])}."
    yield Text(
        "A Transformer has no memory but its context. To answer, it must find the stored trial: "
        "the last one that wrote to the slot being asked about."
    )
    key = (
        "Each cell is a head's mean share of attention on test, from the token at which the answer "
        "is read, summed over a trial's tokens. Roles overlap (the stored trial is an earlier "
        "write), so a row need not sum to 1."
    )
    yield Plot("attention", attention_by_role, table, finding, key)


@section("patches", "Patching one sequence (Fig. 3)", needs="figure3", featured=True)
def patches(view: View, table: pd.DataFrame) -> Iterator[Block]:
    rows = table.drop_duplicates("row")
    differing = list(rows.loc[rows["prediction"] != rows["paper"], "row"])
    finding = f"Seed {view.featured} answers as the paper's model does in "
    if differing:
        named = f"{'row' if len(differing) == 1 else 'rows'} {listing(differing)}"
        finding += f"{len(rows) - len(differing)} of {len(rows)} rows, and differs in {named}."
    else:
        finding += f"all {len(rows)} rows."
    yield Text(
        "If keys gate what is stored and queries what is read, then patching them should move "
        "attention, and the answer with it."
    )
    key = (
        "Tokens are shaded by the attention that layer 1 pays them from the last symbol, averaged "
        "over heads. The model always reads row a's sequence: an edit reaches it only through the "
        "underlined keys or query, sent by layer 0. This is one sequence; the verdicts use the "
        "whole test split."
    )
    yield Plot("figure3", figure3, table, finding, key)


@section("explorer", "Try it live")
def live(view: View) -> Iterator[Block]:
    """The explorer, with as many of the setting's models as fit."""
    if not (view.is_transformer and view.task and view.shelf and len(view.accuracy)):
        return
    setting = Setting.saved(view.described, view.task)
    if reason := setting.architecture.unlike_plain():
        yield Text(f"The explorer runs only the paper's kind of Transformer, and {reason}.")
        return
    size = packed_size(sum(map(math.prod, setting.architecture.shapes(view.task).values())))
    cells = min(MOST_CELLS, view.shelf.room // 5 // BYTES_PER_CELL)
    room = (view.shelf.room - cells * BYTES_PER_CELL) // size
    if not room:
        yield Text(f"A model takes {size / 1e6:.1f} MB: too much for this report. {_ALONE}")
        return
    if not (seeds := chosen_seeds(view, view.shelf, setting, room)):
        return
    notes = []
    if len(seeds) < len(view.accuracy):
        capped = len(seeds) >= min(room, MOST_SEEDS)
        why = f"don't fit in one page. {_ALONE}" if capped else "were not kept."
        held = f"{len(seeds)} of {count(len(view.accuracy), 'seed')}"
        notes.append(f"The explorer holds {held}: the others' models {why}")
    if failed := [str(seed) for seed in view.runs.query("status == 'failed'")["seed"]]:
        named = f"{'seed' if len(failed) == 1 else 'seeds'} {listing(failed)}"
        notes.append(f"Training failed in {named}, which the explorer leaves out.")
    model = setting.spec(0).model(seeds[0].frames[-1].weights)
    shape = view.described["model"]
    why = f" {view.why_featured}" if seeds[0].id == str(view.typical) else ""
    yield Text(
        f"Each seed's model, an attention-only Transformer with {count(shape['layers'], 'layer')} "
        f"of {count(shape['heads'], 'head')}, runs in this page. Change a token and watch "
        "attention move, or patch one path from a corrupt copy and see whether the answer "
        f"follows.{why}"
    )
    yield explorer(model, seeds, view.shelf.folder, "in this report's folder", notes, cells)


@section("audit", "Audit", needs="audit", featured=True)
def audit(view: View, table: pd.DataFrame) -> Iterator[Block]:
    if view.claims:
        yield Text(
            f"The audit asks only that the answer flips, in {GATES_FROM:.0%} of pairs. The paper's "
            "claims ask more: attention must move too, and more often. So a seed can gate here and "
            "fail a claim."
        )
    first = table.iloc[0]
    if pd.isna(conclusion := first.get("conclusion")):
        conclusion = f"The verdict is “{first.verdict}”: {RULES[first.verdict]}. {NARROW_ONLY}"
    yield Text(f"This is seed {view.featured}, over the whole test split. {conclusion}")
    scored = headline_scores(table)
    yield Table.of(
        ("Measure", map(heading, table["measure"])),
        ("Score", estimates(scored, marker)),
        ("Chance", map(number, table["constant"])),
        ("Trials or pairs", table["n"]),
        note="Chance is what one fixed answer scores.",
    )
    receiver = first["receiver"] if view.is_transformer else "one gate"

    def of_markers(values: pd.Series, show: Callable[[float], str] = marker) -> pd.Series:
        return values.map(show).where(table["measure"] != "accuracy", "")

    note = f"The narrow patch goes into {receiver} at the marker's own tokens. "
    patches = [("Narrow patch", of_markers(table.get("balanced", table["value"])))]
    if "whole" in table:
        patches.append(("Whole gate", of_markers(table["whole"])))
        note += "The whole gate's goes in at every token, and the score is the better of the two. "
    yield Table.of(
        ("Measure", map(heading, table["measure"])),
        *patches,
        ("Untrained model", map(number, table["untrained"])),
        ("Log odds", map(fixed, table["logit_diff"])),
        ("After the narrow patch", of_markers(table["patched_logit_diff"], fixed)),
        note=f"{note}The log odds are of the wanted answer, and the untrained model has the same "
        "architecture with fresh weights.",
        fold="The patches behind each score",
    )


@section("calibration", "Can the audit be trusted?", needs="calibration")
def calibration(_: View, table: pd.DataFrame) -> Iterator[Block]:
    verdicts = table.groupby("model", sort=False)["verdict"].first()
    right = sum(verdict == _TRUTHS[name][1] for name, verdict in verdicts.items())
    yield Text(
        f"On this task the audit's verdict is right for {right} of {len(verdicts)} models whose "
        "mechanisms are known."
    )
    models, scores = [_TRUTHS[name][0] for name in table["model"]], headline_scores(table)["value"]
    yield Table.of(
        *crossed("Model", models, map(heading, table["measure"]), map(marker, scores)),
        ("Verdict", map(badge, verdicts)),
        note="No model here was trained: their weights are written down, or random.",
        style="numbers wordy",
    )
