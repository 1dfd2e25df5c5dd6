"""Vectors for kernels, where a loop is too short or too tangled for LLVM to vectorise.

`Lanes` holds 32 bytes of one dtype, and LLVM turns it into whatever registers the processor has.
Operators work lane by lane, and a plain number on either side stands for one in every lane.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from jtree_kernels.runtime.intrinsics import address_of, operation

Lanes = Any
N_LANES = 8  # of int32 or float32
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self, dtype: Any, n: int) -> None:
        self.dtype, self.n = dtype, n
        super().__init__(f"Lanes({dtype}, {n})")


def _lanes_of(dtype: Any) -> _Lanes:
    return _Lanes(dtype, 32 * N_LANES // dtype.bitwidth)


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.n))


def _first_lanes(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, _Lanes)), None)


def _spread(context: Any, builder: Any, kind: _Lanes, given: Any, value: Any) -> Any:
    if isinstance(given, _Lanes):
        return value
    empty = ir.Constant(context.get_value_type(kind), None)
    one = builder.insert_element(empty, context.cast(builder, value, given, kind.dtype), _I32(0))
    return builder.shuffle_vector(one, empty, ir.Constant(ir.VectorType(_I32, kind.n), None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, list[Any]]:
    kind, pairs = _first_lanes(kinds), zip(kinds, values, strict=True)
    return kind.dtype, [_spread(context, builder, kind, *pair) for pair in pairs]


def _compare(builder: Any, dtype: Any, sign: str, first: Any, second: Any) -> Any:
    if dtype in types.real_domain:
        return builder.fcmp_ordered(sign, first, second)
    return (builder.icmp_signed if dtype.signed else builder.icmp_unsigned)(sign, first, second)


def _define(function: Callable[..., Any], on_integers: str, on_floats: str = "") -> None:
    """Arithmetic by the names of its instructions, or else a comparison by its sign."""

    @type_callable(function)
    def typing(context: Any) -> Callable[..., Any]:
        def typer(first: Any, second: Any) -> Any:
            kind = _first_lanes((first, second))
            return _Lanes(types.boolean, kind.n) if kind and not on_floats else kind

        return typer

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        dtype, operands = _operands(context, builder, signature.args, values)
        if not on_floats:
            return _compare(builder, dtype, on_integers, *operands)
        return getattr(builder, on_floats if dtype in types.real_domain else on_integers)(*operands)

    for kinds in (_Lanes, _Lanes), (_Lanes, types.Number), (types.Number, _Lanes):
        lower_builtin(function, *kinds)(generate)


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_", "and_")
_define(operator.xor, "xor", "xor")
_define(operator.or_, "or_", "or_")
_define(operator.lshift, "shl", "shl")
_define(operator.rshift, "lshr", "lshr")  # as if unsigned
_define(operator.eq, "==")
_define(operator.gt, ">")
_define(operator.ge, ">=")
_define(operator.ne, "!=")


def _vector_at(context: Any, builder: Any, source: Any, value: Any, index: Any, n: int) -> Any:
    vector = context.get_value_type(_Lanes(source.dtype, n))
    return builder.bitcast(address_of(context, builder, source, value, index), vector.as_pointer())


def _loader(count: Callable[[Any], int]) -> Callable[..., Any]:
    def typer(typing: Any, source: Any, index: Any) -> Any:
        n = count(source.dtype)

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return builder.load(_vector_at(context, builder, source, *arguments, n), align=1)

        return _Lanes(source.dtype, n)(source, types.int64), generate

    return operation(typer)


load_lanes = _loader(lambda dtype: _lanes_of(dtype).n)
load_eight = _loader(lambda dtype: N_LANES)  # of any dtype, so that they can be converted
load_four = _loader(lambda dtype: 4)
load_pair = _loader(lambda dtype: 2)


@operation
def store_lanes(typing: Any, target: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _vector_at(context, builder, target, *arguments[:2], lanes.n)
        builder.store(arguments[2], address, align=1)

    return types.none(target, types.int64, _Lanes(target.dtype, lanes.n)), generate


@operation
def converted(typing: Any, lanes: Any, dtype: Any) -> Any:
    """As `astype`. Floats must fit, and integers that become floats are signed."""
    before, after = lanes.dtype, dtype.instance_type
    is_wider = after.bitwidth > getattr(before, "bitwidth", 1)
    if before in types.real_domain:
        name = "fptosi" if after not in types.real_domain else "fpext" if is_wider else "fptrunc"
    elif after in types.real_domain:
        name = "sitofp"
    else:
        name = "trunc" if not is_wider else "sext" if getattr(before, "signed", 0) else "zext"

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, name)(arguments[0], context.get_value_type(signature.return_type))

    return _Lanes(after, lanes.n)(lanes, dtype), generate


@operation
def viewed(typing: Any, lanes: Any, dtype: Any) -> Any:
    """The same bits as another dtype of the same width."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(signature.return_type))

    return _Lanes(dtype.instance_type, lanes.n)(lanes, dtype), generate


@operation
def as_pairs(typing: Any, source: Any) -> Any:
    """A pointer to int32s as one to int64s, in which the first of a pair is the low half."""
    is_view = isinstance(source, types.Array)  # under bounds checking
    result = source.copy(dtype=types.int64) if is_view else types.CPointer(types.int64)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if is_view:
            return context.compile_internal(
                builder, lambda a: a.view(np.int64), signature, arguments
            )
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(source), generate


@operation
def load_fields(typing: Any, source: Any, index: Any) -> Any:
    """Four lanes from eight records of four int32s, which lie in the order 0 4 1 5 2 6 3 7.

    In that order no number crosses between the halves of a register.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(first: Any, second: Any, places: list[int]) -> Any:
            mask = ir.Constant(ir.VectorType(_I32, N_LANES), places + [k + 4 for k in places])
            return builder.shuffle_vector(first, second, mask)

        start = _vector_at(context, builder, source, *arguments, N_LANES)
        a, b, c, d = (builder.load(builder.gep(start, [_I32(k)]), align=1) for k in range(4))
        pairs = [(pick(a, b, half), pick(c, d, half)) for half in ([0, 8, 1, 9], [2, 10, 3, 11])]
        fields = [pick(*pair, half) for pair in pairs for half in ([0, 1, 8, 9], [2, 3, 10, 11])]
        return context.make_tuple(builder, signature.return_type, fields)

    return types.UniTuple(_lanes_of(types.int32), 4)(source, types.int64), generate


@operation
def unzipped(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The first lanes of four pairs, and their second lanes."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pick(first: Any, second: Any, *places: int) -> Any:
            return builder.shuffle_vector(first, second, ir.VectorType(_I32, 4)(list(places)))

        even, odd = (pick(*arguments[k::2], 0, 1, 2, 3) for k in range(2))
        halves = [pick(even, odd, k, k + 4, k + 2, k + 6) for k in range(2)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(_Lanes(a.dtype, 4), 2)(a, b, c, d), generate


@operation
def sums_across(typing: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The sum of each vector's four floats."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def add(first: Any, second: Any, *halves: list[int]) -> Any:
            masks = map(ir.VectorType(_I32, 4), halves)
            return builder.fadd(*(builder.shuffle_vector(first, second, mask) for mask in masks))

        low, high = (add(*arguments[k : k + 2], [0, 4, 2, 6], [1, 5, 3, 7]) for k in (0, 2))
        return add(low, high, [0, 1, 4, 5], [2, 3, 6, 7])

    return a(a, b, c, d), generate


@operation
def transpose_eight(
    typing: Any, source: Any, rows: Any, step: Any, target: Any, stride: Any
) -> Any:
    """`target[k * stride + j] = source[rows[j] * step + k]`, for j, k < 8. `rows` may be None."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, numbers = ir.VectorType(context.get_data_type(source.dtype), 8), range(8)
        cells, indices, in_step, out, out_step = arguments

        def eight_at(kind: Any, value: Any, index: Any, factor: Any) -> Any:
            first = address_of(context, builder, kind, value, builder.mul(index, factor))
            return builder.bitcast(first, vector.as_pointer())

        lines = []
        for j in numbers:
            row = _I32(j)
            if rows != types.none:
                row = builder.load(address_of(context, builder, rows, indices, _I64(j)))
            first = eight_at(source, cells, builder.sext(row, _I64), in_step)
            lines.append(builder.load(first, align=1))
        low = [k // 2 + k % 2 * 8 for k in numbers]
        halves = [ir.Constant(ir.VectorType(_I32, 8), [k + up for k in low]) for up in (0, 4)]
        for _ in range(3):  # perfect shuffles
            pairs = zip(lines[:4], lines[4:], strict=True)
            lines = [builder.shuffle_vector(*pair, half) for pair in pairs for half in halves]
        for k in numbers:
            builder.store(lines[k], eight_at(target, out, _I64(k), out_step), align=1)

    return types.none(source, rows, types.int64, target, types.int64), generate


@operation
def compressed(typing: Any, lanes: Any, bits: Any) -> Any:
    """The lanes whose bits are set, in order, and then any. A lane has 32 or 64 bits."""
    n_words, words = N_LANES // lanes.n, ir.VectorType(_I32, N_LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_left_out = (np.arange(1 << lanes.n)[:, None] >> np.arange(N_LANES) // n_words) & 1 == 0
        orders = bytearray(is_left_out.argsort(stable=True).astype(np.uint8).tobytes())
        name, module = f"compression{lanes.n}", builder.module
        table = module.globals.get(name) or cgutils.global_constant(
            module, name, cgutils.make_bytearray(orders), "linkonce_odr"
        )
        table = builder.bitcast(table, ir.VectorType(ir.IntType(8), N_LANES).as_pointer())
        order = builder.zext(builder.load(builder.gep(table, [arguments[1]]), align=1), words)
        source, result = builder.bitcast(arguments[0], words), ir.Constant(words, None)
        for k in map(_I32, range(N_LANES)):  # which LLVM knows for one instruction
            word = builder.extract_element(source, builder.extract_element(order, k))
            result = builder.insert_element(result, word, k)
        return builder.bitcast(result, arguments[0].type)

    return lanes(lanes, types.int64), generate


@operation
def look_up_four(typing: Any, source: Any, words: Any, first: Any) -> Any:
    """`source` at the low halves of four int64s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        result = ir.Constant(context.get_value_type(signature.return_type), None)
        for k in range(4):
            place = address_of(
                context, builder, words, arguments[1], builder.add(arguments[2], _I64(k))
            )
            index = builder.and_(builder.load(place), _I64(2**32 - 1))
            number = builder.load(address_of(context, builder, source, arguments[0], index))
            result = builder.insert_element(result, number, _I32(k))
        return result

    return _Lanes(source.dtype, 4)(source, words, types.int64), generate


@operation
def sums_from_last(typing: Any, lanes: Any, before: Any) -> Any:
    """Each of four floats plus all later ones, plus the first lane of `before`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def moved(vector: Any, *places: int) -> Any:
            mask = ir.Constant(ir.VectorType(_I32, 4), list(places))
            return builder.shuffle_vector(vector, ir.Constant(vector.type, None), mask)

        sums = builder.fadd(arguments[0], moved(arguments[0], 1, 4, 3, 4))
        sums = builder.fadd(sums, moved(sums, 2, 2, 4, 4))
        return builder.fadd(sums, moved(arguments[1], 0, 0, 0, 0))

    return lanes(lanes, lanes), generate


@operation
def spread_four(typing: Any, number: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _spread(context, builder, signature.return_type, number, arguments[0])

    return _Lanes(number, 4)(number), generate


@operation
def pair_of(typing: Any, first: Any, second: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        both = _spread(context, builder, signature.return_type, first, arguments[0])
        return builder.insert_element(both, arguments[1], _I32(1))

    return _Lanes(first, 2)(first, first), generate


@operation
def lane_at(typing: Any, lanes: Any, position: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.extract_element(*arguments)

    return lanes.dtype(lanes, types.int64), generate


@operation
def where(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        _, operands = _operands(context, builder, signature.args[1:], arguments[1:])
        return builder.select(arguments[0], *operands)

    return _first_lanes((if_true, if_false))(mask, if_true, if_false), generate


def _extreme(sign: str) -> Callable[..., Any]:
    def typer(typing: Any, first: Any, second: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            dtype, operands = _operands(context, builder, signature.args, arguments)
            return builder.select(_compare(builder, dtype, sign, *operands), *operands)

        return _first_lanes((first, second))(first, second), generate

    return operation(typer)


# A NaN first gives the second.
minimum = _extreme("<")
maximum = _extreme(">")


@operation
def greatest(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rest, n = arguments[0], lanes.n
        while n := n // 2:
            masks = (ir.VectorType(_I32, n)(list(range(k, k + n))) for k in (0, n))
            halves = [builder.shuffle_vector(rest, rest, mask) for mask in masks]
            rest = builder.select(_compare(builder, lanes.dtype, ">", *halves), *halves)
        first = builder.extract_element(rest, _I32(0))
        return context.cast(builder, first, lanes.dtype, signature.return_type)

    return (lanes.dtype if lanes.dtype in types.real_domain else types.int64)(lanes), generate


@operation
def count_up(typing: Any, like: Any) -> Any:
    """0, 1, 2 and so on, in the dtype of a pointer."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = signature.return_type
        return context.get_value_type(kind)(list(range(kind.n)))

    return _lanes_of(like.dtype)(like), generate


@operation
def high_product(typing: Any, lanes: Any, factor: Any) -> Any:
    """`lanes * factor >> 16`, for uint16s."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(_I32, lanes.n)
        _, operands = _operands(context, builder, signature.args, arguments)
        product = builder.mul(*(builder.zext(each, wide) for each in operands))
        return builder.trunc(builder.lshr(product, wide([16] * lanes.n)), arguments[0].type)

    return lanes(_lanes_of(types.uint16), factor), generate


@operation
def square_root(typing: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{N_LANES}f32")
        return builder.call(root, arguments)

    return lanes(_lanes_of(types.float32)), generate


@operation
def count_lanes(typing: Any, lanes: Any) -> Any:
    return types.int64(lanes), lambda *_: _I64(lanes.n)


@operation
def lane_bits(typing: Any, mask: Any) -> Any:
    """An integer with a bit for each lane that is true."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.n)), ir.IntType(64))

    return types.int64(mask), generate
