"""Commands about a task."""

from typing import Annotated

import gatescope as gs
from gatescope.cli import options
from gatescope.cli.printing import print_frame, print_json


def generate(
    count: Annotated[int, options.whole("How many sequences.")] = 10,
    seed: Annotated[int, options.whole("The same seed gives the same sequences.")] = 0,
    task: options.TaskName = None,
    registers: options.Registers = None,
    symbols: options.Symbols = None,
    trials: options.Trials = None,
    as_json: options.Json = False,
) -> None:
    """Print sequences, one a line."""
    chosen = options.chosen_task(options.task_settings(task, registers, symbols, trials))
    sequences = gs.generate(chosen, count, seed)
    if as_json:
        print_json(sequences)
    else:
        print("\n".join(sequences))


def baselines(
    count: Annotated[int, options.whole("How many test sequences.")] = 1000,
    data_seed: Annotated[int, options.whole("Fixes the splits.")] = 0,
    task: options.TaskName = None,
    registers: options.Registers = None,
    symbols: options.Symbols = None,
    trials: options.Trials = None,
    as_json: options.Json = False,
) -> None:
    """Score simple strategies on the test split."""
    chosen = options.chosen_task(options.task_settings(task, registers, symbols, trials))
    table = gs.baselines(chosen, count=count, data_seed=data_seed)
    if as_json:
        print_json(table.to_dict("index"))
    else:
        print_frame(table.reset_index())
