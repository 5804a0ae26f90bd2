"""Matrices as lists of row addresses.

With row addresses, gathering a sequence's rows from a table copies no numbers, and a product can
add its result straight into the rows of the table's gradient. Widths are multiples of `LANES`.
"""

from typing import Any

from numba.core import cgutils, types

from .vectors import FLOAT, INT64, floats, primitive

# The address of the list of rows, and the first column.
matrix = types.UniTuple(types.int64, 2)


def _emit_entry(builder: Any, m: Any, i: Any) -> Any:
    rows = builder.inttoptr(builder.extract_value(m, 0), FLOAT.as_pointer().as_pointer())
    return builder.gep(rows, [i])


def emit_row(builder: Any, m: Any, i: Any) -> Any:
    return builder.gep(builder.load(_emit_entry(builder, m, i)), [builder.extract_value(m, 1)])


row = primitive(floats, matrix, types.int64)(emit_row)


@primitive(matrix, matrix, types.int64, types.int64)
def at(builder: Any, m: Any, i: Any, j: Any) -> Any:
    """`m[i:, j:]`."""
    rows = builder.ptrtoint(_emit_entry(builder, m, i), INT64)
    return cgutils.pack_array(builder, [rows, builder.add(builder.extract_value(m, 1), j)])


@primitive(types.void, matrix, types.int64, floats)
def point(builder: Any, m: Any, i: Any, address: Any) -> None:
    """Make row `i` of `m` another name for the row at `address`."""
    builder.store(address, _emit_entry(builder, m, i))
