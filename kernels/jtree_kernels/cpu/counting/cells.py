"""From a node's entries to the cells of each feature that it searches."""

from __future__ import annotations

import numpy as np

from jtree_kernels.contract import Record
from jtree_kernels.cpu.counting.records import CODES_PER_ENTRY, WEIGHT_SHIFT, Counter, cells_of
from jtree_kernels.cpu.storage.dense import Binned
from jtree_kernels.cpu.storage.reading import (
    Codes,
    Keys,
    rank_by_pairs,
    read_keys,
    read_neighbours,
    stride_for,
)
from jtree_kernels.rule.criteria.hooks import Criterion, one_sum_units, target_units
from jtree_kernels.rule.criteria.sums import weight_units
from jtree_kernels.rule.records import Entries, Summary
from jtree_kernels.runtime.intrinsics import Pointer, at, bit_count
from jtree_kernels.runtime.jit import apart, inline
from jtree_kernels.runtime.lanes import Lanes, load_pair, store_lanes
from jtree_kernels.runtime.primitives import clear, four_from
from jtree_kernels.table.bin_maps import CATEGORICAL

_PAIRED = 32  # entries that are always ranked by pairs, and more if the codes are many


@inline
def write_steps(criterion: Criterion, summary: Summary, entries: Entries, steps: Pointer) -> None:
    node, centre = summary.node, summary.centres[0]
    start, weight_scale, scale = node.start, node.weight_scale, node.target_scale
    for id in range(node.n_entries):
        weight = weight_units(criterion, weight_scale, entries, start + id)
        target = target_units(criterion, entries.targets[start + id], centre, scale, weight)
        steps[2 * id] = np.int64(entries.weights[start + id]) << WEIGHT_SHIFT | 1
        steps[2 * id + 1] = one_sum_units(criterion, target, weight)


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
def _deal(bin_map: Record, n: int, keys_at: int, counter: Counter, lane: Record) -> int:
    """Give the lane its buckets in the quickest way; return that of the missing entries."""
    keys, buckets = at(counter.keys, keys_at), at(counter.keys, lane.buckets)
    missing = bin_map.missing_code
    if missing <= CODES_PER_ENTRY * n or bin_map.kind == CATEGORICAL:
        lane.buckets = keys_at
        return missing
    if n * (n - _PAIRED) > missing:
        return _rank_by_bits(keys, n, missing, buckets, counter)
    rank_by_pairs(keys, n, missing, buckets)
    return n


@inline
def _lane_at(counter: Counter, slot: int) -> tuple[Pointer, Pointer]:
    return cells_of(counter, slot), at(counter.keys, counter.lanes[slot].buckets)


@inline
def _add_step(lane: tuple[Pointer, Pointer], id: int, step: Lanes) -> None:
    cells, place = lane[0], 2 * lane[1][id]
    store_lanes(cells, place, load_pair(cells, place) + step)


@inline
def _add_steps(first: int, end: int, n: int, counter: Counter) -> None:
    """Up to four lanes take turns, so that entries of one cell do not wait for each other."""
    (b, c, d), n_lanes = four_from(first, end), end - first
    lanes = _lane_at(counter, first), _lane_at(counter, b), _lane_at(counter, c)
    fourth = _lane_at(counter, d)
    for id in range(n):
        step = load_pair(counter.steps, 2 * id)
        _add_step(lanes[0], id, step)
        if n_lanes > 1:
            _add_step(lanes[1], id, step)
        if n_lanes > 2:
            _add_step(lanes[2], id, step)
        if n_lanes > 3:
            _add_step(fourth, id, step)


@apart
def fill_cells(
    binned: Binned, features: Pointer, n_slots: int, rows: Pointer, n: int, counter: Counter
) -> None:
    """For a node whose steps are written."""
    codes, stride, n_cells = Codes(binned.codes, len(binned.maps), 1), stride_for(n), 0
    if n_slots == len(binned.maps):  # none are drawn, so they are in order
        read_neighbours(codes, features, n_slots, rows, n, Keys(counter.keys, stride))
    else:
        read_keys(codes, features, n_slots, rows, n, Keys(counter.keys, stride))
    for slot in range(n_slots):
        lane = counter.lanes[slot]
        lane.first, lane.buckets = n_cells, (n_slots + slot) * stride
        lane.n_cells = _deal(binned.maps[features[slot]], n, slot * stride, counter, lane)
        n_cells += lane.n_cells + 4 & -4
    clear(counter.cells, 2 * n_cells)
    for slot in range(0, n_slots, 4):
        _add_steps(slot, n_slots, n, counter)
    for slot in range(n_slots):
        lane = counter.lanes[slot]
        missing = at(cells_of(counter, slot), 2 * lane.n_cells)
        lane.missing_head, lane.missing_sum = missing[0], missing[1]
        store_lanes(missing, 0, load_pair(missing, 0) & 0)
        lane.n_cells = lane.n_cells + 3 & -4
