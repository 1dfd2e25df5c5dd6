"""Coding a feature that lists its values: a search per distinct value, and a memo for the rest."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jtree_kernels.contract import Array, Record
from jtree_kernels.rule.records import Allocate
from jtree_kernels.runtime.intrinsics import (
    Pointer,
    at,
    atomic_max,
    bit_length,
    bits_of,
    lesser,
    select,
)
from jtree_kernels.runtime.jit import inline, subroutine
from jtree_kernels.runtime.lanes import (
    N_LANES,
    converted,
    lane_bits,
    load_eight,
    load_lanes,
    maximum,
    minimum,
    store_lanes,
    viewed,
    where,
)
from jtree_kernels.runtime.primitives import list_bits, ordered_bits, take
from jtree_kernels.table.bin_maps import MAX_LISTED, MAX_WHOLE_SPAN, Coder

_LONGEST = MAX_WHOLE_SPAN + 2  # a power of two
_UNKNOWN = MAX_LISTED + 1  # as a code


class Memo(NamedTuple):
    """One thread's, of one feature or of several side by side."""

    codes: Array  # by position: a whole number's distance from the least, or else a value's hash
    last_bits: Array  # by code: of the last value that had it


class Listed(NamedTuple):
    """One feature's rows of the tables of the same names."""

    edges: Pointer
    extremes: Pointer


def new_memos(n_features: int, allocate: Allocate) -> Memo:
    codes = allocate(n_features * _LONGEST, np.uint16)
    return Memo(codes, allocate(n_features * (_UNKNOWN + 1), np.int64))


@inline
def memo_of(memos: Memo, lane: int) -> Memo:
    return Memo(at(memos.codes, lane * _LONGEST), at(memos.last_bits, lane * (_UNKNOWN + 1)))


@inline
def _length(bin_map: Record) -> int:
    """Whole numbers are followed by a position for NaN, and one for all other values."""
    hashed = lesser(32 << bit_length(bin_map.missing_code), _LONGEST)
    return bin_map.span + 2 if bin_map.span else hashed


@inline
def forget_codes(bin_map: Record, memo: Memo) -> None:
    for position in range(_length(bin_map)):
        memo.codes[position] = _UNKNOWN


@subroutine
def _search_code(bin_map: Record, listed: Listed, value: float) -> int:
    (edges, extremes), code, n_bins = listed, 0, bin_map.missing_code
    if value != value:
        return n_bins
    while n_bins > 1:
        half = n_bins >> 1
        code += select(edges[code + half - 1] < value, half, 0)
        n_bins -= half
    key = ordered_bits(value)
    if key > extremes[2 * code]:
        atomic_max(extremes, 2 * code, key)
    if ~key > extremes[2 * code + 1]:
        atomic_max(extremes, 2 * code + 1, ~key)
    return code


@inline
def _recall_whole(bin_map: Record, n: int, coder: Coder, memo: Memo, codes: Pointer) -> None:
    least, span = bin_map.centre, bin_map.span
    memo.codes[span + 1] = _UNKNOWN
    for first in range(0, n, N_LANES):
        values = load_eight(coder.values, first)
        above = converted(minimum(maximum(values - least, 0), span - 1), np.int32)
        is_whole = converted(above, np.float64) + least == values
        beyond = converted(values == values, np.int32) + span
        store_lanes(coder.positions, first, where(is_whole, above, beyond))
    take(codes, memo.codes, coder.positions, n, 0)


@inline
def _recall_hashed(bin_map: Record, n: int, coder: Coder, memo: Memo, codes: Pointer) -> None:
    dropped = 33 - bit_length(_length(bin_map))
    for first in range(0, n, N_LANES):
        bits = viewed(load_eight(coder.values, first), np.int64)
        folded = converted(bits, np.int32) + converted(bits >> 32, np.int32)
        store_lanes(coder.positions, first, folded * 0x61C88647 >> dropped)
    for i in range(n):
        code = memo.codes[coder.positions[i]]
        is_same = memo.last_bits[code] == bits_of(coder.values[i])
        codes[i] = select(is_same, code, np.uint16(_UNKNOWN))


@inline
def look_up_codes(
    bin_map: Record, listed: Listed, n: int, coder: Coder, memo: Memo, codes: Pointer
) -> None:
    """Of the coder's values."""
    if bin_map.span:
        _recall_whole(bin_map, n, coder, memo, codes)
    else:
        _recall_hashed(bin_map, n, coder, memo, codes)
    unknown, n_unknown = coder.buckets, 0
    for first in range(0, n, 2 * N_LANES):
        bits = lane_bits(load_lanes(codes, first) >= _UNKNOWN) & (1 << lesser(n - first, 16)) - 1
        n_unknown = list_bits(bits, first, unknown, n_unknown)
    for k in range(n_unknown):
        value, position = coder.values[unknown[k]], coder.positions[unknown[k]]
        code = memo.codes[position]
        if code == _UNKNOWN or memo.last_bits[code] != bits_of(value):  # unless it has just come
            code = memo.codes[position] = _search_code(bin_map, listed, value)
            memo.last_bits[code] = bits_of(value)
        codes[unknown[k]] = code
