"""Matrices, stored in *panels* of `LANES` columns. Within a panel, row follows row.

So every row of a panel is one vector, a constant distance from the next. The innermost loops reach
all their numbers from one address, and read memory in order.

Each row of a *paired* matrix has a *twin*, another row of the same memory. Reading a row gives the
sum of the two, and adding to a row adds to both. That is how a position's row in a table and its
token's stand for their sum, with nothing copied.

A matrix is its first number's address, the height of its panels, and the address of a list of how
far each twin is from its row, which is negative if there is no list. A matrix that starts inside a
panel must end there.
"""

from typing import Any

from numba.core import types

from .lanes import LANES
from .stages import floats, matrix, primitive
from .vectors import INT64, emit_load, emit_store, vector

_PLACE = matrix, types.int64, types.int64


def emit_cell(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """The address of `m[i, j]`."""
    start, height = builder.extract_value(m, 0), builder.extract_value(m, 1)
    panel = builder.gep(start, [builder.mul(builder.and_(j, INT64(-LANES)), height)])
    column = builder.gep(panel, [builder.and_(j, INT64(LANES - 1))])
    return builder.gep(column, [builder.mul(i, INT64(LANES))])


def emit_at(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i:, j:]`."""
    distances = builder.add(builder.extract_value(m, 2), builder.mul(i, INT64(8)))
    moved = builder.insert_value(m, emit_cell(builder, m, i, j), 0)
    return builder.insert_value(moved, distances, 2)


def emit_twin_distance(builder: Any, m: Any, i: Any) -> Any:
    distances = builder.inttoptr(builder.extract_value(m, 2), INT64.as_pointer())
    return builder.load(builder.gep(distances, [i]))


def emit_is_paired(builder: Any, m: Any) -> Any:
    return builder.icmp_signed(">", builder.extract_value(m, 2), INT64(0))


cell = primitive(floats, *_PLACE)(emit_cell)
at = primitive(matrix, *_PLACE)(emit_at)
twin_distance = primitive(types.int64, matrix, types.int64)(emit_twin_distance)
is_paired = primitive(types.boolean, matrix)(emit_is_paired)


@primitive(vector, *_PLACE)
def read(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i, j : j + LANES]`, without its twin."""
    return emit_load(builder, emit_cell(builder, m, i, j), INT64(0))


@primitive(types.void, *_PLACE, vector)
def write(builder: Any, m: Any, i: Any, j: Any, value: Any) -> None:
    emit_store(builder, emit_cell(builder, m, i, j), INT64(0), value)
