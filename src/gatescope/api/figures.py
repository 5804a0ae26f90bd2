"""The paper's figures and the live explorer, for any model or study."""

from pathlib import Path

from gatescope.api.plots import plotter
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.reports import paper_figures
from gatescope.reports.explorer.alone import write_explorer
from gatescope.reports.figures.export import Drawn
from gatescope.store.opening import Model, load
from gatescope.tasks.registry import GivenTask


def figure(
    number: int,
    source: Model,
    *,
    plot: Location | None = None,
    setting: str | None = None,
    with_embed: bool = False,
    task: GivenTask = None,
) -> Drawn:
    """The paper's Fig. 3 of a model, or its Fig. 4 of a folder of runs, with the rows drawn.

    Fig. 3 of a folder shows its analysed model. `with_embed` makes the embedding send each of its
    patches too. `setting` names one of a study's, and `plot` a file for the figure.
    """
    draw = plotter(plot)
    drawn = paper_figures.numbered(number, source, setting, with_embed, task)
    draw(lambda: drawn.figure)
    return drawn


def explore(model: Model, out: Location = "explorer.html", *, task: GivenTask = None) -> Path:
    """Write a page in which the model runs and can be patched, and give its path.

    Give `task` with the path of a model that was trained on a task of your own.
    """
    opened = load(model, None if isinstance(model, Subject) else task, pretrained=False)
    return write_explorer(opened, model, Path(out))
