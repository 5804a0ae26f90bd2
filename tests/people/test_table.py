"""The table of trials is read by a task's own fields."""

import pandas as pd

from gatescope.people.options import Options
from gatescope.people.reading import read_trials
from gatescope.people.table import Role

N_BACK = {
    "letter": Role("stimulus", "symbol", is_needed=True, is_free_text=True),
    "target": Role("", "answer", {"hit": "yes 1", "foil": "no 0"}, is_needed=True),
}


def test_another_tasks_trials_are_read_by_its_fields():
    logged = {
        "stimulus": [None, "B", "K", "B", "T"],
        "due": [None, None, None, 1, 0],
        "response": [None, None, None, "f", "f"],
        "rt": [9.1, None, None, 0.52, 0.61],
    }
    options = Options.of(N_BACK, {"columns": {"target": "due"}, "codes": {"hit": ["f", 1]}})
    table = read_trials(pd.DataFrame(logged).assign(participant="a", block=1), options)
    assert list(table["reason"]) == ["", "", "", "", "not a trial"]
    assert table[["symbol", "answer", "outcome", "follows"]][:4].to_numpy().tolist() == [
        ["b", "", "miss", False],
        ["k", "", "miss", True],
        ["b", "yes", "correct", True],
        ["t", "no", "error", True],
    ]
    assert list(table["rt"][2:4]) == [520, 610]
