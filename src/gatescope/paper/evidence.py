"""The paper's experiments on one model: every number that a claim about one model rests on."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import cast

import numpy as np
import pandas as pd

from gatescope.analysis.gating.attention import Shares, trial_groups
from gatescope.models import Subject, Transformer
from gatescope.paper.readings import Reading, past_opening, with_mlp
from gatescope.patching import Job, Path, Readout, run_jobs
from gatescope.patching.jobs import keeping_runs
from gatescope.statistics import Estimate, as_table, mean, ratio, share
from gatescope.statistics.balanced import balanced_share
from gatescope.tasks import Edit, Pairs, ReferenceBack, Trials
from gatescope.tasks.machine import NOTHING

Evidence = dict[str, Estimate]

# Attention has moved off a trial if its share fell to half, and there was some to move.
MOVED_OFF_AT, ATTENDED_FROM = 0.5, 0.01

TO_OTHER_REGISTER = Edit("target.register", like="other.register")
NEW_CONTENT = Edit("other.symbol", like="target.symbol")


def outside_paper(model: Subject) -> str | None:
    """Why the paper's experiments don't apply to this model, if they don't."""
    task, architecture = model.task, model.architecture
    if not isinstance(task, ReferenceBack) or task.registers < 2:
        return "the paper's experiments need reference-back with two or more registers"
    if task.separate_symbols or task.opening == "hidden":
        return "the paper's experiments need shared symbols, and a stored trial for every target"
    if not isinstance(architecture, Transformer) or architecture.layers != 2:
        return "the paper's experiments need a two-layer Transformer"
    return None


@dataclass(frozen=True, eq=False)
class Effect:
    """Pairs, with the model's clean and patched outputs and layer 1's shares in each."""

    pairs: Pairs
    clean: Readout
    patched: Readout
    before: Shares
    after: Shares

    @property
    def flips(self) -> np.ndarray:
        return self.patched.prediction == self.pairs.corrupt.answer

    @property
    def moves_off(self) -> np.ndarray:
        stored = self.pairs.clean.find("stored")
        before, after = self.before.on(stored), self.after.on(stored)
        return (before >= ATTENDED_FROM) & (after <= before * MOVED_OFF_AT)

    @property
    def arrives(self) -> np.ndarray:
        """The edit's own stored trial gets more than it got before, and more than the old one."""
        old, new = self.pairs.clean.find("stored"), self.pairs.corrupt.find("stored")
        return self.after.on(new) > np.maximum(self.before.on(new), self.after.on(old))

    def score(self, successes: np.ndarray, kept: np.ndarray | slice = slice(None)) -> Estimate:
        """The share of successes, with each direction of flip counting equally, as in a marker."""
        wanted, sequence = self.pairs.corrupt.answer, self.pairs.clean.sequence
        return balanced_share(successes[kept], wanted[kept], sequence[kept])

    def share(self, successes: np.ndarray) -> Estimate:
        return share(successes, self.pairs.clean.sequence)

    def mean(self, values: np.ndarray) -> Estimate:
        return mean(values, self.pairs.clean.sequence)


class Experiments:
    """One model on one set of trials, under one reading of the paper."""

    def __init__(self, model: Subject, trials: Trials, reading: Reading) -> None:
        self.model, self.reading, self.trials = model, reading, reading.targets(trials)
        self.pairs = cache(partial(Trials.edit, rewrite=reading.rewrite))
        self.layer0 = slice(len(model.heads()) // 2)
        self.layer1 = slice(len(model.heads()) // 2, None)
        self.clean = run_jobs(model, [Job(self.trials)], attention=True)[0]

    def shares(self, readout: Readout, layer: slice) -> Shares:
        return Shares.of(readout, layer, self.reading.symbols_only)

    def effect(self, pairs: Pairs, *paths: Path) -> Effect:
        job = Job.patching(self.model, pairs, *(with_mlp(self.model, path) for path in paths))
        patched = run_jobs(self.model, [job], attention=True)[0]
        rows = self.trials.rows_of(pairs.clean)
        clean = Readout(self.clean.task, self.clean.logits[rows], self.clean.attention[rows])
        before, after = (self.shares(each, self.layer1) for each in (clean, patched))
        return Effect(pairs, clean, patched, before, after)

    def marker_pairs(self, name: str) -> Pairs:
        return self.pairs(self.trials, self.model.task.markers()[name].edits).flipping()

    def without_opening(self, trials: Trials) -> np.ndarray:
        return past_opening(trials) | (self.reading.opening == "always")

    def content_pairs(self) -> tuple[Pairs, Pairs]:
        """Fig. 3's rows e and f, where e goes from `same` to `diff`."""
        moved = self.pairs(self.trials, TO_OTHER_REGISTER).flipping()
        moved = moved.select(moved.clean.answer == self.model.task.ids(["same"]))
        return moved, self.pairs(moved.clean, (TO_OTHER_REGISTER, NEW_CONTENT))


@keeping_runs()
def evidence(model: Subject, trials: Trials, reading: Reading) -> pd.DataFrame:
    """A row per measure. Those ending in `_with_embed` add `embed` to the senders."""
    lab = Experiments(model, trials, reading)
    found = {"accuracy": share(lab.clean.prediction == lab.trials.answer, lab.trials.sequence)}
    found |= _attention(lab) | _key_patches(lab) | _query_patch(lab) | _earlier_edit(lab)
    found |= _new_content(lab) | _target_edits(lab)
    if reading == Reading():
        lab.reading = replace(reading, senders=("embed", "L0"))
        beside = _new_content(lab) | _target_edits(lab)
        found |= {f"{name}_with_embed": estimate for name, estimate in beside.items()}
    return as_table(found)


def _attention(lab: Experiments) -> Evidence:
    trials, groups, sequence = lab.trials, trial_groups(lab.trials), lab.trials.sequence
    layer0, layer1 = lab.shares(lab.clean, lab.layer0), lab.shares(lab.clean, lab.layer1)
    stores, ignores = (layer1.on(groups[name]) for name in ("earlier writes", "earlier non-writes"))

    reads = trials.outcomes.reads[sequence]
    same_register = reads == reads[np.arange(len(trials)), trials.trial][:, None]
    scored = trials.outcomes.answers[sequence] != NOTHING
    counted = trials.earlier() & (scored | (lab.reading.opening == "always"))
    kept = lab.without_opening(trials)
    matching, other = (layer1.on(counted & mask)[kept] for mask in (same_register, ~same_register))

    own = layer0.heads_on(groups["target"])
    return {
        "layer0_own": mean(own.mean(1), sequence),
        **{f"layer0_own_head{head}": mean(each, sequence) for head, each in enumerate(own.T)},
        "layer1_stored": mean(layer1.on(groups["stored"]), sequence),
        "store_share": mean(stores, sequence),
        "ignore_share": mean(ignores, sequence),
        "store_ratio": ratio(stores, ignores, sequence),
        "matching_share": mean(matching, sequence[kept]),
        "other_share": mean(other, sequence[kept]),
        "matching_ratio": ratio(matching, other, sequence[kept]),
    }


def _key_patches(lab: Experiments) -> Evidence:
    found = {}
    for name in "input_gating", "role_addressing":
        effect = lab.effect(lab.marker_pairs(name), lab.reading.keys("stored"))
        found[name] = effect.score(effect.flips)
        found[f"{name}_moves"] = effect.score(effect.moves_off)
        found[f"{name}_both"] = effect.score(effect.flips & effect.moves_off)
    return found


def _query_patch(lab: Experiments) -> Evidence:
    effect = lab.effect(lab.marker_pairs("output_gating"), lab.reading.queries())
    clean = effect.pairs.clean
    kept, moves = lab.without_opening(clean), effect.moves_off & effect.arrives
    before = effect.before.on(clean.find("stored"))
    return {
        "output_gating": effect.score(effect.flips),
        "output_gating_stored": mean(before[kept], clean.sequence[kept]),
        "output_gating_moves": effect.score(moves, kept),
        "output_gating_both": effect.score(moves & effect.flips, kept),
    }


def _earlier_edit(lab: Experiments) -> Evidence:
    trials = lab.trials
    if lab.reading.opening != "always":
        trials = trials.select(trials.scored("overwritten"))
    pairs = lab.pairs(trials, Edit("overwritten.register"))
    effect = lab.effect(pairs, lab.reading.keys("overwritten"))
    stays = effect.patched.prediction == effect.clean.prediction
    return {"earlier_edit": effect.share(stays & ~effect.moves_off)}


def _new_content(lab: Experiments) -> Evidence:
    moved, refilled = lab.content_pairs()
    row_e = lab.effect(moved, lab.reading.queries())
    row_f = lab.effect(refilled, lab.reading.queries(), lab.reading.keys("other"))
    return {"new_content": row_f.share(row_e.flips & row_f.flips)}


def _target_edits(lab: Experiments) -> Evidence:
    found, rises = {}, []
    for field in "instruction", "symbol", "register":
        pairs = lab.pairs(lab.trials, Edit(f"target.{field}"))
        effect = lab.effect(pairs, lab.reading.queries())
        if field != "register":
            change = (effect.patched.attention - effect.clean.attention)[:, lab.layer1]
            if cast(Transformer, lab.model.architecture).start_token:  # it has what the rest lose
                change = np.dstack([change, -change.sum(2)])
            found[f"{field}_variation"] = effect.mean(np.abs(change).sum(2).mean(1) / 2)
        ignores = trial_groups(pairs.clean)["earlier non-writes"]
        rises.append(effect.mean(effect.after.on(ignores) - effect.before.on(ignores)))
    return found | {"ignore_rise": max(rises)}
