"""Which engine trains a run. `auto` decides from shapes, never from timings."""

from gatescope.errors import GatescopeError
from gatescope.models import Transformer
from gatescope.models.devices import check_device
from gatescope.settings import check_choice
from gatescope.training.autograd import AutogradEngine
from gatescope.training.engine import Engine
from gatescope.training.memory import MOST_SEQUENCE_BYTES, sequence_bytes
from gatescope.training.reward import RewardEngine
from gatescope.training.spec import RunSpec
from gatescope.training.stacked import StackedEngine
from gatescope.training.tables import scratch_bytes
from gatescope.training.tables_engine import TablesEngine, sizes_of

MOST_SCORES = 2_000_000_000
# Half of what `tables` accepts, so that a folder still goes on in a version that pads more.
_MOST_CHOSEN_BYTES = 512 * 2**20
ENGINES: dict[str, type[Engine]] = {
    each.name: each for each in (TablesEngine, AutogradEngine, StackedEngine, RewardEngine)
}


def choose_engine(spec: RunSpec, name: str = "auto", device: str = "cpu") -> Engine:
    """The engine of this name, or for "auto" the fastest. It must be able to train the run."""
    check_choice("engine", name, ["auto", *ENGINES])
    check_device(device)
    # A folder goes on with the engine that it began with, though the user may have asked for auto.
    remedy = "use auto" if device == "cpu" else "use the device cpu, or auto in a new folder"
    if name == "auto":
        name, remedy = _fastest(spec, device), "use the device cpu"
    engine = ENGINES[name](device)
    own = spec.training.intervention and name != AutogradEngine.name
    if reason := "it has an intervention" if own else engine.refuses(spec):
        raise GatescopeError(f"the {name} engine can't train this run, as {reason}: {remedy}")
    if name != TablesEngine.name:
        _check_size(spec)
    return engine


def _check_size(spec: RunSpec) -> None:
    model, batch = spec.architecture, spec.training.largest_batch
    if (needed := sequence_bytes(model, spec.task)) > MOST_SEQUENCE_BYTES:
        raise GatescopeError(
            f"training on one sequence would take {needed >> 20:,} MB, and the limit is "
            f"{MOST_SEQUENCE_BYTES >> 20:,} MB: use fewer trials, layers or heads"
        )
    heads = model.layers * model.heads if isinstance(model, Transformer) else 0
    if (scores := batch * heads * spec.task.context**2) > MOST_SCORES:
        raise GatescopeError(
            f"a training step would compute {scores:,} attention scores, and the limit is "
            f"{MOST_SCORES:,}: lower the batch size"
        )


def _fastest(spec: RunSpec, device: str) -> str:
    if spec.architecture.learns_from_reward:
        return "reward"
    if spec.training.intervention:
        return "autograd"
    if device != "cpu":
        return "autograd" if StackedEngine(device).refuses(spec) else "stacked"
    return "autograd" if TablesEngine(device).refuses(spec) or not _tables_pay(spec) else "tables"


def _tables_pay(spec: RunSpec) -> bool:
    """Whether building a step's tables costs less than autograd's whole step.

    Once they are built, a sequence costs about a tenth of what it does in autograd. The costs are
    in nanoseconds, roughly fitted on one machine; where they are close, either engine will do.
    """
    model, length, tokens = spec.architecture, spec.task.context, len(spec.task.vocabulary)
    assert isinstance(model, Transformer)
    width, features = model.heads * model.d_head, length + tokens
    batch = spec.training.largest_batch
    weights = model.d_model * (width + model.heads * tokens / 3)
    tables = (features + width) * weights / 2 + features**2 * (2 * model.heads + width / 10)
    autograd = 2_000_000 + batch * length * (20 * model.heads * length + 30 * width + weights / 2)
    return tables < autograd and scratch_bytes(sizes_of(spec.task, model)) <= _MOST_CHOSEN_BYTES
