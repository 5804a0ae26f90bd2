"""`generate`, `check` and `baselines`: the commands that need a task and no model."""

from typing import Annotated

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import Json, Output, print_frame


def generate(
    count: Annotated[int, options.whole("How many sequences.")] = 10,
    seed: Annotated[int, options.whole("The same seed gives the same sequences.")] = 0,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Print sequences, one a line."""
    sequences = gs.generate(task, count, seed)
    yield Json(sequences)
    print(*sequences, sep="\n")


def check(task: options.TaskSettings = options.NO_TASK) -> Output:
    """Look for mistakes in a task of your own."""
    checked = gs.check_task(task)
    yield Json({"task": checked.describe(), "markers": list(checked.markers())})
    markers = ", ".join(checked.markers()) or "none"
    print(f"No mistake found in {checked.name}. Its markers: {markers}.")


def baselines(
    count: options.Count = 1000,
    data_seed: Annotated[int, options.whole("Fixes the splits.")] = 0,
    task: options.TaskSettings = options.NO_TASK,
) -> Output:
    """Score simple strategies on the test split."""
    table = gs.baselines(task, count=count, data_seed=data_seed)
    yield Json(table.to_dict("index"))
    print_frame(table.reset_index())
