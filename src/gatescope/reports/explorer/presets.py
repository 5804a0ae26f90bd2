"""What one click loads: the rows of the paper's Fig. 3, or else an example of each marker."""

from typing import Any

from gatescope.analysis.gating.markers import best_receiver, narrow_gates
from gatescope.models import Route, Subject
from gatescope.paper.evidence import ATTENDED_FROM, MOVED_OFF_AT, outside_paper
from gatescope.paper.figure3 import figure3
from gatescope.reports.examples import marker_examples, plain_example
from gatescope.reports.figures.patches import TITLES
from gatescope.reports.phrases import words

Preset = dict[str, Any]

# Each row's label, and what its claim asks beyond the answer: that attention `movesOff` the stored
# trial or not, that it `arrives` at the other register's, and that another row's patch works too.
_ROWS: dict[str, tuple[str, dict[str, Any]]] = {
    "a": ("no patch", {}),
    "b": ("input gate", {"movesOff": True}),
    "c": ("address", {"movesOff": True}),
    "d": ("control", {"movesOff": False, "testableIf": "e"}),
    "e": ("output gate", {"movesOff": True, "arrives": True}),
    "f": ("new content", {"alongWith": "e"}),
}
_RECEIVERS = {"keys": "L1.k", "queries": "L1.q"}


def presets(model: Subject) -> list[Preset]:
    """Each has a label, a title and a state to load. `expected` is a gating model's answer."""
    # With more registers, no sequence opens as the paper's does.
    if outside_paper(model) or len(model.task.fields["register"]) != 2:
        return _markers(model)
    return _figure3(model) or _markers(model)


def _figure3(model: Subject) -> list[Preset]:
    table, found = figure3(model), []
    for name, row in table.groupby("row", sort=False) if len(table) else ():
        paths = [
            {"to": _RECEIVERS[site], "at": tokens["position"].tolist()}
            for site, tokens in row[row["patched"] != ""].groupby("patched")
        ]
        state = {
            "clean": list(row["clean"]),
            "corrupt": list(row["corrupt"]) if paths else None,
            "senders": ["L0"],
            "paths": paths or [{"to": "L1.k", "at": list(range(len(row)))}],
        }
        label, rule = _ROWS[name]
        found.append(
            {
                "label": f"{name} \N{MIDDLE DOT} {label}",
                "row": name,
                "title": TITLES[name],
                "expected": row["paper"].iloc[0],
                "rule": rule | {"movedOffAt": MOVED_OFF_AT, "attendedFrom": ATTENDED_FROM},
                "state": state,
            }
        )
    return found


def _markers(model: Subject) -> list[Preset]:
    gates, markers = narrow_gates(model)[best_receiver(model)], model.task.markers()
    examples = marker_examples(model.task)
    clean = next((each.clean for each in examples.values()), None) or plain_example(model.task)
    state = _state(clean, None, gates["write"], list(range(len(clean))))
    found = [{"label": "no patch", "title": "No patch", "state": state}]
    for name, example in examples.items():
        route, expected = gates[markers[name].gate], example.corrupt_answer
        state = _state(example.clean, example.corrupt, route, example.positions)
        label, title = words(name), words(name).capitalize()
        found.append({"label": label, "title": title, "expected": expected, "state": state})
    return found


def _state(clean: list[str], corrupt: list[str] | None, route: Route, at: list[int]) -> Preset:
    paths = [{"to": receiver, "at": at} for receiver in route.receivers]
    return {"clean": clean, "corrupt": corrupt, "senders": route.senders, "paths": paths}
