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
VECTOR = ir.VectorType(FLOAT, LANES)

_OPERATORS = {
    operator.add: "fadd",
    operator.sub: "fsub",
    operator.mul: "fmul",
    operator.truediv: "fdiv",
}


class VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"gatescope.Vector{lanes}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(FLOAT, kind.lanes))


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(
        lambda _: lambda a, b: a if isinstance(a, VectorType) and a == b else None
    )
    lower_builtin(function, VectorType, VectorType)(
        lambda context, builder, signature, values: getattr(builder, instruction)(*values)
    )


for _function, _instruction in _OPERATORS.items():
    _define_operator(_function, _instruction)

vector = VectorType(LANES)
floats = types.CPointer(types.float32)
indices = types.CPointer(types.int64)


def stage(function: Callable[..., Any]) -> Any:
    """Compile a function that only compiled code calls: no exceptions, no reference counts."""
    internal: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", **internal)


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from compiled code."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            # Without this LLVM unrolls and vectorises every loop, though most run a few times.
            builder.function.attributes.add("optsize")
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


def emit_prefetch(builder: Any, pointer: Any, index: Any) -> None:
    """Start bringing a cache line in. Any address is safe."""
    address = builder.gep(pointer, [index])
    emit_call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))


def emit_fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return emit_call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, a, b, c)


def emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def emit_exp(builder: Any, x: Any) -> Any:
    """e**x for x <= 0, to 2e-7. It is 0 where the result would be denormal, and keeps NaN."""
    integers = ir.VectorType(INT32, x.type.count)

    def constant(value: float) -> Any:
        return x.type([FLOAT(value)] * x.type.count)

    # x = n ln 2 + r. Adding 1.5 * 2**23 rounds, and leaves n's biased exponent in the low bits.
    rounder = constant(1.5 * 2**23 + 127)
    shifted = emit_fma(builder, x, constant(1 / math.log(2)), rounder)
    n = builder.fsub(shifted, rounder)
    ln2_high = 355 / 512  # so few bits that n times it is exact
    r = emit_fma(builder, n, constant(-ln2_high), x)
    r = emit_fma(builder, n, constant(ln2_high - math.log(2)), r)
    series = constant(1 / math.factorial(7))
    for order in reversed(range(7)):
        series = emit_fma(builder, series, r, constant(1 / math.factorial(order)))
    exponent = builder.shl(builder.bitcast(shifted, integers), integers([23] * x.type.count))
    value = builder.fmul(series, builder.bitcast(exponent, x.type))
    return builder.select(builder.fcmp_ordered("<", x, constant(-87)), constant(0), value)


splat = primitive(vector, types.float32)(emit_splat)
load = primitive(vector, floats, types.int64)(emit_load)
store = primitive(types.void, floats, types.int64, vector)(emit_store)


@primitive(indices, indices, types.int64)
def advance(builder: Any, numbers: Any, count: Any) -> Any:
    """`numbers[count:]`."""
    return builder.gep(numbers, [count])


@primitive(vector, vector, vector, vector)
def where_positive(builder: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", condition, VECTOR(None)), chosen, otherwise)


@primitive(vector, vector)
def sqrt(builder: Any, value: Any) -> Any:
    return emit_call(builder, f"llvm.sqrt.v{LANES}f32", VECTOR, value)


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
