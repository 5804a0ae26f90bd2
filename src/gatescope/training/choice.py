"""Which engine trains a run. `auto` decides from shapes, never from timings."""

from gatescope.errors import GatescopeError
from gatescope.models.devices import check_device
from gatescope.settings import check_choice
from gatescope.training.autograd import AutogradEngine
from gatescope.training.engine import Engine
from gatescope.training.spec import RunSpec
from gatescope.training.tables_engine import TablesEngine

ENGINES: dict[str, type[Engine]] = {each.name: each for each in (TablesEngine, AutogradEngine)}


def choose_engine(spec: RunSpec, name: str = "auto", device: str = "cpu") -> Engine:
    check_choice("engine", name, ["auto", *ENGINES])
    check_device(device)
    if name == "auto":
        name = _fastest(spec, device)
    engine = ENGINES[name](device)
    if reason := engine.refuses(spec):
        raise GatescopeError(f"the {name} engine can't train this run, as {reason}: use auto")
    return engine


def _fastest(spec: RunSpec, device: str) -> str:
    return "autograd" if TablesEngine(device).refuses(spec) else "tables"
