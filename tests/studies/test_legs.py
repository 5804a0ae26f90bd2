"""What is stored does not depend on how a run's epochs were grouped into legs."""

import hashlib
import itertools
import signal
from contextlib import suppress

import pytest
from plain import assert_same_tensors

import gatescope as gs
from gatescope.files import read_json
from gatescope.store.checkpoints import kept_epochs
from gatescope.store.setting import Ending, Setting
from gatescope.studies import coordinator, legs, run
from gatescope.studies.progress import Bars
from gatescope.studies.saved_runs import open_runs, saved_runs
from gatescope.training import Training
from gatescope.workers.local import Workers

TINY = {"d_model": 8, "sequences": 64, "batch_size": 32, "epochs": 9, "track_pairs": 0}
TINY |= {"track_per_epoch": 2, "progress": False, "workers": 1}


def train(**settings):
    return gs.train(gs.ReferenceBack(trials=3), **TINY | settings)


@pytest.fixture
def legs_of(monkeypatch):
    """Sets a leg's length in epochs, by a clock that only they move. Gives the lengths found."""
    clock, lengths, next_epoch, record = [0], [], legs._next_epoch, run.Run.record

    def timed(*given):
        clock[0] += 1
        return next_epoch(*given)

    def noted(self, leg):
        lengths.append(len(leg.history))
        record(self, leg)

    def choose(epochs):
        monkeypatch.setattr(coordinator, "leg_seconds", lambda _: epochs + 0.5)
        lengths.clear()
        return lengths

    monkeypatch.setattr(legs, "monotonic", lambda: clock[0])
    monkeypatch.setattr(legs, "_next_epoch", timed)
    monkeypatch.setattr(run.Run, "record", noted)
    return choose


def stored(folder):
    """Each file's content. safetensors orders a header's entries by chance, and so the seal."""
    found = {}
    for path in folder.glob("seed-*/**/*.*"):
        data = path.read_bytes()
        if path.suffix == ".safetensors":
            end = 8 + int.from_bytes(data[:8], "little")
            data = sorted(data[:end]), hashlib.sha256(data[end:]).hexdigest()
        elif path.suffix == ".json":
            data = read_json(path) | {"seal": None}
        found[path.relative_to(folder)] = data
    return found


@pytest.mark.parametrize("engine", ["tables", "stacked"])
@pytest.mark.parametrize("every", [1, 4])
@pytest.mark.parametrize("stop_at", [None, 0.6])
def test_legs_of_any_length_store_the_same(engine, every, stop_at, legs_of, tmp_path):
    asked = {"seeds": "0-2", "engine": engine, "checkpoint_every": every, "stop_at": stop_at}
    for length in 1, 3, 100:
        lengths = legs_of(length)
        train(out=tmp_path / str(length), **asked | {"epochs": 2})
        ended = train(out=tmp_path / str(length), **asked).runs["epochs"]
        assert max(lengths) == min(length, max(ended.max() - 2, 3))
        assert stored(tmp_path / str(length)) == stored(tmp_path / "1")
    assert ended.nunique() > 1 if stop_at else set(ended) == {9}


def test_a_long_patience_reaches_back_across_legs(legs_of):
    setting = Setting(gs.ReferenceBack(trials=3), gs.Transformer(d_model=8), Training(sequences=8))
    for length in 1, 2, 100:
        legs_of(length)
        runs = open_runs(None, setting, [0], Ending(9, 0.0, 5), "auto", "cpu")
        coordinator.train_runs(runs, Workers(1), Bars(False))
        assert (runs[0].status, runs[0].epochs) == ("reached criterion", 5)


@pytest.mark.parametrize("fault", ["raises", "diverges"])
def test_a_failure_within_a_leg_keeps_the_epochs_before_it(fault, legs_of, tmp_path, monkeypatch):
    rates = Training.rates

    def failing(training, steps):
        if steps.start >= 10 and fault == "raises":
            raise ValueError("no rate")
        return rates(training, steps) * (1e38 if steps.start >= 10 else 1)

    monkeypatch.setattr(Training, "rates", failing)
    for length in 1, 100:
        legs_of(length)
        with pytest.raises(gs.GatescopeError, match=r"no rate|diverged"):
            train(out=tmp_path / str(length), checkpoint_every=4).model  # noqa: B018
        assert kept_epochs(tmp_path / str(length) / "seed-0") == [0, 4, 5]
    assert stored(tmp_path / "1") == stored(tmp_path / "100")


def test_a_leg_is_bounded_in_time_and_in_size(legs_of, tmp_path, monkeypatch):
    assert [coordinator.leg_seconds(count) for count in (1, 11, 500, 4096)] == [0, 1, 8, 8]
    lengths = legs_of(4)
    train(out=tmp_path / "time")
    assert lengths == [4, 4, 2]
    size = (tmp_path / "time/seed-0/checkpoints/epoch-0001.safetensors").stat().st_size
    monkeypatch.setattr(legs, "_MOST_BYTES", 2.5 * size)
    legs_of(100)
    train(out=tmp_path / "size")
    assert lengths == [3, 3, 3, 1]


@pytest.mark.parametrize("every", [1, 4])
def test_a_stop_between_any_two_writes_is_resumed(every, legs_of, tmp_path, monkeypatch):
    whole, write = train(out=tmp_path / "whole", checkpoint_every=every), run.write_atomically
    for count in itertools.count(1):
        out, written = tmp_path / str(count), []

        def cut(path, data, written=written, count=count):
            if len(written) == count:
                raise KeyboardInterrupt
            write(path, data)
            written.append(path)

        legs_of(4)
        with monkeypatch.context() as patch, suppress(KeyboardInterrupt):
            patch.setattr(run, "write_atomically", cut)
            train(out=out, checkpoint_every=every)
            break
        assert saved_runs(out)[0].epochs == int(written[-1].stem[-4:])
        legs_of(3)
        assert train(out=out, checkpoint_every=every).curves.equals(whole.curves)
        for name in "seed-0/model.safetensors", "seed-0/best.safetensors":
            assert_same_tensors(gs.load(out / name), gs.load(tmp_path / "whole" / name))
    assert count > 4


KILLED = """
import os, signal, sys
import gatescope as gs
from gatescope.studies import coordinator, legs

def dying(team, *given, next_epoch=legs._next_epoch):
    clock[0] += 1
    if len(team[0].history) == 7:
        os.kill(os.getpid(), signal.SIGKILL)
    return next_epoch(team, *given)

clock = [0]
legs._next_epoch, legs.monotonic, coordinator.leg_seconds = dying, lambda: clock[0], lambda _: 4.5
gs.train(gs.ReferenceBack(trials=3), out=sys.argv[1], **{})
"""


def test_a_kill_loses_only_the_leg_under_way(legs_of, process, tmp_path):
    train(out=tmp_path / "whole")
    assert process("-c", KILLED.format(TINY), tmp_path / "out").code == -signal.SIGKILL
    assert kept_epochs(tmp_path / "out/seed-0") == [0, 1, 2, 3]
    lengths = legs_of(5)
    train(out=tmp_path / "out")
    assert lengths == [5, 1]
    assert stored(tmp_path / "out") == stored(tmp_path / "whole")


def test_many_runs_under_way_are_counted_and_few_have_bars(monkeypatch):
    setting = Setting(gs.ReferenceBack(trials=3), gs.Transformer())
    runs, bars = open_runs(None, setting, list(range(40)), Ending(9), "auto", "cpu"), Bars(False)
    display = bars._display()
    monkeypatch.setattr(bars, "_display", lambda: display)
    with bars.training(runs) as show:
        for each in runs:
            each.record(legs.Leg([[{"dev_accuracy": 0.5}]] * 4))
            show(each)
        overall, *own = display.tasks
        assert (overall.completed, overall.description[-2:], len(own)) == (40 * 3, "40", 16)
        for each in runs:
            each.record(legs.Leg(failure="failed"))
            show(each)
        assert display.tasks == [overall] and overall.finished
