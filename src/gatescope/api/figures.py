"""The paper's figures and the live explorer, for any model or study."""

from pathlib import Path

from gatescope.api.results import results
from gatescope.errors import GatescopeError
from gatescope.files import Location
from gatescope.models import Subject
from gatescope.reports import paper_figures
from gatescope.reports.explorer.alone import write_explorer
from gatescope.reports.figures.export import check_picture, save_picture
from gatescope.settings import SHIPPED, check_flag
from gatescope.store.opening import Model, is_shipped, load, names_runs
from gatescope.store.run_folder import is_run_folder
from gatescope.tasks.registry import GivenTask


def figure(
    number: int,
    source: Model,
    *,
    plot: Location | None = None,
    setting: str | None = None,
    with_embed: bool = False,
    task: GivenTask = None,
) -> paper_figures.Drawn:
    """The paper's Fig. 3 of a model, or its Fig. 4 of a folder of runs, with the rows drawn.

    Fig. 3 of a folder shows its analysed model. `with_embed` makes the embedding send each of its
    patches too. `setting` names one of a study's, and `plot` a file for the figure.
    """
    if number not in (3, 4):
        raise GatescopeError(f"the figures that can be drawn are 3 and 4, not {number!r}")
    check_flag("with_embed", with_embed)
    if plot is not None:
        check_picture(Path(plot))
    if number == 4 and with_embed:
        raise GatescopeError("with_embed is for Fig. 3: Fig. 4 shows what training tracked")
    if names_runs(source):
        folder = Path(str(source))
        if task and number == 4 and not is_run_folder(folder):
            raise GatescopeError("Fig. 4 of a study is drawn from its tables, and takes no task")
        found = results(folder, task=task)
        view = paper_figures.chosen_view(found, setting, folder)
        if number == 4:
            drawn = paper_figures.training(view)
        else:
            model = found.model(setting=view.label)
            caption = f"Seed {view.analysed}, which did best on dev."
            drawn = paper_figures.patches(model, with_embed, caption)
    elif number == 4 or setting is not None:
        needs = "Fig. 4" if number == 4 else "a setting"
        raise GatescopeError(
            f"{needs} needs a folder of train, study or replicate, and {source} is not one"
        )
    else:
        model = load(source, task, pretrained=False)
        caption = f"The model {source}. {SHIPPED[str(source)]}" if is_shipped(source) else ""
        drawn = paper_figures.patches(model, with_embed, caption)
    if plot is not None:
        save_picture(drawn.figure, Path(plot))
    return drawn


def explore(model: Model, out: Location = "explorer.html", *, task: GivenTask = None) -> Path:
    """Write a page in which the model runs and can be patched, and give its path.

    Give `task` with the path of a model that was trained on a task of your own.
    """
    opened = load(model, None if isinstance(model, Subject) else task, pretrained=False)
    return write_explorer(opened, model, Path(out))
