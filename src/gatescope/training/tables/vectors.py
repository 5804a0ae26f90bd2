"""A vector of float32 lanes as a Numba type. LLVM lowers them to AVX2, AVX-512 or NEON.

Plain Numba loops over rows this short run some fifteen times slower. Vectors support `+ - * /`,
and the functions here can only be called from compiled code.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from .lanes import LANES
from .processor import ARM, FUSES, X86
from .stages import floats, indices, primitive

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR = ir.VectorType(FLOAT, LANES)

_OPERATORS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


class VectorType(types.Type):
    pass


vector = VectorType(f"gatescope.Vector{LANES}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, VECTOR)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(
        lambda _: lambda a, b: a if isinstance(a, VectorType) and a == b else None
    )
    lower_builtin(function, VectorType, VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


for _function, _instruction in _OPERATORS.items():
    _define_operator(_function, _instruction)


def emit_call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def emit_splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return emit_shuffle(builder, single, single, [0] * lanes)


def emit_load(builder: Any, pointer: Any, index: Any, lanes: int = LANES) -> Any:
    kind = ir.VectorType(FLOAT, lanes).as_pointer()
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), kind), align=4)


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    address = builder.gep(pointer, [index])
    builder.store(value, builder.bitcast(address, value.type.as_pointer()), align=4)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = "fma" if FUSES else "fmuladd"  # the second leaves the choice to LLVM
    return emit_call(builder, f"llvm.{name}.v{a.type.count}f32", a.type, a, b, c)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_unzipped(builder: Any, first: Any, second: Any, run: int, group: int) -> list[Any]:
    """Two vectors: the even runs of lanes and the odd ones. In each group, `first`'s lead."""
    lanes = first.type.count
    order = [
        source + start + i
        for start in range(0, lanes, group)
        for source in (0, lanes)
        for i in range(group)
        if not i & run
    ]
    return [emit_shuffle(builder, first, second, [i + odd for i in order]) for odd in (0, run)]


def emit_combined(builder: Any, vectors: list[Any], combine: Callable[[Any, Any], Any]) -> Any:
    """One vector of what the lanes of each of `LANES` vectors come to.

    This is the kernel's only sum across lanes. It joins the far halves first, which narrow
    registers hold apart already.
    """
    for run, group in (8, 16), (4, 8), (1, 4), (1, 4):
        halves = (vectors[:run], vectors[run:]) if run > 1 else (vectors[::2], vectors[1::2])
        pairs = zip(*halves, strict=True)
        vectors = [combine(*emit_unzipped(builder, *pair, run, group)) for pair in pairs]
    return vectors[0]


# 2**r for r from -1/2 to 1/2, to 2e-7: the polynomial through six Chebyshev points.
_SERIES = 1.0000001, 0.6931472, 0.24022107, 0.05550357, 0.009676032, 0.0013390863


def emit_exp2(builder: Any, x: Any) -> Any:
    """2**x for x <= 0. It keeps NaN."""
    integers = ir.VectorType(INT32, x.type.count)

    def constant(value: float) -> Any:
        return x.type([FLOAT(value)] * x.type.count)

    # x = n + r. Adding 1.5 * 2**23 rounds, and leaves n's biased exponent in the low bits.
    # At -127 that exponent is zero, and so is the result.
    x = emit_maximum(builder, constant(-127), x)
    rounder = constant(1.5 * 2**23 + 127)
    shifted = builder.fadd(x, rounder)
    r = builder.fsub(x, builder.fsub(shifted, rounder))
    series = constant(_SERIES[-1])
    for coefficient in _SERIES[-2::-1]:
        series = emit_fma(builder, series, r, constant(coefficient))
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([23] * x.type.count))
    return builder.fmul(series, builder.bitcast(exponent, x.type))


splat = primitive(vector, types.float32)(emit_splat)
load = primitive(vector, floats, types.int64)(emit_load)
store = primitive(types.void, floats, types.int64, vector)(emit_store)
fma = primitive(vector, vector, vector, vector)(emit_fma)
maximum = primitive(vector, vector, vector)(emit_maximum)
exp2 = primitive(vector, vector)(emit_exp2)


@primitive(vector, vector, types.int64, vector)
def keep_through(builder: Any, value: Any, last: Any, filler: Any) -> Any:
    """Keep lanes 0 to `last`, and replace the rest, whatever they hold."""
    lanes = ir.VectorType(INT32, LANES)(list(range(LANES)))
    kept = builder.icmp_signed("<=", lanes, emit_splat(builder, builder.trunc(last, INT32)))
    return builder.select(kept, value, filler)


@primitive(floats)
def new_square(builder: Any) -> Any:
    """Room for `LANES` vectors, until the stage returns."""
    return builder.bitcast(cgutils.alloca_once(builder, VECTOR, LANES), FLOAT.as_pointer())


def _emit_square(builder: Any, square: Any) -> list[Any]:
    return [emit_load(builder, square, INT64(i * LANES)) for i in range(LANES)]


@primitive(vector, floats)
def row_sums(builder: Any, square: Any) -> Any:
    return emit_combined(builder, _emit_square(builder, square), builder.fadd)


@primitive(vector, floats)
def row_maxima(builder: Any, square: Any) -> Any:
    return emit_combined(builder, _emit_square(builder, square), partial(emit_maximum, builder))


@primitive(indices, indices, types.int64)
def advance(builder: Any, numbers: Any, count: Any) -> Any:
    """`numbers[count:]`."""
    return builder.gep(numbers, [count])


@primitive(types.float32, vector)
def lane_sum(builder: Any, value: Any) -> Any:
    return builder.extract_element(emit_combined(builder, [value] * LANES, builder.fadd), INT32(0))


@primitive(vector, vector)
def sqrt(builder: Any, value: Any) -> Any:
    return emit_call(builder, f"llvm.sqrt.v{LANES}f32", VECTOR, value)


# The bits of the floating-point mode that flush denormals, which are slow and, late in training,
# everywhere. Other processors keep their mode: results barely differ.
FLUSH_DENORMALS = 0x8040 if X86 else 1 << 24 if ARM else 0


@primitive(types.int64)
def float_mode(builder: Any) -> Any:
    if X86:
        slot = cgutils.alloca_once(builder, INT32)
        emit_call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        return builder.zext(builder.load(slot), INT64)
    return emit_call(builder, "llvm.aarch64.get.fpcr", INT64) if ARM else INT64(0)


@primitive(types.void, types.int64)
def set_float_mode(builder: Any, mode: Any) -> None:
    if X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(mode, INT32))
        emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    elif ARM:
        emit_call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
