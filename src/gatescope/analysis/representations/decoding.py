"""What a linear decoder reads from each site, in sequences that it was not fitted on."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from gatescope.analysis.base import FinishedRun
from gatescope.analysis.representations.recording import Recording, record
from gatescope.errors import GatescopeError
from gatescope.statistics import share
from gatescope.tasks import Pool
from gatescope.waiting import Steps

FOLDS = 5
FEWEST_SEQUENCES = 20


def decode(recording: Recording, seed: int = 0, pools: Sequence[Pool] = ()) -> pd.DataFrame:
    """A row per site and variable. `shuffled` is the same decoder's score on permuted labels.

    With `pools`, a symbol's control is a random one of its own sequence's. Knowing only which few
    symbols a sequence uses would otherwise pass for knowing which of them a register holds.

    A site that never varies at this role is left out, as is a variable with one value.
    """
    events, rows = recording.events, []
    sites = {
        name: values.reshape(len(events), -1).astype(np.float64)
        for name, values in recording.sites.items()
        if np.ptp(values, axis=0).any()
    }
    variables = dict(_variables(events))
    own = _own_symbols(events["sequence"], variables, pools)
    for variable, labels in Steps(variables.items(), "Decoding"):
        kept = labels.notna().to_numpy()
        sequence = events["sequence"].to_numpy()[kept]
        if len(np.unique(sequence)) < FEWEST_SEQUENCES or labels.nunique() < 2:
            continue
        classes = _beside_control(labels[kept], events[kept], own, np.random.default_rng(seed))
        for site, values in Steps(sites.items(), "Decoding"):
            right = cross_validated(values[kept], classes, sequence)
            real, control = (share(column, sequence) for column in right.T)
            controls = {"shuffled": control.value, "shuffled_high": control.high}
            rows.append({"site": site, "variable": variable} | real._asdict() | controls)
    if not rows:
        raise GatescopeError(
            f"nothing can be decoded: a variable must vary, and occur in {FEWEST_SEQUENCES} "
            "sequences or more. Raise the count, or name another role"
        )
    return pd.DataFrame(rows)


def cross_validated(values: np.ndarray, labels: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    """Whether a ridge classifier gets each held-out label right, for each column of `labels`."""
    from sklearn.linear_model import Ridge  # slow to import, and most studies never decode
    from sklearn.model_selection import GroupKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # A classifier regresses on one-hot labels, so all the columns can share one fit.
    one_hot = labels[:, :, None] == np.arange(labels.max() + 1)
    decoder, targets = make_pipeline(StandardScaler(), Ridge()), one_hot.reshape(len(labels), -1)
    scores = cross_val_predict(
        decoder, values, 1.0 * targets, groups=sequence, cv=GroupKFold(FOLDS)
    )
    return scores.reshape(one_hot.shape).argmax(2) == labels


def _own_symbols(
    sequence: pd.Series, variables: dict[str, pd.Series], pools: Sequence[Pool]
) -> pd.DataFrame:
    """A row per sequence and symbol of a pool that occurs in it, in the order of sequences."""
    seen = pd.concat(pd.DataFrame({"sequence": sequence, "symbol": v}) for v in variables.values())
    pooled = seen["symbol"].isin([token for pool in pools for token in pool.tokens])
    return seen[pooled].drop_duplicates().sort_values(["sequence", "symbol"])


def _beside_control(
    labels: pd.Series, events: pd.DataFrame, own: pd.DataFrame, rng: np.random.Generator
) -> np.ndarray:
    """Two columns: each event's class, and the same permuted.

    But a pooled class becomes any of its sequence's that its register meets.
    """
    classes, names = pd.factorize(labels)
    control, sequence = rng.permutation(classes), events["sequence"].to_numpy()
    pooled, register = names.isin(own["symbol"])[classes], pd.factorize(events["register"])[0]
    for rows in (pooled & (register == each) for each in np.unique(register[pooled])):
        met = own[own["symbol"].isin(names[classes[rows]])]
        bounds = (np.searchsorted(met["sequence"], sequence[rows], s) for s in ("left", "right"))
        control[rows] = names.get_indexer(met["symbol"])[rng.integers(*bounds)]
    return np.stack([classes, control], 1)


def _variables(events: pd.DataFrame) -> Iterator[tuple[str, pd.Series]]:
    """The trial's tokens but its last, and what its register and each idle one holds."""
    shown = [name for name in events if name.startswith("shown_")][:-1]
    for name in shown:
        yield name.removeprefix("shown_"), events[name]
    if "shown_register" not in shown:
        yield "register", events["register"]
    yield "contents", events["contents"]
    for name in events:
        if (register := name.removeprefix("contents_")) != name:
            yield f"idle {register}", events[name].where(events["register"] != register)
    yield "overwritten", events["overwritten"]


def decode_at_queries(run: FinishedRun) -> pd.DataFrame:
    """What a study decodes: the usual sites, at the query of each test target."""
    return decode(record(run.model, run.test, "target.query"), pools=run.model.task.symbol_pools())
