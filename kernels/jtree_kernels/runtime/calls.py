"""Calls that leave a kernel: to a job by its address, to Python, and to the system.

Locks and the clock are CPython's own C functions, which every platform has and which need no GIL.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from jtree_kernels.runtime.intrinsics import operation

_I32, _I64, _VOID = ir.IntType(32), ir.IntType(64), ir.VoidType()
_POINTER = ir.IntType(8).as_pointer()
# (address of the arguments, job, thread) -> whether the job failed
_JOB = ir.FunctionType(_I64, [_I64, _I64, _I64])


def _call_c(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


@operation
def nanoseconds(typing: Any) -> Any:
    """`time.perf_counter_ns`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if sys.version_info < (3, 13):
            return _call_c(builder, "_PyTime_GetPerfCounter", _I64)
        now = cgutils.alloca_once(builder, _I64)
        _call_c(builder, "PyTime_PerfCounterRaw", _I32, now)
        return builder.load(now)

    return types.int64(), generate


@operation
def yield_core(typing: Any) -> Any:
    """Let another thread run, if one waits for this core."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _call_c(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", _I32)

    return types.none(), generate


@operation
def acquire(typing: Any, lock: Any, microseconds: Any) -> Any:
    """Wait for the `PyThread_type_lock` at an address, for ever if the time is negative."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address, ignores_signals = builder.inttoptr(arguments[0], _POINTER), _I32(0)
        outcome = _call_c(
            builder, "PyThread_acquire_lock_timed", _I32, address, arguments[1], ignores_signals
        )
        return builder.icmp_signed("==", outcome, _I32(1))

    return types.boolean(types.int64, types.int64), generate


@operation
def release(typing: Any, lock: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        _call_c(builder, "PyThread_release_lock", _VOID, builder.inttoptr(arguments[0], _POINTER))

    return types.none(types.int64), generate


@operation
def call_python(typing: Any, function: Any, first: Any, second: Any) -> Any:
    """Take the GIL and pass two integers to the function that has this `id`.

    Return False if it raised. The thread must then `reraise` before it calls Python again.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        python = context.get_python_api(builder)
        gil = python.gil_ensure()
        numbers = [python.long_from_longlong(number) for number in arguments[1:]]
        result = python.call_function_objargs(builder.inttoptr(arguments[0], _POINTER), numbers)
        for reference in (*numbers, result):
            python.decref(reference)
        python.gil_release(gil)
        return cgutils.is_not_null(builder, result)

    return types.boolean(types.int64, types.int64, types.int64), generate


@operation
def reraise(typing: Any) -> Any:
    """Leave the kernel with the exception that `call_python` met."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        with builder.if_then(cgutils.true_bit):
            context.call_conv.return_exc(builder)

    return types.none(), generate


@operation
def call_job(typing: Any, function: Any, packed: Any, job: Any, thread: Any) -> Any:
    """Run what `outline` made. Return whether it failed, which only bounds checking can cause."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.call(builder.inttoptr(arguments[0], _JOB.as_pointer()), arguments[1:])

    return types.int64(types.int64, types.int64, types.int64, types.int64), generate


def call_subroutine(
    context: Any, builder: Any, function: Any, kinds: tuple[Any, ...], values: list[Any]
) -> None:
    """Generate a call to the subroutine whose Numba type is `function`."""
    signature = context.typing_context.resolve_function_type(function, kinds, {})
    casts = zip(values, kinds, signature.args, strict=True)
    context.get_function(function, signature)(builder, [context.cast(builder, *c) for c in casts])


def _define(module: Any, signature: Any, name: str, fill: Callable[[Any], None]) -> Any:
    function = ir.Function(module, signature, module.get_unique_name(name))
    function.linkage = "internal"
    fill(ir.IRBuilder(function.append_basic_block()))
    return function


def outline(context: Any, builder: Any, body: Any, kind: Any, value: Any) -> list[Any]:
    """Generate `body(job, thread, *value)` as a C function, which any thread can call.

    Return the addresses of that function, of a copy of the tuple on this stack, and of its name.
    """
    convention, integers, name = context.call_conv, [types.int64] * 3, body.typing_key.__name__

    def unpack_and_call(inner: Any) -> None:
        packed, *numbers = convention.get_arguments(inner.function)
        members = cgutils.unpack_tuple(
            inner, inner.load(inner.inttoptr(packed, value.type.as_pointer())), len(kind)
        )
        call_subroutine(context, inner, body, (*integers[1:], *kind), [*numbers, *members])
        convention.return_native_none(inner)

    def report_failure(outer: Any) -> None:
        signature = convention.get_function_type(types.none, integers)
        inner = _define(outer.module, signature, f"{name}.unpack", unpack_and_call)
        status, _ = convention.call_function(
            outer, inner, types.none, integers, outer.function.args
        )
        outer.ret(outer.zext(status.is_error, _I64))

    addresses = (
        _define(builder.module, _JOB, f"{name}.job", report_failure),
        cgutils.alloca_once_value(builder, value),
        context.insert_const_string(builder.module, name),
    )
    return [builder.ptrtoint(address, _I64) for address in addresses]
