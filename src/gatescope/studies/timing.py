"""How long training will take, from timing a few steps of it."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from gatescope.models.devices import one_thread
from gatescope.store.setting import Setting
from gatescope.studies.run import Run
from gatescope.training import Engine
from gatescope.waiting import duration

_TIMED_STEPS = 4
_TIMED_SEQUENCES = 1000  # where a step is one sequence, and far cheaper than a call
_GLANCE_TOKENS = 12_288
_GLANCED_SETTINGS = 8
_FEW_TOKENS = 10**7
_WORTH_SAYING_SECONDS = 90


def epoch_seconds(setting: Setting, engine: Engine) -> float:
    """With what is tracked."""
    training, spec = setting.training, setting.spec(0)
    model = spec.model(spec.untrained_state().weights).to(engine.device)
    tracking = sum(
        _seconds(partial(probe.measure, model)) * min(probe.per_epoch, training.steps_per_epoch)
        for probe in setting.probes()
    )
    return _training_seconds(setting, engine, _TIMED_STEPS, training.batch_size) + tracking


def forecast(runs: Sequence[Run], workers: int) -> str | None:
    """A sentence, if training will take minutes. It costs two small steps of a few settings."""
    left: Counter[Setting] = Counter()
    engines = {run.setting: run.engine for run in runs}
    for run in runs:
        left[run.setting] += run.ending.epochs - run.epochs
    tokens = sum(n * s.training.sequences * s.task.context for s, n in left.items())
    if tokens < _FEW_TOKENS or any(e.stacks or e.device != "cpu" for e in engines.values()):
        return None
    timed = list(left)[:: -(-len(left) // _GLANCED_SETTINGS)]
    with suppress(Exception):  # each run reports its own failure
        seconds = sum(left[each] * _glance(each, engines[each]) for each in timed)
        seconds *= left.total() / sum(left[each] for each in timed) / min(workers, len(runs))
        if seconds >= _WORTH_SAYING_SECONDS:
            return f"All of those epochs would take about {duration(seconds)}, before tracking"
    return None


def _glance(setting: Setting, engine: Engine) -> float:
    batch = min(setting.training.batch_size, max(_GLANCE_TOKENS // setting.task.context, 1))
    return _training_seconds(setting, engine, 1, batch)


def _training_seconds(setting: Setting, engine: Engine, steps: int, batch: int) -> float:
    """An epoch's, in proportion to so many steps."""
    training = setting.training
    steps = _TIMED_SEQUENCES if setting.architecture.learns_from_reward else steps
    few = min(training.sequences, steps * batch)
    spec = replace(setting.spec(0), training=replace(training, sequences=few, batch_size=batch))
    taken = _seconds(partial(engine.advance, [spec], [spec.untrained_state()], steps))
    return taken / steps * -(-training.sequences // batch)


def _seconds(call: Callable[[], object]) -> float:
    with one_thread():
        call()  # the first call compiles, and fills caches
        start = time.perf_counter()
        call()
        return time.perf_counter() - start
