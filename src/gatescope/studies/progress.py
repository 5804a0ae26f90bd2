"""Progress on standard error: bars in a terminal, and a line per finished run anywhere."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from gatescope.studies.run import Run

_MOST_BARS = 16  # with more runs under way they can't be read, and are slow to draw


class Bars:
    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.console = Console(stderr=True, quiet=not shown, markup=False, highlight=False)

    def say(self, message: str) -> None:
        self.console.print(message, soft_wrap=True)

    @contextmanager
    def training(self, runs: Sequence[Run]) -> Iterator[Callable[[Run], None]]:
        """Gives the function to call whenever a run has moved on."""
        left = {run: run.ending.epochs - run.epochs for run in runs}
        total, own_bars, going = sum(left.values()), {}, set()
        self.say(f"Training {len(runs)} run{'s' * (len(runs) > 1)}, up to {total:,} epochs in all")
        with self._display() as display:
            overall = display.add_task("all epochs", total=total)

            def show(run: Run) -> None:
                before, left[run] = left[run], 0 if run.status else run.ending.epochs - run.epochs
                going.add(run)
                in_all = f"all epochs; runs under way: {len(going)}"
                display.update(overall, advance=before - left[run], description=in_all)
                if run not in own_bars and len(going) <= _MOST_BARS:
                    own_bars[run] = display.add_task("", total=run.ending.epochs)
                accuracy = run.summary()["dev_accuracy"]
                label = f"seed {run.seed}, dev accuracy {accuracy:.4f}"
                if run in own_bars:
                    display.update(own_bars[run], completed=run.epochs, description=label)
                if run.status:
                    if run in own_bars:
                        display.remove_task(own_bars.pop(run))
                    going.remove(run)
                    outcome = run.failure or f"dev accuracy {accuracy:.4f}"
                    name = run.folder or f"seed {run.seed}"
                    self.say(f"{name}: {run.summary()['status']} at epoch {run.epochs}, {outcome}")

            yield show

    @contextmanager
    def counting(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        self.say(label)
        with self._display() as display:
            bar = display.add_task("", total=total)
            yield lambda: display.advance(bar)

    def _display(self) -> progress.Progress:
        return progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self.console,
            disable=not (self.shown and (self.console.is_terminal or self.console.is_jupyter)),
            transient=True,
            refresh_per_second=2,
            redirect_stdout=False,
        )
