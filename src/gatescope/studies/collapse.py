"""A run can learn its task and then lose it, which its final scores don't show."""

from collections.abc import Sequence

from gatescope.errors import warn
from gatescope.studies.run import Run
from gatescope.studies.seed_files import BEST, epoch_of

LEAST_FALL = 0.1  # of dev accuracy


def warn_of_collapse(runs: Sequence[Run]) -> None:
    """Once, for the run that fell furthest."""
    falls = {
        run: run.peak["dev_accuracy"] - run.summary()["dev_accuracy"]
        for run in runs
        if not run.failure
    }
    if not (fallen := [run for run, fall in falls.items() if fall >= LEAST_FALL]):
        return
    run = max(fallen, key=falls.__getitem__)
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
        f"{run.summary()['dev_accuracy']:.2f} at epoch {run.epochs}{others}. Results are of the "
        f"last epoch. {remedy}, or end a run once it has learnt, with --stop-at.{best}"
    )
