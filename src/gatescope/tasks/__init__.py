"""What is asked: rules, sampling, roles, edits, baselines, and sequences as text."""

from gatescope.tasks.base import Condition, Outcome, Task
from gatescope.tasks.edits import Edit, Gate, Marker, Pairs
from gatescope.tasks.flip_flop import FlipFlop
from gatescope.tasks.n_back import NBack
from gatescope.tasks.pools import Pool
from gatescope.tasks.reference_back import ReferenceBack
from gatescope.tasks.registry import make_task
from gatescope.tasks.sir2 import SIR2
from gatescope.tasks.splits import split
from gatescope.tasks.trials import Trials
