"""What is asked: rules, sampling, roles, edits, baselines, and sequences as text."""

from gatescope.tasks.base import Outcome, Task
from gatescope.tasks.edits import Edit, Gate, Marker, Pairs
from gatescope.tasks.reference_back import ReferenceBack
from gatescope.tasks.registry import make_task
from gatescope.tasks.splits import split
from gatescope.tasks.trials import Trials

__all__ = [
    "Edit",
    "Gate",
    "Marker",
    "Outcome",
    "Pairs",
    "ReferenceBack",
    "Task",
    "Trials",
    "make_task",
    "split",
]
