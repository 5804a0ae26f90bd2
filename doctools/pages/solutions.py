"""The ways in which models solve the task, and where the paper's patches miss."""

from pathlib import Path

import pandas as pd

from doctools import markdown, predictions, seed_tables
from doctools.collect import RESULTS, ROOT
from doctools.seeds import by_seed, searches
from gatescope.analysis.gating.conclusion import GATES_FROM
from gatescope.findings.results import Results
from gatescope.reports.sections.solution import LABELS
from gatescope.statistics.seeds import seed_share
from gatescope.store.results import read_results

PAGE = ROOT / "docs/findings/solutions.md"

_FOLLOW_UPS = {
    "spill_patches": {
        "input_gating": "`store` to `ignore`, into the stored trial's keys",
        "input_gating_with_values": "and into its values too",
        "input_gating_all_keys": "into the keys at every position",
        "role_addressing": "another register, into the stored trial's keys",
        "role_addressing_all_keys": "into the keys at every position",
    },
    "spill_attention": {
        "layer0_own": "layer 0 on its own trial",
        "layer0_best_head": "its more local head alone",
        "layer1_stored": "layer 1 on the stored trial",
        "layer1_next": "on the trial after it",
        "ignore_after_store": "on an `ignore` just after the stored trial",
        "ignore_elsewhere": "on all other `ignore` trials",
    },
    "output": {
        "output_gating": "the answer flips",
        "output_gating_moves": "attention moves",
        "output_gating_whole_trial": "the answer flips, patching all of the target trial",
        "output_gating_last": "the answer flips, on the last trial",
    },
    "content": {
        "row_f_keys_layer0": "layer 0 into the trial's keys (the claim)",
        "row_f_keys_both": "`embed` too",
        "row_f_values_both": "both into its values alone",
        "row_f_keys_and_values": "both into its keys and values",
        "row_f_everywhere": "both into all keys and values",
    },
    "own_tokens": {
        "own_when_store": "layer 1 on the target, if it is a `store`",
        "own_when_ignore": "if it is an `ignore`",
        "instruction_stays": "the answer stays after an edit of the instruction",
        "symbol_flips_layer0": "a new symbol in the query flips it, sent by layer 0",
        "symbol_flips_both": "sent by `embed` too",
    },
}


def drawn() -> dict[Path, str]:
    names = "pool", "paper-pool", "paper", "dose", "no-answers"
    studies = {name: read_results(RESULTS / name) for name in names}
    seeds = {name: by_seed(results) for name, results in studies.items()}
    pooled = {name: seeds[name] for name in ("pool", "paper-pool", "dose")}
    readings = {name: studies[name] for name in ("pool", "paper")}
    tests = {
        "creeping_predictions": predictions.of_creeping(pooled),
        "answers_predictions": predictions.of_hidden_answers(seeds["no-answers"], seeds["dose"]),
    }
    texts = {
        "whole_gates": _whole_gates(seeds["dose"], readings),
        "answers": _answers_table(seeds["no-answers"], seeds["dose"]),
        "kinds": _kinds(pd.concat([seeds["pool"], seeds["paper-pool"]])),
        **{name: predictions.tabled(each) for name, each in tests.items()},
        **{name: seed_tables.follow_up(readings, rows) for name, rows in _FOLLOW_UPS.items()},
    }
    return {PAGE: markdown.fill(PAGE.read_text("utf-8"), texts.__getitem__)}


def _counted(flags: pd.Series) -> str:
    found = seed_share(flags.to_numpy())
    return predictions.counted(flags) + f" [{found.low:.0%}, {found.high:.0%}]" * bool(found.n)


def _answers_table(hidden: pd.DataFrame, dose: pd.DataFrame) -> str:
    def row(seeds: pd.DataFrame) -> list[str]:
        creeping = seeds[seeds["kind"] == "imperfect"]
        flags = seeds["perfect"], seeds.loc[seeds["perfect"], "passes"], searches(creeping)
        return list(map(_counted, flags))

    shown = dose[dose["pool"].isin(hidden["pool"])]
    return markdown.table(
        ["earlier answers", "perfect", "of those, pass", "search, of the other seeds that learn"],
        [["shown (`dose`)", *row(shown)], ["hidden", *row(hidden)]],
    )


def _whole_gates(dose: pd.DataFrame, studies: dict[str, Results]) -> str:
    perfect = dose[dose["perfect"]]
    rows = [
        [
            f"`dose`, pool of {pool}",
            _counted(among["passes"]),
            _counted(among["verdict"] == "gates"),
        ]
        for pool, among in perfect.groupby("pool")
    ]
    for name, results in studies.items():
        among = by_seed(results).query("perfect").set_index("seed")
        wide = results.tables["mechanism_instead"].query(
            "patch == 'with the embeddings as a sender'"
        )
        least = wide.groupby("seed")["success"].min()[among.index]
        rows.append([f"`{name}`", _counted(among["passes"]), _counted(least >= GATES_FROM)])
    return markdown.table(["perfect seeds of", "pass the narrow patches", "gate"], rows)


def _kinds(seeds: pd.DataFrame) -> str:
    kinds = dict(list(seeds.groupby("kind", observed=True)))
    return markdown.table(
        ["", *(f"{kind} ({len(among)})" for kind, among in kinds.items())],
        (
            [f"`{name}`: {label}", *(seed_tables.averaged(among[name]) for among in kinds.values())]
            for name, label in LABELS.items()
        ),
    )
