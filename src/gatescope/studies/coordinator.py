"""Hands legs of training to workers, and saves what they return."""

from collections import deque
from collections.abc import Sequence
from functools import partial
from itertools import groupby

from gatescope.studies.legs import Leg, failure_of, train_leg
from gatescope.studies.progress import Bars
from gatescope.studies.run import Run
from gatescope.studies.timing import forecast
from gatescope.workers.local import Workers

_MOST_STACKED = 64
_LEGS_A_SECOND = 10
_LONGEST_LEG_SECONDS = 8


def train_runs(runs: Sequence[Run], workers: Workers, bars: Bars) -> None:
    """Bring each run from where it was resumed to its end."""
    for run in runs:
        if run.status:
            run.save_results()
        else:
            run.reopen()
    waiting = deque(_teams([run for run in runs if not run.status]))
    if not waiting:
        return
    for engine in {team[0].engine.name: team[0].engine for team in waiting}.values():
        engine.prepare()

    untrained = [run for team in waiting for run in team]
    with bars.training(untrained) as show:
        if bars.shown and (sentence := forecast(untrained, workers.count)):
            bars.say(sentence)
        going = _top_up(waiting, 0, workers)
        for team, legs in workers.results():
            if isinstance(legs, Exception):
                legs = [Leg(failure=failure_of(legs))] * len(team)
            for run, leg in zip(team, legs, strict=True):
                run.record(leg)
            if unfinished := [run for run in team if not run.status]:
                _submit(unfinished, workers)  # first, so that no worker waits for the disk
            for run, leg in zip(team, legs, strict=True):
                run.save_checkpoints(leg.checkpoints)
                if run.status:
                    run.save_results()
                show(run)
            going = _top_up(waiting, going - (not unfinished), workers)


def _top_up(waiting: deque[list[Run]], going: int, workers: Workers) -> int:
    """Few runs at a time keep the workers' caches warm; twice their number keeps them busy.

    The last few start early, lest one be left to run alone.
    """
    while waiting and (
        going < workers.count * min(workers.count, 2) or len(waiting) < workers.count
    ):
        _submit(waiting.popleft(), workers)
        going += 1
    return going


def _teams(runs: list[Run]) -> list[list[Run]]:
    """The runs that advance together: one, or for a stacking engine all at the same epoch."""
    teams = []
    for _, group in groupby(runs, lambda run: (run.setting, run.engine.name, len(run.history))):
        alike = list(group)
        size = _MOST_STACKED if alike[0].engine.stacks else 1
        teams += [alike[first : first + size] for first in range(0, len(alike), size)]
    return teams


def _submit(team: list[Run], workers: Workers) -> None:
    batons, probes = [run.baton() for run in team], team[0].setting.probes()
    seconds = leg_seconds(workers.count)
    workers.submit(team, partial(train_leg, batons, team[0].engine, probes, seconds))


def leg_seconds(workers: int) -> float:
    """How long a leg may be. Each costs the coordinator time, and a kill loses those under way."""
    return min((workers - 1) / _LEGS_A_SECOND, _LONGEST_LEG_SECONDS)
