"""What the circuit analyses cut, where, and on which sequences."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from gatescope.models import Subject
from gatescope.patching import Readout
from gatescope.patching.cuts import Edge, Outputs, batches, cut_run, edges, outputs
from gatescope.statistics.bootstrap import FEWEST_GROUPS
from gatescope.tasks import Edit, Pairs, Task, Trials
from gatescope.tasks.machine import NOTHING
from gatescope.waiting import counting

Experiment = Mapping[Edge, Collection[str]]
"""The edges to cut, each with its places."""
Source = np.ndarray | Outputs
"""What a cut edge carries: the run of a sequence for each target, or the substitutes themselves."""

REST = "rest"
PATCHING = "Patching"


@dataclass(frozen=True, eq=False)
class Places:
    """Gives a place to each position up to a target's query. `index` is targets by positions."""

    trials: Trials
    order: Mapping[str, int]
    index: np.ndarray

    @classmethod
    def by_role(cls, trials: Trials, *, target: bool = True) -> "Places":
        """A trial with several roles takes the first of them, which is `target` if that counts."""
        earlier = "stored", *trials.task.roles(), "next", "overwritten", "other"
        roles = ("target", *earlier) if target else earlier
        trial = np.arange(trials.outcomes.answers.shape[1])
        return cls._of(trials, {role: trials.find(role)[:, None] == trial for role in roles})

    @classmethod
    def by_field(cls, trials: Trials) -> "Places":
        return cls._of(trials, {"target": ~trials.earlier(), "earlier": trials.earlier()})

    @classmethod
    def _of(cls, trials: Trials, groups: Mapping[str, np.ndarray]) -> "Places":
        width, position = trials.task.width, np.arange(trials.tokens.shape[1])
        names = [f"{group}.{field}" for group in groups for field in trials.task.fields] + [REST]
        index = np.full((len(trials), len(position)), len(names) - 1)
        for group, mask in reversed(list(enumerate(groups.values()))):
            index = np.where(mask.repeat(width, 1), group * width + position % width, index)
        index[position > trials.query[:, None]] = NOTHING
        present = np.unique(index[index != NOTHING])
        renumbered = np.where(index == NOTHING, NOTHING, np.searchsorted(present, index))
        return cls(trials, {names[each]: int(each) for each in present}, renumbered)

    @property
    def names(self) -> list[str]:
        return list(self.order)

    def reaching(self, model: Subject) -> dict[Edge, list[str]]:
        """Each edge, with the places from which a change to its receiver can reach the answer."""
        sites, query = model.receivers(), f"target.{list(self.trials.task.fields)[-2]}"
        return {e: [query] if sites[e.receiver].local else self.names for e in edges(model)}

    def mask(self, names: Collection[str], rows: slice) -> torch.Tensor:
        chosen = np.array([*(name in names for name in self.names), False])
        return torch.from_numpy(chosen[self.index[rows]])


class Batch:
    """Some `rows` of the targets, ready for any number of experiments."""

    def __init__(self, model: Subject, places: Places, source: Source, rows: slice) -> None:
        self._run = cut_run(model, places.trials.select(rows))
        self._places, self._rows = places, rows
        if isinstance(source, np.ndarray):
            source = outputs(model, source[rows])
        self._substitutes = {n: source[n].expand_as(sent) for n, sent in self._run.clean.items()}
        self._differs = {
            n: (self._substitutes[n] != sent).any(-1) for n, sent in self._run.clean.items()
        }
        self._uncut = self._run.logits({}, {})

    @property
    def nbytes(self) -> int:
        """Roughly: two runs' outputs, the streams between the layers, and a causal mask."""
        sent = sum(each.nbytes for each in self._run.clean.values())
        return 3 * sent + self._run.tokens.shape[1] ** 2

    def logits(self, experiment: Experiment) -> np.ndarray:
        cuts = {
            edge: self._places.mask(names, self._rows).to(self._run.model.device)
            for edge, names in experiment.items()
        }
        if not any((where & self._differs[edge.sender]).any() for edge, where in cuts.items()):
            return self._uncut
        return self._run.logits(cuts, self._substitutes)


def run_experiments(
    model: Subject, places: Places, source: Source, experiments: Sequence[Experiment]
) -> list[Readout]:
    """A readout of the places' targets for each experiment."""
    trials = places.trials
    parts: list[list[np.ndarray]] = [[] for _ in experiments]
    # Those in early layers come first and cost most, which would spoil the estimate of the time.
    mixed = np.random.default_rng(0).permutation(len(experiments))
    with counting(PATCHING, len(trials) * len(experiments)) as begin:
        for rows in batches(model, trials):
            batch, size = Batch(model, places, source, rows), len(trials.trial[rows])
            for index in mixed:
                begin(size)
                parts[index].append(batch.logits(experiments[index]))
    no_attention = np.empty((len(trials), 0, 0))
    return [Readout(model.task, np.concatenate(each), no_attention) for each in parts]


def one_each(trials: Trials) -> np.ndarray:
    """A mask of one target in each sequence, drawn evenly, so that the targets are independent."""
    order = np.random.default_rng(0).permutation(len(trials))
    _, first = np.unique(trials.sequence[order], return_index=True)
    return np.isin(np.arange(len(trials)), order[first])


def resampled(trials: Trials) -> np.ndarray:
    """For each target, the tokens of the sequence before its own."""
    return trials.tokens[trials.sequence - 1]


def edit_name(task: Task, marker: str) -> str:
    edits = task.markers()[marker].edits
    return edits[0].role if len(edits) == 1 else marker


def edited_pairs(trials: Trials) -> dict[str, Pairs]:
    """One pair a sequence for each kind of edit that flips answers.

    The kinds are each token of the stored trial and of the target, and the task's markers.
    """
    fields = list(trials.task.fields)
    roles = [f"stored.{field}" for field in fields] + [f"target.{field}" for field in fields[:-1]]
    kinds: dict[str, tuple[Edit, ...]] = {role: (Edit(role),) for role in roles}
    for name, marker in trials.task.markers().items():
        kinds[edit_name(trials.task, name)] = marker.edits
    flipping = {name: trials.edit(edits).flipping() for name, edits in kinds.items()}
    chosen = {name: pairs.select(one_each(pairs.clean)) for name, pairs in flipping.items()}
    return {name: pairs for name, pairs in chosen.items() if len(pairs) >= FEWEST_GROUPS}
