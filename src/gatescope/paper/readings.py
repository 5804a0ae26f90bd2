"""Fair readings of the paper, where its text leaves the method open."""

from dataclasses import dataclass, replace

import numpy as np

from gatescope.models import Subject
from gatescope.patching import Path
from gatescope.tasks import Trials


@dataclass(frozen=True)
class Reading:
    """One way to run the paper's experiments.

    `opening` says where the opening trials count: "always", "never", or "mostly", which leaves
    them out of matching-register, output-gating and earlier-edit alone.
    """

    senders: tuple[str, ...] = ("L0",)
    opening: str = "mostly"
    last_trial_only: bool = False
    symbols_only: bool = False
    rewrite: bool = False

    def targets(self, trials: Trials) -> Trials:
        if self.last_trial_only:
            trials = trials.select(trials.trial == trials.task.length - 1)
        return trials.select(past_opening(trials)) if self.opening == "never" else trials

    def keys(self, role: str) -> Path:
        return Path(self.senders, ("L1.k",), f"{role}.symbol" if self.symbols_only else role)

    def queries(self) -> Path:
        return Path(self.senders, ("L1.q",), "target.query")


def with_mlp(model: Subject, path: Path) -> Path:
    """The path, sent by layer 0's MLP too if there is one, as in the audit. The paper has none."""
    joins = "L0" in path.senders and "MLP0" in model.senders()
    return replace(path, senders=(*path.senders, "MLP0")) if joins else path


def past_opening(trials: Trials) -> np.ndarray:
    """The targets for which both registers' stored trials are scored ones."""
    return trials.scored("stored") & trials.scored("other")


DEFAULT = "default"
READINGS = {
    DEFAULT: Reading(),
    "embed and layer 0 send": Reading(senders=("embed", "L0")),
    "opening trials always count": Reading(opening="always"),
    "opening trials never count": Reading(opening="never"),
    "only the last trial": Reading(last_trial_only=True),
    "only symbol tokens": Reading(symbols_only=True),
    "answers rewritten": Reading(rewrite=True),
}
