"""The small matrix products that stages are made of, with the causal half skipped, and other moves.

A causal matrix has one row for each query, and `reach[i]` is the last column that row `i` can see.
Reaches never fall from one row to the next.
"""

from .layout import Indices, Matrix
from .matrices import at, point, row
from .tiles import TALLEST, dot_band, tile, transpose_band, transposed_tile
from .vectors import LANES, load, splat, stage, store

# What a product does with its target. Numba compiles a copy for each of these constants.
SET, ADD = False, True

# Which matrix of a product is causal. A causal A must hold zeros beyond each row's reach. Beyond
# its reach, a causal C is left holding anything at all.
# LOWER adds a lower triangle, which is B; in `multiply_transposed` it is the useful part of C.
DENSE, CAUSAL_A, CAUSAL_C, LOWER = range(4)


@stage
def _next_width(columns: int, causal: int) -> int:
    """In vectors. Fours and threes need the fewest loads; threes follow a diagonal more closely."""
    vectors = (columns + LANES - 1) >> 3
    return 4 if vectors % 4 == 0 and causal in (DENSE, CAUSAL_A) else min(vectors, 3)


@stage
def _next_height(rows: int, width: int) -> int:
    """The last two tiles share their rows evenly, as a short tile waits on its own sums."""
    tallest = TALLEST[width - 1]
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
    """`c[:m, :n] (+)= a[:m, :k] @ b[:k, :n]`, with `n` rounded up to whole vectors."""
    first = j = 0
    while j < n:
        width = _next_width(n - j, causal)
        while causal == CAUSAL_C and first < m and reach[first] < j:
            first += 1
        i = first
        while i < m:
            height = _next_height(m - i, width)
            start, end, needed = 0, k, width
            if causal == CAUSAL_C:
                needed = min(width, ((reach[i + height - 1] - j) >> 3) + 1)
            elif causal != DENSE:
                end = reach[i + height - 1] + 1
                start = min(j, end) if causal == LOWER else 0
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
    """`c[:m, :n] (+)= a[:k, :m].T @ b[:k, :n]`, with `n` rounded up to whole vectors."""
    j = 0
    while j < n:
        width = _next_width(n - j, causal)
        first, i = 0, j if causal == LOWER else 0
        while i < m:
            height = _next_height(m - i, width)
            while causal != DENSE and first < k and reach[first] < i:
                first += 1
            left, right = at(a, first, i), at(b, first, j)
            transposed_tile(height, width, at(c, i, j), left, right, k - first, add)
            i += height
        j += width * LANES


@stage
def dot_rows(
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
    """`c[:m, :n] (+)= a[:m, :k] @ b[:n, :k].T`, for a causal C, and `k` in whole vectors.

    With few rows in A, this is quicker than transposing B.
    """
    first = 0
    for j in range(0, n, LANES):
        while first < m and reach[first] < j:
            first += 1
        depth = j + LANES if causal == LOWER else k
        dot_band(at(c, first, j), at(a, first, 0), at(b, j, 0), m - first, depth, add)


@stage
def transpose(target: Matrix, source: Matrix, m: int, n: int) -> None:
    """`target[:n, :m] = source[:m, :n].T`, in whole blocks of eight by eight."""
    for i in range(0, m, LANES):
        transpose_band(at(target, 0, i), at(source, i, 0), (n + LANES - 1) & -LANES)


@stage
def select_rows(target: Matrix, source: Matrix, numbers: Indices, m: int) -> None:
    """Make `target[:m]` another name for `source[numbers[:m]]`."""
    for i in range(m):
        point(target, i, row(source, numbers[i]))


@stage
def copy_rows(target: Matrix, add: bool, source: Matrix, m: int, n: int) -> None:
    """`target[:m, :n] (+)= source[:m, :n]`."""
    for i in range(m):
        to, origin = row(target, i), row(source, i)
        for j in range(0, n, LANES):
            store(to, j, load(to, j) + load(origin, j) if add else load(origin, j))


@stage
def clear(target: Matrix, m: int, n: int) -> None:
    for i in range(m):
        to = row(target, i)
        for j in range(0, n, LANES):
            store(to, j, splat(0))
