"""What the models do instead, where one of the paper's claims fails."""

from functools import partial

import pandas as pd

from gatescope.reports import figures
from gatescope.reports.blocks import Block, Plot, Row, Section, Table
from gatescope.reports.measures import marker_scores
from gatescope.reports.phrases import estimate, percent
from gatescope.reports.view import View
from gatescope.statistics import number
from gatescope.statistics.seeds import UNIT, seed_mean

_LEAD = (
    "A narrow patch can fail in a model that does gate, if the gate is spread more widely. These "
    "wider patches were designed after seeing which claims fail: they explain the verdicts, and "
    "don't test the paper."
)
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
        "output_gating_whole_trial": "into all of its trial, with embed",
    },
    "A new symbol is read out (row f)": {
        "row_f_keys_layer0": "into its trial's keys (the paper)",
        "row_f_keys_both": "into those keys, with embed",
        "row_f_values_both": "into its values, with embed",
        "row_f_keys_and_values": "into its keys and values, with embed",
        "row_f_everywhere": "into all keys and values, with embed",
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
    "symbol_flips_both": "… from embed too",
    "errors_on_last_trial": "Errors that fall on the last trial",
}
_KEY = (
    "Each point is a seed, measured on test. Layer 0 sends every patch, and layer 1 receives it; "
    "“with embed”, the embedding sends too."
)


def section(view: View) -> Section | None:
    table = view.tables.get("alternatives")
    if table is None:
        return None
    narrow = marker_scores(view.tables).reset_index()
    narrow = narrow.melt(["setting", "seed"], var_name="measure")
    labels = pd.DataFrame(
        {"group": group, "level": label, "measure": measure}
        for group, patches in _PATCHES.items()
        for measure, label in patches.items()
    )
    patches = labels.merge(pd.concat([narrow, table]) if len(narrow) else table, on="measure")
    blocks: list[Block] = []
    if patches["value"].notna().any():
        axis = "how often the answer follows the edit"
        draw = partial(
            figures.scores_by_seed, patches, view.featured, axis, chance=view.marker_chance
        )
        blocks.append(Plot.of("alternatives", draw, patches, _finding(patches), _KEY))
    return Section("alternatives", "Wider patches", [*blocks, _others(view, table)], _LEAD)


def _finding(patches: pd.DataFrame) -> str:
    means = patches.groupby("measure")["value"].mean()
    narrow = means.get("input_gating")
    text = (
        "Averaged over seeds, turning a store into an ignore flips the answer "
        f"{percent(means['input_gating_all_keys'], 0)} of the time through the keys at "
        "every position"
    )
    if narrow is None:
        return f"{text}."
    return f"{text}, and {percent(narrow, 0)} through that trial's alone."


def _others(view: View, table: pd.DataFrame) -> Table:
    rows = []
    for measure, label in _OTHERS.items():
        found = table[table["measure"] == measure].dropna(subset="value")
        if len(found):
            own = found.loc[found["seed"] == view.featured, "value"].mean()
            over_seeds = seed_mean(found["value"].to_numpy(), UNIT)
            rows.append(Row([label, number(own), estimate(over_seeds), str(len(found))]))
    columns = ["Share", f"Seed {view.featured}", "Mean over seeds", "Seeds"]
    fold = "Where the rest of the attention goes, and what else the query knows"
    note = "The rows overlap, or count different trials, so they do not add up to 1."
    return Table(columns, rows, note, "numbers wordy", fold)
