"""A cell as one vector of two int64s, which LLVM does not find by itself."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from jtree_kernels.runtime.intrinsics import operation

_PAIR, _LANE = ir.VectorType(ir.IntType(64), 2), ir.IntType(32)


def _as_pairs(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if isinstance(kind, types.Array):  # under bounds checking
        value = context.make_array(kind)(context, builder, value).data
    return builder.bitcast(value, _PAIR.as_pointer())


@operation
def add_pair(typing: Any, cell: Any, first: Any, second: Any) -> Any:
    """`cell[0] += first` and `cell[1] += second`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, pair = _as_pairs(context, builder, cell, arguments[0]), ir.Constant(_PAIR, None)
        for lane, number in enumerate(arguments[1:]):
            pair = builder.insert_element(pair, number, _LANE(lane))
        builder.store(builder.add(builder.load(address, align=8), pair), address, align=8)

    return types.none(cell, types.int64, types.int64), generate


@operation
def run_sums(typing: Any, cells: Any, n: Any) -> Any:
    """Add to each of `n` cells all those before it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        first = _as_pairs(context, builder, cells, arguments[0])
        total = cgutils.alloca_once_value(builder, ir.Constant(_PAIR, None))
        with cgutils.for_range(builder, arguments[1]) as loop:
            address = builder.gep(first, [loop.index])
            builder.store(builder.add(builder.load(total), builder.load(address, align=8)), total)
            builder.store(builder.load(total), address, align=8)

    return types.none(cells, types.int64), generate
