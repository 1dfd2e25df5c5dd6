"""Less LLVM IR for the same kernels. Writing and optimising it is most of the first run's time.

Numba writes some 150 instructions for a `range` loop, keeps every argument in memory, takes every
tuple apart to pass it, and asks after every call whether it raised. The iterator of a
range has another meaning here, so kernels must not call `iter` on one.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import callconv, cgutils, lowering, typed_passes
from numba.core import ir as numba_ir
from numba.core.compiler_machinery import register_pass

_RANGE, _ITERATOR = types.range_state64_type, types.range_iter64_type
_I64 = ir.IntType(64)
STAYING_APART: set[Any] = set()  # the Python functions that are never merged into their callers
_RAISING: set[str] = set()  # the names of the functions that can


class _Unflattened:
    """In place of Numba's `ArgPacker`."""

    def __init__(self, context: Any, kinds: Any) -> None:
        self.argument_types = [context.get_value_type(kind) for kind in kinds]

    def as_arguments(self, builder: Any, values: Any) -> Any:
        return values

    from_arguments = as_arguments


class _InlinedConvention(callconv.CPUCallConv):
    """A function that stays one keeps Numba's, under which LLVM drops a tuple's unused members."""

    def _get_arg_packer(self, kinds: Any) -> _Unflattened:
        return _Unflattened(self.context, kinds)


def _convention(context: Any, description: Any) -> Any:
    return _InlinedConvention(context) if description.inline else context.call_conv


def _declare(context: Any, module: Any, description: Any) -> Any:
    convention = _convention(context, description)
    signature = convention.get_function_type(description.restype, description.argtypes)
    return cgutils.get_or_insert_function(module, signature, description.mangled_name)


def call(context: Any, builder: Any, description: Any, values: Any) -> Any:
    """Generate a call to a function that `LeanLowering` wrote."""
    function, kinds = _declare(context, builder.module, description), description.argtypes
    arguments = (
        _convention(context, description)._get_arg_packer(kinds).as_arguments(builder, values)
    )
    with builder.goto_entry_block():
        result = builder.alloca(function.args[0].type.pointee)
    status = builder.call(function, [result, builder.function.args[1], *arguments])
    if description.mangled_name in _RAISING:
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", status, callconv.RETCODE_OK)):
            builder.ret(status)
    return context.get_returned_value(builder, description.restype, builder.load(result))


class _Lower(lowering.Lower):
    """For functions that count no references."""

    function: Any

    @property
    def call_conv(self) -> Any:
        return _convention(self.context, self.fndesc)

    def setup_function(self, description: Any) -> None:
        if not description.inline:
            super().setup_function(description)
            if self.func_ir.func_id.func in STAYING_APART:
                self.function.attributes.add("noinline")
            return
        self.function = _declare(self.context, self.module, description)
        self.function.attributes.add("alwaysinline")
        self.entry_block = self.function.append_basic_block("entry")
        self.builder = ir.IRBuilder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def post_lower(self) -> None:
        super().post_lower()
        ends = (block.terminator for block in self.function.blocks if block.is_terminated)
        if any(end.opname == "ret" and end.operands[0] is not callconv.RETCODE_OK for end in ends):
            _RAISING.add(self.fndesc.mangled_name)

    def _find_singly_assigned_variable(self) -> None:
        """What the first block alone assigns needs no memory, as that comes before all others."""
        super()._find_singly_assigned_variable()
        assigned = {
            label: [step.target.name for step in block.find_insts(numba_ir.Assign)]
            for label, block in self.blocks.items()
        }
        counts = Counter(name for names in assigned.values() for name in names)
        self._singly_assigned_vars |= {
            name for name in assigned[min(assigned)] if counts[name] == 1
        }

    def lower_expr(self, result: Any, expression: Any) -> Any:
        builder, operation = self.builder, expression.op
        if operation == "call" and result == _RANGE and not expression.vararg:
            if self.typeof(expression.func.name).typing_key is range:
                given = [self._cast_var(each, types.int64) for each in expression.args]
                start = given.pop(0) if len(given) > 1 else _I64(0)
                return self._pack(result, [start, *given, _I64(1)][:3])
        elif operation in ("pair_first", "pair_second"):
            pair = self.loadvar(expression.value.name)
            return builder.extract_value(pair, int(operation == "pair_second"))
        elif operation == "getiter" and self.typeof(expression.value.name) == _RANGE:
            start, stop, step = self._members(expression)
            counter = cgutils.alloca_once_value(builder, start)
            return self._pack(result, [counter, stop, step])
        elif operation == "iternext" and self.typeof(expression.value.name) == _ITERATOR:
            counter, stop, step = self._members(expression)
            number, rises = builder.load(counter), builder.icmp_signed(">", step, _I64(0))
            builder.store(builder.add(number, step, flags=["nsw"]), counter)
            tests = [builder.icmp_signed(sign, number, stop) for sign in "<>"]
            return self._pack(result, [number, builder.select(rises, *tests)])
        return super().lower_expr(result, expression)

    def _members(self, expression: Any) -> list[Any]:
        return cgutils.unpack_tuple(self.builder, self.loadvar(expression.value.name), 3)

    def _pack(self, kind: Any, members: list[Any]) -> Any:
        packed = ir.Constant(self.context.get_value_type(kind), ir.Undefined)
        for position, member in enumerate(members):
            packed = self.builder.insert_value(packed, member, position)
        return packed


@register_pass(mutates_CFG=True, analysis_only=False)
class LeanLowering(typed_passes.NativeLowering):
    _name = "jtree_lowering"
    lowering_class = _Lower
