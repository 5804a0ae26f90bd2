"""What the models do where the paper's claims fail: wider patches, and which solution it is."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from gatescope.paper.solution import SEARCHES_FROM, solution_mean
from gatescope.reports.blocks import Block, Cell, Plot, Row, Table, Text, section
from gatescope.reports.figures.scores import scores_by_seed
from gatescope.reports.measures import marker_scores
from gatescope.reports.phrases import count, estimate, mean, percent, proportion
from gatescope.reports.view import View
from gatescope.statistics import number

_PATCHES = {
    "Store becomes ignore": {
        "input_gating": "into the stored trial's keys (the paper)",
        "input_gating_with_values": "into its keys and values",
        "input_gating_all_keys": "into the keys at every position",
    },
    "The store changes register": {
        "role_addressing": "into the stored trial's keys (the paper)",
        "role_addressing_with_values": "into its keys and values",
        "role_addressing_all_keys": "into the keys at every position",
    },
    "The target changes register": {
        "output_gating": "into its query (the paper)",
        "output_gating_whole_trial": "into all of its trial, with the embedding",
    },
    "A new symbol is read out (row f)": {
        "row_f_keys_layer0": "into its trial's keys (the paper)",
        "row_f_keys_both": "into those keys, with the embedding",
        "row_f_values_both": "into its values, with the embedding",
        "row_f_keys_and_values": "into its keys and values, with the embedding",
        "row_f_everywhere": "into all keys and values, with the embedding",
    },
}
_OTHERS = {
    "layer0_best_head": "Attention of layer 0's most local head on its own trial",
    "layer0_previous": "Layer 0's attention on the trial before",
    "layer1_next": "Layer 1's attention on the trial after the stored one",
    "layer1_own": "… on the target",
    "own_when_store": "… on the target, if it is a store",
    "own_when_ignore": "… on the target, if it is an ignore",
    "layer1_opening": "… on other opening trials",
    "layer1_rest": "… on the remaining earlier trials",
    "ignore_after_store": "… on an ignore just after the stored trial",
    "ignore_elsewhere": "… on all other ignore trials",
    "output_gating_last": "The query patch flips the answer, on the last trial",
    "output_gating_before_last": "… on earlier trials",
    "instruction_stays": "The answer stays when the query gets another instruction",
    "symbol_flips_layer0": "It flips when the query gets another symbol from layer 0",
    "symbol_flips_both": "… from the embedding too",
    "errors_on_last_trial": "Errors that fall on the last trial",
}
LABELS = {
    "spill": "of the key patches that can work, the share that must reach past the stored trial",
    "spill_reach": "tokens by which those must reach past it",
    "symbol_matched": "share of the stored symbol's effect that goes straight to layer 1's keys",
    "symbol_read": "share that goes straight to layer 1's values",
    "symbol_copied": "share that layer 0 copies onward",
    "symbol_searched": "share that steers layer 0's attention",
    "symbol_split": "how far the heads divide the symbols, from 0 to 0.5",
    "accuracy_without_answers": "accuracy when the earlier answers are shuffled",
    "errors_recur": "share of errors that recur when the symbols are renamed",
}
_WITH_MLPS = {"symbol_transformed": "share of the stored symbol's effect that goes to the MLPs"}


@section("alternatives", "Wider patches", needs="alternatives")
def alternatives(view: View, table: pd.DataFrame) -> Iterator[Block]:
    yield Text(
        "A patch of one trial can fail in a model that does gate, if the gate reaches further. "
        "These wider patches were designed after seeing which claims fail: they explain the "
        "verdicts, and don't test the paper."
    )
    narrow = marker_scores(view.tables).reset_index()
    narrow = narrow.melt(["setting", "seed"], var_name="measure")
    labels = pd.DataFrame(
        {"group": group, "level": label, "measure": measure}
        for group, patches in _PATCHES.items()
        for measure, label in patches.items()
    )
    patches = labels.merge(pd.concat([narrow, table]) if len(narrow) else table, on="measure")
    if patches["value"].notna().any():
        axis = "how often the answer follows the edit"
        draw = partial(scores_by_seed, featured=view.featured, axis=axis, chance=view.marker_chance)
        key = (
            "Each point is a seed, measured on test. Every patch goes from layer 0 into layer 1. "
            "The embedding is the tokens as they enter the model, before any layer."
        )
        yield Plot("alternatives", draw, patches, _finding(patches), key)
    rows = []
    for measure, label in _OTHERS.items():
        values = table[table["measure"] == measure].set_index("seed")["value"].dropna()
        if len(values):
            own = number(values.get(view.featured))
            rows.append(Row([label, own, mean(values), str(len(values))]))
    columns = ["Share", f"Seed {view.featured}", "Mean over seeds", "Seeds"]
    fold = "Where the rest of the attention goes, and what else the query knows"
    note = "The rows overlap, or count different trials, so they do not add up to 1."
    yield Table(columns, rows, note, "numbers wordy", fold)


def _finding(patches: pd.DataFrame) -> str:
    means = patches.groupby("measure")["value"].mean()
    text = (
        "Averaged over seeds, turning a store into an ignore flips the answer "
        f"{percent(means['input_gating_all_keys'], 0)} of the time through the keys at "
        "every position"
    )
    if "input_gating" in means:
        text += f", and {percent(means['input_gating'], 0)} through that trial's alone"
    return f"{text}."


@section("solution", "Which solution", needs="solution")
def solution(view: View, table: pd.DataFrame) -> Iterator[Block]:
    wide = table.pivot(index="seed", columns="measure", values="value")
    perfect = view.accuracy[wide.index] == 1
    others = ~perfect & view.runs.set_index("seed")["learnt"][wide.index].astype(bool)
    searches = wide["symbol_searched"] >= SEARCHES_FROM
    yield Text(
        "A model may pick the stored trial first and then compare symbols, as the paper's does. Or "
        "it may compare first: layer 0 searches for earlier trials that show the target's symbol."
    )
    yield Text(
        f"Layer 0 searches for the symbol in {searches[perfect].sum()} of "
        f"{count(perfect.sum(), 'perfect seed')}, and in {searches[others].sum()} of "
        f"{count(others.sum(), 'other')} that learnt: its attention carries {SEARCHES_FROM:.0%} "
        "or more of the stored symbol's effect."
    )
    labels = {name: label for name, label in (LABELS | _WITH_MLPS).items() if name in wide}

    def means(among: pd.Series) -> list[Cell]:
        return [estimate(solution_mean(wide.loc[among, name]), proportion) for name in labels]

    yield Table.of(
        ("Measure", [label[0].upper() + label[1:] for label in labels.values()]),
        (f"Seed {view.featured}", [proportion(wide[name].get(view.featured)) for name in labels]),
        ("Perfect seeds", means(perfect)),
        ("Others that learnt", means(others)),
        note="Means over the seeds in which a measure is defined, on test. Seeds that have not "
        "learnt the task are left out. Routes interact, so the shares of an effect need not add up "
        "to 1.",
        style="numbers wordy",
    )
