"""Layer 0's patterns for one sequence, looked up in the affinity table, and their gradients."""

from .bands import (
    ROWS,
    any_below,
    band,
    filled,
    fma,
    load_block,
    repeated,
    row_sums,
    store_block,
)
from .layout import Matrix, Workspace
from .matrices import at
from .products import (
    DENSE,
    SET,
    multiply,
    select_rows,
    transpose,
)
from .softmax import softmax
from .vectors import LANES, advance, load, splat, stage, store

# A row of the affinity table is scaled to suit its likeliest key, which a sequence may lack. When
# the keys that it has sum to less than this, underflow may have eaten some that matter.
SMALLEST_SUM = 1e-20


@stage
def head_pattern(w: Workspace, h: int) -> Matrix:
    return at(w.pattern, h * ((w.positions + LANES - 1) & -LANES), 0)


@stage
def plan_picks(w: Workspace, length: int) -> None:
    """Find the few masked loads that fetch each group of eight keys: see `columns.py`."""
    picks, masks, count = w.picks, w.pick_masks, 0
    for j in range(0, length, LANES):
        first = w.first_pick[j >> 3] = count
        for lane in range(LANES):
            if w.sequence[j + lane] == w.rows:
                break
            start, pick = w.row_key[w.sequence[j + lane]] - lane, count
            for other in range(first, count):
                pick = other if picks[other] == start else pick
            picks[pick] = start
            store(masks, count * LANES, splat(0))
            masks[pick * LANES + lane] = 1
            count += pick == count
    w.first_pick[length >> 3] = count


@stage
def _recompute_pattern(w: Workspace, h: int, first: int) -> None:
    """A band of the pattern by an ordinary softmax."""
    scores, column = at(head_pattern(w, h), first, 0), h * w.head_width
    queries, reach, end = at(w.seen, first, column), w.diagonal, first + ROWS
    transpose(w.seen_t, at(w.seen, 0, w.key0 + column), end, w.head_width)
    multiply(scores, SET, queries, w.seen_t, ROWS, end, w.d_head, DENSE, reach)
    softmax(scores, ROWS, 0, advance(reach, first), w.scale)
    w.fallbacks += ROWS


@stage
def look_up_pattern(w: Workspace, h: int, length: int) -> None:
    select_rows(w.seen_affinity, at(w.affinity, h * (w.rows + 1), 0), w.sequence, length)
    pattern, picks, masks, first_pick = head_pattern(w, h), w.picks, w.pick_masks, w.first_pick
    for i in range(0, length, ROWS):
        rows, sources, total = band(pattern, i, length), band(w.seen_affinity, i, length), filled(0)
        for j in range(0, i + 1, LANES):
            weights = filled(0)  # keys after the query have zeros in the table
            for k in range(first_pick[j >> 3], first_pick[(j >> 3) + 1]):
                mask = repeated(load(masks, k * LANES))
                weights = fma(load_block(sources, picks[k]), mask, weights)
            store_block(rows, j, weights)
            total = total + weights
        total = row_sums(total)
        if any_below(total, filled(SMALLEST_SUM)):
            _recompute_pattern(w, h, i)
        else:
            share = filled(1) / total
            for j in range(0, i + 1, LANES):
                store_block(rows, j, load_block(rows, j) * share)


@stage
def add_score_gradients(w: Workspace, h: int, length: int) -> None:
    """Take `d_pattern` back through the softmax, and add it into the table of score gradients."""
    select_rows(w.seen_affinity, at(w.d_scores, h * (w.rows + 1), 0), w.sequence, length)
    pattern, picks, masks, first_pick = head_pattern(w, h), w.picks, w.pick_masks, w.first_pick
    scale = filled(w.scale)
    for i in range(0, length, ROWS):
        rows, weights, total = band(w.d_pattern, i, length), band(pattern, i, length), filled(0)
        for j in range(0, i + 1, LANES):
            total = fma(load_block(rows, j), load_block(weights, j), total)
        mean, targets = row_sums(total), band(w.seen_affinity, i, length)
        for j in range(0, i + 1, LANES):
            change = (load_block(rows, j) - mean) * load_block(weights, j) * scale
            for k in range(first_pick[j >> 3], first_pick[(j >> 3) + 1]):
                mask, column = repeated(load(masks, k * LANES)), picks[k]
                store_block(targets, column, fma(change, mask, load_block(targets, column)))
