"""The innermost loops of products and transposes, each sized to fit the processor's registers."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial, reduce
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from .lanes import LANES, NARROW
from .matrices import emit_is_paired, emit_row, emit_twins
from .stages import matrix, primitive
from .vectors import (
    FLOAT,
    INT64,
    RUNS,
    emit_combined,
    emit_fma,
    emit_interleaved,
    emit_load,
    emit_shuffle,
    emit_splat,
    emit_store,
)

# The tallest tile that is one, two, three and four vectors wide. AVX2 has 16 registers, and
# AVX-512 has 32.
TALLEST = (8, 6, 4, 3) if LANES == 8 else (10, 10, 8, 6)

# A tile of dot products: at most so many rows of A, by so many rows of B.
DOT_HEIGHT, DOT_WIDTH = 5, LANES // 4

Lines = list[list[Any]]  # vectors, by row and then by column


def _emit_cases(
    builder: Any, values: Sequence[Any], cases: Sequence[Sequence[int]], emit: Callable[..., None]
) -> None:
    """Code of its own for each combination of some small numbers."""
    bases = [max(column) + 1 for column in zip(*cases, strict=True)]
    places = [math.prod(bases[index + 1 :]) for index in range(len(bases))]
    key = reduce(builder.add, map(builder.mul, values, map(INT64, places)))
    done = builder.append_basic_block()
    switch = builder.switch(key, done)
    for case in cases:
        block = builder.append_basic_block()
        switch.add_case(INT64(sum(map(operator.mul, case, places))), block)
        builder.position_at_end(block)
        emit(*case)
        builder.branch(done)
    builder.position_at_end(done)


def _emit_starts(builder: Any, m: Any, i: Any, paired: bool) -> list[Any]:
    return [emit_row(builder, each, i) for each in [m, emit_twins(builder, m)][: 1 + paired]]


def _emit_read(builder: Any, starts: list[Any], column: Any, lanes: int = LANES) -> Any:
    return reduce(builder.fadd, (emit_load(builder, start, column, lanes) for start in starts))


def _emit_write(builder: Any, c: Any, lines: Lines, add: Any) -> None:
    """`c (+)= lines`, in the first of a paired matrix's lists."""

    def write(adding: bool) -> None:
        for i, line in enumerate(lines):
            start = emit_row(builder, c, INT64(i))
            for j, value in enumerate(line):
                column = INT64(j * LANES)
                if adding:
                    value = builder.fadd(value, emit_load(builder, start, column, value.type.count))
                emit_store(builder, start, column, value)

    if isinstance(add, bool):
        return write(add)
    with builder.if_else(add) as branches:
        for adding, branch in zip((True, False), branches, strict=True):
            with branch:
                write(adding)
    return None


def _emit_sums(
    builder: Any, size: tuple[int, int, int], k: Any, stride: int, factors: Callable[[Any], Any]
) -> Lines:
    """Sum `left(i) * right(j)` over `k` terms, in registers. `factors(term)` gives the two."""
    height, width, lanes = size
    cells = list(itertools.product(range(height), range(width)))
    zero = ir.VectorType(FLOAT, lanes)(None)
    sums = {cell: cgutils.alloca_once_value(builder, zero) for cell in cells}
    with cgutils.for_range_slice(builder, INT64(0), k, INT64(stride)) as (term, _):
        left, right = map(cache, factors(term))
        # Beside the sums, there are registers for all of the shorter side and one of the other.
        for i, j in cells if width <= height else sorted(cells, key=lambda cell: cell[1]):
            total = emit_fma(builder, left(i), right(j), builder.load(sums[i, j]))
            builder.store(total, sums[i, j])
    return [[builder.load(sums[i, j]) for j in range(width)] for i in range(height)]


# Width 0 stands for one narrow vector.
_SIZES = [
    (height, width)
    for width in range(LANES == NARROW, len(TALLEST) + 1)
    for height in range(1, TALLEST[max(width, 1) - 1] + 1)
]
_OPERANDS = matrix, matrix, matrix, types.int64, types.boolean


@primitive(types.void, types.int64, types.int64, *_OPERANDS)
def tile(builder: Any, rows: Any, vectors: Any, c: Any, a: Any, b: Any, k: Any, add: Any) -> None:
    """One block of `c (+)= a[:, :k] @ b`, where B may be paired."""

    def emit(height: int, width: int, paired: bool) -> None:
        a_rows = [emit_row(builder, a, INT64(i)) for i in range(height)]
        lanes = LANES if width else NARROW

        def factors(term: Any) -> Any:
            starts = _emit_starts(builder, b, term, paired)
            return (
                lambda i: emit_splat(builder, builder.load(builder.gep(a_rows[i], [term])), lanes),
                lambda j: _emit_read(builder, starts, INT64(j * LANES), lanes),
            )

        _emit_write(
            builder, c, _emit_sums(builder, (height, width or 1, lanes), k, 1, factors), add
        )

    values = rows, vectors, builder.zext(emit_is_paired(builder, b), INT64)
    _emit_cases(builder, values, [(*size, paired) for size in _SIZES for paired in (0, 1)], emit)


@primitive(types.void, types.int64, types.int64, *_OPERANDS)
def transposed_tile(
    builder: Any, rows: Any, vectors: Any, c: Any, a: Any, b: Any, k: Any, add: Any
) -> None:
    """One block of `c (+)= a[:k].T @ b`, where C may be paired if it is added to."""

    def emit(height: int, width: int) -> None:
        lanes = LANES if width else NARROW

        def factors(term: Any) -> Any:
            a_row, b_row = emit_row(builder, a, term), emit_row(builder, b, term)
            return (
                lambda i: emit_splat(builder, builder.load(builder.gep(a_row, [INT64(i)])), lanes),
                lambda j: emit_load(builder, b_row, INT64(j * LANES), lanes),
            )

        sums = _emit_sums(builder, (height, width or 1, lanes), k, 1, factors)
        with builder.if_then(emit_is_paired(builder, c)):
            _emit_write(builder, emit_twins(builder, c), sums, True)
        _emit_write(builder, c, sums, add)

    _emit_cases(builder, (rows, vectors), _SIZES, emit)


@primitive(types.void, types.int64, *_OPERANDS)
def dot_tile(builder: Any, rows: Any, c: Any, a: Any, b: Any, k: Any, add: Any) -> None:
    """`c[:rows, :DOT_WIDTH] (+)= a[:, :k] @ b[:, :k].T`, for a paired B and whole vectors."""
    b_rows = [_emit_starts(builder, b, INT64(j), True) for j in range(DOT_WIDTH)]

    def emit(height: int) -> None:
        a_rows = [emit_row(builder, a, INT64(i)) for i in range(height)]

        def factors(term: Any) -> Any:
            return (
                lambda i: emit_load(builder, a_rows[i], term),
                lambda j: _emit_read(builder, b_rows[j], term),
            )

        sums, lines = _emit_sums(builder, (height, DOT_WIDTH, LANES), k, LANES, factors), []
        for four in (sums[:4], sums[4:])[: 1 + (height > 4)]:
            found = emit_combined(builder, list(itertools.chain(*four)), builder.fadd)
            part = partial(emit_shuffle, builder, found, found)
            lines += [
                [part([i * DOT_WIDTH + j for j in range(DOT_WIDTH)])] for i in range(len(four))
            ]
        _emit_write(builder, c, lines, add)

    _emit_cases(builder, [rows], [(height,) for height in range(1, DOT_HEIGHT + 1)], emit)


@primitive(types.void, matrix, matrix, types.boolean)
def transpose_block(builder: Any, target: Any, source: Any, add: Any) -> None:
    """`target[:LANES, :LANES] (+)= source[:LANES, :LANES].T`, where the source may be paired."""

    def emit(paired: bool) -> None:
        starts = (_emit_starts(builder, source, INT64(i), paired) for i in range(LANES))
        vectors = [_emit_read(builder, each, INT64(0)) for each in starts]
        for run in RUNS:
            for i in (i for i in range(LANES) if not i & run):
                pair = vectors[i], vectors[i + run]
                vectors[i], vectors[i + run] = emit_interleaved(builder, *pair, run)
        # The first two rounds leave the middle two of every four rows swapped.
        lines = [[vectors[first + i]] for first in range(0, LANES, 4) for i in (0, 2, 1, 3)]
        _emit_write(builder, target, lines, add)

    _emit_cases(builder, [builder.zext(emit_is_paired(builder, source), INT64)], [(0,), (1,)], emit)
