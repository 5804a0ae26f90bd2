"""The report's chapters: each one's title, and what builds its sections.

Those of `PER_SETTING` are built from a setting's view, and the others from the study's results.
A study whose settings were drawn has `OF_DRAWN` in the place of `OPENING` and `PER_SETTING`.
"""

from collections.abc import Mapping, Sequence

from gatescope.reports.blocks import Builder
from gatescope.reports.sections import (
    atlas,
    claims,
    comparison,
    generalisation,
    mechanism,
    method,
    model,
    seeds,
    solution,
    subjects,
    task,
    training,
)

Plan = Mapping[str, Sequence[Builder]]

OPENING: Plan = {
    "Comparisons": [claims.by_setting, comparison.compared, subjects.subjects, training.plateaus],
}
OF_DRAWN: Plan = {"Effects": [atlas.effects], "Seeds": [atlas.seeds]}
PER_SETTING: Plan = {
    "Verdicts": [claims.verdicts],
    "The task and the test": [task.task, task.patching],
    "One model up close": [
        model.which,
        model.attention,
        model.patches,
        model.live,
        model.audit,
        model.calibration,
    ],
    "Training and seeds": [
        seeds.claims_met,
        training.training,
        training.tracked,
        seeds.gating,
        seeds.seeds,
        training.transitions,
        seeds.retest,
    ],
    "Looking further": [
        solution.alternatives,
        solution.solution,
        mechanism.circuit,
        mechanism.mechanism,
        mechanism.strategies,
        generalisation.generalisation,
        generalisation.predictors,
        generalisation.transfer,
        claims.readings,
    ],
}
CLOSING: Plan = {
    "How this was made": [method.unmeasured, method.search, method.paragraph, method.method],
}
