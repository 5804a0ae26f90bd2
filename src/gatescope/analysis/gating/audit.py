"""The audit: accuracy, the markers with their controls, and a verdict."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from gatescope.analysis.base import Detailed, FinishedRun
from gatescope.analysis.gating import conclusion, whole
from gatescope.analysis.gating.flips import Flips
from gatescope.analysis.gating.heads import observe, suspects
from gatescope.analysis.gating.markers import (
    DEV_PAIRS,
    best_receiver,
    content_markers,
    count_flips,
    marker_path,
    narrow_gates,
)
from gatescope.analysis.scores import baselines, learnt_accuracy
from gatescope.models import Subject
from gatescope.models.kinds.transformer.constructed import constructed, constructible
from gatescope.patching import Path
from gatescope.patching.jobs import keeping_runs
from gatescope.statistics import NO_ESTIMATE, Estimate, as_table, share
from gatescope.tasks import Task, Trials, split
from gatescope.tasks.splits import HELD_OUT_SEQUENCES
from gatescope.waiting import stages

_FEW_PAIRS = 64
_COLUMNS = [*Estimate._fields, "logit_diff", "patched_logit_diff", "constant", "untrained"]
_WHOLE = ["whole", "whole_low", "whole_high"]
_ADDED = ["balanced", *_WHOLE, "where"]


@keeping_runs()
def audit(
    model: Subject, trials: Trials, *, repair: bool = False, top_heads: int | None = None
) -> pd.DataFrame:
    """A row for accuracy and for each marker.

    `attrs` hold each marker's `directions` of flip, and the `reason` if it is inconclusive.
    With `top_heads`, patching is dear. It is done only if the model has learnt, and only in so many
    heads. Then `attrs` hold the baselines and those heads too.
    """
    model.say(f"Scoring {len(trials.tokens):,} test sequences")
    test, simple = observe(model, trials, attention=bool(top_heads)), baselines(trials)["accuracy"]
    accuracy = share(test.prediction == trials.answer, trials.sequence)
    answers = as_table({"accuracy": accuracy}).set_index("measure")
    answers = answers.assign(logit_diff=float(test.margin.mean()), constant=simple["majority"])
    if control := model.untrained():
        answers["untrained"] = (observe(control, trials).prediction == trials.answer).mean()
    notes: dict[str, Any] = {"baselines": simple.to_dict(), "heads": []} if top_heads else {}
    receiver, obstacles, asides, contents = None, [], list[str](), []
    directions: list[dict[str, Any]] = []
    markers = as_table(dict.fromkeys(model.task.markers(), NO_ESTIMATE)).set_index("measure")
    if accuracy.value < (needed := learnt_accuracy(simple)):
        obstacles.append(conclusion.not_learnt(accuracy.value, simple, needed))
    if top_heads and obstacles:
        obstacles.append("No circuit is reported.")
    else:
        if top_heads:
            model.say(f"Its accuracy is {accuracy.value:.3f}. Ranking its heads on dev")
            ranked = suspects(model, test).head(top_heads)
            model = model.gated_by(tuple(ranked.index))
            notes["heads"] = ranked.reset_index().to_dict("records")
        pairs = _FEW_PAIRS if top_heads else DEV_PAIRS
        receiver = best_receiver(model, pairs)
        if not model.task.markers():
            obstacles.append(conclusion.NO_MARKERS)
        else:
            model.say(f"Patching the keys and queries of {receiver}")
            # A quick look stays quick, and a model that has not learnt has no gate to search for.
            pairs = min(pairs, max(len(trials.tokens), _FEW_PAIRS))
            search = not obstacles
            markers, directions = _markers(model, control, trials, receiver, pairs, repair, search)
        if dead := whole.untestable(model):
            obstacles.append(conclusion.NO_EFFECT.format(", ".join(dead)))
            markers = markers.drop(dead).reindex(markers.index).fillna({"n": 0})
            directions = [row for row in directions if row["measure"] not in dead]
        elif not obstacles and (total := whole.all_carrying(model)):
            obstacles.append(conclusion.EVERYTHING.format(", ".join(total)))
    if not markers["n"].all():
        contents = [name for name in content_markers(model.task) if not markers["n"][name]]
    if contents:
        said = obstacles if len(contents) == len(markers) else asides
        said.append(conclusion.NO_GATE.format(", ".join(contents)))
    if not (control or top_heads):
        asides.append(conclusion.no_control(model))
    table = _judged(pd.concat([answers, markers]), receiver, " ".join(obstacles), contents)
    table["conclusion"] += "".join(f" {each}" for each in asides)
    found, sentence = table[["verdict", "conclusion"]].iloc[0]
    reason = sentence if found == "inconclusive" else None
    table.attrs = notes | {"directions": directions, "reason": reason}
    return table


def _markers(
    model: Subject,
    control: Subject | None,
    trials: Trials,
    receiver: str,
    pairs: int,
    repair: bool,
    search: bool,
) -> tuple[pd.DataFrame, list[dict[str, Any]]]:
    gates = narrow_gates(model)[receiver]
    paths = {name: marker_path(marker, gates) for name, marker in model.task.markers().items()}
    on_dev, on_test = pairs, len(trials.tokens)
    with stages("Patching the gates", on_dev, 4 * on_test, on_dev) as stage:
        wide = stage(whole.whole_paths, model, pairs if search else 0)
        patches = [(model, paths), (model, wide)] + ([(control, paths)] if control else [])
        narrow, widened, *untrained = stage(partial(count_flips, repair=repair), trials, patches)
        table = _scores(narrow, widened)
        table["where"] = stage(_places, model, conclusion.scores(table), wide, pairs)
    if untrained:
        table["untrained"] = [flips.score().value for flips in untrained[0].values()]
    directions = [
        {"measure": name} | row
        for name in narrow
        for row in _directions(model.task, narrow[name], widened[name])
    ]
    return table, directions


def _scores(narrow: Mapping[str, Flips], widened: Mapping[str, Flips]) -> pd.DataFrame:
    rows = [
        flips.summary()
        | {"balanced": flips.score().value}
        | dict(zip(_WHOLE, widened[name].score(), strict=False))
        for name, flips in narrow.items()
    ]
    return pd.DataFrame(rows, index=pd.Index(list(narrow), name="measure"))


def _places(
    model: Subject, scores: pd.Series, wide: Mapping[str, Path], pairs: int
) -> list[str | None]:
    return [
        whole.place(model, name, wide[name], pairs) if score >= conclusion.PARTLY_FROM else None
        for name, score in scores.items()
    ]


def _directions(task: Task, narrow: Flips, wide: Flips) -> list[dict[str, Any]]:
    return [
        {"answer": task.answers[index], **found._asdict(), "whole": wide.directions[index].value}
        for index, found in narrow.directions.items()
    ]


def _judged(
    table: pd.DataFrame, receiver: str | None, obstacle: str, left_out: list[str]
) -> pd.DataFrame:
    table = table.reindex(columns=_COLUMNS + _ADDED).astype({"n": int, "where": object})
    markers = table.iloc[1:].drop(left_out)
    found = conclusion.verdict(not obstacle, conclusion.scores(markers).tolist())
    # The released columns keep their places.
    return table[_COLUMNS].assign(
        receiver=receiver,
        verdict=found,
        **table[_ADDED].to_dict("series"),
        narrow_verdict=conclusion.verdict(
            not obstacle, conclusion.scores(markers, ["balanced"]).tolist()
        ),
        conclusion=obstacle or conclusion.conclusion(found, markers),
    )


def calibration(task: Task, count: int = HELD_OUT_SEQUENCES) -> pd.DataFrame:
    """The audit of every constructed model."""
    test = split(task, "test", count)
    audits = {name: audit(constructed(name, task), test) for name in constructible(task)}
    return pd.concat(audits, names=["model"]).reset_index()


class Audit(Detailed):
    name, tables, compared = "audit", ("audit",), True

    def measure(self, run: FinishedRun) -> pd.DataFrame:
        table = audit(run.model, run.test).reset_index()
        table.attrs = {}
        return table
