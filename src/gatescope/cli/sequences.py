"""Commands about a task."""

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
    chosen = options.chosen_task(task)
    sequences = gs.generate(chosen, count, seed)
    if as_json:
        print_json(sequences)
    else:
        print(*sequences, sep="\n")


def check(task: options.TaskSettings = options.NO_TASK, as_json: options.Json = False) -> None:
    """Look for mistakes in a task of your own."""
    chosen = options.chosen_task(task)
    gs.check_task(chosen)
    if as_json:
        print_json({"task": chosen.describe(), "markers": list(chosen.markers())})
    else:
        markers = ", ".join(chosen.markers()) or "none"
        print(f"No mistake found in {chosen.name}. Its markers: {markers}.")


def baselines(
    count: options.Count = 1000,
    data_seed: Annotated[int, options.whole("Fixes the splits.")] = 0,
    task: options.TaskSettings = options.NO_TASK,
    as_json: options.Json = False,
) -> None:
    """Score simple strategies on the test split."""
    chosen = options.chosen_task(task)
    table = gs.baselines(chosen, count=count, data_seed=data_seed)
    if as_json:
        print_json(table.to_dict("index"))
    else:
        print_frame(table.reset_index())
