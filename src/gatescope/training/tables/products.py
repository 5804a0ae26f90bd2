"""The small matrix products that stages are made of, with the causal half skipped, and other moves.

A causal matrix has one row for each query, and `reach[i]` is the last column that row `i` can see.
Reaches never fall from one row to the next.
"""

from .lanes import LANES, NARROW
from .layout import Indices, Matrix, Workspace
from .matrices import at, is_paired, paired, point, row, twins
from .stages import inlined, stage
from .tiles import (
    DOT_HEIGHT,
    DOT_WIDTH,
    TALLEST,
    dot_tile,
    tile,
    transpose_block,
    transposed_tile,
)
from .vectors import load, splat, store

# What a product does with its target.
SET, ADD = False, True

# Which matrices of a product are causal:
#   DENSE     none, and `reach` is not read
#   CAUSAL_A  A, which must hold zeros beyond each row's reach
#   LOWER     A likewise, and B is a lower triangle. In `multiply_transposed`, C is one instead
#   CAUSAL_C  C, which is left holding anything at all beyond each row's reach
#   UPPER     C likewise, and B is an upper triangle
# Those with a causal C come last, so that one comparison finds them.
DENSE, CAUSAL_A, LOWER, CAUSAL_C, UPPER = range(5)


@inlined
def _next_width(columns: int, causal: int) -> int:
    """In vectors. Fours need the fewest loads; narrower tiles follow a diagonal more closely."""
    vectors = (columns + LANES - 1) // LANES
    if causal in (LOWER, UPPER):
        return min(vectors, 2)
    return 4 if vectors % 4 == 0 and causal != CAUSAL_C else min(vectors, 3)


@inlined
def _next_height(rows: int, tallest: int) -> int:
    """The last two tiles share their rows evenly, as a short tile waits on its own sums."""
    return rows if rows <= tallest else min(tallest, (rows + 1) >> 1)


@stage
def multiply(
    c: Matrix,
    add: bool,
    a: Matrix,
    b: Matrix,
    m: int,
    n: int,
    k: int,
    causal: int,
    reach: Indices,
) -> None:
    """`c[:m, :n] (+)= a[:m, :k] @ b[:k, :n]`, with `n` rounded up by `lanes.slot`."""
    first, j, narrow = 0, 0, n <= NARROW < LANES
    while j < n:
        width = _next_width(n - j, causal)
        while causal >= CAUSAL_C and first < m and reach[first] < j:
            first += 1
        i, tallest = first, TALLEST[width - 1]
        while i < m:
            height = _next_height(m - i, tallest)
            start, end, needed = 0, k, width
            if causal != DENSE:
                seen = reach[i + height - 1] + 1
                if causal >= CAUSAL_C:
                    needed = min(width, (seen - j + LANES - 1) // LANES)
                    end = min(seen, j + width * LANES) if causal == UPPER else k
                else:
                    start, end = min(j, seen) if causal == LOWER else 0, seen
            needed = 0 if narrow else needed
            tile(height, needed, at(c, i, j), at(a, i, start), at(b, start, j), end - start, add)
            i += height
        j += width * LANES


@stage
def multiply_transposed(
    c: Matrix,
    add: bool,
    a: Matrix,
    b: Matrix,
    m: int,
    n: int,
    k: int,
    causal: int,
    reach: Indices,
) -> None:
    """`c[:m, :n] (+)= a[:k, :m].T @ b[:k, :n]`, with `n` rounded up by `lanes.slot`."""
    j, narrow = 0, n <= NARROW < LANES
    while j < n:
        width = _next_width(n - j, causal)
        first, i, tallest = 0, j if causal == LOWER else 0, TALLEST[width - 1]
        while i < m:
            height = _next_height(m - i, tallest)
            while causal != DENSE and first < k and reach[first] < i:
                first += 1
            needed = width
            if causal == LOWER:
                needed = min(width, (i + height - j + LANES - 1) // LANES)
            needed = 0 if narrow else needed
            left, right = at(a, first, i), at(b, first, j)
            transposed_tile(height, needed, at(c, i, j), left, right, k - first, add)
            i += height
        j += width * LANES


@stage
def dot_rows(
    c: Matrix, add: bool, a: Matrix, b: Matrix, m: int, n: int, k: int, reach: Indices
) -> None:
    """`c[:m, :n] (+)= a[:m, :k] @ b[:n, :k].T`, for a causal C and a paired B.

    With few rows in A, this is quicker than transposing B. `k` is rounded up to whole vectors.
    """
    first = 0
    for j in range(0, n, DOT_WIDTH):
        while first < m and reach[first] < j:
            first += 1
        i = first
        while i < m:
            height = _next_height(m - i, DOT_HEIGHT)
            dot_tile(height, at(c, i, j), at(a, i, 0), at(b, j, 0), k, add)
            i += height


@stage
def transpose(target: Matrix, add: bool, source: Matrix, m: int, n: int) -> None:
    """`target[:n, :m] (+)= source[:m, :n].T`, in whole square blocks."""
    for i in range(0, m, LANES):
        for j in range(0, n, LANES):
            transpose_block(at(target, j, i), at(source, i, j), add)


@inlined
def select_rows(target: Matrix, source: Matrix, numbers: Indices, m: int) -> None:
    """Make `target[:m]` another name for `source[numbers[:m]]`."""
    for i in range(m):
        point(target, i, row(source, numbers[i]))


@stage
def pick_rows(w: Workspace, source: Matrix, numbers: Indices, m: int) -> Matrix:
    """`source[numbers[:m]]`, until the next call."""
    picked, its_twins = w.picked, at(w.picked, w.span, 0)
    select_rows(picked, source, numbers, m)
    if not is_paired(source):
        return picked
    select_rows(its_twins, twins(source), numbers, m)
    return paired(picked, its_twins)


@stage
def copy_rows(target: Matrix, source: Matrix, m: int, n: int) -> None:
    """`target[:m, :n] = source[:m, :n]`, where the source may be paired."""
    for i in range(m):
        to, origin, twin = row(target, i), row(source, i), row(twins(source), i)
        for j in range(0, n, LANES):
            store(to, j, load(origin, j) + load(twin, j) if is_paired(source) else load(origin, j))


@stage
def add_rows(target: Matrix, source: Matrix, m: int, n: int) -> None:
    """`target[:m, :n] += source[:m, :n]`, where the target may be paired."""
    for i in range(m):
        to, twin, origin = row(target, i), row(twins(target), i), row(source, i)
        for j in range(0, n, LANES):
            added = load(origin, j)
            store(to, j, load(to, j) + added)
            if is_paired(target):
                store(twin, j, load(twin, j) + added)


@stage
def clear(target: Matrix, m: int, n: int) -> None:
    for i in range(m):
        to = row(target, i)
        for j in range(0, n, LANES):
            store(to, j, splat(0))
