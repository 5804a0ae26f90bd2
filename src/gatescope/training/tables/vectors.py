"""Eight float32 lanes as a Numba type. LLVM lowers them to AVX2, AVX-512 or NEON.

Plain Numba loops over rows this short run some fifteen times slower. Vectors support `+ - * /`,
and the functions here can only be called from compiled code.
"""

import math
import operator
import platform
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
VECTOR, INT_VECTOR = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("gatescope.Vector")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = VectorType()
floats = types.CPointer(types.float32)
indices = types.CPointer(types.int64)


def stage(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls: no exceptions, no reference counts."""
    return numba.njit(
        function, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False
    )


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            given = signature.args[0]
            arguments = [
                context.cast(builder, value, source, target)
                for value, source, target in zip(
                    cgutils.unpack_tuple(builder, values[0]), given, parameters, strict=True
                )
            ]
            value = emit(builder, *arguments)
            return context.get_dummy_value() if result is types.void else value

        def typer(context: Any, *arguments: Any) -> Any:
            return result(types.StarArgTuple.from_types(arguments)), lower

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typer)

    return decorate


def emit_call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def emit_shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(order))(order))


def emit_splat(builder: Any, value: Any) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, INT32(0))
    return emit_shuffle(builder, single, single, [0] * LANES)


def emit_load(builder: Any, pointer: Any, index: Any, kind: Any = VECTOR) -> Any:
    return builder.load(builder.bitcast(builder.gep(pointer, [index]), kind.as_pointer()), align=4)


def emit_store(builder: Any, pointer: Any, index: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(builder.gep(pointer, [index]), VECTOR.as_pointer()), 4)


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{LANES}f32", VECTOR, a, b, c)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_across(builder: Any, value: Any, combine: Callable[[Any, Any], Any]) -> Any:
    for distance in (4, 2, 1):
        order = [lane ^ distance for lane in range(LANES)]
        value = combine(value, emit_shuffle(builder, value, value, order))
    return builder.extract_element(value, INT32(0))


def _constant(value: float) -> Any:
    return VECTOR([FLOAT(value)] * LANES)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: vector if a == b == vector else None)
    lower_builtin(function, vector, vector)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

splat = primitive(vector, types.float32)(emit_splat)
load = primitive(vector, floats, types.int64)(emit_load)
store = primitive(types.void, floats, types.int64, vector)(emit_store)
fma = primitive(vector, vector, vector, vector)(emit_fma)
maximum = primitive(vector, vector, vector)(_emit_maximum)


@primitive(types.float32, vector)
def lane_sum(builder: Any, value: Any) -> Any:
    return _emit_across(builder, value, builder.fadd)


@primitive(types.float32, vector)
def lane_max(builder: Any, value: Any) -> Any:
    return _emit_across(builder, value, lambda a, b: _emit_maximum(builder, a, b))


@primitive(vector, vector, types.int32, types.float32)
def keep_through(builder: Any, value: Any, last: Any, filler: Any) -> Any:
    """Keep lanes 0 to `last` and replace the rest, whatever they hold, with `filler`."""
    kept = builder.icmp_signed("<=", INT_VECTOR(list(range(LANES))), emit_splat(builder, last))
    return builder.select(kept, value, emit_splat(builder, filler))


@primitive(vector, vector, vector, vector)
def where(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("!=", condition, _constant(0)), chosen, otherwise)


@primitive(vector, floats, indices, types.int64)
def gather(builder: Any, source: Any, picks: Any, start: Any) -> Any:
    """`source[picks[start : start + 8]]`. Scalar loads beat the gather instruction on many CPUs."""
    value = VECTOR(None)
    for lane in range(LANES):
        pick = builder.load(builder.gep(picks, [builder.add(start, INT64(lane))]))
        value = builder.insert_element(
            value, builder.load(builder.gep(source, [pick])), INT32(lane)
        )
    return value


@primitive(types.void, floats, indices, types.int64, vector)
def scatter_add(builder: Any, target: Any, picks: Any, start: Any, value: Any) -> None:
    """`target[picks[start : start + 8]] += value`."""
    for lane in range(LANES):
        pick = builder.load(builder.gep(picks, [builder.add(start, INT64(lane))]))
        cell = builder.gep(target, [pick])
        addend = builder.extract_element(value, INT32(lane))
        builder.store(builder.fadd(builder.load(cell), addend), cell)


@primitive(vector, vector)
def sqrt(builder: Any, value: Any) -> Any:
    return emit_call(builder, f"llvm.sqrt.v{LANES}f32", VECTOR, value)


@primitive(vector, vector)
def exp(builder: Any, x: Any) -> Any:
    """e**x for x <= 0, to 2e-7. It is 0 where the result would be denormal, and keeps NaN."""
    # x = n ln 2 + r. Adding 1.5 * 2**23 rounds, and leaves n's biased exponent in the low bits.
    rounder = _constant(1.5 * 2**23 + 127)
    shifted = emit_fma(builder, x, _constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    ln2_high = 355 / 512  # so few bits that n times it is exact
    r = emit_fma(builder, n, _constant(-ln2_high), x)
    r = emit_fma(builder, n, _constant(ln2_high - math.log(2)), r)
    series = _constant(1 / math.factorial(7))
    for order in reversed(range(7)):
        series = emit_fma(builder, series, r, _constant(1 / math.factorial(order)))
    exponent = builder.shl(builder.bitcast(shifted, INT_VECTOR), INT_VECTOR([23] * LANES))
    value = builder.fmul(series, builder.bitcast(exponent, VECTOR))
    return builder.select(builder.fcmp_ordered("<", x, _constant(-87)), _constant(0), value)


_X86 = platform.machine().lower() in ("x86_64", "amd64")
_ARM = platform.machine().lower() in ("aarch64", "arm64")

# The bits of the floating-point mode that flush denormals, which are slow and, late in training,
# everywhere. Other processors keep their mode: results barely differ.
FLUSH_DENORMALS = 0x8040 if _X86 else 1 << 24 if _ARM else 0


@primitive(types.int64)
def float_mode(builder: Any) -> Any:
    if _X86:
        slot = cgutils.alloca_once(builder, INT32)
        emit_call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
        return builder.zext(builder.load(slot), INT64)
    return emit_call(builder, "llvm.aarch64.get.fpcr", INT64) if _ARM else INT64(0)


@primitive(types.void, types.int64)
def set_float_mode(builder: Any, mode: Any) -> None:
    if _X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(mode, INT32))
        emit_call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    elif _ARM:
        emit_call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), mode)
