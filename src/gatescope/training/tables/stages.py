"""Python functions as compiled code, each compiled once.

Left to itself, Numba copies a function into every caller and optimises it again there, which would
take a minute. So a *stage* is compiled alone, for the types of its annotations, and its callers
know only its name.
"""

import functools
from collections.abc import Callable
from typing import Any, get_type_hints

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from .layout import FIELDS, RECORD, Batch, Floats, Indices, Matrix, Settings, Workspace

floats = types.CPointer(types.float32)
indices = types.CPointer(types.int64)
matrix = types.Tuple((floats, types.int64, types.int64))  # see `matrices.py`

_TYPES = {
    int: types.int64,
    bool: types.boolean,
    float: types.float64,
    type(None): types.void,
    Floats: floats,
    Indices: indices,
    Matrix: matrix,
    Batch: types.Array(types.int16, 2, "C", readonly=True),
    Settings: types.UniTuple(types.float64, 6),
}

# The machine code of every stage so far, each after those that it calls.
LIBRARIES: list[Any] = []


class WorkspaceType(types.Record):
    """`layout.RECORD` as compiled code sees it: passed by address, with its pointers typed."""

    dtype = RECORD

    def __init__(self) -> None:
        offsets: Any = RECORD.fields
        fields: list[tuple[str, Any]] = [
            (name, {"type": _TYPES[kind], "offset": offsets[name][1]})
            for name, kind in FIELDS.items()
        ]
        super().__init__(fields, RECORD.itemsize, aligned=True)


register_model(WorkspaceType)(models.RecordModel)
_TYPES[Workspace] = workspace = WorkspaceType()


def signature_of(function: Callable[..., Any]) -> Any:
    *parameters, result = get_type_hints(function, include_extras=True).values()
    return _TYPES[result](*(_TYPES[kind] for kind in parameters))


def inlined(function: Callable[..., Any]) -> Any:
    """A few lines that only compiled code calls: no exceptions, no reference counts."""
    internal: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(function, error_model="numpy", **internal)


def callable_as(signature: Any, emit: Callable[..., Any], named_like: Any) -> Any:
    """What compiled code calls to have `emit(context, builder, values)` write LLVM IR."""

    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        # Without this LLVM unrolls and vectorises every loop, though most run a few times.
        builder.function.attributes.add("optsize")
        given = cgutils.unpack_tuple(builder, values[0]) if values else []
        sources = called.args[0] if values else []
        arguments = [
            context.cast(builder, value, source, target)
            for value, source, target in zip(given, sources, signature.args, strict=True)
        ]
        value = emit(context, builder, arguments)
        return context.get_dummy_value() if signature.return_type is types.void else value

    def typer(context: Any, *arguments: Any) -> Any:
        return signature.return_type(types.StarArgTuple.from_types(arguments)), lower

    typer.__name__, typer.__doc__ = named_like.__name__, named_like.__doc__
    return intrinsic(typer)


def primitive(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make `emit(builder, *values)`, which writes LLVM IR, callable from compiled code."""
    return lambda emit: callable_as(
        result(*parameters), lambda _, builder, values: emit(builder, *values), emit
    )


def stage(function: Callable[..., Any]) -> Any:
    signature = signature_of(function)

    @functools.cache
    def description() -> Any:
        dispatcher = inlined(function)
        dispatcher.compile(signature)
        compiled = dispatcher.overloads[signature.args]
        compiled.library.get_pointer_to_function(compiled.fndesc.mangled_name)  # loads it
        LIBRARIES.append(compiled.library)
        return compiled.fndesc

    def call(context: Any, builder: Any, values: Any) -> Any:
        callee = context.declare_function(builder.module, description())
        result, parameters = signature.return_type, signature.args
        return context.call_conv.call_function(builder, callee, result, parameters, values)[1]

    return callable_as(signature, call, function)


@primitive(workspace, types.int64)
def workspace_at(builder: Any, address: Any) -> Any:
    """Numba takes as long to unpack a record from Python as a few sequences take to train."""
    return builder.inttoptr(address, ir.ArrayType(ir.IntType(8), RECORD.itemsize).as_pointer())
