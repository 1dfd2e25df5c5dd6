"""The few operations that Numba lacks, written in LLVM's terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

Pointer = Any  # indexed like a flat array, without a length or negative indices

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


def operation(typer: Callable[..., Any]) -> Callable[..., Any]:
    """`intrinsic`, with a type that tells mypy that callers omit the typing context."""
    return intrinsic(typer)


def _pointer_type(source: Any) -> Any:
    if numba.config.BOUNDSCHECK:
        return types.Array(source.dtype, 1, "C")
    return types.CPointer(source.dtype)


def address_of(context: Any, builder: Any, source: Any, value: Any, index: Any) -> Any:
    if isinstance(source, types.Array):
        value = context.make_array(source)(context, builder, value).data
    return builder.gep(value, [index], inbounds=True)


def _flat_view(context: Any, builder: Any, dtype: Any, address: Any, length: Any) -> Any:
    view = context.make_array(types.Array(dtype, 1, "C"))(context, builder)
    itemsize = _I64(context.get_abi_sizeof(context.get_data_type(dtype)))
    context.populate_array(
        view, data=address, shape=[length], strides=[itemsize], itemsize=itemsize, meminfo=None
    )
    return view._getvalue()


def _point(context: Any, builder: Any, source: Any, value: Any, index: Any) -> Any:
    address = address_of(context, builder, source, value, index)
    if not numba.config.BOUNDSCHECK:
        return address
    n_items = context.make_array(source)(context, builder, value).nitems
    return _flat_view(context, builder, source.dtype, address, builder.sub(n_items, index))


def first_element(context: Any, builder: Any, source: Any, value: Any) -> tuple[Any, Any]:
    """Generate `at(value, 0)`; return its type and value."""
    return _pointer_type(source), _point(context, builder, source, value, _I64(0))


@operation
def at(typing: Any, source: Any, index: Any) -> Any:
    """A pointer to a flat position of a C-ordered array of numbers, or further along a pointer.

    Pointers compile faster than slices and need no check for negative indices. Under Numba's
    bounds checking they are flat views instead, so that every access is checked.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _point(context, builder, source, *arguments)

    if getattr(source, "layout", "C") == "C":
        return _pointer_type(source)(source, types.int64), generate


class PerThread(NamedTuple):
    """Scratch with a row for each thread, of which the first `n` elements are in use."""

    rows: Any
    stride: int
    n: int


def _is_per_thread(kind: Any) -> bool:
    return getattr(kind, "instance_class", None) is PerThread


def _lightened(kind: Any, takes_row: bool) -> Any:
    if takes_row and _is_per_thread(kind):
        return _lightened(types.Array(kind[0].dtype, 1, "C"), False)
    if isinstance(kind, types.BaseTuple):
        members = [_lightened(member, takes_row) for member in kind]
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    is_plain = isinstance(kind, types.Array) and not isinstance(kind.dtype, types.Record)
    return _pointer_type(kind) if is_plain else kind


def _lighten(context: Any, builder: Any, kind: Any, value: Any, thread: Any) -> Any:
    light = _lightened(kind, thread is not None)
    if thread is not None and _is_per_thread(kind):
        rows, stride, n = cgutils.unpack_tuple(builder, value)
        row = address_of(context, builder, kind[0], rows, builder.mul(thread, stride))
        is_view = isinstance(light, types.Array)
        return _flat_view(context, builder, light.dtype, row, n) if is_view else row
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        values = [_lighten(context, builder, *member, thread) for member in members]
        return context.make_tuple(builder, light, values)
    return value if light == kind else _point(context, builder, kind, value, _I64(0))


@operation
def pointers(typing: Any, group: Any) -> Any:
    """A tuple with its arrays of numbers replaced by pointers, cheap to pass on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = _lighten(context, builder, group, arguments[0], None)
        return impl_ret_borrowed(context, builder, signature.return_type, result)

    return _lightened(group, False)(group), generate


@operation
def own(typing: Any, group: Any, thread: Any) -> Any:
    """As `pointers`, but each PerThread becomes that thread's row."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = _lighten(context, builder, group, *arguments)
        return impl_ret_borrowed(context, builder, signature.return_type, result)

    return _lightened(group, True)(group, types.int64), generate


@operation
def with_first(typing: Any, group: Any, first: Any) -> Any:
    """A named tuple with another value in its first field."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return impl_ret_borrowed(context, builder, group, builder.insert_value(*arguments, 0))

    return group(group, group[0]), generate


@operation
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


@operation
def prefetch(typing: Any, source: Any, index: Any) -> Any:
    """Start loading `source[index]`, or for an integer `source` the byte at `source + index`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if isinstance(source, types.Integer):
            _prefetch(builder, builder.inttoptr(builder.add(*arguments), _I8.as_pointer()))
        else:
            address = address_of(context, builder, source, *arguments)
            _prefetch(builder, builder.bitcast(address, _I8.as_pointer()))

    return types.none(source, types.int64), generate


def _atomic(name: str, ordering: str) -> Callable[..., Any]:
    def typer(typing: Any, source: Any, index: Any, amount: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            address = address_of(context, builder, source, *arguments[:2])
            return builder.atomic_rmw(name, address, arguments[2], ordering)

        return types.int64(source, types.int64, types.int64), generate

    return operation(typer)


# (int64s, index, number) -> the value before. The first two also order the accesses around them.
atomic_add = _atomic("add", "seq_cst")
atomic_swap = _atomic("xchg", "seq_cst")
atomic_max = _atomic("max", "monotonic")


@operation
def atomic_read(typing: Any, source: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(address_of(context, builder, source, *arguments), "seq_cst", 8)

    return types.int64(source, types.int64), generate


@operation
def pause(typing: Any) -> Any:
    """Tell the processor that this is a waiting loop."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        if binding.get_process_triple().startswith("x86_64"):
            nothing = ir.FunctionType(ir.VoidType(), [])
            hint = cgutils.get_or_insert_function(builder.module, nothing, "llvm.x86.sse2.pause")
            builder.call(hint, [])

    return types.none(), generate


@operation
def add_four(typing: Any, target: Any, source: Any) -> Any:
    """`target[:4] += source[:4]` on integers as one vector operation, which LLVM does not find."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        four = ir.VectorType(context.get_data_type(target.dtype), 4).as_pointer()
        to, origin = (
            builder.bitcast(address_of(context, builder, kind, value, _I64(0)), four)
            for kind, value in zip(signature.args, arguments, strict=True)
        )
        total = builder.add(builder.load(to, align=4), builder.load(origin, align=4))
        builder.store(total, to, align=4)

    return types.none(target, source), generate


def _reinterpretation(before: Any, after: Any) -> Callable[..., Any]:
    def typer(typing: Any, number: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.bitcast(arguments[0], context.get_value_type(after))

        return after(before), generate

    return operation(typer)


bits_of = _reinterpretation(types.float64, types.int64)
float_of = _reinterpretation(types.int64, types.float64)


@operation
def nearest(typing: Any, number: Any) -> Any:
    """A float rounded to the nearest int64, ties to even."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rint = builder.module.declare_intrinsic(
            "llvm.rint", [ir.DoubleType()], ir.FunctionType(ir.DoubleType(), [ir.DoubleType()])
        )
        return builder.fptosi(builder.call(rint, arguments), _I64)

    return types.int64(types.float64), generate


@operation
def bit_length(typing: Any, number: Any) -> Any:
    """As `int.bit_length`, with the int64 read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sub(_I64(64), builder.ctlz(arguments[0], cgutils.false_bit))

    return types.int64(types.int64), generate


@operation
def bit_count(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return types.int64(types.int64), generate


@operation
def shift_right(typing: Any, number: Any, places: Any) -> Any:
    """`number >> places` with the int64 read as unsigned."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.lshr(*arguments)

    return types.int64(types.int64, types.int64), generate


@operation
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

    return operation(typer)


# One instruction each, where `min` and `max` also look for NaN. A NaN first gives the second.
lesser = _extreme("<")
greater = _extreme(">")


@operation
def given(typing: Any, value: Any) -> Any:
    """`value is not None` as a compile-time constant, also for a member of a tuple."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, not isinstance(value, types.NoneType))

    return types.boolean(value), generate


@operation
def is_integer(typing: Any, number: Any) -> Any:
    """Whether a number's type is, as a compile-time constant."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_constant(types.boolean, isinstance(number, types.Integer))

    return types.boolean(number), generate


@operation
def or_one(typing: Any, count: Any) -> Any:
    """`count`, or for None a constant 1 that lets LLVM remove loops over it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _I64(1) if isinstance(count, types.NoneType) else arguments[0]

    return types.int64(count), generate
