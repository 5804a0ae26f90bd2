"""Follow-up experiments: what a model does instead, where one of the paper's claims fails."""

from dataclasses import replace

import numpy as np
import pandas as pd

from gatescope.analysis.gating.attention import trial_groups
from gatescope.models import Subject
from gatescope.paper.evidence import Evidence, Experiments
from gatescope.paper.readings import Reading
from gatescope.patching import Path
from gatescope.statistics import as_table, mean, share
from gatescope.tasks import Edit, Trials
from gatescope.tasks.machine import NOTHING

_LAYER0, _BOTH = ("L0",), ("embed", "L0")


def alternatives(model: Subject, trials: Trials) -> pd.DataFrame:
    lab = Experiments(model, trials, Reading())
    found = _attention(lab) | _wider_patches(lab) | _content(lab) | _own_tokens(lab)
    wrong, last = lab.clean.prediction != trials.answer, trials.trial == trials.task.length - 1
    return as_table(found | {"errors_on_last_trial": share(last[wrong], trials.sequence[wrong])})


def _attention(lab: Experiments) -> Evidence:
    """Where the rest of each layer's attention goes. The groups of a layer don't overlap."""
    trials, groups, sequence = lab.trials, trial_groups(lab.trials), lab.trials.sequence
    layer0, layer1 = lab.shares(lab.clean, lab.layer0), lab.shares(lab.clean, lab.layer1)
    opening = trials.outcomes.answers[sequence] == NOTHING
    next_trial = np.roll(groups["stored"], 1, axis=1)
    left, found = trials.earlier() & ~groups["stored"], {}
    for name, mask in ("opening", opening), ("next", next_trial), ("rest", left):
        found[f"layer1_{name}"] = mean(layer1.on(left & mask), sequence)
        left = left & ~mask
    own = layer1.on(groups["target"])
    storing = trials.outcomes.writes[sequence, trials.trial] != NOTHING
    ignores = groups["earlier non-writes"]
    return found | {
        "layer1_own": mean(own, sequence),
        "own_when_store": mean(own[storing], sequence[storing]),
        "own_when_ignore": mean(own[~storing], sequence[~storing]),
        "layer0_previous": mean(layer0.on(groups["previous"]), sequence),
        "layer0_best_head": max(mean(h, sequence) for h in layer0.heads_on(groups["target"]).T),
        "ignore_after_store": mean(layer1.on(ignores & next_trial), sequence),
        "ignore_elsewhere": mean(layer1.on(ignores & ~next_trial), sequence),
    }


def _wider_patches(lab: Experiments) -> Evidence:
    """Does an edit also act through later tokens' keys, or through values?"""
    of_store = {
        "all_keys": Path(_LAYER0, ("L1.k",), "all"),
        "with_values": Path(_LAYER0, ("L1.k", "L1.v"), "stored"),
    }
    of_target = {"whole_trial": Path(_BOTH, ("L1.q", "L1.k", "L1.v"), "target")}
    wider = {"input_gating": of_store, "role_addressing": of_store, "output_gating": of_target}
    found = {}
    for name, paths in wider.items():
        for label, path in paths.items():
            effect = lab.effect(lab.marker_pairs(name), path)
            found[f"{name}_{label}"] = effect.score(effect.flips)
    effect = lab.effect(lab.marker_pairs("output_gating"), lab.reading.queries())
    last = effect.pairs.clean.trial == lab.model.task.length - 1
    found["output_gating_last"] = effect.score(effect.flips, last)
    found["output_gating_before_last"] = effect.score(effect.flips, ~last)
    return found


def _content(lab: Experiments) -> Evidence:
    """By which path does a new symbol reach the answer, in row f?

    Row e must say `diff` too, or else a model that always says `same` would pass.
    """
    moved, pairs = lab.content_pairs()
    row_e = lab.effect(moved, lab.reading.queries()).flips
    paths = {
        "keys_layer0": Path(_LAYER0, ("L1.k",), "other"),
        "keys_both": Path(_BOTH, ("L1.k",), "other"),
        "values_both": Path(_BOTH, ("L1.v",), "other"),
        "keys_and_values": Path(_BOTH, ("L1.k", "L1.v"), "other"),
        "everywhere": Path(_BOTH, ("L1.k", "L1.v"), "all"),
    }
    effects = {name: lab.effect(pairs, lab.reading.queries(), p) for name, p in paths.items()}
    return {f"row_f_{name}": each.share(row_e & each.flips) for name, each in effects.items()}


def _own_tokens(lab: Experiments) -> Evidence:
    """Attention may move when the target's instruction or symbol changes. Does the answer?"""
    queries = lab.reading.queries()
    effect = lab.effect(lab.trials.edit(Edit("target.instruction")), queries)
    stays = effect.patched.prediction == effect.clean.prediction
    found = {"instruction_stays": effect.share(stays)}
    pairs = lab.trials.edit(Edit("target.symbol")).flipping()
    for label, senders in ("layer0", _LAYER0), ("both", _BOTH):
        effect = lab.effect(pairs, replace(queries, senders=senders))
        found[f"symbol_flips_{label}"] = effect.score(effect.flips)
    return found
