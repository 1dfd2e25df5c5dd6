"""Loads and stores of several numbers at once, which LLVM does not find by itself."""

from __future__ import annotations

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from jtree_kernels.runtime.intrinsics import operation

ROW_BYTES = 32  # the codes of one row in a panel, at most
_LANE, _WORD = ir.IntType(32), ir.IntType(64)
_PAIR, _ROW = ir.VectorType(_WORD, 2), ir.VectorType(_WORD, ROW_BYTES // 8)


def _pointer_to(wide: Any, context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):  # under bounds checking
        value = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(value, wide.as_pointer())


@operation
def copy_row(typing: Any, target: Any, source: Any) -> Any:
    """ROW_BYTES bytes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        both = zip(signature.args, arguments, strict=True)
        to, origin = (_pointer_to(_ROW, context, builder, *each) for each in both)
        builder.store(builder.load(origin, align=1), to, align=1)

    return types.none(target, source), generate


@operation
def codes_per_row(typing: Any, codes: Any) -> Any:
    """How many of their type fill ROW_BYTES, as a constant."""
    return types.int64(codes), lambda *_: _WORD(8 * ROW_BYTES // codes.dtype.bitwidth)


@operation
def eight_codes(typing: Any, codes: Any) -> Any:
    """A tuple of int64s, read by whole words."""
    bits, eight = codes.dtype.bitwidth, types.UniTuple(types.int64, 8)
    shifts = range(0, 64, bits)[:: 1 if sys.byteorder == "little" else -1]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = _pointer_to(_WORD, context, builder, codes, arguments[0])
        words = [builder.load(builder.gep(first, [_WORD(i)]), align=1) for i in range(bits // 8)]
        shifted = [builder.lshr(word, _WORD(shift)) for word in words for shift in shifts]
        mask = _WORD(2**bits - 1)
        return context.make_tuple(builder, eight, [builder.and_(each, mask) for each in shifted])

    return eight(codes), generate


@operation
def add_pair(typing: Any, cell: Any, first: Any, second: Any) -> Any:
    """`cell[0] += first` and `cell[1] += second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, pair = (
            _pointer_to(_PAIR, context, builder, cell, arguments[0]),
            ir.Constant(_PAIR, None),
        )
        for lane, number in enumerate(arguments[1:]):
            pair = builder.insert_element(pair, number, _LANE(lane))
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.none(cell, types.int64, types.int64), generate


@operation
def run_sums(typing: Any, cells: Any, n: Any) -> Any:
    """Add to each of `n` cells all those before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _pointer_to(_PAIR, context, builder, cells, arguments[0])
        total = cgutils.alloca_once_value(builder, ir.Constant(_PAIR, None))
        with cgutils.for_range(builder, arguments[1]) as loop:
            address = builder.gep(first, [loop.index])
            builder.store(builder.add(builder.load(total), builder.load(address, align=8)), total)
            builder.store(builder.load(total), address, align=8)

    return types.none(cells, types.int64), generate
