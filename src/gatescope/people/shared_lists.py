"""Which trials of different people are one and the same trial of a list that they share.

Such a trial may be hard for all of them by chance, and more people do not average that away.
"""

import numpy as np
import pandas as pd

_COMPARED = 64  # a block's first trials, which are enough to tell it from any other
_OPENING = 24  # trials: blocks that agree in so many are of one list
_FEWEST_IN_COMMON = 8  # fewer trials often agree by chance


def items_of(trials: pd.DataFrame, fields: list[str]) -> np.ndarray:
    """A number for each trial, the same wherever one place of one sequence was shown.

    The trials are in order. Blocks may come in any order, be cut short, or lack some rows.
    """
    block, place, shown = _placed(trials, fields)
    early = place < _COMPARED
    blocks = np.zeros((block[-1] + 1, place[early].max() + 1), dtype=np.int32)
    blocks[block[early], place[early]] = shown[early]
    keys = pd.DataFrame({"sequence": _sequences(blocks)[block], "place": place, "shown": shown})
    return keys.groupby(list(keys)).ngroup().to_numpy()


def _placed(trials: pd.DataFrame, fields: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each trial's block, its place there, and its kind by these `fields`, from 1.

    Give only the needed ones: a lab may swap the labels of the others between people.
    """
    block = trials["first"].cumsum().to_numpy() - 1
    number = trials["trial"].fillna(trials.groupby(block).cumcount())
    place = (number - number.groupby(block).transform("first")).to_numpy(dtype=int)
    return block, place, trials.groupby(fields).ngroup().to_numpy() + 1


def out_of_step(trials: pd.DataFrame, fields: list[str]) -> np.ndarray:
    """The trials at which blocks that began alike differ, as they do after a row was deleted."""
    block, place, shown = _placed(trials, fields)
    openings = np.zeros((block[-1] + 1, _OPENING), dtype=np.int8)
    openings[block[place < _OPENING], place[place < _OPENING]] = shown[place < _OPENING]
    # An opening of only two kinds of trial, as in a control block, may recur by chance.
    telling = openings.all(1) & (np.diff(np.sort(openings), axis=1).astype(bool).sum(1) > 1)
    opening = np.unique(openings, axis=0, return_inverse=True)[1].ravel()
    kinds = pd.Series(shown).groupby([opening[block], place]).transform("nunique").to_numpy()
    return telling[block] & (kinds > 1)


def _sequences(blocks: np.ndarray) -> np.ndarray:
    """Numbers the blocks. One with gaps, which are 0, joins the fullest one that it agrees with."""
    distinct, which = np.unique(blocks, axis=0, return_inverse=True)
    has = distinct > 0
    sequence = np.arange(len(distinct))
    fullest_first = np.argsort(-has.sum(1), kind="stable")
    for each in fullest_first[has.sum(1)[fullest_first] < has.shape[1]]:
        alike = fullest_first
        for place in np.flatnonzero(has[each]):
            theirs = distinct[alike, place]
            alike = alike[(theirs == distinct[each, place]) | (theirs == 0)]
        alike = alike[has[alike][:, has[each]].sum(1) >= _FEWEST_IN_COMMON]
        sequence[each] = sequence[alike[0]] if len(alike) else each
    return sequence[which.ravel()]


def is_shared(trials: pd.DataFrame) -> np.ndarray:
    """Whether another participant among these trials has the same `item`."""
    return (trials.groupby("item")["participant"].transform("nunique") > 1).to_numpy()
