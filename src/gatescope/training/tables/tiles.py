"""The innermost loops of products and transposes, each sized to fit the processor's registers.

Each number of a product is a sum of its own, taken term by term. So a tile's shape changes no
result. A tile's width is counted in vectors, and 0 stands for one narrow vector.
"""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .lanes import LANES, NARROW
from .matrices import emit_at, emit_cell, emit_is_paired, emit_twin_distance
from .processor import REGISTER_LANES, TALLEST, WIDEST
from .stages import matrix, primitive
from .vectors import FLOAT, INT64, emit_fma, emit_load, emit_splat, emit_store, emit_unzipped

Rows = list[list[Any]]  # vectors, by row and then by panel

_ZERO = INT64(0)
_SIZES = [(1 + i, width) for width, tallest in enumerate(TALLEST) for i in range(tallest)]
_PARAMETERS = types.int64, types.int64, matrix, types.boolean, matrix, matrix, types.int64


def _emit_cases(
    builder: Any, values: Sequence[Any], cases: Sequence[Sequence[int]], emit: Callable[..., None]
) -> None:
    """Code of its own for each combination of some small numbers or flags."""
    bases = [max(column) + 1 for column in zip(*cases, strict=True)]
    places = [math.prod(bases[index + 1 :]) for index in range(len(bases))]
    numbers = [builder.zext(value, INT64) for value in values]
    key = reduce(builder.add, map(builder.mul, numbers, map(INT64, places)))
    done = builder.append_basic_block()
    switch = builder.switch(key, done)
    for case in cases:
        block = builder.append_basic_block()
        switch.add_case(INT64(sum(map(operator.mul, case, places))), block)
        builder.position_at_end(block)
        emit(*case)
        builder.branch(done)
    builder.position_at_end(done)


def _emit_at_most(builder: Any, number: Any, most: int) -> Any:
    return builder.select(builder.icmp_signed("<", number, INT64(most)), number, INT64(most))


def _emit_starts(builder: Any, m: Any, i: Any, panels: int, paired: bool) -> Rows:
    """For each panel, the address of row `i`, and of its twin."""
    starts = [emit_cell(builder, m, i, INT64(j * LANES)) for j in range(panels)]
    distances = [emit_twin_distance(builder, m, i)] if paired else []
    return [[start, *(builder.gep(start, [each]) for each in distances)] for start in starts]


def _emit_read(builder: Any, m: Any, i: Any, panels: int, paired: bool, lanes: int) -> list[Any]:
    """Row `i`, as a vector for each panel."""
    return [
        reduce(builder.fadd, (emit_load(builder, start, _ZERO, lanes) for start in starts))
        for starts in _emit_starts(builder, m, i, panels, paired)
    ]


def _emit_write(builder: Any, c: Any, rows: Rows, adding: bool, paired: bool = False) -> None:
    """`c (+)= rows`."""
    for i, row in enumerate(rows):
        places = _emit_starts(builder, c, INT64(i), len(row), paired)
        for value, starts in zip(row, places, strict=True):
            for start in starts:
                old = emit_load(builder, start, _ZERO, value.type.count)
                emit_store(builder, start, _ZERO, builder.fadd(value, old) if adding else value)


@contextmanager
def _each_column(builder: Any, a: Any, k: Any) -> Iterator[tuple[Any, Any]]:
    """A loop over the first `k` columns of A, which gives each one's number and address."""
    with cgutils.for_range_slice(builder, _ZERO, k, INT64(LANES)) as (first, _):
        panel = emit_cell(builder, a, _ZERO, first)
        count = _emit_at_most(builder, builder.sub(k, first), LANES)
        with cgutils.for_range(builder, count) as loop:
            yield builder.add(first, loop.index), builder.gep(panel, [loop.index])


@contextmanager
def _each_row(builder: Any, a: Any, k: Any) -> Iterator[tuple[Any, Any]]:
    with cgutils.for_range(builder, k) as loop:
        yield loop.index, emit_cell(builder, a, loop.index, _ZERO)


def _emit_tile(
    builder: Any,
    operands: Sequence[Any],
    transposed: bool,
    height: int,
    width: int,
    paired: bool = False,
) -> None:
    vectors, whole_c, add, a, whole_b, k = operands
    lanes, panels = LANES if width else NARROW, max(width, 1)
    each_term, apart = (_each_row, 1) if transposed else (_each_column, LANES)
    zero = ir.VectorType(FLOAT, lanes)(None)
    # Where the registers hold one panel's sums only, the panels take turns.
    with cgutils.for_range(builder, vectors if width == WIDEST == 1 else INT64(1)) as turn:
        column = builder.mul(turn.index, INT64(LANES))
        c, b = (emit_at(builder, each, _ZERO, column) for each in (whole_c, whole_b))
        sums = [
            [cgutils.alloca_once_value(builder, zero) for _ in range(panels)] for _ in range(height)
        ]
        with each_term(builder, a, k) as (term, numbers):
            rights = _emit_read(builder, b, term, panels, paired, lanes)
            for i, row in enumerate(sums):
                number = builder.load(builder.gep(numbers, [INT64(i * apart)]))
                left = emit_splat(builder, number, lanes)
                for right, total in zip(rights, row, strict=True):
                    builder.store(emit_fma(builder, left, right, builder.load(total)), total)
        rows = [[builder.load(total) for total in row] for row in sums]
        write = partial(_emit_write, builder, c, rows)
        if transposed:
            _emit_cases(builder, [add, emit_is_paired(builder, c)], [(0, 0), (1, 0), (1, 1)], write)
        else:
            _emit_cases(builder, [add], [(0,), (1,)], write)


@primitive(types.void, *_PARAMETERS)
def tile(builder: Any, height: Any, *operands: Any) -> None:
    """One block of `c (+)= a[:, :k] @ b`, where B may be paired."""
    vectors, _, _, _, b, _ = operands
    values = height, _emit_at_most(builder, vectors, WIDEST), emit_is_paired(builder, b)
    cases = [(*size, paired) for size in _SIZES for paired in (0, 1)]
    _emit_cases(builder, values, cases, partial(_emit_tile, builder, operands, False))


@primitive(types.void, *_PARAMETERS)
def transposed_tile(builder: Any, height: Any, *operands: Any) -> None:
    """One block of `c (+)= a[:k].T @ b`, from one panel of A, where C may be paired if added to."""
    values = height, _emit_at_most(builder, operands[0], WIDEST)
    _emit_cases(builder, values, _SIZES, partial(_emit_tile, builder, operands, True))


@primitive(types.void, types.int64, matrix, matrix, types.int64, types.int64)
def transpose_blocks(builder: Any, side: Any, target: Any, source: Any, m: Any, n: Any) -> None:
    """`products.transpose`, in squares of a side that the registers hold."""

    def emit_square(to: Any, origin: Any, side: int, to_pairs: bool, from_pairs: bool) -> None:
        rows = [_emit_read(builder, origin, INT64(i), 1, from_pairs, side)[0] for i in range(side)]
        for apart in (1 << power for power in range(side.bit_length() - 1)):
            runs = (1, 4) if apart < 4 else (4, side)  # lanes within each four, and then the fours
            for i in (i for i in range(side) if not i & apart):
                rows[i], rows[i + apart] = emit_unzipped(builder, rows[i], rows[i + apart], *runs)
        _emit_write(builder, to, [[row] for row in rows], to_pairs, to_pairs)

    def emit(side: int, *paired: bool) -> None:
        with (
            cgutils.for_range_slice(builder, _ZERO, n, INT64(side)) as (j, _),
            cgutils.for_range_slice(builder, _ZERO, m, INT64(side)) as (i, _),
        ):
            to, origin = emit_at(builder, target, j, i), emit_at(builder, source, i, j)
            emit_square(to, origin, side, *paired)

    sides = sorted({REGISTER_LANES, min(REGISTER_LANES, NARROW)})
    cases = [(each, *paired) for each in sides for paired in ((0, 0), (0, 1), (1, 0))]
    values = side, emit_is_paired(builder, target), emit_is_paired(builder, source)
    _emit_cases(builder, values, cases, emit)
