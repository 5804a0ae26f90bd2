"""`generate`, `check` and `baselines`: the commands that need a task and no model."""

from typing import Annotated

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_frame, print_json


def generate(
    count: Annotated[int, options.whole("How many sequences.")] = 10,
    seed: Annotated[int, options.whole("The same seed gives the same sequences.")] = 0,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Print sequences, one a line."""
    sequences = gs.generate(task, count, seed)
    if as_json:
        print_json(sequences)
    else:
        print(*sequences, sep="\n")


def check(task: options.TaskSettings = options.NO_TASK, as_json: options.Json = False) -> None:
    """Look for mistakes in a task of your own."""
    checked = gs.check_task(task)
    if as_json:
        print_json({"task": checked.describe(), "markers": list(checked.markers())})
    else:
        markers = ", ".join(checked.markers()) or "none"
        print(f"No mistake found in {checked.name}. Its markers: {markers}.")


def baselines(
    count: options.Count = 1000,
    data_seed: Annotated[int, options.whole("Fixes the splits.")] = 0,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Score simple strategies on the test split."""
    table = gs.baselines(task, count=count, data_seed=data_seed)
    if as_json:
        print_json(table.to_dict("index"))
    else:
        print_frame(table.reset_index())
