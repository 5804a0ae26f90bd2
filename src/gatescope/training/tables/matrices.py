"""Matrices as lists of row addresses.

With row addresses, gathering a sequence's rows from a table copies no numbers, and a product can
add its result straight into the rows of the table's gradient. Widths are multiples of `LANES`.

A *paired* matrix has a second list, of *twin* rows. Reading a row gives the sum of the two, and
adding to a row adds to both. That is how a position's row and a token's stand for their sum.

A matrix is three numbers: the address of its list, its first column, and how many entries later the
list of twins begins, or 0.
"""

from typing import Any

from numba.core import cgutils, types

from .stages import floats, matrix, primitive
from .vectors import FLOAT, INT64


def _emit_entry(builder: Any, m: Any, i: Any) -> Any:
    rows = builder.inttoptr(builder.extract_value(m, 0), FLOAT.as_pointer().as_pointer())
    return builder.gep(rows, [i])


def emit_row(builder: Any, m: Any, i: Any) -> Any:
    return builder.gep(builder.load(_emit_entry(builder, m, i)), [builder.extract_value(m, 1)])


def emit_twins(builder: Any, m: Any) -> Any:
    """The twin rows of a paired matrix, as a matrix."""
    rows = builder.ptrtoint(_emit_entry(builder, m, builder.extract_value(m, 2)), INT64)
    return cgutils.pack_array(builder, [rows, builder.extract_value(m, 1), INT64(0)])


def emit_is_paired(builder: Any, m: Any) -> Any:
    return builder.icmp_signed("!=", builder.extract_value(m, 2), INT64(0))


row = primitive(floats, matrix, types.int64)(emit_row)
twins = primitive(matrix, matrix)(emit_twins)
is_paired = primitive(types.boolean, matrix)(emit_is_paired)


@primitive(matrix, matrix, types.int64, types.int64)
def at(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i:, j:]`."""
    rows = builder.ptrtoint(_emit_entry(builder, m, i), INT64)
    column = builder.add(builder.extract_value(m, 1), j)
    return cgutils.pack_array(builder, [rows, column, builder.extract_value(m, 2)])


@primitive(types.void, matrix, types.int64, floats)
def point(builder: Any, m: Any, i: Any, address: Any) -> None:
    """Make row `i` of `m` another name for the row at `address`."""
    builder.store(address, _emit_entry(builder, m, i))


@primitive(matrix, matrix, matrix)
def paired(builder: Any, m: Any, twin: Any) -> Any:
    """The two matrices as one. Both start at the column of the first."""
    distance = builder.sub(builder.extract_value(twin, 0), builder.extract_value(m, 0))
    return builder.insert_value(m, builder.ashr(distance, INT64(3)), 2)
