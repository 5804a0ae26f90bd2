"""Four rows of a matrix at a time: a *band* is four row pointers, and a *block* its next vectors.

A row of an attention pattern is only a few vectors long, so a loop over one row spends its time
starting, stopping and waiting. Blocks support `+ - * /`, like vectors.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .matrices import emit_row, matrix
from .vectors import (
    FLOAT,
    INT64,
    LANES,
    VectorType,
    emit_exp,
    emit_fma,
    emit_load,
    emit_maximum,
    emit_shuffle,
    emit_splat,
    emit_store,
    floats,
    indices,
    primitive,
    vector,
)

ROWS = 4
_CELLS = list(range(ROWS * LANES))

block = VectorType(ROWS * LANES)
pointers = types.UniTuple(floats, ROWS)


def _emit_join(builder: Any, rows: list[Any]) -> Any:
    top, bottom = (emit_shuffle(builder, rows[i], rows[i + 1], _CELLS[: 2 * LANES]) for i in (0, 2))
    return emit_shuffle(builder, top, bottom, _CELLS)


def _emit_row_numbers(builder: Any, first: Any, count: Any) -> list[Any]:
    """Past the last row, repeat it. The repeats compute and store the same numbers again."""
    last = builder.sub(count, INT64(1))
    numbers = [builder.add(first, INT64(i)) for i in range(ROWS)]
    return [builder.select(builder.icmp_signed("<", i, last), i, last) for i in numbers]


def _emit_along_rows(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        value = combine(value, emit_shuffle(builder, value, value, [i ^ distance for i in _CELLS]))
    return value


@primitive(pointers, matrix, types.int64, types.int64)
def band(builder: Any, m: Any, first: Any, count: Any) -> Any:
    """Four rows, from `first`, of a matrix that has `count`."""
    rows = [emit_row(builder, m, i) for i in _emit_row_numbers(builder, first, count)]
    return cgutils.pack_array(builder, rows)


@primitive(block, indices, types.int64, types.int64)
def spread(builder: Any, numbers: Any, first: Any, count: Any) -> Any:
    """Fill each row of a block with its entry in `numbers`."""
    rows = _emit_row_numbers(builder, first, count)
    entries = [builder.sitofp(builder.load(builder.gep(numbers, [i])), FLOAT) for i in rows]
    return _emit_join(builder, [emit_splat(builder, entry) for entry in entries])


@primitive(block, pointers, types.int64)
def load_block(builder: Any, rows: Any, column: Any) -> Any:
    starts = cgutils.unpack_tuple(builder, rows)
    return _emit_join(builder, [emit_load(builder, start, column) for start in starts])


@primitive(types.void, pointers, types.int64, block)
def store_block(builder: Any, rows: Any, column: Any, value: Any) -> None:
    for i, start in enumerate(cgutils.unpack_tuple(builder, rows)):
        part = emit_shuffle(builder, value, value, _CELLS[i * LANES : (i + 1) * LANES])
        emit_store(builder, start, column, part)


@primitive(block, types.float32)
def filled(builder: Any, value: Any) -> Any:
    return _emit_join(builder, [emit_splat(builder, value)] * ROWS)


@primitive(block, vector)
def repeated(builder: Any, value: Any) -> Any:
    return _emit_join(builder, [value] * ROWS)


@primitive(block, block)
def row_sums(builder: Any, value: Any) -> Any:
    """Every lane gets the sum of its row."""
    return _emit_along_rows(builder, value, builder.fadd)


@primitive(block, block)
def row_maxima(builder: Any, value: Any) -> Any:
    return _emit_along_rows(builder, value, lambda a, b: emit_maximum(builder, a, b))


@primitive(block, block, block, types.float32)
def keep_through(builder: Any, value: Any, last: Any, filler: Any) -> Any:
    """Keep each row's lanes 0 to `last`, and replace the rest, whatever they hold."""
    lanes = value.type([FLOAT(cell % LANES) for cell in _CELLS])
    fillers = _emit_join(builder, [emit_splat(builder, filler)] * ROWS)
    return builder.select(builder.fcmp_ordered("<=", lanes, last), value, fillers)


@primitive(types.bool_, block, block)
def any_below(builder: Any, value: Any, limit: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", value, limit), ir.IntType(len(_CELLS)))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


fma = primitive(block, block, block, block)(emit_fma)
maximum = primitive(block, block, block)(emit_maximum)
exp = primitive(block, block)(emit_exp)
