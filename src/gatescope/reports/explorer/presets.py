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

_LABELS = {
    "a": "no patch",
    "b": "input gate",
    "c": "address",
    "d": "control",
    "e": "output gate",
    "f": "new content",
}
# What each row's claim asks beyond the answer: that attention `movesOff` the stored trial or not,
# that it `arrives` at the other register's, and that the query patch of another row works too.
_RULES: dict[str, dict[str, Any]] = {
    "a": {},
    "b": {"movesOff": True},
    "c": {"movesOff": True},
    "d": {"movesOff": False, "testableIf": "e"},
    "e": {"movesOff": True, "arrives": True},
    "f": {"alongWith": "e"},
}
_RECEIVERS = {"keys": "L1.k", "queries": "L1.q"}


def presets(model: Subject) -> tuple[bool, list[Preset]]:
    """Whether they are the paper's, and the presets. `expected` is a gating model's answer."""
    # With more registers, no sequence opens as the paper's does.
    if (
        not outside_paper(model)
        and len(model.task.fields["register"]) == 2
        and (rows := _figure3(model))
    ):
        return True, rows
    return False, _markers(model)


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
        found.append(
            {
                "label": f"{name} \N{MIDDLE DOT} {_LABELS[name]}",
                "row": name,
                "title": TITLES[name],
                "expected": row["paper"].iloc[0],
                "rule": _RULES[name] | {"movedOffAt": MOVED_OFF_AT, "attendedFrom": ATTENDED_FROM},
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
        found.append(
            {
                "label": words(name),
                "title": words(name).capitalize(),
                "expected": example.corrupt_answer,
                "state": _state(
                    example.clean, example.corrupt, gates[markers[name].gate], example.positions
                ),
            }
        )
    return found


def _state(clean: list[str], corrupt: list[str] | None, route: Route, at: list[int]) -> Preset:
    paths = [{"to": receiver, "at": at} for receiver in route.receivers]
    return {"clean": clean, "corrupt": corrupt, "senders": route.senders, "paths": paths}
