"""A finished folder, opened: its tables, its models at any step, and its figures."""

from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from gatescope.files import Location
from gatescope.models.registry import OwnModel
from gatescope.reports.display.notebook import results_html
from gatescope.reports.page import figures_of
from gatescope.reports.view import views
from gatescope.reports.wording import claims_in_words
from gatescope.studies.advice import Advice, advise
from gatescope.studies.saved_results import SavedResults
from gatescope.tasks.registry import GivenTask


class Results(SavedResults):
    """What `results`, `study` and `replicate` give. `tables` holds a DataFrame by each name."""

    def figures(self, setting: str | None = None) -> dict[str, Figure]:
        """The report's figures, by name. Of several settings, name one to get its own too."""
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
