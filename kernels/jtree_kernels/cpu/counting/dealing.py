"""Giving each entry of a node its bucket in each feature that the node searches."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.counting.records import CODES_PER_ENTRY, Counter
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.storage.reading import (
    Codes,
    Keys,
    rank_by_pairs,
    read_keys,
    read_neighbours,
    stride_for,
)
from jtree_kernels.rule.draws import pick_threshold
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_count, lesser, select
from jtree_kernels.runtime.jit import apart, inline
from jtree_kernels.runtime.lanes import (
    N_LANES,
    count_up,
    greatest,
    load_lanes,
    maximum,
    minimum,
    store_lanes,
    where,
)
from jtree_kernels.runtime.primitives import clear, from_ordered_bits, ordered_bits
from jtree_kernels.table.bin_maps import CATEGORICAL

_PAIRED = 32  # entries that are always ranked by pairs, and more if the codes are many
_N_KEYS = 2 * N_LANES  # in a vector


@inline
def _rank_in(counter: Counter, key: int) -> int:
    word = key >> 6
    return counter.n_before[word] + bit_count(counter.present[word] & (1 << (key & 63)) - 1)


@apart
def _rank_by_bits(keys: Pointer, n: int, missing: int, buckets: Pointer, counter: Counter) -> int:
    present, n_words, n_present = counter.present, (missing >> 6) + 1, 0
    clear(present, n_words)
    for i in range(n):
        key: int = np.int64(keys[i])
        present[key >> 6] |= 1 << (key & 63)
    for word in range(n_words):
        counter.n_before[word] = n_present
        n_present += bit_count(present[word])
    for i in range(n):
        key = np.int64(keys[i])
        buckets[i] = _rank_in(counter, key)
    return _rank_in(counter, missing)


@inline
def _deal_by_value(bin_map: Record, n: int, keys_at: int, counter: Counter, lane: Record) -> int:
    """In the quickest way. Return the bucket of the missing entries."""
    keys, buckets = at(counter.keys, keys_at), at(counter.keys, lane.buckets)
    missing = bin_map.missing_code
    if missing <= CODES_PER_ENTRY * n:
        lane.buckets = keys_at
        return missing
    if n * (n - _PAIRED) > missing:
        return _rank_by_bits(keys, n, missing, buckets, counter)
    rank_by_pairs(keys, n, missing, buckets)
    return n


@inline
def _extreme_keys(keys: Pointer, n: int, missing: int) -> tuple[int, int]:
    """Of those that are not missing; if all are, the first is `missing`."""
    places = count_up(keys)
    low, high = places * 0 + missing, places * 0
    for first in range(0, n, _N_KEYS):
        own = where(lesser(n - first, _N_KEYS) > places, load_lanes(keys, first), missing)
        low, high = minimum(own, low), maximum(where(own != missing, own, 0), high)
    return missing - greatest(missing - low), greatest(high)


@inline
def _deal_at_random(
    binned: Binned, node: Record, feature: int, keys: Pointer, buckets: Pointer
) -> float:
    """Draw a threshold and return it. Its sides are the buckets 0 and 1, and the missing 2."""
    bin_map, n = binned.maps[feature], node.n_entries
    (last_left, high), threshold = _extreme_keys(keys, n, bin_map.missing_code), 0.0
    if last_left < high:
        values = at(binned.extremes, 2 * bin_map.first_extreme)
        extremes = from_ordered_bits(values[2 * last_left]), from_ordered_bits(values[2 * high])
        threshold, n_open = pick_threshold(node, feature, extremes, extremes), high - last_left
        while n_open > 1:
            middle = last_left + (n_open >> 1)
            last_left = select(values[2 * middle] <= ordered_bits(threshold), middle, last_left)
            n_open -= n_open >> 1
    for first in range(0, n, _N_KEYS):
        own = load_lanes(keys, first)
        sides = where(own > last_left, own * 0 + 1, 0)
        store_lanes(buckets, first, where(own != bin_map.missing_code, sides, 2))
    return threshold


@apart
def deal(
    binned: Binned, node: Record, rows: Pointer, n_slots: int, at_random: bool, counter: Counter
) -> None:
    """Each lane's `n_cells` becomes the bucket of its missing entries, which is the last."""
    features, n = counter.features, node.n_entries
    codes, stride = Codes(binned.codes, len(binned.maps), 1), stride_for(n)
    if n_slots == len(binned.maps):  # none are drawn, so they are in order
        read_neighbours(codes, features, n_slots, rows, n, Keys(counter.keys, stride))
    else:
        read_keys(codes, features, n_slots, rows, n, Keys(counter.keys, stride))
    for slot in range(n_slots):
        lane, bin_map = counter.lanes[slot], binned.maps[features[slot]]
        lane.buckets, lane.has_gaps = (n_slots + slot) * stride, bin_map.has_gaps
        if bin_map.kind == CATEGORICAL:
            lane.buckets, lane.n_cells = slot * stride, bin_map.missing_code
        elif at_random:
            keys, buckets = at(counter.keys, slot * stride), at(counter.keys, lane.buckets)
            lane.threshold = _deal_at_random(binned, node, features[slot], keys, buckets)
            lane.n_cells = 2
        else:
            lane.n_cells = _deal_by_value(bin_map, n, slot * stride, counter, lane)
