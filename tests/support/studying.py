"""Small studies run for real, and their comparison."""

import time

import pandas as pd
from plain import assert_same_tensors

import gatescope as gs
from gatescope.store.results import read_results

SMALL = """
seeds = "0-2"
epochs = 6
analyses = ["audit"]
task.trials = 3
model.d_model = 8
training.sequences = 2048
training.batch_size = 32
tracking.pairs = 16
tracking.per_epoch = 2
"""


def assert_same_study(first, second, task=None):
    ours, theirs = read_results(first), read_results(second)
    assert list(ours.tables) == list(theirs.tables)
    for name, table in ours.tables.items():
        pd.testing.assert_frame_equal(table, theirs.tables[name], check_exact=True)
    assert set(ours.tables["runs"]["status"]) == {"finished"}
    files = [sorted(p.relative_to(folder) for p in folder.rglob("*")) for folder in (first, second)]
    assert files[0] == files[1]
    for path in first.glob("runs/*/seed-*/model.safetensors"):
        assert_same_tensors(gs.load(path, task), gs.load(second / path.relative_to(first), task))


def wait_for(condition, seconds=300):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found
