"""The small matrix products that stages are made of, with the causal half skipped, and other moves.

A causal matrix has one row for each query, and `reach[i]` is the last column that row `i` can see.
Reaches never fall from one row to the next.

Widths are rounded up, by more on some processors than on others. So what lies beyond an edge or a
reach may be any finite number, and is only ever multiplied by zero.
"""

from .lanes import LANES, NARROW
from .layout import Indices, Matrix
from .matrices import at, cell, is_paired, read, twin_distance, write
from .processor import REGISTER_LANES, TALLEST, WIDEST
from .stages import inlined, stage
from .tiles import tile, transpose_blocks, transposed_tile
from .vectors import load, splat, store

# What a product does with its target.
SET, ADD = False, True

# Which matrices of a product are causal:
#   DENSE     none, and `reach` is not read
#   CAUSAL_A  A, which must hold zeros beyond each row's reach
#   LOWER     A likewise, and B is a lower triangle. In `multiply_transposed`, C is one instead
#   CAUSAL_C  C, which is left holding any finite numbers beyond each row's reach
#   UPPER     C likewise, and B is an upper triangle
# Those with a causal C come last, so that one comparison finds them.
DENSE, CAUSAL_A, LOWER, CAUSAL_C, UPPER = range(5)

# All the rows of a tile go as far as its last one sees.
_TALLEST_CAUSAL = 8


@inlined
def first_row(reach: Indices, column: int) -> int:
    """The first row that sees a column. These are listed backwards, before the reaches."""
    return reach[-1 - column]


@inlined
def _next_width(columns: int, causal: int) -> int:
    """In vectors, or 0 for a narrow one. Narrower tiles follow a diagonal more closely."""
    if columns <= NARROW:
        return 0
    # Half a vector at the end is worth a tile of its own only where it saves instructions.
    vectors = (columns + (LANES if REGISTER_LANES == LANES else NARROW) - 1) // LANES
    if causal in (LOWER, UPPER):
        return min(vectors, 3, WIDEST)
    return 4 if vectors & 3 == 0 and causal != CAUSAL_C else min(vectors, 3)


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
    """`c[:m, :n] (+)= a[:m, :k] @ b[:k, :n]`, with `n` in whole eights."""
    j = 0
    while j < n:
        width = _next_width(n - j, causal)
        i, tallest = first_row(reach, j) if causal >= CAUSAL_C else 0, TALLEST[min(width, WIDEST)]
        if causal != DENSE:
            tallest = min(tallest, _TALLEST_CAUSAL)
        while i < m:
            height = _next_height(m - i, tallest)
            start, end, needed = 0, k, width
            if causal != DENSE:
                seen = reach[i + height - 1] + 1
                if causal >= CAUSAL_C:
                    needed = min(width, (seen - j + LANES - 1) // LANES)
                    end = min(seen, j + LANES * max(width, 1)) if causal == UPPER else k
                else:
                    start, end = j if causal == LOWER else 0, seen
            tile(height, needed, at(c, i, j), add, at(a, i, start), at(b, start, j), end - start)
            i += height
        j += LANES * max(width, 1)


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
    """`c[:m, :n] (+)= a[:k, :m].T @ b[:k, :n]`, with `n` in whole eights."""
    j = 0
    while j < n:
        width = _next_width(n - j, DENSE)
        i, tallest = j if causal == LOWER else 0, TALLEST[min(width, WIDEST)]
        while i < m:
            height = _next_height(min(m, (i + LANES) & -LANES) - i, tallest)
            first = 0 if causal == DENSE else first_row(reach, i)
            needed = min(width, 1 + (i - j) // LANES) if causal == LOWER else width
            left, right = at(a, first, i), at(b, first, j)
            transposed_tile(height, needed, at(c, i, j), add, left, right, k - first)
            i += height
        j += LANES * max(width, 1)


@stage
def transpose(target: Matrix, source: Matrix, m: int, n: int) -> None:
    """`target[:n, :m] = source[:m, :n].T`, with both sizes in whole eights.

    One of the two may be paired, and a paired target is added to.
    """
    side = min(REGISTER_LANES, NARROW if min(m, n) <= NARROW else LANES)
    transpose_blocks(side, target, source, (m + NARROW - 1) & -NARROW, (n + NARROW - 1) & -NARROW)


@stage
def gather(target: Matrix, source: Matrix, rows: Indices, m: int, n: int) -> None:
    """`target[:m, :n] = source[rows[:m], :n]`, where the source may be paired."""
    for j in range(0, n, LANES):
        for i in range(m):
            found = read(source, rows[i], j)
            if is_paired(source):
                found = found + load(cell(source, rows[i], j), twin_distance(source, rows[i]))
            write(target, i, j, found)


@stage
def scatter(target: Matrix, source: Matrix, rows: Indices, m: int, n: int) -> None:
    """`target[rows[:m], :n] += source[:m, :n]`, where the target may be paired."""
    for j in range(0, n, LANES):
        for i in range(m):
            row, added = rows[i], read(source, i, j)
            write(target, row, j, read(target, row, j) + added)
            if is_paired(target):
                start, distance = cell(target, row, j), twin_distance(target, row)
                store(start, distance, load(start, distance) + added)


@stage
def clear(target: Matrix, m: int, n: int) -> None:
    for j in range(0, n, LANES):
        for i in range(m):
            write(target, i, j, splat(0))
