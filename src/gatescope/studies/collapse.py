"""A run can learn its task and then lose it, which its final scores don't show."""

from collections.abc import Sequence

import pandas as pd

from gatescope.errors import warn
from gatescope.statistics import Tables
from gatescope.statistics.tidy import COLLAPSED
from gatescope.store.seed_folder import BEST, epoch_of
from gatescope.studies.run import Run


def with_collapses_marked(tables: Tables) -> dict[str, pd.DataFrame]:
    """If any run collapsed, each table with rows by seed gets a column that says whose they are."""
    run, marked = ["setting", "seed"], dict(tables)
    fallen = pd.MultiIndex.from_frame(tables["runs"].query("status == 'collapsed'")[run])
    for name, table in tables.items() if len(fallen) else ():
        if "seed" in table:
            marked[name] = table.assign(**{COLLAPSED: table.set_index(run).index.isin(fallen)})
    return marked


def warn_of_collapse(runs: Sequence[Run]) -> None:
    """Give the remedy once, for the run that fell furthest."""
    if not (fallen := [run for run in runs if run.collapsed]):
        return
    run = max(fallen, key=lambda each: each.fall)
    others = f", and {len(fallen) - 1} more of the {len(runs)} runs fell too" * (len(fallen) > 1)
    if run.setting.architecture.learns_from_reward:
        remedy = "Lower the model's rates"
    else:
        remedy = f"Lower the learning rate, as with --lr {run.setting.training.lr / 3:.1g}"
    if run.folder is None:
        best = " With `out`, the best model on dev is saved too"
    else:  # the peak's weights may not have been kept
        is_peak = epoch_of(run.folder / BEST) == run.peak["epoch"]
        best = f" Its best model on dev is {run.folder / BEST}" * is_peak
    warn(
        f"{run.folder or f'seed {run.seed}'} fell from a dev accuracy of "
        f"{run.peak['dev_accuracy']:.2f} at epoch {run.peak['epoch']} to "
        f"{run.summary()['dev_accuracy']:.2f} at epoch {run.epochs}{others}. The tables are of the "
        f"last epoch, and mark such a run as collapsed. {remedy}, or end a run once it has learnt, "
        f"with --stop-at.{best}"
    )
