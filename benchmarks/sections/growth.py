"""Time and memory at ten times the sequences, seeds, symbols or trials, and with a pool."""

from dataclasses import replace
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Findings, Row, Target
from benchmarks.runs import pool_runs
from benchmarks.timing import Size, cpu_seconds
from gatescope.analysis.gating.tracking import Tracking
from gatescope.models import Transformer
from gatescope.tasks import ReferenceBack
from gatescope.training import Engine, RunSpec, State, begin, choose_engine
from gatescope.training.tables import prepare

_ENGINES = ("tables", "autograd")
_ROUNDS = 3


class Costs(NamedTuple):
    picked: str
    data_seconds: float
    step_seconds: dict[str, float]
    megabytes: dict[str, float]


def measure(size: Size) -> Findings:
    prepare()
    task, training = ReferenceBack(trials=2) if size.tiny else ReferenceBack(), size.training
    base = RunSpec(task, Transformer(), training, seed=0)
    cases = {
        "default": [base],
        "sequences x 10": [
            replace(base, training=replace(training, sequences=10 * training.sequences))
        ],
        "seeds x 10": [replace(base, seed=seed) for seed in range(10)],
        "symbols x 10": [replace(base, task=replace(task, symbols=10 * task.symbols))],
        "trials x 10": [replace(base, task=replace(task, trials=10 * task.trials))],
        **{name: [spec] for name, spec in pool_runs(size).items()},
    }
    rows: list[Row] = []
    right = 0
    for name, specs in cases.items():
        call = partial(_costs, specs, size)
        costs = call() if size.tiny else in_new_process(call)
        right += costs.step_seconds[costs.picked] == min(costs.step_seconds.values())
        rows.append(
            {
                "job": name,
                "drawing the data, s": costs.data_seconds,
                **{f"{each}, ms a step": 1e3 * costs.step_seconds[each] for each in _ENGINES},
                "`auto` picks": costs.picked,
                "its peak, MB": costs.megabytes[costs.picked],
            }
        )
    target = Target("sizes at which `auto` picks the faster engine", right, "at least", len(cases))
    return Findings([rows], [target])


def _costs(specs: list[RunSpec], size: Size) -> Costs:
    """A step is one of every seed. The peak covers the data, the steps and the tracking."""
    picked = choose_engine(specs[0])
    costs = Costs(picked.name, cpu_seconds(specs[0].data), {}, {})
    states = [spec.initial_state() for spec in specs]
    begin(specs[0], picked, [] if size.tiny else Tracking().probes())
    # A peak never falls, so the engine whose memory is reported goes first.
    for name in sorted(_ENGINES, key=lambda name: name != picked.name):
        costs.step_seconds[name] = _step_seconds(choose_engine(specs[0], name), specs, states, size)
        costs.megabytes[name] = peak_megabytes()
    return costs


def _step_seconds(engine: Engine, specs: list[RunSpec], states: list[State], size: Size) -> float:
    engine.prepare()
    step = partial(engine.advance, specs, states, 1)
    step()  # the first takes its memory from the system, a page at a time
    once = cpu_seconds(step)
    # Enough steps to spread a call's fixed cost, as training does; but some take seconds each.
    steps = max(round(2 * size.turn / once), 1)
    if steps == 1:
        return once
    advance = partial(engine.advance, specs, states, steps)
    return median(cpu_seconds(advance) for _ in range(_ROUNDS)) / steps
