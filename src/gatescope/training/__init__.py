"""The engines, and one loop that calls whatever probes it is given."""

from gatescope.training.choice import choose_engine
from gatescope.training.engine import Engine
from gatescope.training.loop import Probe, Progress, Row, begin, train_epoch
from gatescope.training.spec import RunSpec, State, Training
