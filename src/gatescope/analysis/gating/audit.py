"""The audit: accuracy, the markers with their controls, and a verdict.

Each marker is patched twice: narrowly, as in the paper (`markers.py`), and in its whole gate
(`whole.py`). `conclusion.py` turns the scores into a verdict and a sentence.
"""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gatescope.analysis.gating import conclusion, markers, whole
from gatescope.analysis.gating.heads import observe, suspects
from gatescope.analysis.gating.markers import Flips
from gatescope.analysis.scores import baselines, is_right, learnt_accuracy
from gatescope.errors import GatescopeError
from gatescope.models import Subject
from gatescope.models.kinds.transformer.constructed import constructed, constructible
from gatescope.patching.jobs import keeping_runs
from gatescope.settings import check_count
from gatescope.statistics import Estimate, share
from gatescope.tasks import Task, Trials, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.waiting import Steps, stages

Row = dict[str, Any]

_FEW_PAIRS = 64
_COLUMNS = [*Estimate._fields, "logit_diff", "patched_logit_diff", "constant", "untrained"]
_COLUMNS += ["balanced", "whole", "whole_low", "whole_high", "where"]


class AuditResult(NamedTuple):
    """What an audit finds. `scores` has a row for accuracy and for each marker.

    `directions` lists a dict for each marker and wanted answer. `heads` are those to which the
    patches were confined, in a language model.
    """

    verdict: str
    narrow_verdict: str
    conclusion: str
    receiver: str | None
    scores: pd.DataFrame
    directions: list[Row]
    baselines: dict[str, float]
    heads: list[Row] | None

    def summary(self) -> Row:
        """What is said of the model as a whole."""
        names = "verdict", "receiver", "narrow_verdict", "conclusion"
        return {name: getattr(self, name) for name in names}

    @property
    def headline(self) -> pd.DataFrame:
        """Accuracy and one score for each marker: the better of its two patches."""
        table = conclusion.headline_scores(self.scores)[[*Estimate._fields, "constant"]]
        return table.rename(columns={"value": "score", "constant": "chance"})

    def table(self) -> pd.DataFrame:
        """The scores, with the summary beside every row."""
        return self.scores.assign(**self.summary())

    def details(self) -> Row:
        """What the table has no place for."""
        ranked = {} if self.heads is None else {"baselines": self.baselines, "heads": self.heads}
        reason = self.conclusion if self.verdict == "inconclusive" else None
        return ranked | {"directions": self.directions, "reason": reason}


@keeping_runs()
def audit(
    model: Subject, trials: Trials, *, repair: bool = False, top_heads: int | None = None
) -> AuditResult:
    """Score the model on these trials, patch each marker, and judge whether it gates.

    Of a language model only the `top_heads` are patched, and none unless it has learnt.
    """
    if top_heads is None:
        top_heads = model.top_heads
    elif model.top_heads:
        check_count("top_heads", top_heads, 1, 10_000)
    else:
        raise GatescopeError("top_heads is for a language model, hf:NAME: leave it out")
    model.say(f"Scoring {len(trials.tokens):,} test sequences")
    observed, control = observe(model, trials, attention=bool(top_heads)), model.untrained()
    simple = baselines(trials)["accuracy"]
    accuracy = share(observed.prediction == trials.answer, trials.sequence)
    answers = accuracy._asdict() | {
        "logit_diff": float(observed.margin.mean()),
        "constant": simple["majority"],
        "untrained": is_right(control, trials).mean() if control else np.nan,
    }
    rows = {"accuracy": answers} | {name: {"n": 0} for name in model.task.markers()}
    learnt = accuracy.value >= learnt_accuracy(simple)

    heads: list[Row] | None = [] if top_heads else None
    if top_heads and learnt:
        model.say(f"Its accuracy is {accuracy.value:.3f}. Ranking its heads on dev")
        ranked = suspects(model, observed).head(top_heads)
        model, heads = model.gated_by(tuple(ranked.index)), ranked.reset_index().to_dict("records")

    receiver, directions, dead = None, list[Row](), whole.untestable(model)
    if model.gates() and (learnt or not top_heads):
        receiver, patched, directions = _patch(model, control, trials, dead, learnt, repair)
        rows |= patched

    scores = pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="measure"), _COLUMNS)
    scores = scores.astype({"where": object})
    obstacles = [] if learnt else [conclusion.not_learnt(accuracy.value, simple)]
    obstacles += conclusion.faults(model, dead, learnt)
    judged = conclusion.judge(model, control, scores.iloc[1:], obstacles)
    return AuditResult(*judged, receiver, scores, directions, simple.to_dict(), heads)


def _patch(
    model: Subject,
    control: Subject | None,
    trials: Trials,
    dead: list[str],
    learnt: bool,
    repair: bool,
) -> tuple[str, dict[str, Row], list[Row]]:
    """Choose a receiver on dev, then patch each marker narrowly, wholly and in the control.

    It gives the receiver, and a row and directions for each marker but the `dead` ones,
    whose gates no patch reaches.
    """
    pairs = _FEW_PAIRS if model.top_heads else markers.DEV_PAIRS
    receiver = markers.best_receiver(model, pairs)
    model.say(f"Patching the keys and queries of {receiver}")
    narrow = markers.marker_paths(model.task, markers.narrow_gates(model)[receiver])
    # A quick look stays quick, and a model that has not learnt has no gate to search for.
    pairs = min(pairs, max(len(trials.tokens), _FEW_PAIRS))
    with stages("Patching the gates", pairs, 4 * len(trials.tokens)) as stage:
        wide = stage(whole.whole_paths, model, pairs if learnt else 0)
        patches = [(model, narrow), (model, wide)] + ([(control, narrow)] if control else [])
        found = stage(partial(markers.patch_markers, repair=repair), trials, patches)
    rows, directions = {}, list[Row]()
    for name in Steps([name for name in narrow if name not in dead], "Placing the gates"):
        flips = [each[name] for each in found]
        row = rows[name] = _row(*flips)
        shows = np.maximum(row["value"], row["whole"]) >= conclusion.PARTLY_FROM
        row["where"] = whole.place(model, name, wide[name], pairs) if shows else None
        directions += _directions(model.task, name, flips[0], flips[1])
    return receiver, rows, directions


def _row(narrow: Flips, wide: Flips, untrained: Flips | None = None) -> Row:
    """A marker's scores, and its mean logit differences before and after the narrow patch."""
    score, widened, answers = narrow.score(), wide.score(), len(np.unique(narrow.wanted))
    return score._asdict() | {
        "logit_diff": narrow.before.sum(dtype=float) / (score.n or np.nan),
        "patched_logit_diff": narrow.after.sum(dtype=float) / (score.n or np.nan),
        "constant": 1 / answers if answers > 1 else np.nan,
        "untrained": untrained.score().value if untrained else np.nan,
        "balanced": score.value,  # the same as `value`; the manual has shown both names
        "whole": widened.value,
        "whole_low": widened.low,
        "whole_high": widened.high,
    }


def _directions(task: Task, name: str, narrow: Flips, wide: Flips) -> Iterator[Row]:
    """A marker's share of flips to each answer that some pair wants."""
    for answer, token in zip(task.answers, task.answer_ids, strict=True):
        if (own := narrow.wanted == token).any():
            row = {"measure": name, "answer": answer}
            found = share(narrow.brought[own], narrow.sequence[own])
            yield row | found._asdict() | {"whole": float(wide.brought[own].mean())}


def calibration(task: Task, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of every constructed model."""
    test = split(task, "test", count)
    audits = {name: audit(constructed(name, task), test).table() for name in constructible(task)}
    return pd.concat(audits, names=["model"]).reset_index()
