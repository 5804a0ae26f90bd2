"""Would likeness find the right model? It is tried on people whose source is known."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from gatescope.people.likeness import diffusion
from gatescope.people.likeness.sample import Sample, best
from gatescope.people.trends import SITTING
from gatescope.waiting import Steps

NOISE, NOISE_SETS = "noise", 20
COLUMNS = "source", "seed", "outcome", "best_model", "best_network", "best_seed"
# With these a person takes about 0.7 s, and errs on about 10% of the trials.
_DISTANCE, _DRIFT, _GAIN, _OTHER_SECONDS = 1.5, 1.5, 0.5, 0.3

Margins = Mapping[str, Mapping[int | None, np.ndarray]]


def controls(sample: Sample, margins: Margins) -> pd.DataFrame:
    """A row for each set of made-up people. `margins` are standardised, by model and seed.

    People made from one network should pick it among all networks. Those made from all of a
    model's seeds, one seed to a person, should pick it among the models.
    """
    rng, sources = np.random.default_rng(0), list[tuple[str | None, int | None]]()
    for name, seeds in margins.items():
        sources += [(name, seed) for seed in seeds] + [(name, None)] * (len(seeds) > 1)
    rows = []
    for label, seed in Steps(sources + [(None, None)] * NOISE_SETS, "Scoring made-up people"):
        if label is None:
            model, network = _picked(sample, _shuffled(sample, rng), margins)
            picked, right = model or network, False
        elif seed in margins[label]:
            times = _simulated(sample, [margins[label][seed]], rng)
            model, network = _picked(sample, times, margins)
            picked, right = network, network == (label, seed)
        else:
            times = _simulated(sample, list(margins[label].values()), rng)
            model, network = _picked(sample, times, margins)
            picked, right = model, model == label
        outcome = "none" if picked is None else "right" if right else "wrong"
        rows.append((label or NOISE, seed, outcome, model or "", *(network or ("", None))))
    return pd.DataFrame(rows, columns=COLUMNS).astype({"seed": "Int64", "best_seed": "Int64"})


def _simulated(sample: Sample, margins: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Log times by diffusion. The people take the networks' margins in turn."""
    person = pd.factorize(sample.trials["participant"])[0]
    margin = np.stack(margins)[person % len(margins), np.arange(len(person))]
    seconds, right = diffusion.walk(_DRIFT + _GAIN * margin, _DISTANCE, rng)
    return np.where(right, np.log(_OTHER_SECONDS + seconds), np.nan)


def _shuffled(sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """People's own log times, shuffled within each sitting."""
    times = pd.Series(sample.log_times(), sample.trials.index)
    sittings = [sample.trials[name] for name in SITTING]
    return times.groupby(sittings).transform(lambda each: rng.permutation(each)).to_numpy()


def _picked(
    sample: Sample, log_times: np.ndarray, margins: Margins
) -> tuple[str | None, tuple[str, int | None] | None]:
    """The model, and the single network, that add most to the baselines."""
    variance = sample.variance("rt", log_times)
    if variance.lack:
        return None, None
    plain = variance.columns(sample.baseline_cells)
    baselines = variance.score(plain)
    networks = {
        (label, seed): [variance.score(plain, variance.links(margin)).beyond(baselines)]
        for label, seeds in margins.items()
        for seed, margin in seeds.items()
    }
    models = {label: [networks[label, seed][0] for seed in margins[label]] for label in margins}
    return best(models, len(models)), best(networks, len(networks))
