"""The few operations that Numba lacks, written in LLVM's terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

Pointer = Any  # indexed like a flat array, without a length or negative indices

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def _operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`intrinsic`, with a type that tells mypy that callers omit the typing context."""
    return intrinsic(typer)


def _pointer_type(source: Any) -> Any:
    if numba.config.BOUNDSCHECK:
        return types.Array(source.dtype, 1, "C")
    return types.CPointer(source.dtype)


def _address(context: Any, builder: Any, source: Any, value: Any, index: Any) -> Any:
    if isinstance(source, types.Array):
        value = context.make_array(source)(context, builder, value).data
    return builder.gep(value, [index], inbounds=True)


def _point(context: Any, builder: Any, source: Any, value: Any, index: Any) -> Any:
    address = _address(context, builder, source, value, index)
    if not numba.config.BOUNDSCHECK:
        return address
    whole = context.make_array(source)(context, builder, value)
    rest = context.make_array(_pointer_type(source))(context, builder)
    length = builder.sub(whole.nitems, index)
    populate_array(rest, address, [length], [whole.itemsize], whole.itemsize, None)
    return rest._getvalue()


@_operation
def at(typing: Any, source: Any, index: Any) -> Any:
    """A pointer to a flat position of a C-ordered array of numbers, or further along a pointer.

    Pointers compile faster than slices and need no check for negative indices. Under Numba's
    bounds checking they are flat views instead, so that every access is checked.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _point(context, builder, source, *arguments)

    if getattr(source, "layout", "C") == "C":
        return _pointer_type(source)(source, types.int64), generate


@_operation
def pointers(typing: Any, group: Any) -> Any:
    """A named tuple with its arrays of numbers replaced by pointers, cheap to pass on."""
    plain = [isinstance(t, types.Array) and not isinstance(t.dtype, types.Record) for t in group]
    members = [_pointer_type(t) if is_plain else t for t, is_plain in zip(group, plain, strict=True)]
    result = types.BaseTuple.from_types(members, group.instance_class)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = cgutils.unpack_tuple(builder, arguments[0])
        for i, member in enumerate(group):
            if plain[i]:
                values[i] = _point(context, builder, member, values[i], _I64(0))
        return context.make_tuple(builder, result, values)

    return result(group), generate


@_operation
def load(typing: Any, address: Any, dtype: Any) -> Any:
    """The number of a NumPy type at an integer address, aligned or not."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        number = context.get_data_type(dtype.instance_type)
        return builder.load(builder.inttoptr(arguments[0], number.as_pointer()), align=1)

    return dtype.instance_type(types.int64, dtype), generate


def _prefetch(builder: Any, address: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    for_reading, keep_close, data = _I32(0), _I32(3), _I32(1)
    builder.call(function, [address, for_reading, keep_close, data])


@_operation
def prefetch(typing: Any, source: Any, index: Any) -> Any:
    """Start loading `source[index]`, or for an integer `source` the byte at `source + index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(source, types.Integer):
            _prefetch(builder, builder.inttoptr(builder.add(*arguments), _I8.as_pointer()))
        else:
            address = _address(context, builder, source, *arguments)
            _prefetch(builder, builder.bitcast(address, _I8.as_pointer()))

    return types.none(source, types.int64), generate


def _atomic(operation: str) -> Callable[..., Any]:
    def typer(typing: Any, source: Any, index: Any, amount: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = _address(context, builder, source, *arguments[:2])
            return builder.atomic_rmw(operation, address, arguments[2], "monotonic")

        return types.int64(source, types.int64, types.int64), generate

    return _operation(typer)


atomic_add = _atomic("add")  # (int64s, index, amount) -> the value before
atomic_max = _atomic("max")


@_operation
def add_four(typing: Any, target: Any, source: Any) -> Any:
    """`target[:4] += source[:4]` on int64s as one vector operation, which LLVM does not find."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(_I64, 4).as_pointer()
        to, origin = (
            builder.bitcast(_address(context, builder, kind, value, _I64(0)), four)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        total = builder.add(builder.load(to, align=8), builder.load(origin, align=8))
        builder.store(total, to, align=8)

    return types.none(target, source), generate


def _reinterpretation(before: Any, after: Any) -> Callable[..., Any]:
    def typer(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(after))

        return after(before), generate

    return _operation(typer)


bits_of = _reinterpretation(types.float64, types.int64)
float_of = _reinterpretation(types.int64, types.float64)


@_operation
def bit_length(typing: Any, number: Any) -> Any:
    """As `int.bit_length`, with the int64 read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@_operation
def shift_right(typing: Any, number: Any, places: Any) -> Any:
    """`number >> places` with the int64 read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), generate


@_operation
def select(typing: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice between two numbers that never becomes a branch: for unpredictable conditions."""
    result = typing.unify_types(if_true, if_false)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return result(types.boolean, result, result), generate


def _extreme(comparison: str) -> Callable[..., Any]:
    def typer(typing: Any, first: Any, second: Any) -> Any:
        result = typing.unify_types(first, second)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            compare = builder.fcmp_ordered if result in types.real_domain else builder.icmp_signed
            return builder.select(compare(comparison, *arguments), *arguments)

        return result(result, result), generate

    return _operation(typer)


# One instruction each, where `min` and `max` also look for NaN. A NaN first gives the second.
lesser = _extreme("<")
greater = _extreme(">")


@_operation
def given(typing: Any, value: Any) -> Any:
    """`value is not None` as a compile-time constant, also for a member of a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, not isinstance(value, types.NoneType))

    return types.boolean(value), generate


@_operation
def or_one(typing: Any, count: Any) -> Any:
    """`count`, or for None a constant 1 that lets LLVM remove loops over it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _I64(1) if isinstance(count, types.NoneType) else arguments[0]

    return types.int64(count), generate
