"""A study of many tiny runs, beside one of a tenth as many, and beside its own rerun."""

import tempfile
import time
from functools import partial
from pathlib import Path

import gatescope as gs
from benchmarks.processes import in_new_process, peak_megabytes
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size
from gatescope.training.tables import prepare

_STUDY = """
seeds = "1-{seeds}"
epochs = 1
analyses = ["audit"]
task.trials = 3
model.d_model = 8
training.lr = [0.01, 0.02]
training.sequences = 64
"""


def measure(size: Size) -> Findings:
    prepare()
    few, many = (2, 4) if size.tiny else (200, 2000)
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for runs in few, many, many:
            job = partial(_study, Path(folder), runs)
            costs.append(job() if size.tiny else in_new_process(job))
    names = f"{few:,} runs", f"{many:,} runs", f"{many:,} runs, again"
    rows: list[Row] = [
        {"study": name, "CPU seconds": seconds, "peak, MB": peak}
        for name, (seconds, peak) in zip(names, costs, strict=True)
    ]
    (short, small), (long, large), (again, _) = costs
    targets = [
        Target("2,000 runs, times the time of 200", long / short, "under", 10.5),
        Target("2,000 runs, times the memory of 200", large / small, "under", 1.1),
        Target("2,000 runs again, times their first time", again / long, "under", 0.1),
    ]
    return Findings([rows], targets)


def _study(folder: Path, runs: int) -> tuple[float, float]:
    file = folder / "study.toml"
    file.write_text(_STUDY.format(seeds=runs // 2))
    start = time.process_time()
    gs.study(file, folder / str(runs), workers=1, progress=False)
    return time.process_time() - start, peak_megabytes()
