"""The `tables` engine trains to the same bits on every processor.

A change that moves these digests turns every seed into another model. It needs a new version and a
line in CHANGELOG.md.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import same_bits

from gatescope.models.kinds.transformer.architecture import sinusoids
from gatescope.training.tables import processor
from gatescope.training.tables.routes import patterns_pay

COMMITTED = json.loads(Path(same_bits.__file__).with_suffix(".json").read_text())


@pytest.mark.skipif(not processor.FUSES, reason="this processor rounds products before adding them")
@pytest.mark.parametrize("name", COMMITTED)
def test_this_processors_code_gives_the_committed_weights(name):
    task, model = same_bits.RUNS[name]
    route = patterns_pay(task.context, len(task.vocabulary), model.heads, model.d_head)
    assert name.startswith("by patterns" if route else "by outputs")
    assert same_bits.digest(name) == COMMITTED[name]


def test_avx2_code_gives_the_committed_weights(in_avx2):
    lanes = "from gatescope.training.tables.processor import *; print(REGISTER_LANES)"
    assert in_avx2("-c", lanes) == "8\n"
    assert json.loads(in_avx2(same_bits.__file__)) == COMMITTED


@pytest.mark.parametrize(("positions", "width"), [(1, 1), (48, 32), (50, 7), (4000, 130)])
def test_sinusoids_follow_their_formula(positions, width):
    column = np.arange(width)
    angles = np.arange(positions)[:, None] / 10_000 ** (column // 2 * 2 / width)
    expected = np.where(column % 2 == 0, np.sin(angles), np.cos(angles))
    np.testing.assert_allclose(sinusoids(positions, width), expected, rtol=0, atol=1e-11)
