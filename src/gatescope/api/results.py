"""A finished folder, opened: its tables, its models at any step, and its figures."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gatescope.analysis.base import Analysis
from gatescope.api.training import Trained, listed, train_setting
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models.registry import OwnModel
from gatescope.reports.display.notebook import results_html
from gatescope.reports.page import figures_of
from gatescope.reports.view import views
from gatescope.reports.wording import claims_in_words
from gatescope.store.setting import Ending
from gatescope.studies.advice import Advice, advise
from gatescope.studies.saved_results import SavedResults
from gatescope.tasks.registry import GivenTask


class Results(SavedResults):
    """What `results`, `study` and `replicate` give. `tables` holds a DataFrame by each name.

    `settings` has each setting's values, and `analysed` its seed that did best on dev. `claims`
    are the verdicts on the paper's, and `versions` those of the packages.
    """

    def fork(
        self,
        seed: int,
        *,
        step: int | None = None,
        epoch: float | None = None,
        order: int | None = None,
        setting: str | None = None,
        epochs: int | None = None,
        stop_at: float | None = None,
        out: Location | None = None,
        engine: str | None = None,
        device: str = "cpu",
        analyses: Iterable[Analysis | str] = (),
        checkpoint_every: int = 1,
        progress: bool = True,
        **changes: Any,
    ) -> Trained:
        """Train a seed on from a `step` or `epoch`, with its optimiser and rate, as `train` would.

        `order` seeds another order of the data. `changes` are settings of training, such as lr or
        freeze, or `task`, `mix`, `track`, `start` and `graft`. With neither, it equals its parent.
        It ends as its parent was asked to, unless given `epochs`, counted from its parent's start.
        """
        if epochs is None and stop_at is not None:
            raise GatescopeError("give `epochs` beside `stop_at`")
        changes |= {} if order is None else {"order": order}
        changes |= {key: listed(changes[key]) for key in ("mix", "track") if key in changes}
        asked = None if epochs is None else Ending(epochs, stop_at)
        made, ending = self.plan_fork(seed, setting, epoch, step, asked, changes)
        assert made.fork
        engine = engine or ("autograd" if made.training.intervention else made.fork.engine)
        rest = out, engine, device, 1, analyses, checkpoint_every, progress
        return train_setting(made, [int(seed)], ending, *rest)

    def figures(self, setting: str | None = None) -> dict[str, Figure]:
        """The report's figures, by name. Of several settings, name one to get its own too.

        Its own `gating` then takes the place of the whole study's.
        """
        found = {view.label: view for view in views(self)}
        view = None if setting is None and len(found) > 1 else found.get(self._label(setting))
        return figures_of(self, view, self.own_tasks.get(view.label) if view else None)

    def claims_in_words(self, setting: str) -> tuple[str, pd.DataFrame]:
        """A sentence on the setting's seeds, and a row of text for each of the paper's claims."""
        claims = [claim for claim in self.claims if claim["setting"] == setting]
        return claims_in_words(claims, self.by_setting()[setting]["seeds"])

    def advice(self, folder: Location) -> list[Advice]:
        """What to run next in `folder`, each as a `text` and a `command`."""
        return advise(self, Path(folder))

    def _repr_html_(self) -> str:
        return results_html(self)


def results(folder: Location, *, task: GivenTask = None, model: OwnModel = None) -> Results:
    """Open what `train`, `study` or `replicate` saved. It trains nothing and writes nothing.

    Give `task` or `model` again if it was one of your own: a folder never runs code.
    """
    return Results.open(Path(folder), task, model)
