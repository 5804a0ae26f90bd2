"""Whole training steps beside the peer, in a process where both do without AVX-512."""

import os
from functools import partial
from statistics import median
from unittest.mock import patch

import torch

from benchmarks import rivals
from benchmarks.processes import AVX2, has_avx2, in_new_process
from benchmarks.results import Findings, Row, Target
from benchmarks.timing import Size
from gatescope.training.tables.processor import REGISTER_LANES

_TARGET = partial(Target, "training with AVX2 at worst, times the peer", side="at least", goal=5)


def measure(size: Size) -> Findings:
    if not has_avx2():
        return Findings([], [_TARGET(None)], ["This processor can't run AVX2 code."])
    with patch.dict(os.environ, AVX2):
        times = in_new_process(partial(_times, size))
    speeds = {name: rivals.speed(each, "peer") or 0 for name, each in times.items()}
    rows: list[Row] = [{"with AVX2": "times as fast as the peer", **speeds}]
    for who in "gatescope", *rivals.PEERS:
        spent = {name: median(each[who]) for name, each in times.items()}
        rows.append({"with AVX2": f"{who}, microseconds a sequence", **spent})
    return Findings([rows], [_TARGET(min(speeds.values()))])


def _times(size: Size) -> dict[str, rivals.Times]:
    if (REGISTER_LANES, torch.backends.cpu.get_cpu_capability()) != (8, "AVX2"):
        raise RuntimeError("the kernel or PyTorch is not using AVX2")
    times = {}
    for spec in rivals.every_width(size):
        peers = rivals.in_pytorch(spec, rivals.PEERS, [], compiled=False)
        contenders = {"gatescope": rivals.in_gatescope(spec), **peers}
        rivals.check_losses(contenders)
        times[rivals.label(*rivals.shape_of(spec))] = rivals.microseconds(contenders, size, spec)
    return times
