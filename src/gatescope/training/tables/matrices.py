"""Matrices as lists of row addresses, and the register-sized blocks that work on them.

With row addresses, gathering a sequence's rows from a table copies no numbers, and a product can
add its result straight into the rows of the table's gradient. Widths are multiples of `LANES`.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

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
    floats,
    primitive,
)

# The address of the list of rows, the step through that list, and the first column.
matrix = types.UniTuple(types.int64, 3)

# The tallest tile that is one, two and three vectors wide. AVX2 has room for twelve sums.
TALLEST = (8, 6, 4)


def _emit_entry(builder: Any, m: Any, i: Any) -> Any:
    rows, step, _ = cgutils.unpack_tuple(builder, m)
    return builder.gep(
        builder.inttoptr(rows, FLOAT.as_pointer().as_pointer()), [builder.mul(i, step)]
    )


def emit_row(builder: Any, m: Any, i: Any) -> Any:
    return builder.gep(builder.load(_emit_entry(builder, m, i)), [builder.extract_value(m, 2)])


row = primitive(floats, matrix, types.int64)(emit_row)


@primitive(matrix, matrix, types.int64, types.int64)
def at(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i:, j:]`."""
    _, step, column = cgutils.unpack_tuple(builder, m)
    rows = builder.ptrtoint(_emit_entry(builder, m, i), INT64)
    return cgutils.pack_array(builder, [rows, step, builder.add(column, j)])


@primitive(matrix, matrix, types.int64, types.int64)
def every(builder: Any, m: Any, first: Any, stride: Any) -> Any:
    """`m[first::stride]`."""
    _, step, column = cgutils.unpack_tuple(builder, m)
    rows = builder.ptrtoint(_emit_entry(builder, m, first), INT64)
    return cgutils.pack_array(builder, [rows, builder.mul(step, stride), column])


@primitive(types.void, matrix, types.int64, floats)
def point(builder: Any, m: Any, i: Any, address: Any) -> None:
    """Make row `i` of `m` another name for the row at `address`."""
    builder.store(address, _emit_entry(builder, m, i))


@primitive(types.void, matrix, matrix)
def transpose_block(builder: Any, target: Any, source: Any) -> None:
    """`target[:8, :8] = source[:8, :8].T`."""
    half = ir.VectorType(FLOAT, 4)
    sources = [emit_row(builder, source, INT64(i)) for i in range(LANES)]
    for column in (0, 4):
        # Pairing rows i and i + 4 while loading leaves only shuffles within 128-bit halves.
        halves = [emit_load(builder, start, INT64(column), half) for start in sources]
        a, b, c, d = (
            emit_shuffle(builder, halves[i], halves[i + 4], list(range(LANES))) for i in range(4)
        )
        for pair in (0, 2):
            zipped = [lane + pair for lane in (0, 8, 1, 9, 4, 12, 5, 13)]
            ab, cd = emit_shuffle(builder, a, b, zipped), emit_shuffle(builder, c, d, zipped)
            for odd in (0, 1):
                joined = [lane + 2 * odd for lane in (0, 1, 8, 9, 4, 5, 12, 13)]
                start = emit_row(builder, target, INT64(column + pair + odd))
                emit_store(builder, start, INT64(0), emit_shuffle(builder, ab, cd, joined))


def _emit_tile(
    builder: Any, height: int, width: int, transposed: bool, operands: tuple[Any, ...]
) -> None:
    c, a, b, depth, add = operands
    cells = [(i, j) for i in range(height) for j in range(width)]
    sums = {cell: cgutils.alloca_once_value(builder, VECTOR(None)) for cell in cells}
    for i in range(height):  # c is often a table's gradient, which has left the cache
        for j in range(0, width, 2):
            emit_prefetch(builder, emit_row(builder, c, INT64(i)), INT64(j * LANES))
    a_rows = [] if transposed else [emit_row(builder, a, INT64(i)) for i in range(height)]
    with cgutils.for_range(builder, depth) as loop:
        k = loop.index
        b_row = emit_row(builder, b, k)
        right = [emit_load(builder, b_row, INT64(j * LANES)) for j in range(width)]
        a_row = emit_row(builder, a, k) if transposed else None
        for i in range(height):
            cell = builder.gep(a_row, [INT64(i)]) if transposed else builder.gep(a_rows[i], [k])
            left = emit_splat(builder, builder.load(cell))
            for j in range(width):
                total = emit_fma(builder, left, right[j], builder.load(sums[i, j]))
                builder.store(total, sums[i, j])
    with builder.if_else(add) as branches:
        for adding, branch in zip((True, False), branches, strict=True):
            with branch:
                for i in range(height):
                    c_row = emit_row(builder, c, INT64(i))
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
