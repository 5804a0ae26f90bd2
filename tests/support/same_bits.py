"""Short runs of several shapes, from drawing the data and the first weights to the last update.

Run as a script, it prints the digests that this processor gives, as in `same_bits.json`.
"""

import hashlib
import json

from gatescope.models import Transformer
from gatescope.tasks import ReferenceBack
from gatescope.training import RunSpec, Training, choose_engine

STEPS = 60
TRAINING = Training(batch_size=12, sequences=200)

RUNS = {
    "by outputs: the default": (ReferenceBack(), Transformer()),
    "by outputs: a pool, sinusoids": (ReferenceBack(pool=50), Transformer(positions="sinusoidal")),
    "by outputs: narrow heads": (ReferenceBack(trials=5), Transformer(d_model=15, heads=3)),
    "by outputs: long": (ReferenceBack(trials=33, symbols=6), Transformer(d_model=40)),
    "by patterns: wide": (ReferenceBack(), Transformer(d_model=64)),
    "by patterns: a pool": (ReferenceBack(pool=50), Transformer(d_model=128)),
    "by patterns: a large pool": (
        ReferenceBack(trials=7, pool=200),
        Transformer(d_model=132, heads=3, positions="sinusoidal"),
    ),
}


def digest(name):
    """Of the weights, and of the optimiser's moments."""
    spec = RunSpec(*RUNS[name], TRAINING, seed=1)
    [(state, losses)] = choose_engine(spec, "tables").advance([spec], [spec.initial_state()], STEPS)
    assert losses[-1] < losses[0]
    groups = state.weights, state.first_moments, state.second_moments
    arrays = [group[tensor].numpy().tobytes() for group in groups for tensor in sorted(group)]
    return hashlib.sha256(b"".join(arrays)).hexdigest()[:16]


if __name__ == "__main__":
    print(json.dumps({name: digest(name) for name in RUNS}, indent=1))
