"""The innermost loops of products and transposes, each sized to fit the processor's registers."""

from functools import cache
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .matrices import emit_row, matrix
from .vectors import (
    FLOAT,
    INT64,
    LANES,
    VECTOR,
    emit_fma,
    emit_load,
    emit_prefetch,
    emit_shuffle,
    emit_splat,
    emit_store,
    primitive,
)

# The tallest tile that is one, two, three and four vectors wide. AVX2 has room for twelve sums.
TALLEST = (8, 6, 4, 3)

# So much of a dot product runs without a loop: all of a usual head.
_UNROLLED = 4 * LANES


@primitive(types.void, matrix, matrix, types.int64)
def transpose_band(builder: Any, target: Any, source: Any, n: Any) -> None:
    """`target[:n, :8] = source[:8, :n].T`, four columns at a time."""
    half = ir.VectorType(FLOAT, 4)
    sources = [emit_row(builder, source, INT64(i)) for i in range(LANES)]
    with cgutils.for_range_slice(builder, INT64(0), n, INT64(4)) as (column, _):
        # Pairing rows i and i + 4 while loading leaves only shuffles within 128-bit halves.
        halves = [emit_load(builder, start, column, half) for start in sources]
        a, b, c, d = (
            emit_shuffle(builder, halves[i], halves[i + 4], list(range(LANES))) for i in range(4)
        )
        for pair in (0, 2):
            zipped = [lane + pair for lane in (0, 8, 1, 9, 4, 12, 5, 13)]
            ab, cd = emit_shuffle(builder, a, b, zipped), emit_shuffle(builder, c, d, zipped)
            for odd in (0, 1):
                joined = [lane + 2 * odd for lane in (0, 1, 8, 9, 4, 5, 12, 13)]
                start = emit_row(builder, target, builder.add(column, INT64(pair + odd)))
                emit_store(builder, start, INT64(0), emit_shuffle(builder, ab, cd, joined))


def _emit_tile(
    builder: Any, height: int, width: int, transposed: bool, operands: tuple[Any, ...]
) -> None:
    c, a, b, depth, add = operands
    cells = [(i, j) for i in range(height) for j in range(width)]
    sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
    for i in range(height) if transposed else ():  # then c is a gradient that has left the cache
        for j in range(0, width, 2):
            emit_prefetch(builder, emit_row(builder, c, INT64(i)), INT64(j * LANES))
    a_rows = [] if transposed else [emit_row(builder, a, INT64(i)) for i in range(height)]

    def add_term(k: Any) -> None:
        a_row, b_row = emit_row(builder, a, k) if transposed else None, emit_row(builder, b, k)

        @cache
        def left(i: int) -> Any:
            cell = builder.gep(a_row, [INT64(i)]) if transposed else builder.gep(a_rows[i], [k])
            return emit_splat(builder, builder.load(cell))

        @cache
        def right(j: int) -> Any:
            return emit_load(builder, b_row, INT64(j * LANES))

        # Beside the sums, there are registers for three numbers of one side and one of the other.
        for i, j in cells if width < 4 else sorted(cells, key=lambda cell: cell[1]):
            total = emit_fma(builder, left(i), right(j), builder.load(sums[i, j]))
            builder.store(total, sums[i, j])

    odd = builder.and_(depth, INT64(1))
    with builder.if_then(builder.trunc(odd, ir.IntType(1))):
        add_term(INT64(0))
    with cgutils.for_range_slice(builder, odd, depth, INT64(2)) as (k, _):
        add_term(k)
        add_term(builder.add(k, INT64(1)))

    c_rows = [emit_row(builder, c, INT64(i)) for i in range(height)]
    with builder.if_else(add) as branches:
        for adding, branch in zip((True, False), branches, strict=True):
            with branch:
                for i, c_row in enumerate(c_rows):
                    for j in range(width):
                        total = builder.load(sums[i, j])
                        if adding:
                            total = builder.fadd(total, emit_load(builder, c_row, INT64(j * LANES)))
                        emit_store(builder, c_row, INT64(j * LANES), total)


def _tiles(transposed: bool) -> Any:
    @primitive(
        types.void, types.int64, types.int64, matrix, matrix, matrix, types.int64, types.bool_
    )
    def tile(builder: Any, height: Any, width: Any, *operands: Any) -> None:
        """One block of `c (+)= a @ b`, summed in registers: `(height, width, c, a, b, depth, add)`.

        Each size has its own loop. The width is in vectors.
        """
        builder.function.attributes.add("noinline")  # one copy of the caller is large enough
        done = builder.append_basic_block()
        sizes = len(TALLEST)
        switch = builder.switch(builder.add(builder.mul(height, INT64(sizes)), width), done)
        for vectors, tallest in enumerate(TALLEST, start=1):
            for rows in range(1, tallest + 1):
                block = builder.append_basic_block()
                switch.add_case(INT64(rows * sizes + vectors), block)
                builder.position_at_end(block)
                _emit_tile(builder, rows, vectors, transposed, operands)
                builder.branch(done)
        builder.position_at_end(done)

    return tile


tile, transposed_tile = _tiles(False), _tiles(True)


def _emit_lane_sums(builder: Any, vectors: list[Any]) -> Any:
    """One vector that holds the sum of each of eight."""
    # With the more obvious shuffles, LLVM picks a slow instruction that adds neighbouring lanes.
    zipped = [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]
    paired = [0, 1, 10, 11, 4, 5, 14, 15], [2, 3, 8, 9, 6, 7, 12, 13]
    halved = [0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]
    for orders in zipped, paired, halved:
        vectors = [
            builder.fadd(*(emit_shuffle(builder, first, second, order) for order in orders))
            for first, second in zip(vectors[::2], vectors[1::2], strict=True)
        ]
    return vectors[0]


@primitive(types.void, matrix, matrix, matrix, types.int64, types.int64, types.bool_)
def dot_band(builder: Any, c: Any, a: Any, b: Any, m: Any, depth: Any, add: Any) -> None:
    """`c[:m, :8] (+)= a[:m, :depth] @ b[:8, :depth].T`, with `depth` in whole vectors."""
    b_rows, zero = [emit_row(builder, b, INT64(j)) for j in range(LANES)], INT64(0)
    sums = [cgutils.alloca_once(builder, VECTOR) for _ in b_rows]

    def add_term(a_row: Any, k: Any, first: bool = False) -> None:
        left = emit_load(builder, a_row, k)
        for total, b_row in zip(sums, b_rows, strict=True):
            right = emit_load(builder, b_row, k)
            if first:
                builder.store(builder.fmul(left, right), total)
            else:
                builder.store(emit_fma(builder, left, right, builder.load(total)), total)

    with cgutils.for_range(builder, m) as loop:
        a_row, c_row = emit_row(builder, a, loop.index), emit_row(builder, c, loop.index)
        add_term(a_row, zero, first=True)
        deep = builder.icmp_signed(">=", depth, INT64(_UNROLLED))
        with builder.if_then(deep):
            for k in range(LANES, _UNROLLED, LANES):
                add_term(a_row, INT64(k))
        done = builder.select(deep, INT64(_UNROLLED), INT64(LANES))
        with cgutils.for_range_slice(builder, done, depth, INT64(LANES)) as (k, _):
            add_term(a_row, k)
        found = _emit_lane_sums(builder, [builder.load(total) for total in sums])
        added = builder.fadd(found, emit_load(builder, c_row, zero))
        emit_store(builder, c_row, zero, builder.select(add, added, found))
