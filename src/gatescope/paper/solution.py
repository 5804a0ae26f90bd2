"""Which solution a model found: how far a store spills, and where and how symbols are compared."""

import numpy as np
import pandas as pd

from gatescope.analysis.circuits.experiments import one_each
from gatescope.analysis.scores import read
from gatescope.models import Subject
from gatescope.paper.evidence import Evidence
from gatescope.paper.readings import with_mlp
from gatescope.patching import Job, Path, Readout, run_jobs
from gatescope.patching.jobs import keeping_runs
from gatescope.patching.paths import Leg, resolve
from gatescope.statistics import NO_ESTIMATE, Estimate, as_table, mean, point, ratios, share
from gatescope.statistics.seeds import POSITIVE, UNIT, seed_mean
from gatescope.tasks import Pairs, Trials

SEARCHES_FROM = 0.25
_FEWEST_PER_HALF = 5

# Between them, these take every first step from the stored symbol's embedding toward the answer.
_FIRST_STEPS = {
    "symbol_matched": ("L1.k",),
    "symbol_read": ("L1.v",),
    "symbol_copied": ("L0.v",),
    "symbol_searched": ("L0.q", "L0.k"),
}
_STEP_INTO_MLPS = {"symbol_transformed": ("MLP0.in", "MLP1.in")}
_ALL_HEARD = Path(("embed", "L0"), ("L1.q", "L1.k", "L1.v", "logits"))


@keeping_runs()
def solution(model: Subject, trials: Trials) -> pd.DataFrame:
    """A row per measure, for a model that the paper's experiments apply to."""
    found = _spill(model, trials.edit(model.task.markers()["input_gating"].edits).flipping())
    found |= _first_steps(model, trials.edit("stored.symbol").flipping())
    found |= {"symbol_split": _symbol_split(model, trials)} | _reliance(model, trials)
    return as_table(found)


def solution_mean(values: pd.Series) -> Estimate:
    """The mean of a named measure of `solution`, over the seeds in which it is defined."""
    # Shares of an effect may lie outside 0 to 1.
    of_effect = values.name in _FIRST_STEPS | _STEP_INTO_MLPS
    within = POSITIVE if values.name == "spill_reach" else (-np.inf, np.inf) if of_effect else UNIT
    return seed_mean(values.dropna().to_numpy(float), within)


def _spill(model: Subject, pairs: Pairs) -> Evidence:
    """`store` becomes `ignore`, and the key patch grows by a token until the answer flips.

    Only pairs count that the model starts by answering rightly, and that some such patch flips.
    """
    pairs = pairs.select(read(model, pairs.clean).prediction == pairs.clean.answer)
    keys = resolve(model, with_mlp(model, Path(("L0",), ("L1.k",), "stored")), pairs.clean)
    first, last = keys.positions[:, :1], keys.positions[:, -1]
    reach = np.full(len(pairs), np.nan)
    for further in range(pairs.clean.tokens.shape[1]):
        rows = np.flatnonzero(np.isnan(reach) & (last + further <= pairs.clean.query))
        if not len(rows):
            break
        left, at = pairs.select(rows), first[rows] + np.arange(model.task.width + further)
        job = Job(left.clean, left.corrupt, (Leg(keys.senders, keys.receivers, at),))
        reach[rows[run_jobs(model, [job])[0].prediction == left.corrupt.answer]] = further
    sequence, spills = pairs.clean.sequence, reach > 0
    flips = ~np.isnan(reach)
    return {
        "spill": share(spills[flips], sequence[flips]),
        "spill_reach": mean(reach[spills], sequence[spills]),
    }


def _first_steps(model: Subject, pairs: Pairs) -> Evidence:
    """Each route's share of the effect of editing the stored symbol. They need not sum to 1."""
    pairs = pairs.select(one_each(pairs.clean))
    steps = _FIRST_STEPS | (_STEP_INTO_MLPS if "MLP0" in model.senders() else {})
    if not len(pairs):
        return dict.fromkeys(steps, NO_ESTIMATE)
    rows, wanted, was = np.arange(len(pairs)), pairs.corrupt.answer, pairs.clean.answer
    clean, corrupt, *patched = (
        each.logits[rows, wanted].astype(float) - each.logits[rows, was]
        for each in _runs(model, pairs, [Path(("embed",), step) for step in steps.values()])
    )
    shares = ratios(np.array(patched) - clean, corrupt - clean).itertuples(index=False)
    return {name: Estimate(*row) for name, row in zip(steps, shares, strict=True)}


def _runs(model: Subject, pairs: Pairs, paths: list[Path]) -> list[Readout]:
    """The clean run, the corrupt one, and the clean one with each path patched."""
    # In the paper's model it is cheaper to patch all that layer 1 hears than to run anew.
    corrupt = Job(pairs.corrupt) if model.unlike_plain() else Job.patching(model, pairs, _ALL_HEARD)
    patches = [Job.patching(model, pairs, with_mlp(model, path)) for path in paths]
    return run_jobs(model, [Job(pairs.clean), corrupt, *patches])


def _symbol_split(model: Subject, trials: Trials) -> Estimate:
    """How much a layer-1 head's part in detecting a match depends on which symbol it is.

    It is the deviation, over symbols, of a head's share: 0 if one comparison serves all, and
    0.5 if two heads take half of the symbols each. NaN if layer 1 does under half of the comparing.
    """
    pairs = trials.select(trials.answer == model.task.ids(["same"])).edit("stored.symbol")
    paths = [Path(("embed", "L0"), (f"{h}.k", f"{h}.v")) for h in model.heads() if h[:2] == "L1"]
    clean, corrupt, *patched = (
        each.logit_diff.astype(float) for each in _runs(model, pairs, paths)
    )
    if not (clean - patched).sum() > (clean - corrupt).sum() / 2 > 0:
        return NO_ESTIMATE
    symbol = pairs.clean.token("target.symbol")
    by_half = pd.DataFrame((clean - patched).T).groupby([symbol, pairs.clean.sequence % 2])
    by_head = by_half.sum()[by_half.size() >= _FEWEST_PER_HALF].clip(lower=0)
    shares = by_head.div(by_head.sum(axis=1), axis=0).dropna()
    shares = shares[shares.index.get_level_values(0).duplicated(keep=False)]
    if len(shares) < 4:
        return NO_ESTIMATE
    # Between two halves of the sequences, since a plain variance grows as symbols become rare.
    even, odd = (half - half.mean() for _, half in shares.droplevel(0).groupby(level=0))
    covariance = (even.to_numpy() * odd.to_numpy()).mean(axis=0)
    return point(np.sqrt(covariance.clip(min=0)).mean(), len(pairs))


def _reliance(model: Subject, trials: Trials) -> Evidence:
    """Two changes that leave every right answer as it is."""
    task, rng = model.task, np.random.default_rng(0)
    answers = slice(task.width - 1, None, task.width)
    shuffled = trials.tokens.copy()
    shuffled[:, answers] = rng.permuted(shuffled[:, answers], axis=0)

    def wrong(tokens: np.ndarray) -> np.ndarray:
        return read(model, Trials.of(task, tokens)).prediction != trials.answer

    erred, sequence = wrong(trials.tokens), trials.sequence
    recur = share(wrong(_renamed(trials, rng))[erred], sequence[erred])
    restricted = getattr(task, "held_out_pairs", 0) or getattr(task, "symbol_groups", 1) > 1
    return {
        "accuracy_without_answers": share(~wrong(shuffled), sequence),
        # Renaming would make pairs of symbols that training never showed.
        "errors_recur": NO_ESTIMATE if restricted else recur,
    }


def _renamed(trials: Trials, rng: np.random.Generator) -> np.ndarray:
    """Each sequence with other names for its symbols, among those that these sequences show."""
    symbols = np.intersect1d(trials.task.ids(trials.task.fields["symbol"]), trials.tokens)
    names = np.tile(np.arange(len(trials.task.vocabulary)), (len(trials.tokens), 1))
    # A turn of the circle leaves no symbol its name.
    turns = rng.integers(1, max(len(symbols), 2), size=(len(names), 1))
    names[:, symbols] = symbols[(np.arange(len(symbols)) + turns) % len(symbols)]
    return np.take_along_axis(names, trials.tokens, 1).astype(trials.tokens.dtype)
